"""How the paper's classes lie in memory, and their rank-one update.

Each class is one sheet of a (classes, size + 3, size) array, where `size` is the number of columns
padded with zeros to whole vectors. The class's precision is Uᵀ·diag(p)·U:

    rows 0 to size-1    U, lower triangular with a unit diagonal
    row MEAN            m
    row PIVOTS          p
    row NUMBERS         ½·Σ log p at HALF_LOG_DET, and the class's rows at COUNT

*Live* sheets hold A⁻¹ and take every row. *Published* sheets hold E[Λ] = (v0 + n)·A⁻¹ as it was
at the class's last mistake, and make the predictions.
"""

import numpy as np

from ovig.arrays import Floats
from ovig.kernels.compiling import inlined, kernel
from ovig.kernels.lanes import PANEL, aligned, load, multiply_add, peek, poke, store, total, zeros

MEAN, PIVOTS, NUMBERS = -3, -2, -1
HALF_LOG_DET, COUNT = 0, 1
VECTOR = 8
# Each row of a sweep waits for what the one above carries, so several vectors go side by side.
_SWEEP = 2 * PANEL


def blank_sheets(classes: int, width: int) -> Floats:
    """Sheets that score -inf."""
    size = max(1, -(-width // VECTOR)) * VECTOR
    sheets: Floats = aligned(classes * (size + 3) * size).reshape(classes, size + 3, size)
    sheets[:, NUMBERS, HALF_LOG_DET] = -np.inf
    return sheets


@inlined
def pad(rows: Floats, t: int, padded: Floats, place: int) -> None:
    """Copy a row to where zeros fill up its last vector."""
    for j in range(rows.shape[1]):
        poke(padded, place + j, peek(rows, t * rows.shape[1] + j))


@inlined
def whiten(sheets: Floats, k: int, width: int, padded: Floats, place: int, work: Floats) -> None:
    """For the x at `place`, put x - m at the start of `work`, and U·(x - m) after it."""
    size = sheets.shape[2]
    factor = k * (size + 3) * size
    for j in range(0, size, VECTOR):
        mean = load(sheets, factor + size * size + j, VECTOR)
        store(work, j, multiply_add(-1.0, mean, load(padded, place + j, VECTOR)))
    for i in range(0, width, 4):
        a, b, c, d = zeros(VECTOR), zeros(VECTOR), zeros(VECTOR), zeros(VECTOR)
        row, j = factor + i * size, 0
        while j <= i:
            column = load(work, j, VECTOR)
            a = multiply_add(load(sheets, row + j, VECTOR), column, a)
            b = multiply_add(load(sheets, row + size + j, VECTOR), column, b)
            c = multiply_add(load(sheets, row + 2 * size + j, VECTOR), column, c)
            d = multiply_add(load(sheets, row + 3 * size + j, VECTOR), column, d)
            j += VECTOR
        poke(work, size + i, total(a))
        poke(work, size + i + 1, total(b))
        poke(work, size + i + 2, total(c))
        poke(work, size + i + 3, total(d))


@inlined
def _sweep(live: Floats, factor: int, j: int, width: int, work: Floats, lanes: int) -> None:
    """Bierman's update of U's columns from j, with the pushes and pulls that are in `work`."""
    size, carried = live.shape[2], zeros(lanes)
    for i in range(j, width):
        old = load(live, factor + i * size + j, lanes)
        store(live, factor + i * size + j, multiply_add(peek(work, size + i), carried, old))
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
) -> None:
    """A += βw/(β+w)·(x-m)(x-m)ᵀ, applied to the factors of A⁻¹ (Bierman's update), and eq. 12."""
    size = live.shape[2]
    factor = k * (size + 3) * size
    mean, pivots, pushes, pulls = factor + size * size, factor + (size + 1) * size, size, 2 * size
    beta = beta0 + live[k, size + 2, COUNT]
    share = weight / (beta + weight)
    whiten(live, k, width, padded, place, work)
    for j in range(0, size, VECTOR):
        moved = multiply_add(share, load(work, j, VECTOR), load(live, mean + j, VECTOR))
        store(live, mean + j, moved)
    growth, shrink = 1.0, 1.0
    for i in range(width):
        whitened, pivot = peek(work, size + i), peek(live, pivots + i)
        pull = beta * share * whitened * pivot
        poke(work, pushes + i, -whitened * shrink)
        poke(work, pulls + i, pull)
        grown = growth + pull * whitened
        shrink = 1.0 / grown
        poke(live, pivots + i, pivot * (growth * shrink))
        growth = grown
    paired = size // _SWEEP * _SWEEP
    for j in range(0, paired, _SWEEP):
        _sweep(live, factor, j, width, work, _SWEEP)
    for j in range(paired, width, VECTOR):
        _sweep(live, factor, j, width, work, VECTOR)
    live[k, size + 2, HALF_LOG_DET] -= 0.5 * np.log(growth)
    live[k, size + 2, COUNT] += weight


@inlined
def publish(live: Floats, published: Floats, k: int, width: int, v0: float) -> None:
    """Bring class k's predictor up to its live sheet."""
    size = live.shape[2]
    factor = k * (size + 3) * size
    for i in range(width):
        for j in range(factor + i * size, factor + i * size + i + 1, VECTOR):
            store(published, j, load(live, j, VECTOR))
    freedom = v0 + live[k, size + 2, COUNT]
    for j in range(width):
        published[k, size, j] = live[k, size, j]
        published[k, size + 1, j] = freedom * live[k, size + 1, j]
    half_log_det = live[k, size + 2, HALF_LOG_DET] + 0.5 * width * np.log(freedom)
    published[k, size + 2, HALF_LOG_DET] = half_log_det


@kernel
def absorb_means(live: Floats, means: Floats, counts: Floats, beta0: float) -> None:
    """Give each sheet its class's mean as one heavy row, which is eq. 12 and the J of eq. 15."""
    padded, work = aligned(live.shape[2]), aligned(3 * live.shape[2])
    for k in range(len(counts)):
        if counts[k] > 0:
            pad(means, k, padded, 0)
            absorb(live, k, means.shape[1], padded, 0, counts[k], beta0, work)
