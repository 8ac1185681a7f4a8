"""Adding up the models of many parts, as a tree of Dask tasks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ovig.errors import DataError
from ovig.extras import require
from ovig.model.algebra import merge
from ovig.model.model import Model


class Shard(NamedTuple):
    """The model of some rows, and what to call them in an error."""

    model: Model
    name: str


def merged_in_tree(shards: Sequence[Any]) -> Any:
    """One delayed `Shard` from many.

    No task changes its inputs, so Dask may run any of them again after losing a worker, and each
    row still counts once.
    """
    add = require("dask", "dask").delayed(_add)
    while len(shards) > 1:
        pairs = zip(shards[::2], shards[1::2], strict=False)
        shards = [*(add(*pair) for pair in pairs), *shards[len(shards) // 2 * 2 :]]
    return shards[0]


def _add(one: Shard, other: Shard) -> Shard:
    try:
        return Shard(merge(one.model, other.model), one.name)
    except DataError as error:
        raise DataError(f"the rows from {other.name} on do not fit those before: {error}") from None
