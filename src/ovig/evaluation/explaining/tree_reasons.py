"""What explanations and importances need to know of the model `boosted`, and of no other."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints, sum_by
from ovig.kernels.tree_shapley import add_contributions
from ovig.predictors.boosted_trees import BoostedTrees
from ovig.predictors.trees import Forest
from ovig.sums.grid import keys_of
from ovig.tables.table import Table

# Exact for paths of up to twice as many features, and within rounding beyond.
_MOST_POINTS = 16
# The gain that chance gives a split, in median gains.
_NOISE = 2


def trees_in(predictor: Any) -> BoostedTrees | None:
    """The trees of a predictor that has some."""
    trees = getattr(getattr(predictor, "heads", None), "trees", None)
    return trees if trees is not None and trees.features is not None else None


class _Substitute(NamedTuple):
    classes: Ints
    rows: float
    scores: Callable[[Table], Floats]


def with_tree_scores(predictor: Any, scores: Callable[[Table], Floats]) -> Any:
    """The same predictor, in which this function answers for the trees."""
    twin, trees = copy.copy(predictor), predictor.heads.trees
    twin.heads = twin.heads._replace(trees=_Substitute(trees.classes, trees.rows, scores))
    return twin


@cache
def _rules() -> Floats:
    """Gauss and Legendre's, for each number of points."""
    rules = np.zeros((_MOST_POINTS + 1, 2, _MOST_POINTS))
    for count in range(1, _MOST_POINTS + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules[count, :, :count] = (points + 1) / 2, weights / 2
    return rules


def forest_contributions(forest: Forest, features: Floats, classes: int) -> Floats:
    """(rows, classes, features + 1), as LightGBM's `pred_contrib` has them."""
    out = np.zeros((classes, features.shape[1] + 1, len(features)))
    add_contributions(*forest, np.ascontiguousarray(features.T), _rules(), out)
    return out.transpose(2, 0, 1)


def _to_columns(trees: BoostedTrees) -> Floats:
    """(features, columns). A difference of two columns is half of each."""
    assert trees.features is not None
    columns = np.eye(len(trees.order))[trees.order]
    return (columns[trees.features.first] + columns[trees.features.second]) / 2


def contributions(trees: BoostedTrees, table: Table) -> Floats:
    """(rows, columns + 1, classes), which add up to `trees.scores`. The last is their base."""
    assert trees.features is not None
    features = trees.features.of_keys(keys_of(table, trees.order))
    each = trees.blended(features, forest_contributions)
    out = np.zeros((len(table), len(trees.base), len(trees.order) + 1))
    out[:, trees.classes] = np.dstack([each[..., :-1] @ _to_columns(trees), each[..., -1]])
    out[..., -1] += trees.base
    return out.swapaxes(1, 2)


def gains(trees: BoostedTrees) -> Floats:
    """For each column, the variance of the main forest's scores that its splits bring about."""
    forest, columns = trees.forests[0], _to_columns(trees)
    inner = np.flatnonzero(forest.children)
    left = forest.roots[np.searchsorted(forest.roots, inner, "right") - 1] + forest.children[inner]
    a, b = forest.covers[left].astype(float), forest.covers[left + 1].astype(float)
    means, before = np.where(forest.children, 0, forest.values), np.zeros(0)
    while not np.array_equal(means, before):  # Each round settles one more level from the leaves.
        before = means.copy()
        means[inner] = (a * means[left] + b * means[left + 1]) / (a + b)
    gain = a * b / (a + b) * (means[left] - means[left + 1]) ** 2
    # Most splits of a late tree fit noise, and would credit any column of many values.
    gain = np.maximum(gain - _NOISE * np.median(gain), 0) if len(gain) else gain
    return sum_by(forest.features[inner], gain, len(columns)) @ columns
