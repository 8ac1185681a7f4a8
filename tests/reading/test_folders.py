"""Folders, globs and Hive partitions, through `read` and through the commands."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import dataset, parquet
from samples import assert_alike, table

from ovig import OVIG, DataError, GaussianClassifier, load, read

X, y = table("gaussian", seed=0, rows=120)
SITES = np.array(["north", "NA", "São Paulo/2=b", None])[np.arange(120) % 4]
ROWS = X.assign(site=SITES, year=2020 + np.arange(120) % 3, species=y)
FEATURES = ROWS.drop(columns="species")
GAUSSIAN = ("--model", "gaussian")


@pytest.fixture(autouse=True)
def events(ovig):
    """As Spark leaves it: no pandas metadata, and some files of its own."""
    rows = pa.Table.from_pandas(ROWS).replace_schema_metadata()
    parquet.write_to_dataset(rows, "events", ["site", "year"], basename_template="p{i}.parquet")
    Path("events/_SUCCESS").touch()
    Path("events/_manifest.json").write_text('{"files": 4}')
    Path("events/site=north/.p0.parquet.crc").write_bytes(b"crc")
    shutil.copytree("events/site=north", "events/_temporary/0/site=north")


def answers(ovig, *words):
    return pd.read_csv(io.StringIO(ovig("predict", *words).out), keep_default_na=False)


@pytest.mark.parametrize(
    "names", [["events"], ["events/*"], ["events/**"], ["events/**/*.parquet"], "by the shell"]
)
def test_every_way_to_name_a_partitioned_table_gives_the_model_of_its_frame(ovig, names):
    names = list(Path().glob("events/site=*/*/*")) if isinstance(names, str) else names
    err = ovig("learn", *names, "-o", "m.ovig", *GAUSSIAN).err
    assert err.count("warning") == err.count("look like IDs")
    assert err.count("\n") <= 5
    assert_alike(load("m.ovig"), GaussianClassifier().fit(FEATURES, y), FEATURES)


def test_rows_and_keys_come_as_pyarrow_gives_them():
    wanted = dataset.dataset("events", partitioning="hive").to_table().to_pandas()
    reader = read("events")
    got = reader.whole().to_pandas()
    pd.testing.assert_frame_equal(got[list(wanted)], wanted, check_dtype=False)
    assert (reader.rows, reader.bytes_read, reader.file.target) == (120, reader.size, "species")
    assert len(reader.whole().table) == 120


def test_a_partition_at_a_time_gives_the_same_model_and_can_be_unlearned(ovig):
    for folder in Path("events").glob("site=*"):
        ovig("learn", folder, "-o", "m.ovig", "--resume", *GAUSSIAN)
    assert_alike(load("m.ovig"), GaussianClassifier().fit(FEATURES, y), FEATURES)
    ovig("unlearn", "m.ovig", "events/site=north/year=2020/p0.parquet", "-o", "m.ovig")
    kept = (ROWS.site != "north") | (ROWS.year != 2020)
    assert_alike(load("m.ovig"), GaussianClassifier().fit(FEATURES[kept], y[kept]), FEATURES)


def test_a_model_without_the_keys_still_predicts_resumes_and_unlearns(ovig):
    whole = GaussianClassifier().fit(X, y)
    whole.save("m.ovig")
    got = answers(ovig, "m.ovig", "events/*/*/*.parquet", "--keep", "id,site").set_index("id")
    assert got.prediction[X.id].tolist() == whole.predict(X).tolist()
    assert got.site[X.id].tolist() == [site or "" for site in SITES]
    assert "does without it" in ovig("learn", "events", "-o", "m.ovig", "--resume").err
    ovig("unlearn", "m.ovig", "events", "-o", "m.ovig")
    assert_alike(load("m.ovig"), whole, X)


def test_keys_do_not_spoil_what_worked_without_them(ovig):
    assert (
        "only in the names" in ovig("learn", "events/site=NA/year=2020/p0.parquet", "-o", "m").err
    )
    assert list(load("m").feature_names_in_) == list(X)
    others = ("--ignore", "length,tiny,colour,id,note,year")
    ovig("learn", "events/**/*.parquet", "-o", "m", "--model", "vig", *others)
    assert list(load("m").feature_names_in_) == ["price", "visits", "constant"]
    shutil.copytree("events", "run=7/tables/events")
    assert read("run=7/tables/events").whole().table.names == (*X, "site", "year")


def test_a_key_may_be_the_target_and_keeps_the_type_that_pandas_gave_it(ovig):
    codes = np.array(["01234", "1234", "7"])[np.arange(120) % 3]
    X.assign(code=codes, species=y).to_parquet("coded", partition_cols=["species", "code"])
    ovig("learn", "coded", "--target", "species", "-o", "m.ovig", *GAUSSIAN)
    rows = X.assign(code=codes)
    assert_alike(load("m.ovig"), GaussianClassifier().fit(rows, y), rows)
    assert len(answers(ovig, "m.ovig", "coded")) == 120


def test_files_of_any_format_and_columns_make_one_table(ovig):
    Path("mixed").mkdir()
    rows = X.assign(species=y)
    rows[:40].drop(columns="colour").to_csv("mixed/a.csv.gz", index=False)
    rows[40:80].iloc[:, ::-1].to_parquet("mixed/b", index=False)
    rows[80:].to_json("mixed/c.jsonl", orient="records", lines=True, double_precision=15)
    rows[:0].to_csv("mixed/0.csv", index=False)
    for name, text in (("README", "Notes"), ("a.csv.bak", "a,b\n1,2"), ("part-3.csv", "")):
        Path("mixed", name).write_text(text)
    assert "passed over 3 files" in ovig("learn", "mixed", "-o", "m.ovig", *GAUSSIAN).err
    wanted = GaussianClassifier().fit(X.assign(colour=X.colour.mask(X.index < 40)), y)
    assert_alike(load("m.ovig"), wanted, X)
    with pytest.warns(UserWarning, match="passed over"):
        batch = read("mixed").whole()
    assert_alike(GaussianClassifier().fit(*batch), wanted, X)
    assert batch.table.place(41) == "mixed/b, row 2"
    for words in ((), ("--shuffle", 0), ("--folds", 3)):
        assert json.loads(ovig("evaluate", "mixed", *GAUSSIAN, *words, "--json").out)["rows"] == 120


def test_a_column_that_many_files_lack_gets_one_warning(ovig):
    rows = X.assign(species=y)
    for part in range(4):
        rows[part::4].drop(columns=["visits"] * (part > 0)).to_csv(f"{part}.csv", index=False)
    err = ovig("learn", "?.csv", "--categorical", "visits", "-o", "m.ovig", *GAUSSIAN).err
    assert err.count("lacks the model's 'visits'") == 1
    assert load("m.ovig").class_count_.sum() == 120


def test_files_with_no_header_keep_their_positions_beside_a_key(ovig):
    for day in (1, 2):
        Path(f"plain/day={day}").mkdir(parents=True)
        Path(f"plain/day={day}/000000_0").write_text(f"1.5,{day},a\n8.5,{day + 2},b\n" * 3)
    OVIG().fit(*read("plain").whole()).save("m.ovig")
    assert load("m.ovig").feature_names_in_.tolist() == ["x1", "x2", "day"]
    assert answers(ovig, "m.ovig", "plain").prediction.tolist() == ["a", "b"] * 6


def test_what_is_no_plain_folder_of_tables_is_refused():
    Path("empty").mkdir()
    Path("events/_delta_log").mkdir()
    for name, words in (("empty", "holds no table"), ("events", "Delta"), ("e*/*.x", "no such")):
        with pytest.raises(DataError, match=words):
            read(name)


def test_no_way_to_name_a_delta_table_reads_it_but_to_list_its_files():
    Path("events/_delta_log").mkdir()
    for name in ("events/site=north", "events/*", "events/**/*.parquet", "."):
        with pytest.raises(DataError, match="Delta table 'events'"):
            read(name)
    assert len(read([*Path().glob("events/site=north/*/*")]).files) == 3


def test_a_name_may_begin_with_a_tilde():
    Path("~draft.csv").write_text("a,y\n1,x\n")
    assert read("~draft.csv").file.target == "y"


def test_checksums_backups_and_unfinished_copies_are_no_tables():
    Path("drop").mkdir()
    tables = ["000000_0", "a.csv", "a.csv.1", "part-0.c000"]
    for name in (*tables, "a.csv~", "a.csv.md5", "a.csv.sha256", "b.csv._COPYING_"):
        Path("drop", name).write_text("a,y\n1,x\n")
    with pytest.warns(UserWarning, match="passed over 4 files"):
        assert [Path(it.source).name for it in read("drop").files] == tables


def test_predict_writes_parquet_in_which_kept_columns_keep_their_types(ovig):
    kept = {
        "key": pa.array([2**60 + 1, None] * 60),
        "at": pa.array(pd.date_range("2024-01-01 01:02:03.5", periods=120, tz="Asia/Tokyo")),
        "day": pa.array(pd.date_range("2024-01-01", periods=120).date),
        "flag": pa.array([True, False, None] * 40),
        "share": pa.array([0.1, None, 3.0] * 40),
        "formula": pa.array(["=1+1", "", None] * 40),
    }
    parquet.write_table(pa.table({name: X[name] for name in X} | kept), "in.parquet", 50)
    (model := GaussianClassifier(abstain=0.9).fit(X, np.unique(y, return_inverse=True)[1])).save(
        "m"
    )
    words = ("--keep", ",".join(kept), "--proba", "--top-k", 1, "--novelty", 0.1)
    ovig("predict", "m", "in.parquet", "-o", "out.parquet", *words)
    got = parquet.read_table("out.parquet")
    assert got.select(list(kept)).equals(pa.table(kept))
    assert got["prediction"].to_pylist() == model.predict(X).tolist()
    assert 0 < got["prediction"].null_count < 120
    np.testing.assert_allclose(got["p_2"], model.predict_proba(X)[:, 2], atol=1e-9)

    parquet.write_table(parquet.read_table("in.parquet")[:0], "none.parquet")
    ovig("predict", "m", "none.parquet", "-o", "empty.parquet", *words)
    assert parquet.read_table("empty.parquet").equals(got[:0])
    inside = "events/site=NA/year=2020/p0.parquet"
    assert "overwrite the rows" in ovig("predict", "m", "events", "-o", inside, status=2).err
