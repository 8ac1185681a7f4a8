"""Weighted counts of rows: sparse tables of them (eq. 8), and how any count is subtracted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Flags, Floats, Ints, runs, sum_by
from ovig.errors import DataError
from ovig.kernels.count_loops import Entries, merge_counts

_Keys: TypeAlias = NDArray[np.integer[Any]]

# Fractional weights summed in two orders differ by about this share of their sum.
_ROUNDING = 1e-11


def never_learned(leftover: str) -> DataError:
    """Return the error for a subtraction that leaves something impossible, which is named."""
    return DataError(f"these rows were never all learned: taking them out leaves {leftover}")


def remaining(held: Floats, taken: Floats, slack: float | Floats = 0) -> Floats:
    """Return the counts `held - taken`, exactly zero where the last row has gone.

    `slack` is the rounding error that earlier subtractions may have left in `held`. Raises
    `DataError` if a count would be negative.
    """
    left = held - taken
    # However heavy the rows that leave, half a row is more than their rounding.
    rounding = np.minimum(_ROUNDING * taken, 0.5) + slack
    left = np.where((taken > 0) & (np.abs(left) <= rounding), 0, left)
    if (left < 0).any():
        raise never_learned("a negative count")
    return left


@dataclass(frozen=True, slots=True)
class Counts:
    """An immutable sparse table of weights, by column, bucket and class.

    The four arrays have an entry for each key that has a weight, and are sorted by the first three.
    The operators return new tables, and indexing selects entries.
    """

    columns: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    buckets: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    classes: NDArray[np.uint16] = field(default_factory=lambda: np.zeros(0, np.uint16))
    weights: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, columns: _Keys | int, buckets: Ints, classes: _Keys, weights: Floats) -> "Counts":
        """Build a table from entries in any order, adding up those with the same key.

        The arguments are broadcast together.
        """
        if not buckets.size:
            return cls()
        if buckets.min() < 0 or buckets.max() >= 2**22:
            # Such buckets might not fit in one integer with the other keys, but their ranks do.
            distinct, ranks = np.unique(buckets, return_inverse=True)
            ranked = cls._summed(columns, ranks.reshape(buckets.shape), classes, weights)
            return cls(ranked.columns, distinct[ranked.buckets], ranked.classes, ranked.weights)
        return cls._summed(columns, buckets, classes, weights)

    @classmethod
    def _summed(
        cls, columns: _Keys | int, buckets: Ints, classes: _Keys, weights: Floats
    ) -> "Counts":
        """Build a table from unsorted entries with small buckets, adding up those with one key.

        It sorts one integer that holds the column, bucket and class, which is several times as fast
        as sorting by three keys.
        """
        class_bits, bucket_bits = (int(keys.max()).bit_length() for keys in (classes, buckets))
        keys = (((np.asarray(columns, np.int64) << bucket_bits) + buckets) << class_bits) + classes
        unweighted = (weights == 1).all()
        keys, weights = keys.reshape(-1), np.broadcast_to(weights, keys.shape)
        if keys.max() <= 4 * len(keys):
            totals = np.bincount(keys, None if unweighted else weights.reshape(-1))
            keys = np.flatnonzero(totals)
            totals = totals[keys]
        elif unweighted:
            keys, totals = np.unique(keys, return_counts=True)
        else:
            keys, places = np.unique(keys, return_inverse=True)
            totals = np.bincount(places, weights.reshape(-1))
        return cls(
            (keys >> (class_bits + bucket_bits)).astype(np.int32),
            (keys >> class_bits) & (2**bucket_bits - 1),
            (keys & (2**class_bits - 1)).astype(np.uint16),
            totals.astype(np.float64),
        )

    @property
    def entries(self) -> Entries:
        """The four arrays, as the kernels take them."""
        return self.columns, self.buckets, self.classes, self.weights

    @property
    def nbytes(self) -> int:
        """The number of bytes that the arrays take."""
        return 22 * len(self)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: slice | Flags | Ints) -> "Counts":
        keys = self.columns[chosen], self.buckets[chosen], self.classes[chosen]
        return Counts(*keys, self.weights[chosen])

    def by_column(self, width: int) -> list["Counts"]:
        """Return the counts of each of `width` columns."""
        ends = np.searchsorted(self.columns, np.arange(width + 1, dtype=np.int32)).tolist()
        return [self[ends[j] : ends[j + 1]] for j in range(width)]

    def by_name(self, names: Sequence[str]) -> dict[str, "Counts"]:
        """Return the counts of each column under its name, given the names of all the columns."""
        return dict(zip(names, self.by_column(len(names)), strict=True))

    def by_bucket(self) -> tuple[Ints, Floats]:
        """Return the sorted buckets of one column's counts, and the total weight of each."""
        buckets, places = runs(self.buckets)
        return buckets, sum_by(places, self.weights)

    def by_class(self, classes: int) -> Floats:
        """Return the total weight of each of so many `classes`."""
        return sum_by(self.classes, self.weights, classes)

    def has(self, column: int, bucket: int) -> bool:
        """Return whether any class has weight in this bucket of this column."""
        return bool(((self.columns == column) & (self.buckets == bucket)).any())

    def check_within(self, totals: Floats, slack: float) -> None:
        """Raise `DataError` if a column has more weight in some class than the class's total.

        `totals` is the weight of each class, and `slack` is the rounding error that it may have.
        """
        size = (int(self.columns.max(initial=0)) + 1) * len(totals)
        places = self.columns.astype(np.int64) * len(totals) + self.classes
        remaining(totals, sum_by(places, self.weights, size).reshape(-1, len(totals)), slack)

    def __add__(self, other: "Counts") -> "Counts":
        if not (len(self) and len(other)):
            return self if len(self) else other
        return Counts(*merge_counts(self.entries, other.entries))

    def without(self, other: "Counts", slack: float) -> "Counts":
        """Return these counts less those of `other`, dropping each entry that reaches zero.

        `slack` is the rounding error that the counts may have. Raises `DataError` if a count would
        be negative.
        """
        if not len(other):
            return self
        # Merging with zeros lines up each side's weights with the keys of both.
        ours, theirs = self + other._zeroed(), self._zeroed() + other
        left = remaining(ours.weights, theirs.weights, slack)
        return replace(ours, weights=left)[left > 0]

    def _zeroed(self) -> "Counts":
        """Return the same keys with weights of zero."""
        return replace(self, weights=np.zeros(len(self)))

    def __mul__(self, factor: float) -> "Counts":
        scaled = replace(self, weights=self.weights * factor)
        return scaled if scaled.weights.all() else scaled[scaled.weights > 0]

    def moved(self, columns: Ints | None, classes: Ints | None) -> "Counts":
        """Return the counts with column j renumbered to `columns[j]`, and class k to `classes[k]`.

        A new number of -1 drops the entries, and None leaves that axis as it is.
        """
        to_column = self.columns if columns is None else columns[self.columns]
        to_class = self.classes if classes is None else classes[self.classes]
        moved = Counts(
            to_column.astype(np.int32), self.buckets, to_class.astype(np.uint16), self.weights
        )
        places = [to for to in (columns, classes) if to is not None]
        if any((to < 0).any() for to in places):
            moved = moved[(to_column >= 0) & (to_class >= 0)]
        in_order = all((np.diff(to[to >= 0]) > 0).all() for to in places)
        return moved if in_order else Counts.of(*moved.entries)
