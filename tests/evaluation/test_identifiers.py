"""Columns that name the rows get no say and a warning, and no other columns do."""

import json
import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from exporting.clinic import PLAIN, QUIET, assert_close, blank
from samples import estimator
from saved.cases import HERE, Case
from sklearn.metrics import roc_auc_score
from sklearn.utils import shuffle

from ovig import DataWarning, SettingError, load, prequential
from ovig.errors import Option
from ovig.evaluation.columns.id_warning import suspected_identifiers, warn_of_identifiers
from ovig.evaluation.measuring.prequential import run_prequential
from ovig.tables.frames import to_labels, to_table

pytestmark = QUIET
MODELS = [*PLAIN, "adaptive", "nb"]
FIRST = [
    *("Ann", "Bo", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hal", "Ida", "Jo"),
    *("Kim", "Lea", "Max", "Ned", "Oz", "Pia", "Raj", "Sam", "Tia", "Uma"),
]
LAST = [
    *("Abe", "Boyd", "Cruz", "Diaz", "Egan", "Fox", "Gray", "Hill", "Ito"),
    *("Jung", "Khan", "Lim", "Moss", "Ng", "Ortiz", "Park", "Roy"),
]
FORMS = ["code", "words", "name", "number"]


@pytest.mark.parametrize(
    ("name", "rows"), [("lossless", 60), ("boosted", 500), ("gaussian", 90_000)]
)
def test_ids_are_told_from_other_columns_of_many_values(name, rows):
    rng = np.random.default_rng(0)

    def numbers():
        return rng.choice(10**8, rows, replace=False)

    ids = {
        "code": [f"{number:x}-A" for number in numbers()],
        "row": rng.permutation(rows * 11 // 10)[:rows],
        "ticket": 1000 + 10 * rng.permutation(rows),
        "customerid": numbers(),
        "accountNumber": numbers(),
    }
    others = {
        "income": numbers(),
        "amount_paid": numbers(),
        "weight": rng.normal(size=rows) * 1e6,
        "shop_id": rng.integers(20, size=rows),
        "town": rng.integers(rows // 20, size=rows).astype(str),
    }
    model = estimator(name).fit(pd.DataFrame(ids | others), np.arange(rows) % 2)
    assert suspected_identifiers(model._model) == [*ids]


def test_sentences_that_a_model_cannot_read_point_to_one_that_can():
    X = pd.DataFrame({"text": [f"where is my parcel number {t}" for t in range(60)]})
    with pytest.warns(DataWarning, match="model='lossless' for free text") as caught:
        warn_of_identifiers(estimator("gaussian").fit(X, np.arange(60) % 2)._model)
    assert caught[-1].message.worded(Option.as_flag) == (
        "'text' looks like an ID, which says nothing of new rows and so gets no say: pass --ignore "
        "to leave a column out, or pass --model lossless for free text, or set identifiers to "
        '{"text": false} if it is a real feature'
    )


def register(form, people=120, each=1):
    """Return rows that are sorted by class, in which the first column names a person."""
    rng, y = np.random.default_rng(0), np.arange(people) >= people // 2
    drawn = rng.choice(len(FIRST) * len(LAST), people, replace=False)
    name, values = {
        "code": ("ref", [f"K{7919 * at:x}-Z" for at in drawn]),
        "words": ("who", [f"Patient {at + 1}" for at in range(people)]),
        "name": ("who", [f"{FIRST[at % len(FIRST)]} {LAST[at // len(FIRST)]}" for at in drawn]),
        "number": ("patient_id", 1000 + np.arange(people)),
    }[form]
    y = np.repeat(y, each)
    X = pd.DataFrame({name: np.repeat(values, each), "marker": rng.normal(y)})
    return X.assign(ward=np.where(rng.normal(y) > 0.5, "east", "west")), np.where(y, "yes", "no")


def say_of(model, X, column=None):
    """Return how far the probabilities move if the rows swap their values of a column."""
    column = column or X.columns[0]
    swapped = X.assign(**{column: X[column].array[::-1]})
    return np.abs(model.predict_proba(X) - model.predict_proba(swapped)).max()


@pytest.mark.parametrize(
    ("name", "form", "each"),
    [
        *product(["boosted", "lossless", "gaussian", "nb"], FORMS, [1, 3]),
        *product(["adaptive"], FORMS, [1]),
        ("adaptive", "code", 3),
    ],
)
def test_a_record_number_has_no_say(name, form, each):
    X, y = register(form, each=each)
    if name == "adaptive":  # After a long run of one class, it would answer only that.
        X, y = shuffle(X, y, random_state=0)
    with pytest.warns(DataWarning, match=f"'{X.columns[0]}' looks like an ID.*no say"):
        model = blank(name).fit(X, y)
    assert say_of(model, X) < 1e-12
    assert say_of(model, X, "marker") > 0.2
    assert np.ptp(model.predict_proba(X.assign(marker=np.nan, ward=None))[:, 1]) < 1e-12
    assert_close(model.predict_proba(X.assign(**{X.columns[0]: None})), model.predict_proba(X))
    assert name == "nb" or model.feature_importances_[0] == 0
    assert_close(model.explain(X[:2]).values[:, 0], 0)


@pytest.mark.parametrize("name", ["lossless", "boosted"])
def test_numbered_patients_have_no_say_even_if_the_outcome_changes_over_time(name):
    rng = np.random.default_rng(0)
    y = rng.random(2000) < np.linspace(0.3, 0.6, 2000)
    X = pd.DataFrame({"who": [f"Patient {at + 1}" for at in range(2000)], "marker": rng.normal(y)})
    chances = blank(name).fit(X, y).predict_proba(X.assign(marker=np.nan))[:, 1]
    assert roc_auc_score(y, chances.round(9)) == 0.5


@pytest.mark.parametrize("name", MODELS)
def test_a_server_tells_nothing_from_a_record_number_alone(name, serve):
    X, y = register("name")
    X["patient_id"] = register("number")[0].patient_id
    client = serve("--target", "ill", model=name)
    client("learn", rows=X.assign(ill=y).to_dict("records"))
    client("model")
    asked = [*X[["who", "patient_id"]][::20].to_dict("records"), {"who": "Nobody"}]
    answers = client("predict", rows=asked, reasons=2)["answers"]
    assert len({answer["probabilities"]["yes"] for answer in answers}) == 1
    reasons = [reason for answer in answers for reason in answer["reasons"]]
    assert not any(it["log_odds"] for it in reasons if it["column"] in ("who", "patient_id"))


@pytest.mark.parametrize("name", MODELS)
def test_every_way_to_learn_warns_but_not_at_every_batch(name, tmp_path):
    X, y = register("code", each=3)
    X.assign(ill=y).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(DataWarning, match="'ref' looks like an ID"):
        blank(name).learn_files(tmp_path / "rows.csv")
    model = blank(name)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for part in np.split(np.arange(360), 12):
            model.partial_fit(X.loc[part], y[part])
    assert 1 <= sum("'ref' looks like an ID" in str(it.message) for it in caught) <= 3


@pytest.mark.parametrize("name", [*PLAIN, "nb"])
def test_a_model_stays_lossless_when_a_column_crosses_the_line_either_way(name):
    X, y = register("code", people=60, each=12)
    visit, person = np.arange(720) % 12, np.arange(720) // 12
    few, once, every = (visit == 0) & (person % 3 == 0), visit == 0, visit >= 0

    def of(rows):
        return blank(name).fit(X[rows], y[rows])

    def check(model, rows):
        assert_close(model.predict_proba(X[once]), of(rows).predict_proba(X[once]), 1e-6)
        assert suspected_identifiers(model._model) == ["ref"] * (rows is once)
        assert rows is few or (say_of(model, X[few]) < 1e-12) == (rows is once)

    check(model := of(few), few)
    check(model := model.merge(of(once & ~few)), once)
    check(model.partial_fit(X[~once][::-1], y[~once][::-1]), every)
    check(model := model.unlearn(X[~once], y[~once]), once)
    check(model.subtract(of(once & ~few)), few)


@pytest.mark.parametrize("name", MODELS)
def test_testing_then_training_does_not_depend_on_the_chunks(name):
    X, y = register("code", people=56)
    order = np.random.default_rng(0).permutation(56)
    X, y = X.loc[order].assign(patient_id=order), y[order]
    whole, model = prequential(blank(name), X, y), blank(name)._new_model()
    parts = [(to_table(X.iloc[at]), to_labels(y[at])) for at in np.split(range(56), [7, 49, 51])]
    chunked = run_prequential(model, parts)
    assert (chunked.error, chunked.log_loss) == pytest.approx((whole.error, whole.log_loss))


def real_feature(form):
    """Return a column of many values that does tell the class, beside one that does not."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1200)
    if form in ("postcode", "zipf"):
        codes = np.arange(1200) % 60 if form == "postcode" else rng.zipf(1.3, 1200)
        values, y = [f"Q{code}X" for code in codes], codes % 2 ^ (rng.random(1200) < 0.1)
    elif form == "title":
        things = np.array([["kettle", "toaster", "whisk"], ["sandal", "scarf", "jacket"]])
        values = [f"{rng.choice(LAST)} {rng.choice(things[k])} {rng.integers(900)}" for k in y]
    elif form == "note":
        values = [" ".join(rng.choice(FIRST[5 * k :][:15], 9)).lower() + "." for k in y]
    else:
        values = np.argsort(np.argsort(rng.normal(3 * y)))
        values = values + 5000 if form == "amount" else pd.to_datetime(values, unit="D")
    return pd.DataFrame({form: values, "noise": rng.normal(size=1200)}), y


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, form) for name in (*PLAIN, "nb") for form in ("postcode", "zipf", "amount", "date")]
    + [("adaptive", "zipf")]
    + [(name, form) for name in ("lossless", "boosted") for form in ("title", "note")],
)
def test_a_real_column_of_many_values_keeps_its_say(name, form):
    X, y = real_feature(form)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = blank(name).fit(X[:1000], y[:1000])
    assert not [it for it in caught if "no say" in str(it.message)]
    # To nb, a number that it has never met means nothing.
    rows = slice(1000) if name == "nb" else slice(1000, None)
    assert model.score(X[rows], y[rows]) > 0.7


@pytest.mark.parametrize("name", MODELS)
def test_the_setting_overrules_the_judgement_both_ways_even_after_learning(name):
    X, y = register("number")
    with warnings.catch_warnings(action="error"):
        model = blank(name, identifiers={"patient_id": False, "ward": True}).fit(X, y)
    assert say_of(model, X) > 0.2
    assert say_of(model, X, "ward") < 1e-12
    assert say_of(model.set_params(identifiers=None), X) < 1e-12
    if name != "adaptive":  # That one has also learned from its answers so far.
        assert_close(model.predict_proba(X), blank(name).fit(X, y).predict_proba(X))
    assert say_of(model.set_params(identifiers="marker"), X, "marker") < 1e-12
    assert say_of(model, X) < 1e-12


@pytest.mark.parametrize("name", ["boosted", "gaussian", "nb"])
def test_the_setting_follows_a_column_to_its_new_name(name, ovig):
    X, y = register("code", each=3)
    blank(name, identifiers={"ref": False, "ward": True}).fit(X, y).save("m.ovig")
    ovig("edit", "m.ovig", "--rename", "ref=batch", "--rename", "ward=wing", "-o", "new.ovig")
    model, X = load("new.ovig"), X.rename(columns={"ref": "batch", "ward": "wing"})
    assert model.identifiers == {"batch": False, "wing": True}
    assert say_of(model, X) > 0.2
    assert say_of(model, X, "wing") < 1e-12
    assert json.loads(ovig("inspect", "new.ovig", "--json").out)["identifiers"] == ["wing"]


@pytest.mark.parametrize("setting", [7, True, False, {"ref": "no"}, {"ref": 1}, ["nobody"]])
@pytest.mark.parametrize("name", ["gaussian", "nb"])
def test_a_bad_setting_is_refused(name, setting):
    with pytest.raises(SettingError, match="identifiers"):
        blank(name, identifiers=setting).fit(*register("code"))


@pytest.mark.parametrize("stem", ["1/lossless", "2/gaussian", "3/adaptive", "3/nb"])
def test_a_model_that_an_earlier_release_saved_gains(stem, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = Case(HERE / f"format-{stem}")
    model, X = case.open(), pd.DataFrame(case.parts[0]["rows"])
    assert say_of(model, X, "id") < 1e-12
    assert say_of(model.set_params(identifiers={"id": False}), X, "id") > 1e-3


def people(each, count=300):
    """Return the person and the outcome of each row, a fifth of the people being positive."""
    person = np.repeat(np.random.default_rng(0).permutation(count), each)
    return person, person % 5 == 0


@pytest.mark.parametrize(
    ("column", "each", "form"),
    [
        ("iban", 1, "DE{0} {1} {0} {1} 77 08"),
        ("where", 1, "{0} Long Street, Newtown, CA {1}"),
        ("customer_id", 12, "C{0}"),
        ("loan", 7, "L{0}"),
        ("cust_no", 3, None),
        ("SK_ID_CURR", 3, None),
    ],
)
def test_identifiers_are_found_as_prose_in_panels_and_under_short_names(column, each, form):
    person, y = people(each)
    digits = np.random.default_rng(1).integers(1000, 10_000, (300, 2))
    cells = [form.format(*digits[at]) for at in person] if form else 5000 + person
    X = pd.DataFrame({column: cells, "noise": np.random.default_rng(2).normal(size=len(y))})
    with pytest.warns(DataWarning, match="gets no say"):
        model = blank("lossless").fit(X, y)
    assert say_of(model, X) < 1e-12


@pytest.mark.parametrize("heavy", [5, 50, 0.3])
def test_weights_of_classes_neither_hide_an_identifier_nor_make_one(heavy):
    person, y = people(each=3)
    X = pd.DataFrame({"token": person.astype(str), "branch": (person % 55).astype(str)}) + "x"
    model = blank("gaussian").fit(X, y, np.where(y, heavy, 1))
    assert suspected_identifiers(model._model) == ["token"]


def test_numbers_whose_names_only_resemble_an_identifiers_keep_their_say():
    rng = np.random.default_rng(0)
    names = "days_since_last_email", "months_with_phone", "id_age_days", "claim_index", "loan"
    X = pd.DataFrame({name: rng.integers(900, size=2000) for name in names})
    X["transaction_num"] = rng.geometric(0.003, 2000)
    assert suspected_identifiers(blank("gaussian").fit(X, X["loan"] > 400)._model) == []
