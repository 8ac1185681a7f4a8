"""`ovig stream` as a real process: live answers, signals, crashes, a full disk, a second writer."""

import json
import os
import random
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from clients import PATIENCE, wait_for

from ovig import GaussianClassifier, load
from ovig.storage.model_file import load_model

pytestmark = pytest.mark.skipif(os.name != "posix", reason="ovig stream needs POSIX")


class Process:
    """`prelude` is Python that runs before the command, to stage a fault."""

    def __init__(self, words, prelude, stdin):
        script = f"import os, signal, sys\n{prelude}\nfrom ovig.cli.main import program\nprogram()"
        command = [sys.executable, "-c", script, "stream", "m.ovig", "--model", "gaussian"]
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(
            [*command, *map(str, words)], stdin=stdin or pipe, stdout=pipe, stderr=pipe, bufsize=0
        )

    def answer(self):
        assert select.select([self.child.stdout], [], [], PATIENCE)[0], "no answer came"
        return self.child.stdout.readline().decode()

    def ask(self, line):
        self.child.stdin.write(f"{line}\n".encode())
        return self.answer()

    def end(self):
        return self.child.wait(PATIENCE), self.child.stderr.read().decode()


@pytest.fixture
def start(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if sys.dont_write_bytecode:  # Or each process would spend most of its time compiling Python.
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
    started = []

    def run(*words, prelude="", file=None):
        with Path(file or os.devnull).open() as stdin:
            started.append(Process(words, prelude, stdin if file else None))
        return started[-1]

    yield run
    for process in started:
        with process.child:
            process.child.kill()


def write_rows(count):
    """rows.csv, with bad and unlabelled lines in it. Gives the rows that are to be learned."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=count)
    X = (rng.normal(size=(count, 2)) + y[:, None]).round(3)
    lines = np.array([f"{a},{b},{k}" for (a, b), k in zip(X, y, strict=True)], object)
    lines[5::17], lines[3::10] = "1,oops,0", "0.5,0.5,"
    Path("rows.csv").write_text("\n".join(["a,b,y", *lines, ""]))
    good = (np.arange(count) % 17 != 5) & (np.arange(count) % 10 != 3)
    return X, y, good


def assert_is_the_model_of_its_rows(X, y, good):
    """The file opens, and holds exactly the rows before its position."""
    position = load_model("m.ovig").position.rows
    rows = np.flatnonzero(good[:position])
    wanted = GaussianClassifier().fit(X[rows], y[rows])
    assert load("m.ovig").class_count_.tolist() == wanted.class_count_.tolist()
    np.testing.assert_allclose(load("m.ovig").predict_proba(X), wanted.predict_proba(X), atol=1e-9)
    return position


def test_answers_each_line_before_the_next_and_holds_the_file(start, ovig):
    process = start("--checkpoint-seconds", 0.05, "--report-seconds", 0.05)
    assert process.ask("size,kind") == "prediction,probability,row,error\n"
    assert process.ask("1,small") == ",,1,\n"
    assert process.ask("9,large") == "small,1.0,2,\n"
    assert "not a number" in process.ask("huge,large")
    assert process.ask("8.5,").startswith("large,")
    # No further row comes, so only the clock can have made this checkpoint.
    wait_for(lambda: Path("m.ovig").exists() and load_model("m.ovig").position.rows == 4)

    Path("more.csv").write_text("size,kind\n2,small\n")
    assert "another process" in ovig("learn", "more.csv", "-o", "m.ovig", "--resume", status=1).err
    status, err = start().end()
    assert (status, "another process" in err) == (1, True)

    process.child.stdin.close()
    status, err = process.end()
    assert status == 0
    assert err.count("4 rows, 2 learned, 1 refused") == 2
    ovig("learn", "more.csv", "-o", "m.ovig", "--resume")
    assert (load_model("m.ovig").rows, load_model("m.ovig").position.rows) == (3, 4)


@pytest.mark.parametrize(("stop", "status"), [("SIGTERM", 0), ("SIGINT", 130), ("pipe", 0)])
def test_saves_when_stopped(start, stop, status):
    # A shell starts background jobs, such as a test run, with Ctrl-C switched off.
    process = start(prelude="signal.signal(signal.SIGINT, signal.default_int_handler)")
    assert json.loads(process.ask('{"a": 1, "y": "x"}'))["prediction"] is None
    assert json.loads(process.ask('{"a": 2, "y": "z"}'))["prediction"] == "x"
    if stop == "pipe":
        process.child.stdout.close()
        process.child.stdin.write(b'{"a": 3}\n')
    else:
        process.child.stdin.write(b'{"a": 3, "y": "half a li')
        process.child.send_signal(getattr(signal, stop))
    got, err = process.end()
    assert (got, "Traceback" in err) == (status, False)
    model = load_model("m.ovig")
    assert (model.labels, model.position.rows) == (["x", "z"], 2 + (stop == "pipe"))
    assert [path.name for path in Path().iterdir()] == ["m.ovig"]


def test_a_signal_inside_the_learner_waits_for_the_row_even_if_nobody_reads(start):
    rows = write_rows(20_000)
    prelude = """
from ovig.sums.moments import Moments
learn = Moments.add_rows
def interrupted(self, *rows):
    learn(self, *rows)
    if self.count.sum() > 50:
        os.kill(os.getpid(), signal.SIGTERM)
Moments.add_rows = interrupted
"""
    assert start("--proba", prelude=prelude, file="rows.csv").end()[0] == 0
    assert 50 < assert_is_the_model_of_its_rows(*rows) < 20_000


def test_survives_sigkill_at_any_moment(start):
    rows, chance = write_rows(1500), random.Random(0)
    words = ("--replay", "--checkpoint-rows", 7, "--json")
    in_a_checkpoint = """
import numpy.lib.format as npy
write = npy.write_array
def dying(*arguments, **options):
    write(*arguments, **options)
    if os.path.exists("m.ovig"):
        os.kill(os.getpid(), signal.SIGKILL)
npy.write_array = dying
"""
    process = start(*words, prelude=in_a_checkpoint, file="rows.csv")
    assert process.end()[0] == -signal.SIGKILL
    assert (position := assert_is_the_model_of_its_rows(*rows)) == 7
    assert len(list(Path().glob(".*.tmp"))) == 1

    # Each process gets only part of the rows and no end of input, so it is alive for its kill.
    lines = Path("rows.csv").read_bytes().splitlines(keepends=True)
    for last in (400, 800, 1200):
        process = start(*words)
        process.child.stdin.write(b"".join(lines[:last]))
        answers = [process.answer() for _ in range(chance.randrange(1, 200))]
        time.sleep(chance.uniform(0, 0.01))
        process.child.kill()
        assert process.end()[0] == -signal.SIGKILL
        answered = [json.loads(line)["row"] for line in [*answers, *process.child.stdout]]
        assert answered[0] == position + 1
        position = assert_is_the_model_of_its_rows(*rows)
        assert position <= answered[-1], "a row was saved that nobody had the answer to"

    process = start(*words, file="rows.csv")
    assert len(process.child.stdout.readlines()) == 1500 - position
    assert process.end()[0] == 0
    assert assert_is_the_model_of_its_rows(*rows) == 1500
    assert sorted(path.name for path in Path().iterdir()) == ["m.ovig", "rows.csv"]


def test_a_full_disk_leaves_the_last_checkpoint_whole(start, monkeypatch):
    # Under `make coverage`, the process would meet the full disk again in saving its counts.
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)
    rows = write_rows(100)
    prelude = """
import resource
rename = os.replace
def then_full(source, target):
    rename(source, target)
    if str(target).endswith("m.ovig"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
os.replace = then_full
"""
    process = start("--checkpoint-rows", 30, prelude=prelude, file="rows.csv")
    status, err = process.end()
    assert (status, len(process.child.stdout.readlines())) == (1, 101)
    assert err.count("will try again") == 2
    assert err.endswith("the rows after 30 are not saved\n")
    assert assert_is_the_model_of_its_rows(*rows) == 30
    assert sorted(path.name for path in Path().iterdir()) == ["m.ovig", "rows.csv"]


def test_a_replay_answers_the_rows_whose_answers_met_a_full_disk(start):
    rows, words = write_rows(3000), ("--replay", "--checkpoint-rows", 500, "--json")
    prelude = """
import resource
os.dup2(os.open("answers", os.O_WRONLY | os.O_CREAT), 1)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
"""
    status, err = start(*words, prelude=prelude, file="rows.csv").end()
    assert (status, "standard output" in err) == (1, True)
    *first, _ = Path("answers").read_bytes().split(b"\n")
    assert 0 < assert_is_the_model_of_its_rows(*rows) <= len(first) < 3000
    again = start(*words, file="rows.csv")
    answered = {json.loads(line)["row"] for line in [*first, *again.child.stdout]}
    assert (again.end()[0], answered) == (0, {*range(1, 3001)})
    assert assert_is_the_model_of_its_rows(*rows) == 3000


def test_a_signal_ends_a_solve_that_would_take_too_long(start):
    rows = write_rows(3000)
    prelude = """
import time
from ovig.model.state import State
solve = State.solved
def endless(self):
    if self.counts.sum() > 700:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(10_000)
    return solve(self)
State.solved = endless
"""
    process = start("--checkpoint-rows", 200, prelude=prelude, file="rows.csv")
    answers = process.child.stdout.readlines()
    assert process.end()[0] == 0
    assert 600 < assert_is_the_model_of_its_rows(*rows) == len(answers) - 1 < 3000


def test_a_read_only_pipe_follows_a_writer_whose_waiting_rows_outlast_a_kill(start):
    words = ("--id", "id", "--target", "y")
    writer = start(*words, "--checkpoint-seconds", 1000)
    writer.ask('{"id": 1, "a": 1, "y": "x"}')
    writer.ask('{"id": 2, "a": 9}')
    writer.child.kill()
    writer.end()
    replica, writer = start("--read-only"), start(*words, "--checkpoint-rows", 1)
    assert json.loads(writer.ask('{"id": 2, "y": "z"}'))["prediction"] == "x"
    wait_for(lambda: json.loads(replica.ask('{"a": 9, "y": "x"}'))["prediction"] == "z")
    assert load("m.ovig").class_count_.tolist() == [1, 1]
