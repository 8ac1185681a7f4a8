"""Adding up the models of many parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ovig.errors import DataError
from ovig.extras import require
from ovig.model.model import Model


class Shard(NamedTuple):
    """The model of some rows, and what to call them in an error."""

    model: Model
    name: str


def added(one: Shard, other: Shard) -> Shard:
    """The shard of both. It changes neither, so a task that is run again counts no row twice."""
    try:
        return Shard(one.model.merge(other.model), one.name)
    except DataError as error:
        raise DataError(f"the rows from {other.name} on do not fit those before: {error}") from None


def merged_in_tree(shards: Sequence[Any]) -> Any:
    """One delayed `Shard` from many, as a tree of Dask tasks."""
    add = require("dask", "dask").delayed(added)
    while len(shards) > 1:
        pairs = zip(shards[::2], shards[1::2], strict=False)
        shards = [*(add(*pair) for pair in pairs), *shards[len(shards) // 2 * 2 :]]
    return shards[0]
