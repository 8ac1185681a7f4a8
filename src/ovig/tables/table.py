"""A block of rows in memory: what readers give and sums take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints, Keys, Matrix
from ovig.hashing import text_keys
from ovig.tables.columns import Columns
from ovig.tables.conventions import Conventions

GAP = -1
"""The code of an empty cell in a `Coded` column."""


@dataclass(slots=True)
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

    def compact_if_oversized(self) -> "Coded":
        """`compact`, but only if there are more values than rows, as in a slice of a column."""
        return self.compact() if len(self.values) > len(self.codes) else self

    @classmethod
    def joined(cls, columns: Sequence["Coded"]) -> "Coded":
        """One column of all their rows."""
        index: dict[Any, int] = {}
        new = [index.setdefault(value, len(index)) for column in columns for value in column.values]
        sizes = np.array([len(column.values) for column in columns])
        firsts = np.repeat(sizes.cumsum() - sizes, [len(column.codes) for column in columns])
        codes = np.concatenate([column.codes for column in columns])
        places = np.where(codes == GAP, GAP, codes + firsts)
        return cls(np.array([*new, GAP], np.int64)[places], list(index))

    def keys(self) -> Keys:
        """A stable key for each row's string; 0 for a gap."""
        column = self.compact()
        return np.append(text_keys(column.values), np.uint64(0))[column.codes]


_PLAIN = Conventions()


def _row_number(origin: int) -> str:
    return f"row {origin}"


@dataclass(slots=True)
class Table:
    """Rows of numbers and strings. Nothing that takes a table may change it, or its arrays.

    It is raw until `Schema.read` has had it: any column may then hold text, among the `strings`.
    """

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
    conventions: Conventions = _PLAIN
    """The types that its columns declare, and how its file was read, for a model to remember."""

    @classmethod
    def of(cls, rows: int, cells: Mapping[str, Any], order: Sequence[str]) -> "Table":
        """From its columns, each `Floats` or `Coded`."""
        strings = {name: column for name, column in cells.items() if isinstance(column, Coded)}
        names = tuple(name for name in cells if name not in strings)
        numbers = np.empty((rows, len(names)))
        for j, name in enumerate(names):
            numbers[:, j] = cells[name]
        columns = Columns(order if names == tuple(order) else names, tuple(strings))
        return cls(columns, numbers, tuple(strings.values()), order)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """The cells of several tables that have the same columns."""
        numbers = _stacked([table.numbers for table in tables])
        strings = zip(*[table.strings for table in tables], strict=True)
        return cls(tables[0].columns, numbers, tuple(map(Coded.joined, strings)))

    def with_columns(self, cells: Mapping[str, Floats | Coded | None]) -> "Table":
        """With these in place of the columns of their names. None leaves a column out."""
        old, strings = self.columns, dict(zip(self.columns.strings, self.strings, strict=True))
        if all(name in strings and isinstance(column, Coded) for name, column in cells.items()):
            return replace(self, strings=tuple((strings | cells).values()))  # type: ignore[operator]
        every = dict(zip(old.numbers, self.dense().T, strict=True)) | strings | cells  # type: ignore[operator]
        kept = {name: every[name] for name in self.names if every.get(name) is not None}
        new = Table.of(len(self), kept, self.names)
        columns = replace(new.columns, sparse=old.sparse)
        return replace(
            self, columns=columns, numbers=new.numbers, strings=new.strings, order=new.order
        )

    def renamed(self, order: Sequence[str]) -> "Table":
        """With these in place of `names`."""
        new, old = dict(zip(self.names, order, strict=True)).__getitem__, self.columns
        columns = Columns(tuple(map(new, old.numbers)), tuple(map(new, old.strings)), old.sparse)
        types = {new(n): kind for n, kind in self.conventions.types.items() if n in old.kinds}
        return replace(
            self, columns=columns, order=order, conventions=self.conventions.with_types(types)
        )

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
            self.columns, numbers, strings, self.order, origins, self.describe, self.conventions
        )

    @property
    def names(self) -> Sequence[str]:
        """Every column's name, in the source's order."""
        return self.columns.names if self.order is None else self.order

    @property
    def nbytes(self) -> int:
        """About the memory that the cells take."""
        size: int = 8 * self.numbers.size
        for column in self.strings:
            size += 8 * len(column.codes) + sum(map(len, column.compact_if_oversized().values))
        return size

    def dense(self) -> Floats:
        """The numbers as an ordinary array."""
        numbers = self.numbers
        return numbers if isinstance(numbers, np.ndarray) else np.asarray(numbers.toarray())

    def place(self, row: int) -> str:
        """Where a row came from, for an error message."""
        return self.describe(row if self.origins is None else int(self.origins[row]))


class Rows(NamedTuple):
    """A table with each row's class number and weight."""

    table: Table
    classes: Ints
    weights: Floats
    owned: bool = False
    """Whether the arrays are sure to stay as they are, unlike those that a caller may reuse."""
    keys: Ints | None = None
    """The `row_keys` of the original rows, if embeddings have replaced the table's text."""

    def part(self, chosen: slice) -> "Rows":
        """A run of the rows."""
        if chosen.start == 0 and chosen.stop >= len(self.classes):
            return self
        keys = None if self.keys is None else self.keys[chosen]
        return Rows(self.table[chosen], self.classes[chosen], self.weights[chosen], keys=keys)

    def blocks(self, size: int) -> list["Rows"]:
        """The same rows, at most `size` at a time."""
        return [self.part(slice(at, at + size)) for at in range(0, len(self.classes), size)]

    def owned_copy(self) -> "Rows":
        """The same rows, in arrays that nobody else can change."""
        if self.owned:
            return self
        strings = tuple(
            Coded(it.codes.copy(), it.values).compact_if_oversized() for it in self.table.strings
        )
        table = Table(self.table.columns, self.table.numbers.copy(), strings)
        return Rows(table, self.classes.copy(), self.weights.copy(), True, self.keys)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of several parts that have the same columns."""
        tables, classes, weights, _, keys = zip(*parts, strict=True)
        table, every_key = Table.joined(tables), None if keys[0] is None else np.concatenate(keys)
        return cls(table, np.concatenate(classes), np.concatenate(weights), True, every_key)


def _stacked(matrices: Sequence[Matrix]) -> Matrix:
    """The rows of all, which are sparse if any are."""
    if all(type(matrix) is np.ndarray for matrix in matrices):
        return np.concatenate(matrices)
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(matrix) for matrix in matrices], format="csr")
