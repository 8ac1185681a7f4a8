"""The row loop of the linear baselines, with the update rules of LIBOL 0.3.0."""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import inlined, kernel

PA, OGD, AROW, SCW = range(4)
"""The update rules."""

MOST_COPIES = 100_000
"""A row's weight counts as this many copies at most, because each copy is a step of its own."""

# A step that would move a coefficient further than this is skipped, or a score could overflow.
_LONGEST_MOVE = 1e150


@inlined
def _scw(
    margin: float, variance: float, binary: bool, most: float, phi: float
) -> tuple[float, float]:
    """Return SCW-I's α and β. `most` is the setting C, and `phi` the normal quantile of eta."""
    if margin >= phi * np.sqrt(variance):
        return 0.0, 0.0
    psi, zeta = 1 + phi**2 / 2, 1 + phi**2
    if binary:
        root = np.hypot(margin * phi**2 / 2, phi * np.sqrt(variance * zeta))
        alpha = (root - margin * psi) / (variance * zeta)
    else:
        root = np.hypot(margin * np.sqrt(psi**2 - psi), phi * np.sqrt(2 * variance * psi))
        alpha = (root - margin * psi) / (2 * variance * psi)
    alpha = min(max(alpha, 0.0), most)
    pull, spread = alpha * variance * phi, variance if binary else 2 * variance
    # LIBOL's √u, rearranged so that nothing cancels.
    root_u = 2 * spread / (pull + np.hypot(pull, 2 * np.sqrt(spread)))
    return alpha, alpha * phi / (root_u + pull)


@inlined
def _step(
    rule: int, constants: Floats, margin: float, variance: float, binary: bool, time: float
) -> tuple[float, float]:
    """Return α, the length of the step along Σx, and β, by which Σ shrinks.

    `variance` is xᵀΣx, and `time` is the weight of the rows so far. `binary` says that at most two
    classes have had a row.
    """
    if rule == SCW:
        return _scw(margin, variance, binary, constants[0], constants[1])
    loss = 1 - margin
    if loss <= 0:
        return 0.0, 0.0
    if rule == PA:
        return loss / (variance if binary else 2 * variance), 0.0
    if rule == OGD:
        return constants[0] / np.sqrt(time), 0.0
    beta = 1 / (variance + constants[0])
    return loss * beta, beta


@inlined
def _best_rival(scores: Floats, counts: Floats, true: int) -> int:
    """Return the best-scoring class, other than `true`, that has had a row, or else -1.

    A tie goes to the first class.
    """
    rival = -1
    for k in range(len(scores)):
        if k != true and counts[k] > 0 and (rival < 0 or scores[k] > scores[rival]):
            rival = k
    return rival


@kernel
def test_then_train(
    rule: int,
    constants: Floats,
    values: Floats,
    indices: Ints,
    starts: Ints,
    dense: bool,
    classes: Ints,
    weights: Floats,
    counts: Floats,
    coefficients: Floats,
    covariance: Floats,
    out: Floats,
) -> None:
    """Write each row's margins to `out`, unless that is empty, and then learn the row in place.

    `constants` are the rule's settings. `values`, `indices` and `starts` are the rows in CSR form,
    except that if `dense` they all share one row of `indices`. `counts` holds each class's weight,
    and `coefficients` is (columns, classes). `covariance` is Σ, or is empty for a first-order rule,
    whose Σ is the identity.
    """
    width, class_count = coefficients.shape
    scores, moves = np.empty(class_count), np.zeros(class_count)
    direction = np.empty(len(covariance))
    seen = np.count_nonzero(counts)
    for t in range(len(classes)):
        true, start, size = classes[t], starts[t], starts[t + 1] - starts[t]
        first = 0 if dense else start
        if seen == 1 and counts[true] == 0:
            # The second class is the other side of the one binary vector.
            coefficients[:, true] = -coefficients[:, np.argmax(counts)]
        scores[:] = 0
        for i in range(size):
            value, column = values[start + i], indices[first + i]
            for k in range(class_count):
                scores[k] += value * coefficients[column, k]
        if len(out):
            for k in range(class_count):
                out[t, k] = scores[k] if counts[k] > 0 else -np.inf
        time = counts.sum()
        seen += counts[true] == 0
        counts[true] += weights[t]

        variance = 0.0
        if len(covariance):
            direction[:] = 0
            for i in range(size):
                value, column = values[start + i], indices[first + i]
                for j in range(width):
                    direction[j] += value * covariance[column, j]
            for i in range(size):
                variance += values[start + i] * direction[indices[first + i]]
        else:
            for i in range(size):
                variance += values[start + i] ** 2

        # Every copy of a row moves along the same direction, so the copies need only scalars.
        # `left` is what remains of Σx, and `shrink` the total β, both against the first copy's.
        left, shrink, copies, binary = 1.0, 0.0, min(weights[t], MOST_COPIES), seen <= 2
        while copies > 0 and variance * left > 0:
            share, spread = min(copies, 1.0), variance * left
            copies -= 1
            time += share
            rival = _best_rival(scores, counts, true)
            margin = scores[true] - (scores[rival] if rival >= 0 else -scores[true])
            alpha, beta = _step(rule, constants, margin, spread, binary, max(time, 1.0))
            if not 0 < alpha * np.sqrt(spread) < _LONGEST_MOVE:
                break
            # The two classes of a binary problem hold half of the one vector each.
            move = alpha * share * left * (0.5 if binary else 1.0)
            moves[true] += move
            scores[true] += move * variance
            if rival >= 0:
                moves[rival] -= move
                scores[rival] -= move * variance
            shrink += beta * share * left**2
            left *= 1 - beta * share * spread

        for k in range(class_count):
            if moves[k] != 0:
                for j in range(len(direction)):
                    coefficients[j, k] += moves[k] * direction[j]
                for i in range(0 if len(direction) else size):
                    coefficients[indices[first + i], k] += moves[k] * values[start + i]
                moves[k] = 0
        if shrink > 0:
            direction *= np.sqrt(shrink)
            for i in range(width):
                along = direction[i]
                for j in range(width):
                    covariance[i, j] -= along * direction[j]
