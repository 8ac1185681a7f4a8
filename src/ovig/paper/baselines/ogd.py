"""The model `ogd`: online gradient descent."""

from dataclasses import dataclass

from ovig.paper.baselines.linear import FirstOrder, Linear
from ovig.paper.kernels import linear_loops as kernels
from ovig.recipes.settings import number


class OGD(Linear):
    """Gradient descent on the hinge loss (Zinkevich, 2003)."""

    name = "ogd"

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        rate: float = 1.0
        """The step at row t is rate/√t."""

    def sums(self) -> FirstOrder:
        return FirstOrder(kernels.OGD, number("rate", self.settings.rate))
