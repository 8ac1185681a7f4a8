"""ONNX Runtime gives the answers of the export that a graph was written from."""

import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exporting.clinic import (
    QUIET,
    assert_close,
    blank,
    export_of,
    exported,
    fitted,
    folder_contents,
    graded,
    no_rows,
    visits,
)
from samples import read_file, table
from saved.cases import HERE, Case
from studies import plan

from ovig import DataError, OvigError, SettingError, load

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")
pytestmark = QUIET
NEW = visits(200, seed=5)[0]


def run(X, path="p.onnx"):
    """Check a graph, and return its labels and probabilities for a frame."""
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} <= {"", "ai.onnx.ml"}
    assert {it.domain: it.version for it in graph.opset_import} == {"": 21, "ai.onnx.ml": 5}
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feeds = {
        it.name: X[[it.name]].astype(object).fillna("").to_numpy()
        if it.type == "tensor(string)"
        else X[[it.name]].to_numpy(float, na_value=np.nan)
        for it in session.get_inputs()
    }
    return session.run(["label", "probabilities"], feeds)


def assert_agrees(export, X, fed=None):
    """Check p.onnx against an export. `fed` has the rows as the graph takes them."""
    labels, probabilities = run(X if fed is None else fed)
    X = X[export.feature_names_in_]
    assert probabilities.dtype == np.float64
    assert_close(probabilities, export.predict_proba(X))
    wanted = export.predict(X).tolist()
    if export.abstain is not None:
        wanted = ["" if label is None else str(label) for label in wanted]
    assert [(type(label), label) for label in labels.tolist()] == [(type(w), w) for w in wanted]
    return probabilities


def both(model, rows=None, **options):
    """Write p.onnx from the model, and return the export of the same options."""
    model.export("p.onnx", no_rows(model) if rows is None else rows, **options)
    return exported(model, **options)


def around(values):
    """Return the values, with the doubles and the singles on either side of each."""
    values = np.unique(values)
    singles = values.astype(np.float32)
    halves = [(singles + np.nextafter(singles, s).astype(float)) / 2 for s in (-np.inf, np.inf)]
    middles = np.concatenate([values, singles, *halves])
    return np.concatenate([middles, np.nextafter(middles, -np.inf), np.nextafter(middles, np.inf)])


def with_values(name, values):
    return NEW.loc[np.arange(len(values)) % len(NEW)].assign(**{name: values})


@pytest.mark.parametrize("kind", ["boosted", "private"])
def test_a_graph_agrees_with_gaps_new_categories_and_far_values(kind):
    export = both(fitted(kind))
    wards = ["attic", "NA", "N/A", "null", "?", "", " ", " surgical", "surgical ", "SURGICAL"]
    far = [np.nan, -0.0, 1e-300, -1e30, 1e30, 1e100, -5]
    rows = [
        NEW,
        with_values("ward", wards * 8),
        *(with_values(n, far * 6) for n in ("age", "dose")),
    ]
    assert np.ptp(assert_agrees(export, pd.concat(rows))[:, 1]) > 0.5
    assert [array.shape for array in run(NEW[:0])] == [(0,), (0, 2)]
    facts = {it.key: json.loads(it.value) for it in onnx.load("p.onnx").metadata_props}
    assert facts == {"classes": ["no", "yes"], "provenance": export.provenance_}


@pytest.mark.parametrize("kind", ["boosted", "planned", "private"])
def test_a_graph_agrees_on_every_threshold_and_bin_edge_and_either_side(kind):
    export = both(fitted(kind))
    forest = {n.rpartition(".")[2]: a for n, a in read_file("p.ovig")[1].items() if "forest." in n}
    thresholds = forest["values"][forest["children"] > 0]
    thresholds = thresholds[np.abs(thresholds) < 1e30]
    assert len(thresholds) > 50
    for name in "age", "dose":
        binning = export._model.recipe.binning
        edges = binning.bins_of(name).edges if binning else []
        assert_agrees(export, with_values(name, around([*thresholds, *edges])))


@pytest.mark.parametrize("planned", [False, True])
def test_a_graph_agrees_on_the_differences_of_related_numbers(planned):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"before": rng.normal(50, 15, 1500).round(1)})
    X["after"] = (X.before + rng.normal(0, 3, 1500)).round(1)
    y = np.where(X.after - X.before + rng.normal(size=1500) > 0, "yes", "no")
    agreed = plan(columns={name: {"range": [0, 100]} for name in X}) if planned else None
    export = both(blank("boosted", plan=agreed).fit(X, y))
    assert any(a.any() for name, a in read_file("p.ovig")[1].items() if name.endswith("slopes"))
    assert_agrees(export, pd.concat([X, X.mask(rng.random(X.shape) < 0.3)]))


def test_a_graph_knows_padded_and_decomposed_spellings_and_a_plans_own():
    X, y = visits()
    names = {"medical": "médecine", "surgical": "外科 b", "other": "Ærø"}
    export = both(blank("boosted").fit(X.assign(ward=X.ward.map(names)), y))
    spellings = [unicodedata.normalize(form, n) for n in names.values() for form in ("NFC", "NFD")]
    padded = [form.format(name) for name in spellings for form in ("{}", " {}", "{} ")]
    assert_agrees(export, with_values("ward", padded * 5))

    agreed = plan()
    agreed["columns"]["ward"] = {"values": ["NA", "surgical"], "spellings": {"surgical": ["SURG"]}}
    export = both(blank("planned", plan=agreed).fit(X.replace({"medical": "NA"}), y))
    assert_agrees(export, with_values("ward", ["NA", "SURG", "surgical", "null", "", "x"] * 20))


def test_a_graph_takes_the_marks_dates_booleans_units_and_codes_of_a_file(ovig):
    rng, (X, y) = np.random.default_rng(0), visits()
    ill = (y == "yes").to_numpy()
    days, shares = 19000 + rng.integers(200, size=400) + 90 * ill, rng.integers(50, size=400)
    fed = X.assign(day=days, smokes=rng.random(400) < 0.3 + 0.4 * ill, share=shares + 20 * ill)
    fed["clinic"] = (rng.integers(3, size=400) + ill).astype(str)
    fed["age"] = fed.age.mask(ill & (rng.random(400) < 0.3), -999)
    fed["ward"] = fed.ward.mask(rng.random(400) < 0.5 - 0.45 * ill, "unsure")
    written = fed.assign(day=days.astype("datetime64[D]").astype(str), ill=y)
    written.assign(share=fed.share.astype(str) + "%").to_csv("rows.csv", index=False)
    blank("boosted", effort=0.25).learn_files(
        "rows.csv", missing=["-999", "unsure"], categorical=["clinic"]
    ).save("m.ovig")
    for name in "p.onnx", "p.ovig":
        ovig("export", "m.ovig", "rows.csv", "-o", name)
    rows = pd.read_csv("rows.csv", dtype={"clinic": str}).drop(columns="ill")
    assert_agrees(load("p.ovig"), rows, fed := fed.assign(share=fed.share / 100))
    for name in fed:
        assert (run(fed.assign(**{name: fed[name].array[::-1]}))[1] != run(fed)[1]).any(), name


def test_the_manual_gives_a_percentage_as_the_graph_takes_it():
    manual = (HERE.parents[1] / "docs" / "deploying.md").read_text("utf-8")
    Path("rows.csv").write_text("share,y\n45%,a\n")
    blank("gaussian").learn_files("rows.csv").save("m.ovig")
    learned = read_file("m.ovig")[1]["numbers.moments.mean"].item()
    assert float(re.search(r"`45%` is (\d+(\.\d+)?)", manual)[1]) == learned


@pytest.mark.parametrize("labels", [[-3, 10], [False, True], ["é", "10"], range(9)])
def test_a_graph_gives_labels_of_their_own_type(labels):
    X, labels = visits()[0], np.array(labels)
    y = labels[((X.age - 18 + np.random.default_rng(0).integers(9, size=400)) * len(labels)) // 87]
    assert_agrees(both(blank("boosted", effort=0.03).fit(X, y)), NEW)


@pytest.fixture(scope="module")
def of_three_classes(tmp_path_factory):
    return exported(blank("boosted").fit(*graded()), tmp_path_factory.mktemp("three") / "p.ovig")


@pytest.mark.parametrize(
    "decision",
    [
        {"priors": "balanced"},
        {"priors": [0, 0.2, 0.8]},
        {"costs": {"mid": {"low": 6, "high": 4}}},
        {"threshold": 0.2, "positive": "mid"},
        {"threshold": 1.0, "positive": "low"},
        {"abstain": 0.7},
        {"abstain": 0.4, "threshold": 0.2, "positive": "high", "priors": [3, 1, 1]},
    ],
    ids=lambda decision: "-".join(decision),
)
def test_a_graph_decides_as_the_export_does(of_three_classes, decision):
    of_three_classes.save("p.ovig")
    export = load("p.ovig").set_params(**decision)
    assert (export.predict(NEW) != of_three_classes.predict(NEW)).any()
    export.export("p.onnx")
    assert_agrees(export, NEW)


@pytest.mark.parametrize("decision", [{"priors": "balanced"}, {"costs": {"no": {"yes": 9}}}])
def test_a_graph_never_answers_a_class_of_the_plan_that_has_no_rows(decision):
    model = blank("planned", plan=plan(classes=["maybe", "no", "yes"]), **decision).fit(*visits())
    assert not assert_agrees(both(model), NEW)[:, 0].any()


@pytest.mark.parametrize("cell", [7.0, "same"])
@pytest.mark.parametrize("classes", [1, 2])
def test_a_model_without_a_split_gives_the_shares_of_its_classes(cell, classes):
    X, y = pd.DataFrame({"constant": [cell] * 60}), (np.arange(60) < 20) % classes
    export = both(blank("boosted").fit(X, y))
    assert_close(assert_agrees(export, X)[0], np.bincount(y) / 60, 0.05)
    assert run(X[:0])[1].shape == (0, classes)


@pytest.mark.parametrize(
    "names", [["ovig/constant0", "dose (mg/kg)", "病棟"], ["0", "ovig//Pad1", "Label"]], ids=str
)
def test_odd_column_names_are_the_names_of_the_inputs(names):
    X, y = visits()
    export = both(blank("boosted").fit(X.set_axis(names, axis=1), y))
    assert [it.name for it in onnx.load("p.onnx").graph.input] == names
    assert_agrees(export, NEW.set_axis(names, axis=1))


def test_a_column_without_a_name_gives_a_sound_graph_or_a_refusal():
    X, y = visits()
    model = blank("boosted").fit(X.rename(columns={"age": ""}), y)
    try:
        export = both(model)
    except OvigError:
        assert not folder_contents()
    else:
        assert_agrees(export, NEW.set_axis(export.feature_names_in_, axis=1))


def test_the_graph_of_an_array_has_an_input_for_each_place():
    X, y = visits()
    rows = X[["age", "dose"]].to_numpy()
    export = both(blank("boosted").fit(rows, y))
    names = [it.name for it in onnx.load("p.onnx").graph.input]
    assert_close(run(pd.DataFrame(rows, columns=names))[1], export.predict_proba(rows))


@pytest.mark.parametrize("planned", [False, True])
def test_a_column_called_label_is_refused_and_may_be_dropped(planned):
    (X, y), agreed = visits(), plan()
    agreed["columns"]["label"] = agreed["columns"].pop("ward")
    X = X.rename(columns={"ward": "label"})
    model = blank("boosted", plan=agreed if planned else None).fit(X, y)
    with pytest.raises(DataError, match="name of one of the graph's outputs") as refusal:
        model.export("p.onnx", X)
    if not planned or "drop=" in str(refusal.value):
        assert_agrees(both(model, drop="label"), X)


def test_an_export_converts_to_the_graph_that_its_model_gives(ovig):
    export = export_of("boosted")
    ovig("export", "p.ovig", "-o", "p.onnx")
    assert_agrees(export, NEW)
    first = Path("p.onnx").read_bytes()
    fitted("boosted").export("p.onnx", NEW)
    assert Path("p.onnx").read_bytes() == first


@pytest.mark.parametrize("kind", ["lossless", "gaussian"])
def test_only_trees_can_be_written_as_a_graph(kind):
    with pytest.raises(SettingError, match="only the trees"):
        fitted(kind).export("p.onnx")
    assert not folder_contents()


def test_a_column_of_words_is_refused_until_it_is_dropped():
    X, y = table("boosted", 0, 300)
    model = blank("boosted").fit(X := X[["length", "colour", "id", "note"]], y == "ant")
    with pytest.raises(SettingError, match=r"reads 'note' by its words.*drop"):
        model.export("p.onnx")
    assert not folder_contents()
    assert_agrees(both(model, drop="note"), X)


def test_a_model_that_kept_no_names_takes_them_from_rows(ovig):
    case = Case(HERE / "format-2" / "boosted")
    X = pd.concat([pd.DataFrame(part["rows"]) for part in case.parts])
    X.to_csv("rows.csv", index=False)
    case.open().set_params(effort=0.05).save("m.ovig", solve=False)
    words = "export", "m.ovig", "--drop", "note", "-o"
    error = ovig(*words, "p.onnx", status=1).err
    assert "'colour'" in error
    assert "give rows" in error
    assert not Path("p.onnx").exists()
    for name in "p.onnx", "p.ovig":
        ovig(*words[:2], "rows.csv", *words[2:], name)
    assert_agrees(load("p.ovig"), pd.concat([X, X.assign(colour="mauve")]))


def test_a_column_of_over_a_thousand_categories_takes_its_names_from_rows():
    rng = np.random.default_rng(0)
    shops = np.r_[np.arange(1100), rng.integers(40, size=3000)]
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "size": rng.normal(size=4100)})
    model = blank("boosted").fit(X, rng.random(4100) < 0.2 + 0.6 * (shops % 2))
    for rows in None, X[:20]:
        with pytest.raises(DataError, match=r"lacks \d+ names.*give rows"):
            model.export("p.onnx", rows)
    assert not folder_contents()
    assert np.ptp(assert_agrees(both(model, X), X)[:, 1]) > 0.4


@pytest.mark.parametrize(("name", "drop"), [("horse-colic", []), ("titanic-passengers", ["Name"])])
def test_a_graph_agrees_on_every_row_of_a_real_table(shared, name, drop):
    X = pd.read_csv(shared / "data" / "mixed" / f"{name}.csv.gz", na_values="?")
    y = X.pop("class")
    model = blank("boosted", effort=0.05).fit(X[::2], y[::2])
    assert np.ptp(assert_agrees(both(model, drop=drop), X)[:, 1]) > 0.5
