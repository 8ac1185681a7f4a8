"""evaluate, learn, inspect, merge, subtract and unlearn, as a user runs them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual import parse_command_lines
from samples import assert_alike, table

from ovig import OVIG, GaussianClassifier, load, prequential
from ovig.cli.main import COMMANDS
from ovig.errors import DataError, Option

X, y = table("gaussian", seed=0, rows=120)
GAUSSIAN = ("--model", "gaussian")


@pytest.fixture(autouse=True)
def files(ovig):
    rows = X.assign(species=y)
    for name, part in (("all.csv.gz", rows), ("day1.csv", rows[:50]), ("day2.csv", rows[50:])):
        part.to_csv(name, index=False)


def folder_contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_evaluate_gives_what_python_gives(ovig):
    words = ("--ignore", "colour,id,note,length,tiny", "--model", "ovig", "--set", "beta0=2")
    got = json.loads(ovig("evaluate", "all.csv.gz", *words, "--shuffle", 3, "--json").out)
    order = np.random.default_rng(3).permutation(len(y))
    wanted = prequential(OVIG(beta0=2), X[["price", "visits", "constant"]].iloc[order], y[order])
    assert (got["rows"], got["error"]) == (120, wanted.error)
    assert got["log_loss"] == pytest.approx(wanted.log_loss)
    assert f"{wanted.error:.4f}" in ovig("evaluate", "all.csv.gz", *words, "--shuffle", 3).out


def test_folds_from_a_file_and_from_a_pipe_agree(ovig):
    words = ("--folds", "5", *GAUSSIAN, "--json")
    got = json.loads(ovig("evaluate", "all.csv.gz", *words).out)
    command = [sys.executable, "-m", "ovig", "evaluate", "-", *words]
    piped = subprocess.run(command, input=Path("all.csv.gz").read_bytes(), capture_output=True)
    assert json.loads(piped.stdout)["fold_errors"] == got["fold_errors"]
    assert np.mean(got["fold_errors"]) == pytest.approx(got["error"])


def test_every_way_to_the_same_rows_gives_the_same_model(ovig):
    ovig("learn", "all.csv.gz", "-o", "whole.ovig", *GAUSSIAN)
    ovig("learn", "day*.csv", "-o", "glob.ovig", *GAUSSIAN)
    for day in ("day1", "day2"):
        ovig("learn", f"{day}.csv", "-o", f"{day}.ovig", *GAUSSIAN)
        ovig("learn", f"{day}.csv", "-o", "resumed.ovig", "--resume", *GAUSSIAN)
    ovig("merge", "day2.ovig", "day1.ovig", "-o", "merged.ovig")
    for name in ("whole", "glob", "resumed", "merged"):
        assert_alike(load(f"{name}.ovig"), GaussianClassifier().fit(X, y), X)

    ovig("subtract", "whole.ovig", "day1.ovig", "-o", "window.ovig")
    ovig("unlearn", "whole.ovig", "day1.csv", "-o", "whole.ovig")
    for name in ("window", "whole"):
        assert_alike(load(f"{name}.ovig"), GaussianClassifier().fit(X[50:], y[50:]), X)


def test_the_default_model_and_what_inspect_says_of_it(ovig):
    _, out, err = ovig("learn", "all.csv.gz", "-o", "m.ovig", "--quiet")
    assert (out, err.count("\n")) == ("", 1)
    assert "'id' looks like an ID" in err
    facts = json.loads(ovig("inspect", "m.ovig", "--json").out)
    assert (facts["model"], facts["rows"], facts["target"]) == ("lossless", 120, "species")
    assert (facts["classes"], facts["columns"]) == (sorted(set(y)), list(X))
    assert facts["separation"]["length"] > 0.1 > facts["separation"]["constant"]
    text = ovig("inspect", "m.ovig").out
    assert text.index("length") < text.index("constant")


def test_deciding_on_the_command_line(ovig):
    ovig("learn", "all.csv.gz", "-o", "m.ovig", *GAUSSIAN)
    costs = {"cat": {"ant": 9, "bee": 4}}
    Path("costs.json").write_text(json.dumps(costs))
    priors = {"ant": 1, "bee": 2, "cat": 1, "dog": 1}
    wanted = GaussianClassifier(priors=priors, costs=costs, abstain=0.3).fit(X, y).predict(X)
    for given in ("cat:ant=9,cat:bee=4", json.dumps(costs), "costs.json"):
        words = ("--priors", "ant=1,bee=2,cat=1,dog=1", "--costs", given, "--abstain", 0.3)
        got = pd.read_csv(io.StringIO(ovig("predict", "m.ovig", "all.csv.gz", *words).out))
        assert got["prediction"].fillna("").tolist() == [label or "" for label in wanted]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("learn day1.csv absent.csv -o m.ovig", 1, "absent.csv: no such file"),
        ("learn huge.csv -o m.ovig --resume", 1, "huge.csv, line 4, column 'price'"),
        ("learn day1.csv -o m.ovig --model ovig", 1, "day1.csv, line 2, column 'colour'"),
        ("learn day1.csv -o m.ovig --resume --model ovig", 2, "holds a gaussian model"),
        ("learn day1.csv -o day2.csv", 2, "day2.csv is not a model file"),
        ("learn day1.csv -o nowhere/m.ovig", 1, "folder does not exist"),
        ("learn day1.csv -o m.ovig --set depth=3", 2, "no setting 'depth'"),
        ("learn day1.csv -o m.ovig --model forest", 2, "invalid choice"),
        ("learn day1.csv -o m.ovig --jobs 0", 2, "whole number from 1"),
        ("learn day1.csv day2.csv -o m.ovig --jobs 2 --model pa", 2, "order of its rows"),
        ("evaluate day1.csv --folds 99", 1, "99 folds need at least 99 rows"),
        ("unlearn m.ovig all.csv.gz -o m.ovig", 1, "line 52: the model does not hold"),
        ("merge m.ovig other.ovig -o m.ovig", 1, "other.ovig: the models differ"),
        ("subtract m.ovig other.ovig -o m.ovig", 1, "cannot subtract other.ovig"),
        ("inspect day1.csv", 1, "day1.csv is not an ovig model"),
        ("", 2, "COMMAND"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(ovig, line, status, words):
    ovig("learn", "day1.csv", "-o", "m.ovig", *GAUSSIAN)
    OVIG().fit([[0]], ["ant"]).save("other.ovig")
    X[:3].assign(price=[1, 2, 1e307], species="ant").to_csv("huge.csv", index=False)
    before = folder_contents()
    _, out, err = ovig(*line.split(), *(["--quiet"] if line else []), status=status)
    assert (out, err.count("\n")) == ("", 1)
    assert words in err
    assert folder_contents() == before


def test_the_fixture_notices_a_remedy_that_is_worded_for_python(ovig, monkeypatch):
    def fail(_):
        raise DataError(str(DataError("a bad row", Option("on_error", "skip"))))

    monkeypatch.setattr("ovig.cli.commands.inspect.run", fail)
    with pytest.raises(AssertionError, match="pass on_error='skip'"):
        ovig("inspect", "m.ovig", status=1)


@pytest.mark.parametrize("model", ["lossless", "boosted", "gaussian", "ovig", "adaptive", "pa"])
def test_the_header_has_every_answer_even_if_there_is_no_row(ovig, model):
    X[["price", "visits"]].assign(species=y).to_csv("rows.csv", index=False)
    Path("none.csv").write_text("price,visits\n")
    ovig("learn", "rows.csv", "-o", "m.ovig", "--model", model)
    for rows in ("rows.csv", "none.csv"):
        lines = ovig("predict", "m.ovig", rows, "--top-k", 1, "--reasons", 1).out.splitlines()
        assert lines[0] == "prediction,top_1,top_1_p,reason_1,reason_1_log_odds"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(ovig, command):
    out = ovig(command, "--help").out
    assert f"usage: ovig {command}" in out
    assert "".join(COMMANDS[command].split()) in "".join(out.split())
    examples = [line.strip() for line in out.splitlines() if line.startswith("    ovig ")]
    assert examples
    parse_command_lines("```sh\n" + "\n".join(examples) + "\n```")


def test_no_command_needs_an_extra_for_its_help():
    extras = ["dask", "fastapi", "jinja2", "matplotlib", "onnxruntime", "pandas", "statsmodels"]
    code = f"import sys; sys.modules.update(dict.fromkeys({extras}));"
    code += "from ovig.cli.main import build_parser; build_parser()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_interrupt_while_a_command_is_imported_is_one_line(ovig, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ovig.cli.commands.inspect.configure", interrupt)
    assert ovig("inspect", "m.ovig", status=130).err == "ovig: error: interrupted\n"


def test_edit_names_the_models_that_can_be_taken_out(ovig):
    ovig("learn", "day1.csv", "-o", "m.ovig")
    err = ovig("edit", "m.ovig", "--model", "boosted", "-o", "part.ovig", status=2).err
    assert "lossless cannot become boosted: only 'gaussian' can be taken out" in err


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [("--help", {"numpy", "numba", "pyarrow"}), ("predict m.ovig day1.csv", {"sklearn", "pandas"})],
)
def test_heavy_libraries_load_only_where_needed(ovig, line, unwanted):
    ovig("learn", "day1.csv", "-o", "m.ovig")
    command = [sys.executable, "-X", "importtime", "-m", "ovig", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "argparse" in loaded
    assert not loaded & unwanted


@pytest.mark.parametrize(
    "words", [("inspect", "m.ovig"), ("evaluate", "cats.csv", *GAUSSIAN)], ids=lambda it: it[0]
)
def test_a_label_that_the_output_cannot_hold_is_escaped(ovig, monkeypatch, words):
    Path("cats.csv").write_text("a,y\n" + "1,猫\n2,猫\n8,é\n9,é\n" * 5, encoding="utf-8")
    ovig("learn", "cats.csv", *GAUSSIAN, "-o", "m.ovig")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output := io.BytesIO(), "cp1252"))
    ovig(*words)
    assert "\\u732b" in output.getvalue().decode("cp1252")
    assert "é" in output.getvalue().decode("cp1252")
