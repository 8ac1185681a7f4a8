"""Student-t classes for the numbers, and counts for the categories."""

from functools import cached_property

import numpy as np

from ovig.arrays import Floats
from ovig.predictors.category_head import CategoryClasses
from ovig.predictors.novelty import NumberNovelty
from ovig.predictors.predictor import Predictor
from ovig.predictors.student import TAILS, StudentClasses
from ovig.sums.categories import CategoryCounts
from ovig.sums.numbers import NumberSums, dense_blocks, is_hashed
from ovig.tables.table import Table


class GaussianPredictor(Predictor):
    """A model of the rows as well as of their classes."""

    def __init__(self, numbers: NumberSums, categories: CategoryCounts) -> None:
        self.columns = numbers.layout.columns
        self.numbers = StudentClasses(numbers.moments)
        self._moments = numbers.moments
        self.categories = CategoryClasses(categories) if self.columns.strings else None
        shares = numbers.moments.count / numbers.moments.count.sum()
        self.log_priors = np.log(shares, np.full(len(shares), -np.inf), where=shares > 0)

    def scores(self, table: Table) -> Floats:
        """log p(row, class), up to a constant for each row."""
        scores = self.number_scores(table)
        if self.categories is not None:
            self.categories.add_log_likelihoods(table.strings, scores)
        return scores

    def number_scores(self, table: Table, tails: float = TAILS) -> Floats:
        """log p(the row's numbers, class), as `StudentClasses.log_densities`."""
        blocks = dense_blocks(table.numbers, self.columns)
        parts = [self.numbers.log_densities(block, tails) for _, block in blocks]
        scores = parts[0] if len(parts) == 1 else np.concatenate(parts)
        scores += self.log_priors
        return scores

    def log_density(self, table: Table) -> Floats:
        """log p(row), in the data's units."""
        density: Floats = np.logaddexp.reduce(self.scores(table), axis=1)
        if self.categories is not None:
            density += self.categories.log_constants(table.strings)
        return density

    def present(self) -> Floats:
        """(classes, number columns + string columns) the weight of the rows that have a value."""
        strings = [] if self.categories is None else [self.categories.present.T]
        return np.hstack([self._moments.present, *strings])

    @cached_property
    def _novelty(self) -> NumberNovelty:
        return NumberNovelty(self.numbers, self._moments)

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
