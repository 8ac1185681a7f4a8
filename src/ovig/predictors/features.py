"""What the trees split on: numbers, differences of related numbers, and categories' class rates."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ovig.arrays import Flags, Floats, Ints, Shorts
from ovig.kernels.histogram_loops import snap_to_edges
from ovig.predictors.standins import StandIns
from ovig.predictors.stored import COLUMN, Storable, stored
from ovig.sums.base import Layout
from ovig.sums.grid import GAP_KEY, Grid, numbers_of

NUMERIC = -1
"""The slot of a feature that is made of numbers, and not of a category's rates."""

# A category has rates for at most this many classes.
_MAX_RATES = 8
# A column of more categories, or of fewer rows for each, could be learned by heart from its rates.
# So its stand-ins are split into folds, and each gets its rates from the other folds.
_FEW_CATEGORIES, _ROWS_A_CATEGORY, _FOLDS = 32, 20, 5
# Two numbers that correlate more than this get a feature for their difference, up to this many.
_MIN_CORRELATION, _MAX_DIFFERENCES = 0.3, 32


@dataclass(eq=False)
class Features(Storable):
    """The definitions of the features. Model files hold them, so names and order must not change.

    Feature f comes from the columns `first[f]` and `second[f]`, which may be the same. Where
    `slots[f]` is `NUMERIC`, it is first − `slopes[f]` × second. Otherwise it is that slot of the
    category's `rates`. The first features are the columns themselves, one for each.
    """

    first: Ints = stored("feature", dtype=np.int64, below=COLUMN)
    second: Ints = stored("feature", dtype=np.int64, below=COLUMN)
    slopes: Floats = stored("feature")
    slots: Ints = stored("feature", dtype=np.int64)
    rates: Floats = stored("bin", "slot")
    """For the bin of each category, how far the shares of some classes are above their overall
    shares. The last slot has the category's number of rows."""
    many: Flags = stored(COLUMN, dtype=bool)
    """Which columns have many categories. A new category is average there, and a gap elsewhere."""
    edges: Floats = stored("bin")
    starts: Ints = stored(lambda lengths: lengths[COLUMN] + 1, dtype=np.int64, splits="bin")
    levels: Ints = stored(COLUMN, dtype=np.int64)

    @cached_property
    def grid(self) -> Grid:
        """The bins that the stand-ins were made of."""
        return Grid(self.edges, self.starts, self.levels)

    def _prepare(self, layout: Layout) -> None:
        width, slots = len(self.levels), self.slots
        self.grid.check(width)
        sound = (
            np.array_equal(self.first[:width], np.arange(width))
            and (self.grid.sizes > 0).all()
            and ((slots >= NUMERIC) & (slots < self.rates.shape[1])).all()
            and ((slots == NUMERIC) == (slots[self.first] == NUMERIC)).all()
        )
        if not sound:
            raise ValueError("the trees' features do not fit the columns")

    def of_keys(self, keys: Floats) -> Floats:
        """Return the features of real rows, (rows, features), from their keys, (columns, rows).

        Numbers are rounded to their bins, as the stand-ins' were.
        """
        numbers, rates = np.empty_like(keys), {}
        for j, column in enumerate(keys):
            if self.slots[j] == NUMERIC:
                numbers[j] = snap_to_edges(column, self.grid.levels[j])
            else:
                bins, new = self.grid.locate(j, column), self.many[j] & (column != GAP_KEY)
                known = self.rates[self.grid.starts[j] + bins]
                rates[j] = np.where(bins[:, None] >= 0, known, np.where(new, 0, np.nan)[:, None])
                numbers[j] = 0
        return self._assembled(numbers.shape[1], numbers_of(numbers), rates)

    def of_standins(self, standins: StandIns, bins: Shorts) -> Floats:
        """Return the features of a draw of stand-ins, as (rows, features).

        In a column of many categories, a row's rates leave out its own fold.

        `bins` is the draw, as `StandIns.draw` returns it.
        """
        numbers = (numbers_of(self.grid.column(j))[column] for j, column in enumerate(bins))
        rates = {}
        folds, classes = np.arange(bins.shape[1]) % _FOLDS, len(standins.classes)
        for j in np.flatnonzero(standins.is_category).tolist():
            rates[j] = self.rates[self.grid.starts[j] + bins[j]]
            if self.many[j]:
                counts = _counts(standins, j)
                for fold in range(_FOLDS):
                    rows = folds == fold
                    cells = bins[j, rows].astype(np.int64) * classes + standins.y[rows]
                    own = np.bincount(cells, minlength=counts.size).reshape(counts.shape)
                    rates[j][rows, :-1] = _rates(counts, own)[bins[j, rows], :-1]
        return self._assembled(bins.shape[1], numbers, rates)

    def _assembled(self, rows: int, numbers: Iterable[Floats], rates: dict[int, Floats]) -> Floats:
        """Return the features of so many `rows`, as (rows, features).

        `numbers` yields each column's values. `rates` maps the index of each string column to its
        rows' entries of `Features.rates`, as (rows, slots).
        """
        features = np.zeros((rows, len(self.slots)))
        for j, column in enumerate(numbers):
            features[:, j] = column
        definitions = (
            array.tolist() for array in (self.first, self.second, self.slopes, self.slots)
        )
        for f, (a, b, slope, slot) in enumerate(zip(*definitions, strict=True)):
            if slot != NUMERIC:
                features[:, f] = rates[a][:, slot]
            elif f != a:
                features[:, f] = features[:, a] - (slope * features[:, b] if slope else 0)
        return features

    def using(self, column: int) -> Flags:
        """Return which features a gap in this column takes away."""
        uses: Flags = (self.first == column) | (self.second == column)
        return uses


def choose_features(standins: StandIns, bins: Shorts) -> Features:
    """Choose the features for these counts. The draw `bins` shows which numbers are related."""
    grid, is_category = standins.grid, standins.is_category
    slots = _rated_classes(len(standins.classes)) + 1
    rates = np.zeros((len(grid.edges), slots))
    definitions = [
        (j, j, 0.0, 0 if category else NUMERIC) for j, category in enumerate(is_category)
    ]
    for j in np.flatnonzero(is_category).tolist():
        rates[grid.starts[j] : grid.starts[j + 1]] = _rates(_counts(standins, j), 0)
        definitions += [(j, j, 0.0, slot) for slot in range(1, slots) if grid.sizes[j] > 2]
    varied = np.flatnonzero(~is_category & (grid.sizes > 2))
    numbers = [numbers_of(standins.keys(bins, j)) for j in varied.tolist()]
    for a, b, slope in _related_pairs(numbers, standins.y):
        definitions.append((varied[a], varied[b], slope, NUMERIC))
    many = is_category & (grid.sizes > min(_FEW_CATEGORIES, len(standins.y) / _ROWS_A_CATEGORY))
    first, second, slopes, chosen = (np.array(part) for part in zip(*definitions, strict=True))
    return Features(first, second, slopes, chosen, rates, many, *grid)


def _rated_classes(classes: int) -> int:
    """Return how many classes get a rate. Of two classes, one says it all."""
    return 1 if classes == 2 else min(classes, _MAX_RATES)


def _counts(standins: StandIns, j: int) -> Floats:
    """Return column j's counts, (categories, classes). They are 64ths, so their sums are exact."""
    starts = standins.grid.starts
    return standins.counts[:, starts[j] : starts[j + 1]].T.astype(np.float64, order="C")


def _rates(counts: Floats, left_out: Ints | int) -> Floats:
    """Return one string column's class rates, as (categories, rated classes + 1).

    A rate is how far a class's share in the category is above its overall share. Only the classes
    that the column tells most about get one, and the last slot has the category's number of rows.
    `counts` is (categories, classes), and `left_out` is 0 or one fold's counts.

    The shares are those of `counts` less `left_out`. They shrink by as much as chance explains
    their spread, under a beta-binomial model that is fitted by its moments.
    """
    rows, total = counts.sum(axis=1, keepdims=True), counts.sum() + 1
    shares = (counts.sum(axis=0) + 1 / counts.shape[1]) / total
    chi = (np.square(counts - rows * shares) / np.maximum(rows, 1) / shares).cumsum(axis=0)[-1]
    excess = chi.cumsum()[-1] / (len(chi) - 1) - (len(counts) - 1)
    pairs = total - np.square(rows).cumsum()[-1] / total - (len(counts) - 1)
    prior_rows = np.clip(max(pairs, 1) / max(excess, 1e-9) - 1, 2, 1e4)
    best = np.argsort(-chi, kind="stable")[: _rated_classes(len(chi))] if len(chi) > 2 else [1]
    kept = np.maximum(counts - left_out, 0)
    kept_rows = kept.sum(axis=1, keepdims=True)
    return np.hstack([(kept[:, best] - kept_rows * shares[best]) / (kept_rows + prior_rows), rows])


def _related_pairs(numbers: list[Floats], y: Ints) -> list[tuple[int, int, float]]:
    """Return the pairs of columns that correlate most within classes, each with a slope.

    The slope is that of the pair's main axis. Trees need many splits to follow a narrow diagonal,
    but only one to cut across it.

    `numbers` has the values of each column, and `y` the class of each row. The result lists (a, b,
    slope), where a and b index `numbers`.
    """
    centred, spans = np.zeros((len(numbers), len(y))), np.ones(len(numbers))
    for j, column in enumerate(numbers):
        known = np.sort(column[~np.isnan(column)])
        tail = len(known) // 500 + 1
        if len(known) > 2 * tail and known[-1 - tail] > known[tail]:
            low, high, filled = known[tail], known[-1 - tail], ~np.isnan(column)
            spans[j] = high - low
            # Whole numbers, so that BLAS adds their products exactly.
            steps = np.rint((np.clip(column[filled], low, high) - low) / spans[j] * 4096)
            means = np.bincount(y[filled], steps) / np.maximum(np.bincount(y[filled]), 1)
            centred[j, filled] = steps - np.rint(means)[y[filled]]
    scatter = centred @ centred.T
    spreads = np.sqrt(np.diag(scatter) + 1)
    a, b = np.triu_indices(len(numbers), 1)
    correlations = scatter[a, b] / (spreads[a] * spreads[b])
    with np.errstate(over="ignore", invalid="ignore"):
        slopes = np.sign(correlations) * (spreads[a] / spreads[b]) * (spans[a] / spans[b])
    best = np.argsort(-np.abs(correlations), kind="stable")[: min(len(numbers), _MAX_DIFFERENCES)]
    best = best[(np.abs(correlations[best]) > _MIN_CORRELATION) & (np.abs(slopes[best]) < 1e100)]
    return list(zip(a[best], b[best], slopes[best], strict=True))
