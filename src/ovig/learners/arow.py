"""Adaptive regularisation of weights (Crammer, Kulesza and Dredze, 2009)."""

from dataclasses import dataclass

from ovig.kernels import linear as kernels
from ovig.learners.linear import LinearLearner
from ovig.learners.settings import number


class AROWLearner(LinearLearner):
    rule = kernels.AROW
    second_order = True

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        r: float = 1.0
        """The larger it is, the less one row moves the weights: β = 1/(xᵀΣx + r)."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, number("r", settings.r))
