"""Extra stand-ins from a Gaussian for each class, which steady the trees where rows are few.

Trees that are grown on a hundred rows put their splits wherever those rows happen to leave room. A
Gaussian knows less but varies less, so it serves as a prior that is worth a fixed number of rows.
"""

import math

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.hashing import mix, uniform
from ovig.predictors.growing import Examples

S = dict(rows=20, least=0.02, n=2000, own=0.0, diag=0.3, terms=4, scale=1.0)


def smoothed(features, y, seed):
    worth = S["rows"] * (int(y.max()) + 1)
    if worth < S["least"] * len(y):
        return features[:, :0].copy(), y[:0], 0.0
    features = features.T
    sizes, is_gap = np.bincount(y), np.isnan(features)
    known = np.where(is_gap, 0, features)
    starts = sizes.cumsum() - sizes
    means = np.add.reduceat(known, starts) / np.maximum(np.add.reduceat(~is_gap, starts, dtype=float), 1)
    deviations = np.where(is_gap, 0, features - means[y])
    count, width = max(S["n"] // len(y), 1) * len(y), features.shape[1]
    like = np.arange(count) % len(y)
    rng = np.random.default_rng(seed)
    new = means[y[like]].copy()
    for term in range(S["terms"]):
        own = rng.random(count) < S["own"]
        pick = np.where(own, starts[y[like]] + (rng.random(count) * sizes[y[like]]).astype(int), rng.integers(len(y), size=count))
        new += deviations[pick] * (rng.choice([-1, 1], count) * S["scale"] * math.sqrt((1 - S["diag"]) / S["terms"]))[:, None]
    new += np.take_along_axis(deviations, rng.integers(len(y), size=(count, width)), 0) * rng.choice([-1, 1], (count, width)) * S["scale"] * math.sqrt(S["diag"])
    new[is_gap[like]] = np.nan
    return np.ascontiguousarray(new.T), y[like], worth / count
