"""Learning and predicting on Dask arrays and frames. Needs the `dask` extra."""

import copy
from typing import Any, TypeVar

import numpy as np

from ovig.adapters.estimator import Estimator, ovig_estimator
from ovig.cluster.reduction import Shard, merged_in_tree
from ovig.errors import DataError, SettingError
from ovig.extras import require
from ovig.model import algebra

__all__ = ["fit", "predict", "predict_proba"]

_dask = require("dask", "dask")
E = TypeVar("E", bound=Estimator)


def fit(estimator: E, X: Any, y: Any, sample_weight: Any = None, *, client: Any = None) -> E:
    """Like `estimator.fit`: learn each partition where it lies, and add the models up in a tree.

    `y` and `sample_weight` are Dask collections, arrays in memory, or names of columns of `X`.
    The work runs on `client`, or else on Dask's current client or scheduler.
    """
    algebra.additive(ovig_estimator(estimator)._new_model())
    X = _whole_rows(X)
    blank = type(estimator)(**estimator.get_params())
    # Unoptimised, because the optimiser may fuse the partitions of X and not those of y.
    rows = list(np.ravel(X.to_delayed(optimize_graph=False)))
    beside = (_beside(X, name, v) for name, v in (("y", y), ("sample_weight", sample_weight)))
    task = _dask.delayed(_learn_partition)
    shards = [task(blank, i, *part) for i, part in enumerate(zip(rows, *beside, strict=True))]
    total = merged_in_tree(shards)
    model = (client.compute(total).result() if client else total.compute()).model
    if not model.rows:
        raise DataError("there is nothing to learn: X has no row, or every weight is zero")
    estimator._model = model
    return estimator


def predict(estimator: Estimator, X: Any) -> Any:
    """Each row's class, lazily, by partition: a Dask array, or a series for a frame."""
    X, frozen = _whole_rows(X), _frozen(estimator)
    labels = estimator.classes_
    if _is_frame(X):
        meta = _series(X._meta, labels[:0], estimator)
        return X.map_partitions(_predict_frame, frozen, meta=meta, enforce_metadata=False)
    meta = labels[:0].astype(_label_type(estimator))
    return X.map_blocks(_predict, frozen, drop_axis=1, dtype=meta.dtype, meta=meta)


def predict_proba(estimator: Estimator, X: Any) -> Any:
    """Each row's probabilities, lazily: a Dask array, or a frame with a column for each class."""
    X, frozen = _whole_rows(X), _frozen(estimator)
    empty = np.zeros((0, len(estimator.classes_)))
    if _is_frame(X):
        meta = _frame(X._meta, empty, estimator)
        return X.map_partitions(_probabilities_frame, frozen, meta=meta, enforce_metadata=False)
    return X.map_blocks(_probabilities, frozen, chunks=(X.chunks[0], empty.shape[1:]), meta=empty)


def _is_frame(X: Any) -> bool:
    return hasattr(X, "map_partitions")


def _whole_rows(X: Any) -> Any:
    if not _dask.is_dask_collection(X) or getattr(X, "ndim", 0) != 2:
        raise SettingError(f"X must be a 2d Dask array or a Dask frame, not a {type(X).__name__}")
    return X if _is_frame(X) else X.rechunk({1: -1})


def _beside(X: Any, name: str, values: Any) -> list[Any]:
    """`values`, cut as the rows of `X` are."""
    if values is None or isinstance(values, str):
        if values is not None and values not in getattr(X, "columns", ()):
            raise DataError(f"{name} names the column {values!r}, which X does not have")
        return [values] * X.npartitions
    if not (_is_frame(X) and _is_frame(values)):
        array = require("dask.array", "dask")
        if _is_frame(values):
            values = values.to_dask_array(lengths=True, optimize=False)
        values = values if _dask.is_dask_collection(values) else array.asarray(np.asarray(values))
        lengths, own = _lengths(X), _lengths(values)
        if sum(lengths) != sum(own):
            raise DataError(f"X has {sum(lengths):,} rows, but {name} has {sum(own):,}")
        values = values.compute_chunk_sizes() if np.isnan(values.shape[0]) else values
        values = values.rechunk((lengths, *values.shape[1:]))
    elif values.npartitions != X.npartitions:
        raise DataError(
            f"X has {X.npartitions} partitions and {name} has {values.npartitions}: "
            f"make {name} a column of X, and give its name"
        )
    return list(np.ravel(values.to_delayed(optimize_graph=False)))


def _lengths(rows: Any) -> tuple[int, ...]:
    """Each partition's rows. Where Dask does not know them, finding out costs a pass."""
    if not _is_frame(rows) and not np.isnan(rows.shape[0]):
        return tuple(rows.chunks[0])
    count = _dask.delayed(len)
    return tuple(_dask.compute(*map(count, np.ravel(rows.to_delayed(optimize_graph=False)))))


def _learn_partition(blank: Estimator, index: int, X: Any, y: Any, weights: Any) -> Shard:
    name, estimator = f"partition {index}", copy.copy(blank)
    named = [column for column in (y, weights) if isinstance(column, str)]
    y, weights = (X[column] if isinstance(column, str) else column for column in (y, weights))
    for column in (y, weights):
        if hasattr(X, "iloc") and hasattr(column, "iloc") and not X.index.equals(column.index):
            raise DataError(f"{name}: the index of {column.name!r} is not that of X")
    try:
        estimator.partial_fit(X.drop(columns=named) if named else X, y, sample_weight=weights)
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    return Shard(estimator._model, name)


def _frozen(estimator: Estimator) -> Any:
    """A copy that later learning leaves alone, as one task, so that it is sent once to a worker."""
    ovig_estimator(estimator)._fitted()
    return _dask.delayed(copy.deepcopy(estimator), traverse=False)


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
