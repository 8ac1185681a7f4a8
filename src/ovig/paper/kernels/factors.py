"""The factored precision matrices of VIG and OVIG: their layout, and how rows update them.

Each class has one slice of a (classes, size + 3, size) array, where `size` is the number of columns
padded with zeros to whole vectors. The class's precision is Uᵀ·diag(p)·U:

    rows 0 to size-1    U, lower triangular with a unit diagonal
    row MEAN            m, the posterior mean of eq. 12
    row PIVOTS          p
    row NUMBERS         ½·Σ log p at HALF_LOG_DET, and the weight of the class's rows at COUNT

A is the part of eq. 15 that does not change during the iteration (see `Prior.live_factors`).
*Live* factors hold A⁻¹ and take every row. *Published* factors hold E[Λ] = (v0 + n)·A⁻¹ as it was
at the class's last mistake, and make the predictions.

In the functions here, k is a class, `width` is the true number of columns, and `place` is the flat
offset in `padded` at which a row starts. Nothing checks its bounds.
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
# In a sweep each row of U depends on the one above, so several vectors are swept at once to keep
# the processor busy.
_SWEEP = 2 * PANEL
# A block is absorbed whole only if its rows' squared whitened lengths sum to less than this. Then
# few digits are lost, and the growth of the determinant cannot overflow.
_MOST_REACH = 500.0


def blank_factors(classes: int, width: int) -> Floats:
    """Return zeroed factors for so many classes and columns, under which every row scores -inf."""
    size = max(1, -(-width // VECTOR)) * VECTOR
    factors: Floats = aligned_zeros(classes * (size + 3) * size).reshape(classes, size + 3, size)
    factors[:, NUMBERS, HALF_LOG_DET] = -np.inf
    return factors


def aligned_copy(factors: Floats) -> Floats:
    """Return a copy of the factors that starts on a cache line, as `blank_factors` do."""
    duplicate: Floats = aligned_zeros(factors.size).reshape(factors.shape)
    duplicate[:] = factors
    return duplicate


@inlined
def pad(rows: Floats, t: int, padded: Floats, place: int) -> None:
    """Copy row t into `padded` at `place`. The zeros that follow it there are left as they are."""
    for j in range(rows.shape[1]):
        poke(padded, place + j, peek(rows, t * rows.shape[1] + j))


@inlined
def whiten(factors: Floats, k: int, width: int, padded: Floats, place: int, work: Floats) -> None:
    """For the row x at `place`, write x - m to `work[:size]` and U·(x - m) to the next `size`."""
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
    """Apply Bierman's update to `lanes` columns of U, from column j, in the class at `base`.

    `absorb` has left the update's two vectors of multipliers in the second and last thirds of
    `work`.
    """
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
    """Add the row x at `place` to class k's live factor, in place.

    This moves m by eq. 12, and applies A += βw/(β+w)·(x-m)(x-m)ᵀ to the factors of A⁻¹ by Bierman's
    update, where w is the weight and β is β0 plus the class's weight so far. It returns the ratio
    by which A's determinant grew. The caller must take half its logarithm from HALF_LOG_DET. `work`
    is scratch space for 3·size numbers.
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
    """Write one vector's width of four rows of the product `left` @ `right` to `out`.

    `left` steps by `across` from row to row, and by `along` through the `terms` of each sum. The
    rows of `right` and `out` are `size` apart.
    """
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
    """Add `multiples[i]` times row i to `row`, for each i from `first` up to that row.

    Only the one vector of each row that starts at the offset `at` is touched. Four partial sums
    take turns, so that no addition waits for the one before it.
    """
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
    live: Floats, k: int, width: int, padded: Floats, weights: Floats, beta0: float, scratch: Floats
) -> bool:
    """Add many padded rows to class k's live factor in place, and update HALF_LOG_DET too.

    If the rows lie too far out for that to be accurate, it changes nothing and returns False, and
    otherwise it returns True. With Z = U·(the rows about the new mean), it factors diag(1/p) + ZZᵀ
    = L·diag(1/p')·Lᵀ, and the new U is L⁻¹U. `scratch` must have room for size·(size + rows + 6)
    numbers.
    """
    size, count, weight = live.shape[2], len(weights), 0.0
    base = k * (size + 3) * size
    mean, pivots = base + size * size, base + (size + 1) * size
    moved, multiples, square = scratch, scratch[size:], scratch[2 * size :]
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
    if not reach < _MOST_REACH:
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
    """Overwrite class k's published factor with E[Λ] = (v0 + n)·A⁻¹, from its live factor."""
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
    """Add each class's mean to its live factor as one heavy row, giving eq. 12 and eq. 15's J."""
    padded, work = aligned_zeros(live.shape[2]), aligned_zeros(3 * live.shape[2])
    for k in range(len(counts)):
        if counts[k] > 0:
            pad(means, k, padded, 0)
            growth = absorb(live, k, means.shape[1], padded, 0, counts[k], beta0, work)
            live[k, NUMBERS, HALF_LOG_DET] -= 0.5 * np.log(growth)
