"""Rows that a model has accepted, but has not yet added to its sums.

Changing a state takes a copy of its sums, which costs far more than learning one row does. So small
batches wait in a buffer and go in together. The buffer is emptied before every solve, save and
pickle, so its rows are never stored.
"""

import copy
from collections.abc import Iterable
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from ovig.arrays import Floats, pick
from ovig.model.admission import check_size
from ovig.model.state import State
from ovig.sums.base import Memory
from ovig.tables.alignment import align
from ovig.tables.labels import indices_in
from ovig.tables.schema import Schema
from ovig.tables.table import Rows

# One row may wait for each KiB of the sums, within these bounds.
_FEWEST_ROWS, _MOST_ROWS = 512, 8192
# The rows may take half as much memory as the sums do, or this much if that is more.
_LEAST_BYTES = 2**20


class RowBuffer:
    """A state, and a list of the rows that have come since.

    The list only ever grows, by one append at a time, so no interruption can leave it half changed.
    Whoever calls a method holds the model's lock.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self.schema = state.schema
        """The state's schema, or a wider one if some of the rows bring new classes or columns."""
        self.entries: list[tuple[Schema, Rows]] = []
        """Each batch, with the schema by which its classes and columns are numbered."""
        self.counted = state.counts, 0
        """The class weights as `counts` last gave them, and the number of entries in them. They
        may be behind, but they always show which classes have rows."""
        self._rows_left: int | None = None
        self._bytes_left = 0
        self._working_copy: tuple[Memory, int] | None = None
        """A copy of the sums, and the number of entries that it has learned."""

    def try_append(self, rows: Rows) -> bool:
        """Add rows to the list, or return False if there is no room for them.

        They must fit `schema`, and each of their classes must have a row already.
        """
        if self._rows_left is None:
            size = self.state.memory.nbytes
            self._bytes_left = max(_LEAST_BYTES, size // 2)
            self._rows_left = min(max(_FEWEST_ROWS, size >> 10), _MOST_ROWS)
        self._rows_left -= len(rows.classes)
        if self._rows_left <= 0:
            return False
        table, most_weight = rows.table, self.state.recipe.most_weight
        self._bytes_left -= table.nbytes if table.strings else 8 * table.numbers.size
        # Sums that may refuse the rows must see them now, while the caller can still be told.
        too_heavy = most_weight and self.counts().sum() + rows.weights.sum() > most_weight
        if self._bytes_left < 0 or too_heavy:
            return False
        self.entries.append((self.schema, rows if rows.owned else rows.owned_copy()))
        return True

    def try_widen(self, schema: Schema, rows: Rows) -> "RowBuffer | None":
        """Return a new buffer that also has these rows, or None if there is no room for them.

        The rows bring new classes or columns, for which `schema` has room.
        """
        recipe, classes = self.state.recipe, indices_in(self.schema.labels, schema.labels)
        check_size(recipe.name, self.state.memory, recipe.layout(schema))
        wider = self.first(len(self.entries))
        wider.schema, wider.counted = schema, (pick(self.counts(), classes, 0), len(self.entries))
        if not wider.try_append(rows):
            return None
        wider.counts()
        return wider

    def first(self, length: int) -> "RowBuffer":
        """Return a new buffer with only the first `length` entries.

        The class weights in `counted` must not yet include any later entry.
        """
        shorter = copy.copy(self)
        shorter.entries, shorter._working_copy = self.entries[:length], None
        return shorter

    def counts(self) -> Floats:
        """Return the class weights, including the buffered rows."""
        counts, length = self.counted
        if newer := [rows for _, rows in self.entries[length:]]:
            classes = np.concatenate([rows.classes for rows in newer])
            weights = np.concatenate([rows.weights for rows in newer])
            counts = counts + np.bincount(classes, weights, len(counts))
            self.counted = counts, len(self.entries)
        return counts

    def take_working_copy(self) -> Memory:
        """Return sums that hold the buffered rows too, and that the caller may change.

        A model that moves with every row answers from these. Handing them back to
        `keep_working_copy` saves making another copy for the next row. If the caller fails before
        that, they are simply lost, so half changed sums are never seen.
        """
        (memory, length), self._working_copy = self._working_copy or (None, 0), None
        memory = memory or self.state.memory.copy()
        if len(self.entries) > length:
            memory.learn(_joined(self.entries[length:]))
        return memory

    def keep_working_copy(self, memory: Memory) -> None:
        """Keep sums from `take_working_copy`, which must hold exactly the rows so far."""
        self._working_copy = memory, len(self.entries)

    def flushed(self, blocks: Iterable[Rows] = ()) -> State:
        """Return the state that has learned the buffered rows, and after them these blocks."""
        if self._working_copy is None:
            waiting = [self._rows()] if self.entries else []
            return self.state.learned(chain(waiting, blocks), self.schema)
        memory = self.take_working_copy()
        state = self.with_memory(memory)
        for rows in blocks:  # Unlike `State.learned`, this takes no further copy of the sums.
            memory.learn(rows)
            state = state.with_rows(rows, memory)
        return state

    def with_memory(self, memory: Memory) -> State:
        """Return the state that counts the buffered rows too, given a working copy of its sums."""
        return self.state.with_rows(self._rows(), memory) if self.entries else self.state

    def _rows(self) -> Rows:
        """Return all the buffered rows as one batch, with the classes and columns of `schema`."""
        if self.schema is self.state.schema:
            return _joined(self.entries)
        parts = []
        for schema, entries in groupby(self.entries, itemgetter(0)):
            rows = _joined([*entries])
            keys = self.state.recipe.row_keys(rows, schema.labels)
            table = align(rows.table, self.schema.columns)
            classes = indices_in(self.schema.labels, schema.labels)[rows.classes]
            parts.append(Rows(table, classes, rows.weights, keys=keys))
        return Rows.joined(parts)


def _joined(entries: list[tuple[Schema, Rows]]) -> Rows:
    """Join the rows of entries that share a schema. Those of a single entry are not copied."""
    return entries[0][1] if len(entries) == 1 else Rows.joined([rows for _, rows in entries])
