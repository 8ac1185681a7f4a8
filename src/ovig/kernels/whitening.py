"""Mahalanobis distances under one covariance, for use inside the `adaptive` model's row loop.

For D columns, a `factor` is a (D, D) upper triangular matrix such that `factor @ factor.T` is the
precision. Where the columns count as independent, it is only the diagonal, as (1, D). A constant
column has zeros there. `known` is (D,), and is positive where there is a value and 0 at a gap.
"""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import kernel

# Rounding must not leave a direction with no variance.
_LEAST_VARIANCE = 1e-12


@kernel
def whiten(values: Floats, known: Floats, origin: Floats, factor: Floats, out: Floats) -> None:
    """Write `(values - origin) @ factor` to `out`, leaving out the gaps. The vectors are (D,).

    `origin` is the point that is to become zero, such as the columns' overall means.
    """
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
    """Write to `factor` the factor of the precision of the columns whose deviation is not 0.

    `scatter` has the shape of `factor`, and `rows`, (D,), is the weight behind each of its columns.
    It gives the correlations, which are shrunk towards 0 as if by one more row for each column. The
    variances come from `deviations`, (D,).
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
            lower[i, j] = rest / lower[j, j] if j < i else np.sqrt(max(rest, _LEAST_VARIANCE))
        inverse[i, i] = 1.0
        for j in range(i):
            for before in range(j + 1):
                inverse[i, before] -= lower[i, j] * inverse[j, before]
        for j in range(i + 1):
            inverse[i, j] /= lower[i, i]
            factor[used[j], used[i]] = inverse[i, j] / deviations[used[j]]


@kernel
def _project_out(basis: Floats, vector: Floats) -> float:
    """Remove from `vector`, in place, its parts along the orthonormal rows of `basis`.

    Return the squared length of what is left.
    """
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
def squared_distances(
    point: Floats, known: Floats, factor: Floats, means: Floats, out: Floats
) -> int:
    """Write to `out` the squared distance from `point` to each of `means`, (classes, D).

    Both are whitened already. A gap could hold any value, so the direction in which it would move
    the point does not count. Return the number of columns that do count.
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
            length = np.sqrt(_project_out(basis[:gaps], basis[gaps]))
            for i in range(width):
                basis[gaps, i] /= length
            gaps += 1
    miss, basis = np.empty(width), basis[:gaps]
    for k in range(len(means)):
        for i in range(width):
            miss[i] = (point[i] - means[k, i]) * (1.0 if full else known[i])
        out[k] = _project_out(basis, miss)
    return columns
