"""A gap or a column that a model has hardly met costs what the column is worth, and no more."""

import numpy as np
import pandas as pd
import pytest
from samples import MIXED, estimator
from sklearn.metrics import roc_auc_score

LEARNED = 1500


@pytest.fixture(scope="module")
def loans():
    """No gaps, and numbers far from zero: one nearly repeats another, and one is mostly 0."""
    rng, rows = np.random.default_rng(0), LEARNED + 4000
    age, rate, owner = *rng.normal(size=(2, rows)), rng.random(rows) < 0.4
    debt = rng.lognormal(8, 0.5, rows) * (rng.random(rows) < 0.2)
    X = pd.DataFrame(
        {
            "age": 45 + 10 * age,
            "rate": 5000 + 70 * rate,
            "index": 93 + rate + rng.normal(0, 0.1, rows),
            "debt": debt,
            "home": np.where(owner, "owned", "rented"),
            "branch": rng.choice([*"abc"], rows),
        }
    )
    return X, 1.5 * rate - age + 2 * (debt > 0) - 2 * owner + rng.logistic(size=rows) > 0


def fitted(name, X, y):
    return estimator(name).fit(X[:LEARNED], y[:LEARNED])


@pytest.mark.parametrize("name", MIXED)
def test_blanking_each_column_in_turn_is_like_never_having_had_it(name, loans):
    X, y = loans
    model, asked = fitted(name, X, y), X[LEARNED:]
    for column in X:
        refit = fitted(name, X.drop(columns=column), y)
        wanted = refit.score(asked.drop(columns=column), y[LEARNED:])
        assert model.score(asked.assign(**{column: np.nan}), y[LEARNED:]) > wanted - 0.02, column


@pytest.mark.parametrize("name", [name for name in MIXED if name != "nb"])
def test_a_useless_column_that_came_late_costs_nothing(name, loans):
    """The baseline `nb` is left out: as published, it counts each distinct number as a category."""
    X, y = loans
    rng = np.random.default_rng(1)
    late = X.assign(score=rng.normal(500, 100, len(y)), channel=rng.choice([*"xyz"], len(y)))
    late.loc[: LEARNED - 200, ["score", "channel"]] = np.nan
    plain, widened = (
        roc_auc_score(y[LEARNED:], fitted(name, rows, y).predict_proba(rows[LEARNED:])[:, 1])
        for rows in (X, late)
    )
    assert widened > plain - 0.01


def test_a_useful_column_that_came_late_is_used(loans):
    X, y = loans
    late = X.assign(score=np.random.default_rng(1).normal(500 + 400 * y, 100))
    late.loc[: LEARNED - 100, "score"] = np.nan
    assert fitted("lossless", late, y).score(late[LEARNED:], y[LEARNED:]) > 0.95


def test_rare_gaps_that_tell_the_class_are_used(loans):
    X, y = loans
    X = X.assign(age=X["age"].mask(y & (np.arange(len(y)) % 15 == 0)))
    assert fitted("lossless", X, y).predict(X[LEARNED:][X["age"][LEARNED:].isna()]).mean() > 0.9


def test_a_row_of_nothing_but_gaps_gets_the_class_shares(loans):
    X, y = loans
    chances = fitted("lossless", X, y).predict_proba(X[:1].mask(X[:1].notna()))
    assert chances[0, 1] == pytest.approx(y[:LEARNED].mean())


def test_rows_with_any_gaps_get_the_same_answers_alone_and_together(loans):
    X, y = loans
    model, asked = fitted("lossless", X, y), X[:60]
    asked = asked.mask(np.random.default_rng(2).random(asked.shape) < 0.4)
    alone = np.vstack([model.predict_proba(asked[t : t + 1]) for t in range(len(asked))])
    np.testing.assert_allclose(model.predict_proba(asked), alone, atol=1e-9)
