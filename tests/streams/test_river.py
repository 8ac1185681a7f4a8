"""`ovig.river.Classifier` inside river, and against the estimators that it wraps."""

import datetime
import math
import pickle
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import ovig
from ovig import OVIG, DataError, DataWarning, GaussianClassifier, SettingError, baselines

pytest.importorskip("river")

from river import checks, datasets, ensemble, evaluate, metrics, preprocessing

from ovig.river import Classifier

MIXED = ["GaussianClassifier", "LosslessClassifier", "AdaptiveClassifier"]


def blobs(rows=150):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows)
    return pd.DataFrame(rng.normal(size=(rows, 3)) + y[:, None], columns=list("abc")), y


def mixed_rows(rows=150):
    X, y = blobs(rows)
    X["colour"] = np.where((y == 0) ^ (X.index % 7 == 0), "red", "blue")
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(y + X.index % 3, "D")
    X.loc[::5, "a"], X.loc[:20, "c"], X.loc[::9, "colour"] = np.nan, np.nan, None
    return X, y


def taught(estimator, rows, y, **options):
    model = Classifier(estimator, **options)
    for x, label in zip(rows, y, strict=True):
        model.predict_one(x)
        model.learn_one(x, label)
    return model


@pytest.mark.parametrize("name", ["OVIG", "LosslessClassifier"])
def test_passes_rivers_checks(name):
    checks.check_estimator(Classifier(getattr(ovig, name)()))


@pytest.mark.parametrize("name", ["GaussianClassifier", "AdaptiveClassifier"])
def test_passes_each_of_rivers_checks_on_one_data_set(name):
    model = Classifier(getattr(ovig, name)())
    for check in {check.__name__: check for check in checks.yield_checks(model)}.values():
        check(model.clone())


@pytest.mark.parametrize("kind", [OVIG, GaussianClassifier, ovig.RPVI, baselines.PA])
def test_makes_the_mistakes_that_prequential_counts(kind):
    X, y = blobs()
    model, mistakes = Classifier(kind()), 0
    for x, label in zip(X.to_dict("records"), y.tolist(), strict=True):
        mistakes += model.predict_one(x) != label
        model.learn_one(x, label)
    assert mistakes == round(ovig.prequential(kind(), X, y).error * len(y))


@pytest.mark.parametrize("name", MIXED)
def test_features_that_come_and_go_are_gaps(name):
    X, y = mixed_rows()
    rng = np.random.default_rng(1)
    rows = [
        {key: x[key] for key in rng.permutation(list(x)).tolist() if i % 2 or pd.notna(x[key])}
        for i, x in enumerate(X.to_dict("records"))
    ]
    kind = getattr(ovig, name)
    got = taught(kind(), rows, y).to_estimator().predict_proba(X)
    if name == "AdaptiveClassifier":  # Its blend remembers when each column came.
        assert (got.argmax(axis=1) == y).mean() > 0.6
    else:
        np.testing.assert_allclose(got, kind().fit(X, y).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "sparse"), [(OVIG(update="always"), False), (GaussianClassifier(), True)]
)
def test_an_absent_number_is_zero_where_it_cannot_be_a_gap(estimator, sparse):
    X, y = blobs()
    X[X < 0.5] = 0
    rows = [{key: value for key, value in x.items() if value} for x in X.to_dict("records")]
    rows[0] = {"a": X.a[0]} | rows[0]
    got = taught(estimator, rows, y, sparse=sparse).to_estimator().predict_proba(X)
    fresh = type(estimator)(**estimator.get_params())
    np.testing.assert_allclose(got, fresh.fit(X, y).predict_proba(X), atol=1e-6)


def test_no_prediction_before_any_row():
    model, (X, _) = Classifier(OVIG()), blobs(2)
    assert model.predict_one({"a": 1}) is None
    assert model.predict_proba_one({"a": 1}) == {}
    assert model.predict_many(X).tolist() == [None, None]
    assert model.predict_proba_many(X).shape == (2, 0)


@pytest.mark.parametrize(
    ("change", "label", "weight", "words"),
    [
        ({"b": math.inf}, 0, 1, "column 'b'"),
        ({"b": 10**400}, 0, 1, "column 'b'"),
        ({"b": 1e307}, 7, 1, "column 'b'"),
        ({"b": "much"}, 0, 1, "column 'b'"),
        ({"b": [1]}, 0, 1, "column 'b'"),
        ({"b": 1j}, 0, 1, "column 'b'"),
        ({}, None, 1, "label"),
        ({}, 0.5, 1, "label"),
        ({}, [0], 1, "label"),
        ({}, 0, -1, "weight"),
        ({}, 0, math.nan, "weight"),
    ],
)
@pytest.mark.parametrize("kind", [OVIG, GaussianClassifier])
def test_a_refused_row_changes_nothing(kind, change, label, weight, words):
    X, y = blobs(20)
    model = taught(kind(), X.to_dict("records"), y)
    before = pickle.dumps(model)
    with pytest.raises(DataError, match=words):
        model.learn_one({"a": 1, "b": 2, "c": 3} | change, label, w=weight)
    assert pickle.dumps(model) == before


def test_a_weight_is_so_many_copies():
    X, y = blobs(30)
    weights = np.arange(30) % 4
    model = Classifier(GaussianClassifier())
    for x, label, weight in zip(X.to_dict("records"), y, weights, strict=True):
        model.learn_one(x, label, w=weight)
    copies = GaussianClassifier().fit(X.loc[X.index.repeat(weights)], y.repeat(weights))
    np.testing.assert_allclose(
        model.to_estimator().predict_proba(X), copies.predict_proba(X), atol=1e-6
    )


def test_carries_on_from_an_array_model_and_leaves_it_alone():
    X, y = blobs()
    X = X.to_numpy()
    first = GaussianClassifier().fit(X[:50], y[:50])
    model = taught(first, [dict(enumerate(row)) for row in X[50:100]], y[50:100])
    model = pickle.loads(pickle.dumps(model))
    model.learn_many(pd.DataFrame(X[100:]), pd.Series(y[100:]))
    whole = GaussianClassifier().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.to_estimator().predict_proba(X), whole, atol=1e-6)
    assert first.class_count_.sum() == model.clone().to_estimator().class_count_.sum() == 50


def test_a_default_dict_is_not_written_to():
    model = taught(OVIG(), [{"a": 1, "b": 2}], ["x"])
    row = defaultdict(float, a=1, z=3)
    model.learn_one(row, "x")
    assert row == {"a": 1, "z": 3}


def test_dates_are_days():
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3, 21, 22, 23)]
    model = taught(GaussianClassifier(), [{"when": day} for day in days], "aaabbb")
    assert model.predict_one({"when": datetime.datetime(2024, 1, 20, 12)}) == "b"


def test_costs_wait_for_their_class_then_decide():
    model = Classifier(GaussianClassifier(costs={"rare": {"usual": 1e12}}))
    with pytest.warns(DataWarning, match="rare"):
        model.learn_one({"a": 0}, "usual")
    assert model.predict_one({"a": 0}) is None
    for a, label in [(1, "usual"), (5, "rare"), (6, "rare")]:
        model.learn_one({"a": a}, label)
    assert model.predict_proba_one({"a": 0})["usual"] > 0.5
    assert model.predict_one({"a": 0}) == "rare"


def test_abstains_alike_by_row_and_by_batch():
    X, y = blobs()
    model = taught(GaussianClassifier(abstain=0.8), X.to_dict("records"), y)
    answers = [model.predict_one(x) for x in X.to_dict("records")]
    assert {None, 0, 2} <= set(answers)
    assert model.predict_many(X).tolist() == answers


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: preprocessing.StandardScaler() | model,
        lambda model: ensemble.BaggingClassifier(model, n_models=3, seed=0),
        lambda model: ensemble.ADWINBaggingClassifier(model, n_models=2, seed=0),
        lambda model: ensemble.AdaBoostClassifier(model, n_models=2, seed=0),
        lambda model: ensemble.SRPClassifier(model, n_models=3, seed=0),
        lambda model: ensemble.VotingClassifier([model, Classifier(OVIG())]),
    ],
)
def test_works_in_pipelines_and_ensembles(wrap):
    model = wrap(Classifier(GaussianClassifier()))
    score = evaluate.progressive_val_score(datasets.Phishing().take(300), model, metrics.Accuracy())
    assert score.get() > 0.75


def test_refuses_what_is_no_ovig_estimator():
    with pytest.raises(SettingError, match="OVIG"):
        Classifier(OVIG)
