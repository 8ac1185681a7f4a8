"""A bounded choice of a pool's rows that depends neither on their order nor on their batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ovig.arrays import Floats, Ints, Keys
from ovig.hashing import mix, text_keys
from ovig.kernels.threads import slices
from ovig.model.admission import conform
from ovig.model.model import Model
from ovig.reading.batch import Batch, join
from ovig.tables.table import Table

# Bounds the scores and hashes that are held at once.
_CELLS = 2**21


def conformed(model: Model, pool: Iterable[Batch]) -> Iterator[Batch]:
    """The readable rows, with the model's columns. Their `origins` are places in the pool."""
    start = 0
    for batch in pool:
        width = len(model.labels) + batch.table.numbers.size // max(1, len(batch.table))
        for part in slices(len(batch.table), max(1, _CELLS // width)):
            rows = np.arange(part.start, part.stop)
            rows = rows if batch.unreadable is None else rows[~batch.unreadable[part]]
            if len(rows):
                some = take(batch, rows)
                table = conform(model.recipe, model.schema, some.table)
                yield replace(some, table=replace(table, origins=start + rows))
        start += len(batch.table)


def take(batch: Batch, rows: Ints) -> Batch:
    """Some rows, with no trace of the others' strings."""
    table = batch.table[rows]
    table = replace(table, strings=tuple(column.compact() for column in table.strings))
    kept = {name: column[rows].compact() for name, column in batch.kept.items()}
    return Batch(table, None, batch.target, kept)


def joined(batches: Sequence[Batch]) -> Batch:
    """`join` for rows of one pool, whose `origins` must not be numbered by file."""
    describe = batches[0].table.describe
    return join([replace(it, table=replace(it.table, describe=describe)) for it in batches])


def row_keys(table: Table) -> Keys:
    """A hash of each row's cells, which equal rows share."""
    numbers, names = table.numbers, table.columns.number_keys

    def cells(names: Keys, values: Floats) -> Keys:
        bits = np.nan_to_num(values, nan=np.inf).view(np.uint64)
        return np.where(values == 0, np.uint64(0), mix(names, bits))

    if isinstance(numbers, np.ndarray):
        keys = cells(names, numbers).sum(axis=1, dtype=np.uint64)
    else:
        keys, rows = np.zeros(len(table), np.uint64), numbers.tocoo().row
        np.add.at(keys, rows, cells(names[numbers.indices], numbers.data))
    for name, column in zip(text_keys(table.columns.strings), table.strings, strict=True):
        keys += mix(name, column.keys())
    return mix(keys)


class Shortlist:
    """The `size` distinct rows of least rank, with ties broken by their keys.

    So with equal ranks it is a random sample. Of equal rows, it keeps the first.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.batch: Batch | None = None
        self.keys: Keys = np.zeros(0, np.uint64)
        self.ranks: Floats = np.zeros(0)

    def offer(self, batch: Batch, keys: Keys, ranks: Floats | None = None) -> None:
        """Take in rows from `conformed`, with their `row_keys`."""
        held = len(self.keys)
        ranks = np.append(self.ranks, np.zeros(len(keys)) if ranks is None else ranks)
        keys = np.append(self.keys, keys)
        firsts = np.unique(keys, return_index=True)[1]
        best = firsts[np.argsort(ranks[firsts], kind="stable")[: self.size]]
        if len(new := best[best >= held]):
            parts = [self.batch] if self.batch else []
            places = np.where(best < held, best, held + np.cumsum(best >= held) - 1)
            self.batch = take(joined([*parts, take(batch, new - held)]), places)
            self.keys, self.ranks = keys[best], ranks[best]
