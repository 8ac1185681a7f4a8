"""The bins and histograms that a plan stands for. They depend on the plan alone, and on no row.

Exact counts can use fine bins and many histograms. Noisy ones cannot: each histogram takes a part
of the privacy budget, and a cell with fewer rows than noise tells nothing. So their bins follow ε
and the number of rows that the plan expects.

Shares and saved models depend on every rule here. The constants for noisy counts were tuned on the
tables that benchmarks/sites.py marks as tuned.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.errors import SettingError
from ovig.hashing import mix
from ovig.plans.planned_columns import OTHER, Bins, CategoryColumn, Detail, NumberColumn
from ovig.plans.study_plan import Plan
from ovig.sums.categories import buckets_of
from ovig.sums.column_sets import GROUP_AXES, NO_AXIS, every_set, lowest_sets
from ovig.sums.grid import GAP_KEY, RUNS, Grid, column_order, keys_of_categories, number_keys
from ovig.sums.planned_histograms import Blueprint
from ovig.sums.rooms import MOST_GROUPS
from ovig.tables.table import Table

USUAL_ROWS = 20_000
"""The number of rows that the bins suit if the plan does not say how many it expects."""

# The shares of the privacy budget for each column alone in its finest bins and in middling ones,
# and for the pairs. The finest bins find a column's rows where its range is far too wide for them,
# and the middling ones gather less noise elsewhere.
_BUDGETS = 0.15, 0.3, 0.55
# A middling bin has up to this many of the finest.
_PARTS = 32
# A range has _STEPS × √(a class's rows ÷ the noise) even steps in its middling bins, but no fewer
# and no more than `_STEP_LIMITS` allows.
_STEPS, _STEP_LIMITS = 2.5, (16, 128)
# The `_SHRINKING_STEPS` steps on each side of zero are replaced by bins that shrink towards it,
# until they are within the share `_DEPTH` of the range from it.
_SHRINKING_STEPS, _DEPTH = 12, 1e-4
_EXACT_DETAIL = Detail(steps=512, ratio=0.92, depth=1e-4)
# Exact counts get `_EXACT_CELLS` in each class for every 16 columns. If it comes to more, they get
# that many for every 4 columns that have over `_PAIR_BINS` bins. All the classes together get at
# most `_MOST_CELLS`. A masked cell takes 8 bytes.
_EXACT_CELLS, _MOST_CELLS = 2**18, 2**23
# The pairs may take `_PAIRS_SHARE` of those cells, and the triples `_TRIPLES_SHARE` of the rest.
# The groups get what is left.
_PAIRS_SHARE, _TRIPLES_SHARE = 0.6, 0.5
# The most bins that a column has in an exact pair, triple and group, besides that of a gap.
_PAIR_BINS, _TRIPLE_BINS, _GROUP_BINS = 250, 24, 8
_MOST_TRIPLES, _GROUP_CELLS = 100, 4096
# A noisy pair has about this many times the noise's deviation in an average cell.
_CELL_SIGNAL = 1.4
# The fewest and the most bins that a number column has in a noisy pair.
_NOISY_BINS = 3, 24
# A number keeps all its bins in the pairs if it has at most this many.
_FEW_BINS = 12
# In a noisy pair, categories get this many times the bins of a number, since they have no order by
# which like ones could be joined.
_CATEGORY_FACTOR = 5
# Drawing noise is slow, so the pairs have at most this many cells in all, and so do the finest bins
# of the numbers.
_NOISY_CELLS = 2**18


class Binning:
    """Puts rows into a plan's bins, and says which histograms count them.

    If `is_noisy`, the histograms are those that suit the plan's ε.
    """

    def __init__(self, plan: Plan, is_noisy: bool) -> None:
        self.plan, self.is_noisy = plan, is_noisy
        columns = plan.schema.columns
        self._names = [columns.names[j] for j in column_order(columns).tolist()]
        """The columns in the order of the grids."""
        self._keys = np.sort(columns.all_keys)
        self._bins = self._number_bins(self._middling_detail() if is_noisy else _EXACT_DETAIL)
        if is_noisy:
            cells = len(plan.classes) * sum(len(bins.middles) for bins in self._bins.values())
            parts = int(np.clip(_NOISY_CELLS // max(cells, 1), 1, _PARTS))
            self._bins = self._number_bins(self._middling_detail()._replace(parts=parts))

    def _number_bins(self, detail: Detail) -> dict[str, Bins]:
        return {
            name: column.bins(detail)
            for name, column in self.plan.columns.items()
            if isinstance(column, NumberColumn)
        }

    def binned(self, table: Table) -> Table:
        """Return the table with each number in the middle of its bin, and only listed categories.

        The table has the plan's columns.
        """
        given = table.dense()
        numbers = np.empty(given.shape)
        for j, name in enumerate(table.columns.numbers):
            numbers[:, j] = self._bins[name].middles_of(given[:, j])
        named = zip(table.columns.strings, table.strings, strict=True)
        strings = tuple(self.categories_of(name).listed(cells) for name, cells in named)
        return Table(table.columns, numbers, strings)

    def bins_of(self, name: str) -> Bins:
        """Return the bins of one of the plan's number columns."""
        return self._bins[name]

    def categories_of(self, name: str) -> CategoryColumn:
        """Return one of the plan's string columns."""
        column = self.plan.columns[name]
        assert isinstance(column, CategoryColumn)
        return column

    @property
    def column_noise(self) -> float:
        """About the deviation of the noise in the count of one category, from both its singles."""
        return self._rough_noise(len(self._names), sum(_BUDGETS[:2]))

    def _rough_noise(self, histograms: float, budget: float) -> float:
        """Return about the deviation of the noise in a cell of the total.

        So many `histograms` divide a share `budget` of the whole. The true noise is set by OpenDP.
        This estimate is within a few percent of it, and only chooses bins and words warnings.
        """
        plan = self.plan
        assert plan.epsilon is not None
        # The power of two stands in for a logarithm, whose last bit may differ between machines.
        log_odds = max(-math.frexp(plan.delta / plan.epsilon)[1] * 0.693 - 2.9, 1)
        rho = (math.sqrt(log_odds + plan.epsilon) - math.sqrt(log_odds)) ** 2
        doses = max(len(plan.sites), 1) / plan.honest_sites
        return plan.rows_per_person * math.sqrt(doses * histograms / (2 * rho * budget))

    @property
    def _class_rows(self) -> float:
        """The number of rows that an average class is expected to have."""
        return (self.plan.rows or USUAL_ROWS) / len(self.plan.classes)

    def _middling_detail(self) -> Detail:
        steps = int(
            np.clip(_STEPS * math.sqrt(self._class_rows / self.column_noise), *_STEP_LIMITS)
        )
        return Detail(steps, ratio=max(1 - _SHRINKING_STEPS / steps, 0.5), depth=_DEPTH)

    @cached_property
    def blueprint(self) -> Blueprint:
        """The grids and the sets of columns of the histograms."""
        keys, buckets = zip(*map(self._fine_keys, self._names), strict=True)
        width, fine = len(keys), Grid.of(keys, np.zeros(len(keys), np.int64))
        if fine.sizes.sum() * len(self.plan.classes) > _MOST_CELLS:
            raise SettingError(f"the plan's classes and bins make over {_MOST_CELLS:,} counts")
        joint = self._noisy_kinds(fine) if self.is_noisy else self._exact_kinds(fine)
        kinds = [(fine, every_set(width, 0)), (fine, every_set(width, 1)), *joint]
        budgets = np.array(_BUDGETS) * [len(axes) > 0 for _, axes in kinds[1:4]]
        shares = tuple((budgets / budgets.sum()).tolist()) if self.is_noisy else ()
        return Blueprint(len(self.plan.classes), kinds, np.concatenate(buckets), shares)

    def _fine_keys(self, name: str) -> tuple[Floats, Ints]:
        """Return the rising keys of a column's bins, and the bucket of each that is a category."""
        if name in self._bins:
            keys = np.unique(np.append(number_keys(self._bins[name].middles), GAP_KEY))
            return keys, np.full(len(keys), -1)
        values = [*self.categories_of(name).values, OTHER]
        keys = keys_of_categories(values)
        return np.append(np.sort(keys), GAP_KEY), np.append(buckets_of(values)[keys.argsort()], -1)

    def _noisy_kinds(self, fine: Grid) -> list[tuple[Grid, Ints]]:
        """Return the grids and sets of the middling singles and of the pairs."""
        width, classes, detail = len(self._names), len(self.plan.classes), self._middling_detail()
        columns, is_number = fine.columns(), np.array([n in self._bins for n in self._names])
        for j, name in enumerate(self._names):
            if isinstance(column := self.plan.columns[name], NumberColumn):
                lasts = columns[j].searchsorted(number_keys(column.bins(detail).edges)) - 1
                columns[j] = np.union1d(columns[j][lasts], columns[j][-2:])
        middling = Grid.of(columns, np.full(width, RUNS))

        def coarse(most: int) -> Grid:
            numbers = np.where(middling.sizes <= min(_FEW_BINS, 4 * most) + 1, _FEW_BINS, most)
            grid = _joined(middling, np.where(is_number, numbers, _CATEGORY_FACTOR * most))
            # In an amount or a count, zero is often common and unlike the rest.
            zeros = (own[:1][own[:1] == 0] for own in columns)
            return Grid.of([*map(np.union1d, grid.columns(), zeros)], grid.levels)

        pairs = lowest_sets(self._keys, 2, _NOISY_CELLS // classes // (_NOISY_BINS[0] + 1) ** 2)
        noise = self._rough_noise(max(len(pairs), 1), _BUDGETS[-1])
        most = int(np.clip(math.sqrt(self._class_rows / noise / _CELL_SIGNAL), *_NOISY_BINS))
        grid = _fitting(coarse, most, pairs, _NOISY_CELLS // classes)
        return [(middling, every_set(width, 1)), (grid, pairs)]

    def _exact_kinds(self, fine: Grid) -> list[tuple[Grid, Ints]]:
        """Return the grids and sets of the exact pairs, triples and groups."""
        width = len(self._names)
        units = max(math.ceil(width / 16), int((fine.sizes > _PAIR_BINS).sum()) // 4)
        cells = min(_EXACT_CELLS * units, _MOST_CELLS // len(self.plan.classes))
        cells = max(cells - int(fine.sizes.sum()), 0)
        pairs = lowest_sets(self._keys, 2, int(cells * _PAIRS_SHARE) // 16)
        triples = lowest_sets(self._keys, 3, _MOST_TRIPLES if width <= 128 else 0)
        kinds, grid = [], fine
        limits = (pairs, _PAIR_BINS, _PAIRS_SHARE), (triples, _TRIPLE_BINS, _TRIPLES_SHARE)
        for axes, most, share in limits:
            grid = _fitting(partial(_joined, grid), most, axes, cells * share)
            kinds.append((grid, axes))
            cells -= grid.cells(axes)
        grid = _joined(grid, _GROUP_BINS)
        return [*kinds, (grid, self._groups(grid, cells))]

    def _groups(self, grid: Grid, cells: int) -> Ints:
        """Return groups of four columns or more, which have at most so many `cells` together.

        As for a model without a plan, each is the longest prefix that fits of a hashed order.
        """
        groups: dict[tuple[int, ...], None] = {}
        for order in np.argsort(mix(np.arange(MOST_GROUPS)[:, None], self._keys), axis=1):
            sizes = grid.sizes[order[:GROUP_AXES]].cumprod(dtype=float)
            length = int(np.count_nonzero(sizes <= _GROUP_CELLS))
            group = tuple(sorted(order[:length].tolist()))
            if length > 3 and sizes[length - 1] <= cells and group not in groups:
                groups[group], cells = None, cells - int(sizes[length - 1])
        return _padded([*groups])


def _padded(groups: list[tuple[int, ...]]) -> Ints:
    """Return groups as the sorted lines that `Marginals.axes` has."""
    lines = sorted((NO_AXIS,) * (GROUP_AXES - len(group)) + group for group in groups)
    return np.array(lines, np.int64).reshape(-1, GROUP_AXES)


def _joined(finer: Grid, most: Ints | int) -> Grid:
    """Return a grid in which column j has at most `most[j]` runs of its bins, and then a gap's."""
    columns = []
    for edges, runs in zip(finer.columns(), np.broadcast_to(most, finer.sizes.shape), strict=True):
        bins = len(edges) - 1
        ends = np.arange(1, runs + 1) * bins // runs - 1 if runs < bins else np.arange(bins)
        columns.append(np.append(edges[ends], GAP_KEY))
    return Grid.of(columns, np.full(len(columns), RUNS))


def _fitting(grid_of: Callable[[int], Grid], most: int, axes: Ints, cells: float) -> Grid:
    """Return `grid_of(n)` for about the largest n, up to `most`, at which `axes` fit in `cells`."""
    while (grid := grid_of(most)).cells(axes) > cells and most > 1:
        most -= 1 + most // 16
    return grid
