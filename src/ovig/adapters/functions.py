"""`ovig.load` and `ovig.prequential`, and the estimator class of each model."""

import importlib
from dataclasses import dataclass
from typing import Any

from ovig.adapters.estimator import AdditiveEstimator, Estimator, ovig_estimator
from ovig.evaluation.metrics import Evaluation
from ovig.evaluation.prequential import run_prequential
from ovig.model.file import Location, load_model
from ovig.model.model import Model
from ovig.recipes.registry import MODELS, recipe_class


def estimator_class(model: str) -> type[Estimator]:
    """The model's public class, or else a plain one made from its recipe's settings."""
    for module in ("ovig.adapters.classifiers", "ovig.baselines"):
        if model not in Estimator._kinds:
            importlib.import_module(module)
    if model not in Estimator._kinds:
        recipe = recipe_class(model)
        bases = recipe.Settings, AdditiveEstimator if recipe.additive else Estimator
        made = type(model, bases, {"_model_name": model, "__module__": __name__})
        dataclass(kw_only=True, eq=False, repr=False)(made)
    return Estimator._kinds[model]


def __getattr__(name: str) -> type[Estimator]:
    """pickle looks for a class that was made above under its model's name."""
    if name not in MODELS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return estimator_class(name)


def load(path: Location, *, encoder: Location | None = None) -> Any:
    """Open a model file. It runs no code from the file.

    Parameters
    ----------
    path : str or path
        A file from `save` or from the command line.
    encoder : str or path, optional
        The name or folder of the model's own encoder, if it is not where it was.

    Returns
    -------
    estimator
        Of the class that the file names.

    Examples
    --------
    >>> import ovig
    >>> model = ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
    >>> model.save("m.ovig")
    >>> ovig.load("m.ovig").predict([[7]]).tolist()
    ['b']
    """
    model = load_model(path, encoder)
    return estimator_class(model.name)._around(model)


def prequential(
    estimator: Estimator, X: Any, y: Any, *, top_k: int = 5, delay: int = 0, curves: bool = False
) -> Evaluation:
    """Predict each row, then learn it: test-then-train evaluation.

    Parameters
    ----------
    estimator : an ovig estimator
        It ends having learned every row.
    X, y : table, labels
        The rows, in the order to take them.
    top_k : int, default 5
        The largest k of `top_k_error`.
    delay : int, default 0
        A row's label comes only after this many more rows have been predicted.
    curves : bool, default False
        Also find the AUC, calibration and thresholds, which takes longer.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import ovig
    >>> ovig.prequential(ovig.OVIG(), [[0], [9]] * 50, ["a", "b"] * 50).error < 0.1
    True
    """

    def run(model: Model) -> Evaluation:
        rows = [estimator._labelled(model, X, y)]
        return run_prequential(model, rows, top_k=top_k, delay=delay, curves=curves)

    return ovig_estimator(estimator)._change(lambda model: model.at_once(run))
