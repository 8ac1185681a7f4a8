"""What the wave head and the cell head share: how they read a table, and how they wait."""

import threading
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.statistics.categories import category_buckets
from ovig.tables.table import GAP, Table

_CATEGORIES = 2**32

SETTLING = threading.Lock()
"""Held while waiting work goes into the sums, since several threads may predict at once."""


class Rows(NamedTuple):
    """A table as plain arrays."""

    numbers: Floats
    categories: Ints
    """(rows, string columns): a positive hash of each string, or 0 for a gap."""

    @classmethod
    def of(cls, table: Table) -> "Rows":
        if not table.strings:
            return cls(table.dense(), np.empty((len(table), 0), np.int64))
        buckets = category_buckets(table.strings, _CATEGORIES)
        categories = np.where(buckets == GAP, 0, buckets % _CATEGORIES + 1)
        return cls(table.dense(), np.ascontiguousarray(categories.T))

    def part(self, rows: slice) -> "Rows":
        return Rows(self.numbers[rows], self.categories[rows])
