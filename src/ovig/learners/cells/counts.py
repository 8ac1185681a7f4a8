"""The weight of each class in each bucket of cells."""

from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints, Keys, State
from ovig.kernels.cells import merged
from ovig.kernels.threads import slices
from ovig.learners.cells.grids import BUCKETS, GRIDS, Grids
from ovig.learners.projected import SETTLING, Waiting
from ovig.statistics.counts import Counts
from ovig.tables.columns import Columns
from ovig.tables.table import Table

# A key holds a bucket and a class, so that only the pairs that have met take memory.
_CLASS_BITS = 16
# New keys cost a pass over all the counts, so this many rows share one.
_MOST_WAITING = 8192


class CellCounts:
    """A part of a `Solved` learner. However many rows come, it has `BUCKETS` counts a class."""

    def __init__(self) -> None:
        self.grids = Grids(Columns())
        self._classes = 0
        self._counts = Counts(1)
        self._waiting = Waiting()

    @staticmethod
    def bytes_needed(classes: int, columns: Columns) -> int:
        """For a few hundred rows of each class."""
        return 16 * 256 * GRIDS * classes

    def _settled(self) -> Counts:
        with SETTLING:
            if self._waiting.rows:
                rows, classes, weights = self._waiting.take()
                keys = _keys(self.grids.buckets(rows), classes[:, None])
                keys, weights = _sum_repeats(keys, weights)
                self._add(keys.view(np.uint64), weights)
        return self._counts

    def _add(self, keys: Keys, weights: Floats) -> None:
        counts = self._counts
        counts.keys, sums = merged(counts.keys, counts.weights.reshape(-1), keys, weights)
        counts.weights = sums.reshape(-1, 1)

    def entries(self) -> tuple[Ints, Ints, Floats]:
        """The buckets, classes and weights of the pairs that have met, in rising order."""
        counts = self._settled()
        keys = counts.keys.view(np.int64)
        return keys >> _CLASS_BITS, keys & (2**_CLASS_BITS - 1), counts.weights[:, 0]

    def arrange_classes(self, source: Ints) -> None:
        moved = np.full(self._classes, -1)
        moved[source[source >= 0]] = np.flatnonzero(source >= 0)
        buckets, classes, weights = self.entries()
        kept = np.flatnonzero(moved[classes] >= 0)
        keys = _keys(buckets[kept], moved[classes[kept]]).view(np.uint64)
        order = np.argsort(keys, kind="stable")
        self._counts.keys, self._counts.weights = keys[order], weights[kept[order], None]
        self._classes = len(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self._settled()
        self.grids = Grids(columns)

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        if len(classes) > _MOST_WAITING:
            for rows in slices(len(classes), _MOST_WAITING):
                self.learn(table[rows], classes[rows], weights[rows])
            return
        self._waiting.add(table, classes, weights)
        if self._waiting.rows >= _MOST_WAITING:
            self._settled()

    def add(self, other: "CellCounts") -> None:
        theirs = other._settled()
        self._add(theirs.keys, theirs.weights.reshape(-1))

    def subtract(self, other: "CellCounts") -> None:
        self._settled().subtract(other._settled())

    def scale(self, factor: float) -> None:
        self._settled().scale(factor)

    def state(self) -> State:
        """Each array has the narrowest type that holds it exactly."""
        buckets, classes, weights = self.entries()
        # Decay can take a weight all the way to zero.
        held = weights > 0
        sizes = np.bincount(buckets[held], minlength=BUCKETS)
        arrays = {"sizes": sizes, "classes": classes[held], "weights": weights[held]}
        return {name: _narrowest(array) for name, array in arrays.items()}

    def restore(self, state: State) -> None:
        """Take back a `state`; one that cannot be right raises `ValueError`."""
        sizes, classes = (state[name].astype(np.int64) for name in ("sizes", "classes"))
        wrong_sizes = sizes.sum() != len(classes) or (sizes > self._classes).any()
        if wrong_sizes or ((classes < 0) | (classes >= self._classes)).any():
            raise ValueError("a cell's counts do not fit the classes")
        keys = _keys(np.repeat(np.arange(BUCKETS), sizes), classes).view(np.uint64)
        weights = state["weights"].astype(np.float64)
        self._counts.restore({"keys": keys, "cells": np.arange(len(keys)), "weights": weights})
        self._waiting = Waiting()

    def __getstate__(self) -> dict[str, Any]:
        self._settled()
        return self.__dict__


def _keys(buckets: Ints, classes: Ints) -> Ints:
    return (buckets << _CLASS_BITS) + classes


def _sum_repeats(keys: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """Each distinct key of (rows, GRIDS) once, with the total weight of its rows."""
    if (weights == 1).all():  # Sorting is several times as fast without the order.
        distinct, counts = np.unique(keys, return_counts=True)
        return distinct, counts.astype(np.float64)
    distinct, places = np.unique(keys.reshape(-1), return_inverse=True)
    return distinct, np.bincount(places, np.repeat(weights, GRIDS)).astype(np.float64)


def _narrowest(array: Any) -> Any:
    most = array.max(initial=0)
    if most >= 2**32 or (array % 1).any():
        return array
    return array.astype(np.min_scalar_type(int(most)))
