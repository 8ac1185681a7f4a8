"""The adaptive model's expert that never forgets: the Gaussian model."""

import copy
import math

import numpy as np

from ovig.arrays import Floats, Ints, State, nest, unnest
from ovig.learners.covariances import overall_spread
from ovig.learners.gaussian import GaussianLearner
from ovig.tables.columns import Columns
from ovig.tables.table import Table

# Learning needs solves, which are slow on wide rows. So they are at least D³ / this rows apart, or
# come when the rows have doubled.
_WORK_A_ROW = 2**17


class Lasting:
    """Answers from a copy that lags as `Solved` does, but is saved.

    The blend learns from these answers, so they must be the same after a save and a load.
    """

    experts = 1

    def __init__(self) -> None:
        self._live = GaussianLearner(GaussianLearner.Settings())
        self._lagging = copy.deepcopy(self._live)
        self._rows = self._due = self._earliest = 0

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        return 2 * self._live.bytes_needed(classes, columns)

    def arrange_classes(self, source: Ints) -> None:
        self._live.arrange_classes(source)
        self._lagging.arrange_classes(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self._live.arrange_columns(columns, numbers, strings)
        self._lagging.arrange_columns(columns, numbers, strings)

    def follow(self, table: Table, classes: Ints, weights: Floats, count: int) -> Floats:
        """As `Recent.follow`."""
        if not len(classes):
            return self._scores(table)[:, None]
        scores = np.full((len(table), 1, count), -np.inf)
        start = 0
        while start < len(table):
            ahead = classes[start : start + max(1, self._due - self._rows)]
            new = np.flatnonzero(self._live.counts[ahead] == 0)
            rows = slice(start, start + (int(new[0]) + 1 if len(new) else len(ahead)))
            block = table if rows == slice(0, len(table)) else table[rows]
            if self._rows:
                scores[rows, 0] = self._scores(block)
            self._live.learn(block, classes[rows], weights[rows])
            self._rows += len(block)
            if len(new):
                self._due = self._earliest
            if self._rows >= self._due:
                self._catch_up()
            start = rows.stop
        return scores

    def _scores(self, table: Table) -> Floats:
        """A class that the copy has not met ties with its favourite: the other experts decide."""
        scores = self._lagging.scores(table)
        unmet = (self._live.counts > 0) & (self._lagging.counts == 0)
        if unmet.any():
            scores[:, unmet] = scores.max(axis=1, keepdims=True)
        return scores

    def _catch_up(self) -> None:
        self._lagging = copy.deepcopy(self._live)
        width = len(overall_spread(self._live.numbers.moments).used)
        self._earliest = self._rows + min(self._rows, width**3 // _WORK_A_ROW)
        self._due = max(self._earliest, self._rows + math.ceil(self._live.lag * self._rows))

    def state(self) -> State:
        clock = {"clock": np.array([self._rows, self._due, self._earliest])}
        return clock | nest("live", self._live.state()) | nest("lagging", self._lagging.state())

    def restore(self, state: State) -> None:
        self._rows, self._due, self._earliest = map(int, state["clock"])
        self._live.restore(unnest("live", state))
        self._lagging.restore(unnest("lagging", state))
