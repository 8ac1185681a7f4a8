"""The weight of each (bucket, class) pair, where most buckets meet few of the classes."""

from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints, Keys, destinations
from ovig.kernels.pairs import merged
from ovig.statistics.counts import Counts

# Enough for `limits.MAX_CLASSES`.
_CLASS_BITS = 16


class Tally(NamedTuple):
    """Pairs and their weights, in rising order."""

    buckets: Ints
    classes: Ints
    weights: Floats

    def held(self) -> "Tally":
        """A copy without the pairs whose weight has decayed all the way to zero."""
        some = self.weights > 0
        return Tally._make(array[some] for array in self)


def pair_keys(buckets: Ints, classes: Ints) -> Keys:
    return ((buckets << _CLASS_BITS) + classes).view(np.uint64)


class PairCounts:
    """A key holds a bucket and a class, so that only the pairs that have met take memory."""

    def __init__(self) -> None:
        self._counts = Counts(1)

    def __len__(self) -> int:
        return len(self._counts.keys)

    def copy(self) -> "PairCounts":
        twin = PairCounts()
        twin._counts.keys, twin._counts.weights = self._counts.keys, self._counts.weights.copy()
        return twin

    def tally(self) -> Tally:
        """Its weights are a view of the counts."""
        keys = self._counts.keys.view(np.int64)
        return Tally(keys >> _CLASS_BITS, keys & (2**_CLASS_BITS - 1), self._counts.weights[:, 0])

    def learn(self, keys: Keys, weights: Floats) -> None:
        """Add to distinct, rising `pair_keys`. It costs a pass over all the counts."""
        counts = self._counts
        counts.keys, sums = merged(counts.keys, counts.weights.reshape(-1), keys, weights)
        counts.weights = sums.reshape(-1, 1)

    def add(self, other: "PairCounts") -> None:
        self.learn(other._counts.keys, other._counts.weights.reshape(-1))

    def subtract(self, other: "PairCounts") -> None:
        self._counts.subtract(other._counts)

    def scale(self, factor: float) -> None:
        self._counts.scale(factor)

    def arrange_classes(self, source: Ints, before: int) -> None:
        """Class i was class `source[i]` of `before` classes, or is new at -1."""
        buckets, classes, weights = self.tally()
        classes = destinations(source, before)[classes]
        kept = np.flatnonzero((classes >= 0) & (weights > 0))
        keys = pair_keys(buckets[kept], classes[kept])
        order = np.argsort(keys, kind="stable")
        self._counts.keys, self._counts.weights = keys[order], weights[kept[order], None]

    def restore(self, tally: Tally) -> None:
        """Take back a tally; one that is out of order or not positive raises `ValueError`."""
        keys = pair_keys(tally.buckets.astype(np.int64), tally.classes.astype(np.int64))
        weights = tally.weights.astype(np.float64)
        self._counts.restore({"keys": keys, "cells": np.arange(len(keys)), "weights": weights})
