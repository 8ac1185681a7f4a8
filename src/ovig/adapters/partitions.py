"""What Dask and Spark share: an estimator's way to the partitions, and its model's way back."""

import copy
from collections.abc import Iterable
from typing import Any, TypeVar

from ovig.adapters.estimator import Estimator, ovig_estimator
from ovig.cluster.reduction import Shard
from ovig.errors import DataError
from ovig.model import algebra

E = TypeVar("E", bound=Estimator)


def blank_of(estimator: Estimator) -> Estimator:
    """An estimator with the same parameters and no rows. One that is no sum is refused."""
    algebra.check_additive(ovig_estimator(estimator)._new_model().recipe)
    return type(estimator)(**estimator.get_params())


def learn_partition(blank: Estimator, index: int, batches: Iterable[tuple[Any, Any, Any]]) -> Shard:
    """The model of one partition, whose batches are (X, y, weights)."""
    name, estimator, done = f"partition {index}", copy.copy(blank), 0
    try:
        for X, y, weights in batches:
            estimator.partial_fit(X, y, sample_weight=weights)
            done += len(X)
    except DataError as error:
        raise DataError(
            name + f", counting from its row {done}" * (done > 0) + f": {error}"
        ) from None
    return Shard(estimator._model_so_far(), name)


def fitted_to(estimator: E, total: Shard | None) -> E:
    """The estimator, with the model of all the partitions in place of its own."""
    if total is None or not total.model.rows:
        raise DataError("there is nothing to learn: X has no row, or every weight is zero")
    estimator._model = total.model
    return estimator


def frozen(estimator: Estimator) -> Estimator:
    """A copy that later learning leaves alone. A slow solve is done here, not on each worker."""
    ovig_estimator(estimator)._fitted().solved()
    return copy.deepcopy(estimator)
