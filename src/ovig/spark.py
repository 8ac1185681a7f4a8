"""Learning and predicting on Spark data frames. Needs the `spark` extra, and Java."""

import pickle
import warnings
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from ovig.adapters import partitions
from ovig.adapters.estimator import Estimator
from ovig.cluster.reduction import Shard, added
from ovig.errors import DataError, DataWarning, OvigError, SettingError
from ovig.extras import require
from ovig.tables.cell_text import name_key
from ovig.tables.frames import to_table
from ovig.wording import listed

if TYPE_CHECKING:
    import pyspark.sql

__all__ = ["fit", "predict"]

_sql = require("pyspark.sql", "spark")
# The partitions' models are merged in this many groups, and then the groups' models are.
_GROUPS = 32
_OUTCOMES = "partition int, outcome binary"
_LABEL_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
_MOST_WARNINGS = 20


class _Outcome(NamedTuple):
    """The model of some partitions, or the error that stopped it, and the warnings so far.

    An error travels as a value, since Spark would retry a task that raised it and then bury it.
    """

    result: Shard | OvigError | None = None
    warnings: tuple[DataWarning, ...] = ()


def fit(
    estimator: partitions.E, frame: Any, target: str, sample_weight: str | None = None
) -> partitions.E:
    """Fit an estimator on a Spark data frame.

    Each partition is learned on the executor that holds it, and the resulting models are merged.
    Only the merged model is sent to the driver, and a task that Spark retries is counted once. This
    needs the `spark` extra, Java, and ovig on the executors.

    Parameters
    ----------
    estimator : Estimator
        An estimator that can be merged, other than a `PrivateClassifier`. Anything that it learned
        before is discarded.
    frame : pyspark.sql.DataFrame
        The training data. Every column other than `target` and `sample_weight` is a feature.
    target : str
        The name of the column that holds the labels.
    sample_weight : str, optional
        The name of a column that holds the weight of each row.

    Returns
    -------
    Estimator
        The estimator that was passed in, now fitted.

    Examples
    --------
    >>> from ovig import GaussianClassifier
    >>> rows = spark.createDataFrame([(1.0, "a"), (2.0, "a"), (9.0, "b")], ["size", "kind"])
    >>> fit(GaussianClassifier(), rows, "kind").class_count_.tolist()
    [2.0, 1.0]
    """
    blank, plain = partitions.blank_of(estimator), _plain(frame)
    for name in [target] if sample_weight is None else [target, sample_weight]:
        if not isinstance(name, str) or name not in frame.columns:
            raise DataError(f"the frame has no column {name!r}, only {listed(frame.columns)}")
    learn = partial(_learn, blank, frame.columns, target, sample_weight)
    outcomes = plain.mapInArrow(learn, _OUTCOMES)
    groups = outcomes.repartition(outcomes["partition"] % _GROUPS).mapInArrow(_merge, _OUTCOMES)
    rows = groups.repartition(1).mapInArrow(_merge, _OUTCOMES).collect()
    result, caught = pickle.loads(rows[0]["outcome"]) if rows else _Outcome()
    if isinstance(result, OvigError):
        raise result
    for warning in caught:
        warnings.warn(warning, stacklevel=2)
    return partitions.fitted_to(estimator, result)


def predict(estimator: Estimator, frame: Any, *, proba: bool = False) -> "pyspark.sql.DataFrame":
    """Add a column of predictions to a Spark data frame, lazily.

    Parameters
    ----------
    estimator : Estimator
        A fitted estimator. It is copied, so later changes to it do not affect the result.
    frame : pyspark.sql.DataFrame
        The rows to predict. Columns are matched to the model's by name, and any other columns are
        passed through.
    proba : bool, default False
        If True, also add a column `p_CLASS` with the probability of each class.

    Returns
    -------
    pyspark.sql.DataFrame
        The columns of `frame`, with their types and metadata, followed by `prediction`. The
        prediction is null where the model abstains.

    Notes
    -----
    If an input column has exactly the name of a new column, the input column gets the prefix
    `input_`. If the names differ only by case, as `Prediction` does, and Spark ignores case, the
    new column gets the prefix `ovig_`, with a warning.

    Examples
    --------
    >>> from ovig import GaussianClassifier
    >>> model = GaussianClassifier().fit([{"size": 1}, {"size": 2}, {"size": 9}], ["a", "a", "b"])
    >>> predict(model, spark.createDataFrame([(7, 1.5)], ["id", "size"])).collect()
    [Row(id=7, size=1.5, prediction='a')]
    """
    estimator, plain = partitions.frozen(estimator), _plain(frame)
    labels, types = estimator.classes_, require("pyspark.sql.types", "spark")
    label_type = types.DataType.fromDDL(_LABEL_TYPES.get(labels.dtype.kind, "string"))
    answers = {"prediction": label_type}
    answers |= {f"p_{label}": types.DoubleType() for label in labels.tolist() if proba}
    input_names, answer_names = _distinct_names(frame, answers)
    fields = [
        types.StructField(name, old.dataType, old.nullable, old.metadata)
        for name, old in zip(input_names, frame.schema, strict=True)
    ]
    schema = types.StructType([*fields, *map(types.StructField, answer_names, answers.values())])
    answer = partial(_answer, estimator, _features(estimator, frame.columns), schema.names)
    return plain.mapInArrow(answer, schema)


def _plain(frame: Any) -> Any:
    """Return the frame with its columns named by position, as `mapInArrow` cannot take a dot."""
    if not isinstance(frame, _sql.DataFrame):
        raise SettingError(f"expected a Spark data frame, not a {type(frame).__name__}")
    return frame.toDF(*map(str, range(len(frame.columns))))


def _distinct_names(frame: Any, answers: Collection[str]) -> tuple[list[str], list[str]]:
    """Return names for the frame's columns and for the answers, which Spark can all tell apart."""
    heeds_case = frame.sparkSession.conf.get("spark.sql.caseSensitive").lower() == "true"
    key: Callable[[str], str] = str if heeds_case else str.lower
    taken = {key(name) for name in frame.columns if name not in answers}

    def free(name: str, prefix: str) -> str:
        while key(name) in taken:
            name = prefix + name
        taken.add(key(name))
        return name

    inputs = [
        free(f"input_{name}", "input_") if name in answers else name for name in frame.columns
    ]
    names = [free(name, "ovig_") for name in answers]
    if moved := [new for new, old in zip(names, answers, strict=True) if new != old]:
        cause = f"Spark ignores the case of names, so these answers are renamed: {listed(moved)}"
        warnings.warn(cause, DataWarning, stacklevel=3)
    return inputs, names


def _features(estimator: Estimator, names: list[str]) -> dict[int, str]:
    """Return, by position, the columns that the model has, or of which it has fields or items."""
    order = getattr(estimator, "feature_names_in_", None)
    if order is None:
        return dict(enumerate(names))
    known = {name_key(stem) for name in order for stem in (name, name.partition(".")[0])}
    known |= {name_key(name.rpartition(".")[0]) for name in order}
    found = {at: name for at, name in enumerate(names) if name_key(name) in known}
    if not found:
        raise DataError(f"the frame has none of the columns that were learned: {listed(order)}")
    return found


def _learn(
    blank: Estimator, names: list[str], target: str, weights: str | None, batches: Iterator[Any]
) -> Iterator[pa.RecordBatch]:
    """Learn one partition, whose columns have these `names`, and yield its outcome as a row.

    `blank` is an estimator with no rows. `target` and `weights` name the columns that hold the
    labels and the rows' weights. A partition with no rows and no error yields nothing.
    """
    index = require("pyspark", "spark").TaskContext.get().partitionId()
    aside = [name for name in (target, weights) if name is not None]
    tables = (pa.table(batch.columns, names) for batch in batches)
    # As a `Table`, a batch may have no column, which happens if its only vectors are all null.
    rows = (
        (to_table(t.drop_columns(aside)), t[target], t[weights] if weights else None)
        for t in tables
    )
    outcome = _attempt(lambda: partitions.learn_partition(blank, index, rows))
    if not isinstance(outcome.result, Shard) or outcome.result.model.rows:
        yield _as_row(index, outcome)


def _merge(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Combine rows of outcomes into one row, which gets the lowest of their partition numbers."""
    total, first = _Outcome(), None
    for batch in batches:
        for index, pickled in zip(batch["partition"].to_pylist(), batch["outcome"], strict=True):
            pair = [total, pickle.loads(pickled.as_buffer())]
            if first is None or index < first:
                pair.reverse()
                first = index
            total = _both(*pair)
    if first is not None:
        yield _as_row(first, total)


def _both(one: _Outcome, other: _Outcome) -> _Outcome:
    """Return the sum of two outcomes, or the first of them that is an error."""
    ours, theirs = one.result, other.result
    if not (isinstance(ours, Shard) and isinstance(theirs, Shard)):
        return other if isinstance(theirs, OvigError) and not isinstance(ours, OvigError) else one
    return _attempt(lambda: added(ours, theirs), *one.warnings, *other.warnings)


def _attempt(work: Callable[[], Shard], *earlier: DataWarning) -> _Outcome:
    """Run `work`, and return its error, or its shard with its distinct warnings after `earlier`."""
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        try:
            shard = work()
        except OvigError as error:
            return _Outcome(error)
    new = [record.message for record in caught or () if isinstance(record.message, DataWarning)]
    distinct = {str(warning): warning for warning in (*earlier, *new)}
    return _Outcome(shard, tuple(distinct.values())[:_MOST_WARNINGS])


def _as_row(index: int, outcome: _Outcome) -> pa.RecordBatch:
    """Return an outcome, pickled, as one row of a frame with the schema `_OUTCOMES`."""
    columns = {"partition": pa.array([index], pa.int32()), "outcome": [pickle.dumps(outcome)]}
    return pa.record_batch(columns)


def _answer(
    estimator: Estimator, features: dict[int, str], names: list[str], batches: Iterator[Any]
) -> Iterator[pa.RecordBatch]:
    """Yield each batch with its predictions, and with probabilities if `names` includes theirs."""
    known = getattr(estimator, "feature_names_in_", None)
    for batch in batches:
        X = pa.table([batch.column(at) for at in features], list(features.values()))
        if known is not None and all(column.null_count == len(X) for column in X.columns):
            # Vectors that are all null do not show which columns they stand for.
            X = pa.table(dict.fromkeys(known, pa.nulls(len(X))))
        prediction = partitions.prediction_for(estimator, X)
        probabilities, chosen = prediction.decided()
        labels = pa.array(prediction.labels).take(pa.array(chosen, mask=chosen < 0))
        columns = [*batch.columns, labels, *map(np.ascontiguousarray, probabilities.T)]
        yield pa.record_batch(columns[: len(names)], names)
