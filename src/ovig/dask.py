"""Learning and predicting on Dask arrays and frames. Needs the `dask` extra."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ovig.adapters.estimator import Estimator
from ovig.adapters.partitions import E, blank_of, fitted_to, frozen, learn_partition
from ovig.cluster.pairing import by_index, is_frame, paired, partitions, with_column
from ovig.cluster.reduction import Shard, merged_in_tree
from ovig.errors import SettingError
from ovig.extras import require

__all__ = ["fit", "predict", "predict_proba"]

_dask = require("dask", "dask")


def fit(estimator: E, X: Any, y: Any, sample_weight: Any = None, *, client: Any = None) -> E:
    """Like `estimator.fit`: learn each partition where it lies, and add the models up in a tree.

    Parameters
    ----------
    estimator : an ovig estimator that merges
        It forgets what it had learned.
    X : Dask array or frame
        The rows.
    y, sample_weight : column name, Dask collection, or array
        A series goes with a frame by index, and an array by order, unless Dask may have changed it.
    client : distributed.Client, optional
        By default, Dask's current client or scheduler.

    Returns
    -------
    estimator
        The same one, fitted.

    Examples
    --------
    >>> import dask.array as da, ovig.dask
    >>> X = da.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> model = ovig.dask.fit(ovig.GaussianClassifier(), X, ["a", "a", "b", "b"])
    >>> model.class_count_
    array([2., 2.])
    """
    blank = blank_of(estimator)
    X, y = with_column(_whole_rows(X), "y", y)
    X, sample_weight = with_column(X, "sample_weight", sample_weight)
    rows = partitions(X)
    beside = (paired(X, name, v) for name, v in (("y", y), ("sample_weight", sample_weight)))
    task = _dask.delayed(_learn_partition)
    shards = [task(blank, i, *part) for i, part in enumerate(zip(rows, *beside, strict=True))]
    total = merged_in_tree(shards)
    return fitted_to(estimator, client.compute(total).result() if client else total.compute())


def predict(estimator: Estimator, X: Any) -> Any:
    """Each row's class, lazily, by partition.

    Parameters
    ----------
    estimator : a fitted ovig estimator
        Later changes to it do not reach the result.
    X : Dask array or frame
        The rows.

    Returns
    -------
    Dask array, or a series for a frame

    Examples
    --------
    >>> import dask.array as da, ovig.dask
    >>> X = da.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> model = ovig.dask.fit(ovig.GaussianClassifier(), X, ["a", "a", "b", "b"])
    >>> ovig.dask.predict(model, X).compute().tolist()
    ['a', 'a', 'b', 'b']
    """
    X, task = _whole_rows(X), _as_task(estimator)
    labels = estimator.classes_
    if is_frame(X):
        meta = _series(X._meta, labels[:0], estimator)
        return X.map_partitions(_predict_frame, task, meta=meta, enforce_metadata=False)
    meta = labels[:0].astype(_label_type(estimator))
    return X.map_blocks(_predict, task, drop_axis=1, dtype=meta.dtype, meta=meta)


def predict_proba(estimator: Estimator, X: Any) -> Any:
    """Each row's probabilities, lazily, by partition.

    Parameters
    ----------
    estimator : a fitted ovig estimator
        Later changes to it do not reach the result.
    X : Dask array or frame
        The rows.

    Returns
    -------
    Dask array or frame
        With a column for each class.

    Examples
    --------
    >>> import dask.array as da, ovig.dask
    >>> X = da.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> model = ovig.dask.fit(ovig.GaussianClassifier(), X, ["a", "a", "b", "b"])
    >>> ovig.dask.predict_proba(model, X).compute().shape
    (4, 2)
    """
    X, task = _whole_rows(X), _as_task(estimator)
    empty = np.zeros((0, len(estimator.classes_)))
    if is_frame(X):
        meta = _frame(X._meta, empty, estimator)
        return X.map_partitions(_probabilities_frame, task, meta=meta, enforce_metadata=False)
    return X.map_blocks(_probabilities, task, chunks=(X.chunks[0], empty.shape[1:]), meta=empty)


def _whole_rows(X: Any) -> Any:
    if not _dask.is_dask_collection(X) or getattr(X, "ndim", 0) != 2:
        raise SettingError(f"X must be a 2d Dask array or a Dask frame, not a {type(X).__name__}")
    return X if is_frame(X) else X.rechunk({1: -1})


def _learn_partition(blank: Estimator, index: int, X: Any, y: Any, weights: Any) -> Shard:
    named = [column for column in (y, weights) if isinstance(column, str)]

    def batches() -> Iterator[tuple[Any, Any, Any]]:
        beside = (by_index(X, X[it] if isinstance(it, str) else it) for it in (y, weights))
        yield X.drop(columns=named) if named else X, next(beside), next(beside)

    return learn_partition(blank, index, batches())


def _as_task(estimator: Estimator) -> Any:
    """One task, so that it is sent once to a worker."""
    return _dask.delayed(frozen(estimator), traverse=False)


def _predict(X: Any, estimator: Estimator) -> Any:
    return estimator.predict(X)


def _probabilities(X: Any, estimator: Estimator) -> Any:
    return estimator.predict_proba(X)


def _predict_frame(X: Any, estimator: Estimator) -> Any:
    return _series(X, estimator.predict(X), estimator)


def _probabilities_frame(X: Any, estimator: Estimator) -> Any:
    return _frame(X, estimator.predict_proba(X), estimator)


def _label_type(estimator: Estimator) -> Any:
    """An abstention is None, which only an object array can hold."""
    return estimator.classes_.dtype if getattr(estimator, "abstain", None) is None else object


def _series(X: Any, labels: Any, estimator: Estimator) -> Any:
    kind = _label_type(estimator)
    kind = object if np.dtype(kind).kind == "U" else kind
    return require("pandas", "dask").Series(labels, X.index, kind, "prediction")


def _frame(X: Any, probabilities: Any, estimator: Estimator) -> Any:
    return require("pandas", "dask").DataFrame(probabilities, X.index, estimator.classes_)
