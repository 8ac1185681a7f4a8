"""Log marginal likelihoods of the Gaussian model's two priors, over a ladder of strengths."""

from math import copysign, lgamma, log, sqrt
from typing import Any

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import helper, kernel
from ovig.kernels.lanes import LINE, aligned, load, multiply_add, peek, poke, store, total, zeros

_TALLIED = 64


@helper
def _reflect(work: Floats, size: int, i: int) -> float:
    """Householder's step that clears row i up to its last entry before the diagonal.

    `work` has the symmetric matrix in `size` rows, then two spare ones. Gives that entry's square.
    """
    row, normal, image, square = i * size, size * size, (size + 1) * size, 0.0
    for j in range(size):
        entry = peek(work, row + j) if j < i else 0.0
        poke(work, normal + j, entry)
        square += entry * entry
    if i < 2 or square < 1e-200:
        return square
    last = peek(work, normal + i - 1)
    length = copysign(sqrt(square), last)
    poke(work, normal + i - 1, last + length)
    per_half, along = 1 / (square + last * length), zeros(LINE)
    for j in range(0, i, LINE):
        even, odd = zeros(LINE), zeros(LINE)
        for r in range(i):
            more = multiply_add(peek(work, normal + r), load(work, r * size + j, LINE), even)
            even, odd = odd, more
        even = multiply_add(-per_half, multiply_add(1.0, even, odd), 0.0)
        store(work, image + j, even)
        along = multiply_add(even, load(work, normal + j, LINE), along)
    excess = -0.5 * per_half * total(along)
    for j in range(0, i, LINE):
        moved = multiply_add(excess, load(work, normal + j, LINE), load(work, image + j, LINE))
        store(work, image + j, moved)
    for r in range(i):
        of_normal, of_image = peek(work, normal + r), peek(work, image + r)
        for j in range(0, i, LINE):
            entries = load(work, r * size + j, LINE)
            entries = multiply_add(of_normal, load(work, image + j, LINE), entries)
            store(work, r * size + j, multiply_add(of_image, load(work, normal + j, LINE), entries))
    return square


@helper
def _log_gammas(least: float, count: int) -> float:
    """Σ log Γ(least + i/2) over i below `count`, by Γ(x + 1) = x·Γ(x)."""
    logs = (count + 1) // 2 * lgamma(least) + count // 2 * lgamma(least + 0.5)
    for i in range(count - 2):
        logs += (count - 1 - i) // 2 * log(least + i / 2)
    return logs


@kernel
def wishart_evidence(scatters: Floats, freedom: Floats, strengths: Floats) -> Floats:
    """Of the class scatters, if each covariance is inverse-Wishart about the pooled one, I.

    In tridiagonal form, which costs far less than eigenvalues, each determinant is a short loop.
    """
    (classes, width, _), rungs = scatters.shape, len(strengths)
    size = -(-width // LINE) * LINE
    work, beside, evidence = aligned((size + 2) * size), np.empty(width), np.empty(rungs)
    for s in range(rungs):
        evidence[s] = -classes * _log_gammas(1 + strengths[s] / 2, width)
    for k in range(classes):
        for i in range(width):
            for j in range(width):
                poke(work, i * size + j, peek(scatters, (k * width + i) * width + j))
        for i in range(width - 1, -1, -1):
            beside[i] = _reflect(work, size, i)
        for s in range(rungs):
            strength, pivot, product, stretch = strengths[s], 1.0, 1.0, 0.0
            for i in range(width):
                rest = peek(work, i * size + i) - beside[i] / (strength * pivot)
                pivot = 1 + (rest / strength if rest > 0 else 0.0)
                product *= pivot
                if product > 1e50 or i == width - 1:  # Saves most logarithms.
                    product, stretch = 1.0, stretch + log(product)
            evidence[s] += _log_gammas(1 + (strength + freedom[k]) / 2, width)
            evidence[s] -= freedom[k] * width / 2 * log(strength)
            evidence[s] -= (width + 1 + strength + freedom[k]) / 2 * stretch
    return evidence


@kernel
def dirichlet_evidence(
    classes: Any, counts: Floats, totals: Floats, shares: Floats, strengths: Floats
) -> Floats:
    """Of one column's counts, if each category's classes are Dirichlet about `shares`.

    Each count adds log Γ(start + count) / Γ(start). Each total takes it off, as one more class.
    """
    evidence, last = np.zeros(len(strengths)), len(shares)
    # An identifier has very many counts, nearly all small whole numbers: tally those first.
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
