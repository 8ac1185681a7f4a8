"""The loops over sparse counts, which `sums.counts.Counts` holds."""

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Ints, Shorts
from ovig.kernels.compiling import in_place, kernel

Entries = tuple[NDArray[np.int32], Ints, Shorts, Floats]
"""The columns, buckets, classes and weights of some counts, sorted by the first three."""


@kernel
def merge_counts(ours: Entries, theirs: Entries, sign: float) -> tuple[Entries, Floats]:
    """Return the entries of `ours + sign·theirs`, in order. A weight may come out as 0 or less.

    If `sign` is negative, the second result is the weight that was taken from each of those
    entries. Otherwise it is empty.
    """
    our_columns, our_buckets, our_classes, held = ours
    their_columns, their_buckets, their_classes, given = theirs
    most = len(held) + len(given)
    columns, buckets = np.empty(most, np.int32), np.empty(most, np.int64)
    classes, weights = np.empty(most, np.uint16), np.empty(most)
    taken = np.zeros(most if sign < 0 else 0)
    i = size = 0
    # One more round than `theirs` has entries copies the rest of ours.
    for n in range(len(given) + 1):
        last, key = n == len(given), (np.int64(0), 0, np.int64(0))
        if not last:
            key = np.int64(their_columns[n]), their_buckets[n], np.int64(their_classes[n])
        while i < len(held) and (last or (our_columns[i], our_buckets[i], our_classes[i]) < key):
            columns[size], buckets[size] = our_columns[i], our_buckets[i]
            classes[size], weights[size] = our_classes[i], held[i]
            i, size = i + 1, size + 1
        if last:
            break
        columns[size], buckets[size], classes[size] = key
        weights[size] = sign * given[n]
        if sign < 0:
            taken[size] = given[n]
        if i < len(held) and (our_columns[i], our_buckets[i], our_classes[i]) == key:
            weights[size] += held[i]
            i += 1
        size += 1
    return (columns[:size], buckets[:size], classes[:size], weights[:size]), taken[:size]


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
