"""`evaluate --folds --group`, against scikit-learn's cross-validation."""

import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import estimator, order_free
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, PredefinedSplit, cross_val_predict

from ovig.evaluation.measuring.folds import fold_numbers
from ovig.evaluation.measuring.grouped_folds import GroupedFolds
from ovig.reading import Batch
from ovig.tables.frames import to_labels, to_table
from ovig.tables.raw import coded


def visits(patients, each, seed=0):
    """Return rows in a random order, whose class depends on the first of three columns."""
    rng = np.random.default_rng(seed)
    patient = rng.permutation(np.repeat(np.arange(patients), each))
    X = pd.DataFrame(rng.normal(size=(len(patient), 3)).round(4), columns=[*"abc"])
    y = np.where(X["a"] + rng.normal(size=len(X)) > 0, "ill", "well")
    return X.assign(patient=patient, state=y)


def evaluate(ovig, *words, folds=4, model="gaussian"):
    return json.loads(ovig("evaluate", *words, "--folds", folds, "--model", model, "--json").out)


def batch(groups):
    rows = np.zeros((len(groups), 1))
    return Batch(to_table(rows), to_labels(rows[:, 0].astype(int)), kept={"g": coded(groups)})


def dealt(folds, *parts):
    return np.concatenate([numbers for *_, numbers in folds.deal(map(batch, parts))])


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize("name", ["lossless", "gaussian", "arow"])
def test_the_figures_are_scikit_learn_s_for_the_same_folds(ovig, name, seed):
    rows, flags = visits(22, 7), ()
    rows.to_csv("v.csv", index=False)
    if seed is not None:
        rows, flags = rows.iloc[np.random.default_rng(seed).permutation(154)], ("--shuffle", seed)
    folds = fold_numbers(0, 22, 4)[pd.factorize(rows["patient"])[0]]
    X, y, split = rows[[*"abc"]], rows["state"], PredefinedSplit(folds)
    wrong = cross_val_predict(order_free(name), X, y, cv=split) != y
    told = evaluate(ovig, "v.csv", "--group", "patient", *flags, model=name)
    assert told["fold_errors"] == pytest.approx([wrong[folds == k].mean() for k in range(4)])
    assert told["fold_rows"] == np.bincount(folds).tolist()
    assert (told["grouped_by"], told["group_count"]) == ("patient", 22)


def test_near_copies_flatter_plain_folds_but_not_grouped_ones(ovig):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(100), 6)
    X = rng.normal(size=(100, 8))[patient] + rng.normal(0, 0.01, (600, 8))
    y = rng.choice(["ill", "well"], 100)[patient]
    pd.DataFrame(X).add_prefix("x").assign(patient=patient, y=y).to_csv("v.csv", index=False)
    plain = evaluate(ovig, "v.csv", "--ignore", "patient", model="lossless")
    grouped = evaluate(ovig, "v.csv", "--group", "patient", model="lossless")
    theirs = cross_val_predict(estimator("lossless"), X, y, groups=patient, cv=GroupKFold(4))
    print("errors", plain["error"], grouped["error"], np.mean(theirs != y))
    assert plain["error"] < 0.1 < 0.35 < grouped["error"]
    assert grouped["error"] == pytest.approx(np.mean(theirs != y), abs=0.12)
    assert plain["grouped_by"] is None


@pytest.mark.parametrize("form", ["csv", "headless", "parquet", "jsonl", "files", "folders"])
def test_five_hospitals_get_a_fold_each(ovig, form):
    rows = visits(5, 30).rename(columns={"patient": "hospital"})
    words = [f"v.{form}", "--group", "hospital"]
    if form == "headless":
        rows.to_csv("v.csv", index=False, header=False)
        words = ["v.csv", "--group", 4]
    elif form == "jsonl":
        rows.to_json(words[0], orient="records", lines=True)
    elif form == "files":
        rows[:70].to_csv("1.csv", index=False)
        rows[70:].astype({"hospital": float}).to_csv("2.csv", index=False)
        words[:1] = "1.csv", "2.csv"
    elif form == "folders":
        rows.to_parquet(words[0], partition_cols=["hospital"], index=False)
    else:
        getattr(rows, f"to_{form}")(words[0], index=False)
    X, y, split = rows[[*"abc"]], rows["state"], LeaveOneGroupOut()
    chances = cross_val_predict(
        estimator("gaussian"), X, y, groups=rows["hospital"], cv=split, method="predict_proba"
    )
    told = evaluate(ovig, *words, folds=5)
    assert told["fold_rows"] == [30] * 5
    assert told["log_loss"] == pytest.approx(log_loss(y, chances))


def test_a_pipe_gives_what_the_file_gives(ovig):
    visits(9, 10).to_csv("v.csv", index=False)
    command = "-m ovig evaluate - --folds 4 --group patient --model gaussian --json"
    piped = subprocess.check_output(
        [sys.executable, *command.split()], input=Path("v.csv").read_bytes(), timeout=120
    )
    told = evaluate(ovig, "v.csv", "--group", "patient")
    assert json.loads(piped)["log_loss"] == pytest.approx(told["log_loss"])


def test_spellings_of_a_group_are_one_and_gaps_take_no_turn(ovig):
    names = ["", "7", "NA", "7.0", " 7", "007", "-999.0", "x"]
    visits(8, 10).assign(patient=names * 10).to_csv("v.csv", index=False)
    words = "v.csv", "--group", "patient", "--missing", -999, "--model", "gaussian"
    _, out, err = ovig("evaluate", *words, "--folds", 3)
    assert "3-fold cross-validation, grouped by 'patient'" in out
    assert err.count("'patient' is a gap in 30 rows") == 1
    sizes = np.array(evaluate(ovig, *words, folds=3)["fold_rows"]) - [0, 0, 30]
    assert sorted(sizes) == [10, 10, 30]
    assert "has 3, besides its gaps" in ovig("evaluate", *words, "--folds", 4, status=1).err


@pytest.mark.parametrize("name", ["gaussian", "arow"])
def test_a_class_of_one_group_is_never_learned_for_it(ovig, name):
    rows = visits(3, 20).sort_values("patient")
    rows.loc[rows["patient"] == 0, "state"] = "rare"
    for patient, part in rows.groupby("patient"):
        part.to_csv(f"{patient}.csv", index=False)
    told = evaluate(ovig, "0.csv", "1.csv", "2.csv", "--group", "patient", folds=3, model=name)
    assert told["per_class"][told["classes"].index("rare")]["recall"] == 0


def test_groups_beyond_the_room_stay_together_whatever_the_batches():
    groups = np.random.default_rng(0).integers(2000, size=9000).astype(str).tolist()
    folds = GroupedFolds(4, "g", room=50)
    numbers = dealt(folds, groups[:30], groups[30:5000], groups[5000:])
    assert pd.Series(numbers).groupby(np.array(groups)).nunique().max() == 1
    assert folds.groups is None
    assert folds.rows.min() > 0.85 * 9000 / 4
    np.testing.assert_array_equal(dealt(folds, groups), numbers)
    np.testing.assert_array_equal(dealt(GroupedFolds(4, "g", room=50), groups), numbers)


def test_memory_stays_flat_as_groups_keep_coming():
    batches = (batch([f"{part}-{row}" for row in range(2000)]) for part in range(12))
    tracemalloc.start()
    folds = GroupedFolds(4, "g", room=2000)
    held = [tracemalloc.get_traced_memory()[0] for _ in folds.deal(batches)]
    tracemalloc.stop()
    assert held[-1] < 1.2 * held[2]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--group patient", 2, "needs --folds K"),
        ("--group patient --folds 5", 1, "5 groups, but 'patient' has 3: pass --folds 3"),
        ("--group site --folds 2", 1, "'site' has 1: group by another column"),
        ("--group nurse --folds 2", 2, "--group: v.csv has no column 'nurse':"),
        ("--group a,b --folds 2", 2, "name one column"),
        ("--group state --target state --folds 2", 2, "--group: 'state' is the target\n"),
    ],
)
def test_what_cannot_be_grouped_is_refused(ovig, flags, status, message):
    visits(3, 10).assign(site=1)[[*"abc", "site", "patient", "state"]].to_csv("v.csv", index=False)
    assert message in ovig("evaluate", "v.csv", *flags.split(), status=status).err
