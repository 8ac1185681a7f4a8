"""Student-t classes for the numbers and counts for the categories: `--model gaussian`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ovig.arrays import Floats
from ovig.errors import SettingError
from ovig.learners.categorical import CategoryClasses
from ovig.learners.novelty import NumberNovelty
from ovig.learners.solved import Generative
from ovig.learners.student import StudentClasses
from ovig.learners.text.settings import TextSettings
from ovig.statistics.categories import CategoryCounts
from ovig.statistics.numbers import NumberSums, dense_blocks, is_hashed
from ovig.tables.columns import Columns
from ovig.tables.table import Table

# Past this many classes × columns³ a solve takes seconds, so recent scores lag further.
_COSTLY_SOLVE = 2**29
_LAG, _COSTLY_LAG = 0.03, 0.2


class GaussianPredictor:
    """Everything that the model answers. It shares no array with the sums it is solved from."""

    def __init__(self, numbers: NumberSums, categories: CategoryCounts) -> None:
        self.columns = numbers.columns
        self.numbers = StudentClasses(numbers.moments)
        self._novelty = NumberNovelty(self.numbers, numbers.moments)
        self.categories = CategoryClasses(categories) if categories.names else None
        shares = numbers.moments.count / numbers.moments.count.sum()
        self.log_priors = np.log(shares, np.full(len(shares), -np.inf), where=shares > 0)

    def scores(self, table: Table) -> Floats:
        """log p(row, class), up to a constant for each row."""
        blocks = dense_blocks(table.numbers, self.columns)
        parts = [self.numbers.log_densities(block) for _, block in blocks]
        scores = parts[0] if len(parts) == 1 else np.concatenate(parts)
        scores += self.log_priors
        if self.categories is not None:
            scores += self.categories.log_likelihoods(table.strings)
        return scores

    def log_density(self, table: Table) -> Floats:
        """log p(row), in the data's units."""
        density: Floats = np.logaddexp.reduce(self.scores(table), axis=1)
        if self.categories is not None:
            density += self.categories.log_constants(table.strings)
        return density

    def novelty(self, table: Table) -> Floats:
        """The chance that a row of a known class looks at least this strange."""
        blocks = dense_blocks(table.numbers, self.columns)
        chances = np.concatenate([self._novelty.chances(block) for _, block in blocks])
        if self.categories is None:
            return chances
        # Bonferroni's rule holds however the columns depend on each other.
        rarities = self.categories.rarities(table.strings)
        chances = np.minimum(chances, len(rarities) * rarities.min(axis=0))
        either: Floats = np.minimum(2 * chances, 1) if self.numbers.width else chances
        return either

    def separation(self) -> dict[str, float]:
        """How well each column alone tells the classes apart, from 0 to 1.

        Number columns that were hashed into buckets are left out.
        """
        shares: dict[str, float] = {}
        if not is_hashed(self.columns):
            numbers = np.zeros(len(self.columns.numbers))
            numbers[self.numbers.spread.used] = self.numbers.spread.separation
            shares.update(zip(self.columns.numbers, numbers.tolist(), strict=True))
        if self.categories is not None:
            shares.update(zip(self.columns.strings, self.categories.separation(), strict=True))
        return shares


class GaussianLearner(Generative[GaussianPredictor]):
    """Keeps moments for the number columns and counts for the string columns."""

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings(TextSettings):
        """There is nothing to tune."""

    mixed = True
    sparse = True
    lag = _LAG

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.text and settings.encoder is None:
            raise SettingError("gaussian reads text only through an encoder; lossless needs none")
        self.numbers, self.categories = NumberSums(), CategoryCounts()
        self.parts = {"numbers": self.numbers, "categories": self.categories}

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        return sum(part.bytes_needed(classes, columns) for part in (self.numbers, self.categories))

    def solve(self) -> GaussianPredictor:
        predictor = GaussianPredictor(self.numbers, self.categories)
        groups = min(len(predictor.numbers.covariances), int(np.count_nonzero(self.counts)))
        self.lag = _COSTLY_LAG if groups * predictor.numbers.width**3 > _COSTLY_SOLVE else _LAG
        return predictor

    def empty_columns(self) -> Sequence[str]:
        return [*self.numbers.empty_columns(), *self.categories.empty_columns()]
