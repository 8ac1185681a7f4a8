"""`drift` is quiet on rows like those learned, and names each kind of change."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from samples import estimator, table
from scipy import stats

from ovig import DataError, SettingError, drift

MODELS = ["lossless", "gaussian", "boosted", "adaptive"]


def awkward(rng, rows):
    """Columns on which textbook tests raise false alarms."""

    def categories(numbers):
        values, codes = np.unique(numbers, return_inverse=True)
        return pd.Categorical.from_codes(codes, [f"c{value}" for value in values])

    return pd.DataFrame(
        {
            "plain": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "heavy": rng.pareto(1.5, rows),
            "seldom": (rng.random(rows) < 0.005) * rng.exponential(size=rows),
            "coin": rng.integers(2, size=rows),
            "few": categories(rng.integers(6, size=rows)),
            "zipf": categories(rng.zipf(1.3, rows) % 3000),
            "many": categories(rng.integers(300, size=rows)),
        }
    )


def fitted(X, name="gaussian"):
    return estimator(name).fit(X, np.arange(len(X)) % 2)


@pytest.fixture(scope="module")
def rows():
    return awkward(np.random.default_rng(0), 400_000)


@pytest.mark.parametrize(
    ("old", "new", "trials"),
    [(200, 200, 40), (200, 3000, 40), (3000, 200, 40), (200, 200_000, 3), (200_000, 200_000, 3)],
)
def test_a_held_out_part_raises_no_alarm(rows, old, new, trials):
    rng, alarms = np.random.default_rng(1), 0
    for _ in range(trials):
        X = rows.iloc[rng.choice(len(rows), old + new, replace=False)]
        alarms += bool(drift(fitted(X[:old]), X[old:]).drifted)
    assert alarms <= 0.05 * trials


@pytest.mark.parametrize("name", MODELS)
def test_each_change_is_named_and_ranked_by_its_size(name):
    rng = np.random.default_rng(2)

    def draw():
        X = pd.DataFrame(rng.normal(size=(400, 6)), columns=[*"abcdef"])
        return X.assign(**{column: rng.choice([*"xyz"], 400) for column in "ghi"})

    model, X = fitted(draw(), name), draw()
    assert drift(model, X).drifted == []
    X["a"] += 2
    X["b"] += 0.5
    X["c"] *= 2
    X.loc[:79, ["d", "g", "h"]] = np.nan, "new", "x"
    X.loc[:239, "h"] = "x"
    result = drift(model, X.drop(columns="e"))
    found = {it.name: next(iter(it.changes), None) for it in result.columns}
    changed = {"a": "mean", "b": "mean", "c": "spread", "d": "gaps", "e": "absent"}
    assert found == changed | {"f": None, "g": "new categories", "h": "categories", "i": None}
    assert (result.drifted[:2], result.drifted[-1]) == (["e", "a"], "b")


def test_effects_and_chances_are_the_textbook_ones():
    rng = np.random.default_rng(3)
    old, new = rng.normal(size=(2, 2000)) + np.array([[1e9], [1e9 + 0.15]])
    (it,) = drift(fitted(old[:, None]), new[:, None]).columns
    cohen = (new.mean() - old.mean()) / np.sqrt((old.var() + new.var()) / 2)
    assert it.effect == pytest.approx(cohen, rel=1e-4)
    # There are four tests of a number column.
    assert stats.norm.isf(it.p_value / 8) == pytest.approx(stats.ttest_ind(new, old)[0], rel=0.03)


def test_a_certain_but_negligible_shift_is_no_drift(rows):
    X = rows[["plain"]]
    (it,) = drift(fitted(X[:200_000]), X[200_000:] + 0.04).columns
    assert (it.drifted, it.p_value < 1e-9) == (False, True)


def test_wild_values_are_found_and_hide_no_shift():
    old, new = np.random.default_rng(4).normal(size=(2, 1000, 3)) * [1, 1, 0]
    new += [0.5, 0, 1]
    new[0, 0], new[:30, 1] = 1e9, -999
    found = {it.name: it.changes for it in drift(fitted(old), new).columns}
    assert "mean" in found["x1"]
    assert found["x2"]["range"].startswith("3.0% far out of range (mean of all values ")
    assert found["x2"]["range"].endswith(f" to {new[:, 1].mean():.3g})")
    assert found["x3"]["mean"] == "mean 0 to 1"


@pytest.mark.parametrize("name", ["lossless", "boosted"])
def test_text_is_compared_by_its_words(name):
    (X, y), new = table(name, 0, rows=300), table(name, 1, rows=300)[0]
    model = estimator(name).fit(X, y)
    assert drift(model, new).drifted == []
    new["note"] = new["note"].str.replace("card", "wallet")
    it = drift(model, new).columns[0]
    assert (it.name, it.kind, it.drifted) == ("note", "text", True)
    assert it.changes["words"].startswith("'wallet' in 0.0% to")


def test_weights_do_not_pass_for_rows():
    old, new = np.random.default_rng(5).normal(size=(2, 50, 8))
    model = estimator("gaussian").fit(old, np.arange(50) % 2, sample_weight=1e6)
    weighted, plain = (
        [it.p_value for it in drift(m, new + 0.7).columns] for m in (model, fitted(old))
    )
    assert weighted == pytest.approx(plain)


def test_the_command_reads_dates_and_columns_that_were_empty(ovig):
    days = pd.date_range("2024-01-01", periods=100).astype(str)
    old = pd.DataFrame({"day": days[:50], "late": None, "size": [1, 2] * 25, "y": [*"ab"] * 25})
    old.to_csv("old.csv", index=False)
    old.assign(day=days[50:], late="here").drop(columns="y").to_csv("new.csv", index=False)
    ovig("learn", "old.csv", "-o", "m.ovig", "--model", "gaussian")
    assert "None of 3 columns drifted" in ovig("drift", "m.ovig", "old.csv").out
    told = json.loads(ovig("drift", "m.ovig", "new.csv", "--json").out)
    assert {it["name"]: it["changes"] for it in told["columns"] if it["drifted"]} == {
        "late": {"gaps": "gaps 100.0% to 0.0%"},
        "day": {"mean": "mean 2024-01-25 to 2024-03-15"},
    }


def test_what_cannot_be_compared_is_refused():
    X = np.arange(8.0)[:, None]
    with pytest.raises(SettingError, match="keeps no sums of single columns"):
        drift(fitted(X, "nb"), X)
    with pytest.raises(DataError, match="no row"):
        drift(fitted(X), X[:0])


def test_weights_do_not_make_the_new_cells_of_an_id_a_drift():
    X, rows = pd.DataFrame({"id": [f"u-{t}" for t in range(900)]}), np.arange(600)
    model = estimator("gaussian").fit(X[:600], rows % 2, sample_weight=1 + 4 * (rows % 3 == 0))
    assert not drift(model, X[600:]).drifted


def test_categories_that_have_faded_do_not_excuse_a_new_one():
    X = pd.DataFrame({"code": [f"u-{t}" for t in range(300)] + ["usual"] * 600})
    model = estimator("gaussian", half_life=100).fit(X, np.arange(900) % 2)
    assert "new categories" in drift(model, X[300:].assign(code="new")).columns[0].changes


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("wild", [[999_999_999], [-99_999] * 60])
def test_learned_outliers_hide_no_shift_and_are_no_drift_when_they_recur(name, wild):
    old, new = np.random.default_rng(6).normal(size=(2, 1000, 2))
    old[: len(wild), 0] = new[: len(wild), 0] = wild
    model = fitted(old, name)
    assert drift(model, new).drifted == []
    it = drift(model, new + np.array([1, 0])).columns[0]
    assert (it.name, it.drifted, it.effect) == ("x1", True, pytest.approx(1, abs=0.15))
    means = re.fullmatch(
        r"mean (.+) to (.+) \(without outliers, (.+) to (.+)\)", it.changes["mean"]
    )
    sides = old[:, 0], new[:, 0] + 1
    expected = [side[start:].mean() for start in (0, len(wild)) for side in sides]
    assert [float(x.replace(",", "")) for x in means.groups()] == pytest.approx(expected, abs=0.01)
    assert it.learned["mean"] == pytest.approx(old[:, 0].mean())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kinds", [(np.float64, np.float32), (np.float32, np.float64)])
def test_a_constant_that_went_through_float32_is_the_same_constant(name, kinds):
    X = np.random.default_rng(7).normal(size=(300, 2)) * [0, 1] + [0.1, 0]
    model, new = fitted(X.astype(kinds[0]), name), X.astype(kinds[1])
    assert drift(model, new).drifted == drift(model, np.vstack([X, new])).drifted == []
    assert name == "adaptive" or model.is_novel(new).mean() < 0.05
    assert drift(model, new + np.array([1e-5, 0])).drifted == ["x1"]


def test_uneven_weights_and_balanced_classes_raise_no_false_alarm():
    rng, alarms = np.random.default_rng(8), 0
    for _ in range(20):
        y = rng.random((2, 2000)) < 0.1
        old, new = rng.normal(size=(2, 2000, 4)) + 2 * y[..., None]
        for weights in (
            rng.lognormal(0, 1.5, 2000),
            np.where(y[0], 1000 / y[0].sum(), 1000 / (~y[0]).sum()),
        ):
            model = estimator("gaussian").fit(old, y[0], weights)
            alarms += bool(drift(model, new).drifted)
    assert alarms <= 0.05 * 40
    assert drift(model, new + np.array([0.3, 0, 0, 0])).drifted == ["x1"]
