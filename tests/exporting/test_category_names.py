"""A boosted model keeps the names of its categories for just as long as it has their rows."""

import json

import numpy as np
import pandas as pd
import pytest
from exporting.clinic import QUIET, blank, unzipped, visits
from samples import read_file, saved

from ovig import edit, load

pytestmark = QUIET


def names(model):
    """Return the names in the model's file."""
    arrays = read_file(saved(model, "m.ovig"))[1]
    return json.loads(next(a for name, a in arrays.items() if name.endswith(".names")).tobytes())


def shops(count, first=0):
    X = pd.DataFrame({"shop": [f"shop-{at}" for at in range(first, first + count)], "size": "big"})
    return X, np.arange(first, first + count) % 2


@pytest.fixture
def rows():
    X, y = visits(120)
    X.loc[:1, "ward"] = "leprosarium"
    return X.assign(town=np.where(X.age > 50, "Århus", "other")), y


def test_the_names_are_the_same_after_any_order_and_merge(rows):
    X, y = rows
    wanted = sorted({*X.ward.dropna(), *X.town})
    order, model = np.random.default_rng(0).permutation(120), blank("boosted")
    for part in np.array_split(order, 4):
        model.partial_fit(X.loc[part], y[part])
    left, right = blank("boosted").fit(X[60:], y[60:]), blank("boosted").fit(X[:60], y[:60])
    assert names(model) == names(left.merge(right)) == names(load("m.ovig")) == wanted


@pytest.mark.parametrize("way", ["unlearn", "subtract"])
def test_a_name_leaves_the_file_with_its_last_row(rows, way):
    X, y = rows
    model = blank("boosted").fit(X, y)
    for at in 0, 1:
        assert b"leprosarium" in unzipped(saved(model, "m.ovig"))
        model, row = load("m.ovig"), (X[at : at + 1], y[at : at + 1])
        model = (
            model.unlearn(*row) if way == "unlearn" else model.subtract(blank("boosted").fit(*row))
        )
    assert names(model) == names(blank("boosted").fit(X[2:], y[2:]))
    assert b"leprosarium" not in unzipped("m.ovig")


def test_a_dropped_column_takes_only_the_names_that_no_other_has(rows):
    assert names(edit(blank("boosted").fit(*rows), drop="ward")) == ["other", "Århus"]


def test_a_row_without_weight_leaves_no_name(rows):
    assert "leprosarium" not in names(blank("boosted").fit(*rows, np.arange(120) > 1))


def test_a_column_of_over_a_thousand_categories_keeps_none_however_it_got_them():
    model = blank("boosted").fit(*shops(1000))
    assert len(names(model)) == 1001
    assert names(model.partial_fit(*shops(1, 1000))) == ["big"]
    assert names(
        blank("boosted").fit(*shops(600)).merge(blank("boosted").fit(*shops(600, 600)))
    ) == ["big"]


def test_the_names_do_not_show_that_an_erased_row_took_a_column_over_the_limit():
    (X, y), (known, label) = shops(1000), shops(1)
    over = blank("boosted").fit(X, y).partial_fit(*shops(1, 1000)).unlearn(*shops(1, 1000))
    under = blank("boosted").fit(X, y).partial_fit(known, label).unlearn(known, label)
    assert names(over) == names(under)
