"""The private model: trees from the total of some sites' noisy counts."""

from dataclasses import dataclass
from typing import Any

from ovig.errors import SettingError
from ovig.predictors.denoising import denoised
from ovig.recipes.boosted import TREE_SETTINGS, Boosted
from ovig.recipes.registry import PRIVATE
from ovig.sums.base import Sums
from ovig.sums.histograms import Histograms
from ovig.sums.planned_histograms import NoisyHistograms


@dataclass(kw_only=True, eq=False, repr=False)
class PrivateSettings:
    """The settings of a private model, which the docstring of `PrivateClassifier` describes."""

    plan: Any = None
    monotonic_cst: Any = None
    effort: float = 1.0
    random_state: int | None = 0


class Private(Boosted):
    """Keeps noisy histograms, which `sharing/pooling.py` fills from shares and never from rows."""

    name = PRIVATE
    version = 1
    Settings = PrivateSettings
    solver_settings, settings_by_column = TREE_SETTINGS, ("monotonic_cst",)
    additive = False
    contains = ()
    why_sealed = (
        "its noise covers only the rows that were shared, and a row that came or went exactly "
        "would show in the difference; only whole shares can be merged into it or taken from it"
    )

    def sums(self) -> Sums:
        self._check_solver_settings()
        if self.binning is None:
            raise SettingError("a private model needs a plan")
        return Sums(histograms=NoisyHistograms(self.binning.blueprint))

    def _counts(self, sums: Sums) -> Histograms:
        return denoised(sums["histograms"])
