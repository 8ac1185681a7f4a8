"""The settings of `boosted`'s solver: `monotonic_cst`, `effort` and `random_state`."""

import numpy as np
import pandas as pd
import pytest
from samples import assert_alike, memory

from ovig import BoostedClassifier, SettingError, edit, load
from ovig.predictors.standins import StandIns

WORDS = np.array(["late", "paid", "called", "moved", "twice", "never", "again", "refund"])
CONSTRAINTS = {"months_late": 1, "income": -1}


def loans(seed, rows):
    """The risk rises and falls with both constrained columns, which others closely follow."""
    rng = np.random.default_rng(seed)
    late, income = rng.normal(size=(2, rows))
    X = pd.DataFrame({"months_late": late, "income": income})
    X["arrears"], X["rent"] = late + rng.normal(0, 0.3, rows), income + rng.normal(0, 0.3, rows)
    X["region"] = rng.choice(["north", "south", "east"], rows)
    odds = late + 2 * np.sin(3 * late) - income + np.cos(4 * income) + (X["region"] == "east")
    y = odds > rng.logistic(size=rows)
    words = WORDS[(rng.integers(5, size=(rows, 3)) + 3 * y.to_numpy()[:, None]) % 8]
    X["note"] = [f"{' '.join(row)} {n}" for n, row in enumerate(words)]
    return X.mask(rng.random(X.shape) < [0.05, 0, 0, 0.1, 0.05, 0.2]), y.map(
        {True: "b", False: "a"}
    )


def steps(model, column):
    """The changes in the chance of the second class as one column rises, on random rows."""
    rng = np.random.default_rng(5)
    rows = loans(9, 150)[0]
    rows = rows.apply(lambda cells: rng.permutation(cells.to_numpy())).infer_objects()
    rows = rows.mask(rng.random(rows.shape) < 0.2)
    values = np.sort(np.append(rng.normal(0, 1.5, 40), [-1e9, 1e9]))
    chances = [model.predict_proba(rows.assign(**{column: value}))[:, 1] for value in values]
    return np.diff(chances, axis=0)


@pytest.mark.parametrize(("rows", "labels"), [(120, "ab"), (3000, "ab"), (3000, "ba")])
def test_a_constraint_holds_for_the_whole_predictor(rows, labels):
    X, y = loans(0, rows)
    way = 1 if labels == "ab" else -1
    model = BoostedClassifier().fit(X, y.map(dict(zip("ab", labels, strict=True))))
    assert (way * steps(model, "months_late")).min() < -1e-3
    model.set_params(monotonic_cst={name: way * sign for name, sign in CONSTRAINTS.items()})
    for column, sign in CONSTRAINTS.items():
        changes = way * sign * steps(model, column)
        assert changes.min() >= -1e-12
        assert changes.sum(axis=0).mean() > 0.02


def test_a_constraint_is_set_on_a_saved_model_and_follows_its_column(ovig):
    X, y = loans(0, 600)
    X = X.drop(columns="note")
    BoostedClassifier().fit(X, y).save("m.ovig", solve=False)
    ovig("edit", "m.ovig", "--set", 'monotonic_cst={"Months_Late": 1, "rent": 1}', "-o", "m.ovig")
    ovig("edit", "m.ovig", "--rename", "months_late=late", "--drop", "rent", "-o", "m.ovig")
    X = X.rename(columns={"months_late": "late"}).drop(columns="rent")
    assert load("m.ovig").monotonic_cst == {"late": 1}
    assert_alike(load("m.ovig"), BoostedClassifier(monotonic_cst={"late": 1}).fit(X, y), X)


def test_a_constraint_stays_with_its_class_when_new_labels_sort_the_other_way():
    X, y = loans(0, 300)
    renamed = BoostedClassifier(monotonic_cst={"months_late": 1}).fit(X, y)
    renamed = edit(renamed, merge_classes={"a": "z"})
    refit = BoostedClassifier(monotonic_cst={"months_late": -1}).fit(X, y.replace("a", "z"))
    assert_alike(renamed, refit, X)


def test_a_part_is_not_saved_with_a_constraint_on_a_column_that_it_lacks(ovig):
    X, y = loans(0, 60)
    X.assign(y=y).to_csv("day.csv", index=False)
    line = "--model", "boosted", "--set", 'monotonic_cst={"age": 1}', "--no-solve", "-o", "m.ovig"
    assert "names 'age'" in ovig("learn", "day.csv", "--target", "y", *line, status=2).err


def test_an_array_takes_a_list():
    X, y = loans(0, 300)
    X = X[["income", "months_late"]].to_numpy()
    listed, named = (
        BoostedClassifier(monotonic_cst=given).fit(X, y) for given in ([0, 1], {"x2": 1})
    )
    assert_alike(listed, named, X, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": {"age": 1}}, "names 'age', but the model's columns are"),
        ({"monotonic_cst": {"region": 1}}, "'region', which holds no numbers"),
        ({"monotonic_cst": {"income": 2}}, "must map names to 1, -1 or 0"),
        ({"monotonic_cst": "income"}, "must map names to 1, -1 or 0"),
        ({"monotonic_cst": [1, 0, 0, 0, 0, 0]}, "a list only for an array"),
        ({"monotonic_cst": {"Income": 1, "income": -1}}, "two directions"),
        ({"effort": 0}, "effort must be a number above 0"),
        ({"random_state": -1}, "random_state must be a whole number"),
    ],
)
def test_a_bad_setting_is_refused_at_once_and_changes_nothing(settings, message):
    X, y = loans(0, 60)
    with pytest.raises(SettingError, match=message):
        BoostedClassifier(**settings).fit(X, y)
    model = BoostedClassifier().fit(X, y)
    before, defaults = model.predict_proba(X), model.get_params()
    with pytest.raises(SettingError, match=message):
        model.set_params(**settings).predict(X)
    np.testing.assert_array_equal(model.set_params(**defaults).predict_proba(X), before)


def test_a_third_class_is_refused_under_a_constraint():
    X, y = loans(0, 60)
    model = BoostedClassifier(monotonic_cst=CONSTRAINTS).fit(X, y)
    with pytest.raises(SettingError, match="needs two classes, and there are 3"):
        model.partial_fit(X[:1], ["c"])
    assert model.class_count_.sum() == 60


def test_effort_buys_more_standins_while_there_are_rows_for_them():
    X = np.random.default_rng(0).integers(5, size=(300_000, 2))
    histograms = memory(BoostedClassifier().fit(X, X[:, 0] > 2))["histograms"]
    drawn = [StandIns(histograms, effort) for effort in (1, 2, 6)]
    assert [len(each.y) for each in drawn] == [100_000, 200_000, 300_000]
    assert [each.row_effort for each in drawn] == [1, 1, 2]
