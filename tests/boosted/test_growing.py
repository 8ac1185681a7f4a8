"""The compiled steps of boosting, against plain NumPy."""

import numpy as np
import pytest
from scipy.special import softmax

from ovig.hashing import mix
from ovig.kernels import tree_growth as kernels
from ovig.predictors.growing import Coder, Examples, Growth, grow
from ovig.predictors.trees import Forest


def features(seed, rows=500):
    rng = np.random.default_rng(seed)
    values = np.array([*rng.normal(size=(3, rows)), *rng.integers(4, size=(2, rows))])
    values[[0, 3]] = np.where(rng.random((2, rows)) < 0.2, np.nan, values[[0, 3]])
    return values, (np.nan_to_num(values[seed % 5], nan=seed - 2) > rng.normal(size=rows)) * 1


def test_the_chances_are_the_softmax():
    scores = np.random.default_rng(0).normal(0, 4, (5, 300)).astype(np.float32)
    chances = np.empty_like(scores)
    kernels.set_chances(scores, chances)
    np.testing.assert_allclose(chances, softmax(scores, axis=0), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_a_split_is_the_best_that_a_search_of_them_all_finds(seed):
    values, y = features(seed)
    coder, stump, penalty = Coder(values), Forest.blank(3, 1), 2.0
    codes, sizes = coder.codes(values), coder.sizes
    # At even chances all the gradients have one size, so no row is passed over.
    rows = np.full(500, 0.5, np.float32), y.astype(np.uint8), np.ones(500, np.float32)
    rules = kernels.Rules(sizes, np.zeros(5, np.int64), 2, 1.0, penalty, 1.0)
    scratch = np.empty((2, sizes.sum()), np.int64)
    kernels.grow_tree(codes, np.arange(5), *rows, rules, mix(seed), scratch, stump.as_trees())

    def leaves(f, code, gaps_go_right):
        right = np.where(codes[f] == 0, gaps_go_right, codes[f] > code)
        sums = np.array([[(0.5 - y[side]).sum(), side.sum() / 4] for side in (~right, right)])
        scores = -sums[:, 0] / (sums[:, 1] + penalty)
        return -(scores @ sums[:, 0]), scores

    splits = [(f, code, way) for f in range(5) for code in range(sizes[f]) for way in (False, True)]
    gain, scores = leaves(stump.features[0], stump.values[0], stump.gaps_go_right[0])
    assert gain == pytest.approx(max(leaves(*split)[0] for split in splits), rel=1e-5)
    np.testing.assert_allclose(stump.values[1:], scores, rtol=1e-4)


def test_trees_answer_alike_from_codes_and_from_features_and_know_their_covers():
    values, y = features(0)
    coder, base = Coder(values), np.zeros((2, 500), np.float32)
    growth = Growth(20, 12, 0.2, 1.0, coder.sizes, np.zeros(5, np.int64), [])
    coded, _ = grow(
        Examples(coder.codes(values), y, np.ones(500, np.float32), base), growth, mix(0)
    )
    assert (coded.covers[coded.roots[:-1]] == 500).all()
    coded = Forest.joined([coded, coded.only_for_gaps(1)])
    forest, others = coder.with_thresholds(coded), features(1)[0]
    forest.check(5)
    others[1, ::3] = np.nan
    kernels.add_coded_scores(coded.as_trees(), coder.codes(others), base, False)
    np.testing.assert_allclose(forest.scores(others.T.copy(), 2), base.T, atol=1e-5)
