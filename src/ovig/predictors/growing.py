"""Growing one forest by gradient boosting.

LightGBM could do this, but a solve grows many small forests, and took three times as long with it.
Here the features are coded once for them all, and the trees are the same on every machine.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovig.arrays import Bytes, Flags, Floats, Ints, Singles
from ovig.hashing import mix
from ovig.kernels import tree_growth as kernels
from ovig.predictors.trees import Forest

_X = dict(ff=0.4, fmin=10, node=0.8, row=1.0, bins=1.0)


class Coder:
    """Turns features into the codes that trees are grown on, and the trees' codes into thresholds.

    The codes are cut so that each has about as many of the given `features`, (features, rows).
    """

    def __init__(self, features: Floats) -> None:
        most = int(np.clip(_X["bins"] * math.sqrt(features.shape[1]), 63, 254))
        self._cuts = [_cuts(values, most) for values in features]
        self.sizes = np.array([len(cuts) + 2 for cuts in self._cuts])

    def codes(self, features: Floats) -> Bytes:
        """Return the code of each of the `features`, which are (features, rows)."""
        codes = np.empty(features.shape, np.uint8)
        for values, cuts, out in zip(features, self._cuts, codes, strict=True):
            kernels.set_codes(values, cuts, out)
        return codes

    def with_thresholds(self, forest: Forest) -> Forest:
        """Return a forest that was grown on codes as one that answers from the features."""
        largest = np.finfo(np.float64).max
        cuts = np.concatenate([[-largest, *cuts, largest] for cuts in self._cuts])
        inner, values = forest.children > 0, forest.values.copy()
        firsts = (self.sizes.cumsum() - self.sizes)[forest.features[inner]]
        values[inner] = cuts[firsts + values[inner].astype(np.int64)]
        return replace(forest, values=values)


def _cuts(values: Floats, most: int) -> Floats:
    """Return rising thresholds that cut some values, apart from gaps, into at most `most` bins."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    after = np.arange(len(distinct) - 1)
    if len(distinct) > most:
        # A value that is very common needs only one bin, and leaves the others to the rest.
        filled = np.minimum(counts, counts.sum() // most + 1).cumsum()
        after = np.flatnonzero(np.diff((filled - 1) * most // filled[-1]))
    return np.asarray(distinct[after] / 2 + distinct[after + 1] / 2)


class Growth(NamedTuple):
    """How a forest is to grow."""

    rounds: int
    leaves: int
    rate: float
    penalty: float
    """The L2 penalty on the leaves' scores."""
    sizes: Ints
    """How many codes each feature has."""
    directions: Ints
    """For each feature, 1 if the score may only rise with it, -1 if only fall, and else 0."""


class Examples(NamedTuple):
    """The rows that a forest is grown on."""

    codes: Bytes
    """(features, rows)."""
    y: Ints
    weights: Singles
    """A row of weight 0 is held out. Such rows are not learned, but decide when to stop."""
    base: Singles
    """(classes, rows): the scores that the trees are to add to."""


def grow(
    examples: Examples, growth: Growth, seed: int, each_round: Callable[[], object]
) -> tuple[Forest, int]:
    """Return trees that are boosted on the examples, and their number of rounds.

    The trees have codes for thresholds. `each_round` is called after each round, to show progress.
    """
    codes, y, weights, scores = examples._replace(base=examples.base.copy())
    outputs = [1] if len(scores) == 2 else list(range(len(scores)))
    width, held_out = len(codes), np.flatnonzero(weights == 0)
    features = min(width, max(round(_X["ff"] * width), _X["fmin"]))
    rate = growth.rate * (1 if len(scores) == 2 else 1 - 1 / len(scores))
    shape = growth.sizes, growth.directions, growth.leaves, rate, growth.penalty
    rules = kernels.Rules(*shape, features, _X["node"], _X["row"])
    is_own = (y == np.arange(len(scores))[:, None]).view(np.uint8)
    chances, state = np.empty_like(scores), mix(seed)
    histograms = np.empty((growth.leaves, growth.sizes.sum()), np.int64)

    trees, best, least = [], 0, math.inf
    kernels.set_chances(scores, chances)
    for done in range(1, growth.rounds + 1):
        for k in outputs:
            tree = Forest.blank(2 * growth.leaves - 1, k)
            rows = codes, chances[k], is_own[k], weights
            tree.roots[1] = kernels.grow_tree(*rows, rules, state, histograms, tree.as_trees())
            kernels.add_coded_scores(tree.as_trees(), codes, scores, True)
            trees.append(tree)
        kernels.set_chances(scores, chances)
        each_round()
        # Rounded, so that a last bit seldom decides. With no rows held out, the last round wins.
        right = chances[y[held_out], held_out]
        loss = round(-np.log(right, dtype=float).mean(), 6) if len(right) else -done
        if loss < least:
            best, least = done, loss
        elif done > best * 1.1 + 3 / growth.rate:
            break
    return Forest.joined(trees[: best * len(outputs)]), best
