"""The model `pa`: passive-aggressive."""

from ovig.paper.baselines.linear import FirstOrder, Linear
from ovig.paper.kernels import linear_loops as kernels


class PA(Linear):
    """The least step to a margin of 1 (Crammer and others, 2006)."""

    name = "pa"

    def sums(self) -> FirstOrder:
        return FirstOrder(kernels.PA)
