"""`--model pa`: baseline: passive-aggressive."""

from ovig.kernels import linear as kernels
from ovig.recipes.baselines.linear import FirstOrder, Linear


class PA(Linear):
    """The least step to a margin of 1 (Crammer and others, 2006)."""

    def sums(self) -> FirstOrder:
        return FirstOrder(kernels.PA)
