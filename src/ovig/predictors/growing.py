"""Growing one forest by gradient boosting.

LightGBM could do this, but a solve grows many small forests, and took three times as long with it.
Here the features are coded once for them all, and the trees are the same on every machine.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovig.arrays import Bytes, Floats, Ints, Keys, Singles
from ovig.kernels import tree_growth as kernels
from ovig.kernels.random_bits import permutation
from ovig.predictors.trees import Forest

# A tree may use this share of the features, but at least this many, and a node this share of those.
_FEATURE_SHARE, _LEAST_FEATURES, _NODE_SHARE = 0.4, 10, 0.6
# A tree of more leaves than this would run out of good splits, so it may use a larger share.
_MANY_LEAVES, _LARGER_SHARE = 31, 0.65
# A *focus* is a set of features that interact. One round in `_FOCUS_EVERY` uses only such a set,
# with trees of at least `_FOCUS_LEAVES` leaves.
_FOCUS_EVERY, _FOCUS_LEAVES = 3, 16
# A feature has as many bins as the square root of the number of rows, or an equal share of
# `_ALL_BINS` if that is more. The result is kept within the bounds `_BINS`.
_BINS, _ALL_BINS = (63, 254), 1000
# The held-out loss is noisy, and its lowest point is often too late. So each unit of depth, which
# is rounds times the learning rate, must lower it by this many times its rough standard error.
_TOLL = 0.06
# Growth stops once this much depth, and a tenth of the depth so far, has brought no gain.
_PATIENCE = 3


class Coder:
    """Turns features into the codes that trees are grown on, and the trees' codes into thresholds.

    The codes are cut so that each has about as many of the given `features`, (features, rows).
    """

    def __init__(self, features: Floats) -> None:
        most = int(np.clip(max(math.sqrt(features.shape[1]), _ALL_BINS / len(features)), *_BINS))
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
    focuses: list[Ints]
    """Sets of features that some trees are to use alone, since they interact."""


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
    examples: Examples, growth: Growth, key: Keys, each_round: Callable[[], object] = lambda: None
) -> tuple[Forest, int]:
    """Return trees that are boosted on the examples, and their number of rounds.

    The trees have codes for thresholds. `key` seeds the random choices of rows and features, and
    `each_round` is called after each round, to show progress.
    """
    codes, y, weights, scores = examples._replace(base=examples.base.copy())
    outputs = [1] if len(scores) == 2 else list(range(len(scores)))
    width, held_out = len(codes), np.flatnonzero(weights == 0)
    share = _LARGER_SHARE if growth.leaves > _MANY_LEAVES else _FEATURE_SHARE
    features = min(width, max(round(share * width), _LEAST_FEATURES))
    # Each class's tree steps as if the others stood still, so together they would overshoot.
    rate = growth.rate * (1 if len(scores) == 2 else 1 - 1 / len(scores))
    usual = kernels.Rules(
        growth.sizes, growth.directions, growth.leaves, rate, growth.penalty, _NODE_SHARE
    )
    focused = usual._replace(leaves=max(growth.leaves, _FOCUS_LEAVES), node_share=1.0)
    is_own = (y == np.arange(len(scores))[:, None]).view(np.uint8)
    chances, state = np.empty_like(scores), key.copy()
    histograms = np.empty((focused.leaves, growth.sizes.sum()), np.int64)

    trees, best, least = [], 0, math.inf
    kernels.set_chances(scores, chances)
    for done in range(1, growth.rounds + 1):
        turn, rest = divmod(done - 1, _FOCUS_EVERY)
        focus = growth.focuses[turn % len(growth.focuses)] if growth.focuses and not rest else None
        for k in outputs:
            rules = usual if focus is None else focused
            chosen = permutation(width, state)[:features] if focus is None else focus
            tree, rows = Forest.blank(2 * rules.leaves - 1, k), (chances[k], is_own[k], weights)
            tree.roots[1] = kernels.grow_tree(
                codes, chosen, *rows, rules, state, histograms, tree.as_trees()
            )
            kernels.add_coded_scores(tree.as_trees(), codes, scores, True)
            trees.append(tree)
        kernels.set_chances(scores, chances)
        each_round()
        loss = float(-done)  # With no rows held out, the last round wins.
        if len(held_out):
            # Rounded, so that a last bit seldom decides.
            loss = round(-np.log(chances[y[held_out], held_out], dtype=float).mean(), 6)
            loss += _TOLL * done * growth.rate * math.sqrt(loss / len(held_out))
        if loss < least:
            best, least = done, loss
        elif done > best * 1.1 + _PATIENCE / growth.rate:
            break
    return Forest.joined(trees[: best * len(outputs)]), best
