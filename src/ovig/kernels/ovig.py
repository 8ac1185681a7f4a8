"""Algorithm 2's row loop.

Each class is one sheet of a (classes, size + 3, size) array, where `size` is the number of columns
padded with zeros to whole vectors. The class's precision is Uᵀ·diag(p)·U:

    rows 0 to size-1    U, lower triangular with a unit diagonal
    row MEAN            m
    row PIVOTS          p
    row NUMBERS         ½·Σ log p at HALF_LOG_DET, and the class's rows at COUNT

*Live* sheets hold A⁻¹ and follow every row. *Published* sheets hold E[Λ] = (v0 + n)·A⁻¹ as it was
at the class's last mistake, and make the predictions.

Published sheets seldom change, so rows are scored a tile at a time, with one row in each lane.
After a mistake, only the class that changed scores the tile again.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import inlined, kernel
from ovig.kernels.lanes import (
    WIDE_REGISTERS,
    aligned,
    load,
    multiply_add,
    peek,
    pluck,
    poke,
    store,
    total,
    zeros,
)

MEAN, PIVOTS, NUMBERS = -3, -2, -1
HALF_LOG_DET, COUNT = 0, 1
VECTOR = 8
# Four sums of this many lanes fill half the registers.
_TILE = 32 if WIDE_REGISTERS else 8
# A row of weight w is tested again after each unit of it, as w copies would be, this many times.
_MOST_RETESTS = 100


def blank_sheets(classes: int, width: int) -> Floats:
    """Sheets that score -inf."""
    size = max(1, -(-width // VECTOR)) * VECTOR
    sheets: Floats = aligned(classes * (size + 3) * size).reshape(classes, size + 3, size)
    sheets[:, NUMBERS, HALF_LOG_DET] = -np.inf
    return sheets


@inlined
def _fill_tile(rows: Floats, start: int, tile: Floats) -> int:
    filled = min(_TILE, rows.shape[0] - start)
    for lane in range(filled):
        for j in range(rows.shape[1]):
            poke(tile, j * _TILE + lane, pluck(rows, (start + lane) * rows.shape[1] + j))
    return int(filled)


@inlined
def _score_tile(
    sheets: Floats, k: int, width: int, tile: Floats, centred: Floats, densities: Floats
) -> None:
    """Class k's log density for each lane, less the constant that all classes share."""
    size = sheets.shape[2]
    factor = k * (size + 3) * size
    mean, pivots, numbers = (
        factor + size * size,
        factor + (size + 1) * size,
        factor + (size + 2) * size,
    )
    for j in range(width):
        column = load(tile, j * _TILE, _TILE)
        store(centred, j * _TILE, multiply_add(-1.0, peek(sheets, mean + j), column))
    distance = zeros(_TILE)
    for i in range(0, width, 4):
        # Four rows of U at once: each column that is loaded feeds four sums.
        a, b, c, d = zeros(_TILE), zeros(_TILE), zeros(_TILE), zeros(_TILE)
        row = factor + i * size
        for j in range(min(i + 4, width)):
            column = load(centred, j * _TILE, _TILE)
            a = multiply_add(peek(sheets, row + j), column, a)
            b = multiply_add(peek(sheets, row + size + j), column, b)
            c = multiply_add(peek(sheets, row + 2 * size + j), column, c)
            d = multiply_add(peek(sheets, row + 3 * size + j), column, d)
        distance = multiply_add(multiply_add(peek(sheets, pivots + i), a, 0.0), a, distance)
        distance = multiply_add(multiply_add(peek(sheets, pivots + i + 1), b, 0.0), b, distance)
        distance = multiply_add(multiply_add(peek(sheets, pivots + i + 2), c, 0.0), c, distance)
        distance = multiply_add(multiply_add(peek(sheets, pivots + i + 3), d, 0.0), d, distance)
    half_log_det = peek(sheets, numbers + HALF_LOG_DET)
    store(densities, k * _TILE, multiply_add(-0.5, distance, half_log_det))


@inlined
def _whiten(sheets: Floats, k: int, rows: Floats, t: int, work: Floats) -> None:
    """Put x - m at the start of `work`, and U·(x - m) after it."""
    width, size = rows.shape[1], sheets.shape[2]
    factor = k * (size + 3) * size
    for j in range(width):
        poke(work, j, pluck(rows, t * width + j) - peek(sheets, factor + size * size + j))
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
def _score_alone(sheets: Floats, k: int, rows: Floats, work: Floats, densities: Floats) -> None:
    """`_score_tile` for a call with one row, which would leave all the other lanes idle."""
    size = sheets.shape[2]
    _whiten(sheets, k, rows, 0, work)
    distance = 0.0
    for i in range(rows.shape[1]):
        distance += sheets[k, size + 1, i] * peek(work, size + i) ** 2
    densities[k * _TILE] = sheets[k, size + 2, HALF_LOG_DET] - 0.5 * distance


@inlined
def _sweep(live: Floats, factor: int, j: int, width: int, work: Floats, lanes: int) -> None:
    """Bierman's update of U's columns from j, with the pushes and pulls that are in `work`."""
    size, carried = live.shape[2], zeros(lanes)
    for i in range(j, width):
        old = load(live, factor + i * size + j, lanes)
        store(live, factor + i * size + j, multiply_add(peek(work, size + i), carried, old))
        carried = multiply_add(peek(work, 2 * size + i), old, carried)


@inlined
def _absorb(
    live: Floats, k: int, rows: Floats, t: int, weight: float, beta0: float, work: Floats
) -> None:
    """A += βw/(β+w)·(x-m)(x-m)ᵀ, applied to the factors of A⁻¹ (Bierman's update), and eq. 12."""
    width, size = rows.shape[1], live.shape[2]
    factor = k * (size + 3) * size
    mean, pivots, pushes, pulls = factor + size * size, factor + (size + 1) * size, size, 2 * size
    beta = beta0 + live[k, size + 2, COUNT]
    share = weight / (beta + weight)
    _whiten(live, k, rows, t, work)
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
    # Each row waits for what the one above carries, so several vectors go side by side.
    paired = size // _TILE * _TILE
    for j in range(0, paired, _TILE):
        _sweep(live, factor, j, width, work, _TILE)
    for j in range(paired, width, VECTOR):
        _sweep(live, factor, j, width, work, VECTOR)
    live[k, size + 2, HALF_LOG_DET] -= 0.5 * np.log(growth)
    live[k, size + 2, COUNT] += weight


@inlined
def _publish(live: Floats, published: Floats, k: int, width: int, v0: float) -> None:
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


@inlined
def _is_mistake(densities: Floats, lane: int, log_counts: Floats, truth: int) -> bool:
    """Whether eq. 1 picks another class. A tie goes to the first."""
    own = peek(densities, truth * _TILE + lane) + log_counts[truth]
    beaten = own == -np.inf
    for k in range(len(log_counts)):
        rival = pluck(densities, k * _TILE + lane) + peek(log_counts, k)
        beaten |= (rival > own) | ((rival == own) & (k < truth))
    return bool(beaten)


@kernel
def test_then_train(
    rows: Floats,
    classes: Ints,
    weights: Floats,
    live: Floats,
    published: Floats,
    beta0: float,
    v0: float,
    always: bool,
    scores: Floats,
) -> None:
    """Algorithm 2. Each row's scores, taken before it is learned, go to `scores` if it has rows."""
    (n, width), (class_count, _, size) = rows.shape, live.shape
    tile, centred = aligned(size * _TILE), aligned(size * _TILE)
    densities, work = aligned(class_count * _TILE), aligned(3 * size)
    log_counts = np.empty(class_count)
    for k in range(class_count):
        log_counts[k] = np.log(live[k, size + 2, COUNT])
    for start in range(0, n, _TILE):
        filled = _fill_tile(rows, start, tile)
        # The classes from `first` to `last` have yet to score this tile as they are now.
        t, first, last = start, 0, class_count
        left, retests = weights[t], 0
        while t < start + filled:
            for k in range(first, last):
                if n == 1:
                    _score_alone(published, k, rows, work, densities)
                else:
                    _score_tile(published, k, width, tile, centred, densities)
            truth, lane = classes[t], t - start
            if len(scores) and retests == 0:
                for k in range(class_count):
                    scores[t, k] = pluck(densities, k * _TILE + lane) + peek(log_counts, k)
            mistake = not always and _is_mistake(densities, lane, log_counts, truth)
            weight = min(left, 1.0) if mistake and retests < _MOST_RETESTS else left
            _absorb(live, truth, rows, t, weight, beta0, work)
            log_counts[truth] = np.log(live[truth, size + 2, COUNT])
            first = last = truth
            if mistake or always:
                _publish(live, published, truth, width, v0)
                last += 1
            left, retests = left - weight, retests + 1
            if left <= 0:
                t += 1
                left, retests = weights[min(t, n - 1)], 0


@kernel
def score(rows: Floats, published: Floats, counts: Floats, scores: Floats) -> None:
    """Eqs 1-2 for every row, with nothing learned."""
    (n, width), (class_count, _, size) = rows.shape, published.shape
    tile, centred = aligned(size * _TILE), aligned(size * _TILE)
    densities = aligned(class_count * _TILE)
    for start in range(0, n, _TILE):
        filled = _fill_tile(rows, start, tile)
        for k in range(class_count):
            if n == 1:
                _score_alone(published, k, rows, centred, densities)
            else:
                _score_tile(published, k, width, tile, centred, densities)
            log_count = np.log(counts[k])
            for lane in range(filled):
                scores[start + lane, k] = pluck(densities, k * _TILE + lane) + log_count


@kernel
def absorb_means(live: Floats, means: Floats, counts: Floats, beta0: float) -> None:
    """Give each sheet its class's mean as one heavy row, which is eq. 12 and the J of eq. 15."""
    work = aligned(3 * live.shape[2])
    for k in range(len(counts)):
        if counts[k] > 0:
            _absorb(live, k, means, k, counts[k], beta0, work)
