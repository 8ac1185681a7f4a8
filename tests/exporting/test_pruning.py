"""Pruning agrees with a naive recursive version, and keeps what the trees promised."""

import numpy as np
import pytest
from exporting.clinic import QUIET, assert_close, blank, exported, fitted, visits

from ovig.predictors.trees import Forest

pytestmark = QUIET


def random_forest(rng, trees=30):
    forests = []
    for _ in range(trees):
        forest, covers = Forest.blank(200, int(rng.integers(2))), [int(rng.integers(2, 300))]
        for at, cover in enumerate(covers):  # The list grows, so the nodes come level by level.
            forest.covers[at], forest.values[at] = cover, rng.normal()
            if cover > 1 and len(covers) < 60 and rng.random() < 0.8:
                forest.children[at], forest.features[at] = len(covers), rng.integers(3)
                forest.gaps_go_right[at] = rng.random() < 0.5
                covers += [left := int(rng.integers(1, cover)), cover - left]
        forest.roots[1] = len(covers)
        forests.append(forest)
    return Forest.joined(forests)


def nested(forest, root, at=0):
    """Return a leaf as (cover, score), and a split as (cover, question, left, right)."""
    node = root + at
    cover, value, left = float(forest.covers[node]), forest.values[node], forest.children[node]
    if not left:
        return cover, pytest.approx(value)
    question = forest.features[node], value, forest.gaps_go_right[node]
    return cover, question, nested(forest, root, left), nested(forest, root, left + 1)


def total_score(tree):
    return tree[0] * tree[1].expected if len(tree) == 2 else sum(map(total_score, tree[2:]))


def naively_pruned(tree, least):
    if len(tree) == 2:
        return tree
    kept = [naively_pruned(child, least) for child in tree[2:] if child[0] >= least]
    if len(kept) == 2:
        return kept[0][0] + kept[1][0], tree[1], *kept
    return kept[0] if kept else (tree[0], total_score(tree) / tree[0])


def with_plain_scores(tree):
    if len(tree) == 2:
        return tree[0], getattr(tree[1], "expected", tree[1])
    return *tree[:2], *map(with_plain_scores, tree[2:])


@pytest.mark.parametrize("least", [1, 2, 10, 40, 1000])
def test_pruning_agrees_with_a_recursive_version(least):
    forest = random_forest(np.random.default_rng(least))
    pruned = forest.pruned(least)
    pruned.check(3)
    assert pruned.outputs.tolist() == forest.outputs.tolist()
    for old, new in zip(forest.roots[:-1], pruned.roots[:-1], strict=True):
        assert with_plain_scores(naively_pruned(nested(forest, old), least)) == nested(pruned, new)
    assert (len(pruned.values) < len(forest.values)) == (least > 1)


@pytest.mark.parametrize("limit", [10, 60])
def test_a_monotonic_constraint_survives_pruning(limit):
    X, y = visits(600)
    model = blank("boosted", monotonic_cst={"age": 1, "dose": -1}).fit(X, y)
    export = exported(model, min_rows=limit)
    assert np.abs(export.predict_proba(X) - model.predict_proba(X)).max() > 1e-6
    for name, way, values in ("age", 1, np.arange(15, 100)), ("dose", -1, np.linspace(0, 10, 85)):
        rows = X.loc[np.repeat(range(60), 85)].assign(**{name: np.tile(values, 60)})
        steps = way * np.diff(export.predict_proba(rows)[:, 1].reshape(60, 85))
        assert steps.min() >= -1e-12
        assert name == "dose" or steps.max() > 0


@pytest.mark.parametrize("kind", ["boosted", "planned"])
def test_the_shapley_values_of_pruned_trees_add_up_to_the_log_odds(kind):
    X, export = visits(100, seed=3)[0], exported(fitted(kind), min_rows=50)
    X.loc[:9, "age"] = np.nan
    assert np.abs(export.predict_proba(X) - fitted(kind).predict_proba(X)).max() > 0.01
    why, logs = export.explain(X, of="yes"), export.predict_log_proba(X)
    assert_close(why.base + why.values.sum(axis=1), logs[:, 1] - logs[:, 0], 1e-6)
