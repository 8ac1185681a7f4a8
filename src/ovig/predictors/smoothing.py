"""Extra stand-ins from a Gaussian for each class, which steady the trees where rows are few.

Trees that are grown on a hundred rows put their splits wherever those rows happen to leave room. A
Gaussian knows less but varies less, so it serves as a prior that is worth a fixed number of rows.

A Gaussian row is its class's mean plus the deviations of a few stand-ins from theirs, each with a
random sign. That has the stand-ins' covariance with no matrix to factor, and so gives the same bits
on any machine.
"""

import math
from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, Keys
from ovig.hashing import mix, uniform

# The Gaussian rows together weigh as much as this many stand-ins for each class. They are left out
# if that is less than the given share of the stand-ins.
_WORTH, _LEAST_SHARE = 20, 0.02
# There are about the first number of them, but at most the second number for each stand-in.
_ROWS, _MOST_REPEATS = 2000, 20
# Each adds up this many deviations, of which this share come from its own class.
_TERMS, _OWN_SHARE = 4, 0.4
# This share of its variance is drawn for each feature apart, which shrinks the correlations.
_APART_SHARE = 0.15
# Its spread is this many times that of the stand-ins, since a small sample understates it.
_WIDER = 1.15


class GaussianRows(NamedTuple):
    """Some rows to learn beside the stand-ins."""

    features: Floats
    """(features, rows)."""
    y: Ints
    weight: float
    """The weight of each, where a stand-in has 1."""


def gaussian_rows(features: Floats, y: Ints, key: Keys, used: Flags | None = None) -> GaussianRows:
    """Draw the Gaussian rows for some stand-ins, or none if the stand-ins are many.

    `features` is (features, rows), and the classes `y` are sorted. If only some rows are to be
    `used`, each class must have one. `key` seeds the draws.
    """
    worth = _WORTH * (int(y.max()) + 1)
    if worth < _LEAST_SHARE * len(y):
        return GaussianRows(np.zeros((len(features), 0)), y[:0], 0.0)
    rows, y = (features.T, y) if used is None else (features.T[used], y[used])
    sizes, is_gap = np.bincount(y), np.isnan(rows)
    starts = sizes.cumsum() - sizes
    known = np.add.reduceat(~is_gap, starts, dtype=float)
    # A running sum is used since its order is fixed.
    totals = [part.cumsum(axis=0)[-1] for part in np.split(np.nan_to_num(rows), starts[1:])]
    means = np.array(totals) / np.maximum(known, 1)
    deviations = np.where(is_gap, 0, rows - means[y])

    # Each new row is modelled on one stand-in, whose class and gaps it has.
    models = np.tile(np.arange(len(y)), np.clip(_ROWS // len(y), 1, _MOST_REPEATS))
    classes, numbers = y[models], np.arange(len(models))
    new = means[classes]
    for term in range(_TERMS):
        place, kind, sign = uniform(mix(key, term, np.arange(3)[:, None], numbers))
        own = starts[classes] + place * sizes[classes]
        picked = np.where(kind < _OWN_SHARE, own, place * len(y)).astype(np.int64)
        spread = _WIDER * math.sqrt((1 - _APART_SHARE) / _TERMS)
        new += deviations[picked] * np.copysign(spread, sign - 0.5)[:, None]
    signed = 2 * uniform(mix(key, _TERMS, numbers[:, None], np.arange(len(features)))) - 1
    apart = np.take_along_axis(deviations, (np.abs(signed) * len(y)).astype(np.int64), axis=0)
    new += apart * np.copysign(_WIDER * math.sqrt(_APART_SHARE), signed)
    new[is_gap[models]] = np.nan
    return GaussianRows(np.ascontiguousarray(new.T), classes, worth / len(models))
