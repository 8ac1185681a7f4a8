"""The sums of rows whose classes the model guessed, kept apart from those of labelled rows."""

from typing import Any, NamedTuple

from ovig.arrays import Floats, pick
from ovig.sums.base import Layout
from ovig.sums.fields import CLASS, Indices

_OUTGROWN = 1.25


class Guesses(NamedTuple):
    """Like a predictor it never changes, so states share it."""

    memory: Any
    counts: Floats
    """The weight that they give each class."""
    rows: int
    basis: float
    """The weight of the labelled rows that they were guessed from."""

    def outgrown(self, counts: Floats) -> bool:
        """Whether so many labels have come since that these would hold the model back."""
        return bool(counts.sum() > _OUTGROWN * self.basis)

    def reindexed(self, layout: Layout, indices: Indices) -> "Guesses":
        """As `Memory.reindex`."""
        (memory := self.memory.copy()).reindex(layout, indices)
        counts = pick(self.counts, indices[CLASS], 0) if CLASS in indices else self.counts
        return self._replace(memory=memory, counts=counts)

    def added_to(self, memory: Any) -> Any:
        """New sums of both."""
        (total := self.memory.copy()).add(memory)
        return total

    def plus(self, other: "Guesses") -> "Guesses":
        """Those of two models that have the same layout."""
        counts, rows = self.counts + other.counts, self.rows + other.rows
        return Guesses(self.added_to(other.memory), counts, rows, self.basis + other.basis)
