"""The cell head: in each random grid, the learned rows in a row's cell vote on its class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Ints
from ovig.kernels.cell_loops import BUCKET_BITS, add_votes, summarise_buckets
from ovig.predictors.gaps import NO_COLUMN
from ovig.predictors.stored import Storable, stored
from ovig.sums.base import Layout
from ovig.sums.cells import GRIDS, CellCounts, grids_of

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

    def __init__(self, cells: CellCounts, counts: Floats) -> None:
        """Turn the cells' class counts into votes. `counts` is the total weight of each class."""
        _, buckets, classes, weights = cells.counts.entries
        self._starts, self._votes, self._agreement = summarise_buckets(buckets, weights, GRIDS)
        self._classes = np.maximum(np.cumsum(counts > 0) - 1, 0)[classes]
        self._prepare(cells.layout)

    def _prepare(self, layout: Layout) -> None:
        self._grids = grids_of(layout.columns)

    def trust(self, loss: float, left_out: int) -> Floats:
        """Return the weight of each grid's votes, as (GRIDS,).

        Grids that use column `left_out` get 0, and `NO_COLUMN` keeps them all.

        `loss` is the waves' Brier score. If the waves knew all that there is to know, two rows of
        one cell would have the same class with the chance 1 - `loss`. A grid is trusted as far as
        the rows in its cells agree more often than that.
        """
        rows, agreeing, others = self._agreement
        gain = np.clip((agreeing - rows * (1 - loss)) / (rows + _DOUBT_ROWS) / loss, -3, 1)
        crowd = (others + 1) / (rows + 1)
        log_trust = _LOG_TRUST + _GAIN_SLOPE * gain + _EXTRA_LOSS_SLOPE * np.minimum(gain, 0)
        trust: Floats = np.exp(log_trust) / np.sqrt(crowd + 0.1)
        used = ~self._grids.taken[left_out] if left_out != NO_COLUMN else np.ones(GRIDS, bool)
        trust *= used * rows / (rows + _DOUBT_ROWS) / max(used.sum(), 1)
        return trust

    def add_votes(self, numbers: Floats, categories: Ints, trust: Floats, out: Floats) -> None:
        """Add the votes of each row's cells to `out`, which is (rows, classes that have rows).

        `numbers` is (rows, number columns), `categories` are the rows' `category_keys`, and `trust`
        is the weight of each grid.
        """
        buckets = self._grids.buckets(numbers, categories)
        add_votes(buckets, self._starts, self._classes, self._votes, trust, out)
