"""Blending the `adaptive` model's experts, with weights that follow their recent log loss.

An expert's weight is called its trust, to tell it from a row's weight. The trusts are the
coefficients of a logistic regression, tracked by an extended Kalman filter. So experts that say the
same thing share their trust, and an expert that is consistently wrong gets a negative one.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import kernel

INITIAL_VARIANCE = 0.4
"""The variance of each trust before any row."""
DRIFT = 1e-4
"""With each row, the trusts' covariance moves this share of the way back to its initial value."""
SOFTNESS = 5.0
"""A class this far behind an expert's favourite falls further behind only by the logarithm."""
LEAST_CURVATURE = 0.2
"""The least ratio of the loss's curvature to its slope. A confident mistake has almost no
curvature, so a plain Newton step would overshoot."""

# A row's weight is capped, since a heavier one would leave only rounding in the covariance.
_MOST_WEIGHT = 1e3


@kernel
def _soften(scores: Floats, first_expert: Floats, out: Floats) -> None:
    """Write to `out` one expert's `scores` less their best, with large deficits shrunk.

    All are (classes,). A class that `first_expert` scores -inf has had no row, and gets 0.
    """
    best = -np.inf
    for k in range(len(scores)):
        if first_expert[k] > -np.inf:
            best = max(best, scores[k])
    for k in range(len(scores)):
        behind = best - scores[k]
        out[k] = -SOFTNESS * np.log1p(behind / SOFTNESS) if first_expert[k] > -np.inf else 0.0


@kernel
def _margins(votes: Floats, scores: Floats, y: int, margins: Floats) -> float:
    """Return the probability that the blended `scores` give to the classes other than `y`.

    Also write to `margins`, (experts,), how far each expert's vote for `y` exceeds its mean vote
    for those others, weighted by their probabilities. `votes` is (experts, classes). All is 0 if
    `y` has had no row, or no other class has.
    """
    best, total = -np.inf, 0.0
    for k in range(len(scores)):
        if k != y:
            best = max(best, scores[k])
    margins[:] = 0.0
    if best == -np.inf or scores[y] == -np.inf:
        return 0.0
    for k in range(len(scores)):
        share = np.exp(scores[k] - best) if k != y else 0.0
        total += share
        for e in range(len(margins)):
            margins[e] += share * (votes[e, y] - votes[e, k])
    for e in range(len(margins)):
        margins[e] /= total
    return float(total / (total + np.exp(scores[y] - best)))


@kernel
def blend_experts(
    evidence: Floats,
    classes: Ints,
    weights: Floats,
    start: Floats,
    trust: Floats,
    covariance: Floats,
) -> Floats:
    """Return the blended scores, (rows, classes), and learn from each row after scoring it.

    evidence : (rows, experts, classes), the experts' scores. The first expert gives -inf to a class
        that has had no row, and so does the result.
    classes, weights : (rows,), or empty to score without learning.
    start : (experts,), the initial trusts, towards which they slowly decay.
    trust : (experts,), updated in place.
    covariance : (experts, experts), the filter's covariance of the trusts, updated in place.
    """
    rows, experts, class_count = evidence.shape
    scores = np.zeros((rows, class_count))
    votes, margins, step = np.empty((experts, class_count)), np.empty(experts), np.empty(experts)
    for t in range(rows):
        for e in range(experts):
            _soften(evidence[t, e], evidence[t, 0], votes[e])
            for k in range(class_count):
                scores[t, k] += trust[e] * votes[e, k]
        for k in range(class_count):
            if evidence[t, 0, k] == -np.inf:
                scores[t, k] = -np.inf
        if not len(classes):
            continue

        wrong = _margins(votes, scores[t], classes[t], margins)
        slope, variance = min(weights[t], _MOST_WEIGHT) * wrong, 0.0
        curvature = slope * max(1 - wrong, LEAST_CURVATURE)
        for e in range(experts):
            total = 0.0
            for f in range(experts):
                total += covariance[e, f] * margins[f]
            step[e] = total
            variance += total * margins[e]
        damping = 1 / (1 + curvature * variance)
        for e in range(experts):
            trust[e] += slope * damping * step[e]
            trust[e] += DRIFT / 2 * (start[e] - trust[e])
            for f in range(experts):
                updated = covariance[e, f] - curvature * damping * step[e] * step[f]
                covariance[e, f] = (1 - DRIFT) * updated
            covariance[e, e] += DRIFT * INITIAL_VARIANCE
    return scores
