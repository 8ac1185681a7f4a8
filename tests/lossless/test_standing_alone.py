"""A predictor's arrays rebuild it without any sums, and spoiled arrays are refused."""

import gc
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
import pytest
from samples import estimator, memory, table

from ovig.model.admission import conform
from ovig.predictors import blend
from ovig.predictors.boosted_trees import TreesWithWords
from ovig.sums.base import Memory
from ovig.sums.counts import Counts

CLASSES = ["ant", "auk", "bee", "cat", "dog"]
"""No row is an auk."""

# With each model, the number columns to add. They cross the limits at which the waves are dropped,
# the classes share a covariance, and the columns are hashed.
SHAPES = [
    *(("lossless", more) for more in (0, 300, 850, 2100)),
    *(("gaussian", more) for more in (0, 850)),
    ("boosted", 0),
]


def rows_of(seed, more, count):
    """Text, categories, gaps, a constant, a seldom filled column, and one that repeats another."""
    X, y = table("lossless", seed, count)
    rng = np.random.default_rng(seed)
    X["rare"] = np.where(rng.random(count) < 0.05, rng.normal(size=count), np.nan)
    X["copy"] = X["visits"] + rng.normal(size=count) / 100
    X["size"], X["code"] = rng.choice(["S", "M"], count), "7"
    X["motto"] = np.where(y == "ant", "we go to work each day", "we stay at home all day")
    # Most of the added columns are constant, which keeps the solve fast.
    added = rng.normal(size=(count, more)) * (np.arange(more) % 20 == 0)
    return X.join(pd.DataFrame(added).add_prefix("c")), y


def learned(name, seed, more=0, **settings):
    """Return a model, and other rows for it, which also have gaps that it has never met."""
    model = estimator(name, **settings).partial_fit(*rows_of(seed, more, 150), classes=CLASSES)
    asked = rows_of(seed + 1, more, 60)[0]
    asked = asked.mask(np.random.default_rng(seed).random(asked.shape) < 0.1)
    return model, conformed(model, asked)


def conformed(model, X):
    return conform(model._model.recipe, model._model.schema, model._unlabelled(X))


def loaded(model, arrays):
    return model._model.recipe.load_predictor(arrays, memory(model).layout)


def answers(predictor, rows):
    """Everything that the predictor can say of these rows, as arrays by name."""
    found = {
        "scores": predictor.scores(rows),
        "one row": predictor.scores(rows[:1]),
    }
    if not isinstance(predictor, TreesWithWords):  # The trees are stored without a Gaussian head.
        found |= {"log density": predictor.log_density(rows), "novelty": predictor.novelty(rows)}
        found |= predictor.separation()
    if predictor.has_contributions():
        found |= {"contributions": predictor.contributions(rows), "gains": predictor.gains()}
        found["given"] = predictor.scores_given(rows, found["contributions"].sum(axis=1))
    if surrogate := predictor.surrogate():
        found |= {"surrogate": surrogate.predictor.scores(rows), "present": surrogate.present}
    return found


def assert_stands_alone(model, rows):
    predictor = model._model.solved().predictor
    arrays = predictor.arrays()
    for array in arrays.values():
        assert (array.dtype.kind in "biuf", array.flags.c_contiguous) == (True, True)
        assert np.isfinite(array).all()
    again = loaded(model, arrays)
    expected, found = answers(predictor, rows), answers(again, rows)
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, 0, 1e-12, equal_nan=False, err_msg=name)
    np.testing.assert_equal(again.arrays(), arrays)
    return again


def reachable(root):
    """Every object that `root` refers to, however indirectly, but for code."""
    found, waiting = {}, [root]
    while waiting:
        thing = waiting.pop()
        if id(thing) not in found and not isinstance(thing, type | ModuleType | FunctionType):
            found[id(thing)] = thing
            waiting += gc.get_referents(thing)
    return found.values()


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("name", "more"), SHAPES)
def test_a_loaded_predictor_gives_the_same_answers_and_holds_no_sums(name, more, seed):
    settings = {"text": "code"} if seed and name != "gaussian" else {}
    again = assert_stands_alone(*learned(name, seed, more, **settings))
    assert not any(isinstance(thing, Memory | Counts) for thing in reachable(again))


@pytest.mark.parametrize("name", ["lossless", "gaussian", "boosted"])
@pytest.mark.parametrize(
    ("cells", "weight"),
    [
        ({"a": [1.0]}, 1),
        ({"a": [1.0, 2.0, 4.0]}, 1e-12),
        ({"a": [1e100, -1e100, 1e-300], "b": [None, None, 1.0]}, 1),
        ({"a": ["x", "y", "x"]}, 1),
        ({"a": [1.0, 2.0, 4.0], "b": pd.array([None] * 3, "string")}, 1),
    ],
)
@pytest.mark.filterwarnings("ignore:weights under")
def test_so_does_one_that_has_learned_next_to_nothing(name, cells, weight):
    X = pd.DataFrame(cells)
    model = estimator(name).fit(X, np.arange(len(X)) % 2, np.full(len(X), weight))
    assert_stands_alone(model, conformed(model, X))


def test_saving_solves_the_blend_without_just_those_columns_that_a_gap_would(monkeypatch):
    left_out, wave_head = [], blend.WaveHead
    monkeypatch.setattr(blend, "WaveHead", lambda *a: left_out.append(a[-1]) or wave_head(*a))
    model, X = learned("lossless", 0)[0], rows_of(0, 0, 150)[0]
    row = X.dropna(subset=X.columns.drop("rare"))[:1].assign(rare=np.nan)
    assert model._model.solved().predictor
    assert left_out == [[memory(model).layout.columns.names.index("id")]]
    for name in row:
        model.predict(row.assign(**{name: None}))
    for_gaps = sorted(left_out)
    assert 1 < len(for_gaps) < row.shape[1]
    left_out.clear()
    learned("lossless", 0)[0]._model.solved().predictor.arrays()
    assert left_out == for_gaps


def spoiled(array):
    """Yield versions of the array that cannot be right."""
    yield array[..., None]
    yield array.astype(np.complex128)
    if array.size:
        yield np.full(array.shape, np.nan)
    for axis, length in enumerate(array.shape):
        yield np.insert(array, length, 0, axis)
        if length:
            yield np.delete(array, -1, axis)


@pytest.mark.parametrize(("name", "more"), [("lossless", 0), ("lossless", 300), ("boosted", 0)])
def test_every_spoiled_array_is_refused(name, more):
    model, rows = learned(name, 0, more)
    arrays, rng = model._model.solved().predictor.arrays(), np.random.default_rng(0)
    unbounded = ("keys", "buckets", "cells")  # Hashes are only ever searched for.
    for key, array in arrays.items():
        wrong = list(spoiled(array))
        if array.dtype.kind in "iu" and array.size and not key.endswith(unbounded):
            for value in (-2, np.iinfo(array.dtype).max):
                wrong.append(array.copy())
                wrong[-1].flat[rng.integers(array.size)] = np.array(value).astype(array.dtype)
        accepted = []
        for version in [*wrong, None]:
            changed = {k: a for k, a in (arrays | {key: version}).items() if a is not None}
            try:
                predictor = loaded(model, changed)
            except ValueError:
                continue
            accepted.append(version.shape)
            answers(predictor, rows)
        # Nothing else counts the spare forests' columns, or a category's rates.
        assert not accepted or key.endswith(("spares", "rates")), (key, accepted)


def test_arrays_of_another_layout_are_refused():
    model, other = learned("lossless", 0)[0], learned("lossless", 0, 1)[0]
    with pytest.raises(ValueError, match="the predictor's array"):
        loaded(model, other._model.solved().predictor.arrays())
