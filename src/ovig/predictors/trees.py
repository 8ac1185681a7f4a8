"""Boosted trees as plain arrays: grown by LightGBM, but checked and walked without it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Flags, Floats, Ints, Singles, sum_by
from ovig.kernels.tree_shapley import add_contributions
from ovig.kernels.tree_walk import BOTH, LEFT, RIGHT, add_tree_scores
from ovig.predictors.stored import Storable, stored

_Ints32: TypeAlias = NDArray[np.int32]

# Shapley values are exact for paths of up to twice this many features, and within rounding beyond.
_MAX_POINTS = 16
# The gain that chance gives a split, as a multiple of the median gain.
_CHANCE_GAIN = 2
# A gap goes both ways in a column with fewer gaps to learn from than both this count and share.
_FEW_GAPS, _FEW_GAPS_SHARE = 20, 0.02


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
    gaps: NDArray[np.uint8] = stored("node", dtype=np.uint8, below=BOTH + 1)
    """Where a gap goes: `LEFT`, `RIGHT`, or `BOTH` in proportion to the children's covers."""
    covers: Singles = stored("node", dtype=np.float32)
    """How many stand-ins reached the node."""

    def _contents(self) -> tuple[Ints, _Ints32, _Ints32, Floats, NDArray[np.uint8], Singles]:
        """Return the arrays after `roots`, in the order in which the kernels take them."""
        return self.outputs, self.features, self.children, self.values, self.gaps, self.covers

    def scores(self, features: Floats, classes: int) -> Floats:
        """Return the sums of the leaves that the rows of `features` reach, as (rows, classes)."""
        scores = np.zeros((len(features), classes))
        add_tree_scores(self.roots, *self._contents(), features, scores)
        return scores

    @classmethod
    def mean(cls, forests: Sequence["Forest"]) -> "Forest":
        """Return the forest whose scores are the mean of these forests' scores."""
        roots = np.cumsum([0, *(size for forest in forests for size in np.diff(forest.roots))])
        joined = cls(roots, *map(np.concatenate, zip(*map(cls._contents, forests), strict=True)))
        joined.values[joined.children == 0] /= len(forests)
        return joined

    def contributions(self, features: Floats, classes: int) -> Floats:
        """Return the Shapley values of `scores`, as LightGBM's `pred_contrib` gives them.

        The shape is (rows, classes, features + 1), where the last feature holds the mean score.
        """
        out = np.zeros((classes, features.shape[1] + 1, len(features)))
        columns = np.ascontiguousarray(features.T)
        add_contributions(self.roots, *self._contents(), columns, _quadrature_rules(), out)
        return out.transpose(2, 0, 1)

    def gains(self, features: int) -> Floats:
        """Return, for each feature, the variance of the scores that its splits bring about.

        `features` is the number of features. The gain that chance would give is taken off each
        split.
        """
        inner, _, left = self._splits()
        a, b = self.covers[left].astype(float), self.covers[left + 1].astype(float)
        means, before = np.where(self.children, 0, self.values), np.zeros(0)
        while not np.array_equal(means, before):  # Each round settles one more level of nodes.
            before = means.copy()
            means[inner] = (a * means[left] + b * means[left + 1]) / (a + b)
        gain = a * b / (a + b) * (means[left] - means[left + 1]) ** 2
        # Most splits of a late tree fit noise, and would credit any column of many values.
        gain = np.maximum(gain - _CHANCE_GAIN * np.median(gain), 0) if len(gain) else gain
        return sum_by(self.features[inner], gain, features)

    def _splits(self) -> tuple[Ints, Ints, Ints]:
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
        inner, tree, left = self._splits()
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


class Growth(NamedTuple):
    """How much a forest is to grow: its most rounds, its trees' leaves, and its learning rate."""

    rounds: int
    leaves: int
    rate: float


def has_few_gaps(gaps: Flags) -> Flags:
    """Return whether each column of `gaps`, (rows, columns), has too few to learn from."""
    few: Flags = gaps.sum(axis=0) < min(_FEW_GAPS, _FEW_GAPS_SHARE * len(gaps))
    return few


def grow(
    features: Floats,
    y: Ints,
    growth: Growth,
    seed: int,
    held_out: Flags | None = None,
    each_round: Callable[[], object] = lambda: None,
) -> tuple[Forest, int]:
    """Fit LightGBM to the classes `y`, and return the trees and their number of rounds.

    `features` is (rows, features). Rows that are `held_out` are not learned, but decide when to
    stop. `each_round` is called after each round, to show progress.
    """
    import lightgbm

    classes, width = int(y.max()) + 1, features.shape[1]
    settings: dict[str, Any] = {
        "objective": "binary" if classes == 2 else "multiclass",
        "num_class": 1 if classes == 2 else classes,
        "num_leaves": growth.leaves,
        "learning_rate": growth.rate,
        "min_data_in_leaf": int(np.clip(math.sqrt(len(y)) / 5, 1, 20)),
        "min_data_in_bin": 1,
        "bin_construct_sample_cnt": 50_000,
        "lambda_l2": 1.0,
        # Newton's step for a rare class can be huge.
        "max_delta_step": 2.0,
        "feature_fraction": min(1.0, max(0.6, 7 / width)),
        "feature_fraction_bynode": 0.8,
        "seed": seed,
        # Forests grow side by side instead, so that the number of threads cannot change them.
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    # LightGBM takes anything under 1e-35 for zero, so tiny features are raised by a power of two.
    sizes = np.maximum(np.fmax.reduce(features, initial=0), -np.fmin.reduce(features, initial=0))
    powers = np.frexp(sizes)[1]
    powers[powers > -64] = 0
    both_ways = has_few_gaps(np.isnan(features))
    features = np.ldexp(features, -powers) if powers.any() else features
    rows = lightgbm.Dataset(features, y, params=settings).construct()
    del features  # LightGBM's bins take only an eighth of this memory.
    if held_out is None or not held_out.any():
        booster, checked = lightgbm.Booster(settings, rows), False
    else:
        learned, unseen = (rows.subset(np.flatnonzero(f).tolist()) for f in (~held_out, held_out))
        booster, checked = lightgbm.Booster(settings, learned), True
        booster.add_valid(unseen, "held out")
    best, least = 1, math.inf
    for done in range(1, growth.rounds + 1):
        booster.update()
        each_round()
        # Rounded, so that a last bit seldom decides. With no rows held out, the last round wins.
        loss = round(booster.eval_valid()[0][2], 6) if checked else -done
        if loss < least:
            best, least = done, loss
        elif done > best * 1.1 + 1.5 / growth.rate:
            break
    text = booster.model_to_string(num_iteration=best)
    forest = read_lightgbm(text, classes, both_ways)
    np.ldexp(forest.values, powers[forest.features], out=forest.values, where=forest.children > 0)
    return forest, best


def read_lightgbm(text: str, classes: int, both_ways: Flags) -> Forest:
    """Read the trees of a LightGBM model from its text.

    In the features that are flagged in `both_ways`, a gap goes down both branches of a split.
    """
    lines: dict[str, list[str]] = {}
    for line in text[: text.index("end of trees")].splitlines():
        name, _, numbers = line.partition("=")
        lines.setdefault(name, []).append(numbers)

    def field(name: str, kind: type = np.int64) -> NDArray[Any]:
        """Return the numbers on every tree's line of this name, joined."""
        return np.fromstring(" ".join(filter(None, lines[name])), kind, sep=" ")

    leaves = field("num_leaves")
    trees, roots = np.arange(len(leaves)), np.append(0, (2 * leaves - 1).cumsum())
    first_leaf, owner = leaves.cumsum() - leaves, np.repeat(trees, leaves - 1)
    first_split = (first_leaf - trees)[owner]
    # The children of a tree's split number s are its nodes 2s + 1 and 2s + 2.
    left = 2 * (np.arange(len(owner)) - first_split) + 1
    split_at, leaf_at = roots[owner], np.repeat(roots[:-1], leaves)
    for side, name in enumerate(("left_child", "right_child")):
        child, node = field(name), roots[owner] + left + side
        split_at[(first_split + child)[child >= 0]] = node[child >= 0]
        leaf_at[(first_leaf[owner] + ~child)[child < 0]] = node[child < 0]

    outputs = np.ones_like(trees) if classes == 2 else trees % classes
    node_types = np.int32, np.int32, np.float64, np.uint8, np.float32
    forest = Forest(roots, outputs, *(np.zeros(roots[-1], kind) for kind in node_types))
    forest.features[split_at] = splits = field("split_feature")
    forest.children[split_at] = left
    forest.values[split_at] = np.clip(field("threshold", np.float64), -1e300, 1e300)
    forest.values[leaf_at] = field("leaf_value", np.float64)
    learned = np.where(field("decision_type") & 2, LEFT, RIGHT)
    forest.gaps[split_at] = np.where(both_ways[splits], BOTH, learned)
    forest.covers[split_at], forest.covers[leaf_at] = field("internal_count"), field("leaf_count")
    np.maximum(forest.covers, 1, out=forest.covers)
    return forest
