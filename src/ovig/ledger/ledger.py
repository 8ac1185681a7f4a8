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
from ovig.errors import DataWarning, Option
from ovig.ledger.repeats import Likeness, Source, find_repeat, find_same, shares_of
from ovig.ledger.row_list import UNLISTED, Entries, RowList, joined_keys
from ovig.wording import listed, whole_if_possible

# A merge tells of an overlap from this share of either side's rows.
_LEAST_OVERLAP = 0.2
# A ledger that has outgrown its room keeps a sample of about this many keys in all.
_SAMPLE = 1024
# However many sources share the sample, each may keep this many keys, so small files stay listed.
_SAMPLE_OF_A_SOURCE = 32
_BLOCK_ROWS = 2**18


class Removal(NamedTuple):
    """The result of taking rows out of a ledger."""

    ledger: "Ledger"
    absent: Ints
    """The sorted keys of the rows that the ledger certainly does not hold, or not as often."""
    unchecked: float
    """The weight of the rows that it could neither find nor rule out; infinite if not known."""


class Ledger(NamedTuple):
    """The rows that a model holds, listed by source. It is immutable: a change returns a copy."""

    room: int
    """The most distinct rows that it lists in full. Beyond that it keeps a sample."""
    sources: tuple[Source, ...] = ()
    """The sources, oldest first. One that was learned twice is there twice."""
    loose: RowList = RowList()
    """The rows that belong to no source, having come from Python, a stream or a server."""
    erased: int = 0
    """How many rows have been unlearned."""
    revised: bool = False
    """Whether the model is the work of more than one run, so that repeating one would lose rows."""
    reopened: bool = False
    """Whether it came from a file, so that any change to it is another run. It is not saved."""

    @property
    def all_sources(self) -> tuple[Source, ...]:
        """The sources, followed by the loose rows as a nameless source if there are any."""
        return self.sources if self.loose.is_empty else self._slots

    @property
    def _slots(self) -> tuple[Source, ...]:
        """The sources, followed by the loose rows as a nameless source even if there are none."""
        return (*self.sources, Source(self.loose))

    def named(self, name: str, digest: str = "") -> "Ledger":
        """Return the ledger with `name` given to its loose rows and its nameless sources.

        Those of them that are unlisted and have no digest also get `digest`.
        """

        def with_name(source: Source) -> Source:
            needs_digest = source.is_unlisted and not source.digest
            return source._replace(name=name, digest=digest if needs_digest else source.digest)

        sources = (source if source.name else with_name(source) for source in self.all_sources)
        return self._replace(sources=tuple(sources), loose=RowList())

    def learned(self, keys: Ints, weights: Floats) -> "Ledger":
        """Return the ledger with more `loose` rows, given the key and the weight of each."""
        ledger, start = self._replace(revised=self.revised or self.reopened), 0
        while start < len(keys):
            # A small room is soon outgrown, and from then on few of the keys need sorting.
            size = _BLOCK_ROWS if ledger.loose.level else min(_BLOCK_ROWS, 2 * self.room + 1)
            loose = ledger.loose.with_rows(keys[start:][:size], weights[start:][:size])
            ledger, start = ledger._replace(loose=loose), start + size
            # Trimming sorts the keys, so it waits until there may be a good many too many.
            if loose.most_keys > (4 * _SAMPLE if loose.level else 1.25 * self.room):
                ledger = ledger.trimmed()
        return ledger

    def trimmed(self) -> "Ledger":
        """Return the ledger cut down to a sample, if it has more distinct rows than its `room`.

        The sample is chosen by key, so it is the same in whatever order the rows came. Once any
        source is a sample, the ledger always stays one.
        """
        lists = [source.rows for source in self.all_sources]
        is_sampled = any(0 < rows.level < UNLISTED for rows in lists)
        if not is_sampled and sum(rows.most_keys for rows in lists) <= self.room:
            return self  # This is known without sorting any keys.
        sizes = [len(rows.keys) for rows in lists]
        if not is_sampled and sum(sizes) <= self.room:
            return self
        size, sharers = _SAMPLE, np.count_nonzero(sizes)
        while size > _SAMPLE_OF_A_SOURCE and size * sharers > _SAMPLE:
            size //= 2
        sources = (source._replace(rows=source.rows.trimmed(size)) for source in self.sources)
        return self._replace(sources=tuple(sources), loose=self.loose.trimmed(size))

    def with_sources(self, more: Iterable[Source]) -> "Ledger":
        """Return the ledger with more sources.

        Beyond `limits.MAX_SOURCES`, the oldest sources are merged into one that has no name.
        """
        sources = (*self.sources, *more)
        if (extra := len(sources) - limits.MAX_SOURCES) > 0:
            oldest = reduce(RowList.joined, (source.rows for source in sources[:extra]))
            sources = (Source(oldest), *sources[extra:])
        return self._replace(sources=sources, revised=self.revised or self.reopened).trimmed()

    def repeated_by(self, other: "Ledger") -> list[Source]:
        """Return the other's sources that repeat one of ours, or a fair part of its rows."""
        theirs, ours = [new for new in other.all_sources if new.is_distinctive], self.all_sources
        # Real tables repeat some rows across a cut, so a small overlap is passed over. That also
        # spares most sources a slow search.
        keys = np.unique(joined_keys([new.rows.keys for new in theirs]))
        shares = shares_of(keys, [source.rows for source in ours])
        shares *= [max(len(source.rows.keys) / max(len(keys), 1), 1) for source in ours]
        near = [ours[at] for at in np.flatnonzero(shares >= _LEAST_OVERLAP)]
        return [
            new
            for new in theirs
            if find_same(new, ours) is not None or (near and find_repeat(new, near, 0))
        ]

    def merged(self, other: "Ledger") -> "Ledger":
        """Return the ledger of both models' rows. Rows that both have are listed twice."""
        total = Ledger(self.room, erased=self.erased + other.erased, revised=True)
        return total.with_sources(self.all_sources + other.all_sources)

    def unlisted(self) -> "Ledger":
        """Return the ledger without its keys, for when the same rows would get other keys."""
        sources = (source._replace(rows=source.rows.unlisted()) for source in self.all_sources)
        return self._replace(sources=tuple(sources), loose=RowList())

    def weights_of(self, keys: Ints) -> Floats:
        """Return the weight that all the sources list under each of these sorted, distinct keys."""
        lists = [source.rows for source in self.all_sources]
        holders = np.flatnonzero(shares_of(keys, lists))
        return sum((lists[at].weights_of(keys) for at in holders), np.zeros(len(keys)))

    @property
    def listed_below(self) -> int:
        """The key below which the ledger is complete: such a row is held only if it is listed."""
        return min(source.rows.limit for source in self._slots)

    def without(self, parts: Sequence[Source], erased: int = 0) -> Removal:
        """Return a `Removal` with the ledger that is left once the rows of `parts` are taken out.

        A part that is one of the ledger's own sources removes that whole source. The rows of the
        other parts are looked up one by one, and count as erased. `erased` is the number of rows
        that had been erased from the parts themselves, by which their sizes may differ from those
        of the ledger's sources.
        """
        held, single_rows = list(self.trimmed()._slots), RowList()
        for part in parts:
            position = _whole_source(part, held, self.erased + erased)
            if position is None:
                single_rows = single_rows.joined(part.rows)
            else:
                held[position] = Source()
        absent, unchecked, count = np.zeros(0, np.int64), 0.0, 0
        if not single_rows.is_empty:
            held, absent, unchecked = _without_rows(held, single_rows)
            count = max(1, len(single_rows.keys))
        *sources, loose = held
        left = tuple(source for source in sources if source.rows.most_keys or source.is_unlisted)
        ledger = Ledger(self.room, left, loose.rows, self.erased + count, revised=True)
        return Removal(ledger, absent, unchecked)

    def without_digests(self) -> "Ledger":
        """Return the ledger without the hashes of files, which could confirm an erased row.

        An unlisted source keeps its hash, since nothing else can recognise that file.
        """
        sources = (old if old.is_unlisted else old._replace(digest="") for old in self.sources)
        return self._replace(sources=tuple(sources))

    def saved(self) -> tuple[dict[str, Any], Arrays]:
        """Return the header's fields and the arrays that a model file keeps.

        Keys are saved as the steps between them, which take fewer bytes.
        """
        slots = self.trimmed()._slots
        steps = np.concatenate([np.diff(source.rows.keys, prepend=0) for source in slots])
        weights = np.concatenate([source.rows.entries[1] for source in slots])
        *sources, loose = map(describe_source, slots)
        fields = {"sources": sources, "loose": loose, "erased": self.erased}
        arrays = {"steps": narrowest(steps), "weights": narrowest(weights)}
        return fields | {"revised": self.revised}, arrays

    @classmethod
    def restored(cls, room: int, fields: dict[str, Any], arrays: Arrays) -> "Ledger":
        """Rebuild a ledger from what `saved` returned. Raise `ValueError` if that is damaged.

        `room` is the most distinct rows that it is to list in full, which is not saved.
        """
        slots = [*fields["sources"], fields["loose"]]
        *cuts, total = np.cumsum([int(slot["listed"]) for slot in slots])
        steps = np.split(arrays["steps"].astype(np.int64).reshape(total), cuts)
        weights = np.split(arrays["weights"].astype(np.float64).reshape(total), cuts)
        entries = zip(map(np.cumsum, steps), weights, strict=True)
        *sources, loose = map(_restored_source, slots, entries)
        erased, revised = int(fields["erased"]), bool(fields["revised"])
        return cls(room, tuple(sources), loose.rows, erased, revised, bool(total or sources))


def warn_of_repeats(names: Sequence[str], stacklevel: int = 3) -> None:
    """Warn that the rows of the sources with these names, if there are any, count twice."""
    if names:
        cause = f"the rows of {listed(names, 3)} were counted already, and now count again"
        remedy = Option("once", True, "to skip such rows in learning and merging")
        warnings.warn(DataWarning(cause, remedy), stacklevel=stacklevel)


def _whole_source(part: Source, held: Sequence[Source], erased: int) -> int | None:
    """Return the index of the held source that has exactly the rows of `part`, if there is one."""
    match = find_repeat(part, held, erased)
    if match is None:
        return None
    if not (match.held.rows.level or part.rows.level):  # Two full lists leave no room for doubt.
        return match.position if match.held.rows.fingerprint == part.rows.fingerprint else None
    return match.position if match.is_same or match.likeness is Likeness.NAMESAKE else None


def holders_first(keys: Ints, sources: Sequence[Source]) -> list[int]:
    """Return the indices of the sources that list any of these sorted keys, likeliest first.

    Where several hold an equal row, it leaves the one that loses the largest share of its rows,
    and then the latest. So erasing all the rows of a file always empties that file.
    """
    shares = shares_of(keys, [source.rows for source in sources])
    return sorted(np.flatnonzero(shares).tolist(), key=lambda at: (-shares[at], -at))


def _without_rows(held: Sequence[Source], rows: RowList) -> tuple[list[Source], Ints, float]:
    """Take `rows` out of the `held` sources, and return (sources, absent, unchecked).

    The sources keep their positions. The other two results are as in `Removal`.
    """
    # If `rows` is only a sample, the rest of them cannot be found here, and must not stay listed.
    # So unless a source that could hold them is sampled as thinly, every source becomes so.
    if all(source.rows.level < rows.level for source in held):
        held = [_thinned(source, rows.level) for source in held]
    sources, (keys, owed) = list(held), rows.entries
    found = found_in_full_lists = 0.0
    for at in holders_first(keys, held):
        rest, still_owed = held[at].rows.without(keys, owed)
        taken, owed = float((owed - still_owed).sum()), still_owed
        found += taken
        found_in_full_lists += 0 if rest.level else taken
        sources[at] = held[at]._replace(rows=rest)
    absent = keys[(owed > 0) & (keys < min(source.rows.limit for source in held))]

    total = np.inf if rows.weight is None else rows.weight
    samples = sum(source.rows.level > 0 for source in held)
    unchecked = max(total - found, 0.0) if samples and (owed.any() or rows.level) else 0.0
    # With two samples, there is no telling which of them has lost the other rows.
    lost = total - found_in_full_lists if samples == 1 and rows.weight is not None else None
    for at, source in enumerate(sources):
        if unchecked or not source.is_unlisted:
            sources[at] = source._replace(digest="")
        if 0 < source.rows.level < UNLISTED:
            sources[at] = _reduced_sample(sources[at], lost)
    return sources, absent, unchecked


def _thinned(source: Source, level: int) -> Source:
    """Return the source with its rows listed only at this sampling level."""
    rows = source.rows
    if not rows.most_keys:
        return source
    return source._replace(rows=rows.unlisted() if level == UNLISTED else rows.sampled(level))


def _reduced_sample(source: Source, lost: float | None) -> Source:
    """Correct the totals of a sampled source that has lost this weight, or None if unknown."""
    before = source.rows.weight
    after = None if before is None or lost is None else before and before - lost
    rows = source.rows.without_fingerprint(after)
    if rows.most_keys:
        return source._replace(rows=rows)
    # The whole sample has gone, so the name goes too. Any rows that are left are unlisted.
    is_empty = after is not None and after <= 1e-9 * (before or 0)
    return Source() if is_empty else Source(rows.unlisted())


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
        "listed": len(rows.keys),
    }


def _restored_source(fields: dict[str, Any], entries: Entries) -> Source:
    """Rebuild a source from the result of `describe_source` and its entries, and check them."""
    weight, fingerprint, level = fields["rows"], fields["fingerprint"], int(fields["level"])
    rows = RowList([entries], level, weight and float(weight), fingerprint and int(fingerprint, 16))
    keys, weights = entries
    in_order = 0 <= level <= UNLISTED and (np.diff(keys, prepend=-1, append=rows.limit) > 0).all()
    if not (in_order and (weights > 0).all()):
        raise ValueError("the list of rows is out of order, out of range or not positive")
    return Source(rows, str(fields["name"]), str(fields["digest"]), str(fields["place"]))
