"""The page at /, in Chromium."""

import http.server
import threading

from clients import labels_of, numbered, some_rows, unlabelled, wait_for
from playwright.sync_api import expect


def tile(page, title):
    return page.locator("#tiles div", has_text=title).locator("dd")


def test_it_follows_late_labels_and_shows_their_measures(serve, visit):
    client, rows = serve("--id", "id", "--window", 200), numbered(some_rows(500))
    client("learn", rows=rows[:300])
    page = visit(client)
    client("model")
    client("predict", rows=[row | {"colour": "green"} for row in unlabelled(rows[300:])])
    client("labels", labels=labels_of(rows[300:450]))
    expect(tile(page, "Rows learned")).to_contain_text("450")
    expect(tile(page, "Waiting")).to_contain_text("50")
    measures = client("status")["measures"]["served"]
    recent = measures["recent"]
    expect(tile(page, "Served error")).to_contain_text(f"{recent['error']:.1%}")
    expect(tile(page, "Previous-label")).to_contain_text(f"{recent['previous_label_error']:.1%}")
    expect(tile(page, "Served log loss")).to_contain_text(f"{recent['log_loss']:.3f}")
    expect(page.locator("#error polyline, #loss polyline")).to_have_count(3)
    expect(page.locator("#drift th")).to_have_text(["colour"])
    right = [str(n) for label, answer, n in sorted(measures["confusion"]) if label == answer]
    assert [text for text in page.locator("#confusion .right").all_inner_texts() if text] == right

    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/labels").first).to_be_visible()


def test_an_empty_model_is_taught_and_asked_by_keyboard_alone(serve, visit):
    page = visit(client := serve())
    expect(page.locator("#classes-note")).to_contain_text("None yet")

    def enter(field, text):
        """Tab to a field, type over what it has, and press Enter."""
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{field}:focus").count():
                page.keyboard.type(f"{text}\n")
                return
        raise AssertionError(f"Tab never reaches {field}")

    enter("#column", "size")
    for count, (size, label) in enumerate([("1", "small"), ("9", "large")], 1):
        enter("#fields input", size)
        expect(page.locator("#answer")).to_contain_text("No answer" if count == 1 else "small")
        enter("#label", "a new")
        page.keyboard.press("Escape")
        enter("#new-label", label)
        expect(page.locator("#taught")).to_contain_text(f"{count} in all")
        expect(page.locator("#label option")).to_have_count(count + 2)
    assert client("model")["classes"] == ["large", "small"]
    enter("#fields input", "8")
    expect(page.locator("#answer h2")).to_contain_text("large")
    expect(page.locator("#reasons th")).to_have_text(["size"])
    enter("#fields input", "huge")
    expect(page.locator("#answer")).to_contain_text("column 'size': 'huge' is not a number")


def test_100_classes_with_odd_names_stay_text_and_fit_a_phone(serve, visit):
    client, column = serve("--target", "y"), "<b>bold</b> " + "w" * 80
    names = ["<img src=x>", "__proto__", "x" * 200, *(f"class {k}" for k in range(97))]
    rows = [{column: k + t / 4, "y": name} for t in range(3) for k, name in enumerate(names)]
    client("learn", rows=rows[:200])
    client("model")
    client("learn", rows=rows[200:])
    page = visit(client, width=320)
    expect(page.locator("#classes th")).to_have_count(100)
    assert {*page.locator("#classes th").all_text_contents()} == {*names}
    page.get_by_label(column).fill("0.2")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#reasons th")).to_have_text([column])
    page.get_by_label("The right label").select_option(label="x" * 200)
    page.get_by_role("button", name="Teach").click()
    expect(page.locator("#taught")).to_contain_text("301 in all")
    assert page.locator("img, b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_it_asks_for_the_token_and_says_when_the_server_has_gone(serve, visit):
    page = visit(client := serve("--token", "sesame"))
    for token, shown in [("wrong", "That token is wrong."), ("sesame", "Rows learned")]:
        page.get_by_label("needs its token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown, exact=False).first).to_be_visible()
    client.stop()
    expect(page.locator("#notice")).to_have_text("The server does not answer.")


def test_a_page_from_another_origin_can_neither_teach_nor_read(serve, browser):
    client = serve()
    script = """async (url) => {
        const body = JSON.stringify({rows: [{size: 1, y: "a"}]});
        const headers = {"Content-Type": "application/json"};
        const tries = await Promise.allSettled([
            fetch(url + "model"),
            fetch(url + "learn", {method: "POST", body, headers}),
            fetch(url + "learn", {method: "POST", body, mode: "no-cors"}),
        ]);
        return tries.map((it) => it.value?.ok ?? false);
    }"""
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler
    ) as other:
        threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert page.evaluate(script, client.url) == [False] * 3
        page.close()
        other.shutdown()
    wait_for(lambda: 'count{route="/learn",status="403"} 2' in client("metrics"))
    assert client("model")["rows"] == 0
