"""The loops over sparse counts, which `sums.counts.Counts` holds."""

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Ints, Shorts
from ovig.kernels.compiling import in_place, kernel

Entries = tuple[NDArray[np.int32], Ints, Shorts, Floats]
"""The columns, buckets, classes and weights of some counts, sorted by the first three."""


def merge_counts(ours: Entries, theirs: Entries) -> Entries:
    """Return the entries of both, in order, adding up the weights of a key that both have."""
    most = len(ours[0]) + len(theirs[0])
    columns, buckets = np.empty(most, np.int32), np.empty(most, np.int64)
    classes, weights = np.empty(most, np.uint16), np.empty(most)
    size = _merge_into(ours, theirs, (columns, buckets, classes, weights))
    return columns[:size], buckets[:size], classes[:size], weights[:size]


@in_place
def _merge_into(ours: Entries, theirs: Entries, merged: Entries) -> int:
    """Write the entries of `merge_counts` to the start of `merged`, and return their number."""
    our_columns, our_buckets, our_classes, held = ours
    their_columns, their_buckets, their_classes, given = theirs
    columns, buckets, classes, weights = merged
    i = n = size = 0
    while i < len(held) or n < len(given):
        # The next key is the lower of the two sides' next keys, and may be on both.
        is_ours, is_theirs = i < len(held), n < len(given)
        if is_ours and is_theirs:
            our_key = our_columns[i], our_buckets[i], our_classes[i]
            their_key = their_columns[n], their_buckets[n], their_classes[n]
            is_ours, is_theirs = our_key <= their_key, their_key <= our_key
        if is_ours:
            columns[size], buckets[size] = our_columns[i], our_buckets[i]
            classes[size] = our_classes[i]
        if is_theirs:
            columns[size], buckets[size] = their_columns[n], their_buckets[n]
            classes[size] = their_classes[n]
        weights[size] = (held[i] if is_ours else 0.0) + (given[n] if is_theirs else 0.0)
        i, n, size = i + is_ours, n + is_theirs, size + 1
    return size


@in_place
def add_category_scores(
    places: Ints,
    starts: Ints,
    classes: Shorts,
    lifts: Floats,
    bases: Floats,
    offsets: Floats,
    scores: Floats,
) -> None:
    """Add to `scores`, (rows, classes), the log likelihood of each row's categories in each class.

    It is the sum of three terms: one for the column and class, one for the category, and one for
    each class that has had the category.

    places : (columns, rows), the number of each cell's category, or -1 for a gap or a new one.
    starts : (categories + 1,). Category c has the entries `starts[c]:starts[c + 1]`.
    classes, lifts : (entries,), a class that has had the category, and its term.
    bases : (categories,), the term of each category.
    offsets : (columns, classes), the term of each column and class.
    """
    for t in range(places.shape[1]):
        row = scores[t]
        for j in range(places.shape[0]):
            place = places[j, t]
            if place >= 0:
                for k in range(len(row)):
                    row[k] += offsets[j, k] + bases[place]
                for i in range(starts[place], starts[place + 1]):
                    row[classes[i]] += lifts[i]


@kernel
def group_by_class(classes: Ints, class_count: int) -> tuple[Ints, Ints]:
    """Return the rows' numbers, stably sorted by class, and where each class starts among them.

    The starts end with the number of rows. This counting sort takes under half of NumPy's time.
    """
    starts = np.zeros(class_count + 1, np.int64)
    for k in classes:
        starts[k + 1] += 1
    starts = starts.cumsum()
    ends, order = starts.copy(), np.empty(len(classes), np.int64)
    for t in range(len(classes)):
        order[ends[classes[t]]] = t
        ends[classes[t]] += 1
    return order, starts
