"""Online gradient descent on the hinge loss (Zinkevich, 2003)."""

from dataclasses import dataclass

from ovig.kernels import linear as kernels
from ovig.learners.linear import LinearLearner
from ovig.learners.settings import number


class OGDLearner(LinearLearner):
    rule = kernels.OGD

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        rate: float = 1.0
        """The step at row t is rate/√t."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, number("rate", settings.rate))
