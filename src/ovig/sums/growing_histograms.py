"""Histograms whose bins follow the values that have occurred, within a budget of memory.

`column_sets.py` says which sets of columns are counted, `rooms.py` and `sizing.py` how many bins
they may have, and `grid.py` what a key and a level are.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Self

import numpy as np

from ovig.arrays import Arrays, Floats, Ints, pick, unnest
from ovig.errors import DataError
from ovig.sums.base import ArrayDifference, Layout
from ovig.sums.category_names import MOST_NAMES, CategoryNames
from ovig.sums.column_sets import GROUP_AXES, NO_AXIS, contains, every_set
from ovig.sums.description import Description
from ovig.sums.fields import CLASS, NUMBER, STRING, Indices
from ovig.sums.grid import GAP_KEY, Grid, column_order
from ovig.sums.histograms import KINDS, UNIT, Histograms
from ovig.sums.marginals import Marginals
from ovig.sums.rooms import MOST_COLUMNS, MOST_GROUPS, MOST_TRIPLES, BinLimits, group_cells
from ovig.sums.sizing import GROUPS, KEPT_AFTER_ERASURE, PAIRS, SINGLES, Rooms, Sizing
from ovig.sums.text import without_prose
from ovig.tables.table import Rows
from ovig.wording import listed


class GrowingHistograms(Histograms):
    """The histograms of `boosted` without a plan. They never take more than `budget` bytes.

    The `text` columns are counted as gaps. Without `is_detailed`, the histograms are those of the
    recipe's version 1: they have no groups, only `PLAIN_ROOM` bins of a number, and a gap for any
    cell of prose.
    """

    reads_prose = True

    def __init__(
        self, budget: int = 256_000_000, text: Collection[str] = (), is_detailed: bool = True
    ) -> None:
        super().__init__()
        self.budget, self.text, self.is_detailed = budget, frozenset(text), is_detailed
        self.order, self.names = np.zeros(0, np.int64), CategoryNames()
        sets = [*(every_set(0, n) for n in range(4)), np.zeros((0, GROUP_AXES), np.int64)]
        self.marginals = [Marginals.zeros(Grid.of([], self.order), axes, 0) for axes in sets]

    @property
    def _seen_classes(self) -> int:
        """The number of classes that have rows."""
        return int(np.count_nonzero(self.totals))

    def bytes_needed(self, layout: Layout) -> int:
        """Return the most bytes that the counts can take at this layout.

        Raises `DataError` if they would be over the budget even on the coarsest grid.
        """
        classes, columns = layout.classes, layout.columns
        width = len(columns.numbers) + len(columns.strings)
        if width > MOST_COLUMNS:
            cause = f"boosted takes at most {MOST_COLUMNS:,} columns, and there are {width:,}"
            raise DataError(cause, "use the model lossless")
        limits = BinLimits.of(classes, width, self.budget)
        if not limits.singles:
            raise DataError(
                f"the histograms of {classes:,} classes and {width:,} columns do not fit in "
                f"{self.budget / 1e6:,g} MB",
                "use the model lossless",
                "raise the setting memory",
            )
        cells = 1 + width * limits.singles
        cells += min(math.comb(width, 2), limits.most_pairs) * limits.pairs**2
        cells += min(math.comb(width, 3), MOST_TRIPLES) * limits.triples**3
        cells += min(2**width, MOST_GROUPS) * group_cells(
            classes, np.ones(width, bool), self.budget
        )
        return min(8 * classes * cells, self.budget)

    def _sizing(self, classes: int | None = None) -> Sizing:
        """Return what decides the histograms' sizes, for the present or for so many `classes`."""
        keys = self.layout.columns.all_keys[self.order]
        classes = len(self.totals) if classes is None else classes
        return Sizing(keys, self.is_category, classes, self.budget, self.is_detailed)

    def _regrid(self, finest: Grid, classes: int | None = None) -> None:
        """Move the histograms to coarsenings of `finest` that have room for so many classes."""
        sizing = self._sizing(classes)
        self.marginals = sizing.regridded(finest, sizing.rooms(), self.marginals)

    def reindex(self, layout: Layout, indices: Indices) -> None:
        if CLASS in indices:
            self._reindex_classes(indices[CLASS])
        if NUMBER in indices:
            self._reindex_columns(layout, indices[NUMBER], indices[STRING])
        self.layout = layout
        self._keep_names()

    def _reindex_classes(self, source: Ints) -> None:
        """Rearrange the classes. Class k was `source[k]` before, or is new if that is -1."""
        lost = np.delete(self.totals, source[source >= 0]).any()
        self._regrid(self.marginals[SINGLES].grid, max(len(source), len(self.totals)))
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
        grids = []
        for old in self.marginals:
            edges = [late[j] if s < 0 else old.grid.column(s) for j, s in enumerate(source)]
            grids.append(Grid.of(edges, pick(old.grid.levels, source, 0)))
        self.layout, self.order = layout, order
        # The old groups are renumbered, without the columns that are dropped.
        place = np.full(len(self.marginals[SINGLES].axes) + 1, NO_AXIS)
        place[source[source >= 0]] = np.flatnonzero(source >= 0)
        held, singles = place[self.marginals[GROUPS].axes], grids[SINGLES]
        sizing = self._sizing(classes)
        groups = sizing.groups(singles, held, new=source < 0)

        arranged = []
        for kind, axes in enumerate([*sizing.small_sets(), groups]):
            # Without its new columns, each wanted histogram is an old one of as many or fewer.
            known = np.sort(np.append(source, NO_AXIS)[axes], axis=1)
            found = np.array([m.find(known) >= 0 for m in self.marginals[: kind + 1]])
            kept = found.any(axis=0)
            new, giver = Marginals.zeros(grids[kind], axes[kept], classes), found.argmax(axis=0)
            for lower in np.unique(giver[kept]) if self.totals.any() else ():
                self.marginals[lower].add_into(new, giver[kept] == lower, source)
            arranged.append(new)
        self.marginals = arranged
        self._regrid(singles, classes)

    def learn(self, rows: Rows) -> None:
        table = without_prose(rows.table, self.text, only_forced=self.is_detailed)
        super().learn(rows._replace(table=table))
        named = self.order[self._named_columns()] - len(table.columns.numbers)
        self._keep_names(name for j in named for name in table.strings[j].compact().values)

    def _named_columns(self, most: float = MOST_NAMES) -> Ints:
        """Return the string columns that have a bin for each category, and at `most` so many."""
        grid = self.marginals[SINGLES].grid
        return np.flatnonzero(self.is_category & (grid.levels == 0) & (grid.sizes <= most))

    def _keep_names(self, new: Iterable[str] = (), most: float = MOST_NAMES) -> None:
        """Add `new` names, and forget those that have no bin in a column of at `most` so many."""
        edges = map(self.marginals[SINGLES].grid.column, self._named_columns(most))
        self.names = self.names.plus(new).among(np.concatenate([[], *edges]))

    def describe(self) -> Description:
        grid, names = self.marginals[SINGLES].grid, self.layout.columns.names
        return Description(
            category_names={
                names[self.order[j]]: self.names.among(grid.column(j)).listed()
                for j in np.flatnonzero(self.is_category).tolist()
            }
        )

    def _fine_bins(self, keys: Floats) -> list[Ints]:
        """Make bins for any new keys, and then return each column's bins in the singles."""
        found = super()._fine_bins(keys)
        unknown = [column[bins < 0] for column, bins in zip(keys, found, strict=True)]
        if not any(map(len, unknown)):
            return found
        self._regrid(self.marginals[SINGLES].grid.with_keys(unknown))
        finest = self.marginals[SINGLES].grid
        return [finest.locate(j, keys[j]) if len(unknown[j]) else b for j, b in enumerate(found)]

    def _lined_up(self, other: Self) -> tuple[list[Marginals], list[Marginals]]:
        """Return the histograms of both, on grids that suit the rows of both."""
        mine, theirs = self.marginals[SINGLES].grid, other.marginals[SINGLES].grid
        sizing = self._sizing()
        rooms = sizing.rooms()
        finest = mine.with_keys(theirs.columns()).coarsened(rooms.bins[0], theirs.levels)
        addends = sizing.regridded(finest, rooms, other.marginals, self.marginals)
        return sizing.regridded(finest, rooms, self.marginals, other.marginals), addends

    def add(self, other: Self) -> None:
        super().add(other)
        self._keep_names(other.names.listed())

    def subtract(self, other: Self, slack: float = 0) -> None:
        super().subtract(other, slack)
        self._drop_empty_bins()
        sizing, finest = self._sizing(), self.marginals[SINGLES].grid
        self.marginals = sizing.regridded(finest, sizing.rooms_after_erasure(), self.marginals)
        # As with the bins, it must not show whether an erased row took a column over the limit.
        self._keep_names(most=KEPT_AFTER_ERASURE * MOST_NAMES)

    def drop_detail(self) -> None:
        """Reduce the histograms to those that are kept without `is_detailed`."""
        self.is_detailed, columns, plain = False, np.arange(len(self.order)), []
        for held in self.marginals:
            is_prose = np.repeat(self.is_category, held.grid.sizes) & (held.grid.edges < 0)
            as_gaps = held.grid._replace(edges=np.where(is_prose, GAP_KEY, held.grid.edges))
            edges = [*map(np.unique, as_gaps.columns())]
            # A column of nothing but prose need not stay as coarse as its sentences made it.
            levels = held.grid.levels * [(column != GAP_KEY).any() for column in edges]
            plain.append(Marginals.zeros(Grid.of(edges, levels), held.axes, len(self.totals)))
            held._replace(grid=as_gaps).add_into(plain[-1], np.ones(len(held.axes), bool), columns)
        self.marginals = plain
        self._regrid(plain[SINGLES].grid)
        self._keep_names()

    def restore_digits(self, numbers: Floats, classes: Ints) -> None:
        finest = self.marginals[SINGLES].grid
        for j, column in enumerate(self.order.tolist()):
            if column < numbers.shape[1]:
                numbers[:, column] = finest.restore_digits(j, numbers[:, column])

    def scale(self, factor: float) -> None:
        """Scale the counts, and free the bins whose rows have faded to nothing."""
        super().scale(factor)
        self._drop_empty_bins()
        self._keep_names()

    def _drop_empty_bins(self) -> None:
        """Remove the bins in which no class has any count."""
        singles = self.marginals[SINGLES]
        self._regrid(singles.grid.keep_edges(singles.counts.sum(axis=0) > 0))

    def _used_rooms(self, rows: float = math.inf) -> Rooms:
        """Return how large the histograms are that a solve uses, for at most so many `rows`."""
        lightest = min(m.counts.min(initial=UNIT, where=m.counts > 0) for m in self.marginals[1:3])
        rows = min(rows, self.totals.sum() / lightest)
        return self._sizing(self._seen_classes).rooms_for_solving(self.marginals[SINGLES], rows)

    def for_solving(self, rows: float = math.inf) -> Self:
        """Return a copy on the coarser grids that a solve uses.

        The spare bins let the same rows give the same result whatever was unlearned, except where
        `why_unlike_a_refit` says otherwise. The grids are no finer than suits so many `rows`.
        """
        coarser = self.copy()
        finest, rooms = self.marginals[SINGLES].grid, self._used_rooms(rows)
        sizing = self._sizing(self._seen_classes)
        coarser.marginals = sizing.regridded(finest, rooms, self.marginals)
        return coarser

    def why_unlike_a_refit(self) -> str | None:
        """Return a message that says what a fresh fit would count more finely, or None."""
        if not self.totals.any():
            return None
        singles, rooms = self.marginals[SINGLES].grid, self._used_rooms()
        # Nothing finer than the singles is known, so for them this tells only that a refit might
        # be finer.
        coarse = (singles.levels > 0) & (singles.sizes <= rooms.bins[0])
        grid = singles.coarsened(rooms.bins[0], singles.levels)
        for held, room in zip(self.marginals[PAIRS:], rooms.bins[1:], strict=True):
            grid = grid.coarsened(room, grid.levels)
            coarse |= (grid.levels < held.grid.levels) & bool(len(held.axes))
        sizing = self._sizing(self._seen_classes)
        wanted = [*sizing.small_sets(), sizing.groups(singles, rooms=rooms)]
        lacking = [(m.find(axes) < 0).any() for m, axes in zip(self.marginals, wanted, strict=True)]
        if names := sorted(self.layout.columns.names[j] for j in self.order[coarse]):
            gain = f"have finer bins in {listed(names)}"
        elif any(lacking[:GROUPS]):
            gain = "be counted in more pairs or triples of columns, now that the table is smaller"
        elif lacking[GROUPS]:
            gain = "be counted in larger groups of columns"
        else:
            return None
        return (
            f"the rows that are left would {gain}: the counts are exactly theirs, but learning "
            "them afresh can give other probabilities"
        )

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
            both = ours.on_grid(grid, shared), theirs.on_grid(grid, shared)
            if found := [*one._largest_difference(*both, other)]:
                yield from found
                return
            coarser = np.flatnonzero(ours.grid.levels != theirs.grid.levels)
            if not np.array_equal(ours.axes, theirs.axes):
                yield ArrayDifference("", None, cause="they count other sets of columns together")
                return
            if len(shared) and len(coarser):
                column = (names[coarser[0]],)
                yield ArrayDifference("", None, columns=column, cause="one has coarser bins")
                return

    def try_rename(self, empty: Self) -> bool:
        """Reorder the histograms in place to match `empty`, an empty sum with the new column names.

        Return whether that was possible. The sets of columns are chosen by hashing names, so new
        names may need one that was never counted. Then nothing changes.
        """
        source, classes = np.argsort(self.order)[empty.order], len(self.totals)
        grids = [
            Grid.of([*map(m.grid.column, source)], m.grid.levels[source]) for m in self.marginals
        ]
        singles, held = grids[SINGLES], self.marginals[GROUPS].axes
        sizing = empty._sizing(classes)
        groups = sizing.groups(singles, np.append(np.argsort(source), NO_AXIS)[held])
        used = sizing.groups_for_solving(singles)
        if not contains(groups, used, len(source)).any(axis=0).all():
            return False
        moved, wanted = [], [*sizing.small_sets(), groups]
        for old, grid, axes in zip(self.marginals, grids, wanted, strict=True):
            if (old.find(np.sort(np.append(source, NO_AXIS)[axes], axis=1)) < 0).any():
                return False
            moved.append(Marginals.zeros(grid, axes, classes))
            old.add_into(moved[-1], np.ones(len(axes), bool), source)
        self.layout, self.order, self.marginals = empty.layout, empty.order, moved
        return True

    def arrays(self) -> Arrays:
        return super().arrays() | {"names": self.names.as_bytes()}

    def restore(self, arrays: Arrays) -> None:
        starts, edges = arrays["starts"].astype(np.int64), arrays["edges"].astype(np.float64)
        grid = Grid(edges, starts, arrays["singles.levels"].astype(np.int64))
        grid.check(len(self.order))
        sizing, singles = self._sizing(), grid
        rooms, wanted, restored = sizing.rooms().bins, sizing.small_sets(), []
        for kind, (name, room) in enumerate(zip(KINDS, [rooms[0], *rooms], strict=True)):
            own = unnest(name, arrays)
            levels, axes = own["levels"].astype(np.int64), own["axes"].astype(np.int64)
            grid._replace(levels=levels).check_levels(len(self.order))
            grid = grid.coarsened(room, levels)
            sound = np.array_equal(grid.levels, levels) and axes.ndim == 2
            sound = sound and bool(((axes >= NO_AXIS) & (axes < len(self.order))).all())
            # A model that has lost a class or a column may have fewer sets than a new one would.
            if sound and kind == GROUPS:
                expected = sizing.groups(singles, axes)
            elif sound and kind >= PAIRS:
                expected = wanted[kind][Marginals(grid, axes, axes).find(wanted[kind]) >= 0]
            else:
                expected = wanted[min(kind, SINGLES)]
            if not (sound and np.array_equal(axes, expected)):
                raise ValueError("the histograms do not fit the columns")
            restored.append(Marginals.zeros(grid, axes, sizing.classes))
            restored[-1].restore_counts(own)
        self.marginals = restored
        if "names" in arrays:
            self.names = CategoryNames.from_bytes(arrays["names"])
