"""How much a model's answers depend on each column, judged without any of its rows.

Trees have the `gains` of their splits. Any other model explains some rows that are made up from its
sums, and a column's importance is the mean size of its values there, less what noise would
get. So it agrees with the reasons that real rows get. Where those values come from a simpler
surrogate, a number column gets at least the size of the whole model's partial dependence on it.

Free text cannot be made up, and wide or sparse rows would take too long. Their importance is the
share of the variance of the class indicators that each explains alone, less what noise would.
"""

from dataclasses import replace

import numpy as np

from ovig.arrays import Floats, runs, sum_by
from ovig.encoder.embedding import text_column
from ovig.evaluation.columns.id_warning import silenced_columns
from ovig.evaluation.explaining.explanation import Explainer, log_odds
from ovig.model.model import Model
from ovig.model.summary import Summary
from ovig.predictors.made_up_rows import rows_from_moments
from ovig.sums.counts import Counts
from ovig.sums.description import NumberColumns
from ovig.sums.moments import FLAT
from ovig.sums.numbers import is_wide
from ovig.tables.alignment import name_indices
from ovig.tables.table import Rows

# A word, its first letters and its pairs say much the same, as do the numbers of an embedding. So
# what the tokens or numbers of a text explain is taken to be counted this many times.
_REPEATS = 3
_ROWS = 256
# A partial dependence is measured at this many values of the column, in each of this many rows.
_STEPS, _BACKGROUND = 12, 16
# The waves bend to fit noise as about this many more parameters would, which the number columns
# share. It was chosen on generated tables, so that a column of noise seldom gets anything.
_CURVE_NOISE = 100


def importances(model: Model) -> Floats | None:
    """Return each column's importance, in the order of the schema. They add up to 1, or are all 0.

    Return None if the model keeps no moments by column, and its predictor has no gains.
    """
    state = model.state
    if record := state.recipe.export:
        return None if record.importances is None else np.array(record.importances)
    summary, order = Summary(state), state.schema.order
    if summary.numbers is None and not model.recipe.slow_to_solve:
        return None
    explained = np.zeros(len(order))
    if summary.numbers is not None and np.count_nonzero(summary.counts) > 1:
        places = name_indices(order, [*map(text_column, summary.columns.numbers)])
        explained += sum_by(places, _of_numbers(summary.numbers, summary), len(order))
        for name, cells in summary.categories.items():
            explained[order.index(name)] = _of_categories(cells, summary)
        # The exponential keeps what a whole text explains below 1.
        for name, tokens in summary.texts.items():
            j = order.index(name)
            explained[j] = max(-np.expm1(-_of_tokens(tokens, summary) / _REPEATS), explained[j])
        for j in map(order.index, summary.encoded):
            explained[j] = -np.expm1(-explained[j] / _REPEATS)
    if silent := silenced_columns(model):
        explained[np.isin(order, [*silent])] = 0
    explained /= explained.sum() or 1
    gains = _reliance(model, summary)
    if gains is not None:
        places = name_indices(order, [*map(text_column, summary.columns.names)])
        gained = sum_by(places, gains, len(order))
        # The gains do not cover words, so a text keeps its share.
        covered = ~np.isin(order, [*summary.texts]) & gained.any()
        share = 1 - explained[~covered].sum()
        explained[covered] = share * gained[covered] / (gained[covered].sum() or 1)
    return explained / (explained.sum() or 1)


def _reliance(model: Model, summary: Summary) -> Floats | None:
    """Return how far the predictor relies on each column of the sums, or None if unknown."""
    if model.recipe.slow_to_solve:
        return model.solved().predictor.gains()
    columns = summary.columns
    if (
        is_wide(columns)
        or columns.sparse
        or summary.encoded
        or np.count_nonzero(summary.counts) < 2
    ):
        return None
    rows = rows_from_moments(model.recipe.unfaded(model.state.memory, exact=True), _ROWS)
    assert rows is not None
    is_text = np.isin(columns.names, [*summary.texts])
    table = replace(rows.table.with_gaps(is_text), columns=model.schema.columns)
    explainer, rows = Explainer(model), rows._replace(table=table)
    sizes = explainer.mean_sizes(rows)
    # A number column of pure noise moves the log-odds too, by the errors of its class means and
    # variances, and of its half of each covariance. The categories' evidence is shrunk already.
    # Twice their expected square is taken off, which leaves most such columns nothing.
    classes, width = int(np.count_nonzero(summary.counts)), len(columns.numbers)
    error = 2 * max(1 / _baseline(summary.counts), classes - 1) / summary.rows
    sizes[:width] = np.sqrt(np.maximum(sizes[:width] ** 2 - (width + 3) * error, 0))
    if explainer.is_rough:
        # The surrogate is Gaussian, so it misses an effect that rises and falls more than once.
        noise = (width + 3 + _CURVE_NOISE / max(width, 1)) * error
        variances = np.maximum(_dependence(model, summary, rows) - noise, 0)
        # This is the mean size of normal values that have those variances.
        sizes[:width] = np.maximum(sizes[:width], np.sqrt(2 / np.pi * variances))
    return sizes


def _dependence(model: Model, summary: Summary, rows: Rows) -> Floats:
    """Return the variance of the log-odds' partial dependence on each number column.

    Each column in turn is set to normal quantiles in some of the made-up `rows`. The made-up
    categories are not the ones that the model learned, which shifts its scores. That shift is about
    the same at every quantile, so it mostly cancels.
    """
    from scipy.special import ndtri

    assert summary.numbers is not None
    solved, overall = model.solved(), summary.numbers.overall
    # The first row is passed over, because it has each column's rarest category.
    chosen = np.arange(1, _BACKGROUND + 1)
    table = rows.table[np.tile(chosen, _STEPS)]
    classes, repeats = np.unique(rows.classes[chosen], return_counts=True)
    steps = ndtri((np.arange(_STEPS) + 0.5) / _STEPS).repeat(_BACKGROUND)
    variances = np.zeros(len(overall.mean))
    for j in np.flatnonzero(overall.variance > 0).tolist():
        numbers = table.dense().copy()
        numbers[:, j] = overall.mean[j] + np.sqrt(overall.variance[j]) * steps
        scores = solved.recipe.ask(solved.predictor.scores, replace(table, numbers=numbers))
        logs = solved.prediction(scores).logs
        odds = np.array([log_odds(logs, np.full(len(logs), k)) for k in classes])
        curves = odds.reshape(-1, _STEPS, _BACKGROUND)
        curves -= curves.mean(axis=1, keepdims=True)
        # The mean of so few rows' curves has an error, of which twice the square is taken off.
        own = curves.mean(axis=2) ** 2 - 2 * curves.var(axis=2, ddof=1) / _BACKGROUND
        variances[j] = np.average(own.mean(axis=1), weights=repeats)
    return np.asarray(variances * (overall.present / summary.counts.sum()) ** 2)


def _baseline(counts: Floats) -> float:
    """Return the Brier score of always answering with the classes' shares."""
    return max(1 - float(np.square(counts / counts.sum()).sum()), 1e-300)


def _of_numbers(numbers: NumberColumns, summary: Summary) -> Floats:
    """Return the share that each number column explains, by least squares.

    The features are its value, whether it is a gap, and, if the sums allow, its square and its best
    product with another column.
    """
    overall, present, class_means, scatter = numbers[:4]
    counts = summary.counts[:, None]
    varies = overall.variance > (FLAT * overall.mean) ** 2
    deviation = np.sqrt(np.where(varies, overall.variance, np.inf))
    means, rows = (class_means - overall.mean) / deviation, np.maximum(overall.present, 1e-300)
    total, baseline = float(counts.sum()), _baseline(summary.counts)

    def explained(sums: Floats, squares: Floats) -> Floats:
        """Return what a centred feature explains beyond noise, from its sums and squares."""
        with np.errstate(all="ignore"):
            share = np.nan_to_num(
                np.square(sums).sum(axis=0) / squares / total / baseline, posinf=0
            )
        return np.asarray(np.clip(share - 1 / summary.rows, 0, 1) * (squares > 1e-9 * total))

    filled = overall.present / total
    found = explained(present * means, rows)
    found += explained(present - counts * filled, total * filled * (1 - filled))
    if scatter is not None and np.isfinite(overall.kurtosis).any():
        squares = np.einsum("kii->ki", scatter) / deviation**2
        squares += present * (means**2 - 1 - overall.skewness * means)
        found += explained(squares, rows * (overall.kurtosis - 1 - overall.skewness**2))
        # Two columns may tell nothing singly, and yet much by how they vary together in each class.
        together = scatter / deviation / deviation[:, None]
        together -= (counts / total)[:, None] * together.sum(axis=0)
        fourths = rows * overall.kurtosis
        pairs = explained(together, np.sqrt(np.outer(fourths, fourths)))
        np.fill_diagonal(pairs, 0)
        found += pairs.max(axis=1, initial=0) / 2
    return np.minimum(found, 1)


def _of_categories(cells: Counts, summary: Summary) -> float:
    """Return the share that a string column explains as categories, of which a gap is one.

    It is judged by how often two rows of the same category have the same class.
    """
    counts, total = summary.counts / summary.unit, summary.rows
    gaps = np.maximum(counts - cells.by_class(len(counts)) / summary.unit, 0)
    category = np.append(runs(cells.buckets)[1] + 1, np.zeros(len(counts), np.int64))
    rows = np.append(cells.weights / summary.unit, gaps)
    others = np.maximum(sum_by(category, rows)[category] - 1, 0)
    chance = (counts[np.append(cells.classes, np.arange(len(counts)))] - 1) / max(total - 1, 1)
    # A small category's rate would be shrunk, and one of a single row says nothing.
    gains = rows * (np.maximum(rows - 1, 0) - others * chance) / (others + 1)
    return float(np.clip(gains.sum() / total / _baseline(counts), 0, 1))


def _of_tokens(tokens: Counts, summary: Summary) -> float:
    """Return the sum, over the tokens of at least 5 rows, of what each one's presence explains."""
    token, rows = runs(tokens.buckets)[1], tokens.weights / summary.unit
    shares, having = summary.counts / summary.counts.sum(), sum_by(token, rows)
    squares = sum_by(token, rows * (rows - 2 * having[token] * shares[tokens.classes]))
    squares += having**2 * (shares @ shares)
    spread = having * (1 - having / summary.rows)
    by_token = squares[spread > 0.5] / spread[spread > 0.5] / _baseline(summary.counts) - 1
    return max(float(by_token[having[spread > 0.5] >= 5].sum()) / summary.rows, 0)
