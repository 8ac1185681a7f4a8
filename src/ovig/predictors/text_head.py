"""How the text head joins the heads that read numbers and categories."""

from functools import cached_property
from typing import Protocol

from ovig.arrays import Floats
from ovig.errors import SettingError
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.predictor import Predictor
from ovig.predictors.words import TextEvidence
from ovig.sums.text import TextCounts
from ovig.tables.table import Table


class Heads(Protocol):
    """What answers for everything but prose."""

    @property
    def gaussian(self) -> GaussianPredictor: ...

    def scores(self, table: Table) -> Floats: ...


class WithText(Predictor):
    """The other heads score a row without its prose, and its words then move those scores."""

    def __init__(self, heads: Heads, counts: TextCounts, class_weights: Floats) -> None:
        self.heads = heads
        self._without_prose = counts.without_prose
        self._evidence = TextEvidence(counts, class_weights)

    def scores(self, table: Table) -> Floats:
        """As `Predictor.scores`."""
        if not table.strings:
            return self.heads.scores(table)
        return self._evidence.add_to(self.heads.scores(self._without_prose(table)), table)

    def log_density(self, table: Table) -> Floats:
        """log p(row without its prose) under the Gaussian head."""
        return self._judge.log_density(self._without_prose(table))

    def novelty(self, table: Table) -> Floats:
        """The Gaussian head's p-value for each row without its prose."""
        return self._judge.novelty(self._without_prose(table))

    @cached_property
    def _judge(self) -> GaussianPredictor:
        """The Gaussian head, unless all that varies is text, which that head does not read."""
        gaussian, free = self.heads.gaussian, self._evidence.free_columns()
        if gaussian.categories is not None and not gaussian.numbers.width:
            sizes = dict(zip(gaussian.columns.strings, gaussian.categories.sizes, strict=True))
            is_text = [name in free or not size for name, size in sizes.items()]
            varied = [name not in free and size > 1 for name, size in sizes.items()]
            if any(is_text) and not any(varied):
                raise SettingError(
                    "this model reads only text, by its words, which give no density or novelty: "
                    "learn it with an encoder"
                )
        return gaussian

    def separation(self) -> dict[str, float]:
        """The Gaussian head's figures, which say nothing of free text."""
        shares, free = self.heads.gaussian.separation(), self._evidence.free_columns()
        return {name: share for name, share in shares.items() if name not in free}
