"""Experts' scores, summed with a trust in each that follows the recent log loss.

The trusts are the coefficients of a logistic regression, tracked by an extended Kalman filter. So
experts that say the same thing share their trust, and one that has turned wrong is read backwards.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import kernel

DOUBT = 0.4
"""The variance of each trust before any row."""
DRIFT = 1e-4
"""The share of that doubt which comes back with each row."""
SOFTNESS = 5.0
"""A class this far behind an expert's favourite falls further behind only by the logarithm."""
LEAST_CURVATURE = 0.2
"""A confident mistake has almost no curvature, so a plain Newton step would overshoot."""

# Past this weight a row would leave the doubts with nothing but rounding.
_HEAVIEST = 1e3


@kernel
def _soften(scores: Floats, seen: Floats, out: Floats) -> None:
    best = -np.inf
    for k in range(len(scores)):
        if seen[k] > -np.inf:
            best = max(best, scores[k])
    for k in range(len(scores)):
        out[k] = -SOFTNESS * np.log1p((best - scores[k]) / SOFTNESS) if seen[k] > -np.inf else 0.0


@kernel
def _lead(votes: Floats, scores: Floats, y: int, lead: Floats) -> float:
    """The chance given to the rivals of `y`. `lead` gets each expert's vote for `y` over theirs."""
    best, total = -np.inf, 0.0
    for k in range(len(scores)):
        if k != y:
            best = max(best, scores[k])
    lead[:] = 0.0
    if best == -np.inf or scores[y] == -np.inf:
        return 0.0
    for k in range(len(scores)):
        share = np.exp(scores[k] - best) if k != y else 0.0
        total += share
        for e in range(len(lead)):
            lead[e] += share * (votes[e, y] - votes[e, k])
    for e in range(len(lead)):
        lead[e] /= total
    return float(total / (total + np.exp(scores[y] - best)))


@kernel
def blend(
    evidence: Floats, classes: Ints, weights: Floats, start: Floats, trust: Floats, doubt: Floats
) -> Floats:
    """(rows, K) scores. If `classes` are given, each row then moves `trust` and `doubt`.

    `evidence` is (rows, experts, K). The first expert gives -inf to a class that has had no row.
    """
    rows, experts, count = evidence.shape
    scores = np.zeros((rows, count))
    votes, lead, step = np.empty((experts, count)), np.empty(experts), np.empty(experts)
    for t in range(rows):
        for e in range(experts):
            _soften(evidence[t, e], evidence[t, 0], votes[e])
            for k in range(count):
                scores[t, k] += trust[e] * votes[e, k]
        for k in range(count):
            if evidence[t, 0, k] == -np.inf:
                scores[t, k] = -np.inf
        if not len(classes):
            continue

        wrong = _lead(votes, scores[t], classes[t], lead)
        slope, variance = min(weights[t], _HEAVIEST) * wrong, 0.0
        curvature = slope * max(1 - wrong, LEAST_CURVATURE)
        for e in range(experts):
            total = 0.0
            for f in range(experts):
                total += doubt[e, f] * lead[f]
            step[e] = total
            variance += total * lead[e]
        damping = 1 / (1 + curvature * variance)
        for e in range(experts):
            trust[e] += slope * damping * step[e]
            trust[e] += DRIFT / 2 * (start[e] - trust[e])
            for f in range(experts):
                doubt[e, f] = (1 - DRIFT) * (doubt[e, f] - curvature * damping * step[e] * step[f])
            doubt[e, e] += DRIFT * DOUBT
    return scores
