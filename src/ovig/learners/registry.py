"""The one place that maps model names to learners. It imports none until one is asked for."""

import importlib
from typing import TYPE_CHECKING, NamedTuple

from ovig.errors import SettingError

if TYPE_CHECKING:
    from ovig.learners.base import Learner


class Entry(NamedTuple):
    learner: str
    """The class in the file of this folder that has the model's name."""
    estimator: str
    """Its public scikit-learn class."""
    summary: str


DEFAULT = "lossless"

MODELS = {
    "lossless": Entry("LosslessLearner", "ovig.LosslessClassifier", "the most accurate; any table"),
    "gaussian": Entry(
        "GaussianLearner", "ovig.GaussianClassifier", "Student-t classes; fast; any table"
    ),
    "adaptive": Entry(
        "AdaptiveLearner", "ovig.AdaptiveClassifier", "follows a stream that drifts; any table"
    ),
    "ovig": Entry("OVIGLearner", "ovig.OVIG", "the paper's online classifier"),
    "vig": Entry("VIGLearner", "ovig.VIG", "the paper's batch classifier"),
    "rpvi": Entry("RPVILearner", "ovig.RPVI", "the paper's ensemble of random projections"),
    "onbg": Entry("ONBGLearner", "ovig.baselines.ONBG", "baseline: Gaussian naive Bayes"),
    "nb": Entry("NBLearner", "ovig.baselines.NB", "baseline: discrete naive Bayes"),
    "obht": Entry(
        "OBHTLearner", "ovig.baselines.OBHT", "baseline: bagged Hoeffding trees, from river"
    ),
    "arow": Entry(
        "AROWLearner", "ovig.baselines.AROW", "baseline: adaptive regularisation of weights"
    ),
    "scw": Entry("SCWLearner", "ovig.baselines.SCW", "baseline: soft confidence-weighted"),
    "ogd": Entry("OGDLearner", "ovig.baselines.OGD", "baseline: online gradient descent"),
    "pa": Entry("PALearner", "ovig.baselines.PA", "baseline: passive-aggressive"),
}


def learner_class(name: str) -> "type[Learner]":
    """The learner that `--model name` means."""
    if name not in MODELS:
        raise SettingError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    module = importlib.import_module(f"ovig.learners.{name}")
    found: type[Learner] = getattr(module, MODELS[name].learner)
    return found
