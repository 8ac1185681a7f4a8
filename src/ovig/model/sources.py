"""The record of what a model has learned from, by which a retried job is noticed."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple, TypeAlias

from ovig.errors import DataWarning
from ovig.limits import MAX_SOURCES
from ovig.wording import listed

_LONGEST_NAME = 80


class Source(NamedTuple):
    """A file, a query's result or a merged model. Only its fingerprint identifies it."""

    fingerprint: str
    name: str
    rows: float
    """As it was learned."""

    @classmethod
    def of(cls, fingerprint: str, path: str, rows: float) -> "Source":
        """Without the folders, whose names may be private, or cells of a partition key."""
        return cls(fingerprint, PurePath(path).name[:_LONGEST_NAME], rows)


Sources: TypeAlias = tuple[Source, ...]
"""Oldest first. One that was learned twice is there twice."""


def added(record: Sources, more: Iterable[Source]) -> Sources:
    """The record of both, as far as it has room. It warns of any that now counts again."""
    seen, again = {it.fingerprint for it in record}, []
    for source in (more := tuple(more)):
        again += [source.name] * (source.fingerprint in seen)
        seen.add(source.fingerprint)
    if again:
        message = f"the rows of {listed(again, 3)} were counted already, and now count again"
        warnings.warn(f"{message} (learn and merge have --once)", DataWarning, stacklevel=2)
    return (record + more)[-MAX_SOURCES:]


def removed(record: Sources, less: Iterable[Source]) -> Sources:
    """The record without the latest entry for each of `less`."""
    going, kept = Counter(it.fingerprint for it in less), []
    for source in reversed(record):
        going[source.fingerprint] -= 1
        if going[source.fingerprint] < 0:
            kept.append(source)
    return tuple(reversed(kept))


def among(record: Sources, sources: Sequence[Source]) -> Sources:
    """Those of `sources` that the record has."""
    known = {it.fingerprint for it in record}
    return tuple(it for it in sources if it.fingerprint in known)
