"""The page as people use it: impatiently, over a bad link, and while the server changes."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from clients import assert_is_batch_model, labels_of, numbered, some_rows, unlabelled, wait_for
from playwright.sync_api import expect

ROWS = some_rows(300)


@pytest.fixture
def client(serve):
    client = serve("--id", "id", "--target", "y", "--window", 200)
    client("learn", rows=ROWS)
    client("model")
    return client


def fill(page, label=None, **cells):
    for column, value in cells.items():
        page.get_by_label(column, exact=True).fill(str(value))
    if label:
        page.get_by_label("The right label").select_option(label=label)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def hold(page, route):
    """Keep a route's requests from the server, and return the list in which they gather."""
    held = []
    page.route(f"**/{route}", lambda request: held.append(request))
    return held


def until(page, condition):
    wait_for(lambda: page.wait_for_timeout(5) or condition())


def serve_again(serve, client, *words, **options):
    client.stop()
    return serve(*words, "--port", client.port, **options)


def send_drifted(client, count):
    client("predict", rows=[row | {"size": 30} for row in unlabelled(some_rows(count, seed=2))])


def test_a_row_is_learned_once_however_teach_is_pressed_and_can_be_undone(client, visit):
    page, taught = visit(client), []

    def assert_learned(size):
        taught.append({"size": size, "colour": "red", "y": "b"})
        expect(page.locator("#taught")).to_contain_text("Learned as b")
        assert client("model")["rows"] == 300 + len(taught)

    fill(page, "b", size=1, colour="red")
    for _ in range(2):
        button(page, "Teach").click()
        page.wait_for_timeout(150)
    assert_learned(1)

    fill(page, size=2)
    button(page, "Teach").focus()
    for _ in range(9):
        page.keyboard.down("Enter")
        page.wait_for_timeout(30)
    page.keyboard.up("Enter")
    assert_learned(2)

    fill(page, size=3)
    page.route("**/learn", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Teach").click()
    expect(page.locator("#taught")).to_contain_text("safe to press Teach again")
    assert client("model")["rows"] == 303
    button(page, "Teach").click()
    assert_learned(3)

    page.route("**/unlearn", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Undo").click()
    expect(page.locator("#taught")).to_contain_text("safe to press Undo again")
    button(page, "Undo").click()
    expect(page.locator("#taught")).to_contain_text("Undone: 302 in all")
    assert_is_batch_model(client.probabilities, ROWS + taught[:2])
    button(page, "Teach").click()
    expect(page.locator("#taught")).to_contain_text("Learned as b: 303 in all")

    page.route("**/unlearn", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Undo").click()
    expect(page.locator("#taught")).to_contain_text("safe to press Undo again")
    button(page, "Teach").click()
    expect(page.locator("#taught")).to_contain_text("Learned as b: 303 in all")
    assert client("model")["rows"] == 303


def test_only_the_latest_row_s_answer_is_shown(client, visit):
    page = visit(client)
    held, answer = hold(page, "predict"), page.locator("#answer")
    for count, size in enumerate((-3, 5), 1):
        fill(page, size=size)
        button(page, "Predict").click()
        expect(answer).to_have_text("Predicting…")
        until(page, lambda count=count: len(held) == count)
    held[1].continue_()
    expect(answer.locator("h2")).to_contain_text("c,")
    with page.expect_response("**/predict") as late:
        held[0].continue_()
    assert late.value.json()["answers"][0]["prediction"] == "a"
    page.wait_for_timeout(100)
    assert answer.locator("h2").inner_text().startswith("c,")
    fill(page, size=0)
    expect(answer).to_have_text("The row has changed. Press Predict.")


def test_it_says_what_became_of_a_second_label_for_an_id(client, visit):
    client("learn", rows=[{"id": "k1", "size": 1, "y": "a"}])
    page = visit(client)
    for label, words in [("b", "another label, which stands"), ("a", "already has that label")]:
        fill(page, label, id="k1", size=1)
        button(page, "Teach").click()
        expect(page.locator("#taught")).to_contain_text(re.compile(f"^Not learned: .*{words}"))
    assert client("model")["rows"] == 301


def test_counts_and_a_drift_warning_outlast_a_restart(serve, client, visit, monkeypatch):
    client("predict", rows=numbered(unlabelled(ROWS[:7])))
    with monkeypatch.context() as patch:
        patch.setattr(client.server.service.store, "_seconds", 0)
        client.server.service.store.sweep()
    send_drifted(client, 200)
    page = visit(client)
    expect(page.locator("#drift th")).to_have_text(["size"])
    serve_again(serve, client, "--id", "id", "--target", "y", "--window", 200)
    expect(page.locator("#drift-note")).to_contain_text("last 200 rows before the restart")
    expect(page.locator("#drift th")).to_have_text(["size"])
    expect(page.locator("#tiles")).to_contain_text(re.compile("7 expired.*Rows answered207"))


def test_drift_is_judged_on_the_latest_rows(client, visit):
    client("predict", rows=unlabelled(some_rows(210, seed=1)))
    note = visit(client).locator("#drift-note")
    expect(note).to_contain_text("No column has drifted in the latest 200 rows")
    send_drifted(client, 180)
    expect(note).to_contain_text(re.compile("1 column has drifted in the latest 200 rows, which"))


def test_trials_and_their_undoing_count_in_no_figure_of_the_traffic(client, visit):
    rows = numbered(some_rows(50, seed=1))
    client("predict", rows=unlabelled(rows))
    client("labels", labels=labels_of(rows[:40]))
    wait_for(lambda: client("status")["drift"])
    before, page = client("status"), visit(client)
    for size in range(40, 46):
        fill(page, size=size, id=f"trial {size}")
        button(page, "Predict").click()
        expect(page.locator("#answer h2")).to_be_visible()
    fill(page, "a")
    button(page, "Teach").click()
    button(page, "Undo").click()
    expect(page.locator("#taught")).to_contain_text("Undone")
    after = client("status")
    for figure in ("predicted", "waiting", "measures", "drift", "rows"):
        assert after[figure] == before[figure]
    assert client.server.watcher._seen == 50


def test_a_trial_can_neither_erase_a_real_row_nor_use_up_its_id(client):
    rows = numbered(some_rows(2, seed=1))
    client("predict", rows=unlabelled(rows))
    client("unlearn", 409, rows=ROWS[:1], trial=True)
    client("learn", 409, rows=[{"id": 0, "size": 7, "y": "a"}], trial=True)
    assert client("labels", labels=labels_of(rows))["learned"] == 2
    assert client("model")["rows"] == 302


def test_undo_asks_before_it_costs_the_measures(serve, client, visit):
    client("learn", rows=some_rows(20, seed=1))
    client("predict", rows=[{"id": "gone", "size": 1}])
    page = visit(client)
    expect(page.locator("#fields datalist option")).to_have_count(2)
    fill(page, "a", size=1)
    button(page, "Teach").click()
    expect(button(page, "Undo")).to_be_visible()
    client("unlearn", rows=[{"id": "gone"}])
    assert ["blue", "red"] in [column.get("choices") for column in client("status")["columns"]]

    client = serve_again(serve, client, "--id", "id", "--target", "y")
    for _ in range(2):  # The second is asked for only once the page has taken in the first.
        with page.expect_response("**/status"):
            pass
    button(page, "Undo").click()
    expect(page.locator("#taught")).to_contain_text("restarts the errors")
    assert client("status")["measures"]["tested"]["recent"]["rows"] == 20
    button(page, "Erase it in full").click()
    expect(page.locator("#taught")).to_contain_text("Undone: 320 in all")


def test_the_store_keeps_only_common_categories_and_none_after_an_erasure(serve):
    client = serve("--target", "y")
    rows = [row | {"colour": "teal"} for row in ROWS[:6]] + [ROWS[6] | {"colour": "mauve"}]
    client("learn", rows=rows + ROWS[7:60])

    def figures():
        with closing(sqlite3.connect("m.ovig.sqlite")) as store:
            return str(store.execute("SELECT * FROM figures").fetchall())

    wait_for(lambda: "teal" in figures())
    assert "mauve" not in figures()
    client("unlearn", rows=rows[:6])
    client("model")
    client("predict", rows=unlabelled(rows + ROWS[7:60]))
    wait_for(lambda: "blue" in figures())
    assert "teal" not in figures() + json.dumps(client("status")["columns"])


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_server_that_hangs_is_noticed_in_view_within_ten_seconds(client, visit, is_paused):
    page = visit(client, width=390, clock=True)
    page.get_by_label("Pause").set_checked(is_paused)
    fill(page, size=1)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 2)
    held = hold(page, "{status,predict}")
    button(page, "Predict").click()
    until(page, lambda: held)
    for _ in range(9):  # The page's clock moves only here, so these are its seconds.
        page.clock.run_for(1000)
        page.wait_for_timeout(20)
    expect(page.locator("#answer")).to_contain_text("has not answered yet")
    expect(page.locator("#notice")).to_have_text("The server does not answer.")
    assert page.evaluate("scrollY") > 800
    expect(page.locator("#notice")).to_be_in_viewport(ratio=1)


def test_categories_are_offered_and_slips_are_named(client, visit):
    page = visit(client)
    expect(page.locator("#fields datalist option")).to_have_text(["blue", "red"])
    fill(page, size=1, colour="Red")
    page.get_by_label("New column").fill("sise")
    button(page, "Add").click()
    expect(page.locator("#fields")).to_contain_text("The model has no such column")
    fill(page, sise=2)
    button(page, "Predict").click()
    expect(page.locator("#answer")).to_contain_text("no column 'sise'")
    expect(page.locator("#answer")).to_contain_text("where the model has learned 'red'")
    button(page, "Remove").click()
    expect(page.get_by_label("sise")).to_have_count(0)


def test_the_label_starts_empty_and_stays_as_chosen(client, visit):
    page = visit(client)
    label = page.get_by_label("The right label")
    fill(page, size=1)
    expect(label).to_have_value("")
    button(page, "Teach").click()
    for new, chosen, value in [("A", "a new class…", "new"), ("B", "c", "=c")]:
        fill(page, chosen)
        client("learn", rows=[{"size": 1, "y": new}])
        expect(label.get_by_role("option", name=new, exact=True)).to_have_count(1)
        expect(label).to_have_value(value)
    assert client("model")["rows"] == 302


def test_it_follows_another_model_on_the_same_port(serve, client, visit):
    page = visit(client)
    fill(page, "b", size=1, colour="red")
    held = hold(page, "status")
    until(page, lambda: held)  # So the page cannot know of the change before Teach is pressed.
    other = serve_again(serve, client, "--target", "sort", path="other.ovig")
    other("learn", rows=[{"weight": 1, "sort": "x"}, {"weight": 5, "sort": "z"}])
    with page.expect_response("**/learn") as refused:
        button(page, "Teach").click()
    assert refused.value.status == 412
    page.unroute("**/status")
    expect(page.locator("#fields label")).to_have_text(["weight"])
    expect(page.locator("#taught")).to_contain_text("did not take this request")
    expect(page.get_by_label("The right label")).to_have_value("")
    assert [column["name"] for column in other("status")["columns"]] == ["weight"]


@pytest.mark.parametrize("count", [4, 77])
def test_long_names_are_whole_and_text_has_room_on_a_phone(serve, visit, count):
    client = serve("--target", "y", "--text", "said", model="lossless")
    names = [f"balance_not_updated_after_cheque_or_cash_deposit_{k}" for k in range(count)]
    rows = [{"said": f"my card w{t % 5} is late again", "y": y} for t, y in enumerate(names * 3)]
    for part in (rows[:count], rows[count:]):
        client("learn", rows=part)
        client("model")
    page = visit(client, width=390)
    fill(page, names[-1], said="my card w1 is late")
    button(page, "Predict").click()
    expect(page.locator("#answer h2")).to_contain_text("balance")
    expect(page.locator("#chosen")).to_have_text(names[-1])
    assert page.locator("textarea").bounding_box()["width"] > 300
    cut_off = """() => [...document.querySelectorAll("html, .scroll, th, td, bdi")]
        .filter((it) => it.clientWidth && it.scrollWidth > it.clientWidth + 1).length"""
    assert page.evaluate(cut_off) == 0


def test_the_examples_at_docs_work_on_a_new_model_with_a_token(serve, visit):
    page = visit(client := serve("--token", "sesame"))
    page.goto(f"{client.url}docs")
    button(page, "Authorize").click()
    page.locator(".auth-container input").fill("sesame")
    page.locator(".auth-container .authorize").click()
    page.locator(".auth-container .btn-done").click()
    for route in ("learn", "predict", "unlearn"):
        block = page.locator(".opblock", has=page.locator(f'[data-path="/{route}"]'))
        block.locator(".opblock-summary-control").click()
        button(block, "Try it out").click()
        with page.expect_response(f"**/{route}") as sent:
            button(block, "Execute").click()
        assert sent.value.status == 200, sent.value.text()
