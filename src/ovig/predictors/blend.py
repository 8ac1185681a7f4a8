"""The default model's predictor for tables that are not wide: its heads, and how they vote."""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.scores import normalise
from ovig.kernels.threads import map_threads, slices
from ovig.predictors.calibration import Calibration, calibrate
from ovig.predictors.cell_head import CellHead
from ovig.predictors.gaps import NO_COLUMN, Gaps
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.wave_head import WaveHead
from ovig.sums.categories import category_keys
from ovig.sums.cells import CellCounts
from ovig.sums.waves import SLAB_ROWS, WaveSums
from ovig.tables.table import Table


class BlendedPredictor:
    """The waves and cells vote, and the Gaussian head adds its evidence."""

    def __init__(
        self, gaussian: GaussianPredictor, waves: WaveSums, cells: CellCounts, counts: Floats
    ) -> None:
        self.gaussian = gaussian
        self._waves, self._counts, self._cells = waves, counts, CellHead(cells, counts)
        self._gaps = Gaps(gaussian, counts)
        self._classes, self._seen = len(counts), np.flatnonzero(counts)
        self._solved = {NO_COLUMN: self._solve(NO_COLUMN)}
        self._tails = self._solved[NO_COLUMN][2].tails

    def _solve(self, left_out: int) -> tuple[WaveHead, Floats, Calibration]:
        """The wave head, the grids' trust and the calibration, without one column."""
        waves = WaveHead(self._waves, self._counts, left_out)
        calibration = calibrate(waves, self.gaussian, self._counts[self._seen])
        return waves, self._cells.trust(waves.loss, left_out), calibration

    def scores(self, table: Table) -> Floats:
        """As `Predictor.scores`."""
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
        if (usual := self._gaps.without_rare_values(table)) is not table:
            # Only the Gaussian head has learned those columns. Rows were few, so it counts half.
            whole, part = (self.gaussian.scores(it)[:, self._seen] for it in (table, usual))
            added: Floats = self._scores(usual) + (whole - part) / 2
            return added
        gaussian = np.zeros((2, len(table), self._classes))
        gaussian[0] = self.gaussian.number_scores(table, self._tails)
        if self.gaussian.categories is not None:
            self.gaussian.categories.add_log_likelihoods(table.strings, gaussian[1])
        numbers, categories = table.dense(), category_keys(table)
        repair = self._gaps.repair(numbers, categories, gaussian)
        if len(self._seen) < self._classes:
            gaussian = gaussian.take(self._seen, axis=2)
        if repair is None:
            return self._votes(numbers, categories, gaussian, NO_COLUMN)

        scores, trust = np.empty_like(gaussian[0]), repair.trust[:, None]
        for column in np.unique(repair.left_out).tolist():
            rows = repair.left_out == column
            given = repair.numbers[rows], categories[rows], gaussian.compress(rows, axis=1)
            scores[rows] = self._votes(*given, column)
        normalise(scores)
        normalise(alone := gaussian.sum(axis=0))
        with np.errstate(divide="ignore"):
            mixed: Floats = np.logaddexp(scores + np.log(trust), alone + np.log1p(-trust))
        return mixed

    def _votes(self, numbers: Floats, categories: Ints, gaussian: Floats, left_out: int) -> Floats:
        if left_out not in self._solved:
            self._solved[left_out] = self._solve(left_out)
        waves, trust, calibration = self._solved[left_out]
        votes = np.zeros(gaussian.shape[1:])
        self._cells.add_votes(numbers, categories, trust, votes)
        answers = waves.answers(numbers, categories)
        calibration.blend(votes, answers, gaussian[0], gaussian[1])
        return votes
