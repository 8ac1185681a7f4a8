"""The pages of `score` and `drift`."""

import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from samples import table

NAME, LABEL = "<script>alert(1)</script>", "$退款 & <b>$"


@pytest.fixture
def files(ovig):
    for name, seed in (("old.csv", 0), ("new.csv", 1)):
        X, y = table("gaussian", seed, rows=200)
        X = X.assign(price=X["price"] + 100 * seed, kind=[LABEL if k == "bee" else k for k in y])
        X.drop(columns=["id", "note"]).rename(columns={"price": NAME}).to_csv(name, index=False)
    ovig("learn", "old.csv", "-o", "m.ovig", "--model", "gaussian")


@pytest.mark.usefixtures("files")
@pytest.mark.filterwarnings("error")
def test_a_page_is_whole_in_itself_and_has_the_figures_that_were_printed(ovig):
    _, out, err = ovig("score", "m.ovig", "new.csv", "--by", "colour", "--report", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert "warning" not in err
    auc = float(re.search(r"ROC AUC +(\S+)", out)[1])
    assert f"<dd>{auc:.3f}</dd>" in page
    for title in ("Confusion matrix", "Each group", "Which columns matter", "1 column shifted"):
        assert title in page
    assert not re.search(r'<script|<b>|(src|href)="(?!#|data:)', page)
    pictures = dict(re.findall(r'<img alt="(.*?)" src="data:.*?,(.*?)"', page))
    assert [*pictures] == ["ROC curve", "Precision and recall", "Calibration"]
    roc = ElementTree.fromstring(base64.b64decode(pictures["ROC curve"]))
    assert repr(LABEL) in roc.itertext()


@pytest.mark.usefixtures("files")
def test_a_page_that_cannot_be_written_is_refused_before_any_row_is_read(ovig):
    assert (
        "must end in .html"
        in ovig("drift", "m.ovig", "new.csv", "--report", "m.ovig", status=2).err
    )
    assert "folder" in ovig("score", "m.ovig", "new.csv", "--report", "no/p.html", status=1).err


@pytest.mark.usefixtures("files")
def test_a_browser_shows_both_pages_on_a_phone(ovig, browser):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    for command, pictures in (("score", 3), ("drift", 0)):
        ovig(command, "m.ovig", "new.csv", "--report", f"{command}.html")
        page.goto(Path(f"{command}.html").resolve().as_uri())
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == pictures
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("tr:has(.alarm) th").all_inner_texts() == [NAME]
