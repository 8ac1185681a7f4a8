"""The default model as a scikit-learn estimator."""

from dataclasses import dataclass

from ovig.adapters.estimator import GenerativeEstimator
from ovig.learners.lossless import LosslessSettings


@dataclass(kw_only=True, eq=False, repr=False)
class LosslessClassifier(LosslessSettings, GenerativeEstimator):
    """The most accurate model. It takes any table as it is, and has nothing to tune.

    The same rows give the same probabilities in any order, chunking or split between machines.

    Parameters
    ----------
    priors, costs, abstain
        How probabilities become decisions, as for `GaussianClassifier`.
    """

    _model_name = "lossless"
