"""Mahalanobis distances under one covariance, for use inside a row loop.

A `factor` is (D, D), or (1, D) where the columns count as independent.
"""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import kernel

# Rounding must not leave a direction with no variance.
_THINNEST = 1e-12


@kernel
def whiten(values: Floats, known: Floats, origin: Floats, factor: Floats, out: Floats) -> None:
    """`(values - origin) @ factor`, over the columns in which `known` is positive."""
    out[:] = 0.0
    for j in range(len(values)):
        if known[j] > 0:
            offset = values[j] - origin[j]
            if len(factor) == 1:
                out[j] = offset * factor[0, j]
            else:
                for i in range(len(out)):
                    out[i] += offset * factor[j, i]


@kernel
def factor_precision(scatter: Floats, rows: Floats, deviations: Floats, factor: Floats) -> None:
    """Make `factor @ factor.T` the precision of the columns that have a deviation.

    `scatter` sums each column over `rows` rows. Its correlations shrink by a row for each column.
    """
    used, size = np.empty(len(rows), np.int64), 0
    factor[:] = 0.0
    for j in range(len(rows)):
        if deviations[j] > 0 and len(factor) == 1:
            factor[0, j] = 1 / deviations[j]
        elif deviations[j] > 0:
            used[size] = j
            size += 1
    unit, lower, inverse = np.empty(size), np.zeros((size, size)), np.zeros((size, size))
    for i in range(size):
        unit[i] = 1 / (deviations[used[i]] * np.sqrt(rows[used[i]] + 1 + size))
        for j in range(i + 1):
            rest = scatter[used[i], used[j]] * unit[i] * unit[j] if j < i else 1.0
            for before in range(j):
                rest -= lower[i, before] * lower[j, before]
            lower[i, j] = rest / lower[j, j] if j < i else np.sqrt(max(rest, _THINNEST))
        inverse[i, i] = 1.0
        for j in range(i):
            for before in range(j + 1):
                inverse[i, before] -= lower[i, j] * inverse[j, before]
        for j in range(i + 1):
            inverse[i, j] /= lower[i, i]
            factor[used[j], used[i]] = inverse[i, j] / deviations[used[j]]


@kernel
def _take_out(basis: Floats, vector: Floats) -> float:
    """Remove from `vector` its parts along the orthonormal `basis`; give its squared length."""
    for b in range(len(basis)):
        along = 0.0
        for i in range(len(vector)):
            along += basis[b, i] * vector[i]
        for i in range(len(vector)):
            vector[i] -= along * basis[b, i]
    length = 0.0
    for i in range(len(vector)):
        length += vector[i] ** 2
    return length


@kernel
def distances(point: Floats, known: Floats, factor: Floats, means: Floats, out: Floats) -> int:
    """Squared distances between whitened vectors, and the number of columns behind them.

    A gap could hold any value, so the direction in which it would move the point does not count.
    """
    width, full = len(point), len(factor) > 1
    basis, gaps, columns = np.empty((0, width)), 0, 0
    for j in range(width):
        if factor[j if full else 0, j] == 0:
            continue
        if known[j] > 0:
            columns += 1
        elif full:
            if gaps == 0:
                basis = np.empty((width, width))
            for i in range(width):
                basis[gaps, i] = factor[j, i] / factor[j, j]
            length = np.sqrt(_take_out(basis[:gaps], basis[gaps]))
            for i in range(width):
                basis[gaps, i] /= length
            gaps += 1
    miss, basis = np.empty(width), basis[:gaps]
    for k in range(len(means)):
        for i in range(width):
            miss[i] = (point[i] - means[k, i]) * (1.0 if full else known[i])
        out[k] = _take_out(basis, miss)
    return columns
