"""The text head's statistics: how much weight each class has given to each token."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints, State, nest, sum_by, unnest
from ovig.learners.text.tokens import (
    BUCKETS,
    cell_buckets,
    has_words,
    in_groups,
    is_prose,
    token_buckets,
)
from ovig.statistics.pairs import PairCounts, Tally, pair_keys
from ovig.tables.columns import Columns
from ovig.tables.table import GAP, Coded, Table

# New keys cost a pass over all the counts, so this many distinct (cell, class) share one.
_MOST_WAITING = 512
_FEW_ROWS = 32


class TokenCounts:
    """One string column. With `forced`, every cell is prose, even one that looks like a code."""

    def __init__(self, *, forced: bool) -> None:
        self.forced = forced
        self._counts = PairCounts()
        self._waiting: dict[tuple[str, int], float] = defaultdict(float)

    def reads(self, cell: str) -> bool:
        return self.forced or has_words(cell)

    def claims(self, cell: str) -> bool:
        """Whether the cell is for this head alone, and a gap to the others."""
        return self.forced or is_prose(cell)

    def unclaimed(self, column: Coded) -> Coded:
        """The column as the other heads see it: the same object if no cell is claimed."""
        values = column.values
        used = range(len(values))
        if len(values) > len(column.codes):
            used = set(column.codes.tolist()) - {GAP}  # type: ignore[assignment]
        claimed = [code for code in used if self.claims(values[code])]
        if not claimed:
            return column
        return Coded(np.where(np.isin(column.codes, claimed), GAP, column.codes), values).compact()

    def is_empty(self) -> bool:
        return not (self._waiting or len(self._counts))

    def learn(self, column: Coded, classes: Ints, weights: Floats) -> None:
        codes = column.codes
        if len(codes) > _FEW_ROWS:
            codes, classes, weights = _sum_repeats(codes, classes, weights)
        for code, k, weight in zip(codes.tolist(), classes.tolist(), weights.tolist(), strict=True):
            if code != GAP and self.reads(column.values[code]):
                self._waiting[column.values[code], k] += weight
        if len(self._waiting) > _MOST_WAITING:
            self._settle()

    def _with_waiting(self) -> PairCounts:
        """Every count, in new arrays. It changes nothing here: threads may predict at once."""
        counts = self._counts.copy()
        waiting = list(self._waiting.items())
        for group in in_groups([cell for cell, _ in self._waiting]):
            pairs, amounts = zip(*waiting[group], strict=True)
            cells, classes = zip(*pairs, strict=True)
            owners, buckets = token_buckets(cells)
            owners = np.append(owners, np.arange(len(cells)))
            keys = pair_keys(np.append(buckets, cell_buckets(cells)), np.array(classes)[owners])
            keys, places = np.unique(keys, return_inverse=True)
            counts.learn(keys, sum_by(places, np.array(amounts)[owners]))
        return counts

    def _settle(self) -> None:
        self._counts = self._with_waiting()
        self._waiting.clear()

    def tally(self) -> Tally:
        """The counts as they are now; later learning leaves them alone."""
        return self._with_waiting().tally().held()

    def arrange_classes(self, source: Ints, before: int) -> None:
        self._settle()
        self._counts.arrange_classes(source, before)

    def add(self, other: "TokenCounts") -> None:
        self._counts.add(other._with_waiting())

    def subtract(self, other: "TokenCounts") -> None:
        self._settle()
        self._counts.subtract(other._with_waiting())

    def scale(self, factor: float) -> None:
        self._counts.scale(factor)
        for pair in self._waiting:
            self._waiting[pair] *= factor

    def state(self) -> State:
        buckets, classes, weights = self.tally()
        return {
            "buckets": buckets.astype(np.int32),
            "classes": classes.astype(np.uint16),
            "weights": weights,
        }

    def restore(self, state: State, classes: int) -> None:
        """Take back a `state`; one that cannot be right raises `ValueError`."""
        tally = Tally(*(state[name].reshape(len(state["weights"])) for name in Tally._fields))
        for numbers, limit in ((tally.buckets, 2 * BUCKETS), (tally.classes, classes)):
            if ((numbers < 0) | (numbers >= limit)).any():
                raise ValueError("a token's bucket or class is out of range")
        self._counts.restore(tally)
        self._waiting.clear()

    def __getstate__(self) -> dict[str, Any]:
        # No cell's text goes into a pickle.
        return self.__dict__ | {"_counts": self._with_waiting(), "_waiting": defaultdict(float)}


def _sum_repeats(codes: Ints, classes: Ints, weights: Floats) -> tuple[Ints, Ints, Floats]:
    """Each distinct (code, class) once, with its total weight."""
    span = int(classes.max()) + 1
    pairs = (codes - GAP) * span + classes
    if pairs.max() <= 4 * len(pairs):
        totals = np.bincount(pairs, weights)
        distinct = np.flatnonzero(totals)
        totals = totals[distinct]
    else:
        distinct, places = np.unique(pairs, return_inverse=True)
        totals = np.bincount(places, weights)
    return distinct // span + GAP, distinct % span, totals.astype(np.float64)


class TextCounts:
    """`TokenCounts` for every string column. `forced` names those known to hold free text."""

    def __init__(self, forced: Sequence[str] = ()) -> None:
        self.forced = frozenset(forced)
        self.classes = 0
        self.names: Sequence[str] = ()
        self.columns: list[TokenCounts] = []

    @staticmethod
    def bytes_needed(classes: int, columns: Columns) -> int:
        """For columns of categories. Free text grows by 16 bytes a (token, class) that have met."""
        return 16 * 256 * classes * len(columns.strings)

    def without_prose(self, table: Table) -> Table:
        """The table with a gap for each cell of prose. As a category, a sentence is only noise."""
        if not table.strings:
            return table
        both = list(zip(self.columns, table.strings, strict=True))
        rest = tuple(counts.unclaimed(column) for counts, column in both)
        same = all(a is b for a, b in zip(rest, table.strings, strict=True))
        return table if same else replace(table, strings=rest)

    def filled_columns(self) -> set[str]:
        """The names of the columns in which a cell has been counted."""
        return {n for n, c in zip(self.names, self.columns, strict=True) if not c.is_empty()}

    def arrange_classes(self, source: Ints) -> None:
        for column in self.columns:
            column.arrange_classes(source, self.classes)
        self.classes = len(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self.columns = [
            self.columns[source] if source >= 0 else TokenCounts(forced=name in self.forced)
            for name, source in zip(columns.strings, strings.tolist(), strict=True)
        ]
        self.names = columns.strings

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        for counts, column in zip(self.columns, table.strings, strict=True):
            counts.learn(column, classes, weights)

    def add(self, other: "TextCounts") -> None:
        for column, more in zip(self.columns, other.columns, strict=True):
            column.add(more)

    def subtract(self, other: "TextCounts") -> None:
        for column, less in zip(self.columns, other.columns, strict=True):
            column.subtract(less)

    def scale(self, factor: float) -> None:
        for column in self.columns:
            column.scale(factor)

    def state(self) -> State:
        state: State = {}
        for place, column in enumerate(self.columns):
            state |= nest(str(place), column.state())
        return state

    def restore(self, state: State) -> None:
        for place, column in enumerate(self.columns):
            column.restore(unnest(str(place), state), self.classes)
