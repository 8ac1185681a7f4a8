"""The paper's random-projection ensemble as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Self

from ovig.adapters.estimator import AdditiveEstimator
from ovig.learners.rpvi import RPVISettings


@dataclass(kw_only=True, eq=False, repr=False)
class RPVI(RPVISettings, AdditiveEstimator):
    """An `OVIG` on each of several Gaussian random projections, with their posteriors averaged.

    It is for wide rows: sparse input stays sparse, and no projection matrix is kept.

    Parameters
    ----------
    members
        The number of projections, the paper's L.
    dimensions
        The width of each projection, the paper's Q. None means 2·log2(D) for D columns.
    seed
        Decides the projections. Models merge only if it is the same.
    update
        When a member renews its predictor, as for `OVIG`.
    """

    _model_name = "rpvi"

    def refresh(self) -> Self:
        """Bring the predictor up to the statistics, so that it no longer depends on row order."""
        self._fitted().ability("refresh")()
        return self
