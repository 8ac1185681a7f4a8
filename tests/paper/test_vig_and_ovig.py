"""The two algorithms against naive versions that follow the paper line by line."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive import naive_ovig, naive_vig
from samples import assert_alike, pieces

from ovig import OVIG, VIG, SettingError, prequential
from ovig.tables.frames import to_labels, to_table

seeds = st.integers(0, 2**32)


def draw(seed, rows=80):
    """Rows and a prior. The widths straddle the kernel's vectors of 4, 8 and 16 numbers."""
    rng = np.random.default_rng(seed)
    width = rng.choice([1, 2, 3, 5, 8, 9, 17])
    y = rng.integers(0, rng.integers(2, 6), rows)
    X = (rng.normal(size=(rows, width)) + rng.normal(0, 0.6, (5, width))[y]) * rng.uniform(0.2, 5)
    root = rng.normal(size=(width, width))
    prior = {"m0": np.zeros(width), "beta0": 1.0, "v0": width, "W0": np.eye(width)}
    if seed % 2:
        prior = {"m0": rng.normal(size=width), "beta0": 0.3, "v0": width + 1.5}
        prior["W0"] = root @ root.T / width + np.eye(width)
    return rng, X, y, prior


@given(seeds)
def test_vig_is_algorithm_1(seed):
    _, X, y, prior = draw(seed)
    model = VIG(**prior, tol=1e-14).fit(X, y)
    for k, label in enumerate(model.classes_):
        *posterior, bound = naive_vig(X[y == label], **prior)
        for ours, naive in zip((model.m_, model.H_, model.v_, model.W_), posterior, strict=True):
            np.testing.assert_allclose(ours[k], naive, rtol=1e-6, atol=1e-8 * np.abs(naive).max())
        assert model.lower_bounds_[k][-1] == pytest.approx(bound, abs=1e-8)


@given(seeds)
def test_the_lower_bound_never_falls(seed):
    rng, X, y, prior = draw(seed, rows=12)
    for bounds in VIG(**prior).fit(X * 10 ** rng.uniform(-3, 3), y).lower_bounds_:
        assert len(bounds) > 1
        assert (np.diff(bounds) > -1e-12 * np.abs(bounds[1:])).all()
        assert bounds[-1] - bounds[-2] < 1e-10


def assert_decides_as_algorithm_2(X, y, prior, update, batches):
    model, scores = OVIG(**prior, update=update)._new_model(), []
    for rows in batches:
        given = (to_table(X[rows]), to_labels(y[rows]))
        scores.append(model.test_then_train(model.admit(*given, declare=range(y.max() + 1))))
    ours, naive = np.concatenate(scores), naive_ovig(X, y, prior, update == "always")
    np.testing.assert_array_equal(ours.argmax(axis=1), naive.argmax(axis=1))
    np.testing.assert_allclose(
        ours - X.shape[1] / 2 * np.log(2 * np.pi), naive, rtol=1e-7, atol=1e-7
    )


@given(seeds, st.sampled_from(["conservative", "always"]))
def test_the_kernel_decides_as_algorithm_2_does(seed, update):
    rng, X, y, prior = draw(seed, rows=50)
    assert_decides_as_algorithm_2(X, y, prior, update, pieces(rng, len(y)))


@pytest.mark.parametrize("width", [3, 8, 41])
def test_rows_between_rare_mistakes_all_reach_the_predictor(width):
    """Long runs of right answers fill the kernel's queues. Every 150th label is wrong."""
    rng = np.random.default_rng(0)
    y = np.arange(700) % 2
    X = rng.normal(size=(700, width)) + 30 * y[:, None]
    y[149::150] = 0
    X[401] += 300  # Rightly classed, but too far out for its queue to go in as a block.
    prior = {"m0": np.zeros(width), "beta0": 1.0, "v0": width, "W0": np.eye(width)}
    assert_decides_as_algorithm_2(X, y, prior, "conservative", [slice(0, 250), slice(250, 700)])


@given(seeds, st.sampled_from(["conservative", "always"]))
def test_ovig_ends_as_vig_in_any_order_and_chunking(seed, update):
    rng, X, y, prior = draw(seed, rows=200)
    order, model = rng.permutation(len(y)), OVIG(**prior, update=update)
    for rows in pieces(rng, len(y), most=12):
        model.partial_fit(X[order[rows]], y[order[rows]]).predict(X[:1])
    batch = VIG(**prior).fit(X, y)
    assert_alike(model.refresh() if update == "conservative" else model, batch, X)
    np.testing.assert_allclose(model.W_, batch.W_, rtol=1e-5, atol=1e-8)


def test_the_conservative_predictor_is_stale_until_refreshed():
    _, X, y, _ = draw(seed=2, rows=200)
    stale = OVIG().fit(X, y).predict_proba(X)
    assert np.abs(stale - VIG().fit(X, y).predict_proba(X)).max() > 1e-3


def test_credible_intervals_cover_the_true_means_as_often_as_they_say():
    rng = np.random.default_rng(0)
    means, y = rng.normal(size=(500, 2)), np.repeat(np.arange(500), 100)
    X = means[y] + rng.normal(size=(len(y), 2)) @ [[2, 1], [0, 3]]
    low, high = VIG().fit(X, y).credible_intervals(0.8).transpose(2, 0, 1)
    assert np.mean((low < means) & (means < high)) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"beta0": 0}, "beta0 must be above 0"),
        ({"v0": 1}, "v0 must be above 1 for 2 columns"),
        ({"m0": [1, 2, 3]}, "m0 has shape"),
        ({"m0": "zero"}, "m0 must be finite"),
        ({"W0": [[1, 2], [2, 1]]}, "positive definite"),
        ({"update": "never"}, "'conservative' or 'always'"),
    ],
)
def test_an_impossible_prior_is_named(settings, words):
    with pytest.raises(SettingError, match=words):
        OVIG(**settings).fit(np.eye(2), [0, 1])


def test_the_error_on_letter_is_the_paper_s(shared):
    frame = pd.read_csv(shared / "data/paper/letter.csv.gz").sample(frac=1, random_state=0)
    y = frame.pop("class")
    assert prequential(OVIG(), frame, y).error == pytest.approx(0.142, abs=0.005)
