"""The model `lossless`: a blend of several heads; any table."""

from ovig.limits import MAX_LISTED_ROWS
from ovig.predictors.blend import BlendedPredictor
from ovig.predictors.gaussian_head import GaussianPredictor
from ovig.predictors.text_head import WithText
from ovig.predictors.wide import WidePredictor
from ovig.recipes.recipe import Recipe
from ovig.recipes.settings import TextSettings
from ovig.sums.base import Sums
from ovig.sums.categories import CategoryCounts
from ovig.sums.cells import CellCounts
from ovig.sums.numbers import NumberSums
from ovig.sums.text import SumsWithText, TextCounts
from ovig.sums.waves import WaveSums


class Lossless(Recipe):
    """The sums of the Gaussian model, the waves, the cells and the text."""

    name = "lossless"
    Settings = TextSettings
    takes_sparse = True
    listed_rows = MAX_LISTED_ROWS
    lag = 0.12

    def sums(self) -> Sums:
        return SumsWithText(
            numbers=NumberSums(),
            categories=CategoryCounts(),
            waves=WaveSums(),
            cells=CellCounts(),
            text=TextCounts(self.settings.text or ()),
        )

    def solve(self, sums: Sums) -> WithText:
        numbers, categories, text = sums["numbers"], sums["categories"], sums["text"]
        if "waves" not in sums.parts:
            return WithText(WidePredictor(numbers, categories), text, sums.counts)
        gaussian = GaussianPredictor(numbers, categories)
        blend = BlendedPredictor(gaussian, sums["waves"], sums["cells"], sums.counts)
        return WithText(blend, text, sums.counts)
