"""The loops behind each class's means and scatter (the paper's eqs 16-21).

The arrays that hold the sums are the fields of `sums.moments.Moments`, which describes them. For K
classes and D columns, `count` is (K,), `present` and `mean` are (K, D), `fingerprints` and `powers`
are (K, 2, D), and `pairs` is (K, 2, D, D). `scatter` is (K, D, D), or (K, 1, D) when only its
diagonal is kept. Rows come as `rows`, (rows, D), with `classes` and `weights`, (rows,).
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import in_place, inlined, kernel

MomentSums = tuple[Floats, Floats, Floats, Floats, Floats]
"""The arrays that all moments have: `count`, `present`, `mean`, `scatter` and `fingerprints`."""


@inlined
def fingerprint(value: float) -> float:
    """Return a number in [0, 1) that is a 24-bit hash of a float's bits. Both zeros give 0."""
    bits = np.uint64(np.float64(value).view(np.int64))
    bits = np.uint64(0) if bits == np.uint64(0x8000000000000000) else bits
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return float(np.int32(bits >> np.uint64(40))) * 2.0**-24


@kernel
def fingerprints_of(values: Floats) -> Floats:
    """Return the `fingerprint` of each value of a flat array."""
    marks = np.empty(len(values))
    for i in range(len(values)):
        marks[i] = fingerprint(values[i])
    return marks


@inlined
def finite_or_zero(power: float) -> float:
    """Return a sum of third or fourth powers, or 0 if it has overflowed.

    These overflow long before squares do. They only describe the tails, so they can start again.
    """
    return power if abs(power) < 1e300 else 0.0


@inlined
def shift_powers(
    weight: float, squares: float, cubes: float, fourths: float, shift: float
) -> tuple[float, float]:
    """Return the sums of third and fourth powers about `mean - shift`, given the central sums."""
    return (
        cubes + shift * (3 * squares + shift * shift * weight),
        fourths + shift * (4 * cubes + shift * (6 * squares + shift * shift * weight)),
    )


@inlined
def _powers_with_value(
    held: float, squares: float, cubes: float, fourths: float, away: float, weight: float
) -> tuple[float, float]:
    """Return the central sums of third and fourth powers after one more value.

    The values so far have the weight `held`. The new one is `away` from their mean.
    """
    shift = -away * weight / (held + weight)
    cubes, fourths = shift_powers(held, squares, cubes, fourths, shift)
    away *= held / (held + weight)
    return finite_or_zero(cubes + weight * away**3), finite_or_zero(fourths + weight * away**4)


@in_place
def add_powers(
    total: Floats, sign: float, present: Floats, squares: Floats, powers: Floats, shift: Floats
) -> None:
    """Add `sign` times one set of rows' `powers` to `total`, which has the same shape.

    `present`, `squares` and `shift` are (K, D): those rows' weights, their central sums of squares,
    and their mean less the centre that `total` is taken about.
    """
    for k in range(len(total)):
        for j in range(total.shape[2]):
            cubes, fourths = shift_powers(
                present[k, j], squares[k, j], powers[k, 0, j], powers[k, 1, j], shift[k, j]
            )
            total[k, 0, j] = finite_or_zero(total[k, 0, j] + sign * cubes)
            total[k, 1, j] = finite_or_zero(total[k, 1, j] + sign * fourths)


@in_place
def add_rows(
    rows: Floats, classes: Ints, weights: Floats, sums: MomentSums, powers: Floats | None = None
) -> bool:
    """Add the rows to the sums in place, one at a time, by Welford's update (eqs 20-21).

    Return False, and change nothing, if a row has a gap or its class has had one.
    """
    count, present, mean, scatter, fingerprints = sums
    row_count, width = rows.shape
    full = scatter.shape[1] == width  # Otherwise its only row is the diagonal.
    for t in range(row_count):
        for j in range(width):
            if np.isnan(rows[t, j]) or present[classes[t], j] != count[classes[t]]:
                return False
    for t in range(row_count):
        k, weight = classes[t], weights[t]
        share = weight / (count[k] + weight)
        gain = count[k] * share
        if powers is not None:
            for j in range(width):
                away, squares = rows[t, j] - mean[k, j], scatter[k, j if full else 0, j]
                powers[k, 0, j], powers[k, 1, j] = _powers_with_value(
                    count[k], squares, powers[k, 0, j], powers[k, 1, j], away, weight
                )
        for i in range(width):
            step = rows[t, i] - mean[k, i]
            if full:
                for j in range(width):
                    scatter[k, i, j] += gain * (step * (rows[t, j] - mean[k, j]))
            else:
                scatter[k, 0, i] += gain * step * step
        count[k] += weight
        for j in range(width):
            mean[k, j] += share * (rows[t, j] - mean[k, j])
            present[k, j] = count[k]
            mark = fingerprint(rows[t, j])
            fingerprints[k, 0, j] += weight * mark
            fingerprints[k, 1, j] += weight * mark * mark
    return True


@kernel
def add_gapped_rows(
    rows: Floats,
    classes: Ints,
    weights: Floats,
    sums: MomentSums,
    powers: Floats | None,
    pairs: Floats,
) -> None:
    """Add rows that may have gaps to the sums in place, one at a time. The scatter must be full.

    For each row, its class's sums are moved to the new mean, and the row is then added about it.
    """
    count, present, mean, scatter, fingerprints = sums
    width = rows.shape[1]
    shift, centred, counted = np.empty(width), np.empty(width), np.empty(width)
    for t in range(len(rows)):
        k, weight = classes[t], weights[t]
        count[k] += weight
        for j in range(width):
            shift[j] = centred[j] = counted[j] = 0.0
            if np.isnan(rows[t, j]):
                continue
            held, away, mark = present[k, j], rows[t, j] - mean[k, j], fingerprint(rows[t, j])
            if powers is not None:
                powers[k, 0, j], powers[k, 1, j] = _powers_with_value(
                    held, scatter[k, j, j], powers[k, 0, j], powers[k, 1, j], away, weight
                )
            present[k, j] = held + weight
            step = away * (weight / (held + weight)) if held > 0 else away
            mean[k, j] += step
            shift[j], centred[j], counted[j] = -step, away - step, weight
            fingerprints[k, 0, j] += weight * mark
            fingerprints[k, 1, j] += weight * mark * mark
        for i in range(width):
            for j in range(i + 1):
                both, of_i, of_j = pairs[k, 0, i, j], pairs[k, 1, i, j], pairs[k, 1, j, i]
                moved = of_i + both * shift[i]
                gain = moved * shift[j] + of_j * shift[i] + weight * centred[i] * centred[j]
                scatter[k, j, i] = scatter[k, i, j] = scatter[k, i, j] + gain
                pairs[k, 0, j, i] = pairs[k, 0, i, j] = both + min(counted[i], counted[j])
                pairs[k, 1, i, j] = moved + centred[i] * counted[j]
                pairs[k, 1, j, i] = of_j + both * shift[j] + centred[j] * counted[i]


@kernel
def class_means(
    rows: Floats, classes: Ints, weights: Floats, class_count: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the `count`, `present`, `mean` and `fingerprints` of these rows.

    A mean (eq. 16) leaves out the gaps. It is summed about its first value, so that a constant
    column has exactly that value as its mean.
    """
    shape = class_count, rows.shape[1]
    count, fingerprints = np.zeros(class_count), np.zeros((class_count, 2, rows.shape[1]))
    present, mean, first = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    for t in range(rows.shape[0]):
        k, weight = classes[t], weights[t]
        count[k] += weight
        row, origin, total = rows[t], first[k], mean[k]
        seen, marks, squares = present[k], fingerprints[k, 0], fingerprints[k, 1]
        for j in range(len(row)):
            gap = np.isnan(row[j])
            value = 0.0 if gap else row[j]
            counted = 0.0 if gap else weight
            origin[j] = value if seen[j] == 0 else origin[j]
            seen[j] += counted
            total[j] += counted * (value - origin[j])
        for j in range(len(row)):
            counted = 0.0 if np.isnan(row[j]) else weight
            mark = fingerprint(row[j])
            marks[j] += counted * mark
            squares[j] += counted * mark * mark
    for k in range(mean.shape[0]):
        for j in range(mean.shape[1]):
            if present[k, j] > 0:
                mean[k, j] = first[k, j] + mean[k, j] / present[k, j]
    return count, present, mean, fingerprints


@kernel
def centre_rows(rows: Floats, chosen: Ints, weights: Floats, mean: Floats) -> Floats:
    """Return √weight · (row - mean) for the `chosen` rows, with 0 for a gap.

    `mean` is (D,). The Gram matrix of the result is the rows' scatter (eq. 17).
    """
    centred = np.empty((len(chosen), len(mean)))
    for place in range(len(chosen)):
        row, out, root = rows[chosen[place]], centred[place], np.sqrt(weights[chosen[place]])
        for j in range(len(mean)):
            out[j] = 0.0 if np.isnan(row[j]) else root * (row[j] - mean[j])
    return centred


@in_place
def add_centred_powers(centred: Floats, weights: Floats, powers: Floats) -> None:
    """Add the third and fourth powers of `centre_rows`' result to one class's `powers`, (2, D)."""
    for t in range(len(centred)):
        per_root = 1 / np.sqrt(weights[t])
        for j in range(centred.shape[1]):
            square, value = centred[t, j] ** 2, centred[t, j] * per_root
            powers[0, j] = finite_or_zero(powers[0, j] + square * value)
            powers[1, j] = finite_or_zero(powers[1, j] + square * value * value)


@in_place
def add_scatters(scatter: Floats, other: Floats, sign: float, gain: Floats, step: Floats) -> None:
    """Combine two scatters in place by Chan's rule: `scatter += sign·other + gain·step·stepᵀ`.

    `gain` is (K,), and `step`, the difference between the means, is (K, D).
    """
    for k in range(scatter.shape[0]):
        for i in range(scatter.shape[1]):
            scaled = gain[k] * step[k, i]
            for j in range(scatter.shape[2]):
                scatter[k, i, j] += sign * other[k, i, j] + scaled * step[k, j]
