"""Passive-aggressive learning (Crammer and others, 2006): the least step to a margin of 1."""

from dataclasses import dataclass

from ovig.kernels import linear as kernels
from ovig.learners.linear import LinearLearner


class PALearner(LinearLearner):
    rule = kernels.PA

    @dataclass(kw_only=True, eq=False, repr=False)
    class Settings:
        """The plain rule has nothing to set."""
