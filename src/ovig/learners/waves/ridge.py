"""Ridge regression of one-hot classes on the waves, with λ by generalised cross-validation."""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.threads import slices
from ovig.learners.waves.features import WAVES
from ovig.learners.waves.sums import WaveSums
from ovig.tables.table import Table

_PENALTIES = 2.0 ** np.arange(-10, 8)


class WaveRidge:
    """Solved from the sums, with which it shares no array."""

    def __init__(self, sums: WaveSums, counts: Floats) -> None:
        from scipy.linalg.lapack import dpstrf

        rows, self._map = counts.sum(), sums.map
        shares, mean = counts / rows, sums.totals.sum(axis=0) / rows
        scatter = sums.products - rows * np.outer(mean, mean)
        spread = np.clip(scatter.diagonal().reshape(2, WAVES).sum(axis=0) / rows, 0, 1)
        gains = np.tile(np.sqrt((1 - 0.97 * spread) / (spread + 0.05) / WAVES), 2)
        scatter *= np.outer(gains, gains)
        across = ((sums.totals - np.outer(counts, mean)) * gains).T
        factor, order, rank, _ = dpstrf(scatter, tol=1e-14 * rows, lower=True)
        root = np.tril(factor)[np.argsort(order), :rank]
        values, vectors = np.linalg.eigh(root.T @ root)
        values = np.maximum(values, 1e-14 * rows)
        vectors = root @ (vectors / np.sqrt(values))
        along = vectors.T @ across
        inverse = 1 / (values + _PENALTIES[:, None] + 1e-8 * rows)
        explained = (inverse * (2 - values * inverse)) @ (along**2).sum(axis=1)
        residual = np.maximum(1 - shares @ shares - explained / rows, 0) + 0.1 / rows
        losses = residual / np.maximum(1 - (1 + inverse @ values) / rows, 1e-3) ** 2
        belief = (losses.min() / losses) ** 50
        belief /= belief.sum()
        self.loss = float(belief @ losses)
        self._slopes = vectors @ (along * (belief @ inverse)[:, None]) * gains[:, None]
        self._offsets = shares - mean @ self._slopes

    def estimates(self, table: Table) -> Floats:
        """(rows, classes) estimates of the probabilities. They sum to 1, but may leave [0, 1]."""
        blocks = (self._map.features(table[rows]) for rows in slices(len(table), 1024))
        estimates: Floats = np.concatenate([b @ self._slopes for b in blocks]) + self._offsets
        return estimates
