"""How much each column has to say about the class, from the sums alone.

A column's figure is the share of the variance of the class indicators that it explains, less what
a column of noise would. Columns that repeat each other each get their own. Where there are
trees, it is the gain of their splits instead.
"""

import numpy as np

from ovig.arrays import Floats, runs, sum_by
from ovig.encoder.embedding import text_column
from ovig.evaluation.columns.summary import Summary
from ovig.evaluation.explaining.tree_reasons import gains, trees_in
from ovig.model.model import Model
from ovig.sums.counts import Counts
from ovig.sums.description import NumberColumns
from ovig.sums.moments import FLAT
from ovig.tables.alignment import name_indices

# A word, its first letters and its pairs say much the same, as do the numbers of an embedding.
_REPEATS = 3


def importances(model: Model) -> Floats | None:
    """In the order of the schema, adding up to 1 or all 0. None if the sums cannot tell."""
    state = model.state
    summary, order = Summary(state), state.schema.order
    if summary.numbers is None:
        return None
    explained = np.zeros(len(order))
    if np.count_nonzero(summary.counts) > 1:
        places = name_indices(order, [*map(text_column, summary.columns.numbers)])
        explained += sum_by(places, _of_numbers(summary.numbers, summary), len(order))
        for name, cells in summary.categories.items():
            explained[order.index(name)] = _of_categories(cells, summary)
        for name in (*summary.texts, *summary.encoded):
            j = order.index(name)
            each = (
                _of_tokens(summary.texts[name], summary) if name in summary.texts else explained[j]
            )
            explained[j] = max(-np.expm1(-each / _REPEATS), explained[j] * (name in summary.texts))
    explained /= explained.sum() or 1
    if model.recipe.slow_to_solve and (trees := trees_in(model.predictor())):
        places = name_indices(order, [*map(text_column, summary.columns.names)])
        gained = sum_by(places, gains(trees), len(order))
        # Trees do not read words, so a text keeps its share.
        read = ~np.isin(order, [*summary.texts]) & gained.any()
        share = 1 - explained[~read].sum()
        explained[read] = share * gained[read] / (gained[read].sum() or 1)
    return explained / (explained.sum() or 1)


def _blind(counts: Floats) -> float:
    """The Brier score of knowing only the classes' shares."""
    return max(1 - float(np.square(counts / counts.sum()).sum()), 1e-300)


def _of_numbers(numbers: NumberColumns, summary: Summary) -> Floats:
    """By least squares on a column's value, its square, its gaps and its best product."""
    shape, present, class_means, scatter = numbers
    counts = summary.counts[:, None]
    varies = shape.variance > (FLAT * shape.mean) ** 2
    deviation = np.sqrt(np.where(varies, shape.variance, np.inf))
    means, rows = (class_means - shape.mean) / deviation, np.maximum(shape.present, 1e-300)
    total, blind = float(counts.sum()), _blind(summary.counts)

    def explained(sums: Floats, squares: Floats) -> Floats:
        """From the class sums and the sum of squares of a centred feature, less its noise."""
        with np.errstate(all="ignore"):
            share = np.nan_to_num(np.square(sums).sum(axis=0) / squares / total / blind, posinf=0)
        return np.asarray(np.clip(share - 1 / summary.rows, 0, 1) * (squares > 1e-9 * total))

    filled = shape.present / total
    found = explained(present * means, rows)
    found += explained(present - counts * filled, total * filled * (1 - filled))
    if scatter is not None and np.isfinite(shape.kurtosis).any():
        squares = np.einsum("kii->ki", scatter) / deviation**2 + present * (
            means**2 - 1 - shape.skewness * means
        )
        found += explained(squares, rows * (shape.kurtosis - 1 - shape.skewness**2))
        # Two columns may tell nothing apart, and much by how they vary together in each class.
        together = scatter / deviation / deviation[:, None]
        together -= (counts / total)[:, None] * together.sum(axis=0)
        pairs = explained(together, np.sqrt(np.outer(*[rows * shape.kurtosis] * 2)))
        np.fill_diagonal(pairs, 0)
        found += pairs.max(axis=1, initial=0) / 2
    return np.minimum(found, 1)


def _of_categories(cells: Counts, summary: Summary) -> float:
    """By the chance that two rows of one category have one class. A gap is a category too."""
    counts, total = summary.counts / summary.unit, summary.rows
    gaps = np.maximum(counts - cells.by_class(len(counts)) / summary.unit, 0)
    category = np.append(runs(cells.buckets)[1] + 1, np.zeros(len(counts), np.int64))
    rows = np.append(cells.weights / summary.unit, gaps)
    others = np.maximum(sum_by(category, rows)[category] - 1, 0)
    chance = (counts[np.append(cells.classes, np.arange(len(counts)))] - 1) / max(total - 1, 1)
    # A small category's rate would be shrunk, and one of a single row says nothing.
    gains = rows * (np.maximum(rows - 1, 0) - others * chance) / (others + 1)
    return float(np.clip(gains.sum() / total / _blind(counts), 0, 1))


def _of_tokens(tokens: Counts, summary: Summary) -> float:
    """The sum over the tokens of what each one's presence explains."""
    token, rows = runs(tokens.buckets)[1], tokens.weights / summary.unit
    shares, having = summary.counts / summary.counts.sum(), sum_by(token, rows)
    squares = sum_by(token, rows * (rows - 2 * having[token] * shares[tokens.classes]))
    squares += having**2 * (shares @ shares)
    spread = having * (1 - having / summary.rows)
    each = squares[spread > 0.5] / spread[spread > 0.5] / _blind(summary.counts) - 1
    return max(float(each[having[spread > 0.5] >= 5].sum()) / summary.rows, 0)
