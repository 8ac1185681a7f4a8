"""The groups' rates and their ratios, against fairlearn, statsmodels and simulation."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from samples import estimator
from scipy.optimize import brentq
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from ovig import DataWarning, load, score
from ovig.evaluation.measuring.group_rates import RATES, Proportion, RateComparison, equalized_odds
from ovig.evaluation.measuring.intervals import PairwiseLimits

SCRIPT = "<script>alert(1)</script>"


def near(value, tolerance=1e-9):
    return pytest.approx(value, abs=tolerance)


def loans(seed, classes=("bad", "good"), rows=900):
    rng = np.random.default_rng(seed)
    region = rng.choice(4, rows, p=[0.5, 0.3, 0.15, 0.05])
    income = rng.normal(-0.3 * region)
    edges = np.linspace(-2, 2, len(classes) + 1)[1:-1]
    y = np.array(classes)[np.digitize(income + rng.normal(size=rows), edges)]
    return pd.DataFrame({"income": income}), y, np.array(["north", "south", SCRIPT, ""])[region]


def answered(**groups):
    """Score groups whose rows are words such as "10", for a positive row that is answered 0."""
    rows = [(name, *map(int, word)) for name, text in groups.items() for word in text.split()]
    by, truth, answers = map(np.array, zip(*rows, strict=True))
    model = estimator("gaussian").fit([[0], [0.1], [0.9], [1]], [0, 0, 1, 1])
    return score(model, answers[:, None], truth, by=by), (truth, answers), by


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (("bad", "good"), {}),
        (("bad", "good"), {"threshold": 0.3}),
        (("bad", "good"), {"priors": "balanced", "costs": {"bad": {"good": 2}}}),
        (("bad", "good"), {"abstain": 0.65}),
        (("bad", "good", "prime"), {}),
    ],
)
def test_the_figures_are_fairlearn_s(classes, settings):
    model = estimator("gaussian", **settings).fit(*loans(0, classes)[:2])
    X, y, by = loans(1, classes)
    result = score(model, X, y, by=by, positive="good")
    pair = (y == "good").astype(int), (model.predict(X) == "good").astype(int)
    functions = {rate: getattr(fair, rate) for rate in RATES}
    frame = fair.MetricFrame(
        metrics=functions, y_true=pair[0], y_pred=pair[1], sensitive_features=by
    )
    assert result.unanswered.any() == ("abstain" in settings)
    for rate in RATES:
        assert getattr(result, rate) == result.rates[rate]["rate"] == near(frame.overall[rate])
        disparity, theirs = result.disparities[rate], frame.by_group[rate]
        assert disparity["ratio"] == near(frame.ratio()[rate])
        assert disparity["difference"] == near(frame.difference()[rate])
        assert disparity["highest"] == [theirs.idxmax() or None]
        assert disparity["lowest"] == [theirs.idxmin() or None]
        for name, value in theirs.items():
            group = result.groups[name or None]
            record = group.rates[rate]
            assert getattr(group, rate) == record["count"] / record["rows"] == near(value)
            assert record["ratio"] == near(value / theirs.max())
            wilson = proportion_confint(record["count"], record["rows"], method="wilson")
            assert record["interval"] == near(wilson)
            assert record["ratio_interval"][0] <= record["ratio"] <= record["ratio_interval"][1]
    for name in ("demographic_parity_ratio", "equalized_odds_ratio"):
        low, high = getattr(result, f"{name}_interval")
        assert getattr(result, name) == near(getattr(fair, name)(*pair, sensitive_features=by))
        assert low < getattr(result, name) <= high


def test_a_group_without_positives_is_left_out_where_fairlearn_takes_zero():
    result, pair, by = answered(a="11 11 00 01", b="11 10 00 01", c="00 01", d="11")
    assert result.groups["c"].false_negative_rate is result.groups["d"].false_positive_rate is None
    record = result.groups["c"].rates["true_positive_rate"]
    assert record["interval"] is record["ratio"] is record["ratio_interval"] is None
    assert result.disparities["true_positive_rate"]["left_out"] == ["c"]
    assert result.disparities["false_positive_rate"]["left_out"] == ["d"]
    assert result.equalized_odds_ratio == 0.5
    assert fair.equalized_odds_ratio(*pair, sensitive_features=by) == 0


def test_a_rate_of_zero_in_every_group_has_no_ratio():
    result, pair, by = answered(a="11 11 00", b="11 10 00")
    record = result.disparities["false_positive_rate"]
    assert (record["ratio"], record["ratio_interval"], record["difference"]) == (None, None, 0)
    assert record["difference_interval"][0] == 0 < record["difference_interval"][1]
    assert result.equalized_odds_ratio == fair.equalized_odds_ratio(*pair, sensitive_features=by)

    result, pair, by = answered(a="10 01 00", b="10 01")
    assert result.equalized_odds_ratio == 0.5
    assert np.isnan(fair.equalized_odds_ratio(*pair, sensitive_features=by))

    result = answered(a="10 00", b="10 00")[0]
    assert result.demographic_parity_ratio is result.equalized_odds_ratio is None
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_comparison_needs_two_groups_that_have_the_rate():
    result, pair, by = answered(a="11 10 01 00")
    assert result.demographic_parity_ratio is None
    assert result.disparities["selection_rate"]["difference"] is None
    assert fair.demographic_parity_ratio(*pair, sensitive_features=by) == 1
    result = answered(a="11 01 00", b="01 00")[0]
    assert (result.demographic_parity_ratio, result.equalized_odds_ratio) == (0.75, None)


def test_a_label_that_the_model_lacks_is_a_negative():
    model = estimator("gaussian").fit([[0], [1], [8], [9]], list("bbcc"))
    with pytest.warns(DataWarning, match="no class 'a'"):
        result = score(model, [[9], [0], [9], [0]], list("abcb"), by=list("xxyy"))
    assert [group.false_positive_rate for group in result.groups.values()] == [0.5, 0]


def test_two_large_groups_get_the_intervals_of_statsmodels():
    limits = PairwiseLimits(np.array([1200, 4000]), np.array([4000, 10000]))
    ratio = confint_proportions_2indep(1200, 4000, 4000, 10000, method="score", compare="ratio")
    assert limits.ratio() == near(ratio, 1e-3)
    difference = confint_proportions_2indep(4000, 10000, 1200, 4000, method="newcomb")
    assert limits.difference() == near(difference, 3e-4)


@pytest.mark.parametrize("counts", [(3, 30), (1, 40), (12, 2)])
def test_a_ratio_s_limit_solves_the_equation_that_defines_it(counts):
    counts, rows = np.array(counts), np.array([12, 40])
    (p, q), (low, high) = counts / rows, proportion_confint(counts, rows, method="beta")
    root = brentq(lambda r: p - r * q - np.hypot(p - low[0], r * (high[1] - q)), 0, p / q)
    assert PairwiseLimits(counts, rows).ratios_to_highest()[0][0] == near(min(root, 1))


@pytest.mark.parametrize(
    ("rates", "rows"),
    [
        ([0.4, 0.5], [500, 500]),
        ([0.2, 0.5], [15, 15]),
        ([0.3] * 5, [200] * 5),
        ([0.2, 0.3, 0.4, 0.5, 0.6], [1000, 500, 200, 50, 10]),
        ([0.3] * 20, [100] * 20),
        ([0.01] * 21, [10000] + [5] * 20),
    ],
)
def test_the_intervals_cover_simulated_rates(rates, rows):
    rates, rows, held = np.array(rates), np.array(rows), []
    ratios = rates / rates.max()
    for counts in np.random.default_rng(0).binomial(rows, rates, (4000, len(rows))):
        limits, ends = PairwiseLimits(counts, rows), np.argsort(counts / rows, stable=True)[[0, -1]]
        cases = [
            (limits.ratio(), ratios.min()),
            (limits.ratios_to_highest(), ratios),
            (limits.difference(), np.ptp(rates)),
            (PairwiseLimits(counts[ends], rows[ends]).ratio(), ratios.min()),
        ]
        held.append([np.all((low <= truth) & (truth <= high)) for (low, high), truth in cases])
    coverage = np.mean(held, axis=0)
    print("coverage", *(f"{share:.1%}" for share in coverage))
    assert coverage[:3].min() > 0.945
    if rows.min() >= 100:
        assert coverage[:3].max() < 0.985


def test_the_interval_of_equalized_odds_covers_equal_groups():
    rng, held = np.random.default_rng(0), []
    for _ in range(1000):
        rates = {
            name: RateComparison({k: Proportion(rng.binomial(400, rate), 400) for k in "ab"})
            for name, rate in (("true_positive_rate", 0.7), ("false_positive_rate", 0.3))
        }
        held.append(equalized_odds(rates)[1][1] == 1)
    assert 0.94 < np.mean(held) < 0.985


def write_files(ovig, classes):
    for name, seed in (("old.csv", 0), ("new.csv", 1)):
        X, y, by = loans(seed, classes)
        X.assign(region=by, loan=y).to_csv(name, index=False)
    ovig("learn", "old.csv", "-o", "m.ovig", "--model", "gaussian", "--ignore", "region")
    return "score", "m.ovig", "new.csv", "--by", "region"


def test_the_text_the_json_and_the_page_agree_with_python(ovig):
    words = *write_files(ovig, ("bad", "good")), "--abstain", 0.6
    X, y, by = loans(1)
    result = score(load("m.ovig").set_params(abstain=0.6), X, y, by=by)
    told, expected = json.loads(ovig(*words, "--json").out), json.dumps(result.to_dict())
    for key in ("rates", "disparities", "equalized_odds_ratio_interval", *RATES):
        assert told[key] == json.loads(expected)[key]
    assert told["groups"][1]["rates"] == json.loads(expected)["groups"][1]["rates"]

    out = ovig(*words, "--report", "page.html").out
    page = Path("page.html").read_text("utf-8")
    assert max(map(len, out.splitlines())) <= 100
    assert "<script" not in page
    assert html.escape(SCRIPT) in page
    for rate in RATES[:3]:
        record = result.groups["south"].rates[rate]
        figures = record["rate"], *record["interval"], record["ratio"], *record["ratio_interval"]
        line = "south {} {} {:.3f} {:.3f} to {:.3f} {:.3f} {:.3f} to {:.3f}"
        assert line.format(record["count"], record["rows"], *figures) in re.sub(" +", " ", out)
        assert "<td>{:.1%} to {:.1%}</td>".format(*record["interval"]) in page
    assert re.search(rf"equalized odds +{result.equalized_odds_ratio:.3f}", out)
    assert f"<dd>{result.demographic_parity_ratio:.3f}</dd>" in page
    for note in ("counts as not selected", "a group of their own", "fewer than 30 rows"):
        assert note in " ".join(out.split())
        assert note in page


def test_the_text_says_why_a_figure_is_missing(ovig):
    words = write_files(ovig, ("bad", "good"))
    Path("new.csv").write_text("income,region,loan\n3,a,good\n-3,a,bad\n-3,b,bad\n")
    out = " ".join(ovig(*words).out.split())
    assert "No row is 'good' in 'b', so the false negative rate is undefined" in out
    assert "The false positive rate is 0 in every group" in out
    assert "b 0 0 - - - -" in out
    Path("new.csv").write_text("income,region,loan\n3,a,good\n-3,a,bad\n")
    assert "nothing to compare" in ovig(*words).out


def test_more_than_two_classes_need_a_positive_one(ovig):
    words = write_files(ovig, ("bad", "good", "prime"))
    assert "pass --positive CLASS" in " ".join(ovig(*words, "--report", "p.html").out.split())
    assert "need a positive class" in Path("p.html").read_text("utf-8")
    _, out, err = ovig(*words, "--json")
    assert "--positive" in err
    assert json.loads(out)["groups"][0]["selection_rate"] is None
    _, out, err = ovig(*words, "--positive", "prime")
    assert "demographic parity" in out
    assert "--positive" not in out + err
