"""Learning and predicting on Dask arrays and frames. Needs the `dask` extra."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ovig.adapters.estimator import Estimator
from ovig.adapters.partitions import E, blank_of, fitted_to, frozen, learn_partition
from ovig.cluster.dask_collections import (
    by_index,
    is_frame,
    paired,
    partitions,
    with_column,
    with_own_types,
)
from ovig.cluster.reduction import Shard, merged_in_tree
from ovig.errors import SettingError
from ovig.extras import require

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd

__all__ = ["fit", "predict", "predict_proba"]

_dask = require("dask", "dask")


def fit(estimator: E, X: Any, y: Any, sample_weight: Any = None, *, client: Any = None) -> E:
    """Fit an estimator on a Dask array or data frame.

    Each partition is learned on the worker that holds it, and the resulting models are merged. This
    needs the `dask` extra.

    Parameters
    ----------
    estimator : Estimator
        An estimator that can be merged, other than a `PrivateClassifier`. Anything that it learned
        before is discarded.
    X : Dask array or data frame
        The training data.
    y : str, Dask collection or array-like
        The labels, or the name of the column of `X` that holds them. A series is matched to a data
        frame by index. An array is matched by position, which is refused if Dask may have changed
        the order of the rows.
    sample_weight : str, Dask collection or array-like, optional
        The weight of each row, in any form that `y` may have.
    client : distributed.Client, optional
        The client on which to run. The default is Dask's current client or scheduler.

    Returns
    -------
    Estimator
        The estimator that was passed in, now fitted.

    Examples
    --------
    >>> import dask.array as da, ovig.dask
    >>> X = da.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> model = ovig.dask.fit(ovig.GaussianClassifier(), X, ["a", "a", "b", "b"])
    >>> model.class_count_
    array([2., 2.])
    """
    blank = blank_of(estimator)
    X, y = with_column(_whole_rows(X), "y", with_own_types(y))
    X, sample_weight = with_column(X, "sample_weight", with_own_types(sample_weight))
    parts = zip(
        partitions(X), paired(X, "y", y), paired(X, "sample_weight", sample_weight), strict=True
    )
    task = _dask.delayed(_learn_partition)
    total = merged_in_tree([task(blank, index, *part) for index, part in enumerate(parts)])
    return fitted_to(estimator, client.compute(total).result() if client else total.compute())


def predict(estimator: Estimator, X: Any) -> "da.Array | dd.Series":
    """Predict the class of each row of a Dask array or data frame, lazily.

    Parameters
    ----------
    estimator : Estimator
        A fitted estimator. It is copied, so later changes to it do not affect the result.
    X : Dask array or data frame
        The rows to predict.

    Returns
    -------
    Dask array or series
        The predicted labels, as a series if `X` is a data frame. Call `compute` to get the values.

    Examples
    --------
    >>> import dask.array as da, ovig.dask
    >>> X = da.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> model = ovig.dask.fit(ovig.GaussianClassifier(), X, ["a", "a", "b", "b"])
    >>> ovig.dask.predict(model, X).compute().tolist()
    ['a', 'a', 'b', 'b']
    """
    X, task = _whole_rows(X), _as_task(estimator)
    meta = _predict(X._meta, estimator)
    if is_frame(X):
        return X.map_partitions(_predict, task, meta=meta, enforce_metadata=False)
    return X.map_blocks(_predict, task, drop_axis=1, dtype=meta.dtype, meta=meta)


def predict_proba(estimator: Estimator, X: Any) -> "da.Array | dd.DataFrame":
    """Predict the class probabilities for each row of a Dask array or data frame, lazily.

    Parameters
    ----------
    estimator : Estimator
        A fitted estimator. It is copied, so later changes to it do not affect the result.
    X : Dask array or data frame
        The rows to predict.

    Returns
    -------
    Dask array or data frame
        The probabilities, with a column for each class. Call `compute` to get the values.

    Examples
    --------
    >>> import dask.array as da, ovig.dask
    >>> X = da.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> model = ovig.dask.fit(ovig.GaussianClassifier(), X, ["a", "a", "b", "b"])
    >>> ovig.dask.predict_proba(model, X).compute().shape
    (4, 2)
    """
    X, task = _whole_rows(X), _as_task(estimator)
    meta = _predict_proba(X._meta, estimator)
    if is_frame(X):
        return X.map_partitions(_predict_proba, task, meta=meta, enforce_metadata=False)
    return X.map_blocks(_predict_proba, task, chunks=(X.chunks[0], meta.shape[1:]), meta=meta)


def _whole_rows(X: Any) -> Any:
    """Check that `X` is a Dask table, and return it chunked so that no row is split."""
    if not _dask.is_dask_collection(X) or getattr(X, "ndim", 0) != 2:
        raise SettingError(f"X must be a 2d Dask array or a Dask frame, not a {type(X).__name__}")
    return with_own_types(X) if is_frame(X) else X.rechunk({1: -1})


def _learn_partition(blank: Estimator, index: int, X: Any, y: Any, weights: Any) -> Shard:
    """Learn one partition. `y` and `weights` are its values, or the names of its columns."""
    named = [column for column in (y, weights) if isinstance(column, str)]

    def values_of(given: Any) -> Any:
        return by_index(X, X[given] if isinstance(given, str) else given)

    # It is a generator so that an error in pairing arises where it gets the partition's name.
    def batches() -> Iterator[tuple[Any, Any, Any]]:
        yield X.drop(columns=named) if named else X, values_of(y), values_of(weights)

    return learn_partition(blank, index, batches())


def _as_task(estimator: Estimator) -> Any:
    """Return a solved copy of the estimator as a task, so that it is sent to a worker only once."""
    return _dask.delayed(frozen(estimator), traverse=False)


def _predict(X: Any, estimator: Estimator) -> Any:
    """Return a partition's predictions: a series if `X` is a frame, and otherwise an array.

    For Dask's `_meta`, which has no rows, this gives just the type of the result.
    """
    labels = estimator.predict(X) if X.shape[0] else estimator.classes_[:0]
    if getattr(estimator, "abstain", None) is not None:
        labels = labels.astype(object)  # An abstention is None, which no other type can hold.
    if not hasattr(X, "iloc"):
        return labels
    dtype = object if labels.dtype.kind == "U" else labels.dtype
    return require("pandas", "dask").Series(labels, X.index, dtype, "prediction")


def _predict_proba(X: Any, estimator: Estimator) -> Any:
    """Return a partition's probabilities: a frame if `X` is one, and otherwise an array."""
    classes = estimator.classes_
    probabilities = estimator.predict_proba(X) if X.shape[0] else np.zeros((0, len(classes)))
    if not hasattr(X, "iloc"):
        return probabilities
    return require("pandas", "dask").DataFrame(probabilities, X.index, classes)
