"""`ovig.load` and `ovig.prequential`."""

import importlib
from typing import Any

from ovig.adapters.estimator import Estimator
from ovig.errors import SettingError
from ovig.evaluation.metrics import Evaluation
from ovig.evaluation.prequential import run_prequential
from ovig.learners.registry import MODELS
from ovig.model.file import Location, load_model


def load(path: Location) -> Any:
    """Open a model file as the estimator of its kind. It runs no code from the file."""
    model = load_model(path)
    module, _, name = MODELS[model.name].estimator.rpartition(".")
    return getattr(importlib.import_module(module), name)._around(model)


def prequential(estimator: Estimator, X: Any, y: Any, *, top_k: int = 5) -> Evaluation:
    """Predict each row, then learn it, in the order given. The estimator learns them all."""
    if not isinstance(estimator, Estimator):
        raise SettingError(f"prequential takes an ovig estimator, not a {type(estimator).__name__}")
    model = estimator._model_so_far()
    result = run_prequential(model, [estimator._labelled(model, X, y)], top_k=top_k)
    estimator._model = model
    return result
