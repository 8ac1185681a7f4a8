"""What a model keeps of its rows: `Memory` in general, and `Sum` where order does not matter.

Their methods work in place, and may fail half done. A `Model` calls them only on a copy of its own,
which it takes up once all has gone well, and never changes after that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from ovig.arrays import Arrays, Flags, Floats, Ints, nest, unnest
from ovig.errors import DataError
from ovig.sums.description import Description
from ovig.sums.fields import CLASS, NUMBER, STRING, Dense, Indices, Lengths, Sparse, dense
from ovig.tables.columns import Columns, numbered
from ovig.tables.table import Rows


@dataclass(frozen=True)
class Layout:
    """The classes and columns that a memory has room for."""

    classes: int = 0
    columns: Columns = field(default_factory=Columns)
    named: bool = True
    """False where the columns are not the table's own, but buckets or projections."""

    @classmethod
    def unnamed(cls, classes: int, width: int) -> "Layout":
        return cls(classes, Columns(numbered(width)), named=False)


class Memory:
    """Arrays, declared in the class with `dense` and `sparse`, and `parts` that are memories too.

    Rows reach `learn` checked, and with the layout's columns: there is at least one, its numbers
    are finite and at most 1e100 in size, and its weight is positive.
    """

    fields: ClassVar[dict[str, Dense | Sparse]] = {}

    def __init_subclass__(cls) -> None:
        members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
        cls.fields = {name: it for name, it in members if isinstance(it, Dense | Sparse)}

    def __init__(self, layout: Layout | None = None, /, **parts: Any) -> None:
        self.layout, self.parts = layout or Layout(), parts
        lengths = self.lengths(self.layout)
        for name, declared in self.fields.items():
            setattr(self, name, None if declared.optional else declared.empty(lengths))

    def __getitem__(self, part: str) -> Any:
        return self.parts[part]

    def contents(self) -> dict[str, "Memory"]:
        """The memories inside this one, to be read and not changed."""
        return self.parts

    def walk(self, path: str = "") -> Iterator[tuple[str, "Memory"]]:
        """This memory and all inside it, each after the prefix of its `arrays`."""
        yield path, self
        for name, part in self.contents().items():
            yield from part.walk(f"{path}{name}.")

    def describe(self) -> Description:
        """Return what this memory and those inside it know about each column.

        A subclass fills in the fields that it knows. Where two parts know one, the first decides.
        """
        description = Description()
        for part in self.contents().values():
            description = description.filled_from(part.describe())
        return description

    def _held(self) -> Iterator[tuple[str, Dense | Sparse, Any]]:
        held = ((name, declared, getattr(self, name)) for name, declared in self.fields.items())
        return (item for item in held if item[2] is not None)

    def lengths(self, layout: Layout) -> Lengths:
        """The length of each named axis."""
        numbers, strings = layout.columns.numbers, layout.columns.strings
        return {CLASS: layout.classes, NUMBER: len(numbers), STRING: len(strings)}

    def suits(self, layout: Layout) -> bool:
        """False for a layout at which this part is to be dropped for good."""
        return True

    def learn(self, rows: Rows) -> None:
        """Take the rows in, in order."""
        for part in self.parts.values():
            part.learn(rows)

    def copy(self) -> Self:
        """A twin that shares nothing which changes in place."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), parts={n: part.copy() for n, part in self.parts.items()})
        for name, declared, array in self._held():
            setattr(twin, name, declared.copy(array))
        return twin

    def reindex(self, layout: Layout, indices: Indices) -> None:
        """Take up other classes or columns. The new ones start empty."""
        self.parts = {name: part for name, part in self.parts.items() if part.suits(layout)}
        for part in self.parts.values():
            part.reindex(layout, indices)
        self._reindex_arrays(layout, indices)

    def _reindex_arrays(self, layout: Layout, indices: Indices) -> None:
        lengths = self.lengths(self.layout)
        for name, declared, array in self._held():
            setattr(self, name, declared.reindexed(array, lengths, indices))
        self.layout = layout

    @property
    def nbytes(self) -> int:
        """The size of the arrays."""
        own = sum(array.nbytes for _, _, array in self._held())
        return int(own + sum(part.nbytes for part in self.parts.values()))

    def bytes_needed(self, layout: Layout) -> int:
        """About their size at another layout, so that too large a model is refused early."""
        lengths = self.lengths(layout)
        own = sum(declared.bytes_needed(array, lengths) for _, declared, array in self._held())
        return int(
            own + sum(p.bytes_needed(layout) for p in self.parts.values() if p.suits(layout))
        )

    def arrays(self) -> Arrays:
        """What the model file stores."""
        arrays: Arrays = {}
        for name, declared, array in self._held():
            arrays |= declared.saved(name, array, self.lengths(self.layout))
        for name, part in self.parts.items():
            arrays |= nest(name, part.arrays())
        return arrays

    def restore(self, arrays: Arrays) -> None:
        """Take back `arrays`, at their layout. Any that cannot be right raise `ValueError`."""
        for name, declared in self.fields.items():
            if name in arrays or getattr(self, name) is not None:
                setattr(self, name, declared.restored(name, arrays, self.lengths(self.layout)))
        for name, part in self.parts.items():
            part.restore(unnest(name, arrays))


class Sum(Memory):
    """One statistic that is a sum over rows. A subclass declares its arrays and writes `learn`."""

    def add(self, other: Self) -> None:
        """Become the sum of both sets of rows. `other` has the same layout, and is left alone."""
        for part, theirs in self._paired(other):
            part.add(theirs)
        for name, declared, array in self._held():
            setattr(self, name, declared.plus(array, getattr(other, name)))

    def subtract(self, other: Self, slack: float = 0) -> None:
        """Take out the rows of `other`. `slack` is the rounding error that counts may have.

        Raises `DataError` if they provably were never learned, or if too few digits would be left.
        """
        for part, theirs in self._paired(other):
            part.subtract(theirs, slack)
        for name, declared, array in self._held():
            setattr(self, name, declared.minus(array, getattr(other, name), slack))

    def follow(self, whole: Self) -> None:
        """Prepare this empty sum to learn rows that will then be subtracted from `whole`.

        It matters only to a sum whose inner arrangement depends on the rows that it has seen.
        Like the next five methods, it is called for every sum in `walk`, and so skips the parts.
        """

    def as_learned(self, numbers: Floats, classes: Ints) -> None:
        """Correct, in place, numbers that are rounded copies of values which this sum holds."""

    def check_gaps(self, counts: Floats, slack: float) -> None:
        """Raise `DataError` if a column has more values in a class than `counts` gives it rows."""

    def unlike_a_refit(self) -> str | None:
        """Say why learning the same rows afresh would give other answers, if it would."""
        return None

    def only_zeros(self) -> Flags | None:
        """Return which number columns hold nothing but zeros, or None if this sum cannot tell."""
        return None

    def has_string(self, column: int, text: str) -> bool:
        """Return whether this sum has counted that cell in that string column."""
        return False

    def _paired(self, other: Self) -> list[tuple[Any, Any]]:
        for name in sorted(self.parts.keys() ^ other.parts.keys()):
            raise DataError(f"the models keep different sums: only one of them has {name!r}")
        return [(part, other.parts[name]) for name, part in self.parts.items()]

    def scale(self, factor: float) -> None:
        """Multiply the weight of every row learned so far by `factor`, in (0, 1]."""
        for part in self.parts.values():
            part.scale(factor)
        for name, declared, array in self._held():
            setattr(self, name, declared.times(array, factor))

    def used(self, axis: str) -> Flags | None:
        """Which columns of an axis have a count, or None where the arrays cannot tell."""
        lengths = self.lengths(self.layout)
        found = [declared.used(array, axis, lengths) for _, declared, array in self._held()]
        found += [part.used(axis) for part in self.parts.values()]
        known = [flags for flags in found if flags is not None]
        return np.any(known, axis=0) if known and self.layout.named else None


class Sums(Sum):
    """Named sums of the same rows, as in `Sums(numbers=NumberSums())["numbers"]`."""

    counts: Floats = dense(CLASS, kind="count")
    """The weight of each class."""
    rows: Floats = dense()
    """How many rows there are, whatever their weights."""

    def learn(self, rows: Rows) -> None:
        super().learn(rows)
        self.count(rows)

    def describe(self) -> Description:
        return super().describe()._replace(rows=float(self.rows))

    def count(self, rows: Rows) -> None:
        """Add the rows to `counts` and `rows`, and to no part."""
        self.counts += np.bincount(rows.classes, rows.weights, len(self.counts))
        self.rows += len(rows.classes)

    def subtract(self, other: Self, slack: float = 0) -> None:
        super().subtract(other, slack)
        # One row of weight 3 may be taken out as three of weight 1.
        np.maximum(self.rows, 0, out=self.rows)
