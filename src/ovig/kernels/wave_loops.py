"""The loops of the default model's wave head. `sums/wave_map.py` says what a wave is."""

import math

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import in_place, inlined, kernel
from ovig.kernels.lanes import peek, peek_scalar, poke

# Taylor coefficients of sin(πr)/r and cos(πr) in r², highest first. For |r| ≤ ½ they leave an
# error under 1e-9, and unlike the library's functions they vectorise.
_SINE = tuple(
    (-1) ** i * math.pi ** (2 * i + 1) / math.factorial(2 * i + 1) for i in range(6, -1, -1)
)
_COSINE = tuple((-1) ** i * math.pi ** (2 * i) / math.factorial(2 * i) for i in range(7, -1, -1))
_ROOT_TWO, _LOG_TWO = math.sqrt(2), math.log(2)
# The series of log((1 + z) / (1 - z)) / z in z², for |z| under 0.18.
_LOG = tuple(2 / (2 * i + 1) for i in range(7, -1, -1))
# Added to each squared length, so that a row of zeros has a logarithm too.
_LEAST_SQUARE = 1e-300


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Return the polynomial's value at x. The highest power's coefficient comes first."""
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inlined
def _top_bits(bits: np.int64, count: int) -> float:
    """Return the highest `count` bits, at most 32, as a signed number.

    It goes by way of 32 bits, because AVX2 cannot convert a vector of 64-bit integers to floats.
    """
    return float(np.int32(bits >> 32) >> (32 - count))


@inlined
def _log(x: float) -> float:
    """Return the logarithm of a positive normal number. Unlike the library's, this vectorises."""
    bits = np.float64(x).view(np.int64)
    mantissa = np.int64(bits & (2**52 - 1) | 1023 << 52).view(np.float64)
    z = (mantissa - _ROOT_TWO) / (mantissa + _ROOT_TWO)
    return (_top_bits(bits, 12) - 1022.5) * _LOG_TWO + z * _polynomial(_LOG, z * z)


def values_and_roots(numbers: Floats) -> Floats:
    """Return (4, rows, columns): the values, their signed square roots, and the squares of both.

    A gap counts as 0.
    """
    values = np.where(np.isnan(numbers), 0.0, numbers)
    sizes = np.abs(values)
    return np.array([values, np.copysign(np.sqrt(sizes), values), values * values, sizes])


@kernel
def write_features(
    projections: Floats,
    squares: Floats,
    subsets: Ints,
    radial: Floats,
    categories: Ints,
    multipliers: Ints,
    sizes: Floats,
    out: Floats,
) -> None:
    """Write to `out`, (rows, 2 · waves), the cosine of each wave's phase, and then the sines.

    The first half of the waves read a row's values as their vector u, and the second half their
    roots. Phases are in turns.

    projections : (2, rows, waves / 2), w·u for each wave of each half.
    squares : (2, rows, subsets), |u|² over each subset of the columns that some wave takes. It is
        overwritten.
    subsets : (waves / 2,), the subset that each wave of a half takes.
    radial : (waves,), the coefficient of log |u|².
    categories : (rows, string columns), a hash of each string, or 0 for a gap, which shifts
        nothing.
    multipliers, sizes : (string columns, waves). A category shifts a phase by a multiply-shift
        hash, which is uniform between -size and size.
    """
    waves, half = len(radial), len(subsets)
    phases, logs = np.empty(waves), np.empty(squares.shape[2])
    for t in range(len(out)):
        for kind in range(2):
            scales, first = squares[kind, t], kind * half
            for s in range(len(scales)):
                square = scales[s] + _LEAST_SQUARE
                scales[s], logs[s] = 1 / math.sqrt(square), _log(square)
            for w in range(half):
                projection = peek(projections, (kind * len(out) + t) * half + w)
                turns = projection * peek_scalar(scales, subsets[w])
                poke(phases, first + w, turns + peek(radial, first + w) * peek(logs, subsets[w]))
        for j in range(len(sizes)):
            category = categories[t, j]
            for w in range(waves):
                phases[w] += _top_bits(category * multipliers[j, w], 32) * 2.0**-31 * sizes[j, w]
        cosines, sines = out[t, :waves], out[t, waves:]
        for w in range(waves):
            # The sine and cosine of half the angle, and then the formulas for the double angle.
            r = phases[w] - np.rint(phases[w])
            sine, cosine = r * _polynomial(_SINE, r * r), _polynomial(_COSINE, r * r)
            cosines[w], sines[w] = 1 - 2 * sine * sine, 2 * sine * cosine


@in_place
def add_to_classes(features: Floats, classes: Ints, weights: Floats, totals: Floats) -> None:
    """Add each weighted row of `features` to its class's `totals`, and scale it by √weight.

    `features` is (rows, features) and `totals` (classes, features). Both are changed in place.
    """
    for t in range(len(features)):
        row, total, weight = features[t], totals[classes[t]], weights[t]
        root = math.sqrt(weight)
        for i in range(len(row)):
            total[i] += weight * row[i]
            row[i] *= root


@in_place
def weighted_scatter(
    products: Floats, mean: Floats, rows: float, chosen: Ints, gains: Floats, out: Floats
) -> None:
    """Write to `out` the centred scatter of the `chosen` features, each multiplied by its gain.

    Only the lower triangle is filled, and only that of `products` is read.

    products, mean : the sums of all features' products, and their means, over a weight of `rows`.
    chosen, gains : the rising numbers of some features, and a factor for each.
    """
    for i in range(len(chosen)):
        source, target, pull, gain = products[chosen[i]], out[i], rows * mean[chosen[i]], gains[i]
        for j in range(i + 1):
            other = np.uint64(chosen[j])
            target[j] = (source[other] - pull * mean[other]) * gain * gains[j]
