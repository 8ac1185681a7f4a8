"""The paper's two classifiers as scikit-learn estimators."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from ovig.adapters.estimator import AdditiveEstimator
from ovig.arrays import Floats
from ovig.errors import SettingError
from ovig.learners.ovig import OVIGSettings
from ovig.learners.vig import VIGSettings
from ovig.learners.wishart import Posterior


class _Variational(AdditiveEstimator):
    """The posterior of eqs 12-15. Each array has one entry for each of `classes_`."""

    def _posterior(self) -> Posterior:
        posterior: Posterior = self._fitted().ability("posterior")()
        return posterior

    @property
    def m_(self) -> Floats:
        """The mean of q(μ), eq. 12."""
        return self._posterior().m

    @property
    def H_(self) -> Floats:
        """The precision of q(μ), eq. 13."""
        return self._posterior().H

    @property
    def v_(self) -> Floats:
        """The degrees of freedom of q(Λ), eq. 14."""
        return self._posterior().v

    @property
    def W_(self) -> Floats:
        """The scale of q(Λ), eq. 15."""
        return self._posterior().W

    def credible_intervals(self, level: float = 0.95) -> Floats:
        """(classes, columns, 2): the central interval of each class mean under q(μ)."""
        if not 0 < level < 1:
            raise SettingError(f"level must be between 0 and 1, not {level}")
        posterior = self._posterior()
        reach = NormalDist().inv_cdf(0.5 + level / 2) * posterior.mean_deviation
        return np.stack([posterior.m - reach, posterior.m + reach], axis=-1)


@dataclass(kw_only=True, eq=False, repr=False)
class VIG(VIGSettings, _Variational):
    """The paper's batch classifier: Algorithm 1, iterated for each class.

    Parameters
    ----------
    m0, beta0, v0, W0
        The Gaussian-Wishart prior, as for `OVIG`.
    tol
        The threshold ε: stop once a step raises the lower bound by less.
    """

    _model_name = "vig"

    @property
    def lower_bounds_(self) -> list[Floats]:
        """For each class, the lower bound (eq. 19) after each step."""
        return list(self._fitted().ability("predictor")().lower_bounds)


@dataclass(kw_only=True, eq=False, repr=False)
class OVIG(OVIGSettings, _Variational):
    """The paper's online classifier: Algorithm 2.

    Parameters
    ----------
    m0
        The prior's mean: a number, or one for each column.
    beta0
        How many rows the prior's mean is worth.
    v0
        The prior's degrees of freedom, above D - 1 for D columns. None means D.
    W0
        The prior's scale: a multiple of the identity, a diagonal, or a whole matrix.
    update
        "conservative" renews a class's predictor only after a mistake on it, so the predictor
        depends on the order of the rows until `refresh`. "always" renews it at every row.
    """

    _model_name = "ovig"

    def refresh(self) -> Self:
        """Bring the predictor up to the statistics. It is then `VIG`'s, whatever the order was."""
        self._fitted().ability("refresh")()
        return self
