"""How the text head joins the heads that read numbers and categories."""

from typing import Protocol

from ovig.arrays import Floats
from ovig.learners.gaussian import GaussianPredictor
from ovig.learners.text.counts import TextCounts
from ovig.learners.text.evidence import TextEvidence
from ovig.tables.table import Table


class Heads(Protocol):
    """What answers for everything but prose."""

    @property
    def gaussian(self) -> GaussianPredictor: ...

    def scores(self, table: Table) -> Floats: ...


class WithText:
    """The other heads score a row without its prose, and its words then move those scores."""

    def __init__(self, heads: Heads, counts: TextCounts, class_weights: Floats) -> None:
        self.heads = heads
        self._without_prose = counts.without_prose
        self._evidence = TextEvidence(counts, class_weights)

    def scores(self, table: Table) -> Floats:
        """As `Learner.scores`."""
        if not table.strings:
            return self.heads.scores(table)
        return self._evidence.add_to(self.heads.scores(self._without_prose(table)), table)

    def log_density(self, table: Table) -> Floats:
        """log p(row without its prose) under the Gaussian head."""
        return self.heads.gaussian.log_density(self._without_prose(table))

    def novelty(self, table: Table) -> Floats:
        """The Gaussian head's p-value for each row without its prose."""
        return self.heads.gaussian.novelty(self._without_prose(table))

    def separation(self) -> dict[str, float]:
        """The Gaussian head's figures, which say nothing of free text."""
        shares, free = self.heads.gaussian.separation(), self._evidence.free_columns()
        return {name: share for name, share in shares.items() if name not in free}
