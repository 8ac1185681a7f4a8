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
from ovig.kernels.lanes import load, multiply_add, peek, store, total, zeros

MEAN, PIVOTS, NUMBERS = -3, -2, -1
HALF_LOG_DET, COUNT = 0, 1
VECTOR = 8
_TILE = 16
# A row of weight w is tested again after each unit of it, as w copies would be, this many times.
_MOST_RETESTS = 100


def blank_sheets(classes: int, width: int) -> Floats:
    """Sheets that score -inf."""
    size = max(1, -(-width // VECTOR)) * VECTOR
    sheets = np.zeros((classes, size + 3, size))
    sheets[:, NUMBERS, HALF_LOG_DET] = -np.inf
    return sheets


@inlined
def _aligned(size: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(size + VECTOR)
    skip = (-(room.ctypes.data // 8)) % VECTOR
    return room[skip : skip + size]


@inlined
def _fill_tile(rows: Floats, start: int, tile: Floats) -> int:
    filled = min(_TILE, rows.shape[0] - start)
    for lane in range(filled):
        for j in range(rows.shape[1]):
            tile[j * _TILE + lane] = rows[start + lane, j]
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
def _absorb(
    live: Floats, k: int, rows: Floats, t: int, weight: float, beta0: float, work: Floats
) -> None:
    """A += βw/(β+w)·(x-m)(x-m)ᵀ, applied to the factors of A⁻¹ (Bierman's update), and eq. 12."""
    width, size = rows.shape[1], live.shape[2]
    factor = k * (size + 3) * size
    beta = beta0 + live[k, size + 2, COUNT]
    share = weight / (beta + weight)
    for j in range(width):
        work[j] = rows[t, j] - live[k, size, j]
        live[k, size, j] += share * work[j]
    for j in range(0, size, VECTOR):
        store(work, size + j, zeros(VECTOR))
    growth, shrink = 1.0, 1.0
    gain = beta * share
    for i in range(width):
        row = factor + i * size
        products = zeros(VECTOR)
        for j in range(0, i + 1, VECTOR):
            products = multiply_add(load(live, row + j, VECTOR), load(work, j, VECTOR), products)
        whitened = total(products)
        pull = gain * whitened * live[k, size + 1, i]
        for j in range(0, i + 1, VECTOR):
            old, carried = load(live, row + j, VECTOR), load(work, size + j, VECTOR)
            store(live, row + j, multiply_add(-whitened * shrink, carried, old))
            store(work, size + j, multiply_add(pull, old, carried))
        grown = growth + pull * whitened
        shrink = 1.0 / grown
        live[k, size + 1, i] *= growth * shrink
        growth = grown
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
        rival = peek(densities, k * _TILE + lane) + peek(log_counts, k)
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
    tile, centred = _aligned(size * _TILE), _aligned(size * _TILE)
    densities, work = _aligned(class_count * _TILE), _aligned(2 * size)
    log_counts = np.empty(class_count)
    for k in range(class_count):
        log_counts[k] = np.log(live[k, size + 2, COUNT])
    for start in range(0, n, _TILE):
        filled = _fill_tile(rows, start, tile)
        for k in range(class_count):
            _score_tile(published, k, width, tile, centred, densities)
        for lane in range(filled):
            t = start + lane
            if len(scores):
                for k in range(class_count):
                    scores[t, k] = peek(densities, k * _TILE + lane) + peek(log_counts, k)
            truth, left, retests = classes[t], weights[t], 0
            while left > 0:
                mistake = not always and _is_mistake(densities, lane, log_counts, truth)
                weight = min(left, 1.0) if mistake and retests < _MOST_RETESTS else left
                _absorb(live, truth, rows, t, weight, beta0, work)
                log_counts[truth] = np.log(live[truth, size + 2, COUNT])
                if mistake or always:
                    _publish(live, published, truth, width, v0)
                    _score_tile(published, truth, width, tile, centred, densities)
                left, retests = left - weight, retests + 1


@kernel
def score(rows: Floats, published: Floats, counts: Floats, scores: Floats) -> None:
    """Eqs 1-2 for every row, with nothing learned."""
    (n, width), (class_count, _, size) = rows.shape, published.shape
    tile, centred = _aligned(size * _TILE), _aligned(size * _TILE)
    densities = _aligned(class_count * _TILE)
    for start in range(0, n, _TILE):
        filled = _fill_tile(rows, start, tile)
        for k in range(class_count):
            _score_tile(published, k, width, tile, centred, densities)
            log_count = np.log(counts[k])
            for lane in range(filled):
                scores[start + lane, k] = densities[k * _TILE + lane] + log_count


@kernel
def absorb_means(live: Floats, means: Floats, counts: Floats, beta0: float) -> None:
    """Give each sheet its class's mean as one heavy row, which is eq. 12 and the J of eq. 15."""
    work = _aligned(2 * live.shape[2])
    for k in range(len(counts)):
        if counts[k] > 0:
            _absorb(live, k, means, k, counts[k], beta0, work)
