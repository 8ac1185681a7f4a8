"""Streams that keep bringing new classes or columns: work is in proportion, and nothing is lost."""

import numpy as np
import pandas as pd
import pytest

from ovig import GaussianClassifier, LosslessClassifier, prequential
from ovig.model.state import State
from ovig.river import Classifier
from ovig.sums.base import Sums


def many_classes(rows=600):
    rng = np.random.default_rng(0)
    y = rng.integers(250, size=rows)
    X = rng.normal(size=(250, 3))[y] * 9 + rng.normal(size=(rows, 3))
    return [dict(zip("abc", row, strict=True)) for row in X.tolist()], y.tolist()


def many_keys(rows=200):
    """Each row has a new number or category, and one that an earlier row brought."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows).tolist()

    def cell(key, label):
        return f"v{label}" if key % 4 == 0 else label + rng.normal()

    keys = [(t, int(rng.integers(t + 1))) for t in range(rows)]
    xs = [{f"k{j}": cell(j, k) for j in own} for own, k in zip(keys, y, strict=True)]
    return [{"a": k + rng.normal(), **x} for x, k in zip(xs, y, strict=True)], y


@pytest.fixture
def calls(monkeypatch):
    counted = {"solved": 0, "reindex": 0}
    for owner, name in ((State, "solved"), (Sums, "reindex")):

        def counting(*arguments, name=name, real=getattr(owner, name)):  # noqa: B008
            counted[name] += 1
            return real(*arguments)

        monkeypatch.setattr(owner, name, counting)
    return counted


@pytest.mark.parametrize("kind", [GaussianClassifier, LosslessClassifier])
@pytest.mark.parametrize("stream", [many_classes, many_keys])
def test_row_by_row_ends_with_the_batch_model(kind, stream):
    (xs, y), model = stream(), Classifier(kind())
    for t, (x, label) in enumerate(zip(xs, y, strict=True)):
        if t > 64 and t % 9 == 0:
            assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)
        model.learn_one(x, label)
    frame = pd.DataFrame(xs)
    wanted = kind().fit(frame, y).predict_proba(frame[:40])
    np.testing.assert_allclose(model.to_estimator().predict_proba(frame[:40]), wanted, atol=1e-6)


@pytest.mark.parametrize("stream", [many_classes, many_keys])
def test_a_large_model_neither_solves_nor_makes_room_for_each_novelty(stream, calls):
    (xs, y), model = stream(), Classifier(GaussianClassifier())
    for t, (x, label) in enumerate(zip(xs, y, strict=True)):
        if t == 150:
            before = len({*y[:t]}) + len({key for x in xs[:t] for key in x})
            calls.update(solved=0, reindex=0)
        model.predict_one(x)
        model.learn_one(x, label)
    novelties = len({*y}) + len({key for x in xs for key in x}) - before
    assert 0 < calls["solved"] < novelties / 2
    assert 0 < calls["reindex"] < novelties / 2


def test_a_new_class_is_answered_soon_however_many_rows_came_before():
    rng = np.random.default_rng(0)
    y = np.arange(20_000) % 70
    start = GaussianClassifier().fit(pd.DataFrame({"a": 9 * y + rng.normal(size=len(y))}), y)
    model, answers = Classifier(start), []
    for value in rng.normal(size=9) - 500:
        answers.append(model.predict_one({"a": value}))
        model.learn_one({"a": value}, 99)
    assert answers.index(99) == 1 + (70 - 64)


def test_single_rows_get_the_answers_that_a_block_gets():
    (xs, y), model, mistakes = many_classes(), Classifier(GaussianClassifier()), 0
    for x, label in zip(xs, y, strict=True):
        mistakes += model.predict_one(x) != label
        model.learn_one(x, label)
    assert prequential(GaussianClassifier(), pd.DataFrame(xs), y).error == mistakes / len(y)
