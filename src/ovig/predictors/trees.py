"""Decision trees as plain arrays, which are checked, walked and explained."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Flags, Floats, Ints, Singles, sum_by
from ovig.kernels.tree_pruning import prune_trees
from ovig.kernels.tree_shapley import add_contributions
from ovig.kernels.tree_walk import Trees, add_tree_scores
from ovig.predictors.stored import Storable, stored

_Ints32: TypeAlias = NDArray[np.int32]

# Shapley values are exact for paths of up to twice this many features, and within rounding beyond.
_MAX_POINTS = 16
# The gain that chance gives a split, as a multiple of the median gain.
_CHANCE_GAIN = 2
# The share of a column's cells that are taken to be gaps, where none were learned.
_UNFORESEEN_SHARE = 1e-7


@dataclass(eq=False)
class Forest(Storable):
    """Trees, with all their nodes in one set of arrays.

    Tree t has the nodes `roots[t]:roots[t + 1]`, and adds to the score of the class `outputs[t]`.
    The other arrays have an entry for each node. Model files hold these arrays, so their names and
    order must not change. Whatever loads a forest must have the axis "output", and call `check`.
    """

    roots: Ints = stored("root", dtype=np.int64)
    outputs: Ints = stored(lambda lengths: lengths["root"] - 1, dtype=np.int64, below="output")
    features: _Ints32 = stored("node", dtype=np.int32)
    """The feature that the node splits on."""
    children: _Ints32 = stored("node", dtype=np.int32)
    """The left child, counted from the tree's root, or 0 for a leaf. The right one follows it."""
    values: Floats = stored("node")
    """A leaf's score, or the greatest value that goes left."""
    gaps_go_right: Flags = stored("node", dtype=bool)
    covers: Singles = stored("node", dtype=np.float32)
    """How many stand-ins reached the node. It is below 1 behind a split that only gaps pass."""

    @classmethod
    def blank(cls, nodes: int, *outputs: int) -> "Forest":
        """Return a forest with room for so many `nodes`, and an empty tree for each output."""
        kinds = np.int32, np.int32, np.float64, np.bool_, np.float32
        arrays: list[Any] = [np.zeros(nodes, kind) for kind in kinds]
        return cls(np.zeros(len(outputs) + 1, np.int64), np.array(outputs, np.int64), *arrays)

    def as_trees(self) -> Trees:
        """Return the arrays as the kernels take them."""
        splits = self.features, self.children, self.values, self.gaps_go_right
        return Trees(self.roots, self.outputs, *splits, self.covers)

    def scores(self, features: Floats, classes: int) -> Floats:
        """Return the sums of the leaves that the rows of `features` reach, as (rows, classes)."""
        scores = np.zeros((len(features), classes))
        add_tree_scores(self.as_trees(), features, scores)
        return scores

    @classmethod
    def joined(cls, forests: Sequence["Forest"], weight: float = 1) -> "Forest":
        """Return the forest whose scores are the sum of these forests' scores, times `weight`."""
        roots, outputs, *by_node = zip(*map(cls.as_trees, forests), strict=True)
        ends = [own[-1] for own in roots]
        nodes = ([own[:end] for own, end in zip(each, ends, strict=True)] for each in by_node)
        sizes = np.concatenate([own[1:] - own[:-1] for own in roots])
        whole = cls(np.append(0, sizes.cumsum()), *map(np.concatenate, (outputs, *nodes)))
        whole.values[whole.children == 0] *= weight
        return whole

    def only_for_gaps(self, feature: int) -> "Forest":
        """Return trees that answer as these do if the feature is a gap, and otherwise add nothing.

        Each gets a new root, which sends a gap left to the old root, and anything else right to a
        leaf of 0. The trees must have codes for thresholds, as `growing.py` makes them.
        """
        count, firsts = len(self.outputs), self.roots[:-1]
        places = np.column_stack([firsts, firsts + 1]).ravel()

        def with_new_nodes(old: NDArray[Any], root: float, leaf: float) -> NDArray[Any]:
            return np.insert(old, places, np.tile([root, leaf], count))

        whole = float(self.covers.max())
        return Forest(
            self.roots + 2 * np.arange(count + 1),
            self.outputs,
            with_new_nodes(self.features, feature, 0),
            with_new_nodes(self.children + 2 * (self.children > 0).astype(np.int32), 1, 0),
            with_new_nodes(self.values, 0, 0),
            with_new_nodes(self.gaps_go_right, False, False),
            with_new_nodes(self.covers * np.float32(_UNFORESEEN_SHARE), whole, whole),
        )

    def only(self, trees: Flags) -> "Forest":
        """Return the forest of the flagged trees."""
        sizes = np.diff(self.roots)
        nodes: list[Any] = [array[np.repeat(trees, sizes)] for array in self.as_trees()[2:]]
        return Forest(np.append(0, sizes[trees].cumsum()), self.outputs[trees], *nodes)

    def thresholds(self, features: Flags) -> Floats:
        """Return the distinct values with which any of the flagged features is compared, rising."""
        return np.unique(self.values[(self.children > 0) & features[self.features]])

    def pruned(self, least: float) -> "Forest":
        """Return the forest without the nodes that fewer than `least` stand-ins reached."""
        covers = self.covers.astype(np.float64)
        rows = np.rint(np.where(covers < 1, covers / _UNFORESEEN_SHARE, covers))
        out = Forest.blank(len(rows), *self.outputs.tolist())
        prune_trees(self.as_trees(), rows, least, out.as_trees())
        return Forest.joined([out])  # That drops the room which was not needed.

    def spread_gaps(self, features: Flags) -> None:
        """Send a gap in the flagged `features` each way as often as the stand-ins went that way.

        That suits a feature which had no gaps to learn from. One tree can send a gap only one way,
        but over many trees the sum is close to the mean of both ways. The trees change in place.
        """
        inner, tree, left = self.splits()
        right_share = self.covers[left + 1] / (self.covers[left] + self.covers[left + 1])
        # Similar splits take turns, by a sequence that fills the interval from 0 to 1 evenly.
        order = np.lexsort((self.values[inner], self.features[inner], self.outputs[tree]))
        turns = np.empty(len(inner))
        turns[order] = np.arange(len(inner)) * (5**0.5 - 1) / 2 % 1
        is_spread = features[self.features[inner]]
        self.gaps_go_right[inner[is_spread]] = (turns < right_share)[is_spread]

    def contributions(self, features: Floats, classes: int) -> Floats:
        """Return the Shapley values of `scores`, as LightGBM's `pred_contrib` gives them.

        The shape is (rows, classes, features + 1), where the last feature holds the mean score.
        """
        out = np.zeros((classes, features.shape[1] + 1, len(features)))
        columns = np.ascontiguousarray(features.T)
        add_contributions(self.as_trees(), columns, _quadrature_rules(), out)
        return out.transpose(2, 0, 1)

    def gains(self, features: int) -> Floats:
        """Return, for each feature, the variance of the scores that its splits bring about.

        `features` is the number of features. The gain that chance would give is taken off each
        split.
        """
        inner, _, left = self.splits()
        a, b = self.covers[left].astype(float), self.covers[left + 1].astype(float)
        means, before = np.where(self.children, 0, self.values), np.zeros(0)
        while not np.array_equal(means, before):  # Each round settles one more level of nodes.
            before = means.copy()
            means[inner] = (a * means[left] + b * means[left + 1]) / (a + b)
        gain = a * b / (a + b) * (means[left] - means[left + 1]) ** 2
        # Most splits of a late tree fit noise, and would credit any column of many values.
        learned = gain[np.minimum(a, b) >= 1]
        gain = np.maximum(gain - _CHANCE_GAIN * np.median(learned), 0) if len(learned) else gain
        return sum_by(self.features[inner], gain, features)

    def splits(self) -> tuple[Ints, Ints, Ints]:
        """Return the nodes that are not leaves, the tree of each, and its left child."""
        inner = np.flatnonzero(self.children)
        tree = np.searchsorted(self.roots, inner, "right") - 1
        return inner, tree, self.roots[tree] + self.children[inner]

    def check(self, features: int) -> None:
        """Raise `ValueError` if arrays that fit their declarations could lead a walk astray.

        `features` is the number of features that the trees may split on.
        """
        roots = self.roots
        if roots[0] != 0 or roots[-1] != len(self.values) or (roots[1:] <= roots[:-1]).any():
            raise ValueError("the trees' roots do not fit their nodes")
        inner, tree, left = self.splits()
        sound = (
            ((self.features >= 0) & (self.features < features)).all()
            and ((self.covers > 0) & (self.covers < 1e30)).all()
            and (np.abs(self.values[self.children == 0]) < 1e30).all()
            # Children follow their parent and have only that one, so every walk is short.
            and ((left > inner) & (left + 1 < roots[tree + 1])).all()
            and np.bincount(np.append(left, left + 1)).max(initial=0) <= 1
        )
        if not sound:
            raise ValueError("a tree's nodes do not fit together")


@cache
def _quadrature_rules() -> Floats:
    """Return Gauss-Legendre rules on [0, 1]: entry n has the points and weights of n points."""
    rules = np.zeros((_MAX_POINTS + 1, 2, _MAX_POINTS))
    for count in range(1, _MAX_POINTS + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules[count, :, :count] = (points + 1) / 2, weights / 2
    return rules
