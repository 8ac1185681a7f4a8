"""Inputs that break other online and Gaussian classifiers, on every model that they apply to."""

import numpy as np
import pandas as pd
import pytest
from samples import EVERY, MIXED, SAVED, SUMS, assert_alike, estimator, order_free, table
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

import ovig
from ovig import DataError, DataWarning

every_model = pytest.mark.parametrize("name", EVERY)
# LIBOL's linear rules have no bias term, so they give every class the same margin at the origin.
WITH_BIAS = [name for name in EVERY if name not in ("pa", "ogd", "arow", "scw")]


def assert_valid(probabilities, shape):
    assert probabilities.shape == shape
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@every_model
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0, 0], [1, 1], [2, 2], [5, 0], [6, 2], [5, 3]], [0, 0, 0, 1, 1, 1]),
        ([[0, 1], [0, 2], [0, 7], [0, 9]], [0, 0, 1, 1]),
        (np.random.default_rng(0).normal(size=(3, 10)), [0, 1, 1]),
        (np.zeros((4, 2)), [0, 1, 0, 1]),
    ],
    ids=["a class on a line", "an all-zero column", "more columns than rows", "all zero"],
)
def test_singular_scatter(name, X, y):
    rows = np.vstack([X, np.add(X, 0.5)])
    assert_valid(estimator(name).fit(X, y).predict_proba(rows), (len(rows), 2))


@every_model
def test_a_row_at_a_time_without_spread(name):
    X, y = [[0], [0], [1], [1]], [0, 0, 1, 1]
    model = estimator(name)
    for row, label in zip(X, y, strict=True):
        model.partial_fit([row], [label], classes=[0, 1])
    assert_alike(model, estimator(name).fit(X, y), [[0], [0.4], [1]])
    if name in WITH_BIAS and name != "obht":  # Its trees may have drawn a weight of 0 for a row.
        assert list(model.predict([[0], [1]])) == [0, 1]


@every_model
def test_declared_classes_get_a_column_but_never_win(name):
    model = estimator(name).partial_fit([[1.0, 2.0]], [1], classes=[0, 1])
    assert_valid(model.predict_proba([[1, 2], [-50, 3]]), (2, 2))
    model = estimator(name).partial_fit([[1, 2], [2, 1], [8, 9]], [4, 4, 1], classes=range(7))
    rows = np.random.default_rng(0).normal(0, 100, (50, 2))
    assert_valid(model.predict_proba(rows), (50, 7))
    assert set(model.predict(rows)) <= {1, 4}


@every_model
def test_a_class_that_comes_late(name):
    rng = np.random.default_rng(0)
    centres = {5: (9, 0), 6: (0, 9), 8: (-9, -9)}
    model = estimator(name)
    for labels in ([5, 6] * 20, [8] * 20):
        model.partial_fit([rng.poisson(1, 2) + centres[label] for label in labels], labels)
    assert list(model.classes_) == [5, 6, 8]
    assert model.predict([[-8, -8]])[0] == 8


@every_model
@pytest.mark.parametrize("far", [1e6, -1e30, 1e100])
def test_a_row_far_from_every_class(name, far):
    X, y = load_iris(return_X_y=True)
    model = estimator(name).fit(X, y)
    assert_valid(model.predict_proba([[far] * 4, [far, 3, 4, 1]]), (2, 3))


@every_model
def test_the_largest_values_never_poison_a_model(name):
    X, y = load_iris(return_X_y=True)
    model = estimator(name).fit(X, y).partial_fit([[1e100, -1e100, 1e-300, 0]], [0])
    assert_valid(model.partial_fit(X, y).predict_proba(X), (150, 3))


@pytest.mark.parametrize("name", ["gaussian", "adaptive"])
@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1), (0, 0.01), (0, [1e-9, 1, 1e6, -3])])
def test_units_do_not_matter(name, shift, factor):
    X, y = load_iris(return_X_y=True)
    moved = X * factor + shift
    np.testing.assert_allclose(
        estimator(name).fit(moved, y).predict_proba(moved),
        estimator(name).fit(X, y).predict_proba(X),
        atol=1e-4,  # Adding 1e9 itself rounds every value by 1e-7.
    )


@every_model
@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.float32, bool])
def test_small_types_count_as_their_values(name, kind):
    rng = np.random.default_rng(0)
    X, y = (rng.integers(0, 2, (40, 3)) * 120).astype(kind), rng.integers(0, 2, 40)
    wide = X.astype(np.float64)
    np.testing.assert_array_equal(
        estimator(name).fit(X, y).predict_proba(X), estimator(name).fit(wide, y).predict_proba(wide)
    )


@every_model
def test_predicting_before_any_row(name):
    with pytest.raises(NotFittedError):
        estimator(name).predict([[1.0]])


@pytest.mark.parametrize("name", SUMS)
def test_unlearning_every_row_leaves_a_new_model(name):
    X, y = table(name, seed=0)
    model = order_free(name).fit(X, y).unlearn(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert_alike(model.partial_fit(X[:30], y[:30]), order_free(name).fit(X[:30], y[:30]), X)


@pytest.mark.parametrize("name", MIXED)
def test_columns_come_and_go(name):
    model = estimator(name)
    for rows in (
        {"a": [0, 5], "b": [1, 7]},
        {"a": [0, 5]},
        {"b": [1, 7], "a": [0, 5], "c": [2, 3]},
    ):
        model.partial_fit(pd.DataFrame(rows), ["low", "high"])
    with pytest.warns(DataWarning, match="lacks 'a', 'c'"):
        assert list(model.predict(pd.DataFrame({"b": [7, 1]}))) == ["high", "low"]


@pytest.mark.parametrize("name", MIXED)
def test_a_category_never_seen_and_a_row_of_gaps(name):
    X, y = table(name, seed=0)
    rows = X.iloc[:2].assign(colour="mauve")
    rows.iloc[1] = np.nan
    assert_valid(estimator(name).fit(X, y).predict_proba(rows), (2, len(set(y))))


@pytest.mark.parametrize("name", sorted({*EVERY} - {*MIXED}))
def test_a_model_of_numbers_names_what_it_cannot_take(name):
    X = pd.DataFrame({"a": [1.0, 2.0, np.nan], "b": ["x", "y", "z"]})
    with pytest.raises(DataError, match=r"row 2, column 'a'.*gap"):
        estimator(name).fit(X[["a"]], [0, 1, 0])
    with pytest.raises(DataError, match=r"row 0, column 'b'.*only numbers"):
        estimator(name).fit(X.fillna(0), [0, 1, 0])


@pytest.mark.parametrize("name", SAVED)
def test_labels_stay_as_typed(name, tmp_path):
    labels = ["01", "1", "NA", "None", "é"]
    estimator(name).fit(np.eye(5), labels).save(tmp_path / "m.ovig")
    assert list(ovig.load(tmp_path / "m.ovig").classes_) == labels
