"""Taking rows out of a model: checking that it holds them, and gathering the sums to subtract."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ovig.arrays import Floats, Ints
from ovig.errors import DataError, DataWarning, PrecisionError
from ovig.ledger.repeats import Source
from ovig.ledger.row_list import RowList, is_same_weight, joined_keys
from ovig.model import admission, algebra
from ovig.model.state import State
from ovig.sums.base import Sum
from ovig.tables.alignment import absent_names
from ovig.tables.table import Coded, Rows, Table
from ovig.wording import listed, shown

# Rounded numbers are corrected in dense blocks of this many cells, unless the rows are too wide.
_BLOCK_CELLS, _WIDEST = 2**22, 2048


@dataclass(frozen=True)
class Erasure:
    """The outcome of erasing rows from model files, as `ovig.unlearn` returns it.

    If the rows have weights, each count is their total weight.

    Attributes
    ----------
    rows : int or float
        The number of rows that were removed.
    unchecked : int or float
        How many of those rows the model could not confirm that it held. They were subtracted
        anyway, so the model is wrong if any of them was never learned.
    twins : int or float
        The number of rows that remain in the model and are identical to a removed row. To remove
        several copies of a row, list it that many times.
    files : list of str
        The model files that were written.
    repeated : bool
        True if the receipt showed that this erasure had already been done, so that nothing was
        removed.

    Examples
    --------
    >>> import ovig
    >>> ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb")).save("m.ovig")
    >>> ovig.unlearn("m.ovig", [[9]], ["b"])
    Erasure(rows=1, unchecked=0, twins=0, files=['m.ovig'], repeated=False)
    """

    rows: float = 0
    unchecked: float = 0
    twins: float = 0
    files: list[str] = field(default_factory=list)
    repeated: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as a dict that can be written as JSON."""
        return asdict(self)


class RequestedRows(ABC):
    """Collects the rows that are to be erased, in any number of batches, and lists them by file.

    `level` is the sampling level of those lists, as in `RowList`. At 0, every row is listed.
    """

    def __init__(self, level: int = 0) -> None:
        self._sources: list[Source] = []
        self._current = RowList(level=level)
        """The rows since the last file ended."""

    @abstractmethod
    def add(self, table: Table, labels: Coded, weights: ArrayLike | None = None) -> None:
        """Add a batch of rows. Whether they are held is checked only when they are erased."""

    def _record(self, keys: Ints, weights: Floats) -> None:
        self._current = self._current.with_rows(keys, weights)

    def end_file(self, file: Source) -> None:
        """Record the rows since the last call as one source, with the name and hashes of `file`.

        If the model learned that same file, the whole source can then leave its ledger.
        """
        if self._current.weight:
            self._sources.append(file._replace(rows=self._current))
        self._current = RowList(level=self._current.level)

    @property
    def sources(self) -> list[Source]:
        """A source for each file that had rows, and a nameless one for any rows from no file."""
        return [*self._sources, Source(self._current)] if self._current.weight else self._sources

    @property
    def keys(self) -> Ints:
        """The sorted, distinct keys of the listed rows."""
        return np.unique(joined_keys([source.rows.keys for source in self.sources]))


class _BatchOrigins(NamedTuple):
    """What an error needs in order to name a row of a request after its cells have been dropped."""

    keys: Ints
    origins: Ints
    """Each row's position in its file or table, which `describe` puts in words."""
    describe: Callable[[int], str]
    lacking: list[str]
    """The model's columns that the batch did not have."""


class ErasureRequest(RequestedRows):
    """Rows that are to leave one state. It keeps their sums and keys, but not their cells."""

    def __init__(self, state: State) -> None:
        algebra.check_additive(state.recipe)
        self._state, self._ledger = state, state.known_rows.trimmed()
        # Keys that no source would list need not be kept, so a huge request takes little memory.
        super().__init__(min((held.rows.level for held in self._ledger.all_sources), default=0))
        self._taken = State.empty(state.recipe, state.schema)._replace(ledger=None)
        """The state of just the request's rows, which is what will be subtracted."""
        self._sums: dict[str, Sum] = dict(state.memory.walk())
        part: Sum
        for path, part in self._taken.memory.walk():
            if type(self._sums.get(path)) is type(part):
                part.prepare_to_leave(self._sums[path])
        self._batches: list[_BatchOrigins] = []
        self._is_weighted, self._row_count = False, 0

    def add(self, table: Table, labels: Coded, weights: ArrayLike | None = None) -> None:
        """Add a batch of rows to the request's sums. `apply` refuses any that are not held."""
        recipe, known = self._state.recipe, self._state.schema
        schema, rows = admission.admit(recipe, self._taken.schema, table, labels, weights)
        if not len(rows.classes):
            return
        keys = recipe.row_keys(rows, schema.labels)
        self._record(keys, rows.weights)
        self._is_weighted |= weights is not None
        self._row_count += len(keys)
        lacking: list[str] = []
        if not (known.columns.sparse or table.columns.sparse):
            lacking = absent_names(known.columns.names, known.with_known_names(table).names)
        kept = np.flatnonzero(keys < self._current.limit)
        origins = kept if rows.table.origins is None else rows.table.origins[kept]
        self._batches.append(_BatchOrigins(keys[kept], origins, rows.table.describe, lacking))
        blocks = recipe.blocks(rows, schema.labels)
        if schema.columns != known.columns or schema.labels != known.labels:
            self._taken = self._taken.learned(blocks, schema)
        else:
            self._taken = self._taken.learned(chain.from_iterable(map(self._as_learned, blocks)))

    def _as_learned(self, rows: Rows) -> Iterator[Rows]:
        """Yield the rows in blocks, with rounded numbers restored to those learned where possible.

        Numbers may have lost digits by being written as text, as in an exported CSV file.
        """
        columns, width = rows.table.columns, rows.table.numbers.shape[1]
        if not 0 < width <= _WIDEST:
            yield rows
            return
        classes = len(self._state.counts)
        for block in rows.blocks(_BLOCK_CELLS // width):
            numbers = block.table.dense().copy()
            for part in self._sums.values():
                if part.layout.columns == columns and part.layout.classes == classes:
                    part.restore_digits(numbers, block.classes)
            yield block._replace(table=Table(columns, numbers, block.table.strings))

    def apply(self) -> tuple[State, Erasure]:
        """Return a new state without the rows, and a count of them.

        Raise `DataError`, naming the first such row, if the state does not hold some of them.
        """
        removal = self._ledger.without(self.sources)
        if len(removal.absent):
            raise self._not_held(removal.absent)
        keys = self.keys
        twins = removal.ledger.weights_of(keys)
        # Whole weights that are left may be other people's equal rows, but a fraction is not.
        if not self._is_weighted and (split := ~is_same_weight(twins, np.rint(twins))).any():
            _, place, held = self._first_row(keys[split])
            cause = f"this row was learned with weight {held:.12g}, so part of it would stay"
            raise DataError(cause, "give its weight too, which only Python can").at(place)
        # A row that the ledger lists was learned as it is given, even if it lacks a column.
        lacking = dict.fromkeys(name for batch in self._batches for name in batch.lacking)
        doubtful = list(lacking) if removal.unchecked else []
        if doubtful and not self._may_have_lacked(doubtful):
            raise _lacking_columns(doubtful)
        erased = self._ledger.erased + self._row_count
        ledger = removal.ledger.without_digests()._replace(erased=erased)
        try:
            rest = algebra.without_sums(self._state, self._taken, ledger)
        except DataError as error:
            if doubtful and not isinstance(error, PrecisionError):
                raise _lacking_columns(doubtful) from None
            raise
        if difference := rest.why_unlike_a_refit():
            warnings.warn(difference, DataWarning, stacklevel=2)
        return rest, Erasure(float(self._taken.counts.sum()), removal.unchecked, float(twins.sum()))

    def _may_have_lacked(self, names: list[str]) -> bool:
        """Return whether unlisted rows, such as ovig 0.1's, may have come before these columns."""
        first_file = self._state.schema.conventions.layout or ()
        has_unlisted = any(source.is_unlisted for source in self._ledger.all_sources)
        return has_unlisted and set(names).isdisjoint(first_file)

    def _first_row(self, keys: Ints) -> tuple[_BatchOrigins, str, float]:
        """Return the batch, the place and the held weight of the first row with one of `keys`."""
        batch = next(batch for batch in self._batches if np.isin(batch.keys, keys).any())
        row = np.isin(batch.keys, keys).argmax()
        held = float(self._ledger.weights_of(batch.keys[[row]])[0])
        return batch, batch.describe(int(batch.origins[row])), held

    def _not_held(self, keys: Ints) -> DataError:
        """Return the error that names the request's first row with one of these absent keys."""
        batch, place, held = self._first_row(keys)
        if held:
            why = f"this row was never learned so often: the model holds it with weight {held:.12g}"
        else:
            why = "the model does not hold this row: it was never learned, or has already gone"
            if batch.lacking:
                why += f"; the rows lack {listed(batch.lacking)}"
            known = self._state.schema.columns.names
            if extra := absent_names(self._taken.schema.columns.names, known):
                why += f"; the rows fill {listed(extra)}, which the model does not have"
        if len(keys) > 1:
            why += f" (and {len(keys) - 1:,} more)"
        return DataError(why).at(place)


def _lacking_columns(names: list[str]) -> DataError:
    """Return the error for rows that cannot be checked, and that lack these of the columns."""
    return DataError(
        f"the rows lack the model's {listed(names)}, so a value in {shown(names[0])} would stay "
        "behind: give every column, with an empty cell or a null where a row had a gap"
    )
