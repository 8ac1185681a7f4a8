import json
import pickle

import numpy as np
import pandas as pd
import pytest
from samples import SUMS, assert_alike, order_free, probe, table

from ovig import (
    AdaptiveClassifier,
    DataError,
    DataWarning,
    GaussianClassifier,
    LosslessClassifier,
    SettingError,
    load,
    prequential,
)
from ovig.labelling import self_training
from ovig.tables.table import Rows


@pytest.fixture
def heavy(monkeypatch):
    """Guesses that count even in a narrow table, so that a lost one shows."""
    monkeypatch.setattr(self_training, "_ROWS_A_COLUMN", 1e6)


@pytest.mark.parametrize("name", SUMS)
def test_guesses_count_as_weighted_rows_and_stay_apart(name, heavy, monkeypatch, tmp_path):
    (X, y), (pool, _), asked = table(name, 0), table(name, 1, 60), probe(name)
    seen = []
    monkeypatch.setattr(self_training, "Rows", lambda *it: seen.append(Rows(*it)) or seen[-1])
    model, plain = order_free(name).fit(X, y).learn_unlabelled(pool), order_free(name).fit(X, y)
    assert np.abs(model.predict_proba(asked) - plain.predict_proba(asked)).max() > 1e-3
    assert model.class_count_.tolist() == plain.class_count_.tolist()

    # One model of all the rows, as if the guesses were labels; then a new class comes to both.
    (rows,), naive = seen, order_free(name).fit(X, y)
    naive.partial_fit(rows.table, plain.classes_[rows.classes], sample_weight=rows.weights)
    more, labels = table(name, 2, 8)[0], ["ant", "asp"] * 4
    for each in (model, naive, plain):
        each.partial_fit(more, labels)
    assert_alike(model, naive, asked)
    model.save(tmp_path / "m.ovig")
    for twin in (load(tmp_path / "m.ovig"), pickle.loads(pickle.dumps(model))):
        assert_alike(twin, naive, asked)
    errors = [prequential(each, more[:1], labels[:1]).log_loss for each in (model, naive, plain)]
    assert errors[0] == pytest.approx(errors[1])
    assert_alike(model.learn_unlabelled(None), plain, asked)


def test_guesses_depend_on_no_order_no_repeat_and_no_earlier_guess(heavy):
    (X, y), (pool, _) = table("lossless", 0), table("lossless", 1, 200)
    once = LosslessClassifier().fit(X, y).learn_unlabelled(pool)
    again = LosslessClassifier().fit(X[::-1], y[::-1]).learn_unlabelled(pool[:50])
    again.learn_unlabelled(pd.concat([pool, pool[:70]]).sample(frac=1, random_state=0))
    assert_alike(once, again, probe("lossless"))


def test_merging_adds_guesses_and_unlearning_or_many_labels_drop_them(heavy):
    (X, y), (pool, _), asked = table("gaussian", 0), table("gaussian", 1), probe("gaussian")

    def of(rows):
        return GaussianClassifier().fit(X[rows], y[rows])

    one, other = of(slice(45)).learn_unlabelled(pool), of(slice(45, 90)).learn_unlabelled(pool[:9])
    total = one.merge(other)
    assert total._model.state.guesses.rows == 99
    assert_alike(total, other.merge(one), asked)
    with pytest.raises(DataError, match="never"):
        total.unlearn(pool, ["dog"] * 90)
    assert total._model.state.guesses.rows == 99
    with pytest.warns(DataWarning, match="model-labelled rows are dropped"):
        assert_alike(total.unlearn(X[80:], y[80:]), of(slice(80)), asked)
    assert_alike(one.partial_fit(X[45:], y[45:]), of(slice(90)), asked)


def test_priors_replace_the_shares_that_guesses_have_moved(heavy):
    X, y = np.array([[-1.0], [1], [-1], [1]]), [0, 0, 1, 1]
    model = GaussianClassifier().fit(X, y).learn_unlabelled(np.linspace(-2, 2, 50)[:, None])
    gap = np.full((1, 1), np.nan)
    assert abs(model.predict_proba(gap)[0, 0] - 0.5) > 0.01
    np.testing.assert_allclose(model.set_params(priors="balanced").predict_proba(gap), 0.5)


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.85, 0.1, 0.05, 0]])
def test_a_pool_of_wide_rows_helps_whatever_its_class_shares(shares):
    rng = np.random.default_rng(0)
    centres, few = 0.35 * rng.normal(size=(4, 80)), np.arange(16) % 4
    y = np.append(few, rng.choice(4, 2500, p=shares))
    X = centres[y] + rng.normal(size=(len(y), 80))
    model = GaussianClassifier().fit(X[:16], few)
    before = model.score(X[1500:], y[1500:])
    assert model.learn_unlabelled(X[16:1500]).score(X[1500:], y[1500:]) > before + 0.02


def test_unlabelled_text_helps(shared):
    rows = pd.read_csv(shared / "data/text/ag-news.csv.gz").sample(3000, random_state=0)
    few, asked = rows[:1000].groupby("class").head(10), rows[2000:]
    model = LosslessClassifier().fit(few[["text"]], few["class"])
    before = model.score(asked[["text"]], asked["class"])
    model.learn_unlabelled(rows[:2000][["text"]])
    assert model.score(asked[["text"]], asked["class"]) > before + 0.05


def test_what_cannot_take_guesses_says_so():
    X, y = table("gaussian", 0)
    with pytest.raises(SettingError, match="half-life"):
        GaussianClassifier(half_life=9).fit(X, y).learn_unlabelled(X)
    with pytest.raises(DataError, match="no unlabelled row"):
        GaussianClassifier().fit(X, y).learn_unlabelled(X[:0])
    assert not hasattr(AdaptiveClassifier(), "learn_unlabelled")


def test_the_command_line_makes_shows_and_drops_guesses(ovig, heavy):
    (X, y), (pool, _) = table("lossless", 0), table("lossless", 1, 40)
    X.assign(kind=y).to_csv("few.csv", index=False)
    pool.to_csv("pool.csv", index=False)
    ovig("learn", "few.csv", "-o", "plain.ovig")
    ovig("learn", "few.csv", "--unlabelled", "pool.csv", "-o", "m.ovig")
    facts = json.loads(ovig("inspect", "m.ovig", "--json").out)
    assert (facts["rows"], facts["model_labelled"]["rows"]) == (90, 40)
    assert "model-labelled" in ovig("inspect", "m.ovig").out
    assert "model-labelled" in ovig("diff", "m.ovig", "plain.ovig", status=1).out
    assert_alike(load("m.ovig"), load("plain.ovig").learn_unlabelled(pool), probe("lossless"))
    ovig("learn", "--resume", "--drop-unlabelled", "-o", "m.ovig")
    ovig("diff", "m.ovig", "plain.ovig")
    ovig("learn", "--resume", "--unlabelled", "pool.csv", "-o", "m.ovig")
    assert "outgrown" in ovig("learn", "few.csv", "--resume", "-o", "m.ovig").err
    ovig("learn", "--unlabelled", "pool.csv", "-o", "new.ovig", status=2)
