"""The model `boosted`: gradient-boosted trees from histograms."""

from dataclasses import dataclass
from typing import Any

from ovig.arrays import Arrays
from ovig.limits import MAX_LISTED_ROWS
from ovig.predictors.boosted_trees import BoostedHeads, BoostedTrees
from ovig.predictors.boosting import solve_trees
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.text_head import WithText
from ovig.recipes.recipe import Recipe
from ovig.recipes.settings import TextSettings, number
from ovig.sums.base import Sums
from ovig.sums.categories import CategoryCounts
from ovig.sums.histograms import MOST_WEIGHT, Histograms
from ovig.sums.numbers import NumberSums
from ovig.sums.text import SumsWithText, TextCounts


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedSettings(TextSettings):
    """`memory` is the most that the histograms may take, in MB."""

    memory: float = 256


class Boosted(Recipe):
    """Histograms, and the sums of the Gaussian model and the text."""

    name = "boosted"
    Settings = BoostedSettings
    takes_sparse = True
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

    def solve(self, sums: Sums) -> WithText:
        return _with_other_heads(solve_trees(sums["histograms"]), sums)

    def saved(self, predictor: Any) -> Arrays:
        trees: BoostedTrees = predictor.heads.trees
        return trees.arrays()

    def restored(self, sums: Sums, arrays: Arrays) -> WithText:
        return _with_other_heads(BoostedTrees.restored(arrays, sums.layout), sums)


def _with_other_heads(trees: BoostedTrees, sums: Sums) -> WithText:
    gaussian = GaussianPredictor(sums["numbers"], sums["categories"])
    return WithText(BoostedHeads(trees, gaussian), sums["text"], sums.counts)
