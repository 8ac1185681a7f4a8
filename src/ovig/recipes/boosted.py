"""The model `boosted`: gradient-boosted trees from histograms."""

from dataclasses import dataclass

from ovig.arrays import Arrays
from ovig.limits import MAX_LISTED_ROWS
from ovig.predictors.boosted_trees import BoostedPredictor, BoostedTrees
from ovig.predictors.boosting import solve_trees
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.words import TextEvidence
from ovig.recipes.recipe import Recipe
from ovig.recipes.settings import TextSettings, number
from ovig.sums.base import Layout, Sums
from ovig.sums.categories import CategoryCounts
from ovig.sums.histograms import MOST_WEIGHT, Histograms
from ovig.sums.numbers import NumberSums
from ovig.sums.text import SumsWithText, TextCounts


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedSettings(TextSettings):
    """`memory` is the most that the histograms may take, in MB."""

    memory: float = 256


class Boosted(Recipe):
    """Keeps histograms for the trees, with the Gaussian model's sums and counts of words."""

    name = "boosted"
    Settings = BoostedSettings
    takes_sparse = True
    contains = ("gaussian",)
    listed_rows = MAX_LISTED_ROWS
    slow_to_solve = True
    most_weight = MOST_WEIGHT / 2
    lag = 0.5

    def sums(self) -> Sums:
        return SumsWithText(
            histograms=Histograms(int(number("memory", self.settings.memory, below=4000) * 1e6)),
            numbers=NumberSums(),
            categories=CategoryCounts(),
            text=TextCounts(self.settings.text or ()),
        )

    def solve(self, sums: Sums) -> BoostedPredictor:
        return _with_other_heads(solve_trees(sums["histograms"]), sums)

    def load_predictor(self, arrays: Arrays, layout: Layout) -> BoostedPredictor:
        return BoostedPredictor.load(arrays, layout)

    def solution(self, predictor: BoostedPredictor) -> Arrays:
        return predictor.trees.arrays()

    def from_solution(self, sums: Sums, arrays: Arrays) -> BoostedPredictor:
        return _with_other_heads(BoostedTrees.load(arrays, sums.layout), sums)


def _with_other_heads(trees: BoostedTrees, sums: Sums) -> BoostedPredictor:
    """Return the whole predictor, by solving the quick heads to go beside these trees."""
    gaussian = GaussianPredictor(sums["numbers"], sums["categories"])
    return BoostedPredictor(gaussian, TextEvidence(sums["text"], sums.counts), trees)
