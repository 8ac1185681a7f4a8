"""The cell head's predictor: the rows in a row's cells vote, in the grids that deserve it."""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.cell_loops import add_votes, survey
from ovig.predictors.gaps import NO_COLUMN
from ovig.sums.cells import GRIDS, CellCounts, grids_of

# What a grid's figures are worth is judged as if this many more rows had shown nothing.
_DOUBT_ROWS = 20.0


class CellHead:
    """Votes for the classes that have rows."""

    def __init__(self, cells: CellCounts, counts: Floats) -> None:
        self._grids = grids_of(cells.layout.columns)
        _, buckets, classes, weights = cells.counts.entries
        starts, votes, self._company = survey(buckets, weights, GRIDS)
        self._votes = starts, np.maximum(np.cumsum(counts > 0) - 1, 0)[classes], votes

    def trust(self, loss: float, left_out: int) -> Floats:
        """The weight of each grid; 0 for those that take the column `left_out`.

        `loss` is the waves' Brier score. If they knew everything, two rows of one cell would have
        the same class with the chance 1 - `loss`. A grid is trusted as far as its cells beat that.
        """
        rows, agreeing, others = self._company
        gain = np.clip((agreeing - rows * (1 - loss)) / (rows + _DOUBT_ROWS) / loss, -3, 1)
        crowd = (others + 1) / (rows + 1)
        trust: Floats = np.exp(1.7 + 2.2 * gain + 1.4 * np.minimum(gain, 0)) / np.sqrt(crowd + 0.1)
        used = ~self._grids.taken[left_out] if left_out != NO_COLUMN else np.ones(GRIDS, bool)
        trust *= used * rows / (rows + _DOUBT_ROWS) / max(used.sum(), 1)
        return trust

    def add_votes(self, numbers: Floats, categories: Ints, trust: Floats, out: Floats) -> None:
        """Add to `out`, (rows, classes)."""
        add_votes(self._grids.buckets(numbers, categories), *self._votes, trust, out)
