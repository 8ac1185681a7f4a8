"""The adaptive model's expert that never forgets: the Gaussian model."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ovig.arrays import Arrays, Floats, Ints, nest, unnest
from ovig.predictors.covariances import overall_spread
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.predictor import rows_until_due
from ovig.recipes.gaussian import Gaussian
from ovig.sums.base import Layout, Memory, Sums
from ovig.sums.fields import Indices, dense
from ovig.tables.table import Rows, Table

# Learning needs solves, which are slow on wide rows. So they are at least D³ / this rows apart, or
# come when the rows have doubled.
_WORK_A_ROW = 2**17
# Blocks of rows go into the sums together, since one alone costs as much as dozens do.
_MOST_WAITING = 64
_GAUSSIAN = Gaussian({})


class _Behind:
    """Sums that no longer change, and their predictor once it is needed."""

    def __init__(self, sums: Sums) -> None:
        self.sums = sums

    @cached_property
    def predictor(self) -> GaussianPredictor:
        return _GAUSSIAN.solve(self.sums)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Behind, (self.sums,)


class Lasting(Memory):
    """Answers from sums that lag the live ones, and are saved with them.

    The blend learns from these answers, so they must be the same after a save and a load.
    """

    experts = 1

    clock: Ints = dense(3, dtype=np.int64)
    """The rows so far, those at which the next solve is due, and the earliest that it may be."""

    def __init__(self) -> None:
        super().__init__()
        self._take(_GAUSSIAN.sums(), _GAUSSIAN.sums())

    def _take(self, live: Sums, lagging: Sums) -> None:
        self._live, self._lagging, self._seen = live, _Behind(lagging), live.counts > 0
        self._waiting: tuple[Rows, ...] = ()

    def _all_rows(self) -> Sums:
        """The live sums with the rows that wait, in a copy."""
        sums = self._live.copy()
        if self._waiting:
            sums.learn(Rows.joined(self._waiting))
        return sums

    def contents(self) -> dict[str, Memory]:
        return {"live": self._all_rows(), "lagging": self._lagging.sums}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_live": self._all_rows(), "_waiting": ()}

    def bytes_needed(self, layout: Layout) -> int:
        return 2 * self._live.bytes_needed(layout)

    def reindex(self, layout: Layout, indices: Indices) -> None:
        both = self._all_rows(), self._lagging.sums.copy()
        for sums in both:
            sums.reindex(layout, indices)
        self._take(*both)
        self.layout = layout

    def follow(self, rows: Rows) -> Floats:
        """As `RecentMeans.follow`."""
        if not len(rows.classes):
            return self._scores(rows.table)[:, None]
        scores = np.full((len(rows.classes), 1, self.layout.classes), -np.inf)
        start, (now, due, earliest) = 0, self.clock.tolist()
        while start < len(scores):
            stop = start + rows_until_due(rows.classes[start:], self._seen, max(1, due - now))
            block, last = rows.part(slice(start, stop)), rows.classes[stop - 1]
            if now:
                scores[start:stop, 0] = self._scores(block.table)
            self._waiting, now, start = (
                (*self._waiting, block.owned_copy()),
                now + stop - start,
                stop,
            )
            if len(self._waiting) > _MOST_WAITING or len(block.classes) > _MOST_WAITING:
                self._live, self._waiting = self._all_rows(), ()
            if not self._seen[last]:
                self._seen, due = self._seen | (np.arange(len(self._seen)) == last), earliest
            if now >= due:
                sums = self._all_rows()
                self._take(sums, sums)
                width = len(overall_spread(sums["numbers"].moments).used)
                earliest = now + min(now, width**3 // _WORK_A_ROW)
                due = max(earliest, now + math.ceil(Gaussian.lag * now))
        self.clock[:] = now, due, earliest
        return scores

    def _scores(self, table: Table) -> Floats:
        """A class that the lagging sums lack ties with their favourite: other experts decide."""
        scores = self._lagging.predictor.scores(table)
        unmet = self._seen & (self._lagging.sums.counts == 0)
        if unmet.any():
            scores[:, unmet] = scores.max(axis=1, keepdims=True)
        return scores

    def arrays(self) -> Arrays:
        live, lagging = self._all_rows().arrays(), self._lagging.sums.arrays()
        return super().arrays() | nest("live", live) | nest("lagging", lagging)

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        both = self._all_rows(), self._lagging.sums.copy()
        for name, sums in zip(("live", "lagging"), both, strict=True):
            sums.restore(unnest(name, arrays))
        self._take(*both)
