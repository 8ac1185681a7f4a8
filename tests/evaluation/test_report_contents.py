"""Reports hide nothing and cut nothing off. Their figures are checked against other libraries."""

import html
import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import estimator
from sklearn import metrics

from ovig import drift, load, read, score
from ovig.paper.study import runner
from ovig.paper.study.protocol import perform

pytestmark = pytest.mark.filterwarnings("ignore::ovig.DataWarning")

# In CSS pixels: a phone, A4 paper within the page's margins, and a laptop.
LAYOUTS = [("screen", 390), ("print", 688), ("screen", 1280)]
# It lists each cell with text beyond its own box or the window, or with a number in two pieces.
CUT_CELLS = """() => [...document.querySelectorAll("th, td")].filter(cell => {
  if (!cell.checkVisibility()) return !cell.closest("thead") && cell.textContent != "0";
  const box = cell.getBoundingClientRect(), range = document.createRange();
  range.selectNodeContents(cell.querySelector("summary") ?? cell);
  const lines = [...range.getClientRects()], right = Math.min(box.right, innerWidth) + 1;
  const broken = /^[\\d.,%]+$/.test(cell.textContent) && lines.at(-1).top >= lines[0].bottom;
  return broken || lines.some(line => line.left < Math.max(box.left, 0) - 1 || line.right > right);
}).map(cell => cell.textContent)"""
# It lists the heading that a reader sees for each cell of a table's first row.
HEADINGS = """table => [...table.tBodies[0].rows[0].cells].slice(1).map((cell, j) =>
  table.tHead.checkVisibility() ? table.tHead.rows[0].cells[j + 1].textContent
                                : JSON.parse(getComputedStyle(cell, "::before").content))"""


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<.*?>", " ", markup)).split())


def part(title=None, path="page.html"):
    """Return the text of a page's section, or by default of all that comes before the first."""
    head, *sections = Path(path).read_text("utf-8").partition("<body>")[2].split("<section")
    return plain(next(it for it in sections if f"<h2>{title}" in it) if title else head)


def listing(title, path="page.html"):
    """Return a table of a page as a frame of text, indexed by its first column."""
    markup = re.search(f'aria-label="{title}">(.*?)</table>', Path(path).read_text("utf-8"), re.S)
    header, *rows = (
        [plain(cell) for cell in re.findall(r"<t[hd]\b.*?</t[hd]>", row, re.S)]
        for row in markup[1].split("<tr>")[1:]
    )
    return pd.DataFrame(rows, columns=header).set_index(header[0])


def intents(seed, classes=77, rows=1500):
    """Overlapping classes, whose long names differ only at the end, in 50 long-named groups."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(classes, 4))
    k = rng.integers(classes, size=rows)
    X = pd.DataFrame(2 * centres[k] + rng.normal(size=(rows, 4)), columns=[*"abcd"])
    branches = [f"The_Western_Metropolitan_Branch_Office_{j}" for j in rng.integers(50, size=rows)]
    labels = [f"balance_not_updated_after_cheque_or_cash_deposit_{j}" for j in k]
    return X.assign(branch=branches, intent=labels)


def sensors(seed, shift):
    rng = np.random.default_rng(seed)
    names = [f"temperature_of_the_northern_pumping_station_{j}" for j in range(105)]
    X = pd.DataFrame(rng.normal(size=(400, 105)) + shift * np.linspace(1, 3, 105), columns=names)
    return X.assign(y=np.arange(400) % 2)


def learn(ovig, old, new, *options):
    old.to_csv("old.csv", index=False)
    new.to_csv("new.csv", index=False)
    ovig("learn", "old.csv", "-o", "m.ovig", "--model", "gaussian", *options)
    return load("m.ovig")


@pytest.fixture
def loans(ovig):
    """Learn two classes as m.ovig. Return the rows of new.csv, and their chances of being good."""
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.75
    rows = pd.DataFrame({"income": rng.normal(2 * y), "region": rng.choice([*"NS"], 600)})
    rows["loan"] = np.where(y, "good", "bad")
    return rows[300:], learn(ovig, rows[:300], rows[300:]).predict_proba(rows[300:])[:, 1]


@pytest.mark.parametrize("data", ["intents", "letter"])
def test_every_class_is_listed_worst_first_with_the_commonest_confusions(ovig, request, data):
    if data == "letter":
        rows = pd.read_csv(request.getfixturevalue("shared") / "data/paper/letter.csv.gz")[:3000]
    else:
        rows = intents(0, rows=3000).drop(columns="branch")
    model = learn(ovig, rows[:1500], rows[1500:])
    y, answers = rows.iloc[1500:, -1].to_numpy(), model.predict(rows.iloc[1500:, :-1])
    out = ovig("score", "m.ovig", "new.csv", "--report", "page.html").out

    classes, right = listing("Each class"), pd.Series(answers == y).groupby(y)
    recalls = right.mean()[classes.index]
    assert sorted(classes.index) == sorted({*y})
    assert recalls.is_monotonic_increasing
    assert [*classes["recall"]] == [f"{recall:.1%}" for recall in recalls]
    assert dict(classes["mistakes"].astype(int)) == dict(right.size() - right.sum())

    wrong = Counter(zip(y[answers != y], answers[answers != y], strict=True))
    pairs = [(truth, it, int(n)) for truth, it, n in listing("Commonest confusions").itertuples()]
    counts = [count for _, count in wrong.most_common(20)]
    assert [n for *_, n in pairs] == [wrong[truth, it] for truth, it, _ in pairs] == counts
    told = f"20 of {len(wrong)} such pairs, and hold {sum(counts)} of the {wrong.total()} wrong"
    assert told in part("Predictions")
    if data == "letter":
        matrix = listing("Confusion matrix").astype(int)
        np.testing.assert_array_equal(matrix, metrics.confusion_matrix(y, answers))
    else:
        assert "Confusion matrix" not in part("Predictions")
    assert re.search(rf"class, worst first.*\n{classes.index[0]} ", out)
    assert re.search(r"predicted as +rows\n{} +{} +{}\n".format(*pairs[0]), out)


@pytest.mark.parametrize(
    ("options", "is_good", "scope", "sentence"),
    [
        (["--threshold", 0.8], lambda p: p >= 0.8, "a threshold", "'good' when the prob.* 80%"),
        (
            ["--threshold", 0.125, "--positive", "bad"],
            lambda p: 1 - p < 0.125,
            "a threshold",
            "'bad' when the prob.* 12.5%",
        ),
        (["--costs", "bad:good=9"], lambda p: p > 0.9, "costs", "'good' for a true 'bad' costs 9"),
        (
            ["--abstain", 0.7],
            lambda p: np.where(np.maximum(p, 1 - p) < 0.7, np.nan, p > 0.5),
            "abstention",
            "no answer when .* below 70%",
        ),
        (["--priors", "bad=3,good=1"], None, "priors", "shares of 'bad' 75.0%, 'good' 25.0%"),
    ],
)
def test_a_setting_is_named_beside_the_figures_that_it_changes(
    ovig, loans, options, is_good, scope, sentence
):
    rows, p = loans
    truth, positive = rows["loan"] == "good", "bad" if "bad" in options else "good"
    if is_good is None:
        bad, good = load("m.ovig").class_count_
        odds = p / (1 - p) * bad / good / 3
        p, is_good = odds / (1 + odds), lambda p: p > 0.5
    out = ovig("score", "m.ovig", "new.csv", *options, "--by", 2, "--report", "page.html").out
    adjusted = " with priors" if scope == "priors" else ""
    assert f"error {np.mean(is_good(p) != truth):.1%} with {scope} ROC AUC" in part()
    assert f"ROC AUC {metrics.roc_auc_score(truth, p):.3f} for '{positive}'" in part()
    assert f"log loss {metrics.log_loss(truth, p):.3f}{adjusted} calibration" in part()
    assert f"for '{positive}', by 'region', with {scope}" in part()
    assert "2 groups by the column 'region'" in part("Each group")
    for text in (part(), part("Predictions"), part("Each group"), " ".join(out.split())):
        assert re.search(sentence, text)


def test_python_names_the_estimators_own_settings_and_the_groups(loans):
    rows, model = loans[0], load("m.ovig").set_params(threshold=0.8)
    score(model, rows, rows["loan"], positive="bad", by=rows["region"], report="page.html")
    assert "predicts 'good' when the probability of that class is at least 80%" in part()
    assert "for 'bad', by 'region', with a threshold" in part()


def test_rows_that_were_left_out_and_unknown_classes_are_on_the_page(ovig, loans):
    rows = loans[0].astype(object)
    rows.iloc[10:17, 2], rows.iloc[20:23, 0], rows.iloc[30:35, 2] = None, "secret", "fraud"
    Path("private").mkdir()
    for name in ("a", "b"):
        rows.to_csv(f"private/{name}.csv", index=False)
    skipped = "leave out 6 rows that could not be read"
    ovig("score", "m.ovig", "private/*.csv", "--on-error", "skip", "--report", "page.html")
    model = load("m.ovig")
    reader = read("private", like=model, on_error="skip")
    score(model, reader)  # A second pass must not count the rows again.
    score(model, reader, report="python.html")
    for text in (part(), part(path="python.html")):
        assert "tested on 580 rows" in text
        assert "leave out 14 rows with no label" in text
        assert skipped in text
        assert "never learned the class 'fraud' (10 rows)" in text
        assert not re.search("secret|private", text)
    ovig("drift", "m.ovig", "private", "--on-error", "skip", "--report", "page.html")
    assert "compared with 594 rows" in part()
    assert skipped in part()
    assert "no label" not in part()


@pytest.mark.parametrize("name", ["lossless", "gaussian", "boosted", "adaptive"])
@pytest.mark.parametrize(("shift", "wild"), [(1, 40), (1.2, 40), (1, 200)])
def test_whatever_drift_calls_the_mean_is_that_of_all_the_values(name, shift, wild):
    old, new = np.random.default_rng(0).lognormal(12, 0.3, (2, 1000, 1))
    new *= shift
    new[:wild] *= 100
    (column,) = drift(estimator(name).fit(old, np.arange(1000) % 2), new).columns
    phrases = "; ".join(column.changes.values())
    means = re.findall(r"mean (?:of all values )?([\d,]+) to ([\d,]+)", phrases)
    assert {*means} == {(f"{old.mean():,.0f}", f"{new.mean():,.0f}")}
    assert column.new["mean"] == pytest.approx(new.mean())
    if shift > 1:
        assert f"(without outliers, {old.mean():,.0f} to {new[wild:].mean():,.0f})" in phrases


def test_drift_counts_what_it_does_not_name(ovig):
    old, new = sensors(0, 0).assign(shop="a"), sensors(1, 1).assign(shop="a")
    shops = [f"shop {j}" for j in [*range(82), *[70] * 30, *[5] * 20, *[41] * 10]]
    new.loc[: len(shops) - 1, "shop"] = shops
    model = learn(ovig, old, new, "--target", "y")
    out = ovig("drift", "m.ovig", "new.csv", "--report", "page.html").out
    columns, before, after = listing("Shifted columns"), old.iloc[:, :105], new.iloc[:, :105]
    effects = (after.mean() - before.mean()) / np.sqrt((before.var() + after.var()) / 2)
    assert columns["effect"].astype(float).is_monotonic_decreasing
    assert [*columns["effect"][effects.index].astype(float)] == pytest.approx([*effects], abs=0.03)
    assert "and 103 more" in part()
    assert "and 76 more" in out
    phrase = "35.5% in 82 new categories: 'shop 70', 'shop 5', 'shop 41' and 79 more"
    assert phrase in columns["what changed"]["shop"]
    told = json.loads(ovig("drift", "m.ovig", "new.csv", "--json").out)["columns"]
    assert next(it["new"]["new_count"] for it in told if it["name"] == "shop") == 82
    other = estimator("gaussian").fit(new.drop(columns="y"), new["y"])
    shop = next(it for it in drift(model, other).columns if it.name == "shop")
    assert shop.changes["new categories"] == "35.5% in 82 new categories"


@pytest.mark.parametrize("report", ["77 classes", "12 classes", "105 columns", "study"])
def test_no_cell_is_cut_off_on_a_phone_or_on_paper(ovig, browser, monkeypatch, report):
    path = Path("report.html")
    if report == "105 columns":
        learn(ovig, sensors(0, 0), sensors(1, 1))
        ovig("drift", "m.ovig", "new.csv", "--report", path)
    elif report == "study":
        # Making the runs in this process is quicker than starting a worker.
        monkeypatch.setattr(runner, "outcomes_of", lambda runs, _: ((r, perform(r)) for r in runs))
        intents(0, 3, 60).drop(columns="branch").to_csv(name := f"{'claims_' * 8}.csv", index=False)
        intents(0, 3, 60).to_csv("words.csv", index=False)
        models = "pa,ogd,arow,scw,onbg,ovig,ovig:update=always:beta0=2"
        ovig("compare", name, "words.csv", "--models", models, "--shuffles=6", "-o", ".")
    else:
        classes = int(report.split()[0])
        new = intents(1, classes).assign(**{"branch": "one"} if classes == 12 else {})
        learn(ovig, intents(0, classes), new, "--ignore", "branch")
        options = "--by", "branch", "--positive", new["intent"][0], "--abstain", 0.3
        ovig("score", "m.ovig", "new.csv", *options, "--report", path)
        assert sorted(listing("Selection rate", path).index) == sorted({*new["branch"]})
        assert f"for {new['intent'][0]!r}" in part(path=path)

    page = browser.new_page()
    page.goto(path.resolve().as_uri())
    headers = "table => [...table.tHead.rows[0].cells].slice(1).map(cell => cell.textContent)"
    for media, width in LAYOUTS:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(CUT_CELLS) == []
        seen, wanted = (
            page.evaluate(f"[...document.querySelectorAll('table')].map({script})")
            for script in (HEADINGS, headers)
        )
        assert seen == wanted
    cells = page.locator("td:not(.faint, .failed, .prose)").all_text_contents()
    page.emulate_media(media="print")
    page.pdf(path="report.pdf", format="A4")
    page.close()

    if not shutil.which("pdftotext"):
        pytest.skip("reading the PDF needs pdftotext, from poppler-utils")
    command = ["pdftotext", "-raw", "report.pdf", "-"]
    printed = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    number = re.compile(r"\d+\.\d+%?")
    figures = Counter(number.findall(" ".join(cells)))
    assert figures.total() > 50
    assert figures - Counter(number.findall(printed)) == Counter()
