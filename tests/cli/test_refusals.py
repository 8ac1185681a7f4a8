"""Mistakes on the command line get one error that names them, and leave the model as it was."""

import json
from pathlib import Path

import pandas as pd
import pytest
from clients import some_rows

from ovig import diff, load

MISTAKES = {
    "edit m.ovig -o m.ovig": "nothing to change",
    "edit m.ovig --rename size -o m.ovig": "give the old name",
    "edit m.ovig --rename size=a --rename size=b -o m.ovig": "names 'size' twice",
    "learn unlabelled.csv -o n.ovig": "no labelled row",
    "learn rows.csv --set effort -o n.ovig": "'effort' is not of the",
    "learn rows.csv --delimiter ab -o n.ovig": "must be one character",
    "learn rows.csv --encoding klingon -o n.ovig": "klingon",
    "learn rows.csv -o -": "cannot go to standard output",
    "unlearn m.ovig unlabelled.csv": "no labelled row",
    "score m.ovig unlabelled.csv": "no labelled row",
    "score m.ovig rows.csv --by size,colour": "name one column",
    "predict m.ovig other.csv": "none of the model's columns",
    "predict m.ovig rows.csv --costs a=3": "is not TRUT",
    "predict m.ovig rows.csv --costs absent.json": "absent.json",
    "predict m.ovig rows.csv --threshold 0.3": "needs a positive class",
    "predict m.ovig rows.csv --threshold 0.3 --positive a --costs a:b=2": "both choose",
    "predict m.ovig rows.csv --abstain 7": "is not between",
    "export m.ovig -o m.pkl": "a .ovig or a .onnx file",
    "export m.ovig -o -": "cannot go to standard output",
    "serve m.ovig --port 70000": "is not a port",
    "serve m.ovig --pending soon": "is not a time",
    "serve m.ovig --target size --port 0": "one of the model's features",
    "merge empty -o n.ovig": "no .ovig file",
}


@pytest.fixture
def files(ovig):
    rows = pd.DataFrame(some_rows(90))
    rows.to_csv("rows.csv", index=False)
    rows.assign(y="").to_csv("unlabelled.csv", index=False)
    Path("other.csv").write_text("height,shape\n1,round\n2,flat\n")
    Path("empty").mkdir()
    ovig("learn", "rows.csv", "--model", "gaussian", "-o", "m.ovig")


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(ovig, files, line):
    before = load("m.ovig")
    status, _, err = ovig(*line.split(), status=None)
    errors = [text for text in err.splitlines() if "error:" in text]
    assert status in (1, 2)
    assert len(errors) == 1
    assert MISTAKES[line] in errors[0]
    assert diff(load("m.ovig"), before).same
    assert not Path("n.ovig").exists()


def test_a_folder_keeps_all_its_rows_if_one_row_of_a_request_is_in_no_model(ovig, files):
    rows = pd.read_csv("rows.csv")
    Path("days").mkdir()
    for day in range(2):
        rows[day::2].to_csv("day.csv", index=False)
        ovig("learn", "day.csv", "--model", "gaussian", "-o", f"days/{day}.ovig")
    pd.concat([rows[:2], rows[2:3].assign(size=0.123456)]).to_csv("request.csv", index=False)
    assert "line 4" in ovig("unlearn", "days", "request.csv", status=1).err
    for day in range(2):
        assert json.loads(ovig("inspect", f"days/{day}.ovig", "--json").out)["rows"] == 45
