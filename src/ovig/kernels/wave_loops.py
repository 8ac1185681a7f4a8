"""The loops of the wave head."""

import math

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import in_place, inlined, kernel
from ovig.kernels.lanes import peek, pluck, poke

# Taylor coefficients of sin(πr)/r and cos(πr) in r², highest first. For |r| ≤ ½ they leave an
# error under 1e-9, and unlike the library's functions they vectorise.
_SINE = tuple(
    (-1) ** i * math.pi ** (2 * i + 1) / math.factorial(2 * i + 1) for i in range(6, -1, -1)
)
_COSINE = tuple((-1) ** i * math.pi ** (2 * i) / math.factorial(2 * i) for i in range(7, -1, -1))
_ROOT_TWO, _LOG_TWO = math.sqrt(2), math.log(2)
# The series of log((1 + z) / (1 - z)) / z in z², for |z| under 0.18.
_LOG = tuple(2 / (2 * i + 1) for i in range(7, -1, -1))
# Gives a row of zeros a length with a logarithm.
_LEAST_SQUARE = 1e-300


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inlined
def _top_bits(bits: np.int64, count: int) -> float:
    """As a signed number, by way of 32 bits: AVX2 cannot convert a vector of 64-bit integers."""
    return float(np.int32(bits >> 32) >> (32 - count))


@inlined
def _log(x: float) -> float:
    """For a positive normal number, from its exponent and its mantissa."""
    bits = np.float64(x).view(np.int64)
    mantissa = np.int64(bits & (2**52 - 1) | 1023 << 52).view(np.float64)
    z = (mantissa - _ROOT_TWO) / (mantissa + _ROOT_TWO)
    return (_top_bits(bits, 12) - 1022.5) * _LOG_TWO + z * _polynomial(_LOG, z * z)


@kernel
def powers(numbers: Floats) -> Floats:
    """(4, rows, columns): the values, their signed roots, and the squares of both. A gap is 0."""
    out = np.empty((4, numbers.shape[0], numbers.shape[1]))
    for t in range(numbers.shape[0]):
        for j in range(numbers.shape[1]):
            x = 0.0 if np.isnan(numbers[t, j]) else numbers[t, j]
            out[0, t, j], out[1, t, j] = x, math.copysign(math.sqrt(abs(x)), x)
            out[2, t, j], out[3, t, j] = x * x, abs(x)
    return out


@kernel
def oscillate(
    along: Floats,
    squares: Floats,
    subsets: Ints,
    radial: Floats,
    categories: Ints,
    multipliers: Ints,
    sizes: Floats,
    out: Floats,
) -> None:
    """Write each row's cosines, then its sines. Phases are in turns.

    `along` sums the first two `powers` for each wave, and `squares`, which it overwrites, the
    others for each of the `subsets` of columns that waves take. A category's shift is a
    multiply-shift hash, uniform within `sizes`; category 0, a gap, has none.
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
                turns = peek(along, (kind * len(out) + t) * half + w) * pluck(scales, subsets[w])
                poke(phases, first + w, turns + peek(radial, first + w) * peek(logs, subsets[w]))
        for j in range(len(sizes)):
            category = categories[t, j]
            for w in range(waves):
                phases[w] += _top_bits(category * multipliers[j, w], 32) * 2.0**-31 * sizes[j, w]
        cosines, sines = out[t, :waves], out[t, waves:]
        for w in range(waves):
            r = phases[w] - np.rint(phases[w])
            sine, cosine = r * _polynomial(_SINE, r * r), _polynomial(_COSINE, r * r)
            cosines[w], sines[w] = 1 - 2 * sine * sine, 2 * sine * cosine


@in_place
def add_to_classes(features: Floats, classes: Ints, weights: Floats, totals: Floats) -> None:
    """Add each row to its class's totals, and leave it scaled by the root of its weight."""
    for t in range(len(features)):
        row, total, weight = features[t], totals[classes[t]], weights[t]
        root = math.sqrt(weight)
        for i in range(len(row)):
            total[i] += weight * row[i]
            row[i] *= root


@kernel
def weighted_scatter(
    products: Floats, mean: Floats, rows: float, chosen: Ints, gains: Floats
) -> Floats:
    """The lower half of the scatter of the `chosen` features (in rising order) times `gains`."""
    out = np.zeros((len(chosen), len(chosen)))
    for i in range(len(chosen)):
        source, target, pull, gain = products[chosen[i]], out[i], rows * mean[chosen[i]], gains[i]
        for j in range(i + 1):
            other = np.uint64(chosen[j])
            target[j] = (source[other] - pull * mean[other]) * gain * gains[j]
    return out
