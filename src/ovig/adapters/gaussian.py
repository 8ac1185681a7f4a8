"""The Gaussian model as a scikit-learn estimator."""

from dataclasses import dataclass

from ovig.adapters.estimator import GenerativeEstimator
from ovig.learners.text.settings import TextSettings


@dataclass(kw_only=True, eq=False, repr=False)
class GaussianClassifier(TextSettings, GenerativeEstimator):
    """Student-t classes with priors chosen by evidence. It takes numbers, categories and gaps.

    Parameters
    ----------
    text
        The name of the column that `encoder` reads, or a list. Needless with one string column.
    encoder
        A sentence encoder: a model's name on Hugging Face, or its folder.
    priors
        The classes' shares: None for those learned, "balanced", {label: share}, or shares in the
        order of `classes_`.
    costs
        The cost of each answer: {truth: {answer: cost}}, or a [truth, answer] matrix.
    abstain
        `predict` gives None where the answer's probability is below this.
    """

    _model_name = "gaussian"
