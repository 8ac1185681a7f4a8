"""Late labels, the previous-label baseline, the plot and the hints of `ovig evaluate`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ovig import OVIG, GaussianClassifier, SettingError, baselines, prequential
from ovig.evaluation.measuring.prequential import in_blocks, run_prequential, shuffle_rows
from ovig.evaluation.measuring.row_order import OrderWatch
from ovig.model.model import Model
from ovig.tables.frames import to_labels, to_table


def blobs(rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    return pd.DataFrame(rng.normal(size=(rows, 2)) + 2 * y[:, None], columns=["a", "b"]), y


@pytest.mark.parametrize("delay", [0, 1, 7, 500])
@pytest.mark.parametrize("kind", [OVIG, baselines.PA])
def test_a_delay_is_the_plain_loop_with_late_labels(kind, delay):
    X, y = blobs(80)
    X = sparse.csr_array(X.to_numpy()) if delay == 7 else X.to_numpy()
    naive, mistakes = kind(), 0
    for t in range(80):
        mistakes += t <= delay or naive.predict(X[t : t + 1])[0] != y[t]
        if (due := t - delay) >= 0:
            naive.partial_fit(X[due : due + 1], y[due : due + 1], classes=[0, 1])
    model = kind()
    result = prequential(model, X, y, delay=delay)
    assert result.error == mistakes / 80
    wrong = sum(t <= delay or y[t] != y[t - delay - 1] for t in range(80))
    assert result.previous_label_error == wrong / 80
    np.testing.assert_allclose(model.predict_proba(X), kind().fit(X, y).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("delay", [3, 45])
def test_late_rows_follow_new_classes_and_columns(delay):
    X, y = blobs(90)
    X["colour"], y = (
        np.where(y, "red", "blue"),
        np.where(np.arange(90) % 3 * (X.index > 60), 0, y + 1),
    )
    X.loc[:29, "a"] = np.nan
    parts = [(X[:30].drop(columns="a"), y[:30]), (X[30:60], y[30:60]), (X[60:], y[60:])]
    model = Model.new("gaussian")
    result = run_prequential(model, [(to_table(a), to_labels(b)) for a, b in parts], delay=delay)
    whole = GaussianClassifier().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(np.exp(model.predict(to_table(X)).logs), whole, atol=1e-6)
    assert round(90 * (1 - result.previous_label_error)) == sum(y[delay + 1 :] == y[: -delay - 1])
    assert result.confusion.sum() == 90 - delay - 1


@pytest.mark.parametrize("delay", [-1, 1.5, "3"])
def test_a_delay_is_a_count(delay):
    with pytest.raises(SettingError, match="delay"):
        prequential(OVIG(), *blobs(5), delay=delay)


def in_order(order):
    X, y = blobs(2000)
    if order == "flipped":
        y[1000:] = 1 - y[1000:]
    elif order == "shifting":
        X["c"] = np.random.default_rng(1).normal(np.linspace(0, 2, 2000))
    elif order == "numbered":
        X["id"] = X.index
    X["y"] = y
    if order == "runs":
        return X.assign(day=X.index // 50).sort_values(["day", "y"]).drop(columns="day")
    return X.sort_values("y", kind="stable") if order == "sorted" else X


@pytest.mark.parametrize(
    ("order", "kind", "words"),
    [
        ("random", None, ""),
        ("numbered", None, ""),
        ("sorted", "sorted", "--shuffle"),
        ("runs", "drifting", "runs"),
        ("flipped", "drifting", "--model adaptive"),
        ("shifting", "drifting", "'c'"),
    ],
)
def test_hints(ovig, order, kind, words):
    in_order(order).to_csv("rows.csv", index=False)
    _, out, err = ovig("evaluate", "rows.csv", "--model", "ovig", "--json")
    assert json.loads(out)["row_order"] == kind
    assert ("hint" in err) == bool(kind)
    assert words in err
    assert "hint" not in ovig("evaluate", "rows.csv", "--model", "ovig", "--shuffle", 0).err


def sign_of(table, labels):
    order = OrderWatch()
    return order.sign(
        run_prequential(Model.new("ovig"), order.watch(in_blocks(table, labels))).curve
    )


@pytest.mark.parametrize("rows", [1, 2, 5, 12, 30, 100, 1000])
@pytest.mark.parametrize("rare", [0.5, 0.02])
def test_no_false_alarm_on_short_or_lopsided_files(rows, rare):
    rng = np.random.default_rng(rows)
    for _ in range(15):
        X, y = rng.random((rows, 4)) < rare, rng.random(rows) < rare
        assert sign_of(to_table(X), to_labels(y)) is None


@pytest.mark.parametrize("name", ["electricity", "weather", "outdoor", "keystroke", "occupancy"])
def test_real_streams_look_drifting_until_shuffled(shared, name):
    frame = pd.read_csv(shared / "data" / "drift" / f"{name}.csv.gz")
    rows = to_table(frame.drop(columns="class")), to_labels(frame["class"])
    assert sign_of(*rows).kind == "drifting"
    assert [sign_of(*shuffle_rows(*rows, seed)) for seed in range(3)] == [None] * 3


def test_the_report_and_the_plot(ovig, tmp_path):
    pytest.importorskip("matplotlib")
    rows = in_order("runs")
    rows.to_csv("$a^$.csv", index=False)
    out = ovig("evaluate", "$a^$.csv", "--model", "ovig", "--delay", 2, "--plot", "e.svg").out
    previous = (rows.y != rows.y.shift(3)).mean()
    assert f"always the previous label {previous:.4f}" in " ".join(out.split())
    assert "2 rows late" in out
    assert f"previous label ({previous:.3f})" in (tmp_path / "e.svg").read_text()


@pytest.mark.parametrize(
    ("words", "status"),
    [(["--plot", "e.txt"], 2), (["--plot", "no/e.png"], 1), (["--folds", 3, "--delay", 1], 2)],
)
def test_options_are_refused_before_the_file_is_opened(ovig, words, status):
    assert "absent.csv" not in ovig("evaluate", "absent.csv", *words, status=status).err
