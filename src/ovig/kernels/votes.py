"""Blending the answers of the default model's heads into one score for each class.

A *head* is one of the methods whose scores are combined: the cells, the waves or the Gaussian.
"""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import kernel


@kernel
def add_softened(scores: Floats, softness: float, weight: float, out: Floats) -> None:
    """Add `weight` times one head's softened `scores` to `out`. Both are (classes,).

    A score that is d below the best becomes -softness·log(1 + d / softness). That is about -d for
    a small d, but a head that is very sure against a class cannot overrule all the others.
    """
    best = -np.inf
    for k in range(len(out)):
        best = max(best, scores[k])
    for k in range(len(out)):
        if scores[k] < best:
            out[k] -= weight * softness * np.log(1 + (best - scores[k]) / softness)


@kernel
def simplex_level(estimates: Floats) -> float:
    """Return what to take off each estimate so that those left positive sum to 1.

    This is Michelot's method of projecting a vector on the probability simplex.
    """
    level, above = -np.inf, len(estimates) + 1
    while True:
        total, count = 0.0, 0
        for estimate in estimates:
            if estimate > level:
                total, count = total + estimate, count + 1
        if count >= above or count == 0:
            return level
        level, above = (total - 1) / count, count


@kernel
def blend_heads(
    votes: Floats,
    waves: Floats,
    numbers: Floats,
    categories: Floats,
    widths: Floats,
    prior_votes: Floats,
    log_shares: Floats,
    offsets: Floats,
    weights: Floats,
    discriminant_softness: float,
    gaussian_softness: float,
    gaussian_share: float,
) -> None:
    """Overwrite `votes` with log probabilities, up to a constant for each row.

    votes : (rows, classes), the cell head's votes.
    waves : (rows, 2·classes), the ridge's estimates of the probabilities, and then the log
        likelihoods of its discriminant.
    numbers : (rows, classes), the Gaussian head's log p(numbers, class).
    categories : (rows, classes), its log p(categories | class).

    The other arguments are the fields of `predictors.calibration.Calibration`.
    """
    classes = votes.shape[1]
    work = np.empty(classes)
    for t in range(len(votes)):
        row, total = votes[t], 0.0
        for k in range(classes):
            work[k] = waves[t, k]
        level = simplex_level(work)
        for k in range(classes):
            # A hyperbola, which follows an estimate that is clearly positive and never reaches 0.
            above = work[k] - level - widths[k]
            far = np.sqrt(above**2 + widths[k] ** 2) + abs(above)
            work[k] = (far if above >= 0 else widths[k] ** 2 / far) / 2 + prior_votes[k]
            total += work[k]
        for k in range(classes):
            row[k] = weights[1] * np.log(work[k] / total + weights[0] * row[k]) + offsets[k]
            work[k] = waves[t, classes + k] + log_shares[k]
        add_softened(work, discriminant_softness, weights[2], row)
        add_softened(numbers[t], gaussian_softness, weights[3], row)
        add_softened(categories[t], gaussian_softness, weights[4], row)
        if gaussian_share:
            for k in range(classes):
                row[k] += gaussian_share * (numbers[t, k] + categories[t, k] - row[k])
