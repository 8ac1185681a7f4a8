"""The model `adaptive`: follows a stream that drifts; any table."""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.expert_weights import INITIAL_VARIANCE, blend_experts
from ovig.kernels.threads import slices
from ovig.recipes.drift.lasting import Lasting
from ovig.recipes.drift.recent import RecentCounts, RecentMeans
from ovig.recipes.recipe import LearnerRecipe
from ovig.sums.base import Memory
from ovig.sums.fields import dense
from ovig.tables.table import Rows, Table

# The model starts as a cautious Gaussian model. Every other expert has to earn its trust.
_START = np.zeros(Lasting.experts + RecentMeans.experts + RecentCounts.experts)
_START[0] = 0.8

# Bounds the experts' scores that are held at once.
_BLOCK_CELLS = 2**20
_NO_CLASSES, _NO_WEIGHTS = np.zeros(0, np.int64), np.zeros(0)


class Experts(Memory):
    """Experts with memories from one row to all rows, blended by their recent loss.

    Every row that it is asked about is answered as if it came next in the stream.
    """

    trust: Floats = dense(len(_START))
    """The coefficient of each expert's scores, in the order of the parts."""
    doubt: Floats = dense(len(_START), len(_START))

    def __init__(self) -> None:
        super().__init__(lasting=Lasting(), means=RecentMeans(), counts=RecentCounts())
        self.trust, self.doubt = _START.copy(), INITIAL_VARIANCE * np.eye(len(_START))

    def learn(self, rows: Rows) -> None:
        for block in rows.blocks(self._block_rows()):
            self._follow(block)

    def scores(self, table: Table) -> Floats:
        return self.test_then_train(Rows(table, _NO_CLASSES, _NO_WEIGHTS))

    def test_then_train(self, rows: Rows) -> Floats:
        (table, classes, weights), size = rows[:3], self._block_rows()
        if len(table) <= size:
            return self._follow(rows)
        blocks = (Rows(table[at], classes[at], weights[at]) for at in slices(len(table), size))
        return np.concatenate([*map(self._follow, blocks)])

    def _block_rows(self) -> int:
        return max(1, _BLOCK_CELLS // (len(_START) * self.layout.classes))

    def _follow(self, rows: Rows) -> Floats:
        evidence = np.concatenate([part.follow(rows) for part in self.parts.values()], axis=1)
        return blend_experts(evidence, rows.classes, rows.weights, _START, self.trust, self.doubt)


class Adaptive(LearnerRecipe):
    """There is nothing to tune."""

    name = "adaptive"
    takes_sparse = True

    def sums(self) -> Experts:
        return Experts()
