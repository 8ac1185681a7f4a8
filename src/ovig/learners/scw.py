"""Soft confidence-weighted learning, SCW-I (Wang, Zhao and Hoi, 2012)."""

from dataclasses import dataclass
from statistics import NormalDist

from ovig.kernels import linear as kernels
from ovig.learners.linear import LinearLearner
from ovig.learners.settings import number


class SCWLearner(LinearLearner):
    rule = kernels.SCW
    second_order = True

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        C: float = 1.0
        """The longest step."""
        eta: float = 0.75
        """The probability with which each row should be classified rightly once learned."""

    def __init__(self, settings: Settings) -> None:
        phi = NormalDist().inv_cdf(number("eta", settings.eta, 0.5, 1))
        super().__init__(settings, number("C", settings.C), phi)
