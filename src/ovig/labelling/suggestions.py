"""Which rows of a pool to label next: those in doubt that stand for many others in doubt."""

import heapq
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ovig.arrays import Floats, Ints, Keys
from ovig.errors import DataError, SettingError
from ovig.labelling.shortlist import Shortlist, conformed, joined, row_keys, take
from ovig.labelling.similarity import Points
from ovig.model.model import Model
from ovig.reading.batch import Batch
from ovig.tables.table import Table

# The rows of least margin that are shortlisted for each one asked for, and in all.
_CANDIDATES, _MOST_CANDIDATES = 20, 4096
# A random sample gives the columns their scales, and stands in if the shortlist is all one row.
_SAMPLE, _SAMPLE_WEIGHT = 1000, 1e-4
# About six digits, of the nine or so that a spreadsheet saves.
_BITS = 20


def suggest(model: Model, pool: Iterable[Batch], n: int, without: Iterable[Batch] = ()) -> Batch:
    """Up to n distinct rows, best first, of which none is among those `without`."""
    if not isinstance(n, int | np.integer) or n < 1:
        raise SettingError(f"n must be a whole number from 1, not {n!r}")
    done: list[Keys] = [_rounded_keys(batch.table) for batch in conformed(model, without)]
    unwanted = np.concatenate([np.zeros(0, np.uint64), *done])
    doubtful = Shortlist(min(_CANDIDATES * n, max(_MOST_CANDIDATES, 2 * n)))
    sample = Shortlist(_SAMPLE)
    for batch in conformed(model, pool):
        if len(unwanted):
            batch = take(batch, np.flatnonzero(~np.isin(_rounded_keys(batch.table), unwanted)))
        if len(keys := row_keys(batch.table)):
            doubtful.offer(batch, keys, _margins(model.predict(batch.table).logs))
            sample.offer(batch, keys)
    if doubtful.batch is None or sample.batch is None:
        raise DataError("the pool has no row to suggest")

    batch, first = joined([doubtful.batch, sample.batch]), len(doubtful.keys)
    margins = _margins(model.predict(sample.batch.table).logs)
    spare = _SAMPLE_WEIGHT * _falling(len(margins))[np.argsort(np.argsort(margins, kind="stable"))]
    weights = np.append(_falling(first), spare * ~np.isin(sample.keys, doubtful.keys))
    points = Points.of([*model.recipe.tables(batch.table)], typical=slice(first, None))
    return take(batch, _cover(points, weights, first, n))


def _rounded_keys(table: Table) -> Keys:
    """Keys that a row keeps when a sheet or a spreadsheet cuts its fractions short."""
    numbers = table.numbers.copy()
    values = numbers if isinstance(numbers, np.ndarray) else numbers.data
    fractions, powers = np.frexp(values)
    rounded = np.ldexp(np.rint(fractions * 2**_BITS), powers - _BITS)
    np.copyto(values, rounded, where=values != np.rint(values))
    return row_keys(replace(table, numbers=numbers))


def _margins(logs: Floats) -> Floats:
    """The log odds of each row's likeliest class against the next."""
    if logs.shape[1] < 2:
        return np.zeros(len(logs))
    second, first = np.partition(logs, -2)[:, -2:].T
    # Rounding must not reorder rows that tie.
    return np.asarray(first - second, np.float32).astype(np.float64)


def _falling(count: int) -> Floats:
    return (1 - np.arange(count) / count) ** 2


def _cover(points: Points, weights: Floats, preferred: int, n: int) -> Ints:
    """Lazy greedy facility location: each choice adds the most weight of rows that are like it.

    Rows after the first `preferred` come only after those, and near-duplicates of a choice last.
    """
    vectors, covered = points.vectors, np.zeros(len(weights))
    gains = np.concatenate([np.maximum(part, 0) ** 2 @ weights for part in points.similarities()])
    heap = [(int(j >= preferred), -gains[j], j) for j in np.flatnonzero(weights).tolist()]
    heapq.heapify(heap)
    chosen: list[int] = []
    while heap and len(chosen) < n:
        row = heapq.heappop(heap)[2]
        alike = np.maximum(vectors @ vectors[row], 0) ** 2
        gain = np.maximum(alike - covered, 0) @ weights
        entry = 2 if covered[row] > points.too_alike**2 else int(row >= preferred), -gain, row
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
        else:
            chosen.append(row)
            np.maximum(covered, alike, out=covered)
    return np.array(chosen, np.int64)
