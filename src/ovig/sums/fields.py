"""How a sum declares its arrays. Reindexing, size, saving and arithmetic follow from that."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import (
    Arrays,
    Flags,
    Floats,
    Ints,
    destinations,
    narrowest,
    nest,
    pack,
    pick,
    unpack,
)
from ovig.sums.counts import Counts, remaining

CLASS, NUMBER, STRING = "class", "number column", "string column"
"""The axes that every model has. Any other axis is a fixed length, or a name of the sum's own."""

Lengths: TypeAlias = Mapping[str, int]
Indices: TypeAlias = Mapping[str, Ints]
"""For each axis that changes, an array in which element i is the old place of the new place i, or
-1 if that class or column is new."""

Kind: TypeAlias = Literal["sum", "count", "error", "mean"]


def dense(
    *axes: str | int,
    kind: Kind = "sum",
    dtype: type = float,
    half: Literal["symmetric", "lower"] | None = None,
    optional: bool = False,
    bookkeeping: bool = False,
) -> Any:
    """Declare an array with these axes. It starts as zeros, or as None if it is `optional`.

    `kind` says how it behaves. A "count" is never negative, and is exactly zero once its rows have
    gone. An "error" is a rounding error, which grows in both adding and subtracting. A "mean" does
    not scale with the weights. With `half`, only the lower triangle of the last two axes is saved.
    A `bookkeeping` array is one that no prediction depends on, so comparisons leave it out.
    """
    return Dense(axes, kind, dtype, half, optional, bookkeeping or kind == "error")


def sparse(columns: str | None = None, buckets: int | None = None) -> Any:
    """Declare a table of `Counts`, by class and by bucket.

    `columns` names the axis that its columns lie along, if it has more than one, and `buckets` is
    the number of buckets, if that is bounded.
    """
    return Sparse(columns, buckets)


def relative_differences(one: Floats, other: Floats, scale: Floats | None = None) -> Floats:
    """Return |one - other| over `scale`, which by default is the largest value in either.

    Arrays of different shapes differ by 1.
    """
    if one.shape != other.shape:
        return np.ones(())
    largest = max(np.abs(one).max(initial=0), np.abs(other).max(initial=0))
    with np.errstate(all="ignore"):
        shares = np.abs(one - other) / (largest if scale is None else scale)
    return np.asarray(np.nan_to_num(shares, posinf=1.0))


@dataclass(frozen=True)
class Dense:
    """The declaration of a NumPy array, with the operations that `Memory` applies to it.

    The arithmetic methods may overwrite their first argument, and return the result.
    """

    axes: tuple[str | int, ...]
    kind: Kind
    dtype: type
    half: str | None
    optional: bool
    bookkeeping: bool

    def shape(self, lengths: Lengths) -> list[int]:
        return [axis if isinstance(axis, int) else lengths[axis] for axis in self.axes]

    def empty(self, lengths: Lengths) -> NDArray[Any]:
        return np.zeros(self.shape(lengths), self.dtype)

    def bytes_needed(self, array: Any, lengths: Lengths) -> int:
        """Return the size at these axis lengths, at 8 bytes an element. `array` is not used."""
        return 8 * math.prod(self.shape(lengths))

    def copy(self, array: Any) -> Any:
        return np.array(array)

    def reindexed(self, array: Any, lengths: Lengths, indices: Indices) -> Any:
        """Return the array with its axes rearranged. The result may be `array` itself.

        `indices[axis][i]` is the old position of new position i, or -1 for a new one, which gets
        zeros. `lengths` is not used.
        """
        for place, axis in enumerate(self.axes):
            if isinstance(axis, str) and axis in indices:
                array = pick(array, indices[axis], place)
        return array

    def used(self, array: Any, axis: str, lengths: Lengths) -> Flags | None:
        """Return which places along `axis` have any count, or None if this array cannot tell."""
        if self.kind != "count" or axis not in self.axes:
            return None
        others = tuple(place for place in range(array.ndim) if place != self.axes.index(axis))
        return np.asarray(array.any(axis=others))

    def plus(self, array: Any, other: Any) -> Any:
        """Add `other` to `array` in place, and return it.

        Rounding errors add as the root of the sum of their squares.
        """
        return (np.hypot if self.kind == "error" else np.add)(array, other, out=array)

    def minus(self, array: Any, other: Any, slack: float) -> Any:
        """Return `array` less `other`. Unless it is a count, `array` is overwritten.

        `slack` is the rounding error that a count may have. Raises `DataError` if a count would be
        negative. Rounding errors grow, as they do in adding.
        """
        if self.kind == "count":
            return remaining(array, other, slack)
        return (np.hypot if self.kind == "error" else np.subtract)(array, other, out=array)

    def times(self, array: Any, factor: float) -> Any:
        """Multiply the array by `factor` in place, and return it. A mean is left as it is."""
        return array if self.kind == "mean" else np.multiply(array, factor, out=array)

    def differences(self, array: Any, other: Any, scale: Floats | None, lengths: Lengths) -> Floats:
        """Return the differences of two arrays, as shares of `scale`."""
        if self.half == "lower":
            array, other = np.tril(array), np.tril(other)
        return relative_differences(array, other, scale)

    def saved(self, name: str, array: Any, lengths: Lengths) -> Arrays:
        """Return `{name: array}` for the model file, with only the lower triangle if `half`.

        `half` is set for symmetric or triangular matrices. `lengths` is not used.
        """
        return {name: pack(array) if self.half else array}

    def restored(self, name: str, saved: Arrays, lengths: Lengths) -> Any:
        """Return the array that was `saved` under this name, or raise if it cannot be right."""
        array: Any = saved[name].astype(self.dtype, casting="safe")
        shape = self.shape(lengths)
        if self.kind == "count" and (array < 0).any():
            raise ValueError("a count is negative")
        if self.half:
            array = unpack(array, shape[-1], mirror=self.half == "symmetric")
        return array.reshape(shape)


@dataclass(frozen=True)
class Sparse:
    """The declaration of a table of `Counts`, with the same operations as `Dense`."""

    columns: str | None
    buckets: int | None
    optional = bookkeeping = False
    kind = "count"

    @property
    def axes(self) -> tuple[str, str | None]:
        """The axes of the result of `differences`."""
        return CLASS, self.columns

    def _width(self, lengths: Lengths) -> int:
        return lengths[self.columns] if self.columns else 1

    def empty(self, lengths: Lengths) -> Counts:
        return Counts()

    def bytes_needed(self, counts: Counts, lengths: Lengths) -> int:
        """Return the present size of the counts, which does not depend on `lengths`."""
        return counts.nbytes

    def copy(self, counts: Counts) -> Counts:
        """Return the same counts, which can be shared because they never change."""
        return counts

    def reindexed(self, counts: Counts, lengths: Lengths, indices: Indices) -> Counts:
        """Return the counts with their classes and columns moved as `indices` says.

        `lengths` has the axes' lengths before the change.
        """
        columns, classes = (
            destinations(indices[axis], lengths[axis]) if axis and axis in indices else None
            for axis in (self.columns, CLASS)
        )
        return counts.moved(columns, classes) if len(counts) else counts

    def used(self, counts: Counts, axis: str, lengths: Lengths) -> Flags | None:
        """Return whether each column has any count, or None if `axis` is not the column axis."""
        if axis != self.columns:
            return None
        return np.bincount(counts.columns, minlength=lengths[axis]) > 0

    def plus(self, counts: Counts, other: Counts) -> Counts:
        return counts + other

    def minus(self, counts: Counts, other: Counts, slack: float) -> Counts:
        """Return `counts` less `other`, or raise `DataError` if any is negative beyond `slack`."""
        return counts.without(other, slack)

    def times(self, counts: Counts, factor: float) -> Counts:
        return counts * factor

    def differences(self, counts: Counts, other: Counts, scale: object, lengths: Lengths) -> Floats:
        """Return the largest difference in each class and column, over the largest count."""
        excess = counts + other * -1.0
        largest = max(counts.weights.max(initial=0), other.weights.max(initial=0)) or 1
        sizes = np.zeros((lengths[CLASS], self._width(lengths)))
        np.maximum.at(sizes, (excess.classes, excess.columns), np.abs(excess.weights) / largest)
        return sizes

    def saved(self, name: str, counts: Counts, lengths: Lengths) -> Arrays:
        """Return the counts as arrays. Buckets are saved as steps, which fit a smaller type."""
        arrays: Arrays = {
            "sizes": np.bincount(counts.columns, minlength=self._width(lengths)),
            "steps": np.diff(counts.buckets, prepend=0).view(np.uint64),
            "classes": counts.classes,
            "weights": counts.weights,
        }
        return nest(name, {part: narrowest(array) for part, array in arrays.items()})

    def restored(self, name: str, saved: Arrays, lengths: Lengths) -> Counts:
        """Rebuild the counts from the arrays that were `saved` under `name`.

        Raises `ValueError` if they are inconsistent, and `KeyError` if one is absent.
        """
        weights = saved[f"{name}.weights"].astype(np.float64).reshape(-1)
        sizes = saved[f"{name}.sizes"].astype(np.int64).reshape(self._width(lengths))
        buckets = saved[f"{name}.steps"].astype(np.int64).reshape(len(weights)).cumsum()
        classes = saved[f"{name}.classes"].astype(np.uint16, casting="safe").reshape(len(weights))
        if sizes.sum() != len(weights) or (sizes > len(weights)).any():
            raise ValueError("the columns' sizes do not fit the counts")
        columns = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        same, higher = buckets[1:] == buckets[:-1], buckets[1:] > buckets[:-1]
        rising = (columns[1:] > columns[:-1]) | higher | (same & (classes[1:] > classes[:-1]))
        outside = self.buckets and ((buckets < 0) | (buckets >= self.buckets)).any()
        if outside or not rising.all() or (classes >= lengths[CLASS]).any() or (weights <= 0).any():
            raise ValueError("the counts are out of order, out of range or not positive")
        return Counts(columns, buckets, classes, weights)
