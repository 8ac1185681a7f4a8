"""The estimator class of each model."""

import pkgutil
from dataclasses import dataclass
from functools import cache

from ovig.adapters.estimator import AdditiveEstimator, Estimator
from ovig.learners.base import Additive
from ovig.learners.registry import MODELS, learner_class


@cache
def estimator_class(model: str) -> type[Estimator]:
    """The class that the registry names, or else a plain one made from the learner's settings."""
    if public := MODELS[model].estimator:
        found: type[Estimator] = pkgutil.resolve_name(public)
        return found
    learner = learner_class(model)
    base = AdditiveEstimator if issubclass(learner, Additive) else Estimator
    made = type(model, (learner.Settings, base), {"_model_name": model, "__module__": __name__})
    return dataclass(kw_only=True, eq=False, repr=False)(made)


def __getattr__(name: str) -> type[Estimator]:
    """pickle looks for a class that was made above under its model's name."""
    if name not in MODELS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return estimator_class(name)
