"""Priors, costs, abstaining and top-k, against Bayes' rule done by hand."""

import numpy as np
import pytest
from samples import estimator, table

from ovig import SettingError

X, y = table("gaussian", seed=0, rows=200)


@pytest.fixture(params=["lossless", "gaussian"])
def model(request):
    return estimator(request.param).fit(X, y)


@pytest.mark.parametrize(
    ("priors", "shares"),
    [("balanced", [1, 1, 1, 1]), ({"dog": 7, "ant": 1, "bee": 0, "cat": 2}, [1, 0, 2, 7])],
)
def test_priors_replace_the_shares_learned(model, priors, shares):
    odds = model.predict_proba(X) / model.class_count_ * shares
    got = model.set_params(priors=priors).predict_proba(X)
    np.testing.assert_allclose(got, odds / odds.sum(axis=1, keepdims=True), atol=1e-12)


def test_costs_pick_the_answer_of_least_expected_cost(model):
    plain, costs = model.predict(X), 1 - np.eye(4)
    costs[3, 0] = costs[3, 1] = 30
    wanted = model.classes_[(model.predict_proba(X) @ costs).argmin(axis=1)]
    assert (wanted != plain).any()
    for given in (costs, {"dog": {"ant": 30, "bee": 30}}):
        np.testing.assert_array_equal(model.set_params(costs=given).predict(X), wanted)


def test_abstaining_and_top_k(model):
    probabilities, plain = model.predict_proba(X), model.predict(X)
    best = np.argsort(-probabilities)[:, :2]
    np.testing.assert_array_equal(model.predict_top_k(X, 2), model.classes_[best])
    bar = float(np.median(probabilities.max(axis=1)))
    wanted = np.where(probabilities.max(axis=1) < bar, None, plain)
    np.testing.assert_array_equal(model.set_params(abstain=bar).predict(X), wanted)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"priors": {"ant": 1}}, "add 'bee', 'cat', 'dog'"),
        ({"priors": [1, 1, 1, -1]}, "negative"),
        ({"costs": {"fox": {"ant": 2}}}, "class 'fox'"),
        ({"costs": [[0, 1], [1, 0]]}, "shape"),
        ({"abstain": 50}, "probability"),
    ],
)
def test_a_bad_decision_is_named(settings, words):
    with pytest.raises(SettingError, match=words):
        estimator("gaussian", **settings).fit(X, y).predict(X)
