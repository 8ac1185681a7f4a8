"""Which histograms a table gets, and how large: while it learns, after an erasure and in a solve.

Unlearning can empty a bin, but can never split one. So a solve uses less detail than is kept, and
the rows that an erasure leaves then give the same trees as if they had been learned alone.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ovig.arrays import Flags, Ints, Keys
from ovig.sums.column_sets import choose_groups, every_set, has_few_values, lowest_sets
from ovig.sums.grid import GAP_KEY, Grid
from ovig.sums.marginals import Marginals
from ovig.sums.rooms import (
    FINE_ROOM,
    GROUP_ROOM,
    LEAST_ROOM,
    MOST_TRIPLES,
    PLAIN_ROOM,
    BinLimits,
    group_cells,
)

SINGLES, PAIRS, TRIPLES, GROUPS = range(1, 5)
"""The places of the kinds of histogram in a list of `Marginals`. The classes' totals are first."""

# The shares of a room and of a group's cells that a solve uses. The rest is for bins and values
# that unlearning empties.
_USED, _USED_CELLS = 0.8, 1 / 2
# The shares that are kept after a subtraction. They are always at least one bin less, and small
# enough for one of a group's columns to have had one more value.
KEPT_AFTER_ERASURE, _CELLS_AFTER_ERASURE = 0.96, 2 / 3
# A solve's groups have at most this many cells for each row.
_CELLS_A_ROW = 4
# A solve's triples have at most this many bins a side, so that the sampler can number their cells.
_LONGEST_SIDE = 40
# A number column is crowded if one bin of the plain grid has this share of its values, zeros apart.
_CROWDED = 1 / 32


class Rooms(NamedTuple):
    """How large the histograms are to be."""

    bins: list[Ints]
    """The most bins for each column in the singles, the pairs, the triples and the groups."""
    group_share: float = 1.0
    """The share of the cells that `group_cells` allows which a group may have."""
    group_cells: float = math.inf
    """A further limit on a group's cells."""


class Sizing(NamedTuple):
    """Decides the sets of columns and the grids for one table's histograms."""

    keys: Keys
    """The hash of the name of each of the grids' columns."""
    is_category: Flags
    classes: int
    budget: int
    """The most bytes that the counts may take."""
    is_detailed: bool
    """Whether there are groups, and `FINE_ROOM` bins of a number."""

    @property
    def _limits(self) -> BinLimits:
        return BinLimits.of(self.classes, len(self.keys), self.budget)

    def rooms(self) -> Rooms:
        """Return how large the histograms may be while they learn."""
        limits, width = self._limits, len(self.keys)
        numbers = min(limits.singles, FINE_ROOM if self.is_detailed else PLAIN_ROOM)
        triples = limits.triples or LEAST_ROOM
        joint = (np.full(width, room) for room in (limits.pairs, triples, min(triples, GROUP_ROOM)))
        return Rooms([np.where(self.is_category, limits.singles, numbers), *joint])

    def rooms_after_erasure(self) -> Rooms:
        """Return how large the histograms may be once rows have been taken out.

        An erased row may have filled the one bin that pushed its column to a coarser grid. That
        cannot be undone, and would show. So every column that one more row could have pushed is
        coarsened too, and the grid is then the same whichever row it was. Groups are cut short for
        the same reason.
        """
        kept = [_whole_rooms(room * KEPT_AFTER_ERASURE) for room in self.rooms().bins]
        return Rooms(kept, _CELLS_AFTER_ERASURE)

    def rooms_for_solving(self, singles: Marginals, rows: float) -> Rooms:
        """Return how large the histograms are that a solve uses, given the `singles` of `rows`.

        They are smaller than those that are kept. They are smaller still for few rows, whose bins
        are the soonest emptied.
        """
        finest, pairs, triples, groups = self.rooms().bins
        plain = _whole_rooms(np.minimum(finest, PLAIN_ROOM) * _USED / 2)
        # Only a column that needs them gets the fine bins, since they are the first to be emptied.
        is_fine = self.is_category | (_is_crowded(singles, plain) & self.is_detailed)
        alone = np.where(is_fine, finest * _USED, plain)
        side = min(math.sqrt(rows) / 2, _LONGEST_SIDE)
        joint = (pairs * _USED, rows / 4), (triples * _USED, side), (groups * _USED, side)
        bins = [alone, *(np.minimum(room, most) for room, most in joint)]
        return Rooms([*map(_whole_rooms, bins)], _USED_CELLS, _CELLS_A_ROW * round(rows))

    def small_sets(self) -> list[Ints]:
        """Return the sets of columns that new totals, singles, pairs and triples would have."""
        limits, width = self._limits, len(self.keys)
        pairs = lowest_sets(self.keys, 2, limits.most_pairs)
        triples = lowest_sets(self.keys, 3, MOST_TRIPLES if limits.triples else 0)
        return [every_set(width, 0), every_set(width, 1), pairs, triples]

    def groups(
        self, singles: Grid, *held: Ints, rooms: Rooms | None = None, new: Flags | None = None
    ) -> Ints:
        """Return the groups that fit `rooms`, if the singles have this grid.

        `held` and `new` are as for `choose_groups`.
        """
        cells: float = group_cells(self.classes, has_few_values(singles), self.budget)
        cells = min(cells * rooms.group_share, rooms.group_cells) if rooms else cells
        return choose_groups(self.keys, singles, cells * self.is_detailed, held, new)

    def groups_for_solving(self, singles: Grid) -> Ints:
        """Return the largest groups that a solve would use, however many rows there were."""
        return self.groups(singles, rooms=self.rooms()._replace(group_share=_USED_CELLS))

    def regridded(self, finest: Grid, rooms: Rooms, *models: list[Marginals]) -> list[Marginals]:
        """Return the first model's histograms on coarsenings of `finest` that just fit `rooms`.

        No grid is finer than that of any of the `models`, and only the histograms that all of them
        have, and that the classes leave space for, are kept.
        """
        moved: list[Marginals] = []
        grid, wanted = finest, self.small_sets()
        for kind, room in enumerate(rooms.bins, SINGLES):
            held = [marginals[kind] for marginals in models]
            grid = grid.coarsened(room, np.max([m.grid.levels for m in held], axis=0))
            if kind == GROUPS:
                # The values are counted in `finest`, since a solve's own singles may be coarser.
                singles = finest.coarsened(self.rooms().bins[0], finest.levels)
                axes = self.groups(singles, *(m.axes for m in held), rooms=rooms)
            else:
                axes = wanted[kind]
                for marginals in held:
                    if not np.array_equal(axes, marginals.axes):
                        axes = axes[marginals.find(axes) >= 0]
            moved.append(held[0].on_grid(grid, axes))
        return [models[0][0]._replace(grid=moved[0].grid), *moved]


def _is_crowded(singles: Marginals, rooms: Ints) -> Flags:
    """Return whether each column, in so many bins, has many of its values in one of them."""
    coarse = singles.on_grid(singles.grid.coarsened(rooms, singles.grid.levels), singles.axes)
    edges, starts = coarse.grid.edges, coarse.grid.starts
    if not len(edges):
        return np.zeros(len(rooms), bool)
    counts = coarse.counts.sum(axis=0) * ((edges != 0) & (edges != GAP_KEY))
    fullest, total = (each.reduceat(counts, starts[:-1]) for each in (np.maximum, np.add))
    crowded: Flags = fullest > _CROWDED * total
    return crowded


def _whole_rooms(rooms: ArrayLike) -> Ints:
    """Round rooms down to whole numbers of bins, but to no fewer than a column always has."""
    return np.maximum(rooms, LEAST_ROOM).astype(np.int64)
