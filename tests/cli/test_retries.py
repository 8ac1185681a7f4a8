"""Jobs that run twice, are killed or cannot report; and what an erasure leaves behind."""

import gzip
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import assert_alike, table

from ovig import DataWarning, GaussianClassifier, load

X, y = table("gaussian", seed=0, rows=120)
ROWS = X.assign(species=y)
GAUSSIAN = ("--model", "gaussian")


@pytest.fixture(autouse=True)
def days(ovig):
    for day in (1, 2, 3):
        ROWS[40 * day - 40 : 40 * day].to_csv(f"{day}.csv", index=False)
        ovig("learn", Path(f"{day}.csv").absolute(), "-o", f"{day}.ovig", *GAUSSIAN)


def rows(path):
    return load(path).class_count_.sum()


def names(ovig, path):
    return [it["name"] for it in json.loads(ovig("inspect", path, "--json").out)["sources"]]


def test_a_source_is_known_by_its_content_under_any_name_or_packing(ovig, monkeypatch):
    Path("copy.csv.gz").write_bytes(gzip.compress(Path("1.csv").read_bytes()))
    before = Path("1.ovig").read_bytes()
    for name in ("1.csv", "copy.csv.gz", "-"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("1.csv").read_bytes())))
        assert "skipped" in ovig("learn", name, "-o", "1.ovig", "--resume", "--once").err
        assert Path("1.ovig").read_bytes() == before
    assert "count again" in ovig("learn", "copy.csv.gz", "-o", "1.ovig", "--resume", "-q").err
    shutil.copy("2.csv", "1.csv")
    ovig("learn", "1.csv", "2.csv", "3.csv", "-o", "1.ovig", "--resume", "--once")
    assert (rows("1.ovig"), names(ovig, "1.ovig")) == (
        160,
        ["1.csv", "copy.csv.gz", "1.csv", "3.csv"],
    )
    assert "copy.csv.gz" in ovig("inspect", "1.ovig").out


def test_a_row_leaves_as_often_as_it_is_listed_but_no_more_often_than_it_came(ovig):
    shutil.copy("1.csv", "copy.csv")
    ovig("learn", "1.csv", "copy.csv", "2.csv", "-o", "m.ovig", *GAUSSIAN)
    assert "40 rows equal to" in ovig("unlearn", "m.ovig", "1.csv", "-o", "rest.ovig").err
    ovig("unlearn", "m.ovig", "1.csv", "copy.csv", "-o", "rest.ovig")
    assert rows("rest.ovig") == 40
    told = ovig("unlearn", "m.ovig", "2.csv", "2.csv", "-o", "rest.ovig", status=1).err
    assert "2.csv, line 2: this row was never learned so often" in told


def test_once_leaves_a_model_that_depends_on_order_as_one_pass_does(ovig, monkeypatch):
    words = ("--model", "pa", "--ignore", "length,tiny,colour,id,note")
    ovig("learn", "1.csv", "2.csv", "-o", "once.ovig", *words)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("1.csv").read_bytes())))
    ovig("learn", "1.csv", "-", "2.csv", "-o", "twice.ovig", "--once", *words)
    assert Path("once.ovig").read_bytes() == Path("twice.ovig").read_bytes()


def test_the_same_bytes_in_another_partition_or_sheet_are_other_rows(ovig):
    for site in ("Ystad", "Zwolle"):
        Path(f"events/site={site}").mkdir(parents=True)
        shutil.copy("1.csv", f"events/site={site}")
    for name in ("events/site=Ystad", "events", "events/*/*.csv"):
        ovig("learn", Path(name).absolute(), "-o", "m.ovig", "--resume", "--once", *GAUSSIAN)
    assert rows("m.ovig") == 80
    for private in ("Ystad", "events", Path.cwd().name):
        assert private.encode() not in Path("m.ovig").read_bytes()
    with pd.ExcelWriter("book.xlsx") as book:
        for sheet in "ab":
            ROWS[-10:].to_excel(book, sheet_name=sheet, index=False)
    for sheet in ("a", "b", 1):
        ovig("learn", "book.xlsx", "--sheet", sheet, "-o", "1.ovig", "--resume", "--once")
    assert rows("1.ovig") == 60


@pytest.mark.parametrize("made_by", ["learn", "python"])
def test_a_window_whose_every_step_runs_twice_is_right(ovig, made_by):
    for day in (1, 2, 3) if made_by == "python" else ():
        part = slice(40 * day - 40, 40 * day)
        GaussianClassifier().fit(X[part], y[part]).save(f"{day}.ovig")
    ovig("merge", "1.ovig", "2.ovig", "-o", "w.ovig")
    for step in (("merge", "w.ovig", "3.ovig"), ("subtract", "w.ovig", "1.ovig")):
        assert "skipped" not in ovig(*step, "-o", "w.ovig", "--once").err
        assert "skipped" in ovig(*step, "-o", "w.ovig", "--once").err
    assert_alike(load("w.ovig"), GaussianClassifier().fit(X[40:], y[40:]), X)
    assert [name[0] for name in names(ovig, "w.ovig")] == ["2", "3"]
    assert "count again" in ovig("merge", "w.ovig", "3.ovig", "-o", "x.ovig").err


def test_a_part_is_found_among_rows_that_came_from_python(ovig):
    GaussianClassifier().fit(X[:80], y[:80]).save("w.ovig")
    ovig("merge", "w.ovig", "3.ovig", "-o", "w.ovig")
    line = ("subtract", "w.ovig", "1.ovig", "-o", "w.ovig")
    assert "warning" not in ovig(*line, "--once").err
    assert "skipped" in ovig(*line, "--once").err
    assert "already left" in ovig(*line, status=1).err
    assert rows("w.ovig") == 80


def test_models_that_overlap_in_part_cannot_be_merged_once(ovig):
    ovig("merge", "1.ovig", "2.ovig", "-o", "a.ovig")
    load("1.ovig").partial_fit(X[:5], y[:5]).save("b.ovig")
    for other in ("a.ovig", "b.ovig"):
        assert "not the rest" in ovig("merge", "1.ovig", other, "-o", "m", "--once", status=1).err
    with pytest.warns(DataWarning, match="'1.csv' were counted already, and now count again"):
        load("a.ovig").merge(load("1.ovig"))


@pytest.mark.parametrize("size", [40, 30_000], ids=["listed", "sampled"])
def test_models_of_arrays_warn_of_rows_that_come_twice(size):
    cells, labels = np.random.default_rng(0).normal(size=(2 * size, 2)), np.arange(2 * size) % 2
    cuts = np.s_[:size], np.s_[size:], np.s_[: size - 1 : -1], np.s_[size // 5 : size + size // 5]
    a, b, b_reversed, across = (GaussianClassifier().fit(cells[at], labels[at]) for at in cuts)
    both = a.merge(b)
    for again in (b, b_reversed, across):
        with pytest.warns(DataWarning, match="'model 2' were counted already") as told:
            assert both.merge(again).class_count_.sum() == 3 * size
        assert [warning.filename for warning in told] == [__file__]
    with pytest.warns(DataWarning, match="of 'model 3' were counted already"):
        a.merge(b, b)


@pytest.mark.filterwarnings("error:.*counted already")
@pytest.mark.parametrize(("size", "values"), [(1, 2), (5, 2), (200, 2), (200, 10), (200, 10**6)])
def test_models_of_rows_that_are_equal_only_by_chance_merge_in_silence(size, values):
    rng = np.random.default_rng(0)
    days = [(rng.integers(values, size=(size, 2)), rng.integers(2, size=size)) for _ in range(20)]
    first, *others = (GaussianClassifier().fit(*day) for day in days)
    assert first.merge(*others).class_count_.sum() == 20 * size


def test_a_part_that_has_half_gone_is_not_subtracted_in_silence(ovig):
    ROWS[:1].to_csv("0.csv", index=False)
    ovig("merge", "?.ovig", "-o", "w.ovig")
    ovig("learn", "0.csv", "-o", "2.ovig", "--resume")
    line = ("subtract", "w.ovig", "2.ovig", "-o", "w.ovig")
    assert "only some" in ovig(*line, "--once", status=1).err
    assert "may have gone already" in ovig(*line, status=1).err
    assert rows("w.ovig") == 120


@pytest.mark.parametrize("hidden_by", ["equal rows", "a sample"])
def test_a_part_is_not_subtracted_twice_where_its_rows_cannot_show_that(ovig, hidden_by):
    rng = np.random.default_rng(0)
    for name, size in (("large", 20_000), ("small", 6)):
        x = rng.integers(2, size=size) if hidden_by == "equal rows" else rng.normal(size=size)
        pd.DataFrame({"x": x, "y": np.arange(size) % 2}).to_csv(f"{name}.csv", index=False)
        ovig("learn", f"{name}.csv", "-o", f"{name}.ovig", *GAUSSIAN)
    ovig("merge", "large.ovig", "small.ovig", "-o", "w.ovig")
    line = ("subtract", "w.ovig", "small.ovig", "-o", "w.ovig")
    assert "warning" not in ovig(*line).err
    assert "may have gone already" in ovig(*line, status=1).err
    ovig("diff", "w.ovig", "large.ovig")


def test_a_part_of_a_source_is_subtracted_quietly_if_the_model_lists_its_rows(ovig):
    ROWS[:1].to_csv("0.csv", index=False)
    ovig("learn", "0.csv", "-o", "0.ovig", *GAUSSIAN)
    assert "warning" not in ovig("subtract", "1.ovig", "0.ovig", "-o", "rest.ovig").err
    assert_alike(load("rest.ovig"), GaussianClassifier().fit(X[1:40], y[1:40]), X)


def test_an_erasure_that_is_retried_after_the_model_has_moved_on_removes_nothing(ovig):
    ROWS[:1].assign(id=None, note=None).to_csv("0.csv", index=False)
    ovig("learn", "0.csv", "-o", "2.ovig", "--resume")
    line = ("unlearn", "2.ovig", "0.csv", "-o", "2.ovig", "--receipt", "r.json")
    assert "warning" not in ovig(*line).err
    ovig("learn", "1.csv", "3.csv", "-o", "2.ovig", "--resume")
    assert "already left" in ovig(*line).err
    assert rows("2.ovig") == 120
    ovig("learn", "0.csv", "-o", "2.ovig", "--resume")
    assert "erased 1 row" in ovig(*line).err  # It had come back.


def test_an_unlearned_file_can_be_learned_again(ovig):
    ovig("learn", "2.csv", "-o", "1.ovig", "--resume")
    ovig("unlearn", "1.ovig", "1.csv", "-o", "1.ovig")
    assert names(ovig, "1.ovig") == ["2.csv"]
    ovig("learn", "?.csv", "-o", "1.ovig", "--resume", "--once")
    assert_alike(load("1.ovig"), GaussianClassifier().fit(X, y), X)


def test_the_record_is_bounded_and_says_when_it_cannot_vouch(ovig, monkeypatch):
    monkeypatch.setattr("ovig.limits.MAX_SOURCES", 2)
    ovig("learn", "?.csv", "-o", "m.ovig", *GAUSSIAN)
    assert names(ovig, "m.ovig") == ["2.csv", "3.csv"]
    again = ("-o", "m.ovig", "--resume", "--once")
    assert "cannot tell which are new" in ovig("learn", "?.csv", *again, status=2).err
    assert "only the model's latest 2" in ovig("learn", "3.csv", *again).err
    assert rows("m.ovig") == 120


def test_a_receipt_ties_two_files_together_holds_no_row_and_stops_a_retry(ovig):
    ovig("merge", "?.ovig", "-o", "m.ovig")
    ROWS[:2].to_csv("alice.csv", index=False)
    hashes = [hashlib.sha256(Path("m.ovig").read_bytes()).hexdigest()]
    line = ("unlearn", "m.ovig", "alice.csv", "-o", "m.ovig", "--receipt")
    for bad, status in (("alice.csv", 2), ("m.ovig", 2), ("nowhere/r.json", 1), (".", 1)):
        ovig(*line, bad, status=status)
    ovig(*line, "r.json")
    hashes.append(hashlib.sha256(saved := Path("m.ovig").read_bytes()).hexdigest())
    receipt = json.loads(text := Path("r.json").read_text())
    assert [receipt[side]["sha256"] for side in ("from", "to")] == hashes
    assert [receipt[part]["rows"] for part in ("from", "removed", "to")] == [120, 2, 118]
    assert datetime.fromisoformat(receipt["time"]).tzinfo == UTC
    for private in ("alice", X.id[0], f'"{y[0]}"', str(X.price[0]), Path.cwd().name):
        assert private not in text
    assert b"alice" not in saved

    assert "already left" in ovig(*line, "r.json").err
    assert (Path("m.ovig").read_bytes(), Path("r.json").read_text()) == (saved, text)
    ROWS[2:].to_csv("rest.csv", index=False)
    ovig("learn", "rest.csv", "-o", "refit.ovig", *GAUSSIAN)
    ovig("diff", "m.ovig", "refit.ovig")


@pytest.mark.parametrize("output", ["1.ovig", "other.ovig"])
def test_no_draft_of_a_killed_writer_outlasts_an_erasure(ovig, output):
    killed = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); import ovig.__main__"
    killed += "; from ovig.cli.main import program; program()"
    words = ("learn", "2.csv", "-o", "1.ovig", "--resume")
    assert subprocess.run([sys.executable, "-c", killed, *words]).returncode == -9
    assert list(Path().glob(".1.ovig.*.tmp"))
    ROWS[:2].to_csv("alice.csv", index=False)
    ovig("unlearn", "1.ovig", "alice.csv", "-o", output)
    assert not list(Path().glob(".*"))


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_summary_that_cannot_be_written_does_not_deny_that_the_model_was_saved():
    line = [sys.executable, "-m", "ovig", "learn", "2.csv", "-o", "1.ovig", "--resume", "--json"]
    with Path("/dev/full").open("w") as full:
        run = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
        assert (run.returncode, rows("1.ovig")) == (0, 80)
        assert "is saved, but the summary cannot be written" in run.stderr
        assert subprocess.run(line, stdout=full, stderr=full).returncode == 0


def test_merge_says_which_columns_only_some_sites_have(ovig):
    assert "warning" not in ovig("merge", "?.ovig", "-o", "m.ovig").err
    GaussianClassifier().fit(X.drop(columns="price").assign(length=np.nan), y).save("small.ovig")
    err = ovig("merge", "1.ovig", "small.ovig", "2.ovig", "-o", "m.ovig", "-q").err
    assert "only 2 of 3 models had 'length', 'price': the rows of 'small.ovig'" in err


def test_a_class_that_is_too_small_is_not_saved(ovig):
    least, before = int((y == "dog").sum()), Path("1.ovig").read_bytes()
    line = ("learn", "[23].csv", "-o", "1.ovig", "--resume", "--min-class-rows")
    assert "of 'dog' could give" in ovig(*line, least + 1, status=1).err
    assert Path("1.ovig").read_bytes() == before
    ovig(*line, least)


def test_once_without_resume_does_not_replace_the_model(ovig):
    before = Path("1.ovig").read_bytes()
    assert "--resume" in ovig("learn", "2.csv", "-o", "1.ovig", "--once", status=2).err
    assert Path("1.ovig").read_bytes() == before
