"""How a predictor declares the attributes that it needs to answer. Saving and loading follow.

A `Storable` class declares each such attribute, with the axes of its array::

    class Line(Storable):
        used: Ints = stored("used", dtype=np.int64, below=NUMBER)
        slopes: Floats = stored("used", CLASS)

Every array that names an axis must have the same length along it. The model's layout gives the
lengths of the four axes below, and any other name takes its length from the first array that has
it. A part sees the axes of its owner, but the owner does not see those that only the part has.

The compiled kernels do not check their indices. So everything that they rely on must either be
declared, or be checked in `Storable._check`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

from ovig.arrays import Arrays, nest, unnest
from ovig.sums.base import Layout
from ovig.sums.numbers import BUCKETS

CLASS, NUMBER, STRING, COLUMN = "class", "number", "string", "column"
"""The axes of the classes, of the number columns (or of their buckets, if they are hashed), of the
string columns, and of all the table's columns."""

Lengths: TypeAlias = dict[str, int]
Axis: TypeAlias = str | int | Callable[[Lengths], int]
"""A name, a fixed length, or a function that gives a length from those of the named axes."""

Value = TypeVar("Value")


class Declaration:
    """Says how one attribute is written as named arrays, and how it is read back and checked."""

    def measure(self, name: str, arrays: Arrays, lengths: Lengths) -> None:
        """Add to `lengths` any axis that is not yet in it, and whose length the arrays show."""

    def save(self, name: str, value: Any) -> Arrays:
        """Return the arrays that hold the attribute's value."""
        raise NotImplementedError

    def load(self, name: str, arrays: Arrays, lengths: Lengths, layout: Layout) -> Any:
        """Return the attribute's value, or raise `ValueError` if the arrays cannot be right."""
        raise NotImplementedError


class Storable:
    """An object that can be saved as plain arrays, and rebuilt from them without any sums.

    A subclass's `__init__` solves it from sums. Loading skips `__init__` and sets the declared
    attributes instead, so whatever else answering needs must be set by `_prepare`.
    """

    _declared: ClassVar[dict[str, Declaration]]

    def __init_subclass__(cls) -> None:
        members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
        found = {name: getattr(member, "declaration", member) for name, member in members}
        cls._declared = {name: d for name, d in found.items() if isinstance(d, Declaration)}

    def arrays(self) -> Arrays:
        """Return what answering needs, and first solve any of it that was left until needed.

        The arrays are finite, and may be shared with this object, so they must not be changed.
        """
        return _save_all(self._declared, self)

    @classmethod
    def load(cls, arrays: Arrays, layout: Layout) -> Self:
        """Rebuild the object that gave these `arrays`, for a model with this layout.

        Raises `ValueError` if an array is absent, is not finite, has the wrong shape or type, or
        holds an index that is out of range. Arrays with other names are ignored.
        """
        numbers, strings = len(layout.columns.numbers), len(layout.columns.strings)
        lengths = {CLASS: layout.classes, NUMBER: min(numbers, BUCKETS), STRING: strings}
        try:
            return cls._load(arrays, lengths | {COLUMN: numbers + strings}, layout)
        except KeyError as error:
            raise ValueError(f"the predictor has no array {error}") from error

    @classmethod
    def _load(cls, arrays: Arrays, lengths: Lengths, layout: Layout) -> Self:
        loaded = object.__new__(cls)
        vars(loaded).update(_load_all(cls._declared, arrays, lengths, layout))
        loaded._check(layout)
        loaded._prepare(layout)
        return loaded

    def _check(self, layout: Layout) -> None:
        """Raise `ValueError` if the loaded attributes break a rule that cannot be declared."""

    def _prepare(self, layout: Layout) -> None:
        """Set the attributes that follow from the declared ones. `__init__` may call it too."""


def stored(
    *axes: Axis,
    dtype: type = np.float64,
    below: Axis | None = None,
    distinct: bool = False,
    splits: str | None = None,
) -> Any:
    """Declare an array with these axes, or a single Python number if there are none.

    With `below`, its entries are indices into that axis, which `distinct` forbids to repeat. With
    `splits`, they are the bounds of consecutive slices that together cover that axis.
    """
    return _StoredArray(axes, dtype, below, distinct, splits)


def stored_part(kind: type[Storable], only_with: str | None = None, **axes: str) -> Any:
    """Declare an instance of `kind`, which is None if the axis `only_with` has no length.

    Each keyword names an axis of the part, and gives the owner's axis that it stands for.
    """
    return _StoredPart(kind, only_with, axes)


def stored_tuple(kind: type, **fields: Declaration) -> Any:
    """Declare a named tuple of the type `kind`, by declaring each of its fields."""
    return _StoredTuple(kind, fields)


def stored_list(axis: str, item: Declaration) -> Any:
    """Declare a list along `axis`. Its length is saved, and item i is named `{axis}{i}`."""
    return _StoredList(axis, item)


def lazily(declaration: Declaration) -> Callable[[Callable[[Any], Value]], cached_property[Value]]:
    """Decorate a method as a `cached_property` that is stored, so loading need never call it."""

    def decorate(method: Callable[[Any], Value]) -> cached_property[Value]:
        attribute = cached_property(method)
        vars(attribute)["declaration"] = declaration
        return attribute

    return decorate


def _save_all(declared: dict[str, Declaration], owner: object) -> Arrays:
    """Return the arrays of these attributes, which are named without a leading underscore."""
    arrays: Arrays = {}
    for name, declaration in declared.items():
        arrays |= declaration.save(name.lstrip("_"), getattr(owner, name))
    return arrays


def _load_all(
    declared: dict[str, Declaration], arrays: Arrays, lengths: Lengths, layout: Layout
) -> dict[str, Any]:
    """Return the value of each attribute. All are measured first, so their order is free."""
    lengths = dict(lengths)
    for name, declaration in declared.items():
        declaration.measure(name.lstrip("_"), arrays, lengths)
    return {name: d.load(name.lstrip("_"), arrays, lengths, layout) for name, d in declared.items()}


def _length(axis: Axis, lengths: Lengths) -> int:
    if isinstance(axis, str):
        return lengths[axis]
    return axis if isinstance(axis, int) else axis(lengths)


@dataclass(eq=False)
class _StoredArray(Declaration):
    axes: tuple[Axis, ...]
    dtype: type
    below: Axis | None
    distinct: bool
    splits: str | None

    def measure(self, name: str, arrays: Arrays, lengths: Lengths) -> None:
        if arrays[name].ndim != len(self.axes) or not np.can_cast(arrays[name].dtype, self.dtype):
            raise ValueError(f"the predictor's array {name!r} has the wrong type or number of axes")
        for axis, length in zip(self.axes, arrays[name].shape, strict=True):
            if isinstance(axis, str):
                lengths.setdefault(axis, length)

    def save(self, name: str, value: Any) -> Arrays:
        return {name: np.asarray(value, self.dtype, order="C")}

    def load(self, name: str, arrays: Arrays, lengths: Lengths, layout: Layout) -> Any:
        array: Any = arrays[name].astype(self.dtype, order="C")
        if array.shape != tuple(_length(axis, lengths) for axis in self.axes):
            raise ValueError(f"the predictor's array {name!r} has the wrong shape")
        sound = np.isfinite(array).all()
        if self.below is not None:
            sound &= ((array >= 0) & (array < _length(self.below, lengths))).all()
        if self.distinct:
            sound &= len(np.unique(array)) == len(array)
        if self.splits is not None:
            sound &= array[0] == 0 and array[-1] == lengths[self.splits]
            sound &= (array[:-1] <= array[1:]).all()
        if not sound:
            raise ValueError(f"the predictor's array {name!r} holds a number that is out of range")
        return array if self.axes else array.item()


@dataclass(eq=False)
class _StoredPart(Declaration):
    kind: type[Storable]
    only_with: str | None
    axes: dict[str, str]

    def save(self, name: str, value: Storable | None) -> Arrays:
        return {} if value is None else nest(name, value.arrays())

    def load(self, name: str, arrays: Arrays, lengths: Lengths, layout: Layout) -> Storable | None:
        if self.only_with is not None and not lengths[self.only_with]:
            return None
        renamed = {theirs: lengths[ours] for theirs, ours in self.axes.items()}
        return self.kind._load(unnest(name, arrays), lengths | renamed, layout)


@dataclass(eq=False)
class _StoredTuple(Declaration):
    kind: type
    fields: dict[str, Declaration]

    def save(self, name: str, value: object) -> Arrays:
        return nest(name, _save_all(self.fields, value))

    def load(self, name: str, arrays: Arrays, lengths: Lengths, layout: Layout) -> object:
        return self.kind(**_load_all(self.fields, unnest(name, arrays), lengths, layout))


@dataclass(eq=False)
class _StoredList(Declaration):
    axis: str
    item: Declaration

    def measure(self, name: str, arrays: Arrays, lengths: Lengths) -> None:
        count = arrays[name]
        is_count = count.shape == () and count.dtype.kind in "iu" and count >= 0
        if not is_count or lengths.setdefault(self.axis, int(count)) != count:
            raise ValueError(f"the predictor has the wrong number of {name}")

    def save(self, name: str, value: list[object]) -> Arrays:
        arrays = {name: np.array(len(value))}
        for place, item in enumerate(value):
            arrays |= self.item.save(f"{self.axis}{place}", item)
        return arrays

    def load(self, name: str, arrays: Arrays, lengths: Lengths, layout: Layout) -> list[object]:
        places = range(lengths[self.axis])
        return [self.item.load(f"{self.axis}{i}", arrays, lengths, layout) for i in places]
