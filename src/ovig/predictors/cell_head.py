"""The cell head: in each random grid, the learned rows in a row's cell vote on its class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Ints, runs, sum_by
from ovig.kernels.cell_loops import BUCKET_BITS, add_votes, summarise_buckets
from ovig.predictors.stored import Storable, stored
from ovig.predictors.withheld import Withheld
from ovig.sums.base import Layout
from ovig.sums.cells import GRIDS, CellCounts, grids_of
from ovig.sums.counts import Counts

# A grid's agreement is judged as if this many more rows had shown nothing.
_DOUBT_ROWS = 20.0
# The logarithm of a grid's weight is linear in its gain in agreement over the waves, with a steeper
# slope where that gain is negative.
_LOG_TRUST, _GAIN_SLOPE, _EXTRA_LOSS_SLOPE = 1.7, 2.2, 1.4


class CellHead(Storable):
    """The votes of each bucket of cells. Classes are numbered among those that have rows.

    Bucket b has the `_votes` from `_starts[b]` up to `_starts[b + 1]`, for the `_classes` there.
    """

    _classes: Ints = stored("vote", dtype=np.int64, below="seen")
    _votes: Floats = stored("vote")
    _starts: NDArray[Any] = stored((GRIDS << BUCKET_BITS) + 1, dtype=np.int32, splits="vote")
    _pooled_votes: Floats = stored(GRIDS, "seen")
    """Each grid's vote for a row whose bucket has none: the mean of those that were withheld."""

    def __init__(self, cells: CellCounts, counts: Floats, withheld: Withheld) -> None:
        """Turn the cells' class counts into votes. `counts` is the total weight of each class."""
        every, seen = cells.counts, counts > 0
        self._starts, self._votes, self._agreement = _summarised(every)
        self._pooled_votes, common = np.zeros((GRIDS, np.count_nonzero(seen))), every
        if withheld.least:
            common, rare = withheld.common(every), every[~withheld.is_common(every)]
            self._starts, self._votes, _ = _summarised(common)
            self._pooled_votes = _pooled(rare, len(counts), withheld.least).compress(seen, axis=1)
        self._classes = np.maximum(np.cumsum(seen) - 1, 0)[common.classes]
        self._prepare(cells.layout)

    def _prepare(self, layout: Layout) -> None:
        self._grids, self._is_pooled = grids_of(layout.columns), bool(self._pooled_votes.any())

    def trust(self, loss: float, left_out: list[int]) -> Floats:
        """Return the weight of each grid's votes, as (GRIDS,).

        Grids that use any of the columns `left_out` get 0.

        `loss` is the waves' Brier score. If the waves knew all that there is to know, two rows of
        one cell would have the same class with the chance 1 - `loss`. A grid is trusted as far as
        the rows in its cells agree more often than that.
        """
        rows, agreeing, others = self._agreement
        gain = np.clip((agreeing - rows * (1 - loss)) / (rows + _DOUBT_ROWS) / loss, -3, 1)
        crowd = (others + 1) / (rows + 1)
        log_trust = _LOG_TRUST + _GAIN_SLOPE * gain + _EXTRA_LOSS_SLOPE * np.minimum(gain, 0)
        trust: Floats = np.exp(log_trust) / np.sqrt(crowd + 0.1)
        used = ~self._grids.taken[left_out].any(axis=0)
        trust *= used * rows / (rows + _DOUBT_ROWS) / max(used.sum(), 1)
        return trust

    def add_votes(self, numbers: Floats, categories: Ints, trust: Floats, out: Floats) -> None:
        """Add the votes of each row's cells to `out`, which is (rows, classes that have rows).

        `numbers` is (rows, number columns), `categories` are the rows' `category_keys`, and `trust`
        is the weight of each grid.
        """
        buckets = self._grids.buckets(numbers, categories)
        add_votes(buckets, self._starts, self._classes, self._votes, trust, out)
        if self._is_pooled:
            out += (self._starts[buckets] == self._starts[buckets + 1]) * trust @ self._pooled_votes


def _summarised(counts: Counts) -> tuple[Ints, Floats, Floats]:
    """Return the `starts`, `votes` and `agreement` that `summarise_buckets` describes."""
    starts: NDArray[Any] = np.zeros((GRIDS << BUCKET_BITS) + 1, np.int32)
    results = starts, np.zeros(len(counts)), np.zeros((3, GRIDS))
    summarise_buckets(counts.buckets, counts.weights, *results)
    return results


def _pooled(rare: Counts, classes: int, least: float) -> Floats:
    """Return the mean vote that a row of these buckets gets from the others, as (GRIDS, classes).

    Without it, the blend would lack the doubt that such votes add, and be overconfident. A grid
    whose buckets together weigh less than `least` gets none.
    """
    bucket, grid = runs(rare.buckets)[1], rare.buckets >> BUCKET_BITS
    others = np.maximum(1 - 1 / sum_by(bucket, rare.weights)[bucket], 0)
    votes = sum_by(grid * classes + rare.classes, rare.weights * others, GRIDS * classes)
    rows = sum_by(grid, rare.weights, GRIDS)[:, None]
    pooled: Floats = votes.reshape(GRIDS, classes) / np.where(rows < least, np.inf, rows)
    return pooled
