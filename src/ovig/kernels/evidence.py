"""Log marginal likelihoods, by which the Gaussian model chooses the strengths of its two priors.

Each is worked out for a series of candidate strengths, up to a constant that they share.
"""

from math import copysign, lgamma, log, sqrt

import numpy as np

from ovig.arrays import Floats, Shorts
from ovig.kernels.compiling import helper, kernel

# Whole counts below this are tallied, so that each has its log Γ worked out only once.
_TALLIED = 64


@helper
def _reflect(matrix: Floats, i: int, image: Floats) -> float:
    """Apply the Householder reflection that zeroes row i left of its subdiagonal entry.

    Return the square of the subdiagonal entry that results. Only the leading (i, i) block of the
    symmetric `matrix` is updated, and that part of row i is overwritten by the reflection's normal.
    `image`, (D,), is scratch space for the normal's image under the matrix.
    """
    normal, square = matrix[i], 0.0
    for j in range(i):
        square += normal[j] ** 2
    if i < 2 or square < 1e-200:
        return square
    last = normal[i - 1]
    length = copysign(sqrt(square), last)
    normal[i - 1] += length
    scale, along = 1 / (square + last * length), 0.0
    for r in range(i):
        total = 0.0
        for j in range(i):
            total += matrix[r, j] * normal[j]
        image[r] = -scale * total
        along += image[r] * normal[r]
    for j in range(i):
        image[j] -= 0.5 * scale * along * normal[j]
    for r in range(i):
        row, of_normal, of_image = matrix[r], normal[r], image[r]
        for j in range(i):
            row[j] += of_normal * image[j] + of_image * normal[j]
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
    off_diagonal, image, evidence = np.empty(width), np.empty(width), np.empty(candidates)
    for s in range(candidates):
        evidence[s] = -classes * _log_gammas(1 + strengths[s] / 2, width)
    for k in range(classes):
        matrix = scatters[k].copy()
        for i in range(width - 1, -1, -1):
            off_diagonal[i] = _reflect(matrix, i, image)
        for s in range(candidates):
            strength, pivot, product, log_determinant = strengths[s], 1.0, 1.0, 0.0
            for i in range(width):
                rest = matrix[i, i] - off_diagonal[i] / (strength * pivot)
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
