"""Squared Mahalanobis distances from rows to classes, with and without gaps.

There are G covariances: one for each class, or one for all. `factors` is (D, D·G): entry
[j, i·G + g] is entry [i, j] of the inverse Cholesky factor of covariance g, so it is 0 for i < j.
"""

import numpy as np

from ovig.arrays import Flags, Floats, Ints
from ovig.kernels.compiling import inlined, kernel

# Standardised values stop here, so that their squares stay finite.
_FARTHEST = 1e100


@inlined
def _standard(value: float, centre: float, per_spread: float) -> float:
    return min(max((value - centre) * per_spread, -_FARTHEST), _FARTHEST)


@kernel
def standardise(
    rows: Floats, used: Ints, centre: Floats, per_spread: Floats
) -> tuple[Floats, Flags]:
    """The used columns in standard units, with 0 for a gap, and which rows have a gap."""
    points = np.empty((len(rows), len(used)))
    gapped = np.zeros(len(rows), np.bool_)
    for t in range(len(rows)):
        row, point, gaps = rows[t], points[t], 0
        for j in range(len(used)):
            value = row[np.uint64(used[j])]
            gaps += np.isnan(value)
            point[j] = 0.0 if np.isnan(value) else _standard(value, centre[j], per_spread[j])
        gapped[t] = gaps > 0
    return points, gapped


@kernel
def add_squares(whitened: Floats, lengths: Floats) -> None:
    """Add up the squares of a panel of `points @ factors`, for each row and covariance."""
    groups = lengths.shape[1]
    sums = np.empty(whitened.shape[1])
    for t in range(len(whitened)):
        size = whitened.shape[1] // groups
        for i in range(len(sums)):
            sums[i] = whitened[t, i] ** 2
        # Folding the halves together keeps the loops long enough to vectorise.
        while size > 1:
            half = size // 2
            size -= half
            low, high = sums[: half * groups], sums[size * groups :]
            for i in range(len(low)):
                low[i] += high[i]
        for g in range(groups):
            lengths[t, g] += sums[g]


@kernel
def one_row_scores(
    rows: Floats,
    used: Ints,
    centre: Floats,
    per_spread: Floats,
    factors: Floats,
    pulls: Floats,
    terms: Floats,
    power: float,
    scores: Floats,
) -> bool:
    """All of `StudentClasses.log_densities` for `rows[0]`, or False if that has a gap."""
    width, classes = pulls.shape
    groups = factors.shape[1] // width
    whitened, distances = np.zeros(width * groups), terms[0].copy()
    for j in range(width):
        if np.isnan(rows[0, used[j]]):
            return False
        value = _standard(rows[0, used[j]], centre[j], per_spread[j])
        factor, tail = factors[j, j * groups :], whitened[j * groups :]
        for i in range(len(tail)):
            tail[i] += value * factor[i]
        for k in range(classes):
            distances[k] -= 2 * value * pulls[j, k]
    lengths = np.zeros(groups)
    for i in range(width):
        for g in range(groups):
            lengths[g] += whitened[i * groups + g] ** 2
    for k in range(classes):
        distance = max(distances[k] + lengths[k % groups], 0.0)
        scores[0, k] = terms[2, k] - power * np.log1p(distance * terms[1, k])
    return True


@kernel
def _factor(matrix: Floats, chosen: Ints, factor: Floats) -> float:
    """The Cholesky factor of the chosen rows and columns, and the log of its determinant."""
    log_root = 0.0
    for i in range(len(chosen)):
        for j in range(i + 1):
            rest = matrix[chosen[i], chosen[j]]
            for before in range(j):
                rest -= factor[i, before] * factor[j, before]
            factor[i, j] = rest / factor[j, j] if j < i else np.sqrt(rest)
        log_root += np.log(factor[i, i])
    return log_root


@kernel
def marginalise(
    points: Floats,
    gaps: Flags,
    order: Ints,
    means: Floats,
    pulls: Floats,
    covariances: Floats,
    precisions: Floats,
    distances: Floats,
    log_roots: Floats,
) -> None:
    """Correct `distances` and `log_roots` (half log determinants) to the columns that are there.

    With few gaps, their block of the precision is taken out (a Schur complement). With many, the
    covariance of the rest is factored. Rows with the same gaps, next in `order`, share that work.
    """
    width, classes = pulls.shape
    groups = len(covariances)
    factor = np.empty((width // 2 + 1, width // 2 + 1))
    base, solved, chosen = np.empty(width), np.empty(width), np.empty(width, np.int64)
    for g in range(groups):
        last, size, few, log_root = -1, 0, True, 0.0
        for t in order:
            missing, same = 0, last >= 0
            for j in range(width):
                missing += gaps[t, j]
                same &= gaps[t, j] == gaps[last, j]
            if not same:
                last, size, few = t, 0, 2 * missing <= width
                for j in range(width):
                    chosen[size] = j
                    size += gaps[t, j] == few
                log_root = _factor(precisions[g] if few else covariances[g], chosen[:size], factor)
            for i in range(size):
                total = 0.0 if few else points[t, chosen[i]]
                for j in range(width if few else 0):
                    total += precisions[g, chosen[i], j] * points[t, j]
                base[i] = total
            for k in range(g, classes, groups):
                length = 0.0
                for i in range(size):
                    rest = base[i] - (pulls[chosen[i], k] if few else means[k, chosen[i]])
                    for j in range(i):
                        rest -= factor[i, j] * solved[j]
                    solved[i] = rest / factor[i, i]
                    length += solved[i] ** 2
                distances[t, k] = distances[t, k] - length if few else length
                log_roots[t, k] = log_roots[t, k] + log_root if few else log_root
