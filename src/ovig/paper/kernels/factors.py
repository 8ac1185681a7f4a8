"""The precision factors of the paper's classes: how they lie in memory, and how rows update them.

Each class has one slice of a (classes, size + 3, size) array, where `size` is the number of columns
padded with zeros to whole vectors. The class's precision is Uᵀ·diag(p)·U:

    rows 0 to size-1    U, lower triangular with a unit diagonal
    row MEAN            m
    row PIVOTS          p
    row NUMBERS         ½·Σ log p at HALF_LOG_DET, and the class's rows at COUNT

*Live* factors hold A⁻¹ and take every row. *Published* factors hold E[Λ] = (v0 + n)·A⁻¹ as it was
at the class's last mistake, and make the predictions.
"""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import helper, inlined, kernel
from ovig.kernels.lanes import (
    PANEL,
    aligned_zeros,
    load,
    multiply_add,
    peek,
    peek_scalar,
    poke,
    store,
    total,
    zeros,
)

MEAN, PIVOTS, NUMBERS = -3, -2, -1
HALF_LOG_DET, COUNT = 0, 1
VECTOR = 8
# Each row of a sweep waits for what the one above carries, so several vectors go side by side.
_SWEEP = 2 * PANEL
# Squared whitened lengths up to this sum cost a block few digits, and cannot overflow its growth.
_FARTHEST = 500.0


def blank_factors(classes: int, width: int) -> Floats:
    """Factors that score -inf."""
    size = max(1, -(-width // VECTOR)) * VECTOR
    factors: Floats = aligned_zeros(classes * (size + 3) * size).reshape(classes, size + 3, size)
    factors[:, NUMBERS, HALF_LOG_DET] = -np.inf
    return factors


def copied(factors: Floats) -> Floats:
    """A copy that starts on a cache line, as `blank_factors` do."""
    twin: Floats = aligned_zeros(factors.size).reshape(factors.shape)
    twin[:] = factors
    return twin


@inlined
def pad(rows: Floats, t: int, padded: Floats, place: int) -> None:
    """Copy a row to where zeros fill up its last vector."""
    for j in range(rows.shape[1]):
        poke(padded, place + j, peek(rows, t * rows.shape[1] + j))


@inlined
def whiten(factors: Floats, k: int, width: int, padded: Floats, place: int, work: Floats) -> None:
    """For the x at `place`, put x - m at the start of `work`, and U·(x - m) after it."""
    size = factors.shape[2]
    base = k * (size + 3) * size
    for j in range(0, size, VECTOR):
        mean = load(factors, base + size * size + j, VECTOR)
        store(work, j, multiply_add(-1.0, mean, load(padded, place + j, VECTOR)))
    for i in range(0, width, 4):
        a, b, c, d = zeros(VECTOR), zeros(VECTOR), zeros(VECTOR), zeros(VECTOR)
        row, j = base + i * size, 0
        while j <= i:
            column = load(work, j, VECTOR)
            a = multiply_add(load(factors, row + j, VECTOR), column, a)
            b = multiply_add(load(factors, row + size + j, VECTOR), column, b)
            c = multiply_add(load(factors, row + 2 * size + j, VECTOR), column, c)
            d = multiply_add(load(factors, row + 3 * size + j, VECTOR), column, d)
            j += VECTOR
        poke(work, size + i, total(a))
        poke(work, size + i + 1, total(b))
        poke(work, size + i + 2, total(c))
        poke(work, size + i + 3, total(d))


@inlined
def _sweep(live: Floats, base: int, j: int, width: int, work: Floats, lanes: int) -> None:
    """Bierman's update of U's columns from j, with the pushes and pulls that are in `work`."""
    size, carried = live.shape[2], zeros(lanes)
    for i in range(j, width):
        old = load(live, base + i * size + j, lanes)
        store(live, base + i * size + j, multiply_add(peek(work, size + i), carried, old))
        carried = multiply_add(peek(work, 2 * size + i), old, carried)


@inlined
def absorb(
    live: Floats,
    k: int,
    width: int,
    padded: Floats,
    place: int,
    weight: float,
    beta0: float,
    work: Floats,
) -> float:
    """A += βw/(β+w)·(x-m)(x-m)ᵀ, applied to the factors of A⁻¹ (Bierman's update), and eq. 12.

    Gives the factor by which A's determinant grew, and leaves its logarithm to the caller.
    """
    size = live.shape[2]
    base = k * (size + 3) * size
    mean, pivots, pushes, pulls = base + size * size, base + (size + 1) * size, size, 2 * size
    beta = beta0 + live[k, size + 2, COUNT]
    share = weight / (beta + weight)
    whiten(live, k, width, padded, place, work)
    for j in range(0, size, VECTOR):
        moved = multiply_add(share, load(work, j, VECTOR), load(live, mean + j, VECTOR))
        store(live, mean + j, moved)
    growth, shrink, gain = 1.0, 1.0, beta * share
    for i in range(width):
        whitened, pivot = peek(work, size + i), peek(live, pivots + i)
        pull = gain * whitened * pivot
        poke(work, pushes + i, -whitened * shrink)
        poke(work, pulls + i, pull)
        grown = growth + pull * whitened
        shrink = 1.0 / grown
        poke(live, pivots + i, pivot * (growth * shrink))
        growth = grown
    paired = size // _SWEEP * _SWEEP
    for j in range(0, paired, _SWEEP):
        _sweep(live, base, j, width, work, _SWEEP)
    for j in range(paired, width, VECTOR):
        _sweep(live, base, j, width, work, VECTOR)
    live[k, size + 2, COUNT] += weight
    return growth


@helper
def _multiply(
    left: Floats, across: int, along: int, right: Floats, terms: int, size: int, out: Floats
) -> None:
    """One vector of four rows of a product. `across` and `along` are the strides of `left`."""
    a, b, c, d = zeros(VECTOR), zeros(VECTOR), zeros(VECTOR), zeros(VECTOR)
    for i in range(terms):
        row = load(right, i * size, VECTOR)
        a = multiply_add(peek(left, i * along), row, a)
        b = multiply_add(peek(left, i * along + across), row, b)
        c = multiply_add(peek(left, i * along + 2 * across), row, c)
        d = multiply_add(peek(left, i * along + 3 * across), row, d)
    store(out, 0, a)
    store(out, size, b)
    store(out, 2 * size, c)
    store(out, 3 * size, d)


@helper
def _eliminate(matrix: Floats, at: int, size: int, first: int, row: int, multiples: Floats) -> None:
    """Add to one vector of a row its `multiples` of the rows above it, from `first`."""
    a, b = load(matrix, at + row * size, VECTOR), zeros(VECTOR)
    c, d = zeros(VECTOR), zeros(VECTOR)
    for i in range(first, row):
        more = multiply_add(peek(multiples, i), load(matrix, at + i * size, VECTOR), a)
        a, b, c, d = b, c, d, more
    store(
        matrix, at + row * size, multiply_add(1.0, multiply_add(1.0, a, b), multiply_add(1.0, c, d))
    )


@helper
def absorb_block(
    live: Floats, k: int, width: int, padded: Floats, weights: Floats, beta0: float, room: Floats
) -> bool:
    """`absorb` for many rows, by matrix products. Does nothing, and says so, if they lie far out.

    With Z = U·(the rows about the new mean), diag(1/p) + ZZᵀ = L·diag(1/p')·Lᵀ and U' = L⁻¹U.
    `room` has `size` numbers for each column and each row, and six times more.
    """
    size, count, weight = live.shape[2], len(weights), 0.0
    base = k * (size + 3) * size
    mean, pivots = base + size * size, base + (size + 1) * size
    moved, multiples, square = room, room[size:], room[2 * size :]
    rows, beta = square[size * size :], beta0 + peek(live, pivots + size + COUNT)
    for t in range(count):
        weight += peek(weights, t)
    for j in range(0, size, VECTOR):
        old, shift = load(live, mean + j, VECTOR), zeros(VECTOR)
        for t in range(count):
            away = multiply_add(-1.0, old, load(padded, t * size + j, VECTOR))
            shift = multiply_add(peek(weights, t), away, shift)
        new = multiply_add(1 / (beta + weight), shift, old)
        store(moved, j, new)
        for t in range(count):
            away = multiply_add(-1.0, new, load(padded, t * size + j, VECTOR))
            store(rows, t * size + j, multiply_add(np.sqrt(peek(weights, t)), away, 0.0))
        # The rows before count as one more, at their mean.
        store(rows, count * size + j, multiply_add(np.sqrt(beta) / (beta + weight), shift, 0.0))
        for t in range(count + 1, count + 4):
            store(rows, t * size + j, zeros(VECTOR))
    for i in range(size):
        for j in range(min(width, i // VECTOR * VECTOR + VECTOR)):
            poke(square, j * size + i, peek_scalar(live, base + i * size + j))
    for t in range(0, (count + 1) * size, 4 * size):
        for j in range(size - VECTOR, -1, -VECTOR):  # Downwards, to work in place.
            _multiply(rows[t:], size, 1, square[j:], min(width, j + VECTOR), size, rows[t + j :])
    for i in range(0, width, 4):
        for j in range(i // VECTOR * VECTOR, size, VECTOR):
            _multiply(rows[i:], 1, size, rows[j:], count + 1, size, square[i * size + j :])
    reach = 0.0
    for i in range(width):
        reach += peek(square, i * size + i) * peek(live, pivots + i)
    if not reach < _FARTHEST:
        return False

    growth = 1.0
    for row in range(width):
        for i in range(row):
            poke(multiples, i, -peek_scalar(square, i * size + row) * peek(live, pivots + i))
        for j in range(row // VECTOR * VECTOR, size, VECTOR):
            _eliminate(square, j, size, 0, row, multiples)
        for j in range(0, row, VECTOR):
            _eliminate(live, base + j, size, j, row, multiples)
        grown = 1 + peek(square, row * size + row) * peek(live, pivots + row)
        poke(live, pivots + row, peek(live, pivots + row) / grown)
        poke(live, mean + row, peek(moved, row))
        growth *= grown
    live[k, size + 2, HALF_LOG_DET] -= 0.5 * np.log(growth)
    live[k, size + 2, COUNT] += weight
    return True


@inlined
def publish(live: Floats, published: Floats, k: int, width: int, v0: float) -> None:
    """Bring class k's predictor up to its live factor."""
    size = live.shape[2]
    base = k * (size + 3) * size
    for i in range(width):
        for j in range(base + i * size, base + i * size + i + 1, VECTOR):
            store(published, j, load(live, j, VECTOR))
    freedom = v0 + live[k, size + 2, COUNT]
    for j in range(width):
        published[k, size, j] = live[k, size, j]
        published[k, size + 1, j] = freedom * live[k, size + 1, j]
    half_log_det = live[k, size + 2, HALF_LOG_DET] + 0.5 * width * np.log(freedom)
    published[k, size + 2, HALF_LOG_DET] = half_log_det


@kernel
def absorb_means(live: Floats, means: Floats, counts: Floats, beta0: float) -> None:
    """Give each factor its class's mean as one heavy row, which is eq. 12 and the J of eq. 15."""
    padded, work = aligned_zeros(live.shape[2]), aligned_zeros(3 * live.shape[2])
    for k in range(len(counts)):
        if counts[k] > 0:
            pad(means, k, padded, 0)
            growth = absorb(live, k, means.shape[1], padded, 0, counts[k], beta0, work)
            live[k, NUMBERS, HALF_LOG_DET] -= 0.5 * np.log(growth)
