"""A half-life for any sum, so that old rows count for less."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ovig.arrays import Arrays, Floats, Ints
from ovig.sums.base import Memory, Sum
from ovig.sums.fields import CLASS, dense
from ovig.tables.table import Rows

Result = TypeVar("Result")

# The sums are scaled down this many times in a half-life.
_STEPS = 8
# A class with less than this share of the weight is emptied, long before its sums underflow.
_FORGOTTEN = 1e-30


class Fading(Memory):
    """Wraps a sum, `self["sums"]`, so that a row's weight halves with every `half_life` later rows.

    Scaling a sum takes time in proportion to its size, so it is done only at fixed row numbers, and
    the rows in between get rising weights instead. The ratios between weights are then exact, but
    all the weights may be up to 9% high until they are rescaled.
    """

    counts: Floats = dense(CLASS, kind="count")
    """The weight that each class has left, in the units of the sums."""
    unscaled_rows: Ints = dense(dtype=np.int64)
    """How many rows have been learned since the sums were last scaled."""

    def __init__(self, sums: Sum, half_life: float) -> None:
        super().__init__(sums=sums)
        self._half_life, self._period = half_life, math.ceil(half_life / _STEPS)

    def learn(self, rows: Rows) -> None:
        self.in_steps(rows, type(self["sums"]).learn)

    def in_steps(self, rows: Rows, learn: Callable[[Sum, Rows], Result]) -> list[Result]:
        """Learn the rows by calling `learn(sums, block)`, and return the result of each call.

        A block has the rows between one scaling and the next, with their weights raised.
        """
        start, results = 0, []
        while start < len(rows.classes):
            age = int(self.unscaled_rows)
            block = rows.part(slice(start, start + self._period - age))
            ages = np.arange(age + 1, age + len(block.classes) + 1)
            raised = block.weights * np.exp2(ages / self._half_life)
            results.append(learn(self["sums"], Rows(block.table, block.classes, raised)))
            self.counts += np.bincount(block.classes, raised, len(self.counts))
            self.unscaled_rows += len(ages)
            if ages[-1] == self._period:
                self.rescale()
                self._forget()
            start += len(ages)
        return results

    def rescale(self) -> None:
        """Scale the sums down, so that the newest row has exactly the weight that it was given."""
        excess = float(2 ** (self.unscaled_rows / self._half_life))
        self["sums"].scale(1 / excess)
        self.counts /= excess
        self.unscaled_rows *= 0

    def refresh(self) -> None:
        self.rescale()
        super().refresh()

    def _forget(self) -> None:
        """Empty the classes whose weight has faded to almost nothing."""
        forgotten = (self.counts > 0) & (self.counts < _FORGOTTEN * self.counts.sum())
        if forgotten.any():
            self.reindex(self.layout, {CLASS: np.where(forgotten, -1, np.arange(len(forgotten)))})

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        if not 0 <= self.unscaled_rows < self._period:
            raise ValueError("more rows are unscaled than the half-life allows")
