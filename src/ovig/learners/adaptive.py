"""Experts with memories from one row to all rows, blended by recent loss: `--model adaptive`."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints, State, nest, unnest
from ovig.kernels.blend import DOUBT, blend
from ovig.kernels.threads import slices
from ovig.learners.base import Learner
from ovig.learners.lasting import Lasting
from ovig.learners.recent import Recent, RecentCounts, RecentMeans
from ovig.tables.columns import Columns
from ovig.tables.table import Table

# The model starts as a cautious Gaussian model. Every other expert has to earn its trust.
_START = np.zeros(Lasting.experts + RecentMeans.experts + RecentCounts.experts)
_START[0] = 0.8

# Bounds the experts' scores that are held at once.
_BLOCK_CELLS = 2**20
_NO_CLASSES, _NO_WEIGHTS = np.zeros(0, np.int64), np.zeros(0)


class AdaptiveLearner(Learner):
    """Every row that it is asked about is answered as if it came next in the stream."""

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        """There is nothing to tune."""

    mixed = True
    sparse = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.parts: dict[str, Lasting | Recent] = {
            "lasting": Lasting(),
            "means": RecentMeans(),
            "counts": RecentCounts(),
        }
        self.trust = _START.copy()
        """The coefficient of each expert's scores, in the order of `parts`."""
        self._doubt = DOUBT * np.eye(len(_START))
        self._classes = 0

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        return sum(part.bytes_needed(classes, columns) for part in self.parts.values())

    def arrange_classes(self, source: Ints) -> None:
        for part in self.parts.values():
            part.arrange_classes(source)
        self._classes = len(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        for part in self.parts.values():
            part.arrange_columns(columns, numbers, strings)
        self.columns = columns

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        for block, rows in self._blocks(table):
            self._follow(block, classes[rows], weights[rows])

    def scores(self, table: Table) -> Floats:
        return self.test_then_train(table, _NO_CLASSES, _NO_WEIGHTS)

    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        scores = np.empty((len(table), self._classes))
        for block, rows in self._blocks(table):
            scores[rows] = self._follow(block, classes[rows], weights[rows])
        return scores

    def _blocks(self, table: Table) -> Iterable[tuple[Table, slice]]:
        size = max(1, _BLOCK_CELLS // (len(_START) * self._classes))
        if len(table) <= size:
            return [(table, slice(None))]
        return ((table[rows], rows) for rows in slices(len(table), size))

    def _follow(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        each = [part.follow(table, classes, weights, self._classes) for part in self.parts.values()]
        evidence = np.concatenate(each, axis=1)
        return blend(evidence, classes, weights, _START, self.trust, self._doubt)

    def state(self) -> State:
        state: State = {"trust": self.trust, "doubt": self._doubt}
        for name, part in self.parts.items():
            state |= nest(name, part.state())
        return state

    def restore(self, state: State) -> None:
        self.trust[:], self._doubt[:] = state["trust"], state["doubt"]
        for name, part in self.parts.items():
            part.restore(unnest(name, state))

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        # The kernels that answer also learn, so they cannot take joblib's read-only arrays.
        self.__dict__ = copy.deepcopy(attributes)
