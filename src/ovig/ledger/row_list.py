"""A list of rows by their keys, or of a sample of them. It is itself a sum over the rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ovig.arrays import Flags, Floats, Ints, find, pick
from ovig.kernels.row_screening import KEY_BITS

Entries: TypeAlias = tuple[Ints, Floats]
"""Distinct, rising keys, and the weight of the rows that have each."""

UNLISTED = KEY_BITS + 1
"""The level at which no row is listed."""

# Weights that were summed in two orders differ by about this share of their sum.
_ROUNDING = 1e-9
_MOST_PARTS = 64


class RowList:
    """The keys of some rows, with their weights. An instance never changes.

    At `level` 0 every row is listed. Each further level lists only the lower half of the keys that
    the one before did. Keys are hashes, so that is a random sample, but one that any other list of
    the same rows shares.
    """

    def __init__(
        self,
        parts: Sequence[tuple[Ints, Floats | None]] = (),
        level: int = 0,
        weight: float | None = 0.0,
        fingerprint: int | None = 0,
    ) -> None:
        self._parts = tuple(parts)
        """Keys in any order, with their weights, or None for ones. Sorting waits until needed."""
        self.level, self._weight, self._fingerprint = level, weight, fingerprint
        self.most_keys = sum(len(keys) for keys, _ in parts)
        """At least the number of distinct keys, and known without sorting them."""

    @property
    def limit(self) -> int:
        """A row is listed if its key is below this."""
        return 1 << KEY_BITS >> self.level

    @property
    def weight(self) -> float | None:
        """The weight of all the rows, listed or not, if it is known."""
        return self._weight if self.level else self._totals[0]

    @property
    def fingerprint(self) -> int | None:
        """The sum of all the rows' keys, which their order cannot change, if it is known."""
        return self._fingerprint if self.level else self._totals[1]

    @cached_property
    def _totals(self) -> tuple[float, int]:
        return _totals(*self.entries)

    @cached_property
    def entries(self) -> Entries:
        """The listed rows."""
        ones = [keys for keys, weights in self._parts if weights is None]
        parts = [(keys, weights) for keys, weights in self._parts if weights is not None]
        if ones or not parts:
            keys, counts = np.unique(
                np.concatenate([np.zeros(0, np.int64), *ones]), return_counts=True
            )
            if not parts:
                return self._keep(keys, counts.astype(np.float64))
            parts.append((keys, counts.astype(np.float64)))
        keys, weights = (np.concatenate(each) for each in zip(*parts, strict=True))
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return self._keep(keys[starts], np.add.reduceat(weights[order], starts))

    def _keep(self, keys: Ints, weights: Floats) -> Entries:
        """Let the sorted entries replace the parts, which say the same in more memory."""
        self._parts, self.most_keys = ((keys, weights),), len(keys)
        return keys, weights

    def with_rows(self, keys: Ints, weights: Floats) -> "RowList":
        """Return the list with these rows too."""
        kept = None if (weights == 1).all() else weights.copy()
        if not self.level:
            return self.joined(RowList([(keys, kept)]))
        listed = np.flatnonzero(keys < self.limit)
        part = keys[listed], None if kept is None else kept[listed]
        return self.joined(RowList([part], self.level, *_totals(keys, kept)))

    def joined(self, other: "RowList") -> "RowList":
        """Return the list of the rows of both, at the higher of their levels."""
        level = max(self.level, other.level)
        one, other = self.sampled(level), other.sampled(level)
        parts = (one.entries,) if len(one._parts) > _MOST_PARTS else one._parts
        weight = fingerprint = None
        if level and one.weight is not None and other.weight is not None:
            weight = one.weight + other.weight
        if level and one.fingerprint is not None and other.fingerprint is not None:
            fingerprint = (one.fingerprint + other.fingerprint) % 2**64
        return RowList(parts + other._parts, level, weight, fingerprint)

    def sampled(self, level: int) -> "RowList":
        """Return the list at a level that is at least `level`."""
        if level <= self.level:
            return self
        keys, weights = self.entries
        end = np.searchsorted(keys, 2**KEY_BITS >> level)
        return RowList(
            [(keys[:end].copy(), weights[:end].copy())], level, self.weight, self.fingerprint
        )

    def within(self, most: int) -> "RowList":
        """Return the list at the lowest level at which it has at most `most` keys."""
        keys = self.entries[0]
        return self if len(keys) <= most else self.sampled(UNLISTED - int(keys[most]).bit_length())

    def unlisted(self) -> "RowList":
        """Return the same rows as a bare weight, for when their keys no longer mean anything."""
        return RowList((), UNLISTED, self.weight, None)

    def without_fingerprint(self, weight: float | None) -> "RowList":
        """Return the sample with this `weight` and no fingerprint, after unknown rows have left."""
        return RowList(self._parts, self.level, weight, None)

    def weights_of(self, keys: Ints) -> Floats:
        """Return the weight that is listed under each key."""
        own, weights = self.entries
        return pick(weights, find(own, keys), 0)

    def without(self, keys: Ints, weights: Floats) -> "tuple[RowList, Floats]":
        """Take out as much of these distinct rows as is listed. Also return what is still owed."""
        own, held = self.entries
        places = find(own, keys)
        there = places >= 0
        left, owed = held.copy(), weights.copy()
        both = left[places[there]], weights[there]
        apart = np.where(is_same_weight(*both), 0, both[0] - both[1])
        left[places[there]], owed[there] = np.maximum(apart, 0), np.maximum(-apart, 0)
        return RowList([(own[left > 0], left[left > 0])], self.level, self._weight, None), owed


def is_same_weight(one: Floats | float, other: Floats | float) -> Flags:
    """Return whether weights differ only by rounding, and never by as much as a whole row."""
    return np.asarray(np.abs(one - other) <= np.minimum(_ROUNDING * np.abs(one), 0.5))


def _totals(keys: Ints, weights: Floats | None) -> tuple[float, int]:
    """Return the rows' weight and fingerprint, in which a weight counts to three decimals."""
    if weights is None:
        return float(len(keys)), int(keys.sum()) * 1000 % 2**64
    thousandths = np.rint(np.minimum(weights, 1e15) * 1000).astype(np.int64)
    return float(weights.sum()), int((keys * thousandths).sum()) % 2**64
