"""The one place that maps model names to learners. It imports none until one is asked for."""

import importlib
from typing import TYPE_CHECKING, NamedTuple

from ovig.errors import SettingError

if TYPE_CHECKING:
    from ovig.learners.base import Learner


class Entry(NamedTuple):
    learner: str
    """The class in the file of this folder that has the model's name."""
    summary: str
    estimator: str | None = None
    """Its public scikit-learn class, if it has one of its own."""


DEFAULT = "lossless"

MODELS = {
    "lossless": Entry("LosslessLearner", "the most accurate; any table", "ovig.LosslessClassifier"),
    "gaussian": Entry(
        "GaussianLearner", "Student-t classes; fast; any table", "ovig.GaussianClassifier"
    ),
    "adaptive": Entry(
        "AdaptiveLearner", "follows a stream that drifts; any table", "ovig.AdaptiveClassifier"
    ),
    "ovig": Entry("OVIGLearner", "the paper's online classifier", "ovig.OVIG"),
    "vig": Entry("VIGLearner", "the paper's batch classifier", "ovig.VIG"),
    "rpvi": Entry("RPVILearner", "the paper's ensemble of random projections", "ovig.RPVI"),
    "onbg": Entry("ONBGLearner", "baseline: Gaussian naive Bayes", "ovig.baselines.ONBG"),
    "nb": Entry("NBLearner", "baseline: discrete naive Bayes", "ovig.baselines.NB"),
    "obht": Entry(
        "OBHTLearner", "baseline: bagged Hoeffding trees, from river", "ovig.baselines.OBHT"
    ),
    "arow": Entry(
        "AROWLearner", "baseline: adaptive regularisation of weights", "ovig.baselines.AROW"
    ),
    "scw": Entry("SCWLearner", "baseline: soft confidence-weighted", "ovig.baselines.SCW"),
    "ogd": Entry("OGDLearner", "baseline: online gradient descent", "ovig.baselines.OGD"),
    "pa": Entry("PALearner", "baseline: passive-aggressive", "ovig.baselines.PA"),
}


def learner_class(name: str) -> "type[Learner]":
    """The learner that `--model name` means."""
    if name not in MODELS:
        raise SettingError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    module = importlib.import_module(f"ovig.learners.{name}")
    found: type[Learner] = getattr(module, MODELS[name].learner)
    return found
