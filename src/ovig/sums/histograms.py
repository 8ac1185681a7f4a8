"""Each class's histograms of every column, every pair of columns, and some triples.

Counts are whole numbers, so they are the same to the last bit however the rows arrive. The
*singles*, *pairs* and *triples* are the histograms of one, two and three columns. A column's *room*
is the most bins that it may have in one of those kinds. `grid.py` says what a key and a level are.
Saved models depend on the constants here.
"""

import math
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from ovig.arrays import Arrays, Flags, Floats, Ints, nest, pick, unnest
from ovig.errors import DataError, DataWarning
from ovig.hashing import mix
from ovig.kernels.count_loops import group_by_class
from ovig.kernels.threads import slices
from ovig.sums.base import ArrayDifference, Layout, Sum
from ovig.sums.counts import never_learned
from ovig.sums.fields import CLASS, NUMBER, STRING, Indices
from ovig.sums.grid import GAP_KEY, Grid, column_order, keys_of
from ovig.sums.marginals import NO_AXIS, Marginals
from ovig.tables.columns import Columns
from ovig.tables.table import Rows

UNIT = 2**24
"""The count of a row of weight 1."""

MOST_WEIGHT = 2**62 / UNIT
"""The limit on the total weight of all the rows, which keeps the counts within 64 bits."""

# A smaller weight can be rounded by more than 1%.
_LEAST_WEIGHT = 50 / UNIT
_NAMES = ("totals", "singles", "pairs", "triples")
# Rooms come in steps, so that one class or column more or less seldom changes them.
_ROOMS = sorted({m << e for m in (4, 5, 6, 7) for e in range(15)} - {5 << 14, 6 << 14, 7 << 14})
# The largest rooms: of a number column alone, in a pair, in a triple, and in a triple if the table
# has at most five columns.
_NUMBER_ROOM, _PAIR_ROOM, _TRIPLE_ROOM, _FEW_TRIPLES_ROOM = 1024, 320, 24, 64
# At most this many triples are counted, and none in a table of more than this many columns.
_MOST_TRIPLES, _WIDEST = 400, 128
# With more cells than this in a class, counting leaves the cache and the trees gain little.
_PAIR_CELLS = _TRIPLE_CELLS = 2**22
# The share of a room that a solve uses. The rest is for bins that unlearning empties.
_USED = 0.8
# The share of a room that is kept after a subtraction, which is always at least one bin less.
_KEPT_AFTER_ERASURE = 0.96
_BLOCK_CELLS = 2**20


class BinLimits(NamedTuple):
    """The most bins that a column may have in each kind of histogram.

    No limit rises with more classes or columns.
    """

    categories: int
    """In the histogram of a single string column."""
    numbers: int
    """In the histogram of a single number column."""
    pairs: int
    """0 if even the coarsest pairs do not fit."""
    triples: int
    """0 if there is no space for triples."""

    @staticmethod
    @lru_cache(64)
    def of(classes: int, width: int, budget: int) -> "BinLimits":
        """Return the limits under which so many classes and columns fit in `budget` bytes."""
        cells = budget // 8 // max(classes, 2)

        def room(cells: int, order: int, histograms: int, most: int) -> int:
            """Return the largest room, up to `most`, at which the histograms fit in `cells`, or 0.

            `order` is the number of columns in each of them.
            """
            fitting = (r for r in _ROOMS if r <= most and histograms * r**order <= cells)
            return max(fitting, default=0)

        single = room(cells // 8, 1, width, _ROOMS[-1])
        pair = room(min(cells // 2, _PAIR_CELLS), 2, math.comb(width, 2), min(single, _PAIR_ROOM))
        triples = min(math.comb(width, 3), _MOST_TRIPLES)
        most = _FEW_TRIPLES_ROOM if width <= 5 else _TRIPLE_ROOM if width <= _WIDEST else 0
        triple = room(min(cells * 3 // 8, _TRIPLE_CELLS), 3, triples, min(pair, most))
        return BinLimits(single, min(single, _NUMBER_ROOM), pair, triple)


def _subsets(width: int, order: int) -> Ints:
    """Return every choice of `order` columns out of `width`, as lines of `Marginals.axes`."""
    axes = np.full((1, 3), NO_AXIS)
    for _ in range(order):
        rows, last = np.nonzero(axes[:, 2:] < np.arange(width))
        axes = np.column_stack([axes[rows, 1:], last])
    return axes


class Histograms(Sum):
    """The histograms from which `boosted` is solved. They never take more than `budget` bytes.

    `marginals[n]` has the histograms of n columns: the classes' totals, the singles, the pairs and
    the triples. From the singles on, each has a grid that coarsens the one before. Column j of
    every grid is `layout.columns.names[order[j]]`.
    """

    def __init__(self, budget: int = 256_000_000) -> None:
        super().__init__()
        self.budget, self.order = budget, np.zeros(0, np.int64)
        empty = Grid.of([], self.order)
        self.marginals = [Marginals.zeros(empty, _subsets(0, n), 0) for n in range(4)]

    @property
    def totals(self) -> Ints:
        """The count of each class, in which a row of weight 1 is `UNIT`."""
        return self.marginals[0].counts[:, 0]

    @property
    def _seen_classes(self) -> int:
        """The number of classes that have rows."""
        return int(np.count_nonzero(self.totals))

    @property
    def is_category(self) -> Flags:
        """Whether each column of the grids is a string column."""
        return self.order >= len(self.layout.columns.numbers)

    @property
    def nbytes(self) -> int:
        return sum(marginals.counts.nbytes for marginals in self.marginals)

    def copy(self) -> Self:
        """Return a copy that shares the counts, which become read-only until either side changes.

        A change that needs a new grid then copies nothing.
        """
        for marginals in self.marginals:
            marginals.counts.flags.writeable = False
        return super().copy()

    def bytes_needed(self, layout: Layout) -> int:
        """Return the most bytes that the counts can take at this layout.

        Raises `DataError` if they would be over the budget even on the coarsest grid.
        """
        classes, columns = layout.classes, layout.columns
        width = len(columns.numbers) + len(columns.strings)
        limits = BinLimits.of(classes, width, self.budget)
        if not limits.pairs:
            raise DataError(
                f"the histograms of {classes:,} classes and {width:,} columns do not fit in "
                f"{self.budget / 1e6:,g} MB",
                "use the model lossless",
                "raise the setting memory",
            )
        cells = 1 + len(columns.numbers) * limits.numbers + len(columns.strings) * limits.categories
        cells += math.comb(width, 2) * limits.pairs**2
        return 8 * classes * (cells + min(math.comb(width, 3), _MOST_TRIPLES) * limits.triples**3)

    def _rooms(self, classes: int) -> list[Ints]:
        """Return three arrays, with the most bins that each column may have for so many `classes`.

        They are for the histograms of one, two and three columns.
        """
        limits, width = BinLimits.of(classes, len(self.order), self.budget), len(self.order)
        singles = np.where(self.is_category, limits.categories, limits.numbers)
        return [singles, np.full(width, limits.pairs), np.full(width, limits.triples or _ROOMS[0])]

    def _choose_triples(self, columns: Columns, classes: int) -> Ints:
        """Return the sets of three columns that get a joint histogram, as (sets, 3).

        They are the sets whose names hash lowest. So a triple that is chosen from more columns is
        also chosen from any fewer that include it.
        """
        keys = np.sort(columns.all_keys)
        if not BinLimits.of(classes, len(keys), self.budget).triples:
            return _subsets(0, 3)
        every = _subsets(len(keys), 3)
        return every[np.sort(np.argsort(mix(*keys[every].T), kind="stable")[:_MOST_TRIPLES])]

    def _regridded(self, finest: Grid, rooms: list[Ints], *others: "Histograms") -> list[Marginals]:
        """Return new `marginals`, on the finest coarsenings of `finest` that fit `rooms`.

        No grid is finer than the present one or than those of `others`, and only the histograms
        that all of them have are kept.

        `rooms` has the most bins for each column in the singles, the pairs and the triples.
        """
        moved, grid = [], finest
        for n, room in enumerate(rooms, 1):
            held = [sums.marginals[n] for sums in (self, *others)]
            grid = grid.coarsened(room, np.max([m.grid.levels for m in held], axis=0))
            axes = held[0].axes
            for marginals in held[1:]:
                axes = axes[marginals.find(axes) >= 0]
            moved.append(held[0].on_grid(grid, axes))
        return [self.marginals[0]._replace(grid=moved[0].grid), *moved]

    def _regrid(self, finest: Grid, classes: int) -> None:
        """Move the histograms to coarsenings of `finest` that have room for so many classes."""
        self.marginals = self._regridded(finest, self._rooms(classes))
        if not BinLimits.of(classes, len(self.order), self.budget).triples:
            *lower, triples = self.marginals
            self.marginals = [*lower, triples.on_grid(triples.grid, triples.axes[:0])]

    def reindex(self, layout: Layout, indices: Indices) -> None:
        if CLASS in indices:
            self._reindex_classes(indices[CLASS])
        if NUMBER in indices:
            self._reindex_columns(layout, indices[NUMBER], indices[STRING])
        self.layout = layout

    def _reindex_classes(self, source: Ints) -> None:
        """Rearrange the classes. Class k was `source[k]` before, or is new if that is -1."""
        lost = np.delete(self.totals, source[source >= 0]).any()
        self._regrid(self.marginals[1].grid, max(len(source), len(self.totals)))
        self.marginals = [m._replace(counts=pick(m.counts, source, 0)) for m in self.marginals]
        if lost:
            self._drop_empty_bins()

    def _reindex_columns(self, layout: Layout, numbers: Ints, strings: Ints) -> None:
        """Rearrange the columns. `numbers` and `strings` say where each was, or -1 if it is new.

        In the earlier rows a new column was a gap, or a zero in a sparse table. So it has one bin,
        and its histograms are those of the other columns.
        """
        classes, columns, order = layout.classes, layout.columns, column_order(layout.columns)
        strings = np.where(strings < 0, -1, strings + len(self.layout.columns.numbers))
        source = np.append(np.argsort(self.order), NO_AXIS)[np.append(numbers, strings)[order]]
        # The one edge of each column if it is new, or none if there have been no rows.
        before = np.where(columns.sparse & (order < len(numbers)), 0.0, GAP_KEY)
        late = before[:, None] if self.totals.any() else np.zeros((len(order), 0))
        wanted = [_subsets(len(order), n) for n in range(3)]
        wanted.append(self._choose_triples(columns, classes))

        arranged = []
        for old, axes in zip(self.marginals, wanted, strict=True):
            # Without its new columns, each wanted histogram is an old one of as many or fewer.
            known = np.sort(np.append(source, NO_AXIS)[axes], axis=1)
            held = np.array([m.find(known) >= 0 for m in self.marginals])
            kept = held.any(axis=0)
            edges = [late[j] if s < 0 else old.grid.column(s) for j, s in enumerate(source)]
            grid = Grid.of(edges, pick(old.grid.levels, source, 0))
            new = Marginals.zeros(grid, axes[kept], classes)
            for lower, there in zip(self.marginals, held, strict=True):
                if there.any() and self.totals.any():
                    targets = new.offsets[:-1][there[kept]]
                    lower.add_into(known[there], old.grid, new.counts, targets)
            arranged.append(new)
        self.layout, self.order, self.marginals = layout, order, arranged
        self._regrid(arranged[1].grid, classes)

    def learn(self, rows: Rows) -> None:
        table, classes, weights = rows[:3]
        self._check_total(float(weights.sum()) * UNIT)
        if weights.max() < _LEAST_WEIGHT:
            cause = f"weights under {_LEAST_WEIGHT:.0e} are rounded"
            warnings.warn(DataWarning(cause, "scale them to a mean of 1"), stacklevel=2)
        amounts = np.maximum(np.rint(weights * UNIT), 1).astype(np.int64)
        for block in slices(len(classes), max(1024, _BLOCK_CELLS // (len(self.order) + 1))):
            order, runs = group_by_class(classes[block], len(self.totals))
            by_class = block.start + order
            self._count(keys_of(table[by_class], self.order), amounts[by_class], runs)

    def _check_total(self, more: float) -> None:
        """Raise `DataError` if counts of `more` would take the total past `MOST_WEIGHT`."""
        if float(self.totals.sum()) + more >= MOST_WEIGHT * UNIT:
            raise DataError(
                f"the weights would add up to over {MOST_WEIGHT:.1e}, which is past the precision "
                "of histograms",
                "scale them to a mean of 1",
            )

    def _count(self, keys: Floats, amounts: Ints, runs: Ints) -> None:
        """Add rows that are sorted by class, first making bins for any new keys.

        `keys` is (columns, rows), and `amounts` has the rows' weights as counts. Class k has the
        rows `runs[k]:runs[k + 1]`.
        """
        finest = self.marginals[1].grid
        found = [finest.locate(j, column) for j, column in enumerate(keys)]
        unknown = [column[bins < 0] for column, bins in zip(keys, found, strict=True)]
        if any(map(len, unknown)):
            self._regrid(finest.with_keys(unknown), len(self.totals))
            finest = self.marginals[1].grid
            found = [
                finest.locate(j, keys[j]) if len(unknown[j]) else bins
                for j, bins in enumerate(found)
            ]
        bins = np.zeros((len(keys) + 1, len(amounts)), np.uint16)
        self.marginals = [marginals.with_own_counts() for marginals in self.marginals]
        for marginals in self.marginals:
            if marginals.axes.max(initial=NO_AXIS) > NO_AXIS:
                moves = finest.bin_map(marginals.grid).astype(np.uint16)
                for j, fine in enumerate(found):
                    moves[finest.starts[j] :].take(fine, out=bins[j], mode="clip")
            marginals.learn(bins, amounts, runs)

    def _combine(self, other: Self, operation: np.ufunc) -> None:
        """Add or subtract the counts of `other` in place, on grids that suit the rows of both.

        `operation` is `np.add` or `np.subtract`.
        """
        mine, theirs = self.marginals[1].grid, other.marginals[1].grid
        finest, rooms = mine.with_keys(theirs.columns()), self._rooms(len(self.totals))
        addends = other._regridded(finest, rooms, self)
        self.marginals = [m.with_own_counts() for m in self._regridded(finest, rooms, other)]
        for ours, addend in zip(self.marginals, addends, strict=True):
            operation(ours.counts, addend.counts, out=ours.counts)

    def add(self, other: Self) -> None:
        self._check_total(float(other.totals.sum()))
        self._combine(other, np.add)

    def subtract(self, other: Self, slack: float = 0) -> None:
        self._combine(other, np.subtract)
        if any(marginals.counts.min(initial=0) < 0 for marginals in self.marginals):
            raise never_learned("a negative count")
        self._drop_empty_bins()
        # An erased row may have filled the one bin that pushed its column to a coarser grid. That
        # cannot be undone, and would show. So every column that one more row could have pushed is
        # coarsened too, and the grid is then the same whichever row it was.
        kept = (room * _KEPT_AFTER_ERASURE for room in self._rooms(len(self.totals)))
        rooms = [np.maximum(room, _ROOMS[0]).astype(np.int64) for room in kept]
        self.marginals = self._regridded(self.marginals[1].grid, rooms)

    def restore_digits(self, numbers: Floats, classes: Ints) -> None:
        for j, column in enumerate(self.order.tolist()):
            if column < numbers.shape[1]:
                numbers[:, column] = self.marginals[1].grid.restore_digits(j, numbers[:, column])

    def scale(self, factor: float) -> None:
        """Scale the counts, rounding down, so that old rows fade to nothing and free their bins."""
        self.marginals = [
            m._replace(counts=(m.counts * factor).astype(np.int64)) for m in self.marginals
        ]
        self._drop_empty_bins()

    def _drop_empty_bins(self) -> None:
        """Remove the bins in which no class has any count."""
        singles = self.marginals[1]
        self._regrid(singles.grid.keep_edges(singles.counts.sum(axis=0) > 0), len(self.totals))

    def _used_rooms(self, rows: float = math.inf) -> list[Ints]:
        """Return the most bins that a solve uses for each column in the singles, pairs and triples.

        They are smaller than those that are kept. They are smaller still for few rows, whose bins
        are the soonest emptied. `rows` caps the number of rows that the counts are taken to stand
        for.
        """
        lightest = min(m.counts.min(initial=UNIT, where=m.counts > 0) for m in self.marginals[1:3])
        rows, rooms = min(rows, self.totals.sum() / lightest), self._rooms(self._seen_classes)
        most = np.inf, rows / 4, math.sqrt(rows) / 2
        shares: list[Floats | float] = [np.where(self.is_category, _USED, _USED / 2), _USED, _USED]
        return [
            np.maximum(np.minimum(room * share, limit), _ROOMS[0]).astype(np.int64)
            for room, share, limit in zip(rooms, shares, most, strict=True)
        ]

    def for_solving(self, rows: float = math.inf) -> Self:
        """Return a copy on the coarser grids that a solve uses.

        The spare bins let the same rows give the same result whatever was unlearned, except where
        `why_unlike_a_refit` says otherwise. The grids are no finer than suits so many `rows`.
        """
        coarser = self.copy()
        coarser.marginals = self._regridded(self.marginals[1].grid, self._used_rooms(rows))
        return coarser

    def why_unlike_a_refit(self) -> str | None:
        """Return a message naming the columns whose bins a fresh fit would make finer, or None."""
        if not self.totals.any():
            return None
        grid, rooms = self.marginals[1].grid, self._used_rooms()
        # Nothing finer than the singles is known, so for them this tells only that a refit might
        # be finer.
        coarse = (grid.levels > 0) & (grid.sizes <= rooms[0])
        for held, room in zip(self.marginals[2:], rooms[1:], strict=True):
            grid = grid.coarsened(room, grid.levels)
            coarse |= (grid.levels < held.grid.levels) & bool(len(held.axes))
        wanted = self._choose_triples(self.layout.columns, self._seen_classes)
        coarse[wanted[self.marginals[3].find(wanted) < 0]] = True
        if names := sorted(self.layout.columns.names[j] for j in self.order[coarse]):
            return (
                f"the rows that are left would have finer bins in {', '.join(map(repr, names))}: "
                "the counts are exactly theirs, but learning them afresh gives other probabilities"
            )
        return None

    def differences(self, other: Self) -> Iterator[ArrayDifference]:
        """Yield where the histograms of `other` differ from these, on the grids that a solve uses.

        Unlearning may leave finer detail than that, which no prediction depends on.
        """
        one, other = self.for_solving(), other.for_solving()
        names = [self.layout.columns.names[j] for j in self.order.tolist()]
        for ours, theirs in zip(one.marginals[1:], other.marginals[1:], strict=True):
            shared = ours.axes[theirs.find(ours.axes) >= 0]
            grid = ours.grid.with_keys(theirs.grid.columns())
            grid = grid.coarsened(grid.sizes, theirs.grid.levels)
            regridded = ours.on_grid(grid, shared)
            sizes = np.abs(regridded.counts - theirs.on_grid(grid, shared).counts)
            if sizes.any():
                k, cell = np.unravel_index(sizes.argmax(), sizes.shape)
                axes = shared[np.searchsorted(regridded.offsets, cell, "right") - 1]
                size = float(sizes.max() / max(one.totals.max(), other.totals.max()))
                yield ArrayDifference(
                    "", size, True, int(k), tuple(names[j] for j in axes if j >= 0)
                )
                return
            coarser = np.flatnonzero(ours.grid.levels != theirs.grid.levels)
            if len(shared) < max(len(ours.axes), len(theirs.axes)):
                yield ArrayDifference("", None, cause="they count other triples of columns")
            elif len(shared) and len(coarser):
                column = (names[coarser[0]],)
                yield ArrayDifference("", None, columns=column, cause="one has coarser bins")
                return

    def try_rename(self, empty: Self) -> bool:
        """Reorder the histograms in place to match `empty`, an empty sum with the new column names.

        Return whether that was possible. The three-column histograms are chosen by hashing names,
        so new names may need one that was never counted. Then nothing changes.
        """
        source, moved = np.append(np.argsort(self.order)[empty.order], NO_AXIS), []
        for held, wanted in zip(self.marginals, empty.marginals, strict=True):
            axes = source[wanted.axes]
            places = held.find(np.sort(axes, axis=1))
            if (places < 0).any():
                return False
            grid = Grid.of([*map(held.grid.column, source[:-1])], held.grid.levels[source[:-1]])
            ends, shapes, counts = held.offsets, held.shapes, [held.counts[:, :0]]
            for h, turn in zip(places, axes.argsort(axis=1).argsort(axis=1), strict=True):
                cube = held.counts[:, ends[h] : ends[h + 1]].reshape(len(held.counts), *shapes[h])
                counts.append(cube.transpose(0, *(turn + 1)).reshape(len(cube), -1))
            moved.append(Marginals(grid, wanted.axes, np.hstack(counts)))
        self.marginals = moved
        return True

    def arrays(self) -> Arrays:
        finest = self.marginals[1].grid
        arrays: Arrays = {"edges": finest.edges, "starts": finest.starts}
        for name, marginals in zip(_NAMES, self.marginals, strict=True):
            arrays |= nest(name, marginals.arrays())
        return arrays

    def restore(self, arrays: Arrays) -> None:
        starts, edges = arrays["starts"].astype(np.int64), arrays["edges"].astype(np.float64)
        grid = Grid(edges, starts, arrays["singles.levels"].astype(np.int64))
        grid.check(len(self.order))
        classes, restored = len(self.totals), []
        rooms = self._rooms(classes)
        for name, room, fresh in zip(_NAMES, [rooms[0], *rooms], self.marginals, strict=True):
            own = unnest(name, arrays)
            levels, axes = own["levels"].astype(np.int64), own["axes"].astype(np.int64)
            grid._replace(levels=levels).check_levels(len(self.order))
            grid, places = grid.coarsened(room, levels), fresh.find(axes)
            # Only triples can be fewer than a new sum of this shape has.
            whole = name == "triples" or len(axes) == len(fresh.axes)
            known = (np.diff(places, prepend=-1) > 0).all() and (fresh.axes[places] == axes).all()
            if not (whole and known and np.array_equal(grid.levels, levels)):
                raise ValueError("the histograms do not fit the columns")
            restored.append(Marginals.zeros(grid, axes, classes))
            restored[-1].restore_counts(own)
        self.marginals = restored
