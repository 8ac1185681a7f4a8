"""Blocks of rows in memory, which readers produce and sums consume."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, Keys, Matrix
from ovig.hashing import text_keys
from ovig.tables.columns import Columns
from ovig.tables.conventions import Conventions

GAP = -1
"""The code of an empty cell in a `Coded` column."""


@dataclass(slots=True)
class Coded:
    """A dictionary-encoded column of strings or labels, such as a kept column of a `Batch`.

    Row i holds `values[codes[i]]`, or a missing value if its code is -1. Members that are not named
    here are internal.

    Attributes
    ----------
    codes : ndarray of shape (rows,)
        The position of each row's value in `values`.
    values : sequence
        The distinct values, in no particular order. Some of them may be unused.

    Examples
    --------
    >>> import io, ovig
    >>> rows = io.BytesIO(b"name,kg,pet\\nTom,4.5,cat\\nRex,30.2,dog\\n")
    >>> names = ovig.read(rows, keep=["name"]).whole().kept["name"]
    >>> [names.values[code] for code in names.codes]
    ['Tom', 'Rex']
    """

    codes: Ints
    values: Sequence[Any]

    def __getitem__(self, rows: slice | Ints) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def counts(self) -> Ints:
        """Return how many rows have each of `values`. Gaps are not counted."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def compact(self) -> "Coded":
        """Return the column without its unused values."""
        if len(self.values) > len(self.codes):
            used = np.unique(self.codes[self.codes != GAP])
        else:
            used = np.flatnonzero(np.bincount(self.codes + 1)[1:])
        if len(used) == len(self.values):
            return self
        codes = np.where(self.codes == GAP, GAP, np.searchsorted(used, self.codes))
        return Coded(codes, [self.values[code] for code in used.tolist()])

    def compact_if_oversized(self) -> "Coded":
        """Return the column, compacted if it has more values than rows.

        A small slice of a large column does, and work on each of its values would be wasted.
        """
        return self.compact() if len(self.values) > len(self.codes) else self

    @classmethod
    def joined(cls, columns: Sequence["Coded"]) -> "Coded":
        """Concatenate the rows of several columns."""
        index: dict[Any, int] = {}
        new = [index.setdefault(value, len(index)) for column in columns for value in column.values]
        sizes = np.array([len(column.values) for column in columns])
        firsts = np.repeat(sizes.cumsum() - sizes, [len(column.codes) for column in columns])
        codes = np.concatenate([column.codes for column in columns])
        places = np.where(codes == GAP, GAP, codes + firsts)
        return cls(np.array([*new, GAP], np.int64)[places], list(index))

    def keys(self) -> Keys:
        """Return a stable hash of each row's string, with 0 for a gap."""
        column = self.compact()
        return np.append(text_keys(column.values), np.uint64(0))[column.codes]


_PLAIN = Conventions()


def _row_number(origin: int) -> str:
    return f"row {origin}"


@dataclass(slots=True)
class Table:
    """Rows of numbers and strings in ovig's own format, such as the features of a `Batch`.

    Pass it as `X` to any ovig estimator, and use `len` to count its rows. Treat it as read-only. To
    look at the values, convert the batch with its `to_pandas` or `to_arrow` method.

    Members that are not named here are internal.

    Attributes
    ----------
    names : sequence of str
        The names of the columns, in the order of the file.

    Examples
    --------
    >>> import io, ovig
    >>> X, y = ovig.read(io.BytesIO(b"kg,coat,pet\\n4.5,grey,cat\\n30.2,black,dog\\n")).whole()
    >>> len(X), list(X.names)
    (2, ['kg', 'coat'])
    """

    columns: Columns
    numbers: Matrix
    """The number columns, of shape (rows, columns): C-ordered float64 with NaN for a gap, or a CSR
    array.
    """
    strings: tuple[Coded, ...] = ()
    """The string columns, in the order of `columns.strings`.

    Until `Schema.read` has converted the table, they include numbers and dates that came as text.
    """
    order: Sequence[str] | None = None
    """Every column's name in the source's order. None means the numbers, then the strings.

    It includes empty columns whose kind is not known yet, which `columns` may leave out.
    """
    origins: Ints | None = None
    """Where each row stands in its source, such as its line. None means 0, 1, 2, ..."""
    describe: Callable[[int], str] = _row_number
    """Turns an origin into words for an error message, such as "iris.csv, line 12"."""
    conventions: Conventions = _PLAIN
    """The types that its columns declare, and how its file was read, for a model to remember."""

    @classmethod
    def of(cls, rows: int, cells: Mapping[str, Any], order: Sequence[str]) -> "Table":
        """Build a table of `rows` rows from its columns by name, each `Floats` or `Coded`."""
        strings = {name: column for name, column in cells.items() if isinstance(column, Coded)}
        names = tuple(name for name in cells if name not in strings)
        numbers = np.empty((rows, len(names)))
        for j, name in enumerate(names):
            numbers[:, j] = cells[name]
        columns = Columns(order if names == tuple(order) else names, tuple(strings))
        return cls(columns, numbers, tuple(strings.values()), order)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """Concatenate the rows of tables that have the same columns.

        The result has only their cells, and not their order, origins or conventions.
        """
        numbers = _stacked([table.numbers for table in tables])
        strings = zip(*[table.strings for table in tables], strict=True)
        return cls(tables[0].columns, numbers, tuple(map(Coded.joined, strings)))

    def with_columns(self, cells: Mapping[str, Floats | Coded | None]) -> "Table":
        """Return the table with these cells in place of the columns of the same names.

        None drops a column. A column may change between numbers and strings.
        """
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

    def with_gaps(self, where: Flags) -> "Table":
        """Return the table with nothing but gaps in the flagged columns, or itself if it has that.

        `where` has the number columns first.
        """
        if not np.count_nonzero(where):
            return self
        width, numbers = len(self.columns.numbers), self.numbers
        if where[:width].any() and not np.isnan((dense := self.dense())[:, where[:width]]).all():
            numbers = np.where(where[:width], np.nan, dense)
        strings = tuple(
            Coded(np.full(len(self), GAP), ()) if flag and (column.codes != GAP).any() else column
            for column, flag in zip(self.strings, where[width:], strict=True)
        )
        is_same = numbers is self.numbers and all(map(is_, strings, self.strings))
        return self if is_same else replace(self, numbers=numbers, strings=strings)

    def renamed(self, order: Sequence[str]) -> "Table":
        """Return the table with its columns renamed. `order` has a new name for each of `names`."""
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
        """Roughly how much memory the cells take."""
        size: int = 8 * self.numbers.size
        for column in self.strings:
            size += 8 * len(column.codes) + sum(map(len, column.compact_if_oversized().values))
        return size

    def dense(self) -> Floats:
        """Return the numbers as a NumPy array, which is a copy only if they are sparse."""
        numbers = self.numbers
        return numbers if isinstance(numbers, np.ndarray) else np.asarray(numbers.toarray())

    def place(self, row: int) -> str:
        """Return where a row came from, in words for an error message."""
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
        """Return a run of the rows, without copying. The slice needs both a start and a stop."""
        if chosen.start == 0 and chosen.stop >= len(self.classes):
            return self
        keys = None if self.keys is None else self.keys[chosen]
        return Rows(self.table[chosen], self.classes[chosen], self.weights[chosen], keys=keys)

    def blocks(self, size: int) -> list["Rows"]:
        """Split the rows into runs of at most `size`."""
        return [self.part(slice(at, at + size)) for at in range(0, len(self.classes), size)]

    def owned_copy(self) -> "Rows":
        """Return the rows in arrays that no caller can change, copying unless they are `owned`."""
        if self.owned:
            return self
        copies = (Coded(column.codes.copy(), column.values) for column in self.table.strings)
        strings = tuple(column.compact_if_oversized() for column in copies)
        table = Table(self.table.columns, self.table.numbers.copy(), strings)
        return Rows(table, self.classes.copy(), self.weights.copy(), True, self.keys)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Concatenate parts that have the same columns, into arrays that are `owned`."""
        tables, classes, weights, _, keys = zip(*parts, strict=True)
        table, every_key = Table.joined(tables), None if keys[0] is None else np.concatenate(keys)
        return cls(table, np.concatenate(classes), np.concatenate(weights), True, every_key)


def _stacked(matrices: Sequence[Matrix]) -> Matrix:
    """Concatenate the rows of matrices. The result is sparse if any of them is."""
    if all(type(matrix) is np.ndarray for matrix in matrices):
        return np.concatenate(matrices)
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(matrix) for matrix in matrices], format="csr")
