"""`ovig.load` and `ovig.prequential`."""

import importlib
from typing import Any

from ovig.adapters.estimator import Estimator
from ovig.errors import SettingError
from ovig.evaluation.metrics import Evaluation
from ovig.evaluation.prequential import run_prequential
from ovig.learners.registry import MODELS
from ovig.model.file import Location, load_model


def load(path: Location, *, encoder: Location | None = None) -> Any:
    """Open a model file as the estimator of its kind. It runs no code from the file.

    `encoder` is the name or folder of the model's own encoder, if it is not where it was.
    """
    model = load_model(path, encoder)
    module, _, name = MODELS[model.name].estimator.rpartition(".")
    return getattr(importlib.import_module(module), name)._around(model)


def prequential(
    estimator: Estimator, X: Any, y: Any, *, top_k: int = 5, delay: int = 0
) -> Evaluation:
    """Predict each row, then learn it, in the order given. The estimator learns them all.

    With `delay`, a row's label comes only after that many more rows have been predicted.
    """
    if not isinstance(estimator, Estimator):
        raise SettingError(f"prequential takes an ovig estimator, not a {type(estimator).__name__}")
    model = estimator._model_so_far()
    result = run_prequential(model, [estimator._labelled(model, X, y)], top_k=top_k, delay=delay)
    estimator._model = model
    return result
