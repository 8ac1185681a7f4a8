"""The model `nb`: discrete naive Bayes."""

from dataclasses import dataclass

from ovig.arrays import Floats
from ovig.paper.baselines.naive_bayes import DiscreteBayes
from ovig.paper.baselines.value_counts import ValueCounts
from ovig.recipes.recipe import Recipe
from ovig.recipes.settings import number
from ovig.tables.table import Rows


class NB(Recipe):
    """Eq. 8. Every distinct string or number of a column is a category."""

    name = "nb"
    lag = 0
    solver_settings = ("smoothing",)

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        smoothing: float = 1.0
        """Added to the count of every value in every class; 1 is Laplace's rule, as in MOA."""

    def sums(self) -> ValueCounts:
        number("smoothing", self.settings.smoothing, 1e-100, 1e100)
        return ValueCounts()

    def solve(self, sums: ValueCounts) -> DiscreteBayes:
        return DiscreteBayes(sums, float(self.settings.smoothing))

    def test_then_train(self, sums: ValueCounts, rows: Rows) -> Floats:
        scores = self.solve(sums).scores(rows.table, rows.classes, rows.weights)
        sums.learn(rows)
        return scores
