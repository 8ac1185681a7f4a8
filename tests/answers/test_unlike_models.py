"""A merge warns of models that spell their rows differently, and `drift` compares two models."""

import json

import numpy as np
import pandas as pd
import pytest
from answers.patients import patients, told
from samples import estimator

from ovig import DataError, GaussianClassifier, drift

X, Y = patients(0)
OTHER, LABELS = patients(1)
every_model = pytest.mark.parametrize("name", ["lossless", "gaussian", "boosted"])


def merging(name, rows, labels):
    return told(estimator(name).fit(X, Y).merge, estimator(name).fit(rows, labels))


@every_model
def test_other_labels_units_and_categories_are_named(name):
    assert merging(name, OTHER, LABELS) == []
    (labels,) = merging(name, OTHER, np.where(LABELS == "yes", "bad", "good"))
    assert "classes 'bad', 'good', where model 1 had 'no', 'yes'" in labels
    changed = OTHER.assign(
        days=OTHER["days"] * 24, sex=OTHER["sex"].map({"F": "woman", "M": "man"})
    )
    hours, words = merging(name, changed, LABELS)
    assert "column 'days'" in hours
    assert float(hours.split("about ")[1].split()[0]) == pytest.approx(24, rel=0.1)
    assert "column 'sex', model 2 and model 1 share no category" in words


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(age=rows["age"] * 12),
        lambda rows: rows.assign(age=rows["age"] * 2.2),
        lambda rows: rows.assign(age=(rows["age"] - 60) / 12),
        lambda rows: rows.assign(days=rows["days"] / 100),
        lambda rows: rows.assign(change=rows["change"] * 60),
    ],
)
def test_a_unit_is_found_whatever_the_column_is_like(change):
    changed = change(OTHER)
    (column,) = [name for name in OTHER if not changed[name].equals(OTHER[name])]
    (message,) = merging("gaussian", changed, LABELS)
    assert f"column {column!r}" in message


@pytest.mark.parametrize(("no", "yes"), [("N", "Y"), (0, 1), ("NO", "YES")])
def test_the_usual_other_spellings_of_labels_are_named_even_if_the_rows_differ(no, yes):
    messages = merging(
        "gaussian", OTHER.assign(age=OTHER["age"] - 30), np.where(LABELS == "yes", yes, no)
    )
    assert "they look like the same ones" in messages[-1]


def test_splits_by_class_by_site_and_by_time_stay_quiet():
    rng = np.random.default_rng(0)
    k = np.arange(1200) % 4
    rows = pd.DataFrame(
        {"size": rng.gamma(9, 10.0**k), "form": [f"{c}{t % 3}" for t, c in enumerate(k)]}
    )
    for groups in ([[0], [1], [2], [3]], [[0, 1], [2, 3]], [[0, 1], [1, 2, 3]]):
        parts = []
        for own in groups:  # Each has rows of its own, since repeated rows earn another warning.
            drawn, chosen = rows.assign(size=rng.gamma(9, 10.0**k)), np.isin(k, own)
            parts.append(GaussianClassifier().fit(drawn[chosen], k[chosen]))
        assert told(parts[0].merge, *parts[1:]) == []
    days = []
    for day in range(1, 5):
        rows, labels = patients(day, 200)
        rows = rows.assign(
            site=f"site {day}", year=10**day, clock=day * 1e4 + rng.uniform(0, 1e4, 200)
        )
        days.append(GaussianClassifier().fit(rows, labels, day))
    assert told(days[0].merge, *days[1:]) == []


def test_weights_on_another_scale_are_named():
    (message,) = told(
        GaussianClassifier().fit(X, Y).merge, GaussianClassifier().fit(OTHER, LABELS, 70)
    )
    assert "a row of model 2 weighs 70 times as much as one of model 1" in message


def test_a_model_that_knows_its_categories_by_name_tells_of_one_spelled_anew():
    (message,) = merging("boosted", OTHER.assign(ward=OTHER["ward"].replace("ICU", "Icu")), LABELS)
    assert "model 2 has 'Icu' where model 1 had 'ICU'" in message


def test_python_and_the_command_line_give_the_same_warnings(ovig):
    parts = (
        GaussianClassifier().fit(X, Y),
        GaussianClassifier().fit(OTHER.drop(columns="sex").assign(days=OTHER["days"] * 24), LABELS),
    )
    for number, part in enumerate(parts, 1):
        part.save(f"model {number}")
    messages = told(parts[0].merge, parts[1])
    assert "only 1 of 2 models had 'sex': the rows of 'model 2' count as gaps" in messages
    err = ovig("merge", "model 1", "model 2", "-o", "m.ovig").err
    assert [line.removeprefix("ovig: warning: ") for line in err.splitlines()[:2]] == messages


@every_model
def test_two_spellings_of_a_name_are_refused_with_what_to_do(name):
    other = estimator(name).fit(OTHER.rename(columns={"days": "Days"}), LABELS)
    with pytest.raises(
        DataError, match=r"'days' and the other 'Days'.*one spelling before learning"
    ):
        estimator(name).fit(X, Y).merge(other)


@pytest.mark.parametrize("name", ["lossless", "boosted", "adaptive"])
def test_drift_from_a_model_is_drift_from_its_rows(name):
    rows = OTHER.assign(age=OTHER["age"] + 6, ward=OTHER["ward"].replace("ICU", "HDU")).drop(
        columns="sex"
    )
    rows.loc[::4, "change"] = np.nan
    old = GaussianClassifier().fit(X, Y)
    ours, theirs = (
        drift(old, estimator(name).fit(rows[rows.columns[::-1]], LABELS)),
        drift(old, rows),
    )
    assert (ours.rows, ours.drifted) == (600, theirs.drifted)
    assert {*ours.drifted} == {"age", "ward", "sex", "change"}
    for one, other in zip(ours.columns, theirs.columns, strict=True):
        assert one.changes.keys() == other.changes.keys()
        assert one.effect == pytest.approx(other.effect, abs=0.03)


def test_the_command_compares_two_models(ovig):
    GaussianClassifier().fit(X, Y).save("a.ovig")
    GaussianClassifier().fit(OTHER.rename(columns=str.upper), LABELS).save("b.ovig")
    GaussianClassifier().fit(OTHER.assign(days=OTHER["days"] * 24), LABELS).save("hours.model")
    OTHER.to_csv("rows.csv", index=False)
    assert "None of 5 columns drifted, in 600 rows" in ovig("drift", "a.ovig", "b.ovig").out
    (days, *_) = json.loads(ovig("drift", "a.ovig", "hours.model", "--json").out)["columns"]
    assert (days["name"], "another unit" in days["changes"]["mean"]) == ("days", True)
    assert "either models or files" in ovig("drift", "a.ovig", "b.ovig", "rows.csv", status=2).err
    GaussianClassifier().fit(OTHER.assign(days="long"), LABELS).save("text.ovig")
    assert "'days' holds numbers" in ovig("drift", "a.ovig", "text.ovig", status=1).err


def test_sound_tables_get_no_warning(shared):
    for path in sorted((shared / "data").glob("*/*.csv.gz")):
        if path.parent.name != "text":
            rows = pd.read_csv(path, nrows=1500, na_values="?", low_memory=False).iloc[:, -40:]
            rows = rows.sample(frac=1, random_state=0)
            y, halves = rows.pop(rows.columns[-1]).astype(str), np.s_[::2, 1::2]
            parts = [GaussianClassifier(), GaussianClassifier()]
            for part, half in zip(parts, halves, strict=True):
                told(part.fit, rows[half], y[half])
            messages = told(parts[0].predict, rows[1::2]) + told(parts[0].merge, parts[1])
            assert [text for text in messages if "models had" not in text] == [], path.name


def test_a_few_large_values_in_a_sparse_column_are_not_another_unit():
    rng, y = np.random.default_rng(0), np.arange(1500) % 2
    rows = rng.lognormal(0, 2, (4, 1500, 60)) * (rng.random((4, 1500, 60)) < 0.01)
    first, *others = (GaussianClassifier().fit(part, y) for part in rows)
    assert told(first.merge, *others) == []
