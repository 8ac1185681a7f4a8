"""Log marginal likelihoods, by which the Gaussian model chooses the strengths of its two priors.

Each is worked out for a series of candidate strengths, up to a constant that they share.
"""

from math import copysign, lgamma, log, sqrt

import numpy as np

from ovig.arrays import Floats, Shorts
from ovig.kernels.compiling import helper, kernel
from ovig.kernels.lanes import (
    LINE,
    aligned_zeros,
    load,
    multiply_add,
    peek,
    poke,
    store,
    total,
    zeros,
)

# Whole counts below this are tallied, so that each has its log Γ worked out only once.
_TALLIED = 64


@helper
def _reflect(work: Floats, stride: int, i: int) -> float:
    """Apply the Householder reflection that zeroes row i left of its subdiagonal entry.

    Return the square of the subdiagonal entry that results. Only the leading (i, i) block is
    updated. `work` is a flat (stride + 2, stride) array: the symmetric matrix, and then two scratch
    rows for the reflection's normal and for its image under the matrix.
    """
    row, normal, image, square = i * stride, stride * stride, (stride + 1) * stride, 0.0
    for j in range(stride):
        entry = peek(work, row + j) if j < i else 0.0
        poke(work, normal + j, entry)
        square += entry * entry
    if i < 2 or square < 1e-200:
        return square
    last = peek(work, normal + i - 1)
    length = copysign(sqrt(square), last)
    poke(work, normal + i - 1, last + length)
    scale, along = 1 / (square + last * length), zeros(LINE)
    for j in range(0, i, LINE):
        even, odd = zeros(LINE), zeros(LINE)
        for r in range(i):
            more = multiply_add(peek(work, normal + r), load(work, r * stride + j, LINE), even)
            even, odd = odd, more
        even = multiply_add(-scale, multiply_add(1.0, even, odd), 0.0)
        store(work, image + j, even)
        along = multiply_add(even, load(work, normal + j, LINE), along)
    excess = -0.5 * scale * total(along)
    for j in range(0, i, LINE):
        moved = multiply_add(excess, load(work, normal + j, LINE), load(work, image + j, LINE))
        store(work, image + j, moved)
    for r in range(i):
        of_normal, of_image = peek(work, normal + r), peek(work, image + r)
        for j in range(0, i, LINE):
            entries = load(work, r * stride + j, LINE)
            entries = multiply_add(of_normal, load(work, image + j, LINE), entries)
            entries = multiply_add(of_image, load(work, normal + j, LINE), entries)
            store(work, r * stride + j, entries)
    return square


@helper
def _log_gammas(least: float, count: int) -> float:
    """Return Σ log Γ(least + i/2) over i below `count`, using Γ(x + 1) = x·Γ(x)."""
    logs = (count + 1) // 2 * lgamma(least) + count // 2 * lgamma(least + 0.5)
    for i in range(count - 2):
        logs += (count - 1 - i) // 2 * log(least + i / 2)
    return logs


@kernel
def wishart_evidence(scatters: Floats, freedom: Floats, strengths: Floats) -> Floats:
    """Return the log marginal likelihood of the classes' scatters for each of `strengths`.

    Each class's covariance has an inverse-Wishart prior whose mean is the identity, and which is
    worth `strength` rows. Each scatter is first made tridiagonal, which costs far less than its
    eigenvalues, and makes det(I + scatter / strength) a short loop.

    scatters : (classes, D, D), whitened so that the pooled covariance is the identity.
    freedom : (classes,), the degrees of freedom of each scatter.
    """
    (classes, width, _), candidates = scatters.shape, len(strengths)
    stride = -(-width // LINE) * LINE
    work = aligned_zeros((stride + 2) * stride)
    off_diagonal, evidence = np.empty(width), np.empty(candidates)
    for s in range(candidates):
        evidence[s] = -classes * _log_gammas(1 + strengths[s] / 2, width)
    for k in range(classes):
        for i in range(width):
            for j in range(width):
                poke(work, i * stride + j, peek(scatters, (k * width + i) * width + j))
        for i in range(width - 1, -1, -1):
            off_diagonal[i] = _reflect(work, stride, i)
        for s in range(candidates):
            strength, pivot, product, log_determinant = strengths[s], 1.0, 1.0, 0.0
            for i in range(width):
                rest = peek(work, i * stride + i) - off_diagonal[i] / (strength * pivot)
                pivot = 1 + (rest / strength if rest > 0 else 0.0)
                product *= pivot
                # Multiplying the pivots first saves most logarithms.
                if product > 1e50 or i == width - 1:
                    product, log_determinant = 1.0, log_determinant + log(product)
            evidence[s] += _log_gammas(1 + (strength + freedom[k]) / 2, width)
            evidence[s] -= freedom[k] * width / 2 * log(strength)
            evidence[s] -= (width + 1 + strength + freedom[k]) / 2 * log_determinant
    return evidence


@kernel
def dirichlet_evidence(
    classes: Shorts, counts: Floats, totals: Floats, shares: Floats, strengths: Floats
) -> Floats:
    """Return the log marginal likelihood of one string column's counts for each of `strengths`.

    Each category's class probabilities have a Dirichlet prior whose mean is `shares`, and which is
    worth `strength` rows. A count adds log Γ(start + count) - log Γ(start), where the start is its
    class's part of that prior. A category's total takes off the same term for the whole prior, and
    is handled as a count of one more class.

    classes, counts : the class and the weight of each (category, class) that has rows.
    totals : (categories,), the weight of each category.
    shares : (classes,), each class's share of the column's values.
    """
    evidence, last = np.zeros(len(strengths)), len(shares)
    # An identifier has very many counts, nearly all small whole numbers, so those are tallied.
    # The one loop goes through the counts, then the totals, and then the tally.
    tally, given = np.zeros((last + 1) * _TALLIED), len(counts) + len(totals)
    for i in range(given + len(tally)):
        if i >= given:
            place = i - given
            k, count, times = place // _TALLIED, float(place % _TALLIED), tally[place]
        elif i >= len(counts):
            k, count, times = last, totals[i - len(counts)], -1.0
        else:
            k, count, times = int(classes[i]), counts[i], 1.0
        if i < given and count < _TALLIED and count == np.floor(count):
            tally[k * _TALLIED + np.int64(count)] += times
        elif times and count:
            for s in range(len(strengths)):
                start = strengths[s] * (shares[k] if k < last else 1.0)
                evidence[s] += times * (lgamma(start + count) - lgamma(start))
    return evidence
