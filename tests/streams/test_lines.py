"""What `ovig stream` makes of its lines. It runs in this process, with a file as its input."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clients import assert_is_batch_model, numbered, some_rows

from ovig import GaussianClassifier, diff, load
from ovig.storage.model_file import load_model

GAUSSIAN = ("--model", "gaussian")


@pytest.fixture
def stream(ovig, monkeypatch):
    def run(text, *words, model="m.ovig", status=0):
        Path("input").write_bytes(text if isinstance(text, bytes) else text.encode())
        with Path("input").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return ovig("stream", model, *words, status=status)

    return run


def table(out):
    return list(csv.DictReader(io.StringIO(out)))


def objects(out):
    return [json.loads(line) for line in out.splitlines()]


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def messy(rows=120):
    """Numbers, prices, dates, flags and categories, with gaps, a late column and a late class."""
    rng = np.random.default_rng(0)
    k = rng.integers(2, size=rows) + (np.arange(rows) > rows // 2)
    frame = pd.DataFrame(
        {
            "size": rng.normal(k).round(2),
            "price": [f"${1000 + 300 * v:,.2f}" for v in rng.normal(k)],
            "day": [f"{13 + v}/0{1 + v}/2024" for v in k + rng.integers(3, size=rows)],
            "new": np.where(rng.normal(k) > 1, "true", "false"),
            "colour": np.where(rng.normal(k) > 0.5, "red", "light, blue"),
            "late": rng.normal(k).round(2),
            "kind": np.array(["NA", "01", "é"])[k],
        }
    )
    frame.loc[::7, "size"], frame.loc[:30, "late"], frame.loc[3::11, "colour"] = None, None, None
    frame.loc[5::6, "kind"] = None
    return frame


def shares(ovig, model, file):
    return pd.read_csv(io.StringIO(ovig("predict", model, file, "--proba").out)).filter(like="p_")


@pytest.mark.parametrize("form", ["csv", "semicolons", "no header", "jsonl"])
@pytest.mark.parametrize("first", ["learn", "stream"])
def test_streams_and_files_give_the_same_model(ovig, stream, form, first):
    def text(rows):
        if form == "jsonl":
            return rows.to_json(orient="records", lines=True)
        style = {"sep": ";", "decimal": ","} if form == "semicolons" else {}
        return rows.to_csv(index=False, header=form != "no header", **style)

    rows = messy()
    rows = rows.drop(columns="price") if form in ("semicolons", "jsonl") else rows
    for name, part in {"all": rows, "head": rows[:50], "tail": rows[50:]}.items():
        Path(name).write_text(text(part), "utf-8")
    ovig("learn", "all", "-o", "whole.ovig", *GAUSSIAN)
    if first == "learn":
        ovig("learn", "head", "-o", "m.ovig", *GAUSSIAN)
        assert ", 0 refused" in stream(text(rows[50:])).err
    else:
        assert ", 0 refused" in stream(text(rows[:50]), *GAUSSIAN).err
        ovig("learn", "tail", "-o", "m.ovig", "--resume")
    got, wanted = shares(ovig, "m.ovig", "all"), shares(ovig, "whole.ovig", "all")
    assert list(got) == ["p_01", "p_NA", "p_é"]
    np.testing.assert_allclose(got, wanted, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        GAUSSIAN,
        (*GAUSSIAN, "--priors", "balanced", "--abstain", 0.6),
        (*GAUSSIAN, "--half-life", 20),
        ("--model", "adaptive"),
        ("--model", "lossless"),
        ("--model", "ovig", "--ignore", "colour,late,size"),
    ],
)
def test_a_backlog_gets_the_answers_that_single_rows_get(stream, monkeypatch, options):
    text = messy(60).to_csv(index=False)
    together = objects(stream(text, *options, "--proba", "--json").out)
    monkeypatch.setattr("ovig.serving.stream.pipe._READ_BYTES", 20)
    alone = objects(stream(text, *options, "--proba", "--json", model="alone.ovig").out)
    assert [answer["row"] for answer in alone] == list(range(1, 61))
    assert together[0]["prediction"] is None
    for one, other in zip(together[1:], alone[1:], strict=True):
        assert one["prediction"] == other["prediction"]
        assert one["probabilities"] == pytest.approx(other["probabilities"], abs=1e-6)


def test_the_rolling_error_is_that_of_the_answers(stream):
    rows = messy()
    _, out, err = stream(rows.to_csv(index=False), *GAUSSIAN, "--window", 40)
    wrong = (pd.DataFrame(table(out)).prediction != rows.kind)[rows.kind.notna()]
    assert f"120 rows, 100 learned, 0 refused; error {wrong[-40:].mean():.4f}" in err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"1,oops,x", "column 'b': 'oops' is not a number"),
        (b"1,1_000,x", "column 'b'"),
        (b"1,inf,new", "column 'b'"),
        (b"1e307,1,x", "column 'a'"),
        (b"1,2", "2 cells"),
        (b"1,2,x,4", "4 cells"),
        (b'1,"2,x', "quote"),
        (b"1,2,\xff", "--encoding"),
        (b"a,b,y", "header"),
        (b"1," + b"9" * 200_000 + b",x", "longer than"),
    ],
    ids=range(10),
)
def test_a_bad_csv_line_is_answered_and_changes_nothing(stream, monkeypatch, line, words):
    monkeypatch.setattr("ovig.serving.stream.pipe.MAX_LINE_BYTES", 1000)
    head, tail = b"\xef\xbb\xbfa,b,y\r\n1,2,x\r\n3,1,z\r\n\r\n", b"2,2,x\r\n3,2,"
    answers = table(stream(head + line + b"\n" + tail, *GAUSSIAN).out)
    clean = table(stream(head + tail, *GAUSSIAN, model="clean.ovig").out)
    assert words in answers[2]["error"]
    assert [bool(answer["error"]) for answer in answers] == [False, False, True, False, False]
    assert answers[-1]["probability"] == clean[-1]["probability"]
    assert (load_model("m.ovig").position.rows, load_model("m.ovig").rows) == (5, 3)


@pytest.mark.parametrize(
    "line",
    [
        '{"a": 1, "y"',
        "[1, 2]",
        "{}",
        '{"y": "x"}',
        '{"a": "text", "new": "kind", "y": "x"}',
        '{"a": 1e999, "y": "x"}',
        '{"a": 1' + "0" * 400 + ', "y": "x"}',
        '{"v": [1, 2, 3], "y": "x"}',
        '{"a": ' + "[" * 100_000,
    ],
    ids=range(9),
)
def test_a_bad_json_line_is_answered_and_changes_nothing(stream, line):
    good = json_lines({"a": 1, "v": [1, 2], "y": "x"})
    answers = objects(stream(f"{good}{line}\n" + json_lines({"new": 2, "y": "x"}), *GAUSSIAN).out)
    assert [bool(answer["error"]) for answer in answers] == [False, True, False]
    assert load_model("m.ovig").schema.columns.numbers == ("a", "v.1", "v.2", "new")


def test_json_keys_come_and_go_and_ids_come_back(stream):
    rows = [
        {"id": "first", "a": 0.5},
        {"y": 1, "a": 1, "user": {"zip": "02134", "new": True}, "id": 2},
        {"user": {"zip": "\ud83d"}, "Y": 2, "a": 5},
        {"id": 4, "b": None, "a": 5, "unseen": "?"},
    ]
    answers = objects(stream(json_lines(*rows), *GAUSSIAN, "--target", "y", "--keep", "id").out)
    assert [(a["id"], a["prediction"]) for a in answers[:3]] == [
        ("first", None),
        (2, None),
        (None, "1"),
    ]
    assert answers[3]["prediction"] == "2"
    columns = load_model("m.ovig").schema.columns
    assert (columns.numbers, columns.strings) == (("a", "user.new"), ("user.zip",))


def test_an_id_that_is_an_object_is_refused(stream):
    text = json_lines({"id": {"k": 1}, "a": 1}, {"id": 2, "a": 1})
    _, out, err = stream(text, *GAUSSIAN, "--id", "id", "--target", "y")
    errors = [answer["error"] for answer in objects(out)]
    assert errors == ["column 'id': an ID is a string or a number", None]
    assert "1 waiting" in err


def test_a_position_counts_the_keys_of_a_first_line_that_has_no_label(stream):
    text = json_lines({"n": 1, "a": 1}, {"a": 2, "n": 2, "y": "x"})
    stream(text, *GAUSSIAN, "--target", "y", "--ignore", 1)
    assert load_model("m.ovig").order == ("a",)


def test_a_measurement_is_not_taken_for_the_target(stream):
    stream(
        json_lines({"a": 1, "b": 0.5}, {"a": 1, "b": 0.5, "y": "x"}, {"a": 1, "b": 2}), *GAUSSIAN
    )
    model = load_model("m.ovig")
    assert (model.labels, model.rows, model.schema.conventions.target) == (["x"], 1, "y")


def test_rows_that_are_not_learned_settle_no_column(stream):
    answers = table(stream("a,b,y\nstray,1,\nstray,inf,x\n1,1,x\n", *GAUSSIAN).out)
    assert [bool(answer["error"]) for answer in answers] == [False, True, False]
    assert load_model("m.ovig").schema.columns.numbers == ("a", "b")


def test_warns_of_a_number_column_that_began_with_a_stray(stream):
    text = "a,y\nunknown,x\n" + "".join(f"{n}.5,x\n" for n in range(30))
    assert "column 'a' began with text" in stream(text, *GAUSSIAN).err
    assert "began" not in stream(text, *GAUSSIAN, "--missing", "unknown", model="n.ovig").err


def test_line_breaks_in_cells_need_multiline(stream):
    text = 'a,note,y\r\n1,"two\r\n\r\nparts, ""here""",x\r\n2,plain,z\r\n3,"open,x\r\n'
    answers = table(stream(text, *GAUSSIAN, "--multiline", "--keep", "note").out)
    assert [answer["note"] for answer in answers] == ['two\n\nparts, "here"', "plain", '"open']
    assert [bool(answer["error"]) for answer in answers] == [False, False, True]
    answers = table(stream(text, *GAUSSIAN, model="n.ovig").out)
    assert ["--multiline" in answer["error"] for answer in answers] == [True, True, False, True]


def test_a_model_from_python_keeps_its_labels_and_columns(stream):
    X = pd.DataFrame({"Body Mass": [1, 2, 8, 9], "seen": pd.to_datetime(["2024-01-01"] * 4)})
    GaussianClassifier().fit(X, [0, 0, 1, 1]).save("m.ovig")
    out = stream(
        "seen,body_mass,y\n2024-01-01,1,0\n2024-01-01,9,1\n2024-01-01,9,cat\n", "--json"
    ).out
    assert [answer["prediction"] for answer in objects(out)] == [0, 1, None]
    assert load("m.ovig").class_count_.tolist() == [3, 3]
    assert table(stream("body_mass\n8.5\n").out)[0]["prediction"] == "1"


def test_text_stays_text_and_a_headless_input_gets_no_header(stream):
    out = stream("1,2,\n1,2,=1+1\n1,2,\n", *GAUSSIAN).out
    assert out == ",,1,\n,,2,\n'=1+1,1.0,3,\n"


@pytest.mark.parametrize(
    ("text", "words", "status", "message"),
    [
        ("p,q,r\n1,2,x\n", [], 1, "none of the model's columns"),
        ("a,y\n1,x\n", [], 1, "lacks the model's 'b'"),
        (b"\x1f\x8b\x08\n", [], 1, "compressed"),
        ("a,b,y\n", ["--target", "z"], 2, "has no column 'z'"),
        ("", ["--model", "gaussian"], 2, "drop --model"),
        ("", ["--format", "parquet"], 2, "csv or jsonl"),
        ("a,b,y\n1,2,x\n9,9,z\n5,5,x\n", ["--replay"], 1, "its row 2 is another"),
        ("a,b,y\n1,2,x\n", ["--replay"], 1, "ends after row 1"),
        ("", ["--replay-from", 4], 2, "start at row 3"),
    ],
)
def test_input_that_cannot_be_meant_stops_at_once(stream, text, words, status, message):
    stream("a,b,y\n1,2,x\n3,4,z\n", "--model", "ovig")
    before = Path("m.ovig").read_bytes()
    assert message in stream(text, *words, status=status).err
    assert Path("m.ovig").read_bytes() == before


def test_never_writes_over_a_file_that_is_no_model(stream):
    Path("rows.csv").write_text("a,y\n")
    assert "not an ovig model" in stream("a,y\n1,x\n", model="rows.csv", status=1).err
    assert Path("rows.csv").read_text() == "a,y\n"


def test_replay_from_a_later_row(ovig, stream):
    stream("a,y\n1,x\n2,z\nbad\n4,\n", *GAUSSIAN)
    assert stream("bad\n4,\n5,z\n", "--replay-from", 3, "--json").out.count('"row": 5') == 1
    summary = json.loads(ovig("inspect", "m.ovig", "--json").out)
    assert (summary["position"], summary["rows"]) == (5, 3)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize("way", ["by ID", "whole again, with an ID", "whole again"])
def test_a_late_label_is_scored_against_the_answer_that_was_served(stream, form, way):
    rows, events, delay = numbered(some_rows(150)), [], 40
    for at in range(len(rows) + delay):
        events += [row | {"y": None} for row in rows[at : at + 1]]
        if at >= delay:
            row = rows[at - delay]
            events.append({"id": row["id"], "y": row["y"]} if way == "by ID" else row)
    text = json_lines(*events) if form == "jsonl" else pd.DataFrame(events).to_csv(index=False)
    words = "--keep" if way == "whole again" else "--id", "id", "--target", "y", "--json"
    _, out, err = stream(text, *GAUSSIAN, *words)
    served = [a for a, event in zip(objects(out), events, strict=True) if event["y"] is None]
    error = np.mean([a["prediction"] != row["y"] for a, row in zip(served, rows, strict=True)])
    assert f"error {error:.4f} over the last 150 labelled" in err
    assert_is_batch_model(load("m.ovig").predict_proba, rows)


def test_labels_by_id_count_once_and_may_come_in_a_later_run(stream):
    words = *GAUSSIAN, "--id", "id", "--target", "y", "--classes", "x,z"
    assert "2 waiting" in stream(json_lines({"id": 1, "a": 1}, {"id": "b", "a": 9}), *words).err
    labels = [("1", "x"), (1, "x"), (1, "z"), (3, "x"), ("b", "typo"), ("b", "z")]
    _, out, err = stream(json_lines(*({"id": key, "label": y} for key, y in labels)), *words)
    wanted = [None, None, "another label", "no row with this ID", "allowed classes", None]
    for answer, (key, _), words in zip(objects(out), labels, wanted, strict=True):
        assert answer["id"] == key
        assert words in answer["error"] if words else answer["error"] is None
    assert "2 learned, 3 refused, 0 waiting" in err
    assert (load_model("m.ovig").labels, load_model("m.ovig").rows) == (["x", "z"], 2)


@pytest.mark.parametrize(
    "text",
    [
        '{"id": 1, "y": null}\n{"id": null, "y": "z"}\n{"id": 1, "y": "x"}\n',
        '{"id": 2, "a": 1}\n' + '{"id": 1, "y": "x", "by": "ann"}\n' * 2,
        '{"id": 1, "a": null}\n{"id": 1, "by": "ann"}\n{"id": 1, "a": null, "y": "x"}\n',
        "id,a,y\n1,,\n1,NA,x\n",
        "id,y\n1,\n,z\n1,x\n1,x\n",
        "label,ID\nx,1\n",
    ],
)
@pytest.mark.parametrize("learned", [0, 2])
def test_a_line_that_only_points_to_a_waiting_row_never_replaces_it(stream, text, learned):
    words = *GAUSSIAN, "--id", "id", "--target", "y"
    rows = pd.DataFrame({"a": [0.5, 9.5, 2.5], "y": ["x", "z", "x"]})[2 - learned :]
    stream(json_lines(*rows[:-1].to_dict("records"), {"id": 1, "a": 2.5}), *words)
    assert " 1 learned" in stream(text, *words).err
    assert diff(load("m.ovig"), GaussianClassifier().fit(rows[["a"]], rows.y)).same


@pytest.mark.parametrize(
    "text",
    [
        "id,a,y\nr1,1,x\nr2,big,x\nr3,1,2,x\nr4,1\n",
        'a,y,id\n1,x,r1\nbig,x,r2\n1,2,x,r3\n"1,x,r4\n',
        '{"id":"r1","a":1,"y":"x"}\n{"id":"r2","a":"big"}\n{"id":"r3","a":1,\n{"id":"r4"}\n',
    ],
)
def test_a_refused_line_keeps_its_id(stream, text):
    answers = objects(stream(text, *GAUSSIAN, "--keep", "id", "--target", "y", "--json").out)
    found = [(answer["id"], bool(answer["error"])) for answer in answers]
    assert found == [("r1", False), ("r2", True), ("r3", True), ("r4", True)]
