"""Squared Mahalanobis distances from rows to classes, with and without gaps.

There are G covariances over D columns: one for each class, or one for all. W is the inverse of a
covariance's lower Cholesky factor. Values are in standard units: only the `used` columns, less
their `centre`, times their `scale`, where each of the three arrays is (D,).
"""

import numpy as np

from ovig.arrays import Flags, Floats, Ints
from ovig.kernels.compiling import helper, in_place, inlined, kernel
from ovig.kernels.lanes import PANEL, aligned_zeros, load, multiply_add, peek, poke, store, zeros

# Standardised values are clipped to this size, so that their squares stay finite.
_FARTHEST = 1e100
# Each entry of the factors that is fetched serves this many rows.
_BLOCK_ROWS = 64


@inlined
def _z_score(value: float, centre: float, scale: float) -> float:
    """Return `(value - centre) * scale`, clipped to ±`_FARTHEST`, or 0 for a gap."""
    return 0.0 if np.isnan(value) else min(max((value - centre) * scale, -_FARTHEST), _FARTHEST)


def standardise(rows: Floats, used: Ints, centre: Floats, scale: Floats) -> Floats:
    """Return (rows, D): the used columns of `rows` in standard units, with 0 for a gap."""
    points = np.clip((rows.take(used, axis=1) - centre) * scale, -_FARTHEST, _FARTHEST)
    return np.where(np.isnan(points), 0.0, points)


@in_place
def invert_lower(factors: Floats, inverses: Floats) -> None:
    """Write the inverses of a stack of lower triangular matrices, (G, D, D), over zeros."""
    for g in range(len(factors)):
        for i in range(factors.shape[1]):
            row, pivot = inverses[g, i], 1 / factors[g, i, i]
            row[i] = pivot
            for before in range(i):
                earlier, share = inverses[g, before], factors[g, i, before] * pivot
                for j in range(before + 1):
                    row[j] -= share * earlier[j]


def pack_factors(inverses: Floats, origins: Floats) -> Floats:
    """Return each W of `inverses`, (G, D, D), flat and in the order that `whitened_lengths` reads.

    W is cut into bands of four rows. A band holds its four entries of -W·origin, and then its
    columns up to the diagonal, one after another. `origins`, (G, D), has the points from which
    distances are to be measured.
    """
    groups, width = origins.shape
    size = (width + 3) // 4 * 4
    padded = np.zeros((groups, size, 1 + size))
    padded[:, :width, 0] = -np.einsum("gij,gj->gi", inverses, origins)
    padded[:, :width, 1 : 1 + width] = inverses
    bands = padded.reshape(groups, size // 4, 4, 1 + size).swapaxes(2, 3)
    up_to_diagonal = np.arange(1 + size) <= np.arange(4, size + 1, 4)[:, None]
    return np.ascontiguousarray(bands[:, up_to_diagonal].reshape(groups, -1))


@kernel
def whitened_lengths(
    rows: Floats, used: Ints, centre: Floats, scale: Floats, fences: Floats, factors: Floats
) -> tuple[Floats, bool, bool, float]:
    """Return |W(x - origin)|² for each row and covariance, (rows, G), and three signs of trouble.

    They are whether there was a gap, whether a value was above its `fences[1]` or below its
    `fences[0]`, and the greatest of the rows' least lengths. Here they cost next to nothing.

    x is the row in standard units, with 0 for a gap. `factors` is from `pack_factors`, and holds
    each W with its origin, the point from which distances are measured.
    """
    groups, size = len(factors), (len(used) + 3) // 4 * 4
    lengths, gaps, far, greatest = np.empty((len(rows), groups)), False, False, 0.0
    # The rows are transposed into tiles with one row in each lane, so that each entry of W
    # multiplies a whole vector. a, b, c and d are four entries of W(x - origin).
    block_rows = min(_BLOCK_ROWS, -(-len(rows) // PANEL) * PANEL)
    tiles, sums = aligned_zeros(block_rows * size), aligned_zeros(block_rows)
    for start in range(0, len(rows), _BLOCK_ROWS):
        filled = min(_BLOCK_ROWS, len(rows) - start)
        for t in range(filled):
            lane = t // PANEL * PANEL * size + t % PANEL
            for j in range(len(used)):
                value = rows[start + t, np.uint64(used[j])]
                gaps |= np.isnan(value)
                far |= (value < fences[0, j]) | (value > fences[1, j])
                poke(tiles, lane + j * PANEL, _z_score(value, centre[j], scale[j]))
        for g in range(groups):
            band = g * factors.shape[1]
            for stop in range(4, size + 1, 4):
                for first in range(0, filled, PANEL):
                    zero = zeros(PANEL)
                    a = multiply_add(zero, 0.0, peek(factors, band))
                    b = multiply_add(zero, 0.0, peek(factors, band + 1))
                    c = multiply_add(zero, 0.0, peek(factors, band + 2))
                    d = multiply_add(zero, 0.0, peek(factors, band + 3))
                    for j in range(stop):
                        column = load(tiles, first * size + j * PANEL, PANEL)
                        a = multiply_add(peek(factors, band + 4 * j + 4), column, a)
                        b = multiply_add(peek(factors, band + 4 * j + 5), column, b)
                        c = multiply_add(peek(factors, band + 4 * j + 6), column, c)
                        d = multiply_add(peek(factors, band + 4 * j + 7), column, d)
                    length = multiply_add(a, a, multiply_add(b, b, load(sums, first, PANEL)))
                    store(sums, first, multiply_add(c, c, multiply_add(d, d, length)))
                band += 4 + 4 * stop
            for t in range(filled):
                lengths[start + t, g] = sums[t]
                sums[t] = 0.0
        for t in range(start, start + filled):
            least = np.inf
            for g in range(groups):
                least = min(least, lengths[t, g])
            greatest = max(greatest, least)
    return lengths, gaps, far, greatest


@helper
def _cholesky(matrix: Floats, chosen: Ints, factor: Floats) -> float:
    """Write to `factor` the lower Cholesky factor of the `chosen` rows and columns of `matrix`.

    Return the logarithm of the factor's determinant.
    """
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
    """Correct `distances` and `log_roots` in place, so that each row's gaps are integrated out.

    With few gaps, their block of the precision is taken out (a Schur complement). With many, the
    covariance of the other columns is factored. Rows with the same gaps share that work if they are
    neighbours in `order`.

    points, gaps : (rows, D), from `standardise`, and where their gaps are.
    order : the numbers of the rows to correct.
    means, pulls : (classes, D), each class's mean, and its precision times that mean.
    covariances, precisions : (G, D, D).
    distances : (rows, classes), the squared distances over all columns, with 0 for a gap.
    log_roots : (rows, classes), half the log determinant of the covariance over all columns.
    """
    classes, width = pulls.shape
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
                # Choose the gaps if they are few, and otherwise the other columns.
                for j in range(width):
                    chosen[size] = j
                    size += gaps[t, j] == few
                log_root = _cholesky(
                    precisions[g] if few else covariances[g], chosen[:size], factor
                )
            for i in range(size):
                total = 0.0 if few else points[t, chosen[i]]
                if few:
                    for j in range(width):
                        total += precisions[g, chosen[i], j] * points[t, j]
                base[i] = total
            for k in range(g, classes, groups):
                length = 0.0
                for i in range(size):
                    rest = base[i] - (pulls[k, chosen[i]] if few else means[k, chosen[i]])
                    for j in range(i):
                        rest -= factor[i, j] * solved[j]
                    solved[i] = rest / factor[i, i]
                    length += solved[i] ** 2
                distances[t, k] = distances[t, k] - length if few else length
                log_roots[t, k] = log_roots[t, k] + log_root if few else log_root


@kernel
def fill_gaps(offsets: Floats, gaps: Flags, precision: Floats) -> None:
    """Replace the 0 in each gap of `offsets` by its Gaussian mean, given the row's other values.

    `offsets` is (rows, D), the rows less a mean, and `gaps` says where their gaps are. `precision`
    is (D, D).
    """
    width = len(precision)
    factor, solved = np.empty((width, width)), np.empty(width)
    chosen, size = np.empty(width, np.int64), 0
    for t in range(len(offsets)):
        same = t > 0
        for j in range(width):
            same &= gaps[t, j] == gaps[t - 1, j]
        if not same:
            size = 0
            for j in range(width):
                chosen[size] = j
                size += gaps[t, j]
            _cholesky(precision, chosen[:size], factor)
        for i in range(size):
            rest = 0.0
            for j in range(width):
                rest -= precision[chosen[i], j] * offsets[t, j]
            for j in range(i):
                rest -= factor[i, j] * solved[j]
            solved[i] = rest / factor[i, i]
        for i in range(size - 1, -1, -1):
            for j in range(i + 1, size):
                solved[i] -= factor[j, i] * solved[j]
            solved[i] /= factor[i, i]
            offsets[t, chosen[i]] = solved[i]
