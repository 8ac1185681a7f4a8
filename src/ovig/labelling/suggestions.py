"""Suggesting which rows of a pool to label next: doubtful rows that resemble many others."""

import heapq
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ovig.arrays import Floats, Ints, Keys
from ovig.errors import DataError, SettingError
from ovig.labelling.shortlist import Shortlist, cell_hashes, join_pool, pool_blocks, take_rows
from ovig.labelling.similarity import Points
from ovig.model.model import Model
from ovig.reading.batch import Batch
from ovig.tables.table import Table

# The rows of least margin are the candidates: this many for each row asked for, up to a limit.
_CANDIDATES, _MOST_CANDIDATES = 20, 4096
# A random sample of the pool gives the columns their scales. Its rows also stand by, at a small
# weight, in case the candidates are all near-duplicates of one another.
_SAMPLE, _SAMPLE_WEIGHT = 1000, 1e-4
# Rounding keeps this many bits, or about six of the nine or so digits that a spreadsheet saves.
_BITS = 20


def suggest(model: Model, pool: Iterable[Batch], n: int, without: Iterable[Batch] = ()) -> Batch:
    """Return up to n distinct rows of `pool` that are most worth labelling, best first.

    Rows that are also in `without`, such as those labelled already, are never chosen. The table's
    `origins` are the rows' positions in the pool. Raises `DataError` if no row is left to choose.
    """
    if not isinstance(n, int | np.integer) or n < 1:
        raise SettingError(f"n must be a whole number from 1, not {n!r}")
    excluded: list[Keys] = [_rounded_hashes(batch.table) for batch in pool_blocks(model, without)]
    unwanted = np.concatenate([np.zeros(0, np.uint64), *excluded])
    doubtful = Shortlist(min(_CANDIDATES * n, max(_MOST_CANDIDATES, 2 * n)))
    sample = Shortlist(_SAMPLE)
    for batch in pool_blocks(model, pool):
        if len(unwanted):
            wanted = ~np.isin(_rounded_hashes(batch.table), unwanted)
            batch = take_rows(batch, np.flatnonzero(wanted))
        keys = cell_hashes(batch.table)
        if len(keys):
            doubtful.offer(batch, keys, _margins(model.predict(batch.table).logs))
            sample.offer(batch, keys)
    if doubtful.batch is None or sample.batch is None:
        raise DataError("the pool has no row to suggest")

    batch, candidates = join_pool([doubtful.batch, sample.batch]), len(doubtful.keys)
    margins = _margins(model.predict(sample.batch.table).logs)
    ranks = np.argsort(np.argsort(margins, kind="stable"))
    spare = _SAMPLE_WEIGHT * _weights_by_rank(len(margins))[ranks]
    weights = np.append(_weights_by_rank(candidates), spare * ~np.isin(sample.keys, doubtful.keys))
    points = Points.of([*model.recipe.tables(batch.table)], typical=slice(candidates, None))
    return take_rows(batch, _choose_representatives(points, weights, candidates, n))


def _rounded_hashes(table: Table) -> Keys:
    """Return row hashes that mostly survive a spreadsheet's rounding of fractional numbers."""
    numbers = table.numbers.copy()
    values = numbers if isinstance(numbers, np.ndarray) else numbers.data
    fractions, powers = np.frexp(values)
    rounded = np.ldexp(np.rint(fractions * 2**_BITS), powers - _BITS)
    np.copyto(values, rounded, where=values != np.rint(values))
    return cell_hashes(replace(table, numbers=numbers))


def _margins(logs: Floats) -> Floats:
    """Return the log odds of each row's best class against the next, from log probabilities."""
    if logs.shape[1] < 2:
        return np.zeros(len(logs))
    second, best = np.partition(logs, -2)[:, -2:].T
    # Going through float32 keeps noise in the last bits from reordering rows that tie.
    return np.asarray(best - second, np.float32).astype(np.float64)


def _weights_by_rank(count: int) -> Floats:
    """Return weights that fall from 1 towards 0, for rows in order from the most doubtful."""
    return (1 - np.arange(count) / count) ** 2


def _choose_representatives(points: Points, weights: Floats, preferred: int, n: int) -> Ints:
    """Return the positions of up to n rows, chosen by lazy greedy facility location.

    Each choice is the row that adds most to the weighted similarity of all rows to their nearest
    chosen one. The first `preferred` rows are chosen before the others, near-duplicates of a chosen
    row come last, and a row of weight zero is never chosen.
    """
    vectors, covered = points.vectors, np.zeros(len(weights))
    gains = np.concatenate([np.maximum(part, 0) ** 2 @ weights for part in points.similarities()])
    # An entry is a row's tier (0 preferred, 1 not, 2 near-duplicate), its negated gain, and itself.
    heap = [(int(j >= preferred), -gains[j], j) for j in np.flatnonzero(weights).tolist()]
    heapq.heapify(heap)
    chosen: list[int] = []
    while heap and len(chosen) < n:
        row = heapq.heappop(heap)[2]
        alike = np.maximum(vectors @ vectors[row], 0) ** 2
        gain = np.maximum(alike - covered, 0) @ weights
        entry = 2 if covered[row] > points.too_alike**2 else int(row >= preferred), -gain, row
        # Gains only fall, so a row that is still ahead with its gain renewed is the best one.
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
        else:
            chosen.append(row)
            np.maximum(covered, alike, out=covered)
    return np.array(chosen, np.int64)
