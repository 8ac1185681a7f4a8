"""The adaptive model's experts that forget. Their half-lives are in rows, whatever the weights."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ovig.arrays import Floats, Ints, State, pick
from ovig.kernels.recent_counts import follow_counts
from ovig.kernels.recent_means import BY_COLUMN, DUE, follow_means
from ovig.statistics.categories import category_keys
from ovig.statistics.numbers import BUCKETS, dense_blocks, is_hashed
from ovig.tables.columns import Columns
from ovig.tables.table import Table

HALF_LIVES = np.array([1.0, 8.0, 64.0, 512.0])

TRACKS = np.array(
    [(1, 0, 0), (8, 0, 0), (64, 0, 1), (512, 0, 1), (512, 1, 0), (512, 1 / 4, 0), (512, 1 / 32, 0)]
)
"""Each set of class means: its half-life, its gain, and whether it also scores column by column.

The gain is the share of each miss that moves all classes at once, as a drifting sensor would.
"""

MOST_CORRELATED = 256
"""Past this many number columns, the recent means leave correlations to the lasting expert."""

SLOTS = 256
"""The categories of one column that are remembered: those seen last."""

_KEYS = 2**40


class Recent(ABC):
    """Named arrays, in the order in which a kernel takes them."""

    experts: ClassVar[int]

    axes: ClassVar[dict[str, str]]
    """A letter for each axis of each array: k is classes, d and e columns, h half-lives."""

    whole_numbers: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        sizes = self._sizes(0, Columns())
        self.columns = Columns()
        self.arrays: State = {
            name: np.zeros(
                [sizes[axis] for axis in axes], np.int64 if name in self.whole_numbers else float
            )
            for name, axes in self.axes.items()
        }

    @abstractmethod
    def _sizes(self, classes: int, columns: Columns) -> dict[str, int]:
        """The length of each axis."""

    @abstractmethod
    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        """As on `Learner`."""

    @abstractmethod
    def follow(self, table: Table, classes: Ints, weights: Floats, count: int) -> Floats:
        """(rows, experts, `count` classes) scores. With `classes`, each row is then learned."""

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        sizes = self._sizes(classes, columns)
        return 8 * sum(math.prod(sizes[axis] for axis in axes) for axes in self.axes.values())

    def arrange_classes(self, source: Ints) -> None:
        self._arrange("k", source)

    def _arrange(self, axis: str, source: Ints) -> None:
        for name, axes in self.axes.items():
            if axis in axes:
                self.arrays[name] = pick(self.arrays[name], source, axes.index(axis))

    def state(self) -> State:
        return self.arrays

    def restore(self, state: State) -> None:
        """Take back a `state` of this shape; any other raises `ValueError` or `TypeError`."""
        self.arrays = {
            name: state[name].reshape(array.shape).astype(array.dtype, casting="safe")
            for name, array in self.arrays.items()
        }


class RecentMeans(Recent):
    """For the number columns. One more column, ahead of them, has held a zero in every row: a
    column that is new in a sparse table starts as its copy.
    """

    experts = len(TRACKS) + int(TRACKS[:, BY_COLUMN].sum())
    axes: ClassVar = {
        "clock": "2",
        "last_seen": "k",
        "overall": "4d",
        "levels": "hd",
        "present": "hkd",
        "means": "hkd",
        "squares": "hkd",
        "misses": "hd",
        "scatters": "hed",
        "deviations": "hd",
        "factors": "hed",
        "whitened": "hkd",
    }

    def _sizes(self, classes: int, columns: Columns) -> dict[str, int]:
        width = 1 + min(len(columns.numbers), BUCKETS)
        rows = 1 if len(columns.numbers) > MOST_CORRELATED else width
        return {"2": 2, "4": 4, "h": len(TRACKS), "k": classes, "d": width, "e": rows}

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        old, self.columns = self.columns, columns
        if is_hashed(old):
            return
        if is_hashed(columns):
            source = np.zeros(1 + BUCKETS, np.int64)
        else:
            source = np.append(0, np.where(numbers >= 0, numbers + 1, 0 if columns.sparse else -1))
        if len(numbers) <= MOST_CORRELATED:
            self._arrange("e", source)
        elif len(old.numbers) <= MOST_CORRELATED:
            scatters = np.einsum("hii->hi", self.arrays["scatters"])[:, None]
            self.arrays |= {"scatters": scatters, "factors": np.zeros(scatters.shape)}
            self.arrays["whitened"][:] = self.arrays["clock"][DUE] = 0
        self._arrange("d", source)

    def follow(self, table: Table, classes: Ints, weights: Floats, count: int) -> Floats:
        evidence = np.empty((len(table), self.experts, count))
        for rows, block in dense_blocks(table.numbers, self.columns):
            padded = np.zeros((len(block), 1 + block.shape[1]))
            padded[:, 1:] = block
            given = (padded, classes[rows], weights[rows], evidence[rows])
            follow_means(*given, TRACKS, *self.arrays.values())
        return evidence


class RecentCounts(Recent):
    """For the class shares, the previous label and the string columns."""

    experts = 3 * len(HALF_LIVES)
    axes: ClassVar = {
        "clock": "2",
        "first_seen": "k",
        "totals": "hk",
        "keys": "ds",
        "last_seen": "ds",
        "counts": "dshk",
    }
    whole_numbers = ("clock", "first_seen", "keys", "last_seen")

    def _sizes(self, classes: int, columns: Columns) -> dict[str, int]:
        width = 1 + len(columns.strings)
        return {"2": 2, "h": len(HALF_LIVES), "k": classes, "d": width, "s": SLOTS}

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        if columns.strings != self.columns.strings:
            self._arrange("d", np.append(0, np.where(strings >= 0, strings + 1, -1)))
        self.columns = columns

    def follow(self, table: Table, classes: Ints, weights: Floats, count: int) -> Floats:
        evidence = np.zeros((len(table), self.experts, count))
        cells = category_keys(table, _KEYS)
        follow_counts(cells, classes, weights, evidence, HALF_LIVES, *self.arrays.values())
        return evidence
