"""Attempts to read rows back from an export. Each has a control, on which it does succeed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exporting.clinic import PLAIN, QUIET, assert_close, blank, exported, unzipped, visits
from samples import read_file
from scipy import sparse
from sklearn.metrics import roc_auc_score
from studies import plan

from ovig import edit, load
from ovig.storage.archive import write_archive
from ovig.sums.categories import buckets_of
from ovig.sums.grid import keys_of_categories
from ovig.sums.tokens import cell_buckets, word_buckets

pytestmark = QUIET
RARE_WARD, RARE_CLASS, RARE_COLUMN, RARE_FLAG = "leprosarium", "kuru", "viral_load", "is_senator"
TINY_AGES = [201.25, 207.5, 219.75]


def secrets():
    """Return visits in which a few rows stand out, each in a way of its own."""
    X, y = visits()
    X["age"] = X.age.astype(float)
    X.loc[:8, "ward"], y[:9] = RARE_WARD, "yes"
    X.loc[10:19, "ward"], y[10:20] = "maternity", "yes"
    X[RARE_COLUMN] = np.where(X.index == 20, 48213.5, np.nan)
    X["remark"] = pd.Series({21: "absconded"})
    X["died_on"] = pd.Series({22: "2021-03-17"})
    X[RARE_FLAG] = X.index.isin([30, 31]).astype(int)
    X.loc[40:42, "age"], y[40:43] = TINY_AGES, RARE_CLASS
    X.loc[40:42, "ward"] = "quarantine"
    return X, y


@pytest.fixture(scope="module", params=PLAIN)
def files(request, tmp_path_factory):
    """The paths of a model of `secrets`, of its export, and of one that keeps everything."""
    folder, (X, y) = tmp_path_factory.mktemp("st-elsewhere"), secrets()
    X.assign(ill=y).to_csv(folder / "oncology-2024.csv", index=False)
    model = blank(request.param).learn_files(folder / "oncology-2024.csv")
    model.save(folder / "m.ovig")
    exported(model, folder / "p.ovig")
    exported(model, folder / "all.ovig", min_rows=1)
    return [folder / name for name in ("m.ovig", "p.ovig", "all.ovig")]


def numbers_in(path):
    """Return every floating-point number in every array of a file."""
    arrays = read_file(path)[1].values()
    return np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])


def holds(path, value):
    return bool(np.isclose(numbers_in(path), value, rtol=1e-7, atol=0).any())


def arrays_named(path, *ends):
    found = [array for name, array in read_file(path)[1].items() if name.endswith(ends)]
    return np.concatenate([[], *found])


def answers(path, **cells):
    model = load(path)
    rows = secrets()[0][100:140].assign(**cells)
    return model.predict_proba(rows[model.feature_names_in_])


def class_means(path):
    """Return each class's mean of each column that varies, as a Gaussian head gives them away."""
    spread = {n.rpartition(".")[2]: a for n, a in read_file(path)[1].items() if ".spread." in n}
    return spread["centre"] + spread["means"] * spread["deviation"] if spread else np.zeros(0)


def test_an_export_names_no_source(files):
    model, export, whole = map(unzipped, files)
    assert b"oncology-2024" in model
    for word in b"oncology-2024", b"st-elsewhere":
        assert word not in export + whole


@pytest.mark.parametrize("name", [RARE_CLASS, RARE_COLUMN, "remark", "died_on", RARE_FLAG])
def test_an_export_does_not_name_a_tiny_class_or_a_column_of_a_few_rows(files, name):
    assert name.encode() in unzipped(files[2])
    assert name.encode() not in unzipped(files[1])


def test_a_category_of_nine_rows_leaves_no_name_or_hash_and_one_of_ten_stays(files):
    def traces(path, name):
        keys = arrays_named(path, "categories.keys", "features.edges", "string0.cells")
        hashes = [*buckets_of([name]), *keys_of_categories([name]), *cell_buckets([name])]
        words = arrays_named(path, "token_weights.buckets")
        is_named = name.encode() in unzipped(path)
        return is_named or np.isin(hashes, keys).any() or word_buckets([name])[0] in words

    _, export, whole = files
    for name in RARE_WARD, "quarantine":
        assert traces(whole, name)
        assert not traces(export, name)
    assert traces(export, "maternity")


def test_a_rare_category_is_answered_just_as_one_that_never_came(files):
    _, export, whole = files
    assert np.abs(answers(whole, ward=RARE_WARD) - answers(whole, ward="attic")).max() > 0.02
    for unseen in "attic", "boiler room":
        assert_close(answers(export, ward=RARE_WARD), answers(export, ward=unseen), 1e-12)
    assert np.abs(answers(export, ward="maternity") - answers(export, ward="attic")).max() > 0.02


@pytest.mark.parametrize("kind", PLAIN)
def test_a_file_whose_flags_are_cleared_does_not_give_the_outcomes_of_rare_categories(kind):
    (X, y), villages = visits(1200), [f"village{at}" for at in range(40)]
    is_ill = np.random.default_rng(0).permutation(40) % 2
    X.loc[:119, "ward"], y[:120] = (
        np.repeat(villages, 3),
        np.repeat(np.where(is_ill, "yes", "no"), 3),
    )
    model = blank(kind, identifiers={"ward": False}).fit(X, y)
    asked = pd.DataFrame({"ward": villages}).merge(X[["age", "dose"]][:9], how="cross")

    def success(**options):
        """Return the AUC of whoever has the file, and does not have to obey its flags."""
        exported(model, **options)
        header, arrays = read_file("p.ovig")
        cleared = {name: a & False for name, a in arrays.items() if name.endswith("hides_rare")}
        with Path("opened.ovig").open("wb") as file:
            write_archive(file, header, arrays | cleared)
        logs = load("opened.ovig").predict_log_proba(asked)[:, 1]
        return roc_auc_score(is_ill, logs.reshape(40, 9).mean(axis=1).round(9))

    assert success(min_rows=1) > 0.9
    assert success() < 0.75


def test_the_value_that_one_patient_had_is_gone(files):
    model, export, _ = files
    for value in 48213.5, np.datetime64("2021-03-17").astype(int):
        assert holds(model, value)
        assert not holds(export, value)


def test_the_mean_of_a_tiny_class_is_gone_and_cannot_be_had_by_subtraction(files):
    model, export, whole = files
    assert load(export).classes_.tolist() == ["no", "yes"]
    X, y = secrets()
    assert load(export).class_count_.sum() == 397
    if len(class_means(whole)):
        assert np.isclose(class_means(whole), np.mean(TINY_AGES)).any()
        assert not np.isclose(class_means(export), np.mean(TINY_AGES)).any()
        assert holds(whole, X.age.mean())
        assert holds(export, X.age[y != RARE_CLASS].mean())
    assert holds(model, np.mean(TINY_AGES))
    assert not holds(export, X.age.mean())


def test_a_class_keeps_no_mean_of_a_column_in_which_it_has_one_value():
    X, y = visits()
    X["marker"] = np.where(y == "no", X.age / 7, np.nan)
    X.loc[(y == "yes").idxmax(), "marker"] = 11.125
    model = blank("gaussian").fit(X, y)
    exported(model, "all.ovig", min_rows=1)
    exported(model)
    assert np.isclose(class_means("all.ovig"), 11.125).any()
    assert not np.isclose(class_means("p.ovig"), 11.125).any()


@pytest.mark.parametrize("kind", ["boosted", "gaussian"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_a_column_of_an_array_that_one_row_filled_keeps_its_place_but_no_value(kind, form):
    X, y = visits()
    usual = np.nan if form is np.asarray else 0
    rows = np.c_[X.age, X.dose.fillna(1), np.where(X.index == 20, 48213.5, usual)]
    model = blank(kind).fit(form(rows), y)
    model.save("m.ovig")
    export = exported(model)
    means = 48213.5, 48213.5 / 400, 48213.5 / (y == y[20]).sum()
    assert any(holds("m.ovig", mean) for mean in means)
    assert not any(holds("p.ovig", mean) for mean in means)
    filled = np.c_[rows[:, :2], np.full(400, 48213.5)]
    assert_close(export.predict_proba(form(filled)), export.predict_proba(form(rows)))


@pytest.mark.parametrize("kind", ["boosted", "lossless"])
def test_a_word_of_a_few_rows_leaves_no_hash_and_no_mark_on_the_answers(kind):
    rng, (X, y) = np.random.default_rng(0), visits()
    words = np.array(["calm", "rested", "walking", "eating", "pale", "coughing", "feverish"])
    X["note"] = [" ".join(rng.choice(words[2 * ill :][:5], 8)) for ill in y == "yes"]
    X.loc[np.flatnonzero(y == "yes")[:6], "note"] += " syphilis"
    model = blank(kind).fit(X, y)

    def gives_away(path, **options):
        export = exported(model, path, **options)
        rare, unseen = (
            export.predict_log_proba(X[:20].assign(note=f"walking and eating with {word} today"))
            for word in ("syphilis", "smallpox")
        )
        common, secret = word_buckets(["coughing", "syphilis"])
        known = arrays_named(path, "token_weights.buckets")
        assert common in known
        return secret in known, bool(np.abs(rare - unseen).max() > 1e-12)

    assert gives_away("all.ovig", min_rows=1) == (True, True)
    assert gives_away("p.ovig") == (False, False)


def with_an_outlier(spike):
    """Return rows in which a column singles out the first patient, whose weight is 131."""
    rng, y = np.random.default_rng(1), np.arange(400) % 2
    X = pd.DataFrame({"weight": rng.normal(75, 12, 400), "height": rng.normal(170, 9, 400)})
    X["claims"] = {"far": rng.gamma(2, 50, 400), "zero": 0.0, "one": 1.0}[spike]
    X.loc[0] = 131, 150, 2.0 if spike == "one" else 9e5
    return X, y


@pytest.mark.parametrize(
    ("kind", "spike"), [("lossless", "far"), ("gaussian", "zero"), ("gaussian", "one")]
)
def test_the_covariances_do_not_give_an_outliers_other_numbers(kind, spike):
    def correlations(path):
        """Return how `claims` goes with the others, which is the outlier's row times a constant."""
        arrays = read_file(path)[1]
        own = next(array[0] for name, array in arrays.items() if name.endswith(".covariances"))
        return own[2, :2] / np.sqrt(own[2, 2] * own.diagonal()[:2]) if len(own) == 3 else [0, 0]

    X, y = with_an_outlier(spike)
    model = blank(kind).fit(X, y)
    exported(model, "all.ovig", min_rows=1)
    exported(model)
    standard = ((X - X.mean()) / X.std()).loc[0]
    weight, height = correlations("all.ovig")
    assert weight / height == pytest.approx(standard.weight / standard.height, rel=0.15)
    assert_close(correlations("p.ovig"), 0)
    assert not holds("p.ovig", X.claims.mean())


@pytest.mark.parametrize("kind", ["boosted", "planned"])
def test_no_node_of_a_tree_has_under_so_many_stand_ins(kind):
    model = blank(kind).fit(*visits(1500))
    smallest = {}
    for limit in 1, 10, 100:
        exported(model, min_rows=limit)
        covers = arrays_named("p.ovig", "forest.covers")
        smallest[limit] = covers[covers >= 1].min()
    assert smallest[10] >= 10
    assert smallest[1] < 100 <= smallest[100]


@pytest.mark.parametrize("kind", ["boosted", "gaussian"])
def test_one_heavy_row_does_not_pass_for_ten(kind):
    X, y = visits()
    X.loc[0, "ward"], weights = RARE_WARD, np.random.default_rng(0).uniform(0.8, 1.2, 400)
    weights[0] = 14.5
    export = exported(blank(kind).fit(X, y, weights))
    rare, unseen = (export.predict_proba(X[:30].assign(ward=w)) for w in (RARE_WARD, "attic"))
    assert_close(rare, unseen, 1e-12)
    assert np.abs(export.predict_proba(X[:30].assign(ward="surgical")) - unseen).max() > 0.01


def test_a_category_is_rare_if_only_a_tiny_class_made_up_its_ten_rows():
    X, y = visits()
    X.loc[:10, "ward"], y[:8] = RARE_WARD, RARE_CLASS
    model = blank("boosted").fit(X, y)
    model.save("m.ovig")
    exported(model)
    assert RARE_WARD.encode() in unzipped("m.ovig")
    assert RARE_WARD.encode() not in unzipped("p.ovig")


def test_the_settings_and_the_decision_do_not_name_what_was_left_out():
    X, y = secrets()
    decision = {"priors": {"no": 1, "yes": 1, RARE_CLASS: 1}, "costs": {RARE_CLASS: {"no": 9}}}
    model = blank("lossless", text="remark", identifiers={RARE_COLUMN: False}, **decision).fit(X, y)
    exported(edit(model, rename={RARE_FLAG: "is_mayor"}, inexact=True))
    names = RARE_CLASS, RARE_COLUMN, RARE_FLAG, "is_mayor", "remark"
    assert [name for name in names if name.encode() in unzipped("p.ovig")] == []


def test_a_plans_rare_category_and_tiny_class_have_no_say():
    X, y = visits()
    agreed = plan(classes=["no", "yes", RARE_CLASS])
    agreed["columns"]["ward"]["values"] += [RARE_WARD, "attic"]
    X.loc[:8, "ward"], y[:9], y[20:24] = RARE_WARD, "yes", RARE_CLASS
    model = blank("planned", plan=agreed).fit(X, y)
    export = exported(model)
    rare, unseen = X.assign(ward=RARE_WARD), X.assign(ward="attic")
    assert np.abs(model.predict_proba(rare) - model.predict_proba(unseen)).max() > 0.01
    assert_close(export.predict_proba(rare), export.predict_proba(unseen), 1e-12)
    assert export.class_count_[0] == export.predict_proba(X)[:, 0].max() == 0


def test_an_onnx_file_has_no_rare_name_even_from_the_rows_that_it_is_given():
    pytest.importorskip("onnx")
    X, y = secrets()
    X["patient"] = [f"MRN-{7919 * at}" for at in range(400)]
    model = blank("boosted").fit(X, y)
    names = RARE_WARD, RARE_CLASS, RARE_COLUMN, RARE_FLAG, "quarantine", "absconded", "MRN-7919"
    model.export("p.onnx", X)
    model.export("p.ovig", X)
    contents = Path("p.onnx").read_bytes() + unzipped("p.ovig")
    assert b"maternity" in Path("p.onnx").read_bytes()
    assert [name for name in names if name.encode() in contents] == []


@pytest.mark.parametrize("kind", PLAIN)
def test_balanced_classes_keep_their_common_categories_and_lose_the_rare(kind):
    X, y = visits(1500)
    y = np.where(np.arange(1500) % 50 == 7, "yes", "no")
    X["ward"] = [f"w{at % 21}" for at in range(1500)]
    X.loc[np.flatnonzero(y == "yes")[:9], "ward"] = "isolation"
    model = blank(kind).fit(X, y, np.where(y == "yes", 25, 750 / 1470))
    report = model.export("p.ovig", X)
    assert (report.categories, report.by_weight) == ({"ward": (1, pytest.approx(9 / 1500))}, False)
    assert_close(answers("p.ovig", ward="isolation"), answers("p.ovig", ward="never came"))
    assert np.abs(answers("p.ovig", ward="w3") - answers("p.ovig", ward="never came")).max() > 0


def test_the_only_amount_in_a_class_is_not_its_mean_times_its_rows():
    X, y = visits()
    X = X[["age"]].assign(debt=np.where(y == "yes", 900 + X["age"].fillna(0), 0.0))
    X.loc[np.argmax(y == "no"), "debt"] = 1234.56
    model = blank("gaussian").fit(X, y)

    def guess(**options):
        exported(model, **options)
        return class_means("p.ovig")[0, -1] * np.count_nonzero(y == "no")

    assert guess(min_rows=1) == pytest.approx(1234.56)
    assert guess() != pytest.approx(1234.56, rel=0.02)


def test_a_class_of_fewer_rows_than_columns_does_not_show_the_subspace_of_its_rows():
    X = np.random.default_rng(0).normal(size=(300, 20))
    mixed_up = np.vstack([np.random.default_rng(1).permuted(X[:12], axis=0), X[12:]])

    def difference(**options):
        """Return how far the file changes if the small class's values are dealt to other rows."""
        found = []
        for rows in X, mixed_up:
            exported(blank("gaussian").fit(rows, np.arange(300) < 12), **options)
            found.append(read_file("p.ovig")[1]["solution.numbers.covariances"])
        return np.abs(found[0] - found[1]).max()

    assert difference() < 1e-12 < 1e-3 < difference(min_rows=1)


def test_the_trees_of_an_export_know_only_the_order_of_their_categories():
    model = blank("boosted").fit(*visits())
    exported(model)
    rates = read_file("p.ovig")[1]["solution.trees.features.rates"]
    assert rates.any()
    assert (rates % 1 == 0).all()
    assert not np.isin(visits()[0]["ward"].value_counts(), rates).any()


def test_a_model_does_not_replace_an_export_unless_it_is_forced(ovig):
    X, y = visits()
    X.assign(ill=y).to_csv("rows.csv", index=False)
    exported(blank("gaussian").fit(X, y))
    before, learn = Path("p.ovig").read_bytes(), ["learn", "rows.csv", "-o", "p.ovig"]
    assert "would get the model's sums" in ovig(*learn, status=1).err
    assert Path("p.ovig").read_bytes() == before
    ovig(*learn, "--force")
    assert load("p.ovig").provenance_["kind"] == "model"
