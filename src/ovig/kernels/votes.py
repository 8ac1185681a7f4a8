"""Turning the scores of the default model's heads into votes that can be added."""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import kernel


@kernel
def add_softmax(scores: Floats, sharpness: float, weight: float, out: Floats) -> None:
    """Add `weight` times the softmax of `sharpness` times each row of scores."""
    chances = np.empty(out.shape[1])
    for t in range(len(out)):
        best, total = -np.inf, 0.0
        for k in range(len(chances)):
            best = max(best, scores[t, k])
        for k in range(len(chances)):
            chances[k] = np.exp(sharpness * (scores[t, k] - best))
            total += chances[k]
        for k in range(len(chances)):
            out[t, k] += weight / total * chances[k]


@kernel
def nearest_probabilities(estimates: Floats) -> Floats:
    """Project each row on the simplex, by Michelot's method: raise a level until it holds."""
    out = np.empty_like(estimates)
    for t in range(len(out)):
        level, above = -np.inf, out.shape[1] + 1
        while True:
            total, count = 0.0, 0
            for k in range(out.shape[1]):
                if estimates[t, k] > level:
                    total, count = total + estimates[t, k], count + 1
            if count >= above or count == 0:
                break
            level, above = (total - 1) / count, count
        for k in range(out.shape[1]):
            out[t, k] = max(estimates[t, k] - level, 0.0)
    return out
