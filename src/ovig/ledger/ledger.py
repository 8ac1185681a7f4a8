"""A model's record of which rows it holds and where they came from.

With it, `unlearn` refuses a row that was never learned or has already gone, a folder of models can
tell which one holds a row, and a retried job is noticed. Nothing in it may depend on which rows
were erased, so an erasure takes its rows out of the lists and clears whatever cannot be updated.
"""

import warnings
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ovig import limits
from ovig.arrays import Arrays, Floats, Ints, narrowest
from ovig.errors import DataWarning
from ovig.ledger.repeats import NO_SOURCE, Likeness, Source, find_repeat, find_same, shares_of
from ovig.ledger.row_list import UNLISTED, Entries, RowList
from ovig.wording import listed, whole_if_possible

# A ledger that has outgrown its room keeps a sample of about this many keys in all.
_SAMPLE = 1024
# However many sources share the sample, each may keep this many keys, so small files stay listed.
_SAMPLE_OF_A_SOURCE = 32
_BLOCK_ROWS = 2**18


class Removal(NamedTuple):
    """What came of taking rows out of a ledger."""

    ledger: "Ledger"
    absent: Ints
    """The rising keys of rows that the ledger shows not to be held, or not as often."""
    unchecked: float
    """The weight of the rows that it could neither find nor rule out; infinite if not known."""


class Ledger(NamedTuple):
    """The rows that a model holds, listed by source. It is immutable: a change returns a copy."""

    room: int
    """The most distinct rows that it lists in full."""
    sources: tuple[Source, ...] = ()
    """Oldest first. One that was learned twice is there twice."""
    loose: RowList = RowList()
    """The rows that came from Python, a stream or a server."""
    erased: int = 0
    """How many rows have been unlearned."""
    revised: bool = False
    """Whether the model is the work of more than one run, which repeating one would not restore."""
    reopened: bool = False
    """Whether it came from a file, so that any change to it is another run. It is not saved."""

    @property
    def all_sources(self) -> tuple[Source, ...]:
        """The sources, and then any loose rows as one more."""
        return self.sources + (Source(self.loose),) * bool(self.loose.most_keys or self.loose.level)

    @property
    def _slots(self) -> tuple[Source, ...]:
        """Like `every`, but the loose rows are always the last source, even if there are none."""
        return (*self.sources, Source(self.loose))

    def named(self, name: str, digest: str = "") -> "Ledger":
        """Return the ledger with its nameless rows as sources of this name."""
        every = (
            it if it.name else it._replace(name=name, digest=it.digest or digest * it.is_unlisted)
            for it in self.all_sources
        )
        return self._replace(sources=tuple(every), loose=RowList())

    def learned(self, keys: Ints, weights: Floats) -> "Ledger":
        """Return the ledger with these loose rows too."""
        ledger, start = self._replace(revised=self.revised or self.reopened), 0
        while start < len(keys):
            # A small room is soon outgrown, and from then on few of the keys need sorting.
            size = _BLOCK_ROWS if ledger.loose.level else min(_BLOCK_ROWS, 2 * self.room + 1)
            part = slice(start, start := start + size)
            loose = ledger.loose.with_rows(keys[part], weights[part])
            ledger = ledger._replace(loose=loose)
            # Fitting sorts the keys, so it waits until there may be a good many too many.
            if loose.most_keys > (4 * _SAMPLE if loose.level else 1.25 * self.room):
                ledger = ledger.trimmed()
        return ledger

    def trimmed(self) -> "Ledger":
        """Return the ledger cut down to a sample, if it has more distinct rows than its `room`.

        The sample is chosen by key, so it is the same in whatever order the rows came.
        """
        lists = [it.rows for it in self.all_sources]
        sampled = any(0 < it.level < UNLISTED for it in lists)
        if not sampled and sum(it.most_keys for it in lists) <= self.room:
            return self
        sizes, most = np.array([len(it.entries[0]) for it in lists]), _SAMPLE
        if not sampled and sizes.sum() <= self.room:
            return self
        while most > _SAMPLE_OF_A_SOURCE and most * np.count_nonzero(sizes) > _SAMPLE:
            most //= 2
        sources = tuple(it._replace(rows=it.rows.within(most)) for it in self.sources)
        return self._replace(sources=sources, loose=self.loose.within(most))

    def with_sources(self, more: Iterable[Source]) -> "Ledger":
        """Return the ledger with these sources too. The oldest lose their names if need be."""
        sources = (*self.sources, *more)
        if (extra := len(sources) - limits.MAX_SOURCES) > 0:
            oldest = reduce(RowList.joined, (it.rows for it in sources[:extra]))
            sources = (Source(oldest), *sources[extra:])
        revised = self.revised or self.reopened
        return self._replace(sources=sources, revised=revised).trimmed()

    def merged(self, other: "Ledger") -> "Ledger":
        """Return the ledger of both models' rows, and warn of named sources that both have."""
        named = [it for it in other.sources if it.name]
        warn_of_repeats([it.name for it in named if find_same(it, self.sources) is not None])
        total = self._replace(sources=self.all_sources, loose=RowList()).with_sources(
            other.all_sources
        )
        return total._replace(erased=self.erased + other.erased, revised=True)

    def unlisted(self) -> "Ledger":
        """Return the ledger without any key, for when rows would no longer get the same keys."""
        sources = tuple(it._replace(rows=it.rows.unlisted()) for it in self.all_sources)
        return self._replace(sources=sources, loose=RowList())

    def weights_of(self, keys: Ints) -> Floats:
        """Return the weight that is listed under each of these rising keys."""
        lists = [it.rows for it in self.all_sources]
        holders = np.flatnonzero(shares_of(keys, lists))
        return sum((lists[at].weights_of(keys) for at in holders), np.zeros(len(keys)))

    @property
    def listed_below(self) -> int:
        """A row whose key is below this is listed if the model holds it at all."""
        return min(it.rows.limit for it in self._slots)

    def without(self, parts: Sequence[Source], erased: int = 0) -> Removal:
        """Take out the rows of these sources, from which `erased` rows have been erased.

        A part that is one of the ledger's own sources takes that with it. The rows of the others
        are looked up one by one.
        """
        ledger, rest = self.trimmed(), RowList()
        held = [*ledger._slots]
        for part in parts:
            if (home := _whole_source(part, held, self.erased + erased)) is None:
                rest = rest.joined(part.rows)
            else:
                held[home] = NO_SOURCE
        absent, unchecked, rows = np.zeros(0, np.int64), 0.0, 0
        if rest.most_keys or rest.level:
            held, absent, unchecked = _without_rows(held, rest)
            rows = max(1, len(rest.entries[0]))
        sources = tuple(it for it in held[:-1] if it.rows.most_keys or it.is_unlisted)
        ledger = ledger._replace(sources=sources, loose=held[-1].rows, revised=True)
        return Removal(ledger._replace(erased=self.erased + rows), absent, unchecked)

    def without_digests(self) -> "Ledger":
        """Return the ledger without the hashes of files, which could confirm an erased row.

        An unlisted source keeps its hash, since nothing else can recognise that file.
        """
        sources = (it if it.is_unlisted else it._replace(digest="") for it in self.sources)
        return self._replace(sources=tuple(sources))

    def saved(self) -> tuple[dict[str, Any], Arrays]:
        """Return the header's fields and the arrays that a model file keeps."""
        every = self.trimmed()._slots
        entries = [it.rows.entries for it in every]
        steps = np.concatenate([np.diff(keys, prepend=0) for keys, _ in entries])
        weights = np.concatenate([weights for _, weights in entries])
        *sources, loose = map(describe_source, every)
        fields = {
            "sources": sources,
            "loose": loose,
            "erased": self.erased,
            "revised": self.revised,
        }
        return fields, {"steps": narrowest(steps), "weights": narrowest(weights)}

    @classmethod
    def restored(cls, room: int, fields: dict[str, Any], arrays: Arrays) -> "Ledger":
        """Undo `saved`. Anything that cannot be right raises `ValueError`."""
        described = [*fields["sources"], fields["loose"]]
        ends = np.cumsum([int(it["listed"]) for it in described])
        steps, weights = (
            np.split(arrays[name].astype(kind).reshape(ends[-1]), ends[:-1])
            for name, kind in (("steps", np.int64), ("weights", np.float64))
        )
        entries = zip(map(np.cumsum, steps), weights, strict=True)
        *sources, loose = map(_restored, described, entries)
        erased, revised = int(fields["erased"]), bool(fields["revised"])
        return cls(
            room, tuple(sources), loose.rows, erased, revised, reopened=bool(ends[-1] or sources)
        )


def warn_of_repeats(names: Sequence[str]) -> None:
    """Warn that the rows of the sources with these names, if there are any, now count twice."""
    if names:
        message = f"the rows of {listed(names, 3)} were counted already, and now count again"
        warnings.warn(f"{message} (learn and merge have --once)", DataWarning, stacklevel=3)


def _whole_source(part: Source, held: Sequence[Source], erased: int) -> int | None:
    """Return the position of the source that has just the rows of `part`, if there is one."""
    if (match := find_repeat(part, held, erased)) is None:
        return None
    own, theirs = held[match.position].rows, part.rows
    if not (own.level or theirs.level):  # Two full lists leave no room for doubt.
        return match.position if own.fingerprint == theirs.fingerprint else None
    alike = Likeness.SAME, Likeness.LIKELY_SAME, Likeness.NAMESAKE
    return match.position if match.likeness in alike else None


def holders_first(keys: Ints, sources: Sequence[Source]) -> list[int]:
    """Return the positions of the sources that list any of these rising keys, likeliest first.

    Where several hold an equal row, it leaves the one that loses the largest share of its rows,
    and then the latest. So erasing all the rows of a file always empties that file.
    """
    shares = shares_of(keys, [it.rows for it in sources])
    return sorted(np.flatnonzero(shares).tolist(), key=lambda at: (-shares[at], -at))


def _without_rows(held: Sequence[Source], rows: RowList) -> tuple[list[Source], Ints, float]:
    """Return the sources without the rows, and `absent` and `unchecked` as in a `Removal`."""
    # If `rows` is only a sample, the rest of them cannot be found here, and must not stay listed.
    # So unless a source that could hold them is sampled as thinly, every source becomes so.
    if not any(it.rows.level >= rows.level for it in held):
        thinned = RowList.unlisted if rows.level == UNLISTED else lambda it: it.sampled(rows.level)
        held = [it._replace(rows=thinned(it.rows)) if it.rows.most_keys else it for it in held]
    sources, (keys, owed) = [*held], rows.entries
    total = np.inf if rows.weight is None else rows.weight
    from_full_lists = found = 0.0
    for at in holders_first(keys, held):
        rest, still = held[at].rows.without(keys, owed)
        taken, owed = float((owed - still).sum()), still
        found, from_full_lists = found + taken, from_full_lists + taken * (not rest.level)
        sources[at] = held[at]._replace(rows=rest)
    absent = keys[(owed > 0) & (keys < min(it.rows.limit for it in held))]
    sampled = [at for at, it in enumerate(held) if it.rows.level]
    unchecked = max(total - found, 0.0) if sampled and (owed.any() or rows.level) else 0.0
    for at, source in enumerate(sources):
        rest = source.rows
        if at in sampled and not source.is_unlisted:
            # With two samples, there is no telling which source has lost the rows.
            known = rest.weight if len(sampled) == 1 and rows.weight is not None else None
            rest = rest.without_fingerprint(known and known - (total - from_full_lists))
            if not rest.most_keys:
                # The whole sample has gone, so the name goes. Any rows that are left are unlisted.
                is_empty = known is not None and (rest.weight or 0) <= 1e-9 * known
                source, rest = Source(rest), RowList() if is_empty else rest.unlisted()
        kept = source.is_unlisted and not unchecked
        sources[at] = source._replace(rows=rest, digest=source.digest if kept else "")
    return sources, absent, unchecked


def describe_source(source: Source) -> dict[str, Any]:
    """Return a source as JSON values, without its keys."""
    rows = source.rows
    return {
        "name": source.name,
        "rows": None if rows.weight is None else whole_if_possible(rows.weight),
        "fingerprint": None if rows.fingerprint is None else f"{rows.fingerprint:016x}",
        "digest": source.digest,
        "place": source.place,
        "level": rows.level,
        "listed": len(rows.entries[0]),
    }


def _restored(fields: dict[str, Any], entries: Entries) -> Source:
    weight, fingerprint, level = fields["rows"], fields["fingerprint"], int(fields["level"])
    totals = weight and float(weight), fingerprint and int(fingerprint, 16)
    rows, (keys, weights) = RowList([entries], level, *totals), entries
    rising = 0 <= level <= UNLISTED and (np.diff(keys, prepend=-1, append=rows.limit) > 0).all()
    if not (rising and (weights > 0).all()):
        raise ValueError("the list of rows is out of order, out of range or not positive")
    return Source(rows, *(str(fields[name]) for name in ("name", "digest", "place")))
