"""Taking rows out of a model: checking that it holds them, and gathering the sums to subtract."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Ints
from ovig.errors import DataError, DataWarning, PrecisionError
from ovig.ledger.repeats import NO_SOURCE, Source
from ovig.ledger.row_list import RowList, is_same_weight
from ovig.model import admission, algebra
from ovig.model.state import State
from ovig.tables.alignment import absent_names
from ovig.tables.table import Coded, Rows, Table
from ovig.wording import listed, shown

# Rounded numbers are corrected in dense blocks of this many cells, unless the rows are too wide.
_BLOCK_CELLS, _WIDEST = 2**22, 2048


class Unlearned(NamedTuple):
    """What is known of the rows that have left a model. Each row counts by its weight."""

    rows: float
    unchecked: float
    """Those that the model could not show that it held, and has subtracted all the same."""
    twins: float
    """Rows that are still in the model, and are equal to one that has left."""


class _Batch(NamedTuple):
    """What it takes to name a row of a request once its cells are gone."""

    keys: Ints
    origins: Ints
    describe: Callable[[int], str]
    lacking: list[str]
    """The model's columns that the batch did not have."""


class ErasureRequest:
    """Rows that are to leave a state. They may come in any number of batches and files."""

    def __init__(self, state: State) -> None:
        algebra.check_additive(state.recipe)
        self._state, self._ledger = state, state.known_rows.trimmed()
        self._taken = State.empty(state.recipe, state.schema)._replace(ledger=None)
        self._sums: dict[str, Any] = dict(state.memory.walk())
        for path, part in self._taken.memory.walk():
            if path in self._sums and type(self._sums[path]) is type(part):
                part.follow(self._sums[path])
        # Rows that no source would list need not be kept, so a huge request takes little memory.
        self._level = min((it.rows.level for it in self._ledger.all_sources), default=0)
        self._open = RowList(level=self._level)
        self._batches: list[_Batch] = []
        self._is_weighted = False
        self.sources: list[Source] = []
        self.count = 0
        """The number of rows, whatever their weights."""

    def add(self, table: Table, labels: Coded, weights: Any = None) -> None:
        """Add rows to the request. Those that cannot have been learned are refused by `apply`."""
        recipe, known = self._state.recipe, self._state.schema
        schema, rows = admission.admit(recipe, self._taken.schema, table, labels, weights)
        if not len(rows.classes):
            return
        self._is_weighted |= weights is not None
        keys = recipe.row_keys(rows, schema.labels)
        self._open, self.count = self._open.with_rows(keys, rows.weights), self.count + len(keys)
        lacking: list[str] = []
        if not (known.columns.sparse or table.columns.sparse):
            lacking = absent_names(known.columns.names, known.with_known_names(table).names)
        kept = np.flatnonzero(keys < self._open.limit)
        origins = kept if rows.table.origins is None else rows.table.origins[kept]
        self._batches.append(_Batch(keys[kept], origins, rows.table.describe, lacking))
        if schema.columns != known.columns or schema.labels != known.labels:
            self._taken = self._taken.reindexed(schema).learned(recipe.blocks(rows))
        else:
            blocks = (part for block in recipe.blocks(rows) for part in self._as_learned(block))
            self._taken = self._taken.learned(blocks)

    def _as_learned(self, rows: Rows) -> list[Rows]:
        """Return the rows with the digits restored that a trip through text may have cost."""
        table, width = rows.table, rows.table.numbers.shape[1]
        if not 0 < width <= _WIDEST:
            return [rows]
        sums = [it for it in self._sums.values() if it.layout.columns == table.columns]
        parts = []
        for block in rows.blocks(_BLOCK_CELLS // width):
            numbers = block.table.dense().copy()
            for each in sums:
                if each.layout.classes == len(self._state.counts):
                    each.as_learned(numbers, block.classes)
            parts.append(block._replace(table=Table(table.columns, numbers, block.table.strings)))
        return parts

    def end_source(self, source: Source = NO_SOURCE) -> None:
        """Record the rows since the last call as one source, with the name and hashes of `source`.

        If the model learned that same file, the whole source can then leave its ledger.
        """
        if self._open.weight:
            self.sources.append(source._replace(rows=self._open))
        self._open = RowList(level=self._level)

    def apply(self) -> tuple[State, Unlearned]:
        """Return the state without the rows, or raise `DataError` with the first that it lacks."""
        self.end_source()
        state, removal = self._state, self._ledger.without(self.sources)
        if len(removal.absent):
            raise DataError(self._not_held(removal.absent))
        # A row that the ledger lists was learned as it is given, even if it lacks a column.
        lacking = dict.fromkeys(name for batch in self._batches for name in batch.lacking)
        doubtful = [*lacking] if removal.unchecked else []
        if doubtful and not self._may_have_lacked(doubtful):
            raise DataError(_lacks(doubtful))
        ledger = removal.ledger.without_digests()._replace(erased=self._ledger.erased + self.count)
        try:
            rest = algebra.without_sums(state.draft(), self._taken, ledger)
        except DataError as error:
            if doubtful and not isinstance(error, PrecisionError):
                raise DataError(_lacks(doubtful)) from None
            raise
        if why := rest.unlike_a_refit():
            warnings.warn(why, DataWarning, stacklevel=2)
        twins = ledger.weights_of(self.keys)
        if not self._is_weighted and not is_same_weight(twins, np.rint(twins)).all():
            message = "part of a row stays: it was learned with a weight, and none was given here"
            warnings.warn(message, DataWarning, stacklevel=2)
        rows = float(self._taken.counts.sum())
        return rest, Unlearned(rows, removal.unchecked, float(twins.sum()))

    @property
    def keys(self) -> Ints:
        """The distinct, rising keys of the request's rows that the model might list."""
        return np.unique(np.concatenate([np.zeros(0, np.int64), *(b.keys for b in self._batches)]))

    def _may_have_lacked(self, names: list[str]) -> bool:
        """Whether unlisted rows, such as an older release's, may have come before these columns."""
        first_file = self._state.schema.conventions.layout or ()
        return any(it.is_unlisted for it in self._ledger.all_sources) and not {*names} & {
            *first_file
        }

    def _not_held(self, keys: Ints) -> str:
        hits = ((it, np.flatnonzero(np.isin(it.keys, keys))) for it in self._batches)
        batch, rows = next((it, rows) for it, rows in hits if len(rows))
        place, key = batch.describe(int(batch.origins[rows[0]])), batch.keys[rows[:1]]
        if held := float(self._ledger.weights_of(key)[0]):
            why = f"this row was never learned so often: the model holds it with weight {held:.12g}"
        else:
            why = "the model does not hold this row: it was never learned, or has already gone"
            why += f"; the rows lack {listed(batch.lacking)}" * bool(batch.lacking)
            known = self._state.schema.columns.names
            if extra := absent_names(self._taken.schema.columns.names, known):
                why += f"; the rows fill {listed(extra)}, which the model does not have"
        return f"{place}: {why}" + f" (and {len(keys) - 1:,} more)" * (len(keys) > 1)


def _lacks(names: list[str]) -> str:
    return (
        f"the rows lack the model's {listed(names)}, so a value in {shown(names[0])} would stay "
        "behind: give every column, with an empty cell or a null where a row had a gap"
    )
