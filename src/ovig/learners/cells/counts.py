"""The weight of each class in each bucket of cells."""

from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints, Keys, State, sum_by
from ovig.kernels.threads import slices
from ovig.learners.cells.grids import BUCKETS, GRIDS, Grids
from ovig.learners.projected import SETTLING, Waiting
from ovig.statistics.pairs import PairCounts, Tally, pair_keys
from ovig.tables.columns import Columns
from ovig.tables.table import Table

# New keys cost a pass over all the counts, so this many rows share one.
_MOST_WAITING = 8192


class CellCounts:
    """A part of a `Solved` learner. However many rows come, it has `BUCKETS` counts a class."""

    def __init__(self) -> None:
        self.grids = Grids(Columns())
        self._classes = 0
        self._counts = PairCounts()
        self._waiting = Waiting()

    @staticmethod
    def bytes_needed(classes: int, columns: Columns) -> int:
        """For a few hundred rows of each class."""
        return 16 * 256 * GRIDS * classes

    def _settled(self) -> PairCounts:
        with SETTLING:
            if self._waiting.rows:
                rows, classes, weights = self._waiting.take()
                keys = pair_keys(self.grids.buckets(rows), classes[:, None])
                self._counts.learn(*_sum_repeats(keys, weights))
        return self._counts

    def tally(self) -> Tally:
        """The pairs that have met."""
        return self._settled().tally()

    def arrange_classes(self, source: Ints) -> None:
        self._settled().arrange_classes(source, self._classes)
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
        self._counts.add(other._settled())

    def subtract(self, other: "CellCounts") -> None:
        self._settled().subtract(other._settled())

    def scale(self, factor: float) -> None:
        self._settled().scale(factor)

    def state(self) -> State:
        """Each array has the narrowest type that holds it exactly."""
        buckets, classes, weights = self.tally().held()
        sizes = np.bincount(buckets, minlength=BUCKETS)
        arrays = {"sizes": sizes, "classes": classes, "weights": weights}
        return {name: _narrowest(array) for name, array in arrays.items()}

    def restore(self, state: State) -> None:
        """Take back a `state`; one that cannot be right raises `ValueError`."""
        sizes, classes = (state[name].astype(np.int64) for name in ("sizes", "classes"))
        wrong_sizes = sizes.sum() != len(classes) or (sizes > self._classes).any()
        if wrong_sizes or ((classes < 0) | (classes >= self._classes)).any():
            raise ValueError("a cell's counts do not fit the classes")
        self._counts.restore(Tally(np.repeat(np.arange(BUCKETS), sizes), classes, state["weights"]))
        self._waiting = Waiting()

    def __getstate__(self) -> dict[str, Any]:
        self._settled()
        return self.__dict__


def _sum_repeats(keys: Keys, weights: Floats) -> tuple[Keys, Floats]:
    """Each distinct key of (rows, GRIDS) once, with the total weight of its rows."""
    if (weights == 1).all():  # Sorting is several times as fast without the order.
        distinct, counts = np.unique(keys, return_counts=True)
        return distinct, counts.astype(np.float64)
    distinct, places = np.unique(keys.reshape(-1), return_inverse=True)
    return distinct, sum_by(places, np.repeat(weights, GRIDS))


def _narrowest(array: Any) -> Any:
    most = array.max(initial=0)
    if most >= 2**32 or (array % 1).any():
        return array
    return array.astype(np.min_scalar_type(int(most)))
