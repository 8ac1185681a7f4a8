"""Whether rows that arrive are ones that a model has already, by comparing their sources."""

import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints, find
from ovig.ledger.row_list import UNLISTED, RowList, is_same_weight

# Two unrelated sources are taken to overlap about this often.
_FALSE_ALARM = 1e-6
_CANDIDATES = 5
_FEWEST_DISTINCT_ROWS = 8


class Source(NamedTuple):
    """Rows that were learned together: a file, a query's result, or a model that was merged."""

    rows: RowList
    name: str = ""
    """The file's name without its folders, whose names may be private. It may be empty."""
    digest: str = ""
    """A hash of the file's bytes, which spares reading it again. An erasure clears it."""
    place: str = ""
    """A hash of its partition keys and its sheet. Equal rows in two places are different rows."""

    @property
    def is_unlisted(self) -> bool:
        """Whether nothing is known of its rows, as when an older release learned them."""
        return self.rows.level == UNLISTED


NO_SOURCE = Source(RowList())
"""A source with no rows and no name."""


class Likeness(Enum):
    """How a new source relates to one that a model holds."""

    SAME = "It has the same rows."
    LIKELY_SAME = "It has the same rows, as far as can be told since an erasure."
    WITHIN = "The held source has all of its rows, and more."
    AROUND = "It has all the held source's rows and more, which may be new or may have been erased."
    OVERLAPPING = "They share more rows than chance explains, but not all."
    NAMESAKE = "It has the name and size of a source of which nothing else is known."


class Match(NamedTuple):
    """The source that a new one repeats, by its position among those that are held."""

    position: int
    likeness: Likeness


def find_repeat(new: Source, held: Sequence[Source], erased: int) -> Match | None:
    """Return the held source that is most like the new one, or None if its rows are all new.

    `erased` is the number of rows that erasures may have taken from either side.
    """
    if (same := find_same(new, held)) is not None:
        return Match(same, Likeness.SAME)
    others = [at for at, it in enumerate(held) if not _is_elsewhere(new, it)]
    shares = shares_of(new.rows.entries[0], [held[at].rows for at in others])
    ranked = [others[at] for at in np.argsort(-shares)[:_CANDIDATES] if shares[at]]
    found = [Match(at, likeness) for at in ranked if (likeness := _likeness(new, held[at]))]
    found += [Match(at, Likeness.NAMESAKE) for at in others if _is_namesake(new, held[at], erased)]
    return min(found, key=lambda match: [*Likeness].index(match.likeness), default=None)


def find_same(new: Source, held: Sequence[Source]) -> int | None:
    """Return the position of the latest source that has the same bytes or the same fingerprint."""
    fingerprint = new.rows.fingerprint
    for at in reversed(range(len(held))):
        source = held[at]
        if new.digest and source.digest == new.digest:
            return at
        if (
            fingerprint
            and source.rows.fingerprint == fingerprint
            and not _is_elsewhere(new, source)
        ):
            return at
    return None


def shares_of(keys: Ints, lists: Sequence[RowList]) -> Floats:
    """Return, for each list, the share of its keys that are among these rising keys."""
    sizes = np.array([len(it.entries[0]) for it in lists], np.int64)
    every = np.concatenate([np.zeros(0, np.int64), *(it.entries[0] for it in lists)])
    # A table of the keys' last bits rules out nearly all others far sooner than a search does.
    mask = 2 ** min(24, 6 + len(keys).bit_length()) - 1
    table = np.zeros(mask + 1, bool)
    table[keys & mask] = True
    likely = np.flatnonzero(table[every & mask])
    owners = np.searchsorted(sizes.cumsum(), likely[find(keys, every[likely]) >= 0], "right")
    return np.bincount(owners, minlength=len(lists)) / np.maximum(sizes, 1)


def _is_elsewhere(one: Source, other: Source) -> bool:
    return bool(one.place and other.place and one.place != other.place)


def _is_namesake(one: Source, other: Source, erased: int) -> bool:
    """An unlisted source that has lost its digest is known only by its name and its size."""
    if not (one.name and one.name == other.name):
        return False
    sizes = [it.rows.weight for it in (one, other) if it.rows.weight is not None]
    is_obscure = any(it.is_unlisted and not it.digest for it in (one, other))
    return is_obscure and max(sizes, default=0) - min(sizes, default=0) <= erased


def _likeness(new: Source, held: Source) -> Likeness | None:
    """Compare two sources that have some row in common, on the sample that both list."""
    ours, theirs = new.rows, held.rows
    level = max(ours.level, theirs.level)
    samples = ours.sampled(level), theirs.sampled(level)
    keys = np.union1d(*(it.entries[0] for it in samples))
    a, b = (it.weights_of(keys) for it in samples)
    apart = np.where(is_same_weight(a, b), 0, a - b)
    more = 0.0
    if ours.weight is not None and theirs.weight is not None:
        more = 0.0 if is_same_weight(ours.weight, theirs.weight) else ours.weight - theirs.weight
    if not (apart.any() or more) and None in (ours.fingerprint, theirs.fingerprint):
        return Likeness.LIKELY_SAME
    is_within, is_around = (apart <= 0).all() and more <= 0, (apart >= 0).all() and more >= 0
    # Small files have too few rows for either test, but a name that recurs is evidence too.
    is_named_alike = new.name and new.name == held.name and np.maximum(a, b).max() <= 1
    is_small_repeat = is_named_alike and (is_within or is_around)
    if not (is_small_repeat or _share_too_many(a, b) or _agree_too_well(a, b)):
        return None
    if is_within != is_around:
        return Likeness.WITHIN if is_within else Likeness.AROUND
    return Likeness.OVERLAPPING


def _share_too_many(a: Floats, b: Floats) -> bool:
    """Whether more of the smaller side's rows are in the larger than its own repeats would explain.

    A new row is already in a table about as often as the table's own rows are repeats (Good and
    Turing). That chance is doubled here, since no two days are drawn quite alike.
    """
    from scipy.special import bdtrc

    small, large = sorted((a, b), key=np.count_nonzero)
    if not (shared := np.count_nonzero(small * large)):
        return False
    rows = np.maximum(large[large > 0], 1)
    unseen = np.count_nonzero(rows == 1) / rows.sum()
    chance = 1 - unseen**2 * max(0, 1 - 3 / len(rows))
    return bool(bdtrc(shared - 1, np.count_nonzero(small), chance) < _FALSE_ALARM)


def _agree_too_well(a: Floats, b: Floats) -> bool:
    """Whether the counts of repeated rows differ eight times less than two samples' counts would.

    This finds a table that has grown a little, even if it has so few distinct rows that every day
    has them all.
    """
    expected = math.sqrt(2 / math.pi) * np.sqrt(a + b).sum()
    return len(a) >= _FEWEST_DISTINCT_ROWS and bool(np.abs(a - b).sum() <= expected / 8)
