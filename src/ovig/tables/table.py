"""A block of rows in memory: what readers give and learners take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints, Keys, Matrix
from ovig.hashing import text_keys
from ovig.tables.columns import Columns

GAP = -1
"""The code of an empty cell in a `Coded` column."""


@dataclass(frozen=True, slots=True)
class Coded:
    """A column of strings or labels: row i holds `values[codes[i]]`, or nothing at `GAP`.

    The values are distinct, in no particular order, and some may be unused.
    """

    codes: Ints
    values: Sequence[Any]

    def __getitem__(self, rows: slice | Ints) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def compact(self) -> "Coded":
        """The same column without its unused values."""
        if len(self.values) > len(self.codes):
            used = np.unique(self.codes[self.codes != GAP])
        else:
            used = np.flatnonzero(np.bincount(self.codes + 1)[1:])
        if len(used) == len(self.values):
            return self
        codes = np.where(self.codes == GAP, GAP, np.searchsorted(used, self.codes))
        return Coded(codes, [self.values[code] for code in used.tolist()])

    def keys(self) -> Keys:
        """A stable key for each row's string; 0 for a gap."""
        column = self.compact()
        return np.append(text_keys(column.values), np.uint64(0))[column.codes]


def _row_number(origin: int) -> str:
    return f"row {origin}"


@dataclass(frozen=True, slots=True)
class Table:
    """Rows of numbers and strings. Nothing that takes a table may change its arrays."""

    columns: Columns
    numbers: Matrix
    """(rows, number columns), C-ordered float64 with NaN for a gap, or a CSR array."""
    strings: tuple[Coded, ...] = ()
    order: Sequence[str] | None = None
    """Every name as the source has them, with empty columns of no known kind yet, which
    `columns` may leave out. None means the numbers, then the strings."""
    origins: Ints | None = None
    """Where each row stands in its source, such as its line. None means 0, 1, 2, ..."""
    describe: Callable[[int], str] = _row_number
    """Words an origin for an error message: "iris.csv, line 12"."""
    source: Mapping[str, Any] | None = None
    """How the rows' file was read, for a model to remember."""

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    def __getitem__(self, rows: slice | Ints) -> "Table":
        if self.origins is not None:
            origins = self.origins[rows]
        else:
            origins = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        strings = tuple(column[rows] for column in self.strings)
        numbers = self.numbers[rows]
        return Table(
            self.columns, numbers, strings, self.order, origins, self.describe, self.source
        )

    @property
    def names(self) -> Sequence[str]:
        """Every column's name, in the source's order."""
        return self.columns.names if self.order is None else self.order

    def dense(self) -> Floats:
        """The numbers as an ordinary array."""
        numbers = self.numbers
        return numbers if isinstance(numbers, np.ndarray) else np.asarray(numbers.toarray())

    def place(self, row: int) -> str:
        """Where a row came from, for an error message."""
        return self.describe(row if self.origins is None else int(self.origins[row]))
