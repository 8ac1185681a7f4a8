"""The model `scw`: soft confidence-weighted."""

from dataclasses import dataclass
from statistics import NormalDist

from ovig.paper.baselines.linear import Linear, SecondOrder
from ovig.paper.kernels import linear_loops as kernels
from ovig.recipes.settings import number


class SCW(Linear):
    """SCW-I (Wang, Zhao and Hoi, 2012)."""

    name = "scw"

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        C: float = 1.0
        """The longest step."""
        eta: float = 0.75
        """The probability with which each row should be classified rightly once learned."""

    def sums(self) -> SecondOrder:
        phi = NormalDist().inv_cdf(number("eta", self.settings.eta, 0.5, 1))
        return SecondOrder(kernels.SCW, number("C", self.settings.C), phi)
