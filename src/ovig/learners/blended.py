"""The default model's predictor for tables that are not wide: its heads, and how they vote."""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.threads import map_threads, slices
from ovig.kernels.votes import finish_votes
from ovig.learners.cells.counts import CellCounts
from ovig.learners.cells.head import CellHead
from ovig.learners.gaussian import GaussianPredictor
from ovig.learners.projected import Rows
from ovig.learners.waves.head import WaveHead
from ovig.learners.waves.sums import SLAB_ROWS, WaveSums
from ovig.tables.table import Table

# Every class that has a row gets this many rows' worth of its share as a vote.
_SPARE_ROWS = 0.3


class BlendedPredictor:
    """The ridge has one vote. The weights of the others follow from the statistics alone."""

    def __init__(
        self, gaussian: GaussianPredictor, waves: WaveSums, cells: CellCounts, counts: Floats
    ) -> None:
        self.gaussian = gaussian
        self._waves = WaveHead(waves, counts)
        self._cells = CellHead(cells, counts, self._waves.loss)
        self._classes, self._seen = len(counts), np.flatnonzero(counts)
        rows = float(counts.sum())
        self._log_shares = np.log(counts[self._seen] / rows)
        self._spare = _SPARE_ROWS / (rows + 1) * counts[self._seen] / rows

        size, unexplained = (rows + 1) / 500, self._waves.unexplained
        width = (gaussian.numbers.width + 1) / 10
        gaussian_vote = 0.28 * width**-0.5, 0.6 * size**-0.38
        discriminant_vote = 0.52 * unexplained**-0.3, 0.25 * size**0.15
        sharpness = 1.26 - 0.48 * np.log(unexplained)
        self._mix = np.array([*gaussian_vote, *discriminant_vote, sharpness])

    def scores(self, table: Table) -> Floats:
        """As `Learner.scores`."""
        if len(table) <= SLAB_ROWS:
            scores = self._scores(table)
        else:
            slabs = slices(len(table), SLAB_ROWS)
            scores = np.concatenate([*map_threads(lambda slab: self._scores(table[slab]), slabs)])
        if len(self._seen) == self._classes:
            return scores
        every = np.full((len(table), self._classes), -np.inf)
        every[:, self._seen] = scores
        return every

    def _scores(self, table: Table) -> Floats:
        """For the classes that have rows."""
        rows, gaussian = Rows.of(table), self.gaussian.scores(table)
        if len(self._seen) < self._classes:
            gaussian = gaussian.take(self._seen, axis=1)
        waves, votes = self._waves.answers(rows), np.zeros(gaussian.shape)
        self._cells.add_votes(rows, votes)
        finish_votes(waves, gaussian, self._log_shares, self._spare, self._mix, votes)
        return votes
