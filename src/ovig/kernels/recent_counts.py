"""Class counts at several half-lives: overall, after each label, and for each recent category.

The arrays are those of `learners.recent.RecentCounts`.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import kernel

PRIOR_ROWS = 2.0
"""A category starts with this many rows, spread over the classes as all recent rows are."""

SHARES, PREVIOUS, CATEGORIES = range(3)
"""The kinds of evidence."""

# Fading stops here, short of the numbers that processors are slow on.
_FAINTEST = 1e-100


@kernel
def _find(key: int, keys: Ints) -> int:
    """The key's slot, or -1. Slots fill from the front, and 0 is no key."""
    for slot in range(len(keys)):
        if keys[slot] == 0:
            break
        if keys[slot] == key:
            return slot
    return -1


@kernel
def _add_evidence(counts: Floats, fade: float, shares: Floats, evidence: Floats) -> None:
    """Add log p(class | category) - log p(class), up to a constant."""
    for k in range(len(counts)):
        if counts[k] > 0:
            evidence[k] += np.log1p(counts[k] * fade / (PRIOR_ROWS * shares[k]))


@kernel
def _count(counts: Floats, fade: float, y: int, weight: float) -> None:
    for k in range(len(counts)):
        counts[k] = counts[k] * fade if counts[k] * fade > _FAINTEST else 0.0
    counts[y] += weight


@kernel
def follow_counts(
    cells: Ints,
    classes: Ints,
    weights: Floats,
    evidence: Floats,
    half_lives: Floats,
    clock: Ints,
    first_seen: Ints,
    totals: Floats,
    keys: Ints,
    last_seen: Ints,
    counts: Floats,
) -> None:
    """Add to `evidence`, (rows, 3·half-lives, K). If `classes` are given, each row is learned.

    `cells` holds the key of each category, or 0 for a gap. The previous label is one more column,
    ahead of those. Its key is the row on which its class first came, which no renumbering changes.
    """
    lives, count = totals.shape
    shares, slots = np.empty((lives, count)), np.empty(len(keys), np.int64)
    for t in range(len(cells)):
        now, previous = clock[0], clock[1]
        seen = 0
        for k in range(count):
            seen += first_seen[k] > 0
        for h in range(lives):
            total = 1.0
            for k in range(count):
                total += totals[h, k]
            for k in range(count):
                shares[h, k] = (totals[h, k] + 1 / max(seen, 1)) / total
                evidence[t, SHARES * lives + h, k] = np.log(shares[h, k])
        for c in range(len(keys)):
            slot = slots[c] = _find(cells[t, c - 1] if c else previous, keys[c])
            for h in range(lives if slot >= 0 else 0):
                fade = 0.5 ** ((now - last_seen[c, slot]) / half_lives[h])
                expert = (CATEGORIES if c else PREVIOUS) * lives + h
                _add_evidence(counts[c, slot, h], fade, shares[h], evidence[t, expert])
        if not len(classes):
            continue

        y, now = classes[t], now + 1
        for h in range(lives):
            _count(totals[h], 0.5 ** (1 / half_lives[h]), y, weights[t])
        for c in range(len(keys)):
            key, slot = cells[t, c - 1] if c else previous, slots[c]
            if key == 0:
                continue
            if slot < 0:
                # A new category takes the place of the one that has been away longest.
                slot = last_seen[c].argmin()
                keys[c, slot], counts[c, slot] = key, 0.0
            for h in range(lives):
                fade = 0.5 ** ((now - last_seen[c, slot]) / half_lives[h])
                _count(counts[c, slot, h], fade, y, weights[t])
            last_seen[c, slot] = now
        if first_seen[y] == 0:
            first_seen[y] = now
        clock[0], clock[1] = now, first_seen[y]
