"""The two naive Bayes baselines (eqs 3-8). Given classes, their kernels also learn as they go."""

from dataclasses import dataclass

import numpy as np

from ovig.arrays import Floats, Ints, find
from ovig.paper.baselines.value_counts import ValueCounts, value_keys
from ovig.paper.kernels.bayes_loops import add_column_scores, gaussian_scores, running_log_counts
from ovig.predictors.predictor import Predictor
from ovig.recipes.recipe import Recipe
from ovig.recipes.settings import number
from ovig.sums.erasable import ErasableDiagonalMoments
from ovig.sums.moments import DiagonalMoments
from ovig.tables.table import Rows, Table

_NO_CLASSES, _NO_WEIGHTS = np.zeros(0, np.int64), np.zeros(0)


@dataclass(slots=True)
class GaussianBayes(Predictor):
    """Eqs 4-7, where each variance starts at the moments' `floor`."""

    moments: DiagonalMoments

    def scores(
        self, table: Table, classes: Ints = _NO_CLASSES, weights: Floats = _NO_WEIGHTS
    ) -> Floats:
        """With `classes`, each row goes into the moments once it is scored."""
        held = self.moments
        sums = held.count, held.present, held.mean, held.scatter, held.fingerprints
        return gaussian_scores(table.dense(), classes, weights, held.floor, *sums)


@dataclass(slots=True)
class DiscreteBayes(Predictor):
    """Eq. 8, with `smoothing` added to every count."""

    sums: ValueCounts
    smoothing: float

    def scores(
        self, table: Table, classes: Ints = _NO_CLASSES, weights: Floats = _NO_WEIGHTS
    ) -> Floats:
        """With `classes`, each row counts for those below it, in a copy of the cells they touch."""
        count = len(self.sums.counts)
        if len(classes):
            scores = running_log_counts(self.sums.counts, classes, weights)
        else:
            with np.errstate(divide="ignore"):
                scores = np.tile(np.log(self.sums.counts), (len(table), 1))
        for counts, keys, there in zip(self.sums.by_column(), *value_keys(table), strict=True):
            places = np.full(len(table), -1)
            distinct, places[there] = np.unique(keys[there], return_inverse=True)
            # The last row takes the counts of the values that these rows do not have.
            cells = np.zeros((len(distinct) + 1, count))
            cells[find(distinct, counts.buckets), counts.classes] = counts.weights
            values = np.count_nonzero(np.diff(counts.buckets)) + bool(len(counts))
            sums = cells, counts.by_class(count), int(values)
            add_column_scores(places, classes, weights, self.smoothing, *sums, scores)
        return scores


class ONBGRecipe(Recipe):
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


class NBRecipe(Recipe):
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
