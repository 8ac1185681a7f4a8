"""The model `arow`: adaptive regularisation of weights."""

from dataclasses import dataclass

from ovig.paper.baselines.linear import Linear, SecondOrder
from ovig.paper.kernels import linear_loops as kernels
from ovig.recipes.settings import number


class AROW(Linear):
    """After Crammer, Kulesza and Dredze, 2009."""

    name = "arow"

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        r: float = 1.0
        """The larger it is, the less one row moves the weights: β = 1/(xᵀΣx + r)."""

    def sums(self) -> SecondOrder:
        return SecondOrder(kernels.AROW, number("r", self.settings.r))
