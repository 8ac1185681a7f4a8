"""Online naive Bayes for Gaussians (eqs 4-7)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ovig.arrays import Floats, Ints, State
from ovig.kernels.naive_bayes import gaussian_scores
from ovig.learners.base import Additive
from ovig.learners.settings import number
from ovig.statistics.moments import Moments
from ovig.tables.columns import Columns
from ovig.tables.table import Table


class ONBGLearner(Additive):
    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        initial_variance: float = 1.0
        """The variance of a class with one row, where eq. 7 starts. After t rows, 1/t of it is
        left. The paper does not give it; with 1, the errors agree with its Table 2."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._start = number("initial_variance", settings.initial_variance, 1e-100, 1e100)
        self.moments = Moments(diagonal=True, floor=self._start)

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        # The moments are six arrays of this shape, and scoring makes one more.
        return 7 * 8 * classes * len(columns.numbers)

    def arrange_classes(self, source: Ints) -> None:
        self.moments.arrange_classes(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self.columns = columns
        self.moments.arrange_columns(numbers)

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        self.moments.learn(table.dense(), classes, weights)

    def scores(self, table: Table) -> Floats:
        # The kernel can also learn, so it refuses joblib's read-only arrays.
        sums = (np.require(array, requirements="W") for array in self._sums())
        nothing = np.empty(0, np.int64), np.empty(0)
        return gaussian_scores(table.dense(), *nothing, self._start, *sums)

    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        return gaussian_scores(table.dense(), classes, weights, self._start, *self._sums())

    def _sums(self) -> tuple[Floats, ...]:
        held = self.moments
        return held.count, held.present, held.mean, held.scatter, held.prints

    def add(self, other: Self) -> None:
        self.moments.add(other.moments)

    def subtract(self, other: Self) -> None:
        self.moments.subtract(other.moments)

    def scale(self, factor: float) -> None:
        self.moments.scale(factor)

    def state(self) -> State:
        return self.moments.state()

    def restore(self, state: State) -> None:
        self.moments.restore(state)
