"""`--model arow`: baseline: adaptive regularisation of weights."""

from dataclasses import dataclass

from ovig.kernels import linear as kernels
from ovig.recipes.baselines.linear import Linear, SecondOrder
from ovig.recipes.settings import number


class AROW(Linear):
    """After Crammer, Kulesza and Dredze, 2009."""

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        r: float = 1.0
        """The larger it is, the less one row moves the weights: β = 1/(xᵀΣx + r)."""

    def sums(self) -> SecondOrder:
        return SecondOrder(kernels.AROW, number("r", self.settings.r))
