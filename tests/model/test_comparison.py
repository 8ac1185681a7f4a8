"""`diff`: models of the same rows are the same, and any other change is found and placed."""

import json

import numpy as np
import pytest
from samples import SAVED, SUMS, estimator, order_free, table

from ovig import OVIG, GaussianClassifier, diff


@pytest.mark.parametrize("name", SUMS)
def test_an_erasure_is_the_same_as_a_refit_in_another_order(name):
    X, y = table(name, seed=0)
    erased = order_free(name).fit(X, y).unlearn(X[:9], y[:9])
    refit = order_free(name).fit(X[:8:-1][X.columns[::-1]], y[:8:-1])
    assert diff(erased, refit).differences == []
    assert not diff(erased, order_free(name).fit(X[8:], y[8:])).same


@pytest.mark.parametrize("name", SAVED)
def test_one_changed_cell_is_found(name):
    X, y = table(name, seed=1)
    model, changed = estimator(name).fit(X, y), X.copy()
    changed.loc[1, "price"] += 30
    assert diff(model, estimator(name).fit(X, y)).same
    assert not diff(model, estimator(name).fit(changed, y)).same


@pytest.mark.parametrize(("column", "value"), [("price", 1e9 + 1020), ("colour", "mauve")])
def test_it_names_the_class_and_column_whatever_the_offset(column, value):
    X, y = table("gaussian", seed=2)
    X["price"] += 1e9
    changed = X.copy()
    changed.loc[3, column] = value
    one, other = (GaussianClassifier().fit(rows, y) for rows in (X, changed))
    found = diff(one, other).differences
    assert f"most in class {str(y[3])!r}, column {column!r}" in [it.detail for it in found]
    assert diff(one, other, tolerance=1).same
    assert diff(one, GaussianClassifier().fit(X[::-1], y[::-1])).same


def test_one_row_among_millions_is_a_difference():
    X, y, weights = [[0.0], [1.0], [2.0], [4.0]], list("aabb"), [1e7] * 4
    one, other = (GaussianClassifier().fit(X, y, weights) for _ in range(2))
    other.partial_fit([[1.0]], ["a"])
    assert diff(one, other).differences[0].detail == "class 'a' has 20,000,000 and 20,000,001"
    assert diff(one, other, tolerance=1e-6).same


def test_labels_match_as_at_any_door_and_a_weight_is_so_many_copies():
    X, y = np.arange(6.0)[:, None], np.array([2, 2, 10, 10, 2, 10])
    copies = GaussianClassifier().fit(X.repeat(3, axis=0), y.repeat(3).astype(str))
    assert diff(GaussianClassifier().fit(X, y, 3), copies).same


def test_a_conservative_predictor_shows_the_order_of_its_rows():
    X, y = table("ovig", seed=3)
    found = diff(OVIG().fit(X, y), OVIG().fit(X[::-1], y[::-1])).differences
    assert [it.what for it in found] == ["predictor"]


def test_the_command_says_where_and_exits_with_one(ovig):
    X, y = table("gaussian", seed=4)
    GaussianClassifier().fit(X, y).save("a.ovig")
    other = estimator("lossless", abstain=0.5).fit(X.drop(columns="id")[y != "dog"], y[y != "dog"])
    other.save("b.ovig")
    assert "are the same" in ovig("diff", "a.ovig", "a.ovig").out
    assert "only the first has 'id'" in ovig("diff", "a.ovig", "b.ovig", status=1).out
    result = json.loads(ovig("diff", "a.ovig", "b.ovig", "--json", status=1).out)
    assert not result["same"]
    assert {it["what"] for it in result["differences"]} == {
        "model",
        "decision",
        "classes",
        "columns",
    }
    ovig("diff", "a.ovig", "a.ovig", "--tolerance=-1", status=2)
