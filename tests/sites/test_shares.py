"""Making shares, sharing only once, and merging them."""

import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import NAMES, PLAN, patients, plan, share_all, with_sites, write_rows

from ovig import (
    BoostedClassifier,
    DataError,
    DataWarning,
    GaussianClassifier,
    SettingError,
    diff,
    load,
    sites,
)
from ovig.plans.plan_file import read_plan
from ovig.sharing import sending
from ovig.sharing.share_file import load_share
from ovig.sharing.site_counts import count_rows

pytest.importorskip("opendp")
pytestmark = pytest.mark.filterwarnings("ignore::ovig.DataWarning")

TOML = """
target = "ill"
classes = ["no", "yes"]
spellings = { yes = ["Y"] }
missing = [-999]
[columns]
age = { range = [0, 100], whole = true }
dose = { range = [0, 10] }
ward = { values = ["medical", "surgical", "other"], spellings = { medical = ["MED"] } }
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text(TOML)


def read(name):
    return Path(name).read_bytes()


def test_keys_are_private_and_are_never_replaced(ovig):
    ovig("keys", "north")
    before = read("north.key")
    assert os.name == "nt" or stat.S_IMODE(Path("north.key").stat().st_mode) == 0o600
    assert "north.key exists" in ovig("keys", "north", status=2).err
    assert read("north.key") == before
    Path("south.pub").write_text("mine")
    ovig("keys", "south", status=2)
    assert (read("south.pub"), Path("south.key").exists()) == (b"mine", False)


def test_the_site_alone_is_told_what_falls_outside_the_plan(ovig):
    X, y = patients(200)
    rows = X.assign(ill=y, notes="seen 3 times", mixed=["1"] * 199 + ["x"])
    rows.loc[:5, "ward"] = "MED", "Surgical", "leprosy", "leprosy", "", "medical"
    rows.loc[6:8, "age"] = 140, -3, -999
    rows.loc[9:10, "ill"] = "Y", "perhaps"
    rows.drop(columns="dose").rename(columns={"age": "Age"}).to_csv("a.csv", index=False)
    checked = ovig("share", "p.toml", "a.csv", "--check", "--json")
    report = json.loads(checked.out)
    assert (report["rows"], report["labels"]["values"]) == (199, {"perhaps": 1})
    assert report["columns"]["ward"]["values"] == {"Surgical": 1, "leprosy": 2}
    age = {"filled": 198, "cells": 2, "values": {}, "lowest": -3, "highest": 140}
    assert report["columns"]["age"] == age
    assert "the plan has 'surgical'" in checked.err
    assert "'dose' has no value" in checked.err
    assert not Path(os.environ["OVIG_STATE_DIR"]).exists()
    assert "leprosy" in ovig("share", "p.toml", "a.csv", "-o", "a.share").err
    assert not any(word in read("a.share") for word in (b"leprosy", b"perhaps", b"a.csv", b"notes"))


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.replace({"yes": "Yes"}),
        lambda rows: rows.replace({"surgical": "SURG", "other": "SURG"}),
        lambda rows: rows.assign(age=rows["age"] * 12),
        lambda rows: rows[:0],
        lambda rows: rows.rename(columns={"age": "age_years"}),
        lambda rows: rows.assign(ward=[f"ward {n % 9}" for n in range(len(rows))]),
    ],
)
def test_another_spelling_or_unit_does_not_use_up_the_one_share(ovig, change):
    X, y = write_rows("right.csv", 200)
    change(X.assign(ill=y)).to_csv("wrong.csv", index=False)
    assert "--allow-outside" in ovig("share", "p.toml", "wrong.csv", "-o", "a.share", status=1).err
    assert "would be refused" in ovig("share", "p.toml", "wrong.csv", "--check", status=1).err
    assert not Path("a.share").exists()
    ovig("share", "p.toml", "right.csv", "-o", "a.share")
    Path("q.toml").write_text(f'study = "second"{TOML}')
    ovig("share", "q.toml", "wrong.csv", "-o", "b.share", "--allow-outside")


def test_a_file_that_repeats_another_is_not_counted_twice(ovig):
    X, y = write_rows("a.csv", 200)
    X.assign(ill=y)[50:].to_parquet("backup.parquet")
    for copy in ("a.csv", "backup.parquet"):
        failed = ovig("share", "p.toml", "a.csv", copy, "-o", "a.share", status=1)
        assert f"{copy} repeats rows of a.csv" in failed.err


def test_the_same_rows_give_the_same_file_in_any_order_format_or_name():
    X, y = write_rows("a.csv", 300)
    assert not sites.share(PLAN, "a.csv", output="a.share").repeated
    first = read("a.share")
    Path("a.share").unlink()
    X.assign(ill=y)[::-1].to_parquet("a.parquet")
    X[:100].assign(ill=y).to_json("1.jsonl", orient="records", lines=True)
    X[100:].assign(ill=y).to_csv("2.csv", sep=";", decimal=",", index=False)
    for number, rows in enumerate([("a.parquet",), (["1.jsonl", "2.csv"],), (X.to_numpy(), y)]):
        assert sites.share(PLAN, *rows, output=f"{number}.share").repeated
        assert read(f"{number}.share") == first


def test_other_rows_of_the_same_people_are_refused():
    X, y = patients(400)
    sites.share(PLAN, X[:300], y[:300], output="a.share")
    first = read("a.share")
    with pytest.raises(DataError, match=r"'a.share' has been shared under this plan"):
        sites.share(PLAN, X[300:], y[300:], output="a.share")
    for rows in (slice(1, 300), slice(0, 301), slice(250, 400)):
        with pytest.raises(DataError, match="some of these rows have been shared"):
            sites.share(PLAN, X[rows], y[rows], output="b.share")
    with pytest.raises(DataError, match="some of these rows have been shared"):
        sites.share(PLAN, X[:300].assign(dose=X["dose"][:300] / 2), y[:300], output="b.share")
    assert (read("a.share"), Path("b.share").exists()) == (first, False)
    with pytest.warns(DataWarning, match="1 other share"):
        sites.share(PLAN, X[300:], y[300:], output="b.share")
    with pytest.warns(DataWarning, match="epsilons add up"):
        sites.share(plan(study="again"), X, y, output="c.share")


def test_a_key_shares_once_even_from_another_account_or_folder(monkeypatch):
    agreed, (X, y) = with_sites(), patients(300)
    sites.share(agreed, X, y, key="north.key", output="a.share")
    with pytest.raises(DataError, match="have been shared under this plan, as 'north'"):
        sites.share(agreed, X, y, key="south.key", output="b.share")
    shutil.copy("north.key", "copy.key")
    with pytest.raises(DataError, match="'north' has been shared"):
        sites.share(agreed, *patients(300, 1), key="copy.key", output="b.share")
    monkeypatch.setenv("OVIG_STATE_DIR", "elsewhere")
    with pytest.raises(DataError, match="'north' has been shared"):
        sites.share(agreed, X[1:], y[1:], key="north.key", output="b.share")
    monkeypatch.setenv("OVIG_STATE_DIR", "nowhere")
    with pytest.raises(DataError, match="no record here"):
        sites.share(agreed, X, y, key="copy.key", output="a.share")
    sites.share(agreed, X, y, key="north.key", output="b.share")
    assert read("b.share") == read("a.share")


def test_a_crash_after_any_byte_could_have_left_gives_the_same_file(monkeypatch):
    (X, y), leaked = patients(300), []

    class Dying:
        def __init__(self, path):
            self.write = leaked.append

        def __enter__(self):
            return self

        def __exit__(self, *_):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(sending, "output", Dying)
        sites.share(PLAN, X, y, output="a.share")
    with pytest.raises(DataError, match="has been shared"):
        sites.share(PLAN, X[1:], y[1:], output="a.share")
    sites.share(PLAN, X, y, output="a.share")
    assert leaked == [read("a.share")]


def test_nothing_is_shared_without_a_sound_record(ovig, monkeypatch):
    write_rows("a.csv", 100)
    ovig("share", "p.toml", "a.csv", "-o", "a.share")
    (record,) = Path(os.environ["OVIG_STATE_DIR"]).rglob("*.record")
    record.write_bytes(read(record)[:-100])
    assert "no telling" in ovig("share", "p.toml", "a.csv", "-o", "b.share", status=1).err
    monkeypatch.setenv("OVIG_STATE_DIR", "a.csv")
    assert "no record of it" in ovig("share", "p.toml", "a.csv", "-o", "b.share", status=1).err
    assert not Path("b.share").exists()


def test_a_share_needs_the_right_key_and_overwrites_nothing_else():
    agreed, rows = with_sites(), patients(50)
    sites.keys("west")
    sites.share(agreed, *rows, key="south.key", output="south.share")
    for given, key, output, message in [
        (agreed, None, "a.share", "masks the shares of"),
        (agreed, "west.key", "a.share", "none of the plan's sites"),
        (agreed, "north.pub", "a.share", "not a site's private key"),
        (PLAN, "north.key", "a.share", "needs no key"),
        (agreed, "north.key", "north.key", "would be overwritten"),
        (agreed, "north.key", "south.share", "the share of 'south'"),
        (agreed, "north.key", "absent/a.share", "cannot write"),
        (agreed, "north.key", None, "needs a file"),
    ]:
        with pytest.raises(SettingError, match=message):
            sites.share(given, *rows, key=key, output=output)


def test_only_a_person_s_first_rows_count(ovig):
    Path("q.toml").write_text(f'person = "Patient ID"\nrows_per_person = 2{TOML}')
    X, y = patients(90)
    rows = X.assign(ill=y, patient_id=np.arange(90) % 20)
    rows[:50].to_csv("a.csv", index=False)
    rows[50:].astype({"patient_id": float}).to_parquet("b.parquet")
    report = json.loads(ovig("share", "q.toml", "a.csv", "b.parquet", "--check", "--json").out)
    assert (report["rows"], report["over_limit"]) == (40, 50)
    assert report == sites.share("q.toml", rows, y, check=True).to_dict()
    Path("c.csv").write_text("age,ill,patient_id\n30,no,7\n40,no,\n")
    assert "c.csv, line 3" in ovig("share", "q.toml", "c.csv", "--check", status=1).err
    write_rows("d.csv", 10)
    assert "Patient ID" in ovig("share", "q.toml", "d.csv", "--check", status=2).err


def test_merge_names_a_missing_repeated_damaged_or_foreign_share(ovig):
    agreed = with_sites()
    share_all(agreed, rows=50)
    share_all(with_sites(epsilon=2), "other", rows=50)
    shutil.copy("east.share", "copy.bin")
    whole = read("east.share")
    Path("flipped.bin").write_bytes(whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:])
    Path("short.bin").write_bytes(whole[:-9])
    share = load_share("east.share")
    Path("forged.bin").write_bytes(share._replace(words=share.words[::-1]).to_bytes())
    GaussianClassifier().fit(*patients(20)).save("m.ovig")
    for more, message in [
        ([], "no share from 'east'"),
        (["east.share", "copy.bin"], "copy.bin repeats a share that east.share has"),
        (["east.share", "forged.bin"], "different shares of the site 'east'"),
        (["flipped.bin"], "flipped.bin is damaged"),
        (["short.bin"], "short.bin is damaged"),
        (["other/east.share"], "other/east.share was made under the plan"),
        (["other/east.share"], "which differ in 'epsilon'"),
        (["forged.bin"], "do not add up"),
        (["east.share", "m.ovig"], "m.ovig is a gaussian model"),
        (["p.toml"], "p.toml is not an ovig"),
    ]:
        failed = ovig("merge", "north.share", "south.share", *more, "-o", "all.ovig", status=1)
        assert message in failed.err
    assert not Path("all.ovig").exists()
    assert "would be overwritten" in ovig("merge", "*.share", "-o", "east.share", status=2).err
    assert "ovig merge" in ovig("predict", "east.share", "p.toml", status=1).err
    ovig("merge", "*.share", "copy.bin", "--once", "-o", "all.ovig", "--no-solve")
    assert diff(load("all.ovig"), sites.merge([f"{name}.share" for name in NAMES[::-1]])).same
    assert "no site can join or leave" in (
        ovig("subtract", "all.ovig", "east.share", "-o", "less.ovig", status=1).err
    )


def test_without_masks_sites_join_and_withdraw_at_any_time(ovig):
    share_all(PLAN)
    ovig("merge", "north.share", "south.share", "-o", "two.ovig", "--no-solve")
    ovig("merge", "two.ovig", "east.share", "-o", "three.ovig", "--no-solve")
    assert diff(load("three.ovig"), sites.merge(".")).same
    assert not diff(load("three.ovig"), load("two.ovig")).same
    assert "repeats" in ovig("merge", "three.ovig", "east.share", "-o", "x.ovig", status=1).err
    ovig("subtract", "three.ovig", "east.share", "-o", "three.ovig", "--no-solve")
    assert read("three.ovig") == read("two.ovig")
    assert "not hold" in ovig("subtract", "two.ovig", "east.share", "-o", "x.ovig", status=1).err
    ovig("subtract", "two.ovig", "east.share", "--once", "-o", "x.ovig", "--no-solve")
    assert read("x.ovig") == read("two.ovig")


def test_exact_shares_give_the_model_of_the_pooled_rows():
    agreed = with_sites(exact=True)
    X, y = share_all(agreed, rows=300)
    merged, pooled = sites.merge("."), BoostedClassifier(plan=agreed).fit(X, y)
    assert diff(merged, pooled).same
    assert np.array_equal(merged.predict_proba(X), pooled.predict_proba(X))
    merged.save("m.ovig", solve=False)
    assert merged.merge(load("m.ovig"), once=True).class_count_.sum() == len(X)
    with pytest.warns(DataWarning, match="could not be checked"):
        merged.unlearn(X[:10], y[:10])
    assert diff(merged, BoostedClassifier(plan=agreed).fit(X[10:], y[10:])).same


def test_inspect_says_of_every_kind_of_file_who_can_learn_what(ovig):
    share_all(with_sites(), rows=50)
    share_all(with_sites(exact=True), "exact", rows=50)
    write_rows("a.csv", 50, seed=9)
    ovig("share", "p.toml", "a.csv", "-o", "alone.bin")
    ovig("merge", "*.share", "-o", "private.ovig")
    ovig("merge", "exact", "-o", "exact.ovig")
    ovig("learn", "a.csv", "--model", "gaussian", "-o", "m.ovig")
    pd.read_csv("a.csv")[:1].to_csv("request.csv", index=False)
    ovig("unlearn", "m.ovig", "request.csv", "--receipt", "r.json")
    for file, kind, words in [
        ("m.ovig", "model", "as sensitive as the rows"),
        ("exact.ovig", "model", "as sensitive as the rows"),
        ("private.ovig", "private model", "epsilon = 1 and delta = 1e-06"),
        ("alone.bin", "share", "with all the noise"),
        ("north.share", "share", "At most 1 of the 3 sites"),
        ("exact/north.share", "share", "NO noise"),
        ("p.toml", "plan", "outside the guarantee"),
        ("north.key", "private key", "It is secret"),
        ("north.pub", "public key", "may go to anyone"),
        ("r.json", "receipt", "confirm an exact guess"),
        ("r.json", "receipt", "names the model files"),
        (next(Path("north.key.shared").rglob("*.record")), "record of a share", "hashes"),
    ]:
        assert json.loads(ovig("inspect", file, "--json").out)["kind"] == kind
        assert words in " ".join(ovig("inspect", file).out.split())
    assert Path("north.key").read_text().split()[3] not in ovig("inspect", "north.key").out
    assert "nor an export, share" in ovig("inspect", "a.csv", status=1).err


def test_inspect_knows_a_server_s_store(serve):
    serve()("learn", rows=[{"size": 1, "y": "a"}])
    summary = sites.inspect("m.ovig.sqlite")["privacy"]["summary"]
    assert "whole rows" in summary
    assert "hashes of the ID and of the row" in summary


NUMBER = {"x": {"range": [0, 2000]}}
DATES = {name: {"range": ["2020-01-01", "2021-01-01"]} for name in "wx"}


@pytest.mark.parametrize(
    ("columns", "header", "usual", "swaying", "option"),
    [
        (NUMBER, "x,ill", '"1,200",yes', '"1,5",no', {"decimal": ","}),
        (NUMBER, "x;ill", "1.200;yes", "1.5;no", {"decimal": "."}),
        (NUMBER, "x\till", "1.200\tyes", "1,5\tno", None),
        (NUMBER, "x;ill", "12,5;yes", "1.5;no", None),
        (NUMBER, "", '{"X": 1200, "ill": "yes"}', '{"x": 1, "ill": "no"}', {"ignore": "x"}),
        (
            DATES,
            "w,x,ill",
            "25/03/2020,02/11/2020,yes",
            "25/03/2020,02/25/2020,no",
            {"dates": "day-first", "on_error": "skip"},
        ),
        ({"x": {"values": ["médical"]}}, "x,ill", "médical,yes", "Zoë,no", {"encoding": "cp1252"}),
    ],
)
def test_one_row_cannot_change_how_the_others_are_read(columns, header, usual, swaying, option):
    agreed = read_plan(plan(columns=columns))

    def cells(*first, **reading):
        lines = [*filter(None, [header]), *first, *[usual] * 200]
        Path(name := "a.csv" if header else "a.jsonl").write_text("\n".join(lines), "cp1252")
        return count_rows(agreed, sending.read_rows(agreed, name, reading)).histograms.cells()

    if option:
        with pytest.raises(DataError, match=r"pass \w+=|spell it one way"):
            cells(swaying)
    if header:
        assert np.abs(cells(swaying, **option or {}) - cells(**option or {})).max() <= 1


def test_records_with_two_spellings_of_a_column_are_refused():
    with pytest.raises(DataError, match="'Age' under another spelling too"):
        sites.share(PLAN, [{"Age": 30}, {"age": 40}], ["no", "yes"], check=True)
