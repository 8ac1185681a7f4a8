"""A state, and the few rows that have come since.

Changing a state takes a copy of its sums, which costs far more than one row does. So rows wait, and
go in together. They are in no file or pickle, and never outlast the next solve.
"""

from typing import Any

import numpy as np

from ovig.arrays import Floats
from ovig.model.state import State
from ovig.predictors.predictor import patience
from ovig.sums.base import Memory
from ovig.tables.alignment import align
from ovig.tables.labels import Label, indices_in
from ovig.tables.schema import Schema
from ovig.tables.table import Rows, Table

# A row may wait for each KiB of the sums, within these bounds.
_FEWEST_ROWS, _MOST_ROWS = 512, 8192
_LEAST_BYTES = 2**20


class Journal:
    """Rows are only ever appended, which no interruption can leave half done.

    A row that waits is of a class that has rows, so the state's schema and its classes still hold.
    In a journal that was `widened`, the state's memory is behind the rest of it.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self.waiting: list[Rows] = []
        self.clock = state.clock
        """As the state's, with the rows that wait."""
        self.by_row = not state.recipe.lag and state.guesses is None
        """Whether the draft can answer, so that no predictor has to lag."""
        self._last_tick = self._bytes_left = 0
        # A copy of the sums with the first so many entries learned, for models that move with every
        # row. It is taken out while it is used, so one that was left half changed is never seen.
        self._draft: tuple[Memory, int] | None = None
        self._counts = state.counts, 0
        self._joined: tuple[tuple[int, int], Rows] | None = None
        self._base = state
        """The last state whose memory is its own."""
        self._earlier: list[tuple[list[Label], list[Rows]]] = []
        """The rows between that state and `state`, with the classes that they were numbered by."""

    @property
    def unsettled(self) -> bool:
        """Whether the state's memory lacks any row."""
        return bool(self.waiting or self._earlier)

    def _has_room(self, table: Table, count: int, weights: Floats) -> bool:
        state = self.state
        if not self._last_tick:
            size = state.memory.nbytes
            self._last_tick = self.clock + min(max(_FEWEST_ROWS, size >> 10), _MOST_ROWS)
            self._bytes_left = max(_LEAST_BYTES, size // 2)
        if self.clock + count >= self._last_tick:
            return False
        self._bytes_left -= table.nbytes if table.strings else 8 * table.numbers.size
        most = state.recipe.most_weight
        return self._bytes_left >= 0 and not (most and self.counts().sum() + weights.sum() > most)

    def took(self, rows: Rows, draft: Memory | None = None) -> bool:
        """Let rows wait, if they may. A `draft` from `self.draft()` has learned them already."""
        table, classes, weights, owned, _ = rows
        state, count = self.state, len(classes)
        seen = state.counts if state.lagging is None else state.lagging.seen
        known = seen.item(classes.item()) if count == 1 else seen[classes].all()
        if not (known and self._has_room(table, count, weights)):
            return False
        self.waiting.append(rows if owned else rows.owned_copy())
        self.clock += count
        if draft is not None:
            self._draft = draft, len(self.waiting)
        return True

    def widened(self, schema: Schema, rows: Rows) -> "Journal | None":
        """A journal in which rows with new classes or columns wait too, where that is worth it.

        Large sums then make room once for many of them.
        """
        state, recipe, columns = self.state, self.state.recipe, schema.columns
        large = patience(max(len(schema.labels), len(columns.numbers) + len(columns.strings)))
        plain = recipe.half_life is None and state.guessed is None and not recipe.numbers_only
        if not (large and plain and recipe.lag and recipe.takes(rows.table) and len(rows.classes)):
            return None
        if not self._has_room(rows.table, len(rows.classes), rows.weights):
            return None
        wider = self._with(self._counted().ahead(schema)[0].counted(rows))
        before = [(self.state.schema.labels, self.waiting[:])] * bool(self.waiting)
        wider._earlier = [*self._earlier, *before, (schema.labels, [rows.owned_copy()])]
        return wider

    def _with(self, state: State) -> "Journal":
        twin = Journal(state)
        twin._base, twin._earlier = self._base, self._earlier
        twin._last_tick, twin._bytes_left = self._last_tick, self._bytes_left
        return twin

    def up_to(self, entries: int) -> "Journal":
        """The journal as it was when so many were waiting."""
        earlier = self._with(self.state)
        earlier.waiting = self.waiting[:entries]
        earlier.clock += sum(len(rows.classes) for rows in earlier.waiting)
        return earlier

    def draft(self) -> Memory:
        """The sums of all the rows, as a copy that the caller may change."""
        (draft, learned), self._draft = self._draft or (self._memory(), 0), None
        if lacking := len(self.waiting) - learned:
            draft.learn(self.waiting[-1] if lacking == 1 else self._waiting_from(learned))
        return draft

    def _memory(self) -> Memory:
        """A copy of the sums that the state should have."""
        if not self._earlier:
            return self.state.memory.copy()  # type: ignore[no-any-return]
        schema, parts = self.state.schema, []
        for labels, entries in self._earlier:
            table, classes, weights = _as_one(entries)[:3]
            classes = indices_in(schema.labels, labels)[classes]
            parts.append(Rows(align(table, schema.columns), classes, weights))
        memory: Memory = self._base.draft().reindexed(schema).memory
        memory.learn(Rows.joined(parts))
        return memory

    def scores(self, table: Table, exact: bool = False) -> Floats:
        """From the draft, which stays for the next rows. Only `by_row`."""
        recipe, draft = self.state.recipe, self.draft()
        if recipe.half_life is None and recipe.takes(table):
            scores = recipe.solve(draft).scores(table)  # A live row, for which each call counts.
        else:
            scores = recipe.ask(recipe.solve(recipe.unfaded(draft, exact=exact)).scores, table)
        self._draft = draft, len(self.waiting)
        return scores

    def counts(self) -> Floats:
        """As the state's, with the rows that wait."""
        counts, counted = self._counts
        if lacking := self.waiting[counted:]:
            _, classes, weights, *_ = zip(*lacking, strict=True)
            counts = counts + np.bincount(
                np.concatenate(classes), np.concatenate(weights), len(counts)
            )
            self._counts = counts, len(self.waiting)
        return counts

    def weights(self) -> Floats:
        """The weight that each class has in the scores: `counts`, faded or with the guesses."""
        if self.state.recipe.half_life is None:
            guesses = self.state.guesses
            return self.counts() if guesses is None else self.counts() + guesses.counts
        memory: Any = self.draft() if self.waiting else self.state.memory
        self._draft = (memory, len(self.waiting)) if self.waiting else None
        return np.array(memory.counts)

    def settled(self, draft: Memory | None = None) -> State:
        """The state of all the rows. A `draft` from `self.draft()` saves making another."""
        if draft is None and not self.unsettled:
            return self.state
        return self._counted()._replace(memory=self.draft() if draft is None else draft)

    def _counted(self) -> State:
        """Return the state with the waiting rows counted and listed, but not yet in its memory."""
        state = self.state._replace(counts=self.counts(), clock=self.clock, predictor=None)
        if state.ledger is None or not self.waiting:
            return state
        return state._replace(ledger=state.listing(self._waiting_from(0)))

    def _waiting_from(self, first: int) -> Rows:
        """Return the waiting rows from an entry on. The last answer is kept, for it is costly."""
        span = first, len(self.waiting)
        if self._joined is None or self._joined[0] != span:
            self._joined = span, _as_one(self.waiting[first:])
        return self._joined[1]


def _as_one(entries: list[Rows]) -> Rows:
    """Join the entries. A single one is returned as it is, since joining would copy it."""
    return entries[0] if len(entries) == 1 else Rows.joined(entries)
