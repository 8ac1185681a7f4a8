"""What the trees split on: numbers, differences of related numbers, and categories' class rates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ovig.arrays import Flags, Floats, Ints, Shorts
from ovig.predictors.standins import StandIns
from ovig.predictors.stored import COLUMN, Storable, stored
from ovig.sums.base import Layout
from ovig.sums.grid import GAP_KEY, Grid, category_keys, column_order
from ovig.tables.table import Coded, Table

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
    category's `rates`. The columns are numbered in the order of `column_order`.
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

    @classmethod
    def none(cls, width: int) -> "Features":
        """Return no features at all, for a table of so many columns."""
        no_bins, empty = Grid.of([np.zeros(0)] * width, np.zeros(width, np.int64)), np.zeros(0, int)
        no_rates, many = np.zeros((0, 0)), np.zeros(width, bool)
        return cls(empty, empty, np.zeros(0), empty, no_rates, many, *no_bins)

    @cached_property
    def grid(self) -> Grid:
        """The bins of the categories. A column that has no rates has no bins."""
        return Grid(self.edges, self.starts, self.levels)

    def _prepare(self, layout: Layout) -> None:
        self.grid.check(len(self.levels))
        self._order = column_order(layout.columns)
        is_category, slots = self._order >= len(layout.columns.numbers), self.slots
        sound = (
            ((slots >= NUMERIC) & (slots < self.rates.shape[1])).all()
            and ((slots != NUMERIC) == is_category[[self.first, self.second]]).all()
            and (self.grid.sizes[self.first[slots != NUMERIC]] > 0).all()
        )
        if not sound:
            raise ValueError("the trees' features do not fit the columns")

    def of_table(self, table: Table) -> Floats:
        """Return the features of real rows, as (rows, features)."""
        numbers = table.dense()

        def values(j: int) -> Floats:
            if (place := self._order[j]) < numbers.shape[1]:
                return numbers[:, place]
            return self.rates_of(j, table.strings[place - numbers.shape[1]])

        return np.ascontiguousarray(self._assembled(len(table), values).T)

    def rates_of(self, j: int, cells: Coded) -> Floats:
        """Return the entries of `rates` for these cells of the string column j, (rows, slots)."""
        keys = category_keys(cells)
        bins, is_average = self.grid.locate(j, keys), self.many[j] & (keys != GAP_KEY)
        known = self.rates[self.grid.starts[j] + bins]
        return np.where(bins[:, None] >= 0, known, np.where(is_average, 0, np.nan)[:, None])

    def of_standins(self, standins: StandIns, bins: Shorts) -> Floats:
        """Return the features of a draw of stand-ins, as (features, rows).

        In a column of many categories, a row's rates leave out its own fold.

        `bins` is the draw, as `StandIns.draws` returns it.
        """
        folds, classes = np.arange(bins.shape[1]) % _FOLDS, len(standins.classes)

        def values(j: int) -> Floats:
            if not standins.is_category[j]:
                return np.asarray(standins.grid.numbers(j)[bins[j]])
            rates: Floats = self.rates[self.grid.starts[j] + bins[j]]
            if self.many[j]:
                counts = _counts(standins, j)
                for fold in range(_FOLDS):
                    rows = folds == fold
                    cells = bins[j, rows].astype(np.int64) * classes + standins.y[rows]
                    own = np.bincount(cells, minlength=counts.size).reshape(counts.shape)
                    rates[rows, :-1] = _rates(counts, own)[bins[j, rows], :-1]
            return rates

        return self._assembled(bins.shape[1], values)

    def _assembled(self, rows: int, values: Callable[[int], Floats]) -> Floats:
        """Return the features of so many `rows`, as (features, rows).

        `values(j)` gives the rows' numbers in column j, or for a string column, their entries of
        `rates` as (rows, slots).
        """
        first, second = self.first.tolist(), self.second.tolist()
        columns, features = {j: values(j) for j in {*first, *second}}, np.empty((len(first), rows))
        definitions = zip(first, second, self.slopes.tolist(), self.slots.tolist(), strict=True)
        for f, (a, b, slope, slot) in enumerate(definitions):
            if slot != NUMERIC:
                features[f] = columns[a][:, slot]
            else:
                features[f] = columns[a] - slope * columns[b] if slope else columns[a]
        return features

    def with_common_categories(self, fine: Grid, counts: Floats, least: float) -> "Features":
        """Return the features to which a category is new unless it has a count of `least`.

        `counts` has an entry for each bin of the grid `fine`, which is no coarser.
        """
        grid, weights = self.grid, np.zeros(len(self.edges))
        for j in np.flatnonzero(grid.sizes).tolist():
            bins = grid.locate(j, fine.column(j))
            own = counts[fine.starts[j] : fine.starts[j + 1]]
            np.add.at(weights, grid.starts[j] + bins[bins >= 0], own[bins >= 0])
        kept, edges, rates = weights >= least, self.edges.copy(), self.rates.copy()
        # A column must keep a bin, so one that has no common category gets an average gap.
        emptied = grid.starts[1:][(grid.keep_edges(kept).sizes == 0) & (grid.sizes > 0)] - 1
        kept[emptied], edges[emptied], rates[emptied] = True, GAP_KEY, 0
        grid = grid._replace(edges=edges).keep_edges(kept)
        return replace(self, rates=rates[kept], edges=grid.edges, starts=grid.starts)

    def using(self, column: int) -> Flags:
        """Return which features a gap in this column takes away. The first is the column's own."""
        uses: Flags = (self.first == column) | (self.second == column)
        return uses

    def shares_of_columns(self) -> Floats:
        """Return (features, the table's columns): the share of each feature that each column has.

        A difference belongs half to each of its columns.
        """
        shares = np.zeros((len(self.first), len(self._order)))
        for columns in self.first, self.second:
            shares[np.arange(len(columns)), self._order[columns]] += 0.5
        return shares


def choose_features(standins: StandIns, bins: Shorts, constrained: Flags) -> Features:
    """Choose the features for these counts. The draw `bins` shows which numbers are related.

    A column that is `constrained` to be monotonic is in no difference, which could undo that.
    """
    grid, is_category = standins.grid, standins.is_category & standins.screening.columns
    definitions = [
        (j, j, 0.0, 0 if is_category[j] else NUMERIC)
        for j in np.flatnonzero(standins.screening.columns).tolist()
    ]
    slots = _rated_classes(len(standins.classes)) + 1
    rates = [np.zeros((0, slots))]
    for j in np.flatnonzero(is_category).tolist():
        rates.append(_rates(_counts(standins, j), 0))
        definitions += [(j, j, 0.0, slot) for slot in range(1, slots) if grid.sizes[j] > 2]
    # An estimate's pairs are too coarse to say what the difference of two close columns is like.
    is_varied = standins.screening.columns & ~is_category & ~constrained & (grid.sizes > 2)
    varied = np.flatnonzero(is_varied & (not standins.is_estimate))
    numbers = [grid.numbers(j)[bins[j]] for j in varied.tolist()]
    for a, b, slope in _related_pairs(numbers, standins.y):
        definitions.append((varied[a], varied[b], slope, NUMERIC))
    many = is_category & (grid.sizes > min(_FEW_CATEGORIES, len(standins.y) / _ROWS_A_CATEGORY))
    many &= not standins.is_estimate  # An estimate's rates hold no row that could be left out.
    first, second, slopes, chosen = (np.array(part) for part in zip(*definitions, strict=True))
    categories = grid.keep_edges(np.repeat(is_category, grid.sizes))
    return Features(first, second, slopes, chosen, np.vstack(rates), many, *categories)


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
