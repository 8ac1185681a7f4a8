"""What the routes do with good rows: late labels, retries, unlearning, solves and replicas."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clients import (
    PATIENCE,
    assert_is_batch_model,
    labels_of,
    numbered,
    on_disk,
    some_rows,
    unlabelled,
    wait_for,
)
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import log_loss

from ovig import BoostedClassifier, GaussianClassifier, LosslessClassifier, load
from ovig.recipes.boosted import Boosted
from ovig.serving.web import contract
from ovig.serving.web.app import make_app

IDS = ("--id", "id", "--target", "y")


def test_the_served_model_and_its_file_are_the_batch_model(serve, ovig):
    client, rows = serve(model="lossless"), some_rows(90)
    blank = {"prediction": None, "probability": None, "probabilities": {}}
    assert client("predict", rows=[{"size": 1}]) == {"answers": [blank]}
    assert client("model")["rows"] == 0
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda at: client("learn", rows=rows[at : at + 5]), range(0, 90, 5))]
    assert_is_batch_model(client.probabilities, rows, LosslessClassifier)
    described = client("model")
    client.stop()
    assert_is_batch_model(load("m.ovig").predict_proba, rows, LosslessClassifier)
    assert described == json.loads(ovig("inspect", "m.ovig", "--json").out)


def test_a_late_label_scores_the_answer_that_was_served(serve):
    client, rows = serve(*IDS), numbered(some_rows(80))
    client("learn", rows=rows[:20])
    client("model")
    answers = client("predict", rows=unlabelled(late := rows[20:]))["answers"]
    assert [answer["id"] for answer in answers] == [*range(20, 80)]
    client("labels", labels=labels_of(late[:30]))
    client.stop()

    client = serve(*IDS)
    assert client("status")["waiting"] == 30
    client("predict", rows=unlabelled(late))  # A retry, after which the first answers stand.
    client("labels", labels=labels_of(late[30:45]))
    client("learn", rows=late[45:])
    status, truth = client("status"), [row["y"] for row in late]
    assert status["waiting"] == 0
    assert status["measures"]["served"]["total"] == pytest.approx(
        {
            "rows": 60,
            "error": np.mean([a["prediction"] != y for a, y in zip(answers, truth, strict=True)]),
            "previous_label_error": np.mean([y != rows[19]["y"] for y in truth]),
            "log_loss": log_loss(truth, pd.DataFrame([a["probabilities"] for a in answers])),
        }
    )
    assert_is_batch_model(client.probabilities, rows)


def test_repeats_count_once_and_strange_ids_are_named(serve):
    client = serve(*IDS)
    client("predict", rows=[{"id": 7, "size": 1}, {"id": "b", "size": 2}, {"size": 3}])
    labels = [{"id": it, "label": "x"} for it in ("7", 7.0, 8, "b")] + [{"id": "b", "label": "z"}]
    counts = {"learned": 2, "repeated": 1, "unknown": [8], "conflicting": ["b"], "rows": 2}
    assert client("labels", labels=labels) == counts
    assert client("labels", labels=labels) == counts | {"learned": 0, "repeated": 3}
    assert client("learn", rows=[{"id": 7, "size": 1, "y": "x"}])["repeated"] == 1
    assert client("model")["columns"] == ["size"]


def test_a_retry_with_its_key_counts_once_even_after_a_restart(serve):
    client, rows = serve(), some_rows(10)
    with ThreadPoolExecutor(4) as pool:
        replies = [*pool.map(lambda _: client("learn", key="one", rows=rows), range(4))]
    assert [reply["rows"] for reply in replies] == [10] * 4
    client("learn", 422, key="two", rows=[{"size": "big", "y": "a"}])
    client("unlearn", key="two", rows=rows[:2])
    client.stop()
    client = serve()
    assert client("learn", key="one", rows=rows) == replies[0]
    assert client("unlearn", key="two", rows=rows[:2])["unlearned"] == 2
    assert "another request" in client("learn", 422, key="one", rows=rows[:3])["error"]
    assert client("model")["rows"] == 8


@pytest.mark.parametrize("end", ["label", "unlearn", "expiry"])
def test_a_row_that_waits_no_more_leaves_no_trace(serve, end, monkeypatch):
    client = serve(*IDS, "--ignore", "note", "--pending", "1h", "--checkpoint-seconds", 0.01)
    client("learn", rows=some_rows(10))
    client("predict", rows=[{"id": "own-name", "size": 1234.56789, "note": "private"}])
    assert (bool(on_disk("1234.56789")), on_disk("own-name"), on_disk("private")) == (True, [], [])
    label = {"labels": [{"id": "own-name", "label": "a"}]}
    if end == "label":
        client("labels", **label)
    elif end == "unlearn":
        assert client("unlearn", rows=[{"id": "own-name"}])["erased"] == 1
        assert not on_disk("1234.56789")
    else:
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3601)
    wait_for(lambda: not client("status")["waiting"] and not on_disk("1234.56789"))
    assert client("labels", **label)["unknown"] == ["own-name"] * (end != "label")
    assert client("status")["expired"] == (end == "expiry")


def test_unlearned_rows_leave_the_answers_and_the_disk_at_once(serve):
    client, rows = serve("--checkpoint-seconds", 1000), some_rows(40)
    client("learn", rows=[*rows, odd := {"size": 2.0, "colour": "octarine", "y": "a"}])
    assert on_disk("octarine")
    assert client("unlearn", rows=[odd, *rows[:9]]) == {"unlearned": 10, "erased": 0, "rows": 31}
    assert not on_disk("octarine")
    assert_is_batch_model(client.probabilities, rows[9:])
    client("unlearn", 422, rows=rows * 2)
    assert_is_batch_model(load("m.ovig").predict_proba, rows[9:])


def test_a_row_that_was_learned_by_its_id_is_unlearned_once_and_from_its_own_class(serve):
    client, rows = serve(*IDS), numbered(some_rows(40))
    client("learn", rows=rows)
    other = next(row["y"] for row in rows if row["y"] != rows[0]["y"])
    assert "was learned as" in client("unlearn", 422, rows=[rows[0] | {"y": other}])["error"]
    assert client("unlearn", rows=rows[:2] * 2)["unlearned"] == 2
    assert_is_batch_model(client.probabilities, rows[2:])


def test_requests_that_come_at_once_get_their_own_answers_and_errors(serve):
    client, rows = serve(*IDS), numbered(some_rows(60))
    client("learn", rows=rows[:30])
    client("model")
    app, odd = make_app(client.server, None), {"id": "odd", "size": "1,5", "colour": "red"}

    async def post(row):
        headers = [(b"host", b"localhost"), (b"content-type", b"application/json")]
        scope = {"type": "http", "method": "POST", "path": "/predict", "headers": headers}
        given, sent = asyncio.Queue(), asyncio.Queue()
        given.put_nowait({"type": "http.request", "body": json.dumps({"rows": [row]}).encode()})
        await app(scope, given.get, sent.put)
        return sent.get_nowait()["status"], json.loads(sent.get_nowait()["body"])

    async def at_once(rows):
        return await asyncio.gather(*map(post, rows))

    for extra in ([], [{"id": "bad", "size": "big"}], [{"new": 1}], [odd | {"new": 1}]):
        asked = [*unlabelled(rows[30:]), *extra]
        for row, (status, reply) in zip(asked, asyncio.run(at_once(asked)), strict=True):
            alone = client("predict", status, rows=[row])
            for answer in alone.get("answers", ()):
                for name in ("probability", "probabilities"):
                    answer[name] = pytest.approx(answer[name])
            assert reply == alone
    assert client("labels", labels=labels_of(rows[30:]))["learned"] == 30


def test_allowed_classes_stop_a_typo(serve):
    client = serve(*IDS, "--classes", "ham,spam")
    client("predict", rows=[{"id": 1, "size": 1}, {"id": 2, "size": 2}])
    labels = [{"id": 1, "label": "ham"}, {"id": 2, "label": "spma"}]
    assert client("labels", 422, labels=labels)["error"].startswith("labels[1]: 'spma' is not")
    labels[1]["label"] = "spam"
    assert client("labels", labels=labels)["learned"] == 2


def test_a_model_from_python_keeps_its_labels_and_gives_its_reasons(serve):
    frame = pd.DataFrame(some_rows(60)).rename(columns={"size": "Body Mass"})
    X, y = frame.drop(columns="y"), frame.y.map("abc".index)
    (model := GaussianClassifier().fit(X, y)).save("m.ovig")
    client = serve()
    reply = client("predict", rows=[{"colour": "red", "body_mass": 2, "new": 1}], reasons=2)
    (answer,), row = reply["answers"], [{"Body Mass": 2, "colour": "red"}]
    assert (answer["prediction"], reply["unknown_columns"]) == (model.predict(row)[0], ["new"])
    why = model.explain(row)
    reasons = {it["column"]: it["log_odds"] for it in answer["reasons"]}
    assert reasons == pytest.approx(dict(zip(why.columns, why.values[0], strict=True)))
    client("learn", rows=[{"Body Mass": 1, "y": 0}, {"Body Mass": 1, "y": "1"}])
    assert "rows[0]" in client("learn", 422, rows=[{"Body Mass": 1, "y": "cat"}])["error"]
    assert client("model")["classes"] == [0, 1, 2]


def test_boosted_answers_and_learns_while_a_solve_is_held_up(serve, monkeypatch):
    monkeypatch.setattr("ovig.serving.solver._PATIENCE_SECONDS", 0)
    client, rows = serve(model="boosted"), some_rows(120)
    client("learn", rows=rows[:30])
    before, began, go = client.probabilities(rows[:5]), threading.Event(), threading.Event()

    def held_up(self, sums, solve=Boosted.solve):
        began.set()
        assert go.wait(PATIENCE)
        return solve(self, sums)

    monkeypatch.setattr(Boosted, "solve", held_up)
    client("learn", rows=rows[30:90])
    assert began.wait(PATIENCE)
    client("learn", rows=[*rows[90:], new := {"size": 9, "colour": "red", "y": "d"}])
    answers = client("predict", rows=unlabelled(rows[:5]), reasons=1)["answers"]
    np.testing.assert_allclose(pd.DataFrame([it["probabilities"] for it in answers]), before)
    assert [client("status")[name] for name in ("rows", "rows_in_answers")] == [121, 30]
    go.set()
    assert_is_batch_model(client.probabilities, [*rows, new], BoostedClassifier)


@pytest.mark.parametrize(
    ("model", "words"),
    [("adaptive", ()), ("ovig", ()), ("gaussian", ("--half-life", 30, "--priors", "balanced"))],
)
def test_models_that_depend_on_order_answer_as_their_files_do(serve, model, words):
    client = serve(*IDS, *words, model=model)
    rows = numbered([{"size": row["size"] or 0.0, "y": row["y"]} for row in some_rows(60)])
    client("learn", rows=rows[:30])
    client("predict", rows=unlabelled(rows[30:]), reasons=1)
    client("labels", labels=labels_of(rows[30:]))
    served = client.probabilities(probe := [{"size": 0.5}, {"size": 2.0}])
    assert client("status")["measures"]["served"]["total"]["rows"] == 30
    client.stop()
    np.testing.assert_allclose(served, load("m.ovig").predict_proba(probe), atol=1e-6)


def test_a_stop_does_not_wait_for_a_solve(serve, monkeypatch):
    client, began, go = serve(), threading.Event(), threading.Event()
    monkeypatch.setattr(
        "ovig.serving.solver.warmed_up", lambda it: (began.set(), go.wait(), it)[-1]
    )
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(client, "learn", rows=some_rows(10))
        assert began.wait(PATIENCE)
        try:
            client.stop()
        finally:
            go.set()
    assert reply.result()["learned"] == load("m.ovig").class_count_.sum() == 10


def test_a_replica_follows_the_file_and_outlasts_a_bad_one(serve, capfd):
    writer, rows = serve("--checkpoint-seconds", 0.01), some_rows(40)
    replica = serve("--read-only")
    for part in (rows[:20], rows[20:]):
        total = writer("learn", rows=part)["rows"]
        wait_for(lambda total=total: replica("model")["rows"] == total)
    assert_is_batch_model(replica.probabilities, rows)
    replica("learn", 403, rows=rows)
    Path("m.ovig").write_bytes(b"PK half a file")
    wait_for(lambda: "the last model stays in use" in capfd.readouterr().err)
    assert_is_batch_model(replica.probabilities, rows)


def test_a_writer_holds_the_lock_and_a_replica_takes_none(serve, ovig):
    Path("rows.csv").write_text("size,y\n1,a\n")
    writer = serve()
    assert "another process" in ovig("learn", "rows.csv", "-o", "m.ovig", "--resume", status=1).err
    writer.stop()
    Path("m.ovig.sqlite").unlink()
    replica = serve("--read-only", *IDS)
    ovig("learn", "rows.csv", "-o", "m.ovig", "--resume")
    wait_for(lambda: replica("predict", rows=[{"id": 1, "size": 1}])["answers"][0]["prediction"])
    assert sorted(path.name for path in Path().iterdir()) == ["m.ovig", "rows.csv"]


def test_only_the_column_that_moved_is_said_to_drift(serve):
    client = serve("--window", 200)
    client("learn", rows=some_rows(400))
    client("model")
    client("predict", rows=[row | {"colour": "green"} for row in unlabelled(some_rows(200, 1))])
    wait_for(lambda: client("status")["drift"])
    drifted = {it["name"]: it["drifted"] for it in client("status")["drift"]["columns"]}
    assert drifted == {"colour": True, "size": False}


def test_replies_are_as_openapi_says_and_metrics_parse(serve):
    client, odd = serve(*IDS), 'a "b"\\c'
    rows = numbered([*some_rows(9), {"size": 1, "y": odd}])
    for route, reply, body in [
        ("learn", contract.LearnReply, {"rows": rows[1:]}),
        ("predict", contract.PredictReply, {"rows": unlabelled(rows[:1]), "reasons": 1}),
        ("labels", contract.LearnReply, {"labels": labels_of(rows[:1])}),
        ("unlearn", contract.UnlearnReply, {"rows": rows[:1]}),
    ]:
        reply.model_validate(client(route, **body), strict=True, extra="forbid")
        described = client("openapi.json")["paths"][f"/{route}"]["post"]
        assert reply.__name__ in json.dumps(described["responses"]["200"])
        schema = described["requestBody"]["content"]["application/json"]["schema"]
        assert schema["properties"][next(iter(body))]["items"]["type"] == "object"
        assert "$ref" not in json.dumps(schema)
    families = text_string_to_metric_families(client("metrics"))
    samples = {(s.name, *s.labels.values()): s.value for it in families for s in it.samples}
    assert samples["ovig_rows",] == 9
    assert samples["ovig_class_rows", odd] == samples["ovig_served_rows_total",] == 1
    assert samples["ovig_request_seconds_count", "/predict", "200"] == 1
