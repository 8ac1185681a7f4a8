"""`ovig.load` and `ovig.prequential`."""

from typing import Any

from ovig.adapters.estimator import Estimator, ovig_estimator
from ovig.adapters.kinds import estimator_class
from ovig.evaluation.metrics import Evaluation
from ovig.evaluation.prequential import run_prequential
from ovig.model.file import Location, load_model


def load(path: Location, *, encoder: Location | None = None) -> Any:
    """Open a model file as the estimator of its kind. It runs no code from the file.

    `encoder` is the name or folder of the model's own encoder, if it is not where it was.
    """
    model = load_model(path, encoder)
    return estimator_class(model.name)._around(model)


def prequential(
    estimator: Estimator, X: Any, y: Any, *, top_k: int = 5, delay: int = 0
) -> Evaluation:
    """Predict each row, then learn it, in the order given. The estimator learns them all.

    With `delay`, a row's label comes only after that many more rows have been predicted.
    """
    model = ovig_estimator(estimator)._model_so_far()
    result = run_prequential(model, [estimator._labelled(model, X, y)], top_k=top_k, delay=delay)
    estimator._model = model
    return result
