"""Loops behind the class means and scatters (eqs 16-21).

Scatters come as (classes, D, D), or as (classes, 1, D) when only the diagonal is kept.
"""

import numpy as np

from ovig.arrays import Floats, Ints, Keys
from ovig.kernels.compiling import inlined, kernel


@inlined
def _fingerprint(bits: np.uint64) -> float:
    """A number in [0, 1) that scrambles a float's bits. Both zeros give 0."""
    bits = np.uint64(0) if bits == np.uint64(0x8000000000000000) else bits
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return float(np.int32(bits >> np.uint64(40))) * 2.0**-24


@kernel
def fingerprints(values: Floats) -> Floats:
    """The fingerprint of each value of a flat array."""
    bits = values.view(np.uint64)
    prints = np.empty(len(values))
    for i in range(len(values)):
        prints[i] = _fingerprint(bits[i])
    return prints


@kernel
def add_rows(
    rows: Floats,
    classes: Ints,
    weights: Floats,
    count: Floats,
    present: Floats,
    mean: Floats,
    scatter: Floats,
    prints: Floats,
) -> bool:
    """Welford's update (eqs 20-21) with weights. Does nothing, and says so, if it meets a gap."""
    n, width = rows.shape
    for t in range(n):
        for j in range(width):
            if np.isnan(rows[t, j]) or present[classes[t], j] != count[classes[t]]:
                return False
    bits: Keys = rows.view(np.uint64)
    step = np.empty(width)
    for t in range(n):
        k, weight = classes[t], weights[t]
        share = weight / (count[k] + weight)
        gain = count[k] * share
        count[k] += weight
        for j in range(width):
            step[j] = rows[t, j] - mean[k, j]
            mean[k, j] += share * step[j]
            present[k, j] = count[k]
            mark = _fingerprint(bits[t, j])
            prints[k, 0, j] += weight * mark
            prints[k, 1, j] += weight * mark * mark
        if scatter.shape[1] == width:
            for i in range(width):
                scaled = gain * step[i]
                for j in range(width):
                    scatter[k, i, j] += scaled * step[j]
        else:
            for j in range(width):
                scatter[k, 0, j] += gain * step[j] * step[j]
    return True


@kernel
def class_means(
    rows: Floats,
    classes: Ints,
    weights: Floats,
    count: Floats,
    present: Floats,
    mean: Floats,
    prints: Floats,
) -> None:
    """Fill zeroed arrays with eq. 16, over the values that are there.

    Each sum is taken about its first value, so a constant column has exactly that mean.
    """
    bits: Keys = rows.view(np.uint64)
    first = np.zeros(mean.shape)
    for t in range(rows.shape[0]):
        k, weight = classes[t], weights[t]
        count[k] += weight
        row, row_bits, origin, total = rows[t], bits[t], first[k], mean[k]
        seen, marks, squares = present[k], prints[k, 0], prints[k, 1]
        for j in range(len(row)):
            gap = np.isnan(row[j])
            value = 0.0 if gap else row[j]
            counted = 0.0 if gap else weight
            origin[j] = value if seen[j] == 0 else origin[j]
            seen[j] += counted
            total[j] += counted * (value - origin[j])
        for j in range(len(row)):
            counted = 0.0 if np.isnan(row[j]) else weight
            mark = _fingerprint(row_bits[j])
            marks[j] += counted * mark
            squares[j] += counted * mark * mark
    for k in range(mean.shape[0]):
        for j in range(mean.shape[1]):
            if present[k, j] > 0:
                mean[k, j] = first[k, j] + mean[k, j] / present[k, j]


@kernel
def group_by_class(classes: Ints, class_count: int) -> tuple[Ints, Ints]:
    """Row numbers sorted by class, and where each class starts among them."""
    starts = np.zeros(class_count + 1, np.int64)
    for k in classes:
        starts[k + 1] += 1
    for k in range(class_count):
        starts[k + 1] += starts[k]
    ends = starts.copy()
    order = np.empty(len(classes), np.int64)
    for t in range(len(classes)):
        order[ends[classes[t]]] = t
        ends[classes[t]] += 1
    return order, starts


@kernel
def centre(rows: Floats, chosen: Ints, weights: Floats, mean: Floats) -> Floats:
    """√weight · (row - mean) for the chosen rows, with 0 for a gap: eq. 17 is its Gram matrix."""
    centred = np.empty((len(chosen), len(mean)))
    for place in range(len(chosen)):
        row, out, root = rows[chosen[place]], centred[place], np.sqrt(weights[chosen[place]])
        for j in range(len(mean)):
            out[j] = 0.0 if np.isnan(row[j]) else root * (row[j] - mean[j])
    return centred


@kernel
def add_scatters(scatter: Floats, other: Floats, sign: float, gain: Floats, step: Floats) -> None:
    """Chan's rule, for each class: `scatter += sign·other + gain·step·stepᵀ`."""
    for k in range(scatter.shape[0]):
        for i in range(scatter.shape[1]):
            scaled = gain[k] * step[k, i]
            for j in range(scatter.shape[2]):
                scatter[k, i, j] += sign * other[k, i, j] + scaled * step[k, j]
