"""Models and rows that pass between files, sites, frames and the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import assert_alike, table
from sklearn.metrics import accuracy_score

from ovig import DataWarning, GaussianClassifier, load, read

X, y = table("ovig", seed=0)


def learn(ovig, name, text, *options):
    Path(f"{name}.csv").write_text(text, "utf-8")
    ovig("learn", f"{name}.csv", "-o", name, "--model", "gaussian", *options)


@pytest.mark.parametrize(
    ("one", "other", "refusal"),
    [
        ("w,y\n70 kg,a", "w,y\n154 lb,b", "numbers in kg in one model, and numbers in lb"),
        ("w,y\n10%,a", "w,y\n10,b", "numbers in % in one model, and plain numbers"),
        ("w,y\n10,a", "w,y\n2024-01-01,b", "plain numbers in one model, and dates"),
        ("w,y\n10,a", "W,y\n10,b", "the column 'w' and the other 'W'"),
        ("w,u,y\n1,c,a", "w,y,u\n1,a,c", "targets differ: 'y' and 'u'"),
        ("w,y\n70 kg,a", "w,label\n80,b", None),
    ],
)
def test_sites_whose_files_disagree_do_not_merge(ovig, one, other, refusal):
    learn(ovig, "one", one)
    learn(ovig, "other", other)
    told = ovig("merge", "one", "other", "-o", "both", status=1 if refusal else 0).err
    assert (refusal or "2 rows, 2 classes, 1 column\n") in told
    assert Path("both").exists() == (refusal is None)


def test_a_feature_cannot_become_the_target(ovig):
    learn(ovig, "m", "w,u,y\n1,c,a\n2,d,b")
    told = ovig("learn", "m.csv", "-o", "m", "--resume", "--target", "u", status=1).err
    assert "'u' is one of the model's features" in told


def test_a_model_learned_in_python_remembers_how_its_file_was_read(ovig):
    learn(ovig, "m", "id,w,y\n1,5,a\n2,-999,b\n3,7,b", "--ignore", "id", "--missing", "-999")
    model = GaussianClassifier()
    for rows, labels in read("m.csv", ignore="id", missing="-999"):
        model.partial_fit(rows, labels)
    assert model._model.schema.conventions == load("m")._model.schema.conventions
    frame = read("m.csv", like=model).whole().to_pandas()
    assert list(frame) == ["w", "y"]
    np.testing.assert_array_equal(frame["w"], [5, np.nan, 7])


def test_score_takes_a_files_labels_as_text_or_as_numbers(ovig):
    learn(ovig, "m", X.assign(y=(y == "ant") * 1).to_csv(index=False))
    model, (rows, labels) = load("m"), read("m.csv").whole()
    right = accuracy_score(labels, model.predict(rows))
    assert right > 0.5
    assert model.score(rows, labels) == right
    assert model.score(X, (y == "ant") * 1) == model.score(X, (y == "ant") * 1.0) == right


def test_an_abstention_scores_as_wrong():
    model = GaussianClassifier(abstain=0.7).fit(X, y)
    answers = model.predict(X)
    assert None in answers
    assert model.score(X, y) == np.mean(answers == y)


def test_columns_labelled_from_zero_are_matched_by_label():
    plain = pd.DataFrame(X.to_numpy())
    turned = plain[[3, 0, 4, 2, 1]]
    for learned, asked in ((plain, turned), (turned, plain), (turned, turned.to_numpy())):
        model = GaussianClassifier().fit(learned, y)
        np.testing.assert_allclose(model.predict_proba(asked), model.predict_proba(learned))


def test_the_row_numbers_of_pandas_are_no_feature(tmp_path):
    shuffled = X.sample(frac=1, random_state=0)
    model = GaussianClassifier().fit(pa.Table.from_pandas(shuffled), y[shuffled.index])
    assert_alike(model, GaussianClassifier().fit(X, y), X)
    X.assign(y=y).to_csv(path := tmp_path / "twice.csv")
    pd.read_csv(path).to_csv(path)
    assert list(read(path).whole().to_pandas()) == [*X, "y"]


def test_a_value_past_the_limit_can_be_skipped(tmp_path):
    (path := tmp_path / "big.csv").write_text("a,y\n1.797e308,x\n2,z\n")
    with pytest.warns(DataWarning, match="line 2, column 'a'"):
        assert read(path, on_error="skip").whole().to_pandas()["y"].tolist() == ["z"]


def test_answers_are_what_their_file_name_says(ovig):
    learn(ovig, "m", "w,y\n1,a")
    ovig("predict", "m", "m.csv", "-o", "answers.jsonl")
    assert json.loads(Path("answers.jsonl").read_text()) == {"prediction": "a"}
    assert "not .xlsx" in ovig("predict", "m", "m.csv", "-o", "a.xlsx", status=2).err
