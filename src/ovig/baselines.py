"""The classifiers that the paper compares OVIG with, as scikit-learn estimators.

The linear ones follow LIBOL's rules and defaults, so they have no bias term and scale nothing.
Their probabilities are a softmax of their margins: good for ranking, but not calibrated.
"""

from dataclasses import dataclass
from typing import Any

from ovig.adapters.estimator import AdditiveEstimator, Estimator
from ovig.learners.arow import AROWLearner
from ovig.learners.nb import NBLearner
from ovig.learners.obht import OBHTLearner
from ovig.learners.ogd import OGDLearner
from ovig.learners.onbg import ONBGLearner
from ovig.learners.pa import PALearner
from ovig.learners.scw import SCWLearner

__all__ = ["AROW", "NB", "OBHT", "OGD", "ONBG", "PA", "SCW"]


@dataclass(kw_only=True, eq=False, repr=False)
class PA(PALearner.Settings, Estimator):
    """Passive-aggressive learning: the shortest step that gives the row a margin of 1."""

    _model_name = "pa"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Each step fits its row exactly, so one noisy last row can spoil the weights.
        tags.classifier_tags.poor_score = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class OGD(OGDLearner.Settings, Estimator):
    """Online gradient descent on the hinge loss, with a step of `rate`/√t at row t."""

    _model_name = "ogd"


@dataclass(kw_only=True, eq=False, repr=False)
class AROW(AROWLearner.Settings, Estimator):
    """Adaptive regularisation of weights. A larger `r` lets each row move the weights less."""

    _model_name = "arow"


@dataclass(kw_only=True, eq=False, repr=False)
class SCW(SCWLearner.Settings, Estimator):
    """Soft confidence-weighted learning: steps of at most `C` towards a confidence of `eta`."""

    _model_name = "scw"


@dataclass(kw_only=True, eq=False, repr=False)
class ONBG(ONBGLearner.Settings, AdditiveEstimator):
    """Gaussian naive Bayes (eqs 6-7). A class's variances start at `initial_variance`."""

    _model_name = "onbg"


@dataclass(kw_only=True, eq=False, repr=False)
class NB(NBLearner.Settings, AdditiveEstimator):
    """Discrete naive Bayes (eq. 8), with `smoothing` added to every count.

    It takes strings and gaps. Each distinct number is a category, so bin measurements first.
    """

    _model_name = "nb"


@dataclass(kw_only=True, eq=False, repr=False)
class OBHT(OBHTLearner.Settings, Estimator):
    """Online bagging of river's Hoeffding `trees`, drawn from `seed`.

    It needs the `river` extra. It can be pickled, but has no model file.
    """

    _model_name = "obht"
