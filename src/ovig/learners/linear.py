"""What the four linear baselines share: one weight vector a class, no bias and no scaling.

LIBOL is told the classes beforehand; a stream is not. So only classes that have had a row count.
While there are at most two, the binary rule applies. From the third on, the multiclass rule does,
and each newcomer starts from zero weights. Declaring a class changes nothing.
"""

from typing import Any, ClassVar

import numpy as np

from ovig.arrays import Floats, Ints, State, pick
from ovig.kernels import linear as kernels
from ovig.learners.base import Learner
from ovig.tables.columns import Columns
from ovig.tables.table import Table


class LinearLearner(Learner):
    """Its scores are margins: they rank the classes, but are not calibrated."""

    sparse = True

    rule: ClassVar[int]
    second_order: ClassVar[bool] = False
    """Whether it keeps Σ, one covariance of the weights for all classes."""

    def __init__(self, settings: Any, *constants: float) -> None:
        super().__init__(settings)
        self._constants = np.array(constants, np.float64)
        self.counts = np.zeros(0)
        self.coefficients = np.zeros((0, 0))
        """(columns, classes)"""
        self.covariance = np.zeros((0, 0))

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        width = len(columns.numbers)
        return 8 * width * (classes + (width if self.second_order else 0))

    def arrange_classes(self, source: Ints) -> None:
        self.counts = pick(self.counts, source, 0)
        self.coefficients = pick(self.coefficients, source, 1)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self.columns = columns
        self.coefficients = pick(self.coefficients, numbers, 0)
        if self.second_order:
            self.covariance = pick(self.covariance, numbers, 0, 1)
            new = np.flatnonzero(numbers < 0)
            self.covariance[new, new] = 1

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        self._run(table, classes, weights, np.empty((0, 0)))

    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        scores = np.empty((len(table), len(self.counts)))
        self._run(table, classes, weights, scores)
        return scores

    def _run(self, table: Table, classes: Ints, weights: Floats, scores: Floats) -> None:
        rows = table.numbers
        dense = isinstance(rows, np.ndarray)
        if dense:
            width = rows.shape[1]
            layout = (rows.reshape(-1), np.arange(width), np.arange(len(rows) + 1) * width)
        else:
            layout = (rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64))
        kernels.test_then_train(
            self.rule,
            self._constants,
            *layout,
            dense,
            classes,
            weights,
            self.counts,
            self.coefficients,
            self.covariance,
            scores,
        )

    def scores(self, table: Table) -> Floats:
        return np.where(self.counts > 0, table.numbers @ self.coefficients, -np.inf)

    def state(self) -> State:
        return {
            "counts": self.counts,
            "coefficients": self.coefficients,
            "covariance": self.covariance,
        }

    def restore(self, state: State) -> None:
        for name, empty in self.state().items():
            setattr(self, name, state[name].reshape(empty.shape))
