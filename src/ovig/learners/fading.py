"""A half-life for any additive learner."""

import copy
import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints, State, nest, pick, unnest
from ovig.errors import SettingError
from ovig.learners.base import Additive, Learner
from ovig.tables.columns import Columns
from ovig.tables.table import Table

# The sums are scaled down this many times in a half-life.
_STEPS = 8
# A class with less than this share of the weight is emptied, long before its sums underflow.
_FORGOTTEN = 1e-30


class Fading(Learner):
    """A row that is `half_life` rows old counts half as much as the newest.

    Scaling the sums costs as much as the model is large, so it is done at fixed row numbers, and
    the rows in between get rising weights instead. The ratios are then exact, but all weights are
    up to 9% too large against the priors. Row-at-a-time answers let that pass; `scores` does not.
    """

    def __init__(self, inner: Additive, half_life: Any) -> None:
        super().__init__(inner.settings)
        real = isinstance(half_life, Real) and not isinstance(half_life, bool)
        if not (real and 1 <= half_life <= 1e15):
            raise SettingError(
                f"half_life must be a number of rows from 1 to 1e15, or None, not {half_life!r}"
            )
        self.mixed, self.sparse = inner.mixed, inner.sparse
        self.counts = np.zeros(0)
        """The weight that each class has left, in the units of the sums."""
        self._inner, self._half_life = inner, float(half_life)
        self._period = math.ceil(half_life / _STEPS)
        self._unscaled_rows = 0
        self._scaled: Additive | None = None

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        return 2 * self._inner.bytes_needed(classes, columns)

    def arrange_classes(self, source: Ints) -> None:
        self._inner.arrange_classes(source)
        self.counts, self._scaled = pick(self.counts, source, 0), None

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        self._inner.arrange_columns(columns, numbers, strings)
        self.columns, self._scaled = columns, None

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        for block in self._blocks(table, classes, weights):
            self._inner.learn(*block)

    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        blocks = self._blocks(table, classes, weights)
        return np.concatenate([self._inner.test_then_train(*block) for block in blocks])

    def _blocks(
        self, table: Table, classes: Ints, weights: Floats
    ) -> Iterator[tuple[Table, Ints, Floats]]:
        """The rows between one scaling and the next. The caller learns each block as it comes."""
        start, self._scaled = 0, None
        while start < len(classes):
            size = min(len(classes) - start, self._period - self._unscaled_rows)
            rows = slice(start, start + size)
            ages = np.arange(self._unscaled_rows + 1, self._unscaled_rows + size + 1)
            raised = weights[rows] * np.exp2(ages / self._half_life)
            yield table if size == len(classes) else table[rows], classes[rows], raised
            self.counts += np.bincount(classes[rows], raised, len(self.counts))
            self._unscaled_rows += size
            if self._unscaled_rows == self._period:
                self._scale()
            start += size

    def changed(self) -> None:
        """Drop the copy that answers questions, because the learner was changed from outside."""
        self._scaled = None

    def _excess(self) -> float:
        """The weight that the newest row was given, for one that should be 1."""
        return float(2 ** (self._unscaled_rows / self._half_life))

    def _scale(self) -> None:
        self._inner.scale(1 / self._excess())
        self.counts /= self._excess()
        self._unscaled_rows = 0
        forgotten = (self.counts > 0) & (self.counts < _FORGOTTEN * self.counts.sum())
        if forgotten.any():
            self.arrange_classes(np.where(forgotten, -1, np.arange(len(forgotten))))

    def _exact(self) -> Additive:
        """The learner with the newest row at its own weight. Asking must not change the sums."""
        if not self._unscaled_rows:
            return self._inner
        if self._scaled is None:
            self._scaled = copy.deepcopy(self._inner)
            self._scaled.scale(1 / self._excess())
        return self._scaled

    def scores(self, table: Table) -> Floats:
        return self._exact().scores(table)

    def recent_scores(self, table: Table) -> Floats:
        return self._inner.recent_scores(table)

    def __getattr__(self, name: str) -> Any:
        """What only some learners can do, such as `novelty`."""
        if name.startswith("_") or not hasattr(self._inner, name):
            raise AttributeError(name)
        return self._refresh if name == "refresh" else getattr(self._exact(), name)

    def _refresh(self) -> None:
        self._scale()
        self._scaled = None
        self._inner.refresh()  # type: ignore[attr-defined]

    def state(self) -> State:
        own = {"counts": self.counts, "unscaled_rows": np.array(self._unscaled_rows)}
        return self._inner.state() | nest("fading", own)

    def restore(self, state: State) -> None:
        self._inner.restore({n: array for n, array in state.items() if not n.startswith("fading.")})
        own = unnest("fading", state)
        self.counts, self._scaled = own["counts"].reshape(self.counts.shape), None
        self._unscaled_rows = int(own["unscaled_rows"])
        if not 0 <= self._unscaled_rows < self._period:
            raise ValueError("more rows are unscaled than the half-life allows")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_scaled": None}
