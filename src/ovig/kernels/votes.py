"""Turning the scores of the default model's heads into one score for each class."""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import kernel

DISCRIMINANT_SOFTNESS, GAUSSIAN_SOFTNESS = 1.65, 100.0
"""A class this far behind a head's favourite falls further behind only by the logarithm."""


@kernel
def add_softened(scores: Floats, softness: float, weight: float, out: Floats) -> None:
    """Add `weight` times how far each score is below the best, shrunk beyond `softness`."""
    best = -np.inf
    for k in range(len(out)):
        best = max(best, scores[k])
    for k in range(len(out)):
        if scores[k] < best:
            out[k] -= weight * softness * np.log(1 + (best - scores[k]) / softness)


@kernel
def simplex_level(estimates: Floats) -> float:
    """What to take off each estimate so that the positive ones sum to 1, by Michelot's method."""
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
def finish_votes(
    votes: Floats,
    waves: Floats,
    numbers: Floats,
    categories: Floats,
    widths: Floats,
    spare: Floats,
    log_shares: Floats,
    offsets: Floats,
    weights: Floats,
    gaussian_share: float,
) -> None:
    """Turn the cells' `votes` into scores, with the other heads' answers and a `Calibration`.

    `numbers` are the Gaussian head's scores from those alone, and `categories` what it adds.
    """
    classes = votes.shape[1]
    work = np.empty(classes)
    for t in range(len(votes)):
        row, total = votes[t], 0.0
        for k in range(classes):
            work[k] = waves[t, k]
        level = simplex_level(work)
        for k in range(classes):
            # A hyperbola: the estimate where that is clearly positive, and never 0.
            above = work[k] - level - widths[k]
            far = np.sqrt(above**2 + widths[k] ** 2) + abs(above)
            work[k] = (far if above >= 0 else widths[k] ** 2 / far) / 2 + spare[k]
            total += work[k]
        for k in range(classes):
            row[k] = weights[1] * np.log(work[k] / total + weights[0] * row[k]) + offsets[k]
            work[k] = waves[t, classes + k] + log_shares[k]
        add_softened(work, DISCRIMINANT_SOFTNESS, weights[2], row)
        add_softened(numbers[t], GAUSSIAN_SOFTNESS, weights[3], row)
        add_softened(categories[t], GAUSSIAN_SOFTNESS, weights[4], row)
        for k in range(classes if gaussian_share else 0):
            row[k] += gaussian_share * (numbers[t, k] + categories[t, k] - row[k])
