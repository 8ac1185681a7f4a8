"""Kills, a full disk, and the example that `make live` runs."""

import resource
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from clients import (
    PATIENCE,
    assert_is_batch_model,
    copy_as_after_a_crash,
    labels_of,
    numbered,
    some_rows,
    unlabelled,
    wait_for,
)

from ovig import load
from ovig.serving import checkpoints
from ovig.serving.store import Store

ROOT = Path(__file__).parents[2]
IDS = ("--id", "id", "--target", "y")


def python(*words):
    done = subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_kills_under_load_lose_nothing_and_retries_count_once():
    assert "5 kills" in python("-m", "benchmarks.kills", "--kills=5", "--model=gaussian")


def test_the_example_replays_its_stream():
    assert "100 rows learned, 200 waiting" in python("examples/live.py", "--port=0", "--rows=300")


def test_recovery_logs_no_cell(serve, capfd):
    client = serve("--checkpoint-seconds", 1000)
    for label in ("private", "Private"):
        reply = client("learn", rows=[{"size": 1, "y": label}])
    assert "private" in reply["warnings"][0]
    copy_as_after_a_crash(client)
    client.stop()
    serve(path="copy-m.ovig")
    log = capfd.readouterr().err
    assert ("recovered 2 rows" in log, "private" in log) == (True, False)


@pytest.mark.parametrize("moment", ["before the checkpoint", "before the log is cut"])
def test_the_files_as_a_crash_leaves_them_give_the_same_model_and_measures(
    serve, monkeypatch, moment
):
    client, rows = serve(*IDS, "--checkpoint-seconds", 1000), numbered(some_rows(40))
    client("learn", rows=rows[:20])
    client("predict", rows=unlabelled(rows[20:]))
    client("labels", labels=labels_of(rows[20:30]))
    if moment == "before the log is cut":
        monkeypatch.setattr(Store, "checkpointed", lambda *_: None)
        client.server.service.checkpoints.save()
    copy_as_after_a_crash(client)
    before, after = client("status"), serve(*IDS, path="copy-m.ovig")("status")
    assert (after["rows"], after["waiting"]) == (30, 10)
    assert after["measures"]["served"]["total"] == before["measures"]["served"]["total"]
    assert_is_batch_model(load("copy-m.ovig").predict_proba, rows[:30])


@contextmanager
def full_disk():
    """No file of this process can be written past its first few bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_gives_an_error_and_no_acknowledgement(serve):
    client, rows = serve(*IDS, "--checkpoint-seconds", 1000), numbered(some_rows(40))
    client("learn", rows=rows[:20])
    client("predict", rows=unlabelled(rows[30:]))
    with full_disk():
        client("learn", 507, key="k", rows=rows[20:30])
        client("learn", 507, rows=[{"size": 1, "other": 2, "y": "new"}])
        client("labels", 507, labels=labels_of(rows[30:]))
        client("unlearn", 507, rows=rows[:5])
        client("predict", 507, rows=[{"id": "has to wait", "size": 1}])
        client.server.service.checkpoints.rows_left = 0
        wait_for(lambda: client("status")["saving_fails"])
        assert_is_batch_model(client.probabilities, [*rows[:20]])
    assert client("learn", key="k", rows=rows[20:30])["learned"] == 10
    assert client("labels", labels=labels_of(rows[30:]))["learned"] == 10
    client.stop()
    assert_is_batch_model(load("m.ovig").predict_proba, rows)
    assert load("m.ovig").classes_.tolist() == [*"abc"]


def test_a_stop_waits_for_a_checkpoint_that_is_under_way(serve, monkeypatch):
    client, began = serve("--checkpoint-seconds", 0.01), threading.Event()

    def slow(*arguments, draft=checkpoints.draft_model, **options):
        began.set()
        time.sleep(0.5)
        return draft(*arguments, **options)

    monkeypatch.setattr(checkpoints, "draft_model", slow)
    client("learn", rows=some_rows(10))
    assert began.wait(PATIENCE)
    client.stop()
    assert load("m.ovig").class_count_.sum() == 10
