"""Turning the scores of the default model's heads into votes that can be added."""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import inlined, kernel


@inlined
def _add_softmax(scores: Floats, sharpness: float, weight: float, out: Floats) -> None:
    """Add `weight` times the softmax of `sharpness` times the scores, which it overwrites."""
    best, total = -np.inf, 0.0
    for k in range(len(out)):
        best = max(best, scores[k])
    for k in range(len(out)):
        scores[k] = np.exp(sharpness * (scores[k] - best))
        total += scores[k]
    for k in range(len(out)):
        out[k] += weight / total * scores[k]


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
    waves: Floats, gaussian: Floats, log_shares: Floats, spare: Floats, mix: Floats, votes: Floats
) -> None:
    """Add the waves' and the Gaussian head's votes to `votes`, and turn those into scores.

    `mix` is the Gaussian head's sharpness and weight, the discriminant's, and the last sharpness.
    """
    classes = votes.shape[1]
    work = np.empty(classes)
    for t in range(len(votes)):
        row = votes[t]
        for k in range(classes):
            work[k] = waves[t, k]
        level = simplex_level(work)
        for k in range(classes):
            row[k] += max(work[k] - level, 0.0) + spare[k]
            work[k] = gaussian[t, k]
        _add_softmax(work, mix[0], mix[1], row)
        for k in range(classes):
            work[k] = mix[2] * waves[t, classes + k] + log_shares[k]
        _add_softmax(work, 1.0, mix[3], row)
        for k in range(classes):
            row[k] = mix[4] * np.log(row[k])
