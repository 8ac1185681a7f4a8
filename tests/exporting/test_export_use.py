"""An export answers as its model does, through every door, and refuses whatever needs the sums."""

import gc
import hashlib
import json
import platform
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clients import wait_for
from exporting.clinic import (
    KINDS,
    PLAIN,
    QUIET,
    assert_close,
    blank,
    export_of,
    exported,
    fitted,
    folder_contents,
    graded,
    visits,
)
from samples import table
from scipy import sparse
from sklearn.metrics import log_loss

from ovig import (
    DataError,
    DataWarning,
    ExportedClassifier,
    OvigError,
    SettingError,
    __version__,
    diff,
    drift,
    edit,
    load,
    prequential,
    unlearn,
)
from ovig.sums.base import Sum

pytestmark = QUIET
NEW, TRUTH = visits(150, seed=5)


def write_new():
    NEW.assign(ill=TRUTH).to_csv("new.csv", index=False)


def records(frame):
    return json.loads(frame.to_json(orient="records"))


@pytest.mark.parametrize("kind", KINDS)
def test_with_a_limit_of_one_row_an_export_gives_the_models_answers_and_reasons(kind):
    model = fitted(kind)
    rows = pd.concat([NEW, NEW[:5].assign(ward="attic"), NEW[:5].assign(age=np.nan)])
    export = exported(model, min_rows=1)
    assert type(export) is ExportedClassifier
    assert_close(export.predict_proba(rows), model.predict_proba(rows))
    assert_close(export.explain(rows[-20:]).values, model.explain(rows[-20:]).values, 1e-7)
    assert_close(export.feature_importances_, model.feature_importances_)
    if kind in ("lossless", "gaussian"):
        assert_close(export.score_samples(rows), model.score_samples(rows))
        assert (export.is_novel(rows, 0.2) == model.is_novel(rows, 0.2)).all()
    else:
        with pytest.raises(SettingError, match="no density"):
            export.score_samples(rows)


@pytest.mark.parametrize("kind", KINDS)
def test_the_command_line_and_a_pipe_answer_from_an_export(kind, ovig, monkeypatch):
    export = export_of(kind)
    wanted = export.predict_proba(NEW)
    assert np.abs(wanted - fitted(kind).predict_proba(NEW)).mean() < 0.08
    write_new()
    ovig("predict", "p.ovig", "new.csv", "--proba", "--reasons", 1, "-o", "out.jsonl")
    answers = pd.read_json("out.jsonl", lines=True)
    assert answers.prediction.tolist() == export.predict(NEW).tolist()
    strongest = [reasons[0][0] for reasons in export.explain(NEW).reasons(1) if reasons]
    assert answers.reason_1.dropna().tolist() == strongest
    assert_close(answers[["p_no", "p_yes"]], wanted)
    scored = json.loads(ovig("score", "p.ovig", "new.csv", "--target", "ill", "--json").out)
    assert scored["log_loss"] == pytest.approx(log_loss(TRUTH, wanted))

    NEW.to_json("input", orient="records", lines=True)
    before = folder_contents()
    with Path("input").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        lines = ovig("stream", "p.ovig", "--read-only").out.splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == answers.prediction.tolist()
    assert folder_contents() == before


def test_a_replica_serves_each_export_that_replaces_the_last(serve):
    first = export_of("boosted")
    replica, rows = serve("--read-only", model=None, path="p.ovig"), records(NEW[:8])

    def chances():
        answers = replica("predict", rows=rows, reasons=2)["answers"]
        assert all(answer["reasons"] for answer in answers)
        return [answer["probabilities"]["yes"] for answer in answers]

    assert_close(chances(), first.predict_proba(NEW[:8])[:, 1], 1e-5)
    for kind in "lossless", "private":
        wanted = export_of(kind, "next.ovig").predict_proba(NEW[:8])[:, 1]
        load("next.ovig").save("p.ovig")
        wait_for(lambda wanted=wanted: np.allclose(chances(), wanted, atol=1e-5))
        facts, provenance = replica("model"), load("p.ovig").provenance_
        assert {key: facts.get(key) for key in provenance} == provenance
        replica("status")
    replica("learn", 403, rows=[rows[0] | {"ill": "yes"}])
    assert sorted(path.name for path in Path().iterdir()) == ["next.ovig", "p.ovig"]


REFUSED_COMMANDS = [
    "learn new.csv --target ill -o p.ovig --resume",
    "merge p.ovig m.ovig -o out.ovig",
    "merge m.ovig p.ovig -o out.ovig",
    "subtract m.ovig p.ovig -o out.ovig",
    "subtract p.ovig m.ovig -o out.ovig",
    "unlearn p.ovig new.csv --target ill",
    "edit p.ovig --rename age=years -o out.ovig",
    "diff p.ovig m.ovig",
    "drift p.ovig new.csv",
    "serve p.ovig --port 0",
    "stream p.ovig",
    "export p.ovig --drop age -o out.ovig",
    "export p.ovig --min-rows 50 -o out.ovig",
]


@pytest.mark.parametrize("command", REFUSED_COMMANDS)
def test_a_command_that_needs_the_sums_refuses_an_export_in_one_line(command, ovig, monkeypatch):
    monkeypatch.setattr("ovig.serving.web.running.serve", lambda *_: pytest.fail("It serves."))
    export_of("gaussian")
    fitted("gaussian").save("m.ovig")
    write_new()
    before = folder_contents()
    with Path("new.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        status, _, error = ovig(*command.split(), status=None)
    assert status in (1, 2)
    assert "an export" in error
    assert len(error.splitlines()) == 1
    assert folder_contents() == before
    if command.startswith(("serve", "stream")):
        assert "--read-only" in error


def learn_through_river(export):
    wrapper = pytest.importorskip("ovig.river").Classifier(export)
    wrapper.learn_one({"age": 50, "dose": 1.0, "ward": "other"}, "yes")


REFUSED_CALLS = {
    "fit": lambda export: export.fit(NEW, TRUTH),
    "partial_fit": lambda export: export.partial_fit(NEW, TRUTH),
    "learn_files": lambda export: export.learn_files("new.csv"),
    "merge": lambda export: export.merge(fitted("gaussian")),
    "merge_into": lambda export: fitted("gaussian").merge(export),
    "subtract": lambda export: export.subtract(fitted("gaussian")),
    "subtract_from": lambda export: fitted("gaussian").subtract(export),
    "unlearn": lambda export: export.unlearn(NEW, TRUTH),
    "unlearn_file": lambda export: unlearn("p.ovig", NEW, TRUTH),
    "edit": lambda export: edit(export, rename={"age": "years"}),
    "diff": lambda export: diff(fitted("gaussian"), export),
    "drift": lambda export: drift(export, NEW),
    "prequential": lambda export: prequential(export, NEW, TRUTH),
    "river": learn_through_river,
}


@pytest.mark.parametrize("call", REFUSED_CALLS)
def test_a_call_that_needs_the_sums_refuses_an_export_and_changes_nothing(call):
    export = export_of("gaussian")
    write_new()
    answers, before = export.predict_proba(NEW), folder_contents()
    with pytest.raises(OvigError, match=r"an export\b"):
        REFUSED_CALLS[call](export)
    assert (export.predict_proba(NEW) == answers).all()
    assert folder_contents() == before


def test_an_export_suggests_rows_to_label_as_its_model_does():
    model = fitted("gaussian")
    assert exported(model, min_rows=1).suggest(NEW, 5).tolist() == model.suggest(NEW, 5).tolist()


@pytest.mark.parametrize("target", ["link.ovig", "new.csv", "model.onnx", "rows.onnx"])
def test_an_export_overwrites_neither_a_model_nor_other_data(target, ovig):
    pytest.importorskip("onnx")
    export = export_of("boosted")
    for name in "m.ovig", "model.onnx":
        fitted("boosted").save(name)
    Path("link.ovig").symlink_to("m.ovig")
    write_new()
    Path("rows.onnx").write_bytes(Path("new.csv").read_bytes())
    before = folder_contents()
    assert target in ovig("export", "m.ovig", "-o", target, status=2).err
    for write in fitted("boosted").export, export.save:
        with pytest.raises(SettingError, match=target):
            write(target)
    assert folder_contents() == before


@pytest.mark.parametrize("kind", ["adaptive", "nb", "ovig"])
def test_a_model_that_is_its_own_predictor_names_those_that_can_be_exported(kind):
    with pytest.raises(SettingError, match="lossless, boosted, gaussian"):
        blank(kind).fit(NEW[["age"]], TRUTH).export("p.ovig")
    assert not folder_contents()


@pytest.mark.parametrize(
    "options",
    [{"min_rows": 0}, {"min_rows": 2.5}, {"min_rows": 300}, {"drop": "x"}, {"drop": [*NEW]}],
    ids=str,
)
def test_options_that_leave_nothing_or_mean_nothing_write_no_file(options):
    with pytest.raises(OvigError):
        fitted("gaussian").export("p.ovig", **options)
    assert not folder_contents()


@pytest.mark.parametrize("kind", KINDS)
def test_no_sum_can_be_reached_from_an_export_even_after_it_has_answered(kind):
    def sums_in(root):
        seen, waiting = {}, [root]
        while waiting:
            item = waiting.pop()
            is_code = isinstance(item, type | types.ModuleType | types.FunctionType)
            if id(item) not in seen and not is_code:
                seen[id(item)] = item
                waiting += gc.get_referents(item)
        return [item for item in seen.values() if isinstance(item, Sum)]

    export = export_of(kind)
    export.explain(NEW[:3])
    assert sums_in(fitted(kind))
    assert not sums_in(export)


@pytest.mark.parametrize("kind", ["boosted", "gaussian"])
def test_exporting_leaves_the_model_as_it_was_and_gives_the_same_bytes_again(kind):
    model = blank(kind).fit(*graded())
    model.save("before.ovig")
    exported(model, "one.ovig", drop="dose")
    model.save("after.ovig")
    exported(load("before.ovig"), "two.ovig", drop="dose")
    assert Path("after.ovig").read_bytes() == Path("before.ovig").read_bytes()
    assert Path("one.ovig").read_bytes() == Path("two.ovig").read_bytes()


@pytest.mark.parametrize("kind", [*PLAIN, "private"])
def test_a_dropped_column_has_no_say(kind):
    export = exported(fitted(kind), drop=["age"])
    assert_close(
        export.predict_proba(NEW), export.predict_proba(NEW.assign(age=NEW.age[::-1].array))
    )
    assert np.ptp(export.predict_proba(NEW)[:, 1]) > 0.1


SHARES = {"high": 0.1, "kuru": 0.3, "low": 0.4, "mid": 0.2}
DECISIONS = [
    {"priors": SHARES},
    {"priors": [*SHARES.values()]},
    {"priors": "balanced"},
    {"costs": {"mid": {"low": 6, "high": 4}, "kuru": {"low": 2}}},
    {"threshold": 0.2, "positive": "mid"},
    {"abstain": 0.7},
]


@pytest.mark.parametrize("decision", DECISIONS, ids=lambda decision: str(decision)[:16])
def test_a_decision_survives_the_loss_of_a_class(decision):
    X, y = graded()
    export = exported(blank("gaussian", **decision).fit(X, y))
    assert export.classes_.tolist() == ["high", "low", "mid"]
    chances = blank("gaussian").fit(X[4:], y[4:]).predict_proba(NEW)
    if priors := decision.get("priors"):
        chances /= np.unique(y[4:], return_counts=True)[1]
        chances *= 1 if priors == "balanced" else [0.1, 0.4, 0.2]
        chances /= chances.sum(axis=1, keepdims=True)
    chosen = chances.argmax(axis=1)
    if "costs" in decision:
        chosen = (chances @ [[0, 1, 1], [1, 0, 1], [4, 6, 0]]).argmin(axis=1)
    if "threshold" in decision:
        chosen = np.where(chances[:, 2] >= 0.2, 2, chances[:, :2].argmax(axis=1))
    if "abstain" in decision:
        chosen[chances.max(axis=1) < 0.7] = 3
    assert_close(export.predict_proba(NEW), chances)
    assert export.predict(NEW).tolist() == [["high", "low", "mid", None][k] for k in chosen]


def test_the_positive_class_cannot_be_left_out():
    with pytest.raises(DataError, match="positive class 'kuru'"):
        blank("gaussian", threshold=0.1, positive="kuru").fit(*graded()).export("p.ovig")


def test_the_command_sets_another_decision_and_leaves_the_model_its_own(ovig):
    fitted("boosted").set_params(threshold=0.8).save("m.ovig")
    write_new()
    for words, threshold in ((), 0.8), (("--threshold", 0.2), 0.2):
        ovig("export", "m.ovig", "new.csv", "-o", "p.ovig", *words)
        export = load("p.ovig")
        is_over = export.predict_proba(NEW)[:, 1] >= threshold
        assert ((export.predict(NEW) == "yes") == is_over).all()
    assert load("m.ovig").threshold == 0.8


NOTES = {"no": " and all is well", "yes": " and in pain"}


def shaped(shape):
    """Return the settings, rows, labels and weights of a model that is out of the ordinary."""
    rng, (X, y) = np.random.default_rng(3), visits(300)
    signal = (y == "yes").to_numpy()[:, None]
    if shape == "weights":
        return {}, X, y, rng.uniform(0.5, 2, 300)
    if shape == "small weights":
        return {}, X, y, np.full(300, 1 / 300)
    if shape == "half-life":
        return {"half_life": 200}, X, y, None
    if shape == "array":
        return {}, np.c_[X[["age", "dose"]], np.arange(300) < 3], y, None
    if shape == "wide":
        return {}, rng.normal(size=(300, 260)) + 0.3 * signal, y, None
    if shape == "sparse":
        return {}, sparse.csr_array(1.0 * (rng.random((300, 12)) < 0.2 + 0.3 * signal)), y, None
    return {}, X.assign(note=table("lossless", 0, 300)[0].note + y.map(NOTES)), y, None


SHAPES = {
    "boosted": ["half-life", "array", "sparse", "text"],
    "lossless": ["wide", "text"],
    "gaussian": ["weights", "small weights", "half-life", "array", "sparse"],
}


@pytest.mark.parametrize(("kind", "shape"), [(k, shape) for k in SHAPES for shape in SHAPES[k]])
def test_models_of_every_shape_of_table_can_be_exported(kind, shape):
    settings, X, y, weights = shaped(shape)
    model = blank(kind, **settings).fit(X, y, weights)
    whole = exported(model, min_rows=1)
    assert_close(whole.predict_proba(X), model.predict_proba(X))
    ours, theirs = (sparse.csr_array(it.explain(X[:1]).values) for it in (whole, model))
    assert_close(ours.toarray(), theirs.toarray(), 1e-7)
    assert model.export("p.ovig", X).changed_answers < 0.12
    assert load("p.ovig").n_features_in_ == X.shape[1]


def test_an_export_reads_a_file_without_a_header_as_its_model_does(ovig):
    X, y = visits()
    X.insert(0, "seldom", np.where(X.index < 3, 7.5, np.nan))
    X.assign(ill=y).to_csv("rows.csv", index=False, header=False)
    X.to_csv("unlabelled.csv", index=False, header=False)
    blank("gaussian").learn_files("rows.csv", header=False).save("m.ovig")
    ovig("export", "m.ovig", "rows.csv", "-o", "p.ovig")
    wanted = ovig("predict", "m.ovig", "rows.csv").out.splitlines()
    for rows in "rows.csv", "unlabelled.csv":
        assert np.mean(np.equal(ovig("predict", "p.ovig", rows).out.splitlines(), wanted)) > 0.9


@pytest.mark.parametrize("kind", ["boosted", "gaussian"])
def test_the_report_agrees_with_a_comparison_of_the_two_files(kind, ovig):
    X, y = graded()
    X.loc[10:14, "ward"], X.loc[20:21, "ward"] = "attic", "cellar"
    X["seldom"] = np.where(X.index.isin([30, 31, 32]), X.age, np.nan)
    model = blank(kind, abstain=0.5).fit(X, y)
    with pytest.warns(DataWarning, match="classes 'kuru' .1% of the rows"):
        report = model.export("p.ovig", X)
    export = load("p.ovig")
    kept = X[export.feature_names_in_]
    moves = np.abs(model.predict_proba(X) - np.insert(export.predict_proba(kept), 1, 0, axis=1))
    assert (report.rows, report.are_made_up, report.min_rows) == (400, False, 10)
    assert report.changed_answers == np.mean(model.predict(X) != export.predict(kept))
    assert report.mean_change == pytest.approx(moves.max(axis=1).mean())
    assert report.largest_change == pytest.approx(moves.max())
    assert report.classes == {"kuru": pytest.approx(4 / 400)}
    assert report.columns == {"seldom": pytest.approx(3 / 400, rel=0.02)}
    assert report.categories == {"ward": (2, pytest.approx(7 / 400, rel=0.02))}
    counts = {"classes": 1, "columns": 1, "categories": 2, "words": 0, "covariances": 0}
    assert export.provenance_["left_out"] == counts

    model.save("m.ovig")
    _, out, error = ovig("export", "m.ovig", "-o", "p.ovig", "--json")
    estimate = json.loads(out)
    assert estimate["are_made_up"]
    assert 1 / 3 < estimate["mean_change"] / report.mean_change < 3
    assert all(word in error for word in ("'kuru'", "'seldom'", "'ward'", "an estimate"))


@pytest.mark.parametrize("kind", ["boosted", "private"])
def test_an_export_says_how_it_was_made(kind, ovig):
    model = fitted(kind).set_params(threshold=0.4)
    model.save("m.ovig")
    write_new()
    ovig("export", "m.ovig", "new.csv", "-o", "p.ovig")
    facts = json.loads(ovig("inspect", "p.ovig", "--json").out)
    of_model = json.loads(ovig("inspect", "m.ovig", "--json").out)
    for found, path in (facts, "p.ovig"), (of_model, "m.ovig"):
        assert load(path).provenance_.items() <= found.items()
    digest = hashlib.sha256(Path("m.ovig").read_bytes()).hexdigest()
    with np.load("m.ovig") as file:
        checksum = json.loads(file["model.json"])["sha256"]
    assert (facts["made_from"]["sha256"], facts["made_from"]["checksum"]) == (digest, checksum)
    assert digest in ovig("inspect", "p.ovig").out
    for again in model, load("m.ovig"):
        assert exported(again, "q.ovig").provenance_["made_from"]["sha256"] == digest

    versions = {"ovig": __version__, "numpy": np.__version__, "lightgbm": None}
    assert (versions | {"python": platform.python_version()}).items() <= facts["versions"].items()
    assert (facts["kind"], facts["decision"]["threshold"]) == ("export", 0.4)
    assert facts["settings"] == of_model["settings"]
    assert facts["settings"].get("effort") == model.get_params().get("effort")
    is_private = kind == "private"
    assert facts["min_rows"] == (None if is_private else 10)
    assert facts.get("epsilon") == of_model.get("epsilon")
    assert ("epsilon" in facts) == is_private
    assert ("no privacy guarantee" in json.dumps(facts["privacy"])) != is_private


def test_a_private_model_loses_nothing():
    model = fitted("private")
    report = model.export("p.ovig", min_rows=500)
    assert (report.min_rows, report.is_notable) == (None, False)
    assert_close(load("p.ovig").predict_proba(NEW), model.predict_proba(NEW))


def test_an_export_cannot_be_asked_for_a_stricter_limit_and_keep_a_looser_one(ovig):
    exported(fitted("gaussian"), "loose.ovig", min_rows=1)
    error = ovig("export", "loose.ovig", "--min-rows", 10, "-o", "p.ovig", status=2).err
    assert "an export cannot" in error
    assert not Path("p.ovig").exists()
