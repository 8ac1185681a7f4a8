"""Log marginal likelihoods of the Gaussian model's two priors, over a ladder of strengths."""

from math import lgamma

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import kernel

_TALLIED = 64


@kernel
def wishart_evidence(eigenvalues: Floats, freedom: Floats, strengths: Floats) -> Floats:
    """Of the class scatters, if each covariance is inverse-Wishart about the pooled one.

    `eigenvalues`, (classes, D), are those of each scatter once the pooled covariance is I.
    """
    classes, width = eigenvalues.shape
    evidence = np.zeros(len(strengths))
    for s, strength in enumerate(strengths):
        before = width + 1 + strength
        for j in range(width):
            evidence[s] -= classes * lgamma((before - j) / 2)
        for k in range(classes):
            after = before + freedom[k]
            evidence[s] -= freedom[k] * width / 2 * np.log(strength)
            for j in range(width):
                stretch = np.log1p(max(eigenvalues[k, j], 0.0) / strength)
                evidence[s] += lgamma((after - j) / 2) - after / 2 * stretch
    return evidence


@kernel
def _add_rising(evidence: Floats, counts: Floats, starts: Floats, sign: float) -> None:
    """Add Σ log Γ(start + count) / Γ(start) for each of `starts`."""
    # An identifier has very many counts, nearly all small whole numbers: tally those first.
    tally = np.zeros(_TALLIED)
    for count in counts:
        if count < _TALLIED and count == np.floor(count):
            tally[int(count)] += 1
        else:
            for s, start in enumerate(starts):
                evidence[s] += sign * (lgamma(start + count) - lgamma(start))
    for whole in range(1, _TALLIED):
        for s in range(len(starts) if tally[whole] else 0):
            evidence[s] += sign * tally[whole] * (lgamma(starts[s] + whole) - lgamma(starts[s]))


@kernel
def dirichlet_evidence(counts: Floats, totals: Floats, shares: Floats, strengths: Floats) -> Floats:
    """Of (classes, categories) counts, if each category's classes are Dirichlet about `shares`."""
    evidence, starts = np.zeros(len(strengths)), np.empty(len(strengths))
    _add_rising(evidence, totals, strengths, -1.0)
    for k in range(len(shares)):
        for s in range(len(strengths)):
            starts[s] = strengths[s] * shares[k]
        _add_rising(evidence, counts[k], starts, 1.0)
    return evidence
