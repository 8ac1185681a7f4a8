"""What is true of every model, or of every model that is a sum. Each rule is written once."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import (
    EVERY,
    MIXED,
    SAVED,
    SUMS,
    arrays,
    assert_alike,
    estimator,
    order_free,
    pieces,
    probe,
    table,
)

import ovig
from ovig import DataError, SettingError


def seeded(test):
    return settings(max_examples=4)(given(seed=st.integers(1, 2**32))(test))


def reloaded(model, folder):
    model.save(folder / "model.ovig")
    return ovig.load(folder / "model.ovig")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.mark.parametrize("name", EVERY)
@seeded
def test_chunking_changes_nothing(name, seed):
    X, y = table(name, seed)
    chunked = estimator(name)
    for rows in pieces(np.random.default_rng(seed), len(y)):
        chunked.partial_fit(X.iloc[rows], y[rows], classes=np.unique(y))
    assert_alike(chunked, estimator(name).fit(X, y), probe(name))


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("by_class", [False, True])
@seeded
def test_the_order_of_rows_and_columns_changes_nothing(name, by_class, seed):
    X, y = table(name, seed)
    rng = np.random.default_rng(seed)
    order = np.argsort(y)[::-1] if by_class else rng.permutation(len(y))
    model = order_free(name)
    for rows in pieces(rng, len(y)):
        model.partial_fit(X.iloc[order[rows], rng.permutation(X.shape[1])], y[order[rows]])
        model.predict(X.iloc[:1])
    assert_alike(model, order_free(name).fit(X, y), probe(name))


@pytest.mark.parametrize("name", sorted({*SUMS} & {*MIXED}))
@seeded
def test_a_late_column_was_gaps_before(name, seed):
    X, y = table(name, seed)
    late = ["price", "colour", "note"]
    model = estimator(name).fit(X.iloc[:30].drop(columns=late), y[:30])
    model.partial_fit(X.iloc[30:], y[30:])
    X.loc[:29, late] = np.nan
    assert_alike(model, estimator(name).fit(X, y), probe(name))


@pytest.mark.parametrize("name", SUMS)
@seeded
def test_merging_in_any_order_and_grouping_equals_one_pass(name, folder, seed):
    X, y = table(name, seed)
    rng = np.random.default_rng(seed)
    shards = np.split(np.argsort(y), np.sort(rng.choice(np.arange(1, len(y)), 2, replace=False)))
    a, b, c = (
        estimator(name).fit(X.iloc[rows, rng.permutation(X.shape[1])], y[rows]) for rows in shards
    )
    before, whole = arrays(a), order_free(name).fit(X, y)
    assert_alike(a.merge(b).merge(c), whole, probe(name))
    assert_alike(reloaded(c, folder).merge(reloaded(b.merge(a), folder)), whole, probe(name))
    np.testing.assert_equal(arrays(a), before)


@pytest.mark.parametrize("name", SUMS)
@seeded
def test_unlearning_equals_never_having_learned(name, folder, seed):
    X, y = table(name, seed)
    rng = np.random.default_rng(seed)
    gone = (rng.random(len(y)) < 0.3) | (y == "cat")
    never = order_free(name).fit(X[~gone], y[~gone])
    whole = estimator(name).fit(X, y)
    assert_alike(whole.subtract(estimator(name).fit(X[gone], y[gone])), never, probe(name))
    model = reloaded(whole, folder)
    for rows in pieces(rng, gone.sum()):
        model.unlearn(X[gone].iloc[rows], y[gone][rows])
    assert_alike(reloaded(model, folder), never, probe(name))


@pytest.mark.parametrize("name", SUMS)
def test_a_class_or_category_that_is_unlearned_leaves_no_trace(name, tmp_path):
    X, y = table(name, seed=1)
    secret = X.iloc[:3].copy()
    if name in MIXED:
        secret["colour"], secret["note"], secret["diagnosis"] = (
            "mauve",
            "my private words here",
            5.0,
        )
    model = estimator(name).fit(X, y).partial_fit(secret, ["secret"] * 3)
    model.unlearn(secret, ["secret"] * 3).save(tmp_path / "m.ovig")
    assert not [w for w in (b"secret", b"diagnosis") if w in (tmp_path / "m.ovig").read_bytes()]
    left, never = arrays(model), arrays(estimator(name).fit(X, y).merge())
    assert {key: np.shape(a) for key, a in left.items()} == {
        key: np.shape(a) for key, a in never.items()
    }
    for key, array in never.items():
        if np.asarray(array).dtype.kind != "f":
            np.testing.assert_array_equal(left[key], array, err_msg=key)


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("size", [1e2, 1e4, 1e6, 1e12, 1e50])
def test_unlearning_an_outlier_is_right_or_refused(name, size):
    X, y = table(name, seed=2)
    bad = X.iloc[:1].assign(length=size)
    model = order_free(name).fit(X.iloc[:40], y[:40]).partial_fit(bad, y[:1])
    before = arrays(model.partial_fit(X.iloc[40:], y[40:]))
    refusal = ""
    try:
        model.unlearn(bad, y[:1])
    except DataError as error:
        refusal = str(error)
    if refusal:
        assert size > 1e2
        assert "precision" in refusal
        np.testing.assert_equal(arrays(model), before)
    else:
        assert_alike(model, order_free(name).fit(X, y), probe(name))


@pytest.mark.parametrize("name", SUMS)
def test_rows_that_were_never_learned_are_refused(name):
    X, y = table(name, seed=3)
    model = estimator(name).fit(X, y)
    before = arrays(model)
    dogs = X[y == "dog"]
    for rows, labels in (
        (X.iloc[:1], ["fox"]),
        (X.iloc[: len(dogs) + 1], ["dog"] * (len(dogs) + 1)),
        (X.iloc[:1].assign(price=-1e6), y[:1]),
    ):
        with pytest.raises(DataError, match="never"):
            model.unlearn(rows, labels)
        np.testing.assert_equal(arrays(model), before)


@pytest.mark.parametrize("name", SUMS)
@seeded
def test_a_weight_is_that_many_copies(name, seed):
    X, y = table(name, seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(y))
    copies = np.repeat(np.arange(len(y)), weights)
    weighted = estimator(name).fit(X, y, sample_weight=weights)
    assert_alike(weighted, estimator(name).fit(X.iloc[copies], y[copies]), probe(name))


@pytest.mark.parametrize("name", EVERY)
def test_weight_zero_is_no_row(name):
    X, y = table(name, seed=4)
    kept = (np.arange(len(y)) % 3 > 0) & (y != "dog")
    weighted = estimator(name).fit(X, y, sample_weight=kept)
    assert_alike(weighted, estimator(name).fit(X[kept], y[kept]), probe(name))


@pytest.mark.parametrize("name", EVERY)
@seeded
def test_saving_or_pickling_half_way_changes_nothing(name, folder, seed):
    X, y = table(name, seed)
    first = estimator(name).partial_fit(X.iloc[:40], y[:40], classes=np.unique(y))
    copies = [pickle.loads(pickle.dumps(first))]
    copies += [reloaded(first, folder)] if name in SAVED else []
    whole = estimator(name).fit(X, y)
    for model in copies:
        assert_alike(model.partial_fit(X.iloc[40:], y[40:]), whole, probe(name))


@pytest.mark.parametrize("name", EVERY)
def test_a_batch_whose_last_row_is_bad_changes_nothing(name):
    X, y = table(name, seed=5)
    model = estimator(name).fit(X.iloc[:50], y[:50])
    before = model.predict_proba(X)
    for value in (np.inf, -1e307):
        bad = X.iloc[50:].copy()
        bad.loc[bad.index[-1], "price"] = value
        with pytest.raises(DataError, match="row 39, column 'price'"):
            model.partial_fit(bad, ["new", *y[51:]])
    with pytest.raises(DataError, match="row 39: the label is missing"):
        model.partial_fit(X.iloc[50:], [*y[51:], None])
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("name", EVERY)
def test_test_then_train_ends_with_the_model_of_all_rows_and_never_peeks(name):
    X, y = table(name, seed=6, rows=200)
    model = estimator(name)
    result = ovig.prequential(model, X, y)
    assert_alike(model, estimator(name).fit(X, y), probe(name))
    assert result.rows == 200
    coin = np.random.default_rng(0).integers(2, size=len(y))
    assert ovig.prequential(estimator(name), X, coin).error > 0.38


@pytest.mark.parametrize("name", [name for name in SAVED if name != "nb"])
def test_the_model_holds_no_row(name, tmp_path):
    """Naive Bayes on distinct values is left out: its table of counts grows with them."""
    X, y = table(name, seed=7, rows=400)
    model = estimator(name).fit(X.iloc[:395], y[:395])
    for row in range(395, 400):
        model.partial_fit(X.iloc[[row]], y[[row]])
    model.save(tmp_path / "m.ovig")
    stored = (tmp_path / "m.ovig").read_bytes() + pickle.dumps(model)
    assert not [price for price in X["price"].to_numpy() if price.tobytes() in stored]


@pytest.mark.parametrize("name", sorted({*EVERY} - {*SUMS}))
def test_a_model_that_is_no_sum_offers_no_merge(name):
    model = estimator(name).fit(*table(name, seed=8))
    assert not hasattr(model, "merge")
    with pytest.raises(SettingError, match="order of its rows"):
        model._model.merge(model._model)
