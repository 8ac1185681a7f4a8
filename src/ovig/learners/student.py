"""A Student-t density for each class, over the number columns."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels import student as kernels
from ovig.kernels.threads import map_threads, slices
from ovig.learners.covariances import class_covariances, inverse_factors, overall_spread
from ovig.statistics.moments import Moments
from ovig.statistics.pooled import PooledMoments

TAILS = 6.0
"""The degrees of freedom. Real classes have heavy tails however many rows they have."""

_SLAB_CELLS = 2**16


class Distances(NamedTuple):
    """How far rows are from each class, over the columns that each row has."""

    squared: Floats
    """(rows, K) Mahalanobis distances under the classes' covariances."""
    columns: Ints | int
    """How many columns each row has: (rows, 1), or one number when there is no gap."""
    log_peaks: Floats
    """The log density at each class's mean, in the data's units: (rows, K) or (1, K)."""


def _log_constant(columns: int) -> float:
    gammas = math.lgamma((TAILS + columns) / 2) - math.lgamma(TAILS / 2)
    return gammas - columns / 2 * math.log((TAILS - 2) * math.pi)


class StudentClasses:
    """Solved from moments, with which it shares no array. Constant columns are set aside."""

    def __init__(self, moments: Moments | PooledMoments) -> None:
        self.spread = spread = overall_spread(moments)
        self.width, classes = len(spread.used), len(moments.count)
        self.covariances = class_covariances(moments, spread)
        self.stretch = 1 + 1 / np.maximum(moments.count, 1)
        """A mean from n rows is itself off by 1/n of the covariance."""
        # Shaped as one row of scores, because NumPy is slow to broadcast.
        self._steepness = 1 / ((TAILS - 2) * self.stretch[None])
        self._units = (spread.used, spread.centre, 1 / spread.deviation)
        self._slab = max(512, _SLAB_CELLS // (self.width + classes) // 64 * 64)

        inverses = inverse_factors(self.covariances)
        self._shared = len(inverses) < classes
        origins = np.zeros((1, self.width)) if self._shared else spread.means
        self._factors = kernels.pack_factors(inverses, origins)
        self._log_roots = -np.log(np.einsum("gii->gi", inverses)).sum(axis=1)
        log_volumes = self._log_roots + np.log(spread.deviation).sum()
        log_volumes = log_volumes + self.width / 2 * np.log(self.stretch)
        self._log_peaks = _log_constant(self.width) - log_volumes[None]

        whitened = spread.means.reshape(len(inverses), classes // len(inverses), self.width)
        whitened = whitened @ inverses.swapaxes(1, 2)
        self._pulls = (whitened @ inverses).reshape(classes, self.width)
        self._offsets = (whitened**2).sum(axis=2).reshape(classes)

    def log_densities(self, rows: Floats) -> Floats:
        """(rows, K) log p(numbers | class), in the data's units, with gaps integrated out."""
        if len(rows) <= self._slab:
            return self._log_densities(rows)
        scores, slabs = np.empty((len(rows), len(self.stretch))), slices(len(rows), self._slab)
        parts = map_threads(lambda slab: self._log_densities(rows[slab]), slabs)
        for slab, part in zip(slabs, parts, strict=True):
            scores[slab] = part
        return scores

    def _log_densities(self, rows: Floats) -> Floats:
        scores, columns, log_peaks = self.distances(rows)
        scores *= self._steepness
        np.log1p(scores, out=scores)
        scores *= -(TAILS + columns) / 2
        scores += log_peaks
        return scores

    def distances(self, rows: Floats) -> Distances:
        """From each of these C-ordered rows to each class."""
        squared, gapped = kernels.whitened_lengths(rows, *self._units, self._factors)
        if not (gapped or self._shared):
            return Distances(squared, self.width, self._log_peaks)
        points = kernels.standardise(rows, *self._units)
        if self._shared:
            # |W(x - m)|² = |Wx|² - 2x·WᵀWm + |Wm|², so the classes share the costly term.
            squared = np.maximum(squared - 2 * (points @ self._pulls.T) + self._offsets, 0)
        if not gapped:
            return Distances(squared, self.width, self._log_peaks)

        gaps = np.ascontiguousarray(np.isnan(rows)[:, self.spread.used])
        order = np.flatnonzero(gaps.any(axis=1))
        order = order[np.lexsort(np.packbits(gaps[order], axis=1).T)]
        log_roots = np.zeros_like(squared) + self._log_roots
        model = (self.spread.means, self._pulls, self.covariances, self._precisions)
        kernels.marginalise(points, gaps, order, *model, squared, log_roots)
        columns = self.width - gaps.sum(axis=1, keepdims=True)
        log_roots += (~gaps @ np.log(self.spread.deviation))[:, None]
        log_peaks = self._log_constants[columns] - log_roots - columns / 2 * np.log(self.stretch)
        return Distances(np.maximum(squared, 0), columns, log_peaks)

    @cached_property
    def _precisions(self) -> Floats:
        inverses = inverse_factors(self.covariances)
        return inverses.swapaxes(1, 2) @ inverses

    @cached_property
    def _log_constants(self) -> Floats:
        return np.array([_log_constant(columns) for columns in range(self.width + 1)])
