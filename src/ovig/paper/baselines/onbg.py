"""The model `onbg`: Gaussian naive Bayes."""

from dataclasses import dataclass

from ovig.arrays import Floats
from ovig.paper.baselines.naive_bayes import GaussianBayes
from ovig.recipes.recipe import Recipe
from ovig.recipes.settings import number
from ovig.sums.erasable import ErasableDiagonalMoments
from ovig.sums.moments import DiagonalMoments
from ovig.tables.table import Rows


class ONBG(Recipe):
    """Eqs 4-7."""

    name = "onbg"
    numbers_only = True
    lag = 0
    solver_settings = ("initial_variance",)

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        initial_variance: float = 1.0
        """The variance of a class with one row, where eq. 7 starts. After t rows, 1/t of it is
        left. The paper does not give it; with 1, the errors agree with its Table 2."""

    def sums(self) -> DiagonalMoments:
        start = number("initial_variance", self.settings.initial_variance, 1e-100, 1e100)
        return ErasableDiagonalMoments(floor=start)

    def solve(self, sums: DiagonalMoments) -> GaussianBayes:
        return GaussianBayes(sums)

    def test_then_train(self, sums: DiagonalMoments, rows: Rows) -> Floats:
        # The kernel learns as it scores, but only in the plain fields, so it gets a copy.
        scores = GaussianBayes(sums.copy()).scores(rows.table, rows.classes, rows.weights)
        sums.add_rows(rows.table.dense(), rows.classes, rows.weights)
        return scores
