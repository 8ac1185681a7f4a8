"""The one place that maps model names to learners. It imports none until one is asked for."""

import importlib
from typing import TYPE_CHECKING, NamedTuple

from ovig.errors import SettingError

if TYPE_CHECKING:
    from ovig.learners.base import Learner


class Entry(NamedTuple):
    module: str
    learner: str
    summary: str


DEFAULT = "lossless"

MODELS = {
    "lossless": Entry("lossless", "LosslessLearner", "the most accurate; any table"),
    "gaussian": Entry("gaussian", "GaussianLearner", "Student-t classes; fast; any table"),
    "adaptive": Entry("adaptive", "AdaptiveLearner", "follows a stream that drifts; any table"),
    "ovig": Entry("ovig", "OVIGLearner", "the paper's online classifier"),
    "vig": Entry("vig", "VIGLearner", "the paper's batch classifier"),
    "rpvi": Entry("rpvi", "RPVILearner", "the paper's ensemble of random projections"),
    "onbg": Entry("onbg", "ONBGLearner", "baseline: Gaussian naive Bayes"),
    "nb": Entry("nb", "NBLearner", "baseline: discrete naive Bayes"),
    "obht": Entry("obht", "OBHTLearner", "baseline: bagged Hoeffding trees, from river"),
    "arow": Entry("arow", "AROWLearner", "baseline: adaptive regularisation of weights"),
    "scw": Entry("scw", "SCWLearner", "baseline: soft confidence-weighted"),
    "ogd": Entry("ogd", "OGDLearner", "baseline: online gradient descent"),
    "pa": Entry("pa", "PALearner", "baseline: passive-aggressive"),
}


def learner_class(name: str) -> "type[Learner]":
    """The learner that `--model name` means."""
    if name not in MODELS:
        raise SettingError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    entry = MODELS[name]
    found: type[Learner] = getattr(
        importlib.import_module(f"ovig.learners.{entry.module}"), entry.learner
    )
    return found
