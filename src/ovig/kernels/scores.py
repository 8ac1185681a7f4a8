"""Loops over a model's input and output."""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import in_place, kernel

# e to this power no longer changes a sum that holds a 1.
_NEGLIGIBLE = -37.0


@in_place
def all_within(values: Floats, limit: float, gaps: bool) -> bool:
    """Whether every value of a flat array is at most `limit` in size, or a permitted NaN."""
    outside, missing, size = 0, 0, len(values) // 4
    # One core reads memory faster from four places at once than from one.
    a, b, c, d = values, values[size:], values[2 * size :], values[3 * size :]
    for i in range(size):
        outside += (abs(a[i]) > limit) | (abs(b[i]) > limit)
        outside += (abs(c[i]) > limit) | (abs(d[i]) > limit)
        missing += np.isnan(a[i] + b[i] + c[i] + d[i])
    for value in d[size:]:
        outside += abs(value) > limit
        missing += np.isnan(value)
    return outside == 0 and (gaps or missing == 0)


@in_place
def normalise(scores: Floats) -> None:
    """Turn each row of scores into log probabilities, in place."""
    for t in range(scores.shape[0]):
        best = -np.inf
        for k in range(scores.shape[1]):
            best = max(best, scores[t, k])
        total = 0.0
        for k in range(scores.shape[1]):
            scores[t, k] -= best
            if scores[t, k] > _NEGLIGIBLE:
                total += np.exp(scores[t, k])
        log_total = np.log(total)
        for k in range(scores.shape[1]):
            scores[t, k] -= log_total


@kernel
def grade(scores: Floats, classes: Ints, worst_loss: float) -> tuple[Ints, Ints, float]:
    """Each row's prediction and the place of its true class, from 0, and the summed log loss.

    Ties go to the first class. -1 stands for no prediction, or a true class that scored -inf.
    """
    n, class_count = scores.shape
    predicted, places = np.empty(n, np.int64), np.empty(n, np.int64)
    near = np.empty(class_count + 1)
    loss = 0.0
    for t in range(n):
        truth = classes[t]
        own, place = scores[t, truth], 0
        for k in range(class_count):
            place += (scores[t, k] > own) | ((scores[t, k] == own) & (k < truth))
        choice = truth
        if place > 0:
            choice = 0
            for k in range(class_count):
                choice = k if scores[t, k] > scores[t, choice] else choice
        best = scores[t, choice]
        predicted[t] = choice if best > -np.inf else -1
        places[t] = place if own > -np.inf else -1
        # Gather the few rivals that matter without a branch; exp is the costly part.
        rivals = 0
        for k in range(class_count):
            near[rivals] = scores[t, k] - best
            rivals += (scores[t, k] - best > _NEGLIGIBLE) & (k != choice)
        rest = 0.0
        for i in range(rivals):
            rest += np.exp(near[i])
        loss += min(best - own + np.log(1 + rest), worst_loss) if own > -np.inf else worst_loss
    return predicted, places, loss
