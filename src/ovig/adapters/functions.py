"""The public functions `ovig.load`, `ovig.unlearn` and `ovig.prequential`."""

import copy
import os
from pkgutil import resolve_name
from typing import Any

from ovig.adapters.estimator import Estimator, ovig_estimator
from ovig.adapters.exported_classifier import ExportedClassifier
from ovig.errors import SettingError
from ovig.evaluation.measuring.metrics import Evaluation
from ovig.evaluation.measuring.prequential import run_prequential
from ovig.jobs.erasure import Eraser, add_files
from ovig.model.model import Model
from ovig.model.unlearning import Erasure, RequestedRows
from ovig.reading import read
from ovig.recipes.registry import SAVED_MODELS
from ovig.serving.recovery import clean_stores
from ovig.storage.drafts import Location
from ovig.storage.model_file import load_model


def estimator_class(model: str) -> type[Estimator]:
    """Return the public estimator class for a model's name, such as "lossless"."""
    estimator: type[Estimator] = resolve_name(SAVED_MODELS[model].estimator)
    return estimator


def copied_model(estimator: Estimator) -> Model:
    """Return a copy of an estimator's model, which is empty if it has learned nothing."""
    return copy.deepcopy(estimator._model_so_far())


def estimator_of(model: Model, kind: type[Estimator] | None = None) -> Estimator:
    """Return an estimator around a model. By default it has the model's own public class."""
    own = ExportedClassifier if model.recipe.export else estimator_class(model.name)
    return (kind or own)._around(model)


def check_table_or_file(X: Any, y: Any, reading: dict[str, Any]) -> None:
    """Refuse arguments that are neither a table with its labels `y`, nor a file with options.

    `reading` has the options for `read`, which only a file can take.
    """
    is_records = isinstance(X, list | tuple) and any(isinstance(row, dict | list) for row in X)
    is_file = isinstance(X, str | os.PathLike | list | tuple) or hasattr(X, "read")
    if y is None and (is_records or not is_file):
        raise SettingError("a table needs its labels: pass y")
    if y is not None and reading:
        raise SettingError(f"{', '.join(reading)} is for reading a file, but X is a table")


def load(path: Location, *, encoder: Location | None = None) -> Estimator:
    """Open a model file or an export. Unlike unpickling, this never runs code from the file.

    Parameters
    ----------
    path : str or path
        A file that was written by an estimator's `save` or `export` method, or by the command line.
    encoder : str or path, optional
        For a model that uses a sentence encoder, the name or folder of that same encoder. It is
        needed only if the encoder is no longer where it was when the model was trained.

    Returns
    -------
    Estimator
        An estimator of the class that was saved, or an `ExportedClassifier` for an export.

    Raises
    ------
    ModelFileError
        If the file is missing, is damaged, is not a model, or needs a later release of ovig.

    Examples
    --------
    >>> import ovig
    >>> model = ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb"))
    >>> model.save("m.ovig")
    >>> ovig.load("m.ovig").predict([[7]]).tolist()
    ['b']
    """
    return estimator_of(load_model(path, encoder, or_export=True))


def unlearn(
    path: Location,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    output: Location | None = None,
    receipt: Location | None = None,
    encoder: Location | None = None,
    force: bool = False,
    **reading: Any,
) -> Erasure:
    """Erase training rows from a model file, or from a folder of model files.

    This is the counterpart of `ovig unlearn`. To remove rows from a model in memory, use the
    estimator's own `unlearn` method.

    Parameters
    ----------
    path : str or path
        A model file, or a folder of them. In a folder, each row is erased from the model that holds
        it.
    X : table, str or path
        The rows to erase, with the same values as when they were learned. Give a table, or anything
        that `ovig.read` opens.
    y : array-like of shape (rows,), optional
        The labels of the rows, if `X` is a table. Leave this out for a file, which has its own
        labels.
    sample_weight : array-like of shape (rows,), optional
        The weights with which the rows were learned, if `X` is a table.
    output : str or path, optional
        Where to write the new model. By default it replaces the old one.
    receipt : str or path, optional
        A JSON file to which a record of this erasure is added. If the file already records this
        same erasure, nothing more is removed, so the call is safe to retry.
    encoder : str or path, optional
        The name or folder of the model's sentence encoder, as for `ovig.load`.
    force : bool, default False
        If True, replace `output` even if that brings back rows that were erased from it.
    **reading : dict
        Keyword arguments for `ovig.read`, if `X` is a file.

    Returns
    -------
    Erasure
        How many rows were removed, how many of them could not be checked, and which files changed.

    Raises
    ------
    DataError
        If no model holds one of the rows. No file is then changed.

    Examples
    --------
    >>> import ovig
    >>> ovig.GaussianClassifier().fit([[0], [1], [8], [9]], list("aabb")).save("m.ovig")
    >>> ovig.unlearn("m.ovig", [[9]], ["b"], receipt="receipt.json").rows
    1
    >>> ovig.unlearn("m.ovig", [[9]], ["b"], receipt="receipt.json").repeated
    True
    """
    check_table_or_file(X, y, reading)
    if y is None and sample_weight is not None:
        raise SettingError("sample_weight is for a table with its labels y, not for a file")

    def fill(request: RequestedRows, model: Model) -> None:
        if y is None:
            add_files(request, read(X, like=model, **reading))
        else:
            request.add(*estimator_class(model.name)()._labelled(model, X, y), sample_weight)

    erasure = Eraser(os.fspath(path), output, receipt, encoder, force).run(fill)
    clean_stores(output or path)
    return erasure


def prequential(
    estimator: Estimator, X: Any, y: Any, *, top_k: int = 5, delay: int = 0, curves: bool = False
) -> Evaluation:
    """Evaluate an online learner by predicting each row and then learning it (test-then-train).

    Every row is predicted before the model has seen it, so no separate test set is needed. The
    prediction is always the most probable class: the estimator's `priors`, `costs`, `threshold` and
    `abstain` are not applied. To save time, the predictor may lag behind the latest rows.

    Parameters
    ----------
    estimator : Estimator
        The estimator to evaluate. It starts from whatever it has already learned, and it is changed
        in place, so that it has learned every row at the end.
    X : table
        The rows, in the order in which they should be predicted.
    y : array-like of shape (rows,)
        The class label of each row.
    top_k : int, default 5
        The largest k for which the result has a `top_k_error`.
    delay : int, default 0
        Simulates late labels: each row is learned only after this many more rows have been
        predicted.
    curves : bool, default False
        If True, also compute the AUC, the calibration and the table of thresholds, which takes
        longer.

    Returns
    -------
    Evaluation
        The error rate, log loss and other metrics over all the rows.

    Examples
    --------
    >>> import ovig
    >>> ovig.prequential(ovig.OVIG(), [[0], [9]] * 50, ["a", "b"] * 50).error < 0.1
    True
    """

    def run(model: Model) -> Evaluation:
        rows = [estimator._labelled(model, X, y)]
        with model.transaction() as draft:
            return run_prequential(draft, rows, top_k=top_k, delay=delay, curves=curves)

    return ovig_estimator(estimator)._change(run)
