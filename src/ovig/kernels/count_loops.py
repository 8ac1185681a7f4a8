"""The loops over sparse counts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import in_place, kernel

Entries = tuple[NDArray[Any], Ints, NDArray[Any], Floats]
"""The columns, buckets, classes and weights of some counts, sorted by the first three."""


@kernel
def merged(ours: Entries, theirs: Entries, sign: float) -> tuple[Entries, Floats]:
    """`ours + sign·theirs`. With a negative sign, also the weight of each entry of `theirs`."""
    most = len(ours[3]) + len(theirs[3])
    columns, buckets = np.empty(most, np.int32), np.empty(most, np.int64)
    classes, weights = np.empty(most, np.uint16), np.empty(most)
    taken = np.zeros(most if sign < 0 else 0)
    (a, b, c, held), (d, e, f, given) = ours, theirs
    old = size = 0
    for new in range(len(given) + 1):
        last = new == len(given)
        key = (0, 0, 0) if last else (np.int64(d[new]), e[new], np.int64(f[new]))
        while old < len(held) and (last or (a[old], b[old], c[old]) < key):
            columns[size], buckets[size], classes[size] = a[old], b[old], c[old]
            weights[size] = held[old]
            old, size = old + 1, size + 1
        if last:
            break
        columns[size], buckets[size], classes[size] = key
        weights[size] = sign * given[new]
        if sign < 0:
            taken[size] = given[new]
        if old < len(held) and (a[old], b[old], c[old]) == key:
            weights[size] += held[old]
            old += 1
        size += 1
    return (columns[:size], buckets[:size], classes[:size], weights[:size]), taken[:size]


@in_place
def add_category_scores(
    places: Ints,
    starts: Ints,
    classes: NDArray[Any],
    lifts: Floats,
    bases: Floats,
    offsets: Floats,
    scores: Floats,
) -> None:
    """Add each cell's log likelihoods: its column's offsets, its category's base, and a lift for
    each class that has met the category. `places` is (columns, rows), with -1 for no category.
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
