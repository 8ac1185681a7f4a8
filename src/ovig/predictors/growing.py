"""Growing one forest with LightGBM, and reading its trees into plain arrays."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Flags, Floats, Ints
from ovig.predictors.trees import Forest

_X = {}


class Growth(NamedTuple):
    """How a forest is to grow."""

    rounds: int
    leaves: int
    rate: float
    penalty: float
    """The L2 penalty on the leaves' scores."""
    directions: Ints
    """For each feature, 1 if the score may only rise with it, -1 if only fall, and else 0."""


class Examples(NamedTuple):
    """The rows that a forest is grown on."""

    features: Floats
    y: Ints
    """Each row's class. They count from 0, and each has a row."""
    weights: Floats | None = None
    held_out: Flags | None = None
    """Rows that are not learned, but decide when to stop."""
    base: Floats | None = None
    """(rows, classes): the scores that the trees are to add to. By default they start afresh."""


def grow(
    examples: Examples, growth: Growth, seed: int, each_round: Callable[[], object]
) -> tuple[Forest, int]:
    """Fit LightGBM to the examples, and return the trees and their number of rounds.

    `each_round` is called after each round, to show progress.
    """
    import lightgbm

    features, y, weights, held_out, base = examples
    classes, settings = int(y.max()) + 1, _settings(examples, growth, seed)
    # LightGBM takes anything under 1e-35 for zero, so tiny features are raised by a power of two.
    sizes = np.maximum(np.fmax.reduce(features, initial=0), -np.fmin.reduce(features, initial=0))
    powers = np.frexp(sizes)[1]
    powers[powers > -64] = 0
    features = np.ldexp(features, -powers) if powers.any() else features
    if base is not None and classes == 2:
        base = base[:, 1] - base[:, 0]
    rows = lightgbm.Dataset(features, y, weight=weights, init_score=base, params=settings)
    rows.construct()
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
    forest = read_lightgbm(booster.model_to_string(num_iteration=best), classes)
    np.ldexp(forest.values, powers[forest.features], out=forest.values, where=forest.children > 0)
    return forest, best


def _settings(examples: Examples, growth: Growth, seed: int) -> dict[str, Any]:
    """Return LightGBM's parameters for one forest."""
    (rows, width), classes = examples.features.shape, int(examples.y.max()) + 1
    settings = {
        "objective": "binary" if classes == 2 else "multiclass",
        "num_class": 1 if classes == 2 else classes,
        "num_leaves": growth.leaves,
        "learning_rate": growth.rate,
        "min_data_in_leaf": int(np.clip(math.sqrt(rows) / 10, 1, 20)),
        "min_data_in_bin": 1,
        "max_bin": int(np.clip(math.sqrt(rows), 63, 255)),
        "bin_construct_sample_cnt": 20_000,
        "lambda_l2": growth.penalty,
        # Newton's step for a rare class can be huge.
        "max_delta_step": 2.0,
        "feature_fraction": min(1.0, max(0.4, 10 / width)),
        "feature_fraction_bynode": 0.8,
        "seed": seed,
        # Forests grow side by side instead, so that the number of threads cannot change them.
        "num_threads": 1,
        "deterministic": True,
        "force_row_wise": True,
        "verbosity": -1,
    }
    if growth.directions.any():
        settings["monotone_constraints"] = growth.directions.tolist()
    return settings | _X


def read_lightgbm(text: str, classes: int) -> Forest:
    """Read the trees of a LightGBM model from its text."""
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
    forest = Forest.blank(2 * leaves - 1, outputs)
    forest.features[split_at] = field("split_feature")
    forest.children[split_at] = left
    forest.values[split_at] = np.clip(field("threshold", np.float64), -1e300, 1e300)
    forest.values[leaf_at] = field("leaf_value", np.float64)
    forest.gaps_go_right[split_at] = field("decision_type") & 2 == 0
    forest.covers[split_at], forest.covers[leaf_at] = field("internal_count"), field("leaf_count")
    np.maximum(forest.covers, 1, out=forest.covers)
    return forest
