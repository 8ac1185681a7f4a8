"""A row means the same through every door, whichever door the model learned through."""

import io
import json
import sys
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import assert_alike

from ovig import OVIG, DataError, DataWarning, GaussianClassifier, LosslessClassifier, load, read
from ovig import dask as on_dask
from ovig.river import Classifier
from ovig.storage.model_file import load_model

LABELS = {
    "words": ["é", "None of them", "b"],
    "whole numbers": [3, -1, 10],
    "booleans": [True, False, True],
}


def draw(seed, labels, rows=48):
    """Every kind of column, each with gaps. The first row has none, for the pipe to go by."""
    rng = np.random.default_rng(seed)
    k = np.resize([0, 1, 2], rows)

    def among(*values):
        return np.array(values, object)[(k + rng.poisson(0.7, rows)) % len(values)]

    start = pd.Timestamp("2024-02-27")
    X = pd.DataFrame(
        {
            "Body Mass": rng.normal(k, 2).round(3),
            "visits": pd.array(rng.poisson(1 + k), "Int64"),
            "paid": pd.array(among(True, False), "boolean"),
            "day": start + pd.to_timedelta(rng.poisson(2 + 2 * k), "D"),
            "moment": start + pd.to_timedelta(rng.integers(1, 9999, rows) * (1 + k) * 60 + 7, "s"),
            "colour": among(" red", "e\u0301cru", "light, blue ", "red", "écru"),
            "scale": ["more", *among("2.0", "2", "more", "true", "TRUE", "few", "none")[1:]],
            "note": among(*(f"please tell me about my {it} again" for it in ("card", "bill"))),
        }
    )
    gaps = rng.random(X.shape) < 0.12
    gaps[0] = False
    return X.mask(gaps).astype({"colour": "str", "scale": "str", "note": "str"}).mask(gaps), [
        labels[j] for j in k
    ]


def as_arff(frame, path):
    def kind(column):
        if column.dtype.kind == "M":
            return 'date "yyyy-MM-dd HH:mm:ss"'
        return "numeric" if column.dtype.kind in "fib" and column.name != "y" else "string"

    def cell(value, name):
        if pd.isna(value):
            return "?"
        return str(float(value)) if kind(frame[name]) == "numeric" else f"'{value}'"

    head = [f"@attribute '{name}' {kind(frame[name])}" for name in frame]
    rows = [",".join(map(cell, row, frame)) for row in frame.astype(object).to_numpy()]
    path.write_text("\n".join(["@relation r", *head, "@data", *rows]) + "\n", "utf-8")


def as_json(frame, path):
    frame.to_json(path, orient="records", lines=True, date_format="iso")


def records(X):
    return [{k: v for k, v in row.items() if pd.notna(v)} for row in X.to_dict("records")]


FILES = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "semicolons.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "jsonl": as_json,
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "arff": as_arff,
}
FRAMES = {
    "pandas": lambda X: X,
    "objects": lambda X: X.astype(object),
    "categoricals": lambda X: X.astype(dict.fromkeys(X.select_dtypes("string"), "category")),
    "nullable": lambda X: X.convert_dtypes(),
    "pyarrow backend": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "records": records,
}
DOORS = [*FILES, *FRAMES, "river", "pipe csv", "pipe jsonl", "dask", "http"]


class Doors:
    def __init__(self, ovig, serve, monkeypatch, kind):
        self.ovig, self.serve, self.monkeypatch, self.kind = ovig, serve, monkeypatch, kind
        self.options = "--model", kind._model_name

    def file(self, door, frame):
        FILES[form := door.removeprefix("pipe ")](frame, path := Path(f"rows.{form}"))
        return path

    def stream(self, door, frame, *options):
        with self.file(door, frame).open() as lines:
            self.monkeypatch.setattr(sys, "stdin", lines)
            return self.ovig("stream", "m.ovig", "--json", "--proba", *options)

    def post(self, route, frame, *options):
        """Send a frame's rows to a server of their own, and return its reply."""
        rows = [*map(json.loads, self.file("jsonl", frame).read_text().splitlines())]
        client = self.serve("-q", *options, model=self.kind._model_name)
        reply = client(route, rows=rows)
        client.stop()
        return reply

    def learn(self, door, X, y):
        """Learn the rows into m.ovig, and return the warnings that were given."""
        for name in ("m.ovig", "m.ovig.sqlite"):
            Path(name).unlink(missing_ok=True)
        if door == "http":
            return "".join(self.post("learn", X.assign(y=y)).get("warnings", ()))
        if door in FILES:
            file = self.file(door, X.assign(y=y))
            return self.ovig("learn", file, "-o", "m.ovig", "-q", *self.options).err
        if door.startswith("pipe"):
            return self.stream(door, X.assign(y=y), "--target", "y", "-q", *self.options).err
        if door == "river":
            model = Classifier(self.kind())
            for row, label in zip(records(X), y, strict=True):
                model.learn_one(row, label)
            model = model.to_estimator()
        elif door == "dask":
            model = on_dask.fit(self.kind(), dd.from_pandas(X.assign(y=y), 3), "y")
        else:
            model = self.kind().fit(FRAMES[door](X), y)
        model.save("m.ovig")
        return ""

    def predict(self, door, X):
        """A frame of probabilities, with the classes as text."""
        model = load("m.ovig")
        if door in FILES:
            answers = self.ovig("predict", "m.ovig", self.file(door, X), "--proba", "--json").out
            found = pd.DataFrame(map(json.loads, answers.splitlines())).iloc[:, 1:]
        elif door.startswith("pipe"):
            lines = self.stream(door, X).out.splitlines()
            found = [json.loads(line)["probabilities"] for line in lines]
        elif door == "http":
            found = [
                row["probabilities"] for row in self.post("predict", X, "--read-only")["answers"]
            ]
        elif door == "river":
            found = [*map(Classifier(model).predict_proba_one, records(X))]
        elif door == "dask":
            found = on_dask.predict_proba(model, dd.from_pandas(X, 2)).compute()
        else:
            found = model.predict_proba(FRAMES[door](X))
        names = [str(label).lower() for label in model.classes_]
        return pd.DataFrame(pd.DataFrame(found).to_numpy(float), columns=names).sort_index(axis=1)


@pytest.mark.filterwarnings("error::ovig.DataWarning")
@pytest.mark.parametrize("learning", DOORS)
def test_every_pair_of_doors_gives_the_same_probabilities(ovig, serve, monkeypatch, learning):
    seed = DOORS.index(learning)
    for turn, (name, labels) in enumerate(LABELS.items()):
        kind = LosslessClassifier if turn == seed % 3 else GaussianClassifier
        (X, y), asked = draw(seed + turn, labels), draw(100 + seed, labels, 12)[0]
        doors = Doors(ovig, serve, monkeypatch, kind)
        doors.learn("pandas", X, y)
        expected = doors.predict("pandas", asked)
        assert expected.std().min() > 0.01
        assert doors.learn(learning, X, y) == ""
        for door in DOORS[turn::3] if kind is GaussianClassifier else DOORS:
            got = doors.predict(door, asked)
            pd.testing.assert_frame_equal(got, expected, atol=1e-6, obj=f"{name} by {door}")
        # The same rows leave by any door, whichever they came in by.
        assert load("m.ovig").unlearn(X[6:], y[6:]).class_count_.sum() == 6


@pytest.mark.parametrize(
    ("values", "named"), [(["01234", "1234", "77"], "'01234'"), (["NA", "EU", "US"], "'NA'")]
)
@pytest.mark.parametrize("learning", DOORS)
def test_what_a_format_cannot_carry_is_kept_or_named(
    ovig, serve, monkeypatch, learning, values, named
):
    X, y = pd.DataFrame({"code": values * 4, "size": np.arange(12.0) // 3}), [*"abc"] * 4
    doors = Doors(ovig, serve, monkeypatch, GaussianClassifier)
    told = doors.learn(learning, X, y)
    if learning.endswith(("csv", "xlsx")):
        assert named in told
        return
    assert told == ""
    expected = GaussianClassifier().fit(X, y).predict_proba(X)
    assert (expected.argmax(axis=1) == [0, 1, 2] * 4).all()
    for door in DOORS:
        np.testing.assert_allclose(doors.predict(door, X), expected, atol=1e-6, err_msg=door)


GOOD = [
    '{"a": 1, "c": "red", "y": "p"}',
    '{"a": 3, "c": "blue", "y": "q"}',
    '{"a": 2, "c": "red", "y": "q"}',
]
ODD_ROWS = {
    "an object in a plain column": ([*GOOD, '{"a": {"k": 1}, "c": "red", "y": "p"}'], ()),
    "a vector in a plain column": ([*GOOD, '{"a": [1, 2], "c": "red", "y": "p"}'], ()),
    "a list of words": ([*GOOD, '{"a": 1, "c": ["x", "z"], "y": ["p"]}'], ()),
    "gaps": ([*GOOD, '{"a": NaN, "c": null, "y": "p"}', '{"a": [], "c": "", "y": "q"}'], ()),
    "huge integers": ([*GOOD, f'{{"a": {10**20}, "c": {2**53 + 1}, "y": {2**53 + 1}}}'], ()),
    "only new keys": ([*GOOD, '{"z": 1, "y": "p"}'], ()),
    "two spellings in a row": ([*GOOD, '{"a": 5, "A": 2, "c": "red", "y": "p"}'], ()),
    "a raw tab": ([*GOOD, '{"a": 1, "c": "x\tz", "y": "p"}'], ()),
    "booleans": (['{"a": true, "y": true}', '{"a": false, "y": false}'], ()),
    "row numbers": ([f'{{"Unnamed: 0": {n}, {row[1:]}' for n, row in enumerate(GOOD)], ()),
    "an empty key": ([f'{{"": {n}, {row[1:]}' for n, row in enumerate(GOOD)], ()),
    "a vector last": (['{"y": "p", "v": [1, 2]}', '{"y": "q", "v": [3, 5]}'], ()),
    "a nested target": (['{"a": 1, "m": {"y": "p"}}', '{"a": 2, "m": {"y": "q"}}'], ()),
    "ignored by position": ([*GOOD, '{"c": "red", "a": 2, "y": "p"}'], ("--ignore", 1)),
    "strings by position": (GOOD, ("--categorical", "1-2")),
    "the target by position": ([*GOOD, '{"c": "red", "a": 2, "y": "p"}'], ("--target", 2)),
}
BAD_ROWS = {
    '{"a": "big", "y": "p"}': "column 'a': 'big' is not a number",
    '{"a": 1e999, "y": "p"}': "column 'a': 'inf' is not a finite number",
    f'{{"a": {10**400}, "y": "p"}}': "...' is not a finite number",
    '{"a": ["big"], "y": "p"}': "column 'a': '[\"big\"]' is not a number",
    '{"v": [1], "y": "p"}': "'v' has 1 number where earlier rows have 2",
}


@pytest.fixture
def learn_json(ovig, serve, monkeypatch):
    """Learn lines of JSON into a model for each door, and return what each door complained of."""

    def learn(lines, *options):
        Path("rows.jsonl").write_text("".join(f"{line}\n" for line in lines))
        words = "--model", "gaussian", "-q", *options
        skipping = "learn", "rows.jsonl", "-o", "file.ovig", "--on-error", "skip"
        said = {"file": ovig(*skipping, *words).err}
        with Path("rows.jsonl").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            answers = ovig("stream", "pipe.ovig", *words).out.splitlines()
        said["pipe"] = "".join(json.loads(answer)["error"] or "" for answer in answers)
        for door, batches in (("requests", lines), ("one request", [",".join(lines)])):
            client = serve("-q", *options, path=f"{door}.ovig")
            replies = [client.send("learn", f'{{"rows": [{rows}]}}')[1] for rows in batches]
            said[door] = "".join(reply.get("error", "") for reply in replies)
            client.stop()
        return said

    return learn


def assert_same_model(door, rows):
    """Check that a door's model has the columns, classes, conventions and answers of the file's."""
    facts = []
    for model in (load_model("file.ovig"), load_model(f"{door}.ovig")):
        noted = model.schema.conventions
        counts = dict(zip(model.labels, model.counts, strict=True))
        facts.append((model.schema.columns.kinds, counts, noted.target, noted.ignored))
    assert facts[0] == facts[1], door
    assert sum(counts.values()) == rows, door
    asked = read("rows.jsonl", like=load("file.ovig"), on_error="skip").whole().table
    assert_alike(load(f"{door}.ovig"), load("file.ovig"), asked, 1e-9)


@pytest.mark.filterwarnings("ignore::ovig.DataWarning")
@pytest.mark.parametrize("case", ODD_ROWS)
def test_odd_json_gives_the_same_model_through_every_door(learn_json, case):
    lines, options = ODD_ROWS[case]
    said = learn_json(lines, *options)
    for door in ("pipe", "requests", "one request"):
        assert said[door] == ""
        assert_same_model(door, len(lines))


@pytest.mark.filterwarnings("ignore::ovig.DataWarning")
@pytest.mark.parametrize("line", BAD_ROWS, ids=range(len(BAD_ROWS)))
def test_bad_json_gets_the_same_refusal_through_every_door(learn_json, line):
    said = learn_json([*GOOD, '{"v": [1, 2], "y": "p"}', line])
    assert {door: BAD_ROWS[line] in text for door, text in said.items()} == dict.fromkeys(
        said, True
    )
    assert_same_model("pipe", 4)
    assert_same_model("requests", 4)
    assert load_model("one request.ovig").rows == 0


@pytest.mark.filterwarnings("ignore::ovig.DataWarning")
@pytest.mark.parametrize("label", ['{"k": "p"}', "[1]", "NaN", '"?"'])
def test_an_object_or_a_gap_is_no_label_through_any_door(learn_json, label):
    said = learn_json([*GOOD, f'{{"a": 2, "c": "red", "y": {label}}}'])
    assert "left out 1 row with no label" in said["file"]
    assert said["pipe"] == ""  # It answers the row, as it does any other without a label.
    assert said["requests"] == "rows[0], column 'y': the label is missing"
    assert said["one request"] == "rows[3], column 'y': the label is missing"
    assert_same_model("pipe", 3)
    assert_same_model("requests", 3)


@pytest.mark.filterwarnings("ignore::ovig.DataWarning")
def test_every_part_of_an_ignored_object_stays_out_through_every_door(learn_json):
    parts = '{"k": 1, "v": [1, 2]}', '{"k": 2}', '{"later": {"deep": 3}}'
    learn_json(
        [f'{{"m": {m}, {row[1:]}' for m, row in zip(parts, GOOD, strict=True)], "--ignore", "m"
    )
    for door in ("file", "pipe", "requests", "one request"):
        assert load_model(f"{door}.ovig").order == ("a", "c"), door


def test_a_nested_target_is_no_feature_of_a_row_that_waits(serve):
    client = serve("-q", "--id", "id", "--target", "y", path="m.ovig")
    reply = client("predict", rows=[{"id": 1, "a": 1, "y": {"name": "p"}}])
    assert reply["warnings"] == [
        "the target 'y' holds an object or a vector, so the row has no label"
    ]
    assert client("labels", labels=[{"id": 1, "label": "p"}])["learned"] == 1
    client.stop()
    assert load_model("m.ovig").order == ("a",)


def learned(ovig, text, *options):
    Path("rows.csv").write_text(text, "utf-8")
    ovig("learn", "rows.csv", "-o", "m.ovig", "--model", "gaussian", *options)
    return load("m.ovig")


def test_a_padded_csv_is_scored_from_pandas(ovig):
    model = learned(ovig, "n, colour, y\n" + "1, red, A\n1, blue, B\n" * 5)
    X = pd.read_csv("rows.csv")
    assert model.score(X.iloc[:, :2], X[" y"]) == 1


@pytest.mark.parametrize(
    ("classes", "others"),
    [
        (["false", "true"], [[False, True], ["False", "TRUE"], [0, 1]]),
        (["-1", "+1"], [[-1.0, 1.0], [-1, 1], ["-1.0", "1"]]),
        (["01", "02"], [[1, 2]]),
        ([False, True], [["false", "true"], ["0", "1"]]),
        ([3, 7], [["3.0", "+7"], [3.0, 7.0]]),
    ],
)
def test_a_label_is_the_class_that_it_equals(classes, others):
    X = [[0.0], [9.0]]
    model = GaussianClassifier(costs={others[0][0]: {others[0][1]: 1}}).fit(X, classes)
    for labels in others:
        assert model.score(X, labels) == 1
        twice = model.merge(GaussianClassifier().fit(X, labels)).partial_fit(X, labels)
        assert dict(zip(twice.classes_, twice.class_count_, strict=True)) == dict.fromkeys(
            classes, 3
        )
        assert twice.unlearn(X, labels).class_count_.tolist() == [2, 2]


def test_codes_stay_two_classes_in_any_chunks():
    model = GaussianClassifier()
    for label in ["01", "1", "NA", "001", 1, "1.0"]:
        model.partial_fit([[0.0]], [label])
    counts = dict(zip(model.classes_, model.class_count_, strict=True))
    assert counts == {"001": 1, "01": 1, "1": 3, "NA": 1}


def test_classes_that_differ_by_case_get_a_warning():
    one, other = (GaussianClassifier().fit([[0], [1]], [y, "x"]) for y in ("benign", "Benign"))
    for change in (lambda: one.merge(other), lambda: one.partial_fit([[0]], ["Benign"])):
        with pytest.warns(DataWarning, match="'benign' and 'Benign' differ only by case"):
            change()


@pytest.mark.parametrize("values", [[3, 7], [True, False], [2**60 + 1, 2**60 + 2]])
def test_a_whole_number_or_a_boolean_is_one_category(tmp_path, values):
    X, y = pd.DataFrame({"c": pd.Categorical([*values, None] * 4)}), [*"abc"] * 4
    model = GaussianClassifier().fit(X, y)
    expected, rows = model.predict_proba(X), [{"c": value} for value in [*values, None] * 4]
    pl.DataFrame(rows).with_columns(y=1).write_csv(tmp_path / "a.csv")
    if values == [3, 7]:  # pandas writes 3.0, and would round longer numbers.
        X.assign(y=y).to_csv(tmp_path / "b.csv", index=False)
    X.assign(y=y).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row | {"y": "a"}) + "\n" for row in rows))
    files = [read(path, like=model).whole().table for path in tmp_path.iterdir()]
    frames = [pd.DataFrame({"c": pd.array([row["c"] for row in rows])}), pl.DataFrame(rows)]
    for given in (*files, *frames, rows, np.array([[row["c"]] for row in rows], object)):
        np.testing.assert_allclose(model.predict_proba(given), expected)
    np.testing.assert_allclose(model.predict_proba(np.array(values)[:, None]), expected[:2])
    assert expected[0, 0] > 0.5 < expected[1, 1]


def test_codes_that_have_become_numbers_get_a_warning():
    model = GaussianClassifier().fit([{"zip": "01234"}, {"zip": "99999"}], ["a", "b"])
    with pytest.warns(DataWarning, match="column 'zip': its codes have leading zeros"):
        model.predict(pd.read_csv(io.StringIO("zip\n01234\n")))


def test_a_file_s_marks_dates_and_units_apply_in_python(ovig):
    lines = [
        f'u{t},{[-999, t][t % 3 > 0]},{1 + t}/02/2024,{t}%,"{1000 * t:,} kg",'
        f"{['?', 'n/k', 'red'][t % 3]},{['?', t][t % 4 > 0]},{'ab'[t % 2]}"
        for t in range(16)
    ]
    options = "--missing=-999", "--missing", "n/k", "--ignore", "id"
    model = learned(ovig, "\n".join(["id,n,day,share,load,colour,age,y", *lines]), *options)
    out = ovig("predict", "m.ovig", "rows.csv", "--proba").out
    expected, X = pd.read_csv(io.StringIO(out)).iloc[:, 1:], pd.read_csv("rows.csv")
    y, river = X.pop("y"), Classifier(model)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(X[:2]), expected[:2], atol=1e-9)
    one_by_one = pd.DataFrame(map(river.predict_proba_one, X.to_dict("records")))
    np.testing.assert_allclose(one_by_one, expected, atol=1e-9)
    assert model.unlearn(X[:8], y[:8]).class_count_.sum() == 8


def test_a_cell_that_does_not_fit_its_column_is_named():
    model = GaussianClassifier().fit(pd.DataFrame({"n": [1.0, 2]}), [0, 1])
    with pytest.raises(DataError, match="row 1, column 'n': 'two' is not a number"):
        model.predict([{"n": "1"}, {"n": "two"}])
    days = pd.DataFrame({"n": pd.to_datetime(["2024-01-01", "2024-01-09"])})
    with pytest.warns(DataWarning, match="the model has numbers here"):
        model.predict(days)
    with pytest.raises(DataError, match=r"column 'n': .* is not a date"):
        GaussianClassifier().fit(days, [0, 1]).predict([{"n": 1704067200000}])


def test_an_array_follows_the_order_of_the_frame():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    for names in (sorted(f"x{j}" for j in range(1, 11)), [*"jihgfedcba"]):
        X = pd.DataFrame(rng.normal(size=(60, 10)) + np.outer(y, range(10)), columns=names)
        (river := Classifier(OVIG())).learn_many(X, pd.Series(y))
        for model in (OVIG().fit(X, y), river.to_estimator()):
            np.testing.assert_allclose(model.predict_proba(X.to_numpy()), model.predict_proba(X))


@pytest.mark.parametrize("kind", [GaussianClassifier, OVIG])
def test_a_dict_s_keys_are_matched_loosely_or_named(kind):
    X = pd.DataFrame({"Body Mass": [1.0, 2, 8, 9], "age": [1.0, 2, 1, 2]})
    model = Classifier(kind().fit(X, [0, 0, 1, 1]))
    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            loose = model.predict_proba_one({"body_mass": 8.5, "Age": 1})
            assert loose == model.predict_proba_one({"Body Mass": 8.5, "age": 1})
        model.learn_one({"body_mass": 8.5, "age": 1}, 1)
    assert list(model.to_estimator().feature_names_in_) == list(X)
    with pytest.warns(DataWarning, match="none of the model's columns, only 'weight'"):
        model.predict_one({"weight": 8.5})


@pytest.mark.parametrize(("learned_from", "asked_from"), [(0, 1), (1, 0)])
def test_libsvm_that_is_numbered_another_way_gets_a_warning(ovig, learned_from, asked_from):
    for first in (0, 1):
        Path(f"{first}.svm").write_text(f"1 {first}:1 {first + 1}:2\n-1 {first}:2 {first + 1}:1\n")
    ovig("learn", f"{learned_from}.svm", "-o", "m", "--model", "ovig")
    assert "zero_based" in ovig("predict", "m", f"{asked_from}.svm").err
    assert "zero_based" not in ovig("predict", "m", f"{learned_from}.svm").err


def test_a_null_among_arrow_s_labels_is_missing():
    labels = pa.chunked_array([["a", "b"], [None, "a"]]).dictionary_encode()
    for y in (labels, labels.combine_chunks(), labels.to_pandas(types_mapper=pd.ArrowDtype)):
        with pytest.raises(DataError, match="row 2: the label is missing"):
            GaussianClassifier().fit(np.eye(4), y)


def test_vectors_and_objects_become_the_same_columns_everywhere(tmp_path):
    rows = [{"v": [t / 2, t % 3.0], "user": {"age": t, "job": "ab"[t % 2]}} for t in range(12)]
    y, arrow = [*"xz"] * 6, pa.Table.from_pylist(rows)
    arrow.to_pandas().assign(y=y).to_parquet(tmp_path / "a.parquet")
    model = GaussianClassifier().fit(*read(tmp_path / "a.parquet").whole())
    for X in (rows, arrow, arrow.to_pandas(), pl.DataFrame(rows), pd.DataFrame(rows)):
        assert_alike(GaussianClassifier().fit(X, y), model, X, 1e-9)
