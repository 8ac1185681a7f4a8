"""Who may ask, and what becomes of requests that are bad or too large."""

import json
from pathlib import Path

import pytest
from clients import assert_is_batch_model, some_rows

from ovig.errors import DataError, Option
from ovig.serving.web.contract import MAX_BODY_BYTES, MAX_DEPTH, MAX_NEW_COLUMNS, MAX_ROWS
from ovig.serving.web.server import Server

ROWS = {"rows": some_rows(5)}


def test_any_address_but_loopback_needs_a_token(ovig, monkeypatch):
    def never(*_, **__):
        raise AssertionError("it went on to listen")

    monkeypatch.setattr("socket.create_server", never)
    monkeypatch.setenv("OVIG_TOKEN", " ")
    for host in ("0.0.0.0", "::", "", "localhost.invalid"):
        assert "needs a token" in ovig("serve", "m.ovig", "--host", host, status=2).err
    assert not [*Path().iterdir()]


def test_a_port_in_use_is_one_clear_error(serve, ovig):
    assert "in use" in ovig("serve", "n.ovig", "--port", serve().port, status=1).err


def test_a_token_guards_all_that_tells_of_the_model(serve, monkeypatch):
    monkeypatch.setenv("OVIG_TOKEN", "sesame")
    client = serve("--id", "id")
    bodies = dict.fromkeys(["learn", "predict", "unlearn"], ROWS) | {"labels": {"labels": []}}
    for route, body in (bodies | dict.fromkeys(["model", "status", "metrics"])).items():
        for given in ("", "Bearer ", "Bearer sesam", "Basic sesame"):
            assert client.send(route, body, {"Authorization": given})[0] == 401
        assert client.send(route, body, {"Authorization": "Bearer sesame"})[0] == 200
    assert [client.send(route)[0] for route in ("", "health", "page/main.js")] == [200] * 3


def test_what_another_sites_page_can_send_is_refused(serve):
    client = serve()
    for headers in [
        {"Origin": "http://other.invalid"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.invalid", "Sec-Fetch-Site": "same-origin"},
    ]:
        for route, body, method in [
            ("learn", ROWS, None),
            ("model", None, None),
            ("learn", None, "OPTIONS"),
        ]:
            status, _, replied = client.send(route, body, headers, method)
            assert (status, replied["access-control-allow-origin"]) == (403, None)
    assert client("model")["rows"] == 0
    assert client.send("learn", ROWS, {"Origin": client.url[:-1]})[0] == 200


def test_limits(serve):
    client = serve("--target", "y")

    def nested(depth):
        return '{"rows": [{"y": "a", "v": ' + '{"v": ' * (depth - 1) + "1" + "}" * depth + "]}"

    # No body follows this header, so the refusal cannot have waited for one.
    assert client.send("learn", b"", {"Content-Length": MAX_BODY_BYTES + 1})[0] == 413
    chunks = iter([b" " * MAX_BODY_BYTES, b" "])
    assert client.send("learn", chunks)[0] == 413
    client("predict", 413, rows=[{"a": 1}] * (MAX_ROWS + 1))
    client("learn", 413, rows=[{f"k{at}": 1, "y": "a"} for at in range(3000)])
    client("learn", 413, rows=[{"v": [0.5] * (MAX_NEW_COLUMNS + 1), "y": "a"}])
    for body in (nested(MAX_DEPTH + 1), nested(100_000), "[" * 1_000_000):
        status, reply, _ = client.send("learn", body)
        assert (status, "nested" in reply["error"]) == (422, True)
    assert client.send("learn", nested(MAX_DEPTH))[1]["rows"] == 1


def test_a_body_of_the_wrong_shape_is_told_so(serve):
    client = serve("--id", "id")
    for route, body, words in [
        ("learn", "", "not JSON"),
        ("learn", b"\xff", "UTF-8"),
        ("learn", "[]", '{"rows"'),
        ("learn", '{"rows": [1]}', "rows[0]"),
        ("learn", '{"rows": [{"a": 0.5}]}', "--target"),
        ("predict", '{"rows": [], "reason": 1}', "'reason'"),
        ("predict", '{"rows": [], "reasons": true}', "whole number"),
        ("labels", '{"labels": [{"label": "a"}]}', '"id"'),
        ("labels", '{"labels": [{"id": 1}]}', "label is missing"),
        ("labels", '{"labels": [{"id": 1, "label": ["a"]}]}', "labels[0]"),
    ]:
        status, reply, _ = client.send(route, body)
        assert (status, words in reply["error"]) == (422, True), reply
    assert client("predict", rows=[]) == {"answers": []}
    assert "/docs" in client("nowhere", 404)["error"]


def test_no_refusal_of_a_body_quotes_a_cell(serve):
    client = serve("--id", "id")
    for route, body in [
        ("learn", {"rows": ["private"]}),
        ("learn", {"rows": {"a": "private"}}),
        ("predict", {"rows": [], "probabilities": "private"}),
        ("labels", {"labels": [{"id": ["private"], "label": "a"}]}),
        ("labels", {"labels": [{"id": " ", "label": "private"}]}),
    ]:
        assert "private" not in client(route, 422, **body)["error"]
    assert client.send("labels", '{"labels": [{"id": 1e999, "label": "a"}]}')[0] == 422
    assert client.send("predict", '{"rows": [{"id": 1e999, "a": 1}]}')[0] == 422


def test_remedies_are_worded_for_a_client(serve):
    client = serve()
    reply = client(
        "learn", rows=[{"size": 1, "code": str(1000 + at), "y": "a"} for at in range(200)]
    )
    assert "start the server with --categorical" in reply["warnings"][0]
    error = client("predict", 422, rows=[{"size": "big"}])["error"]
    assert error.endswith("is not a number: start the server with --missing if that marks a gap")
    assert client("labels", 409, labels=[])["error"].endswith("start the server with --id COL")
    problem = DataError("bad", Option("on_error", "skip"), Option("decimal"), "mend it")
    assert client.server.service.policy.word(problem) == "bad: mend it"


def test_an_object_in_a_plain_column_gets_a_warning_each_time(serve):
    client = serve()
    client("learn", **ROWS)
    for route in ("predict", "predict", "learn"):
        reply = client(route, rows=[{"size": {"k": 1}, "colour": "red", "y": "a"}])
        assert reply["warnings"][0].startswith("'size' holds an object or a vector")


def test_a_request_sets_no_rule_for_the_next(serve):
    client = serve("--ignore", 1)
    client("predict", rows=[{"size": 1, "v": [1, 2, 3], "last": "x"}])
    client("learn", 422, rows=[{"size": 1, "v": [1], "last": "x"}, {"v": [2]}])
    client("learn", rows=[{"n": at, "size": at, "v": [1, 2], "y": "ab"[at]} for at in (0, 1)])
    status = client("status")
    assert [column["name"] for column in status["columns"]] == ["size", "v.1", "v.2"]
    assert status["target"] == "y"
    # Without "n", the first key is the model's own column, which a position never sets aside.
    answers = client("predict", rows=[{"size": 0}, {"size": 1}])["answers"]
    assert [answer["prediction"] for answer in answers] == ["a", "b"]


def test_options_that_contradict_each_other_stop_the_start(ovig):
    words = "serve", "m.ovig", "--port", 0, "--target", "y", "--ignore", "y"
    assert "is the target, and is ignored" in ovig(*words, status=2).err


def test_a_bad_row_is_named_changes_nothing_and_is_not_logged(serve, capfd, monkeypatch):
    client, rows = serve("--id", "id"), some_rows(30)
    client("learn", rows=rows)
    good = {"id": 1, "size": 1, "colour": "pink", "extra": 2, "y": "new"}
    for route in ("learn", "predict", "unlearn"):
        for cell in ('"private"', "1e999", "1" + "0" * 400, '["private"]'):
            body = json.dumps({"rows": [good, {"size": "@", "colour": "red", "y": "a"}]})
            status, reply, _ = client.send(route, body.replace('"@"', cell))
            assert status == 422, (route, cell, reply)
            assert reply["error"].startswith("rows[1], column 'size'"), (route, cell, reply)
    assert "rows[1], column 'y'" in client("learn", 422, rows=[good, {"size": 1}])["error"]
    for name, cell in (("id", ["a"]), ("id", {"k": 1}), ("y", [1]), ("y", {"k": "a"})):
        assert f"column '{name}'" in client("learn", 422, rows=[good | {name: cell}])["error"]
    client("predict", 422, rows=[{"private": 1}])
    status = client("status")
    assert (status["waiting"], status["classes"], len(status["columns"])) == (0, [*"abc"], 2)
    assert_is_batch_model(client.probabilities, rows)

    monkeypatch.setattr(Server, "predict", lambda _, body: int(body))
    client("predict", 500, rows=[{"size": "private"}])
    log = capfd.readouterr().err
    assert ("ValueError" in log, "private" in log) == (True, False)


@pytest.mark.parametrize("gone", ["m.ovig", "m.ovig.sqlite"])
def test_a_store_that_is_damaged_or_has_lost_its_model_stops_the_start(serve, ovig, gone):
    serve().stop()
    Path(gone).unlink()
    Path("m.ovig.sqlite").write_bytes(b"not a database" * 99)
    assert "m.ovig.sqlite" in ovig("serve", "m.ovig", "--port", 0, status=1).err


def test_a_request_that_is_not_json_or_asks_too_much_changes_nothing(serve):
    client, rows = serve("--target", "y"), some_rows(101)
    client("learn", rows=rows)
    assert client.send("learn", {"rows": rows}, {"Content-Type": "text/plain"})[0] == 415
    assert "100 rows" in client("predict", 413, rows=rows, reasons=1)["error"]
    assert "features and label" in client("unlearn", 422, rows=[{"size": 1}])["error"]
    assert client("model")["rows"] == 101
