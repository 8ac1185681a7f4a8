import pickle

import numpy as np
import pytest
from scipy import stats

import ovig
from ovig.baselines import OBHT
from ovig.paper.baselines.obht import poisson_block

tree = pytest.importorskip("river.tree")


@pytest.fixture(scope="module")
def rings():
    X = np.random.default_rng(0).normal(size=(1200, 2))
    y = np.digitize(np.hypot(*X.T), [0.8, 1.5])
    # The trees number the classes as they arrive, so have them arrive in order.
    first = np.unique(y, return_index=True)[1]
    return np.r_[X[first], X], np.r_[y[first], y]


def test_it_sums_rivers_trees_under_poisson_weights(rings):
    X, y = rings
    rows = [{"x1": a, "x2": b} for a, b in X.tolist()]
    draws = np.concatenate([poisson_block(5, 3, block) for block in range(5)])[: len(y)]
    votes = np.zeros((50, 3))
    for times in draws.T.tolist():
        member = tree.HoeffdingTreeClassifier()
        for row, label, weight in zip(rows, y.tolist(), times, strict=True):
            if weight:
                member.learn_one(row, label, w=weight)
        votes += [[member.predict_proba_one(row)[k] for k in range(3)] for row in rows[:50]]
    assert OBHT(trees=3, seed=5).fit(X, y).predict_proba(X[:50]) == pytest.approx(votes / 3)


def test_the_weights_are_poisson_with_mean_one():
    draws = np.ravel([poisson_block(0, 10, block) for block in range(20)])
    shares = np.bincount(draws)[:5] / len(draws)
    assert shares == pytest.approx(stats.poisson.pmf(range(5), 1), abs=0.007)


def test_a_pickle_goes_on_as_if_never_stopped(rings):
    X, y = rings
    resumed = pickle.loads(pickle.dumps(OBHT(trees=2).fit(X[:500], y[:500])))
    resumed.partial_fit(X[500:], y[500:])
    assert resumed.predict_proba(X) == pytest.approx(OBHT(trees=2).fit(X, y).predict_proba(X))


def test_it_says_why_it_has_no_model_file(rings, tmp_path):
    with pytest.raises(ovig.ModelFileError, match="pickle the estimator"):
        OBHT(trees=1).fit(*rings).save(tmp_path / "trees.ovig")
    assert not (tmp_path / "trees.ovig").exists()
