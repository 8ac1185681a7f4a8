"""Which requests a model takes, and what it says of those that it cannot check."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import MIXED, SUMS, assert_same_files, estimator, order_free, saved, table
from scipy import sparse

import ovig as library
from ovig import DataError, DataWarning, GaussianClassifier, diff, load
from ovig.river import Classifier

LARGE = 20_000
"""More rows than the models with small files list."""


def plain(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    X = pd.DataFrame({"near one": rng.normal(1 + y / 20, 0.1), "age": rng.integers(20, 80, rows)})
    return X.assign(ward=rng.choice(["north", "south", None], rows)), y


@pytest.mark.parametrize("name", ["lossless", "boosted"])
def test_real_rows_that_were_never_learned_or_have_gone_are_each_refused(name, shared):
    X = pd.read_csv(shared / "data/tables/bank-marketing.csv.gz").drop_duplicates()
    X = X.sample(10_020, random_state=0)
    y = X.pop("class")
    model = estimator(name).fit(X[20:], y[20:]).unlearn(X[20:40], y[20:40])
    for row in range(40):
        with pytest.raises(DataError, match=r"^row 0: the model does not hold"):
            model.unlearn(X[row : row + 1], y[row : row + 1])


def test_a_million_rows_are_all_known_and_more_take_no_more_room(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1_000_200, 2)), rng.integers(2, size=1_000_200)
    model = load(saved(estimator("boosted").fit(X[200:], y[200:]), tmp_path / "m"))
    for row in range(0, 200, 10):
        with pytest.raises(DataError, match="does not hold"):
            model.unlearn(X[row : row + 1], y[row : row + 1])
    with pytest.raises(DataError, match=r"row 0: .*\(and 199 more\)"):
        model.unlearn(X[:300], y[:300])
    size = (tmp_path / "m").stat().st_size
    assert saved(model.partial_fit(X + 1e-3, y), tmp_path / "m").stat().st_size < size
    with pytest.warns(DataWarning, match="1 row could not be checked"):
        model.unlearn(X[-1:], y[-1:])


def test_rows_that_cannot_be_checked_are_reported_in_the_result_and_the_receipt(ovig):
    X, y = plain(LARGE)
    X.assign(y=y).to_csv("rows.csv", index=False)
    X.assign(y=y)[:3].to_csv("request.csv", index=False)
    ovig("learn", "rows.csv", "-o", "m.ovig", "--model", "gaussian")
    assert Path("m.ovig").stat().st_size < 20_000
    line = ("unlearn", "m.ovig", "request.csv", "--receipt", "r.json", "--json")
    outcome = ovig(*line)
    assert "3 rows could not be checked" in outcome.err
    assert json.loads(outcome.out)["erasure"]["unchecked"] == 3
    assert json.loads(Path("r.json").read_text())["removed"]["unchecked"] == 3
    # The sample that the model keeps still shows that a request of many rows is not its own.
    plain(500, seed=1)[0].assign(y=0).to_csv("strangers.csv", index=False)
    assert "does not hold" in ovig("unlearn", "m.ovig", "strangers.csv", status=1).err


@pytest.mark.parametrize(
    ("name", "rows"), [*((name, 300) for name in MIXED if name in SUMS), ("gaussian", LARGE)]
)
def test_a_request_that_lacks_a_column_is_refused(name, rows, ovig):
    X, y = plain(rows)
    X.loc[0, "ward"] = "isolation"
    saved(estimator(name).fit(X, y), "m.ovig")
    X.assign(y=y)[:1].drop(columns="ward").to_csv("request.csv", index=False)
    line = ("unlearn", "m.ovig", "request.csv", "--target", "y", "--receipt", "r.json")
    assert "'ward'" in ovig(*line, status=1).err.splitlines()[-1]
    assert not Path("r.json").exists()


def test_rows_that_came_before_a_column_did_leave_without_it():
    X, y = plain(300)
    early = X[:100].drop(columns="ward")
    model = GaussianClassifier().fit(early, y[:100]).partial_fit(X[100:], y[100:])
    assert diff(model.unlearn(early, y[:100]), GaussianClassifier().fit(X[100:], y[100:])).same


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize(
    ("kind", "through"), [("float32", "csv"), ("float32", "json"), ("float64", "json")]
)
def test_rows_that_come_back_with_fewer_digits_are_erased(name, kind, through, tmp_path):
    X, y = table(name, seed=1)
    X = X.assign(constant=0.1).astype(dict.fromkeys(["length", "tiny", "constant"], kind))
    if through == "csv":
        sent = pd.read_csv(io.StringIO(X[:9].to_csv(index=False)))
        sent["price"] = X["price"][:9]  # pandas 2 can misread the last digit of a float64.
    else:
        sent = pd.DataFrame(json.loads(X[:9].to_json(orient="records", double_precision=15)))
    assert not sent["tiny"].equals(X["tiny"][:9].astype(float))
    model = order_free(name).fit(X, y).unlearn(sent, y[:9])
    assert diff(model, order_free(name).fit(X[9:], y[9:])).same
    if kind == "float32" and through == "csv" and name != "rpvi":  # It keeps no column's sums.
        exact = order_free(name).fit(X, y).unlearn(X[:9], y[:9])
        assert_same_files(saved(model, tmp_path / "a"), saved(exact, tmp_path / "b"))


def test_a_row_has_one_key_however_it_comes():
    X, y = plain(200)
    X = X.drop(columns="ward").mask(lambda it: it > 60, 0)
    model = GaussianClassifier().fit(X.to_numpy(), y)
    with warnings.catch_warnings(action="error"):
        model.unlearn(sparse.csr_array(X[:50]), y[:50].astype(str))
        model.unlearn([{"x2": b, "x1": a} for a, b in X[50:99].to_numpy()], y[50:99] > 0)
        model.unlearn(X[99:100].to_numpy(), y[99:100], 0.25).unlearn(X[99:100], y[99:100], 0.75)
    assert diff(model, GaussianClassifier().fit(X[100:].to_numpy(), y[100:])).same


@pytest.mark.parametrize("name", ["lossless", "boosted", "gaussian", "ovig"])
@pytest.mark.parametrize("outlier", [999_999, 999_999_999])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_an_outlier_among_values_near_one_leaves(name, outlier, one_by_one):
    X, y = plain(2001)
    X = X.drop(columns="ward")
    X.loc[0, "near one"] = outlier
    model = order_free(name)
    for rows in np.split(np.arange(len(y)), range(1, 12 * one_by_one)):
        assert model.partial_fit(X.iloc[rows], y[rows])._model.state
    assert diff(
        model.unlearn(X[:1], y[:1]), order_free(name).fit(X[1:], y[1:]), tolerance=1e-9
    ).same


def test_a_common_mark_for_missing_values_leaves_too():
    X, y = plain(6000)
    marked = np.arange(6000) % 9 == 4
    X.loc[marked, "near one"] = 999_999_999
    model = GaussianClassifier().fit(X, y).unlearn(X[marked], y[marked])
    assert diff(model, GaussianClassifier().fit(X[~marked], y[~marked]), tolerance=1e-9).same


def test_digits_that_are_lost_in_many_small_steps_are_noticed(tmp_path):
    """Each value is too near the next to be kept apart, and no one erasure costs much."""
    X, y = plain(400)
    X.loc[:59, "near one"], y[:60] = 1.5 ** np.arange(60, 0, -1), 0
    model = GaussianClassifier().fit(X, y)

    def erase_one_by_one(model):
        for row in range(60):
            model = load(saved(model.unlearn(X[row : row + 1], y[:1]), tmp_path / "m"))

    with pytest.raises(DataError, match="precision would be left in column 'near one'"):
        erase_one_by_one(model)


@pytest.mark.parametrize("name", SUMS)
def test_a_whole_weight_that_dwarfs_the_rest_is_unlearned_rightly_or_refused(name):
    X, y = table(name, seed=7)
    model = order_free(name).fit(X, y, np.append(1e11, np.ones(len(y) - 1)))
    try:
        outcome = diff(model.unlearn(X[:1], y[:1], 1e11), order_free(name).fit(X[1:], y[1:])).same
    except DataError as error:
        outcome = "precision" in str(error)
    assert outcome


@pytest.mark.parametrize("rows", [6, LARGE])
def test_a_source_goes_with_its_last_row(ovig, rows):
    X, y = plain(rows + 300)
    X.assign(y=y)[rows:].to_csv("others.csv", index=False)
    (own := X.assign(y=y)[:rows].assign(hiv_status="known")).to_csv("alice_smith.csv", index=False)
    ovig("learn", "alice_smith.csv", "others.csv", "--target=y", "-o", "m.ovig", "--model=gaussian")
    for half in (own[::-2], own[-2::-2]):
        assert b"alice" in Path("m.ovig").read_bytes()
        half.to_csv("request.csv", index=False)
        ovig("unlearn", "m.ovig", "request.csv")
    assert not [word for word in (b"alice", b"hiv") if word in Path("m.ovig").read_bytes()]
    assert "could not be" not in ovig("unlearn", "m.ovig", "others.csv").err


@pytest.mark.parametrize(
    ("name", "rows"), [("lossless", 300), ("gaussian", 300), ("gaussian", LARGE)]
)
def test_the_record_of_sources_does_not_depend_on_who_was_erased(ovig, name, rows):
    X, y = plain(rows + 2)
    frame = X.assign(y=y, rare=np.nan)
    frame.loc[0, "rare"] = 83125.37
    for who in (0, 1):
        Path(f"events{who}").mkdir()
        for day in (0, 1):
            own = [who] * (day == who) + [*range(2 + day, rows + 2, 2)]
            frame.iloc[own].to_csv(f"events{who}/{day}.csv", index=False)
        frame.iloc[[who]].to_csv("request.csv", index=False)
        ovig("learn", f"events{who}", "--target", "y", "--model", name, "-o", f"{who}.ovig")
        ovig("unlearn", f"{who}.ovig", "request.csv")
    assert_same_files("0.ovig", "1.ovig")


@pytest.mark.parametrize("name", ["lossless", "gaussian", "nb", "ovig"])
def test_the_highest_index_of_a_sparse_file_goes_with_its_row(ovig, name):
    lines = "".join(f"{t % 2} {1 + t % 7}:{t / 8} 9:1\n" for t in range(60))
    for index in (12, 40):
        Path("request.svm").write_text(f"1 1:0.5 {index}:1\n")
        Path("rows.svm").write_text(lines + Path("request.svm").read_text())
        ovig("learn", "rows.svm", "--model", name, "-o", f"{index}.ovig")
        ovig("unlearn", f"{index}.ovig", "request.svm")
    assert load("40.ovig").n_features_in_ == 9
    assert_same_files("12.ovig", "40.ovig")


def test_a_word_that_only_an_erased_row_had_leaves_a_bag_of_words(tmp_path):
    model = Classifier(GaussianClassifier(), sparse=True)
    for t in range(30):
        model.learn_one({"the": 1 + t % 3, f"word{t % 4}": 1}, t % 2)
    model.learn_one(row := {"the": 1, "leukaemia": 2}, 1)
    rest = model.to_estimator().unlearn(
        [dict.fromkeys([f"word{n}" for n in range(4)], 0) | row], [1]
    )
    assert b"leukaemia" not in saved(rest, tmp_path / "m.ovig").read_bytes()


def test_an_edit_that_changes_the_rows_keys_leaves_them_unchecked():
    X, y = plain(100)
    renamed = library.edit(GaussianClassifier().fit(X, y), rename={"age": "years"})
    with pytest.warns(DataWarning, match="2 rows could not be checked"):
        renamed.unlearn(X[:2].rename(columns={"age": "years"}), y[:2])
