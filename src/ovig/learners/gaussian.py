"""Student-t classes for the numbers and counts for the categories: `--model gaussian`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ovig.arrays import Floats
from ovig.errors import SettingError
from ovig.kernels.threads import slices
from ovig.learners.categorical import CategoryClasses
from ovig.learners.solved import Solved
from ovig.learners.student import StudentClasses
from ovig.learners.text.settings import TextSettings
from ovig.statistics.categories import CategoryCounts
from ovig.statistics.numbers import NumberSums, dense_blocks, is_hashed
from ovig.tables.columns import Columns
from ovig.tables.table import Table

# The degrees of freedom behind `novelty`: fewer than fit best, because it lives in the far tails.
_NOVELTY_TAILS = 5.0


class GaussianPredictor:
    """Everything that the model answers. It shares no array with the sums it is solved from."""

    def __init__(self, numbers: NumberSums, categories: CategoryCounts) -> None:
        self.columns = numbers.columns
        self.numbers = StudentClasses(numbers.moments)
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
        tests = []
        if self.numbers.width:
            blocks = (block for _, block in dense_blocks(table.numbers, self.columns))
            parts = (block[rows] for block in blocks for rows in slices(len(block), 4096))
            tests.append(np.concatenate([self._tail_chances(part) for part in parts]))
        if self.categories is not None:
            rarities = self.categories.rarities(table.strings)
            tests.append(len(rarities) * rarities.min(axis=0))
        if not tests:
            return np.ones(len(table))
        # Bonferroni's rule holds however the columns depend on each other.
        chances: Floats = np.minimum(len(tests) * np.min(tests, axis=0), 1)
        return chances

    def _tail_chances(self, rows: Floats) -> Floats:
        """The F tail beyond each row's distance from its nearest class."""
        from scipy.special import fdtrc

        squared, columns, _ = self.numbers.distances(rows)
        nearest = squared[:, np.isfinite(self.log_priors)].min(axis=1)
        freedom = np.maximum(columns[:, 0], 1)
        chances: Floats = fdtrc(freedom, _NOVELTY_TAILS, nearest / freedom)
        return chances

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


class GaussianLearner(Solved[GaussianPredictor]):
    """Keeps moments for the number columns and counts for the string columns."""

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings(TextSettings):
        """There is nothing to tune."""

    mixed = True
    sparse = True
    lag = 0.03

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.text and settings.encoder is None:
            raise SettingError("gaussian reads text only through an encoder; lossless needs none")
        self.numbers, self.categories = NumberSums(), CategoryCounts()
        self.parts = {"numbers": self.numbers, "categories": self.categories}

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        return sum(part.bytes_needed(classes, columns) for part in (self.numbers, self.categories))

    def solve(self) -> GaussianPredictor:
        return GaussianPredictor(self.numbers, self.categories)

    def empty_columns(self) -> Sequence[str]:
        return [*self.numbers.empty_columns(), *self.categories.empty_columns()]

    def log_density(self, table: Table) -> Floats:
        """log p(row), in the data's units."""
        return self.predictor().log_density(table)

    def novelty(self, table: Table) -> Floats:
        """A p-value for each row: flag those below the false-alarm rate that you can afford."""
        return self.predictor().novelty(table)

    def separation(self) -> dict[str, float]:
        """How well each column alone tells the classes apart, from 0 to 1."""
        return self.predictor().separation()
