"""The adaptive model as a scikit-learn estimator."""

from dataclasses import dataclass

from ovig.adapters.estimator import Estimator
from ovig.model.decisions import Decision


@dataclass(kw_only=True, eq=False, repr=False)
class AdaptiveClassifier(Decision, Estimator):
    """For a stream that drifts: statistics at several half-lives, blended by recent loss.

    It takes numbers, categories and gaps. Give it rows in time order: it answers every row as if
    that came next, and it cannot be merged or unlearned.

    Parameters
    ----------
    priors, costs, abstain
        As for `GaussianClassifier`.
    """

    _model_name = "adaptive"
