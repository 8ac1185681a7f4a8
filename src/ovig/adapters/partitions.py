"""What the Dask and Spark modules share: learning each partition, and collecting the result."""

import copy
from collections.abc import Iterable
from typing import Any, TypeVar

from ovig.adapters.estimator import Estimator, ovig_estimator
from ovig.cluster.reduction import Shard
from ovig.errors import DataError
from ovig.evaluation.columns.id_warning import warn_of_identifiers
from ovig.model import algebra
from ovig.model.decisions import Prediction

E = TypeVar("E", bound=Estimator)


def blank_of(estimator: Estimator) -> Estimator:
    """Return an estimator with the same parameters and no rows, or raise if it cannot merge."""
    algebra.check_additive(ovig_estimator(estimator)._new_model().recipe)
    return type(estimator)(**estimator.get_params())


def learn_partition(blank: Estimator, index: int, batches: Iterable[tuple[Any, Any, Any]]) -> Shard:
    """Learn the (X, y, weights) batches of one partition, and return its model.

    `blank` is an estimator with no rows, and is not changed. `index` is the partition's number, by
    which errors name it.
    """
    name, estimator, done = f"partition {index}", copy.copy(blank), 0
    try:
        for X, y, weights in batches:
            estimator._learn_more(X, y, None, weights)
            done += len(X)
    except DataError as error:
        raise error.at(f"{name}, counting from its row {done}" if done else name) from None
    return Shard(estimator._model_so_far(), name)


def fitted_to(estimator: E, total: Shard | None) -> E:
    """Set the estimator's model to that of `total`, the merge of all partitions.

    Return the estimator. Raises `DataError` if `total` is None or has no rows.
    """
    if total is None or not total.model.rows:
        raise DataError("there is nothing to learn: X has no row, or every weight is zero")
    estimator._model = total.model
    warn_of_identifiers(total.model)
    return estimator


def frozen(estimator: Estimator) -> Estimator:
    """Return a solved copy of an estimator, so that no worker has to solve it again."""
    ovig_estimator(estimator)._fitted().solved()
    return copy.deepcopy(estimator)


def prediction_for(estimator: Estimator, X: object) -> Prediction:
    """Return both the probabilities and the classes of some rows, from one pass over them."""
    return estimator._prediction(X)
