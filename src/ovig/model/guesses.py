"""The sums of rows whose classes the model guessed, kept apart from those of labelled rows."""

from typing import NamedTuple

from ovig.arrays import Floats, pick
from ovig.sums.base import Layout, Sum
from ovig.sums.fields import CLASS, Indices

# Guesses are dropped once the labelled rows are this many times those that they were made from.
_OUTGROWN = 1.25


class Guesses(NamedTuple):
    """The sums of some model-labelled rows. They never change, so states may share them."""

    memory: Sum
    counts: Floats
    """The weight that they give each class."""
    rows: int
    """How many rows there are, whatever their weights."""
    basis: float
    """The weight of the labelled rows that they were guessed from."""

    def is_outgrown(self, counts: Floats) -> bool:
        """Return whether so many labels have come that the guesses would hold the model back."""
        return bool(counts.sum() > _OUTGROWN * self.basis)

    def reindexed(self, layout: Layout, indices: Indices) -> "Guesses":
        """Return the guesses with other classes or columns, as `Memory.reindex` arranges them."""
        memory = self.memory.copy()
        memory.reindex(layout, indices)
        counts = pick(self.counts, indices[CLASS], 0) if CLASS in indices else self.counts
        return self._replace(memory=memory, counts=counts)

    def added_to(self, sums: Sum) -> Sum:
        """Return a copy of `sums` to which the guessed rows have been added."""
        total = sums.copy()
        total.add(self.memory)
        return total

    def plus(self, other: "Guesses") -> "Guesses":
        """Return the guesses of two models together. They must have the same layout."""
        counts, rows = self.counts + other.counts, self.rows + other.rows
        return Guesses(self.added_to(other.memory), counts, rows, self.basis + other.basis)
