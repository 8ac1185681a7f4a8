"""Adding up the models of many parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ovig.errors import DataError
from ovig.extras import require
from ovig.model.model import Model


class Shard(NamedTuple):
    """The model of some rows, and what an error should call those rows."""

    model: Model
    name: str


def added(one: Shard, other: Shard) -> Shard:
    """Return a shard with the merged model of both, or raise `DataError` if they do not fit.

    Neither changes, so a task that is retried counts no row twice.
    """
    try:
        return Shard(one.model.merge(other.model), one.name)
    except DataError as error:
        raise error.at(f"the rows from {other.name} on do not fit those before") from None


def merged_in_tree(shards: Sequence[Any]) -> Any:
    """Return the delayed sum of these delayed shards, as a binary tree of Dask tasks."""
    add = require("dask", "dask").delayed(added)
    while len(shards) > 1:
        odd_one = shards[-1:] if len(shards) % 2 else ()
        shards = [*map(add, shards[::2], shards[1::2]), *odd_one]
    return shards[0]
