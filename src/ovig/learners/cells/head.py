"""The cell head's predictor: the rows in a row's cells vote, in the grids that deserve it."""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.cells import add_votes, survey
from ovig.learners.cells.counts import CellCounts
from ovig.learners.cells.grids import GRIDS
from ovig.learners.projected import Rows

# What a grid's figures are worth is judged as if this many more rows had shown nothing.
_DOUBT_ROWS = 20.0


class CellHead:
    """Solved from the counts, with which it shares no array. It knows the classes that have rows.

    `loss` is the waves' Brier score. If they knew everything, two rows of one cell would have
    the same class with the chance 1 - `loss`. A grid is trusted as far as its cells beat that.
    """

    def __init__(self, cells: CellCounts, counts: Floats, loss: float) -> None:
        self._grids = cells.grids
        buckets, classes, weights = cells.tally()
        starts, votes, (rows, agreeing, others) = survey(buckets, weights, GRIDS)
        self._votes = starts, np.maximum(np.cumsum(counts > 0) - 1, 0)[classes], votes
        gain = np.clip((agreeing - rows * (1 - loss)) / (rows + _DOUBT_ROWS) / loss, -3, 1)
        crowd = (others + 1) / (rows + 1)
        self._trust = np.exp(1.1 + 2.2 * gain + 1.4 * np.minimum(gain, 0)) / np.sqrt(crowd + 0.1)
        self._trust *= rows / (rows + _DOUBT_ROWS) / GRIDS

    def add_votes(self, rows: Rows, out: Floats) -> None:
        """Add to `out`, (rows, classes)."""
        add_votes(self._grids.buckets(rows), *self._votes, self._trust, out)
