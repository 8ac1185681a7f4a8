import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import EVERY, assert_alike, estimator, table
from scipy.sparse import csr_array

from ovig import DataError, GaussianClassifier, LosslessClassifier, SettingError, load, read
from ovig.labelling import shortlist


def two_classes(rng, rows, width=6):
    y = np.arange(rows) % 2
    return rng.normal(size=(rows, width)) + 3 * y[:, None] * (np.arange(width) == 0), y


@pytest.mark.parametrize("name", EVERY)
def test_the_choice_depends_on_no_order_repeat_or_batch(name, monkeypatch):
    model, (pool, _) = estimator(name).fit(*table(name, 0)), table(name, 1, 150)
    chosen = model.suggest(pool, 4)
    assert len(set(chosen)) == 4
    monkeypatch.setattr(shortlist, "_CELLS", 500)
    mixed = pd.concat([pool, pool[:80]]).sample(frac=1, random_state=0)
    assert mixed.index[model.suggest(mixed, 4)].tolist() == chosen.tolist()


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_it_asks_near_the_border_and_for_one_of_many_near_duplicates(form):
    rng = np.random.default_rng(0)
    model, (pool, _) = GaussianClassifier().fit(*two_classes(rng, 200)), two_classes(rng, 3000)
    doubt = model.predict_proba(pool).min(axis=1)
    assert doubt[model.suggest(form(pool), 10)].min() >= np.quantile(doubt, 0.9)
    clones = pool[doubt.argmax()] + 1e-5 * rng.normal(size=(600, 6))
    chosen = model.suggest(form(np.vstack([clones, np.delete(pool, doubt.argmax(), 0)])), 10)
    assert (len(chosen), np.sum(chosen < 600)) == (10, 1)


def test_a_sentence_is_not_asked_for_again_with_another_ending():
    stems = [
        "my card was eaten by the machine",
        "where has the money gone",
        "the app shows nothing",
    ]
    pool = pd.DataFrame({"text": [f"{stem} {n}" for stem in stems for n in range(15)]})
    known = pd.DataFrame({"text": ["please send me a new card", "I want a refund of that fee"]})
    chosen = LosslessClassifier().fit(known, ["card", "fee"]).suggest(pool, 3)
    assert sorted(chosen // 15) == [0, 1, 2]


def test_small_pools_and_bad_requests():
    model = GaussianClassifier().fit([[0.0], [1]], ["a", "a"])
    assert sorted(model.suggest([[3.0], [np.nan], [3], [-0.0], [0]], 9)) == [0, 1, 3]
    with pytest.raises(SettingError, match="n must be"):
        model.suggest([[1.0]], 0)
    with pytest.raises(DataError, match="no row"):
        model.suggest(np.zeros((0, 1)))
    for use in (model.suggest, model.learn_unlabelled):
        with pytest.raises(SettingError, match="labelled=False"):
            use(read(io.BytesIO(b"x1,y\n1,\n2,a\n"), like=model))


def awkward(rows):
    cells = [
        [f"r{t}", f"{t % 28 + 1}/0{t % 9 + 1}/2024", f"{t},5%", f"-{t},125 kg", t % 3 == 0]
        for t in rows
    ]
    frame = pd.DataFrame(cells, columns=["id", "day", "share", "mass", "paid"])
    frame["code"] = [["=1+1", "@home", "007", "-999", 'a "b"\nc'][t % 5] for t in rows]
    return frame.assign(kind=[["no", "yes"][t % 2] for t in rows])


def test_a_filled_sheet_teaches_what_the_pools_own_rows_would(ovig):
    known, pool = awkward(range(30)), awkward(range(30, 60))
    known.to_csv("known.csv", sep=";", index=False)
    pool.drop(columns="kind").to_csv("pool.csv", sep=";", index=False)
    for name in ("m.ovig", "direct.ovig"):
        ovig("learn", "known.csv", "-o", name, "--ignore=id", "--missing=-999")
    out = ovig("suggest", "m.ovig", "pool.csv", "-n", 20, "--keep", "id").out
    header, *rows = csv.reader(io.StringIO(out))
    assert header == list(pool)
    assert [row[-1] for row in rows] == [""] * 20
    assert not any(cell.strip().startswith(("=", "@")) for row in rows for cell in row)
    model, ids = load("m.ovig"), [row[0] for row in rows]
    places = model.suggest(read("pool.csv", labelled=False, like=model), 20)
    assert pool["id"][places].tolist() == ids

    labelled = pool.set_index("id").loc[ids[:15]]
    for row, kind in zip(rows, labelled["kind"], strict=False):
        row[-1] = kind
    with Path("filled.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    assert "left out 5 rows" in ovig("learn", "filled.csv", "--resume", "-o", "m.ovig").err
    labelled.to_csv("same.csv", sep=";")
    ovig("learn", "same.csv", "--resume", "-o", "direct.ovig")
    assert_alike(
        load("m.ovig"),
        load("direct.ovig"),
        read("pool.csv", labelled=False, like=model).whole().table,
    )

    rest = ovig("suggest", "m.ovig", "pool.csv", "--keep=id", "--exclude", "filled.csv")
    assert set(pd.read_csv(io.StringIO(rest.out))["id"]) == set(pool["id"]) - set(ids)
    assert "only 10 distinct rows" in rest.err


def test_a_kept_column_that_the_model_would_learn_is_named(ovig):
    Path("known.csv").write_text("a,kind\n1,x\n2,x\n8,y\n9,y\n")
    Path("pool.csv").write_text("id,a,kind\nu,1,x\nv,5,y\nw,oops,y\n")
    ovig("learn", "known.csv", "-o", "m.ovig")
    got = ovig("suggest", "m.ovig", "pool.csv", "-n1", "--keep=id,kind", "--on-error=skip")
    assert (got.out, "--ignore id\n" in got.err) == ("id,a,kind\nv,5,\n", True)


def test_a_sheet_has_the_columns_that_were_all_gaps(ovig):
    Path("known.csv").write_text("n,a,day,s,gone,kind\n,1,,,,x\n,2,,,,x\n,8,,,,y\n,9,,,,y\n")
    Path("pool.csv").write_text("n,a,day,s\n7,5,2024-03-04,=k\n,1,,\n")
    ovig("learn", "known.csv", "-o", "m.ovig")
    sheet = ovig("suggest", "m.ovig", "pool.csv").out.splitlines()
    assert sheet[0] == "n,a,day,s,gone,kind"
    assert {*sheet[1:]} == {"7,5,2024-03-04,\u200b=k,,", ",1,,,,"}


def test_a_round_is_excluded_though_its_digits_were_cut(ovig):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(6) * 12_345_678_901, "us")
    pool = pd.DataFrame({"a": np.sqrt(np.arange(6) + 0.5), "at": times})
    pool.assign(kind=list("xxxyyy")).to_csv("pool.csv", index=False)
    ovig("learn", "pool.csv", "-o", "m.ovig")
    sheet = pd.read_csv(io.StringIO(ovig("suggest", "m.ovig", "pool.csv", "-n4").out))
    sheet.to_csv("round.csv", index=False, float_format="%.10g")
    assert "only 2 distinct" in ovig("suggest", "m.ovig", "pool.csv", "--exclude=round.csv").err
