"""Log marginal likelihoods of the Gaussian model's two priors, over a ladder of strengths."""

from math import lgamma

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import kernel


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
def dirichlet_evidence(counts: Floats, shares: Floats, strengths: Floats) -> Floats:
    """Of the (categories, classes) counts, if each category's classes are Dirichlet about `shares`."""
    evidence = np.zeros(len(strengths))
    empty = np.empty((len(shares), len(strengths)))
    whole = np.empty(len(strengths))
    for s, strength in enumerate(strengths):
        whole[s] = lgamma(strength)
        for k in range(len(shares)):
            empty[k, s] = lgamma(strength * shares[k])
    for b in range(len(counts)):
        total = 0.0
        for k in range(len(shares)):
            if counts[b, k] > 0:
                total += counts[b, k]
                for s, strength in enumerate(strengths):
                    evidence[s] += lgamma(strength * shares[k] + counts[b, k]) - empty[k, s]
        for s, strength in enumerate(strengths):
            evidence[s] -= lgamma(strength + total) - whole[s]
    return evidence
