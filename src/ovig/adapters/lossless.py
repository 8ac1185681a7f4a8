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
    text : str or list of str, optional
        Columns to read as free text, whatever they look like. Others are recognised.
    encoder : str or path, optional
        A sentence encoder for the text: a model's name on Hugging Face, or its folder.
    priors, costs, abstain
        How probabilities become decisions, as for `GaussianClassifier`.
    """

    _model_name = "lossless"
