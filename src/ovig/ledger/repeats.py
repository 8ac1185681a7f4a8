"""Deciding whether a new source of rows repeats one that a model holds."""

import math
from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints, find
from ovig.ledger.row_list import UNLISTED, RowList, is_same_weight, joined_keys

# The chance that two unrelated sources are taken to overlap.
_FALSE_ALARM = 1e-6
# A new source is compared in full only with this many held ones: those that it covers most of.
_CANDIDATES = 5
_FEWEST_DISTINCT_ROWS = 8


class Source(NamedTuple):
    """Rows that were learned together: a file, a query's result, or a model that was merged."""

    rows: RowList = RowList()
    name: str = ""
    """The file's name without its folders, whose names may be private. It may be empty."""
    digest: str = ""
    """A hash of the file's bytes, which spares parsing it again. An erasure clears it."""
    place: str = ""
    """A hash of its partition keys and its sheet. Equal rows in two places are different rows."""

    @property
    def is_unlisted(self) -> bool:
        """Whether none of its rows' keys are known, as when ovig 0.1 learned them."""
        return self.rows.level == UNLISTED

    @property
    def is_distinctive(self) -> bool:
        """Whether it has a name, or too many distinct rows for another to equal it by chance."""
        return bool(self.name or self.rows.level or len(self.rows.keys) >= _FEWEST_DISTINCT_ROWS)


class Likeness(IntEnum):
    """How a new source relates to one that a model holds. The closest relation is the lowest."""

    SAME = auto()
    """It has the same rows."""
    LIKELY_SAME = auto()
    """Their samples agree, but an erasure has cleared a fingerprint that would have settled it."""
    WITHIN = auto()
    """The held source has all of its rows, and more."""
    AROUND = auto()
    """It has all the held source's rows and more, which may be new or may have been erased."""
    OVERLAPPING = auto()
    """They share more rows than chance explains, but not all."""
    NAMESAKE = auto()
    """It has the name and size of a source of which nothing else is known."""


class Match(NamedTuple):
    """A new source, and the held source that it repeats."""

    likeness: Likeness
    new: Source
    held: Source
    position: int
    """The index of `held` among the sources that were searched."""

    @property
    def is_same(self) -> bool:
        """Whether the two have the same rows, as far as can be told."""
        return self.likeness in (Likeness.SAME, Likeness.LIKELY_SAME)

    @property
    def is_covered(self) -> bool:
        """Whether the held source has every row of the new one."""
        # In a sample, a few new rows would not show.
        is_complete = not (self.new.rows.level or self.held.rows.level)
        return self.is_same or (self.likeness is Likeness.WITHIN and is_complete)


def find_repeat(new: Source, held: Sequence[Source], erased: int) -> Match | None:
    """Return the match with the held source that is most like `new`, or None if there is none.

    `erased` is the number of rows that erasures may have taken from either side.
    """
    if (same := find_same(new, held)) is not None:
        return Match(Likeness.SAME, new, held[same], same)
    nearby = [at for at, source in enumerate(held) if not _is_elsewhere(new, source)]
    shares = shares_of(new.rows.keys, [held[at].rows for at in nearby])
    candidates = [nearby[k] for k in np.argsort(-shares)[:_CANDIDATES] if shares[k]]
    found = [(_likeness(new, held[at]), at) for at in candidates]
    found += [(Likeness.NAMESAKE, at) for at in nearby if _is_namesake(new, held[at], erased)]
    matches = [Match(likeness, new, held[at], at) for likeness, at in found if likeness]
    return min(matches, key=lambda match: match.likeness, default=None)


def find_same(new: Source, held: Sequence[Source]) -> int | None:
    """Return the index of the latest held source with the same digest or fingerprint, if any."""
    fingerprint = new.rows.fingerprint
    for at in reversed(range(len(held))):
        source = held[at]
        if new.digest and source.digest == new.digest:
            return at
        has_same_rows = fingerprint and source.rows.fingerprint == fingerprint
        if has_same_rows and not _is_elsewhere(new, source):
            return at
    return None


def shares_of(keys: Ints, lists: Sequence[RowList]) -> Floats:
    """Return, for each list, the fraction of its keys that are in the sorted array `keys`."""
    sizes = np.array([len(rows.keys) for rows in lists], np.int64)
    listed = joined_keys([rows.keys for rows in lists])
    # A table of the keys' last bits rules out nearly all others far sooner than a search does.
    mask = 2 ** min(24, 6 + len(keys).bit_length()) - 1
    table = np.zeros(mask + 1, bool)
    table[keys & mask] = True
    likely = np.flatnonzero(table[listed & mask])
    owners = np.searchsorted(sizes.cumsum(), likely[find(keys, listed[likely]) >= 0], "right")
    return np.bincount(owners, minlength=len(lists)) / np.maximum(sizes, 1)


def _is_elsewhere(one: Source, other: Source) -> bool:
    """Return whether the two are known to come from different partitions or sheets."""
    return bool(one.place and other.place and one.place != other.place)


def _is_namesake(one: Source, other: Source, erased: int) -> bool:
    """Return whether two sources agree in name and size, where nothing else can be compared.

    That is so if either is unlisted and has lost its digest. The sizes may differ by `erased`.
    """
    if not (one.name and one.name == other.name):
        return False
    sizes = [source.rows.weight for source in (one, other) if source.rows.weight is not None]
    is_obscure = any(source.is_unlisted and not source.digest for source in (one, other))
    return is_obscure and max(sizes, default=0) - min(sizes, default=0) <= erased


def _likeness(new: Source, held: Source) -> Likeness | None:
    """Compare two sources that share a row, on the sample that both list.

    Return None if chance explains the rows that they share.
    """
    ours, theirs = new.rows, held.rows
    level = max(ours.level, theirs.level)
    samples = ours.sampled(level), theirs.sampled(level)
    keys = np.union1d(samples[0].keys, samples[1].keys)
    a, b = (sample.weights_of(keys) for sample in samples)
    # The tests below count rows, so weights that are all under 1 are scaled up.
    a, b = np.array([a, b]) / min(max(a.max(initial=0), b.max(initial=0)) or 1, 1)
    surplus = np.where(is_same_weight(a, b), 0, a - b)
    growth = 0.0
    if ours.weight is not None and theirs.weight is not None:
        growth = 0.0 if is_same_weight(ours.weight, theirs.weight) else ours.weight - theirs.weight
    # Tiny weights leave a fingerprint of 0, which settles nothing.
    if not (surplus.any() or growth) and not (ours.fingerprint and theirs.fingerprint):
        return Likeness.LIKELY_SAME
    is_within = (surplus <= 0).all() and growth <= 0
    is_around = (surplus >= 0).all() and growth >= 0
    # Small files have too few rows for either test, but a name that recurs is evidence too.
    is_named_alike = new.name and new.name == held.name and np.maximum(a, b).max() <= 1
    is_small_repeat = is_named_alike and (is_within or is_around)
    if not (is_small_repeat or _share_too_many(a, b) or _agree_too_well(a, b)):
        return None
    if is_within != is_around:
        return Likeness.WITHIN if is_within else Likeness.AROUND
    return Likeness.OVERLAPPING


def _share_too_many(a: Floats, b: Floats) -> bool:
    """Return whether two tables share more distinct rows than chance explains, by a binomial test.

    `a` and `b` are the tables' counts of each distinct row. A new row is already in a table about
    as often as the table's own rows are repeats (Good and Turing). That chance is about doubled
    here, since no two days are drawn quite alike.
    """
    from scipy.special import bdtrc

    small, large = sorted((a, b), key=np.count_nonzero)
    shared = np.count_nonzero(small * large)
    if not shared:
        return False
    counts = np.maximum(large[large > 0], 1)
    unseen = np.count_nonzero(counts == 1) / counts.sum()
    chance = 1 - unseen**2 * max(0, 1 - 3 / len(counts))
    return bool(bdtrc(shared - 1, np.count_nonzero(small), chance) < _FALSE_ALARM)


def _agree_too_well(a: Floats, b: Floats) -> bool:
    """Return whether two tables' counts of each row are 8 times closer than two samples' would be.

    This finds a table that has grown a little, even if it has so few distinct rows that every day
    has them all. `a` and `b` are the tables' counts of each distinct row.
    """
    expected = math.sqrt(2 / math.pi) * np.sqrt(a + b).sum()
    return len(a) >= _FEWEST_DISTINCT_ROWS and bool(np.abs(a - b).sum() <= expected / 8)
