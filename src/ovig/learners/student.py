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

TAILS = 10.0
"""The degrees of freedom. Real classes have heavy tails however many rows they have."""

# The factors are triangular: in panels of this many columns, BLAS skips most of their zeros.
_PANEL = 16
_TILE_CELLS = 2**16
_SLAB_ROWS = 8192


class Distances(NamedTuple):
    """How far rows are from each class, over the columns that each row has."""

    squared: Floats
    """(rows, K) Mahalanobis distances under the classes' scale matrices."""
    columns: Ints
    """(rows, 1), or (1, 1) when there is no gap."""
    log_peaks: Floats
    """The log density at each class's mean, in the data's units: (rows, K) or (1, K)."""


def _log_constant(columns: int) -> float:
    gammas = math.lgamma((TAILS + columns) / 2) - math.lgamma(TAILS / 2)
    return gammas - columns / 2 * math.log(TAILS * math.pi)


class StudentClasses:
    """Solved from moments, with which it shares no array. Constant columns are set aside."""

    def __init__(self, moments: Moments | PooledMoments) -> None:
        self.spread = spread = overall_spread(moments)
        self.width, classes = len(spread.used), len(moments.count)
        self.covariances = class_covariances(moments, spread) if self.width else np.ones((1, 0, 0))
        # From covariance to scale matrix. A mean from n rows is itself off by 1/n of the former.
        self.stretch = (1 - 2 / TAILS) * (1 + 1 / np.maximum(moments.count, 1))

        inverses = inverse_factors(self.covariances)
        groups = len(inverses)
        self._factors = np.ascontiguousarray(inverses.T).reshape(self.width, self.width * groups)
        # |W(x - m)|² = |Wx|² - 2x·WᵀWm + |Wm|², so classes that share W share the costly term.
        means = spread.means.reshape(groups, classes // groups, self.width)
        whitened = means @ inverses.swapaxes(1, 2)
        self._pulls = np.ascontiguousarray((whitened @ inverses).reshape(classes, self.width).T)
        self._per_spread = 1 / spread.deviation
        self._log_roots = -np.log(np.einsum("gii->gi", inverses)).sum(axis=1)
        log_volumes = self._log_roots + np.log(spread.deviation).sum()
        peaks = _log_constant(self.width) - log_volumes - self.width / 2 * np.log(self.stretch)
        offsets = (whitened**2).sum(axis=2).reshape(classes)
        self._terms = np.array([offsets, 1 / (TAILS * self.stretch), peaks])

    def log_densities(self, rows: Floats) -> Floats:
        """(rows, K) log p(numbers | class), in the data's units, with gaps integrated out."""
        scores = np.empty((len(rows), len(self.stretch)))
        if len(rows) == 1 and self.width:
            units = (self.spread.used, self.spread.centre, self._per_spread)
            model = (self._factors, self._pulls, self._terms, (TAILS + self.width) / 2)
            if kernels.one_row_scores(rows, *units, *model, scores):
                return scores

        def score(slab: slice) -> None:
            squared, columns, log_peaks = self.distances(rows[slab])
            squared *= 1 / TAILS
            np.log1p(squared, out=squared)
            squared *= -(TAILS + columns) / 2
            np.add(squared, log_peaks, out=scores[slab])

        size = max(256, min(_SLAB_ROWS, 4 * _TILE_CELLS // (self.width + len(self.stretch))))
        for _ in map_threads(score, slices(len(rows), size)):
            pass
        return scores

    def distances(self, rows: Floats) -> Distances:
        """From each of these C-ordered rows to each class."""
        spread = self.spread
        points, gapped = kernels.standardise(rows, spread.used, spread.centre, self._per_spread)
        squared = points @ (-2 * self._pulls)
        squared += self._terms[0]
        squared += self._whitened_lengths(points)
        columns, log_peaks = np.array([[self.width]]), self._terms[2:]
        if gapped.any():
            gaps = np.ascontiguousarray(np.isnan(rows)[:, spread.used])
            order = np.flatnonzero(gapped)
            order = order[np.lexsort(np.packbits(gaps[order], axis=1).T)]
            log_roots = np.zeros_like(squared) + self._log_roots
            model = (np.ascontiguousarray(spread.means), self._pulls, self.covariances)
            kernels.marginalise(points, gaps, order, *model, self._precisions, squared, log_roots)
            columns = self.width - gaps.sum(axis=1, keepdims=True)
            log_roots += (~gaps @ np.log(spread.deviation))[:, None]
            log_peaks = self._log_constants[columns] - log_roots
            log_peaks -= columns / 2 * np.log(self.stretch)
        np.maximum(squared, 0, out=squared)
        squared /= self.stretch
        return Distances(squared, columns, log_peaks)

    def _whitened_lengths(self, points: Floats) -> Floats:
        """(rows, G) |Wx|² for each covariance's inverse factor W."""
        groups = len(self.covariances)
        panel = max(_PANEL, 128 // groups)
        lengths = np.zeros((len(points), groups))
        for tile in slices(len(points), max(128, _TILE_CELLS // (panel * groups))):
            for part in slices(self.width, panel):
                factors = self._factors[: part.stop, part.start * groups : part.stop * groups]
                kernels.add_squares(points[tile, : part.stop] @ factors, lengths[tile])
        return lengths

    @cached_property
    def _precisions(self) -> Floats:
        factors = self._factors.reshape(self.width, self.width, -1).transpose(2, 0, 1).copy()
        return factors @ factors.swapaxes(1, 2)

    @cached_property
    def _log_constants(self) -> Floats:
        return np.array([_log_constant(columns) for columns in range(self.width + 1)])
