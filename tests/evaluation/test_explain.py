"""Reasons and importances, against Shapley's definition and LightGBM's contributions."""

import io
import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
from samples import estimator, forest_of_lightgbm, table
from scipy import sparse
from scipy.special import expit, logsumexp
from sklearn.inspection import permutation_importance

from ovig import DataError, SettingError, load

MODELS = ["lossless", "gaussian", "boosted", "adaptive"]


def log_odds(model, X, of):
    logs, own = model.predict_log_proba(X), model.classes_ == np.reshape(of, (-1, 1))
    return logsumexp(logs, axis=1, b=own) - logsumexp(logs, axis=1, b=~own)


def shapley(worth, players):
    """By the definition. `worth` takes every coalition, as rows of flags."""
    members = np.array(list(itertools.product([False, True], repeat=players)))
    values, bits = worth(members), 1 << np.arange(players)[::-1]
    shares = np.zeros(players)
    for j, size in itertools.product(range(players), repeat=2):
        without = np.flatnonzero(~members[:, j] & (members.sum(axis=1) == size))
        shares[j] += np.mean(values[without + bits[j]] - values[without]) / players
    return shares


def of_columns(model, row, of):
    def worth(members):
        return log_odds(model, row.iloc[[0] * len(members)].where(members), of)

    return shapley(worth, row.shape[1])


def loans(seed, rows=2000):
    """Four columns that matter, two of them only together, and two of noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["debt", "a", "b", "noise"])
    X["job"], X["junk"] = rng.choice(["cook", "clerk", "none"], (2, rows))
    odds = 2.5 * X["debt"] + 2 * X["a"] * X["b"] + 3 * (X["job"] == "none") - 1
    return X, np.where(rng.random(rows) < expit(odds), "bad", "good")


@pytest.fixture(scope="module", params=MODELS)
def lender(request):
    return estimator(request.param).fit(*loans(0))


@pytest.mark.parametrize("name", [*MODELS, "ovig", "nb"])
def test_values_add_up_to_the_answer_whatever_the_batch(name, tmp_path):
    model, X = estimator(name).fit(*table(name, 0)), table(name, 1, rows=20)[0]
    if "priors" in model.get_params():
        model.set_params(priors="balanced")
    for of in ("dog", None):
        why = model.explain(X, of=of)
        assert list(why.of) == list(model.predict(X) if of is None else [of] * 20)
        np.testing.assert_allclose(why.base + why.values.sum(axis=1), log_odds(model, X, why.of))
    assert list(why.columns) == list(X.columns)
    model.save(tmp_path / "m.ovig")
    again = load(tmp_path / "m.ovig").explain(X[7:4:-1][X.columns[::-1]])
    np.testing.assert_allclose(again.values, why.values[7:4:-1], atol=1e-9)


@pytest.mark.parametrize("name", ["lossless", "gaussian", "adaptive"])
def test_a_few_columns_get_their_exact_shapley_values(name):
    X, y = loans(0, 300)
    X = X.select_dtypes(float) if name == "lossless" else X
    model, X = estimator(name).fit(X, y), X[:3].copy()
    X.loc[0, "a"] = np.nan
    exact = [of_columns(model, X[t : t + 1], "bad") for t in range(3)]
    np.testing.assert_allclose(model.explain(X, of="bad").values, exact, atol=1e-9)


def test_more_columns_come_close_to_them():
    (X, y), more = loans(0), loans(2)[0]
    X = X.join((X.iloc[:, :4] + more.iloc[:, :4]).add_suffix("2"))
    model = estimator("gaussian").fit(X, y)
    exact = np.array([of_columns(model, X[t : t + 1], "bad") for t in range(8)])
    assert np.abs(model.explain(X[:8], of="bad").values - exact).sum() < 0.1 * np.abs(exact).sum()


def test_the_default_model_comes_close_to_them_with_categories():
    """The reference takes the absent cells from real rows, which a model does not have."""
    X, y = loans(0)
    model, others = estimator("lossless").fit(X, y), X[-40:]

    def exact(row):
        def worth(members):
            mixed = pd.concat([others] * len(members), ignore_index=True)
            for j, name in enumerate(X):
                mixed.loc[members[:, j].repeat(len(others)), name] = row[name]
            return log_odds(model, mixed, "bad").reshape(len(members), -1).mean(axis=1)

        return shapley(worth, X.shape[1])

    theirs = np.array([exact(X.iloc[t]) for t in range(12)])
    assert np.corrcoef(model.explain(X[:12], of="bad").values.flat, theirs.flat)[0, 1] > 0.9


@pytest.mark.parametrize("column", ["noise", "junk"])
@pytest.mark.parametrize("name", ["lossless", "boosted"])
def test_a_gap_that_tells_the_class_is_a_reason(name, column):
    X, y = loans(0, 600)
    gaps = np.arange(600) % 5 == 0
    X.loc[gaps, column], y[gaps] = None, "bad"
    why = estimator(name).fit(X, y).explain(X[gaps & (X["debt"].abs() < 0.5)], of="bad")
    assert np.mean([name == column for ((name, _),) in why.reasons(1)]) > 0.7


@pytest.mark.parametrize("classes", [2, 3])
def test_trees_give_the_contributions_of_lightgbm(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    y = (2 * X[:, 0] * X[:, 1] + X[:, 2]).round().astype(int) % classes
    X[rng.random(X.shape) < 0.1] = np.nan
    theirs = lightgbm.LGBMClassifier(n_estimators=8, verbosity=-1, n_jobs=1).fit(X, y).booster_
    forest = forest_of_lightgbm(theirs, classes)
    ours = forest.contributions(X[:100], classes)[:, classes == 2 :].reshape(100, -1)
    np.testing.assert_allclose(ours, theirs.predict(X[:100], pred_contrib=True), atol=1e-9)


def test_noise_gets_nearly_nothing(lender):
    X = loans(1, 200)[0]
    values = pd.DataFrame(lender.explain(X, of="bad").values, columns=X.columns)
    shares = values.abs().mean() / values.abs().mean().sum()
    assert shares[["noise", "junk"]].max() < 0.05 < shares[["a", "b", "job"]].min()
    assert values["debt"].corr(X["debt"]) > 0.9


def test_importances_need_no_rows(lender):
    shares = pd.Series(lender.feature_importances_, lender.feature_names_in_)
    assert (shares.idxmax(), shares.sum()) == ("debt", pytest.approx(1))
    assert shares[["noise", "junk"]].max() < 0.02 < shares[["a", "b", "job"]].min()


def test_the_words_of_a_text_get_their_shapley_values():
    X, y = table("lossless", 0, rows=300)
    model, words = estimator("lossless", text="note").fit(X[["note"]], y), ["card", "late", "again"]

    def worth(members):
        texts = [" ".join(np.where(kept, words, "\u200b")) for kept in members]
        return log_odds(model, pd.DataFrame({"note": [None, *texts[1:]]}), "ant")

    why = model.explain([{"note": "card late again"}], of="ant")
    assert sum(why.words[0]["note"].values()) == pytest.approx(why.values[0, 0])
    np.testing.assert_allclose([*why.words[0]["note"].values()], shapley(worth, 3), atol=1e-9)


@pytest.mark.parametrize("name", ["lossless", "boosted"])
def test_the_command_names_columns_and_words(ovig, name):
    rng = np.random.default_rng(0)
    y, filler = rng.integers(2, size=300), [f"word{letter}" for letter in "abcdefghijklmnop"]
    notes = [" ".join([*rng.choice(filler, 6), ("thanks", "refund")[k]]) for k in y]
    pd.DataFrame({"note": notes, "noise": rng.normal(size=300), "y": y}).to_csv(
        "a.csv", index=False
    )
    ovig("learn", "a.csv", "-o", "m.ovig", "--model", name)
    told = pd.read_csv(io.StringIO(ovig("predict", "m.ovig", "a.csv", "--reasons", 9).out))
    assert list(told["reason_1"]) == [("note: thanks", "note: refund")[k] for k in y]
    assert (told["reason_1_log_odds"] > told["reason_2_log_odds"]).all()
    assert told["reason_9"].isna().all()
    assert "\nnote    string" in ovig("inspect", "m.ovig").out.split("importance")[1]


@pytest.mark.parametrize("width", [30, 3000])
def test_sparse_rows_get_sparse_values(width):
    X = sparse.random_array((60, width), density=5 / width, random_state=0, format="csr")
    model = estimator("lossless").fit(X, np.arange(60) % 3)
    why = model.explain(X[:10])
    assert why.values.nnz == X[:10].nnz
    np.testing.assert_allclose(why.base + why.values.sum(axis=1), log_odds(model, X[:10], why.of))


def test_what_cannot_be_explained_is_refused():
    model = estimator("gaussian").partial_fit([[0], [1]], ["a", "a"], classes=[*"abc"])
    with pytest.raises(DataError, match="only one class"):
        model.explain([[0]])
    model.partial_fit([[5]], ["b"])
    for label, told in (("c", "has no rows"), ("d", "no class 'd'"), (["a"], "no class")):
        with pytest.raises(SettingError, match=told):
            model.explain([[0]], of=label)
    with pytest.raises(SettingError, match="most must be"):
        model.explain([[0]]).reasons(-1)


@pytest.mark.parametrize("name", MODELS)
def test_a_constant_column_is_no_reason(name):
    X, y = loans(0, 300)
    X = X.assign(rate=3.0, country="NZ")
    model = estimator(name).fit(X, y)
    why = model.explain(X[:20])
    np.testing.assert_allclose(why.values[:, -2:], 0, atol=1e-9)
    np.testing.assert_allclose(model.feature_importances_[-2:], 0, atol=1e-9)
    np.testing.assert_allclose(why.base + why.values.sum(axis=1), log_odds(model, X[:20], why.of))


@pytest.mark.parametrize("name", ["lossless", "gaussian"])
def test_a_column_that_tells_nothing_alone_is_as_important_as_the_model_makes_it(name):
    """The second column is the error of the first, so the model takes their difference."""
    signal, error = np.random.default_rng(0).normal(size=(2, 1000))
    X = pd.DataFrame({"reading": signal + 3 * error, "error": error})
    model = estimator(name).fit(X, signal > 0)
    sizes = np.abs(model.explain(X[:100]).values).mean(axis=0)
    np.testing.assert_allclose(model.feature_importances_, sizes / sizes.sum(), atol=0.07)
    turned = estimator(name).fit(X[X.columns[::-1]][::-1], signal[::-1] > 0)
    np.testing.assert_allclose(turned.feature_importances_[::-1], model.feature_importances_, 1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_column_whose_effect_rises_and_falls_is_important_beside_a_string_column(classes):
    """The classes hardly differ in the month's mean or variance, so no Gaussian can see it."""
    rng, rows = np.random.default_rng(0), 3000
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["trend", "noise"])
    X = X.assign(month=rng.integers(1, 13, rows), shop=rng.choice([*"abc"], rows))
    risk = 2 * np.sin(np.pi * (X["month"] - 6.5) / 2.4) + 0.6 * X["trend"] + rng.logistic(size=rows)
    y = pd.qcut(risk, classes, labels=False)
    model = estimator("lossless").fit(X[500:], y[500:])
    losses = permutation_importance(
        model, X[:500], y[:500], scoring="neg_log_loss", n_repeats=1, random_state=0
    ).importances_mean
    shares = pd.Series(model.feature_importances_, X.columns)
    assert [*shares.nlargest(2).index] == [*X.columns[np.argsort(-losses)[:2]]]
    assert shares[["noise", "shop"]].max() < 0.05 < 0.4 < shares["month"]
    turned = estimator("lossless").fit(X[X.columns[::-1]][:499:-1], y[:499:-1])
    np.testing.assert_allclose(turned.feature_importances_[::-1], shares, atol=1e-5)


def test_importances_agree_with_the_reasons_for_real_declines(shared):
    X = pd.read_csv(shared / "data/tables/credit-card-default.csv.gz", nrows=12_000)
    y = X.pop("class")
    model, personal = estimator("lossless").fit(X, y), X.columns.isin(["SEX", "AGE", "MARRIAGE"])
    declined = X[model.predict(X) == model.classes_[1]][:150]
    sizes = np.abs(model.explain(declined).values).mean(axis=0)
    ratio = model.feature_importances_[personal].sum() / (sizes[personal].sum() / sizes.sum())
    assert 0.5 < ratio < 2
