"""What the wave head and the cell head share: how they read a table, and how they wait."""

import threading
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.statistics.categories import category_keys
from ovig.tables.table import Table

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
        return cls(table.dense(), category_keys(table, _CATEGORIES))

    def part(self, rows: slice) -> "Rows":
        return Rows(self.numbers[rows], self.categories[rows])


class Waiting:
    """Rows that go into the sums together, since one alone costs as much as dozens do.

    Their owner takes them before it is solved, saved, pickled or rearranged.
    """

    def __init__(self) -> None:
        self.rows = 0
        # Appending bytes copies a row, whose arrays the caller may reuse, faster than NumPy can.
        self._held = bytearray(), bytearray(), bytearray(), bytearray()

    def add(self, table: Table, classes: Ints, weights: Floats) -> None:
        numbers, categories, held_classes, held_weights = self._held
        numbers += table.dense().tobytes()
        if table.strings:
            categories += category_keys(table, _CATEGORIES).tobytes()
        held_classes += classes.tobytes()
        held_weights += weights.tobytes()
        self.rows += len(classes)

    def take(self) -> tuple[Rows, Ints, Floats]:
        """All the rows, with their classes and weights. There must be one."""
        numbers, categories, classes, weights = self._held
        rows = Rows(
            np.frombuffer(numbers).reshape(self.rows, -1),
            np.frombuffer(categories, np.int64).reshape(self.rows, -1),
        )
        self.rows, self._held = 0, Waiting()._held
        return rows, np.frombuffer(classes, np.int64), np.frombuffer(weights)
