"""Keeping a bounded selection from a pool, which is a stream of unlabelled rows.

The selection depends neither on the order of the rows nor on how they are cut into batches.
"""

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

# A block has about this many cells and scores at most, which bounds the memory that it takes.
_CELLS = 2**21


def pool_blocks(model: Model, pool: Iterable[Batch]) -> Iterator[Batch]:
    """Yield a pool's readable rows in blocks of bounded size, converted to the model's columns.

    Each table's `origins` are the positions of its rows in the whole pool.
    """
    start = 0
    for batch in pool:
        width = len(model.labels) + batch.table.numbers.size // max(1, len(batch.table))
        for part in slices(len(batch.table), max(1, _CELLS // width)):
            rows = np.arange(part.start, part.stop)
            rows = rows if batch.unreadable is None else rows[~batch.unreadable[part]]
            if len(rows):
                block = take_rows(batch, rows)
                table = conform(model.recipe, model.schema, block.table)
                yield replace(block, table=replace(table, origins=start + rows))
        start += len(batch.table)


def take_rows(batch: Batch, rows: Ints) -> Batch:
    """Return these rows of a batch, without labels, and without the other rows' strings."""
    table = batch.table[rows]
    table = replace(table, strings=tuple(column.compact() for column in table.strings))
    kept = {name: column[rows].compact() for name, column in batch.kept.items()}
    return Batch(table, None, batch.target, kept)


def join_pool(batches: Sequence[Batch]) -> Batch:
    """Join batches of one pool, keeping their `origins`, which `join` would number by file."""
    describe = batches[0].table.describe
    return join([replace(part, table=replace(part.table, describe=describe)) for part in batches])


def cell_hashes(table: Table) -> Keys:
    """Return a hash of each row's cells. Equal rows have equal hashes."""
    numbers, names = table.numbers, table.columns.number_keys

    def cells(names: Keys, values: Floats) -> Keys:
        # A zero adds nothing, so that a row has the same hash whether it is sparse or dense.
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
    """Keeps the `size` distinct rows that have the lowest ranks of all that are offered.

    Ties are broken by the rows' hashes, so with equal ranks it keeps a random sample. Of equal
    rows, it keeps the first.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.batch: Batch | None = None
        """The rows kept so far, best first. `keys` and `ranks` are in the same order."""
        self.keys: Keys = np.zeros(0, np.uint64)
        self.ranks: Floats = np.zeros(0)

    def offer(self, batch: Batch, keys: Keys, ranks: Floats | None = None) -> None:
        """Add those rows of a batch from `pool_blocks` that rank among the best so far.

        `keys` are the rows' `cell_hashes`. `ranks` has a number for each row, of which lower is
        better, and is all zeros by default.
        """
        held = len(self.keys)  # In the arrays below, the rows from here on are the new ones.
        ranks = np.append(self.ranks, np.zeros(len(keys)) if ranks is None else ranks)
        keys = np.append(self.keys, keys)
        # This gives the first row with each key, in order of key, which the stable sort keeps.
        firsts = np.unique(keys, return_index=True)[1]
        best = firsts[np.argsort(ranks[firsts], kind="stable")[: self.size]]
        if (best >= held).any():
            both = join_pool([self.batch, batch]) if self.batch else batch
            self.batch, self.keys, self.ranks = take_rows(both, best), keys[best], ranks[best]
