"""The `adaptive` model's class counts: overall, after each label, and for each recent category.

Each count is kept at several half-lives, and each half-life makes an expert of its own.

*Evidence* here is an expert's log score for each class.
"""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import kernel

PRIOR_ROWS = 2.0
"""A category starts with this many rows, spread over the classes as all recent rows are."""

SHARES, PREVIOUS, CATEGORIES = range(3)
"""The kinds of expert: the classes' recent shares, the previous label, and the string columns."""

# A count that fades below this becomes 0, before it reaches the slow subnormal numbers.
_FAINTEST = 1e-100


@kernel
def _find_slot(key: int, keys: Ints) -> int:
    """Return the place of `key` in `keys`, or -1. Slots fill from the front, and 0 is free."""
    for slot in range(len(keys)):
        if keys[slot] == 0:
            break
        if keys[slot] == key:
            return slot
    return -1


@kernel
def _add_evidence(counts: Floats, fade: float, shares: Floats, evidence: Floats) -> None:
    """Add log p(class | category) - log p(class), up to a constant, to `evidence`.

    The category's `counts` have yet to be multiplied by `fade`. All arrays are (classes,).
    """
    for k in range(len(counts)):
        if counts[k] > 0:
            evidence[k] += np.log1p(counts[k] * fade / (PRIOR_ROWS * shares[k]))


@kernel
def _fade_and_add(counts: Floats, fade: float, y: int, weight: float) -> None:
    """Multiply `counts` by `fade`, and add `weight` to class `y`, in place."""
    for k in range(len(counts)):
        counts[k] = counts[k] * fade if counts[k] * fade > _FAINTEST else 0.0
    counts[y] += weight


@kernel
def score_and_learn_counts(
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
    """Score each row by the recent counts, and then learn it.

    The previous label is treated as one more string column, ahead of the others, and "columns"
    below includes it. Its key is the row number at which its class first came, which stays the same
    when classes are renumbered. The arrays from `clock` on are the fields of `RecentCounts`, and
    are updated in place.

    cells : (rows, string columns), the key of each category, or 0 for a gap.
    classes, weights : (rows,), or empty to score without learning.
    evidence : (rows, 3 · half-lives, classes). It must be zeros, and gets the experts' scores.
    half_lives : in rows.
    clock : the number of rows learned, and the key of the previous label.
    first_seen : (classes,), the row number at which each class first came, from 1, or 0.
    totals : (half-lives, classes), the faded weight of each class.
    keys : (columns, slots), the categories that are remembered.
    last_seen : (columns, slots), the row number at which each of those last came.
    counts : (columns, slots, half-lives, classes), their weights, faded up to that row.
    """
    lives, class_count = totals.shape
    shares, slots = np.empty((lives, class_count)), np.empty(len(keys), np.int64)
    for t in range(len(cells)):
        now, previous = clock[0], clock[1]
        seen = 0
        for k in range(class_count):
            seen += first_seen[k] > 0
        for h in range(lives):
            total = 1.0
            for k in range(class_count):
                total += totals[h, k]
            for k in range(class_count):
                shares[h, k] = (totals[h, k] + 1 / max(seen, 1)) / total
                evidence[t, SHARES * lives + h, k] = np.log(shares[h, k])
        for c in range(len(keys)):
            slot = slots[c] = _find_slot(cells[t, c - 1] if c else previous, keys[c])
            if slot < 0:
                continue
            for h in range(lives):
                fade = 0.5 ** ((now - last_seen[c, slot]) / half_lives[h])
                expert = (CATEGORIES if c else PREVIOUS) * lives + h
                _add_evidence(counts[c, slot, h], fade, shares[h], evidence[t, expert])
        if not len(classes):
            continue

        y, now = classes[t], now + 1
        for h in range(lives):
            _fade_and_add(totals[h], 0.5 ** (1 / half_lives[h]), y, weights[t])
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
                _fade_and_add(counts[c, slot, h], fade, y, weights[t])
            last_seen[c, slot] = now
        if first_seen[y] == 0:
            first_seen[y] = now
        clock[0], clock[1] = now, first_seen[y]
