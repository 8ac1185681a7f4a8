"""A saved model resumes, merges and unlearns, and is then the model learned afresh from its rows.

Both sides are solved by today's code, so no recorded figure is needed.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from saved.cases import saved_cases

from ovig import OvigError, load

CASES = saved_cases()
pytestmark = pytest.mark.filterwarnings("ignore:.*with no label:ovig.DataWarning")


def each(wanted):
    cases = [case for case in CASES if wanted(case.made)]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def renamed(case, part):
    """In a `verbatim` column, " red" was learned as another category than "red". Under plain
    names, such categories stay apart in a new model too, however it tidies strings.
    """
    if not (column := case.made.get("verbatim")):
        return part
    names = [f"c{value.encode().hex()}" for value in part["rows"][column]]
    return part | {"rows": part["rows"] | {column: names}}


def tidy(case, part):
    """The rows whose categories no rule would change."""
    if not (column := case.made.get("verbatim")):
        return part
    kept = [t for t, value in enumerate(part["rows"][column]) if value in ("red", "blue")]
    rows = {name: [cells[t] for t in kept] for name, cells in part["rows"].items()}
    return {"rows": rows, "labels": [part["labels"][t] for t in kept]}


@pytest.fixture
def assert_holds(case, ovig):
    """Asserts that a model is that of these parts. Merging and unlearning refresh a predictor."""

    def check(model, *parts, refreshed=False):
        fresh = case.learn(*map(partial(renamed, case), parts), run=ovig, like=model)
        if refreshed and hasattr(fresh, "refresh"):
            fresh.refresh()
        assert model.classes_.tolist() == fresh.classes_.tolist()
        np.testing.assert_allclose(model.class_count_, fresh.class_count_)
        ours = model.predict_proba(case.rows(case.later, model)[0])
        theirs = fresh.predict_proba(case.rows(renamed(case, case.later), fresh)[0])
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)

    return check


@each(lambda made: made.get("estimator") != "ovig.AdaptiveClassifier")
def test_it_resumes(case, assert_holds):
    model = case.open()
    model.partial_fit(*case.rows(case.later, model)).save("resumed.ovig")
    assert_holds(load("resumed.ovig"), *case.parts, case.later)


@each(lambda made: made.get("estimator") == "ovig.AdaptiveClassifier")
def test_an_adaptive_model_resumes_alike_at_once_and_with_a_stop(case, ovig):
    """Its blend was learned from the answers of its release, so no new model need equal it."""
    X, y = case.rows(case.later, model := case.open())
    case.open().partial_fit(X[:7], y[:7]).save("half.ovig")
    stopped = load("half.ovig").partial_fit(X[7:], y[7:])
    np.testing.assert_allclose(stopped.predict_proba(X), model.partial_fit(X, y).predict_proba(X))
    np.testing.assert_allclose(model.class_count_, case.learn(*case.parts, case.later).class_count_)


@each(lambda made: made["sum"])
def test_it_merges_with_a_new_model_on_either_side(case, assert_holds, ovig):
    later = tidy(case, case.later)
    old, new = case.open(), case.learn(later, run=ovig)
    for total in (old.merge(new), new.merge(old)):
        assert_holds(total, *case.parts, later, refreshed=True)


@each(lambda made: made["sum"])
def test_it_unlearns_its_own_rows(case, assert_holds):
    model, (first, second) = case.open(), case.parts
    assert_holds(model.unlearn(*case.rows(second, model)), first, refreshed=True)
    assert not model.unlearn(*case.rows(first, model)).class_count_.any()


@each(lambda made: not made["sum"])
def test_one_that_is_no_sum_refuses_to_merge_or_unlearn(case, ovig):
    model, new = case.open(), case.learn(case.later)
    X, y = case.rows(case.parts[0], model)
    for act, given in {"merge": [new], "subtract": [new], "unlearn": [X, y]}.items():
        if hasattr(model, act):
            with pytest.raises(OvigError, match=r"half_life|order"):
                getattr(model, act)(*given)
    new.save("new.ovig")
    X.assign(kind=y).to_csv("rows.csv", index=False)
    for act, other in {"merge": "new.ovig", "subtract": "new.ovig", "unlearn": "rows.csv"}.items():
        outcome = ovig(act, case.unpack(), other, "-o", "out.ovig", status=None)
        assert outcome.status in (1, 2)
        assert "half_life" in outcome.err or "order" in outcome.err
        assert not Path("out.ovig").exists()


@each(lambda made: "command" in made)
def test_the_command_line_remembers_how_its_file_was_read(case, assert_holds, ovig):
    (first, second), later = case.parts, case.later
    ovig("unlearn", case.unpack(), case.file(second), "-o", "less.ovig")
    assert_holds(load("less.ovig"), first)
    ovig("learn", case.file(later), "--resume", "-o", case.unpack("more.ovig"))
    assert_holds(load("more.ovig"), first, second, later)
    ovig("learn", case.file(later), "-o", "later.ovig", *case.made["options"])
    ovig("merge", case.unpack(), "later.ovig", "-o", "both.ovig")
    assert_holds(load("both.ovig"), first, second, later)


@each(lambda made: made.get("command") == "stream")
def test_a_stream_passes_over_the_rows_that_it_has(case, assert_holds, ovig, monkeypatch):
    def stream(parts, *options, status=0):
        with case.file(*parts).open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return ovig("stream", case.unpack(), "--json", *options, status=status).out

    (first, second), later = case.parts, case.later
    for given in (([first, second, later], "--replay"), ([second, later], "--replay-from", 51)):
        answers = [json.loads(line) for line in stream(*given).splitlines()]
        assert [answer["row"] for answer in answers] == list(range(81, 101))
        assert json.loads(ovig("inspect", "saved.ovig", "--json").out)["position"] == 100
        assert_holds(load("saved.ovig"), first, second, later)
    # Its last row is not where it was, so this is another stream.
    assert not stream([second, first, later], "--replay", status=1)
