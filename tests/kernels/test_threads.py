"""Large batches go to threads and to kernels of their own. They give what small batches give.

ovig takes as many threads as BLAS may, and threadpoolctl can raise that past the number of cores.
"""

import numpy as np
import pandas as pd
import pytest
from naive import naive_classes, naive_joint, naive_vig
from scipy import special, stats
from threadpoolctl import threadpool_limits

from ovig import OVIG, RPVI, VIG, GaussianClassifier, LosslessClassifier, prequential

# With these, a batch is past every size at which the work is shared out, and divides unevenly.
ROWS, WIDTH, CHUNK = 17_011, 33, 1000
PRIOR = {"m0": np.zeros(WIDTH), "beta0": 1.0, "v0": WIDTH, "W0": np.eye(WIDTH)}


def draw(rows=ROWS, width=WIDTH, classes=3):
    """Classes that overlap, so that no probability is near 0 or 1."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    X = rng.normal(size=(rows, width)) + rng.normal(0, width**-0.5, (classes, width))[y]
    return X @ (np.eye(width) + rng.normal(0, 0.1, (width, width))) + 3, y


def chunks(rows, size=CHUNK):
    return [slice(start, start + size) for start in range(0, rows, size)]


def assert_close(one, other, tolerance=1e-9):
    np.testing.assert_allclose(one, other, rtol=0, atol=tolerance)


def assert_alike_however_shared(make, X, y, weights=None, size=CHUNK):
    """One batch on two threads and on one, against small chunks, which take no thread."""
    model, weights = make(), np.ones(len(y)) if weights is None else weights
    with threadpool_limits(1):
        for rows in chunks(len(y), size):
            model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
        expected = np.concatenate([model.predict_proba(X[rows]) for rows in chunks(len(y), size)])
    for threads in (1, 2):
        with threadpool_limits(threads):
            assert_close(make().fit(X, y, weights).predict_proba(X), expected)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("make", [VIG, lambda: OVIG(update="always")], ids=["vig", "ovig"])
def test_the_paper_s_models_score_a_large_batch_by_eq_1(make, threads):
    X, y = draw()
    joint = []
    for k in range(3):
        m, _, v, W, _ = naive_vig(X[y == k], **PRIOR)
        density = stats.multivariate_normal(m, np.linalg.inv(v * W))
        joint.append(np.log(np.sum(y == k)) + density.logpdf(X))
    with threadpool_limits(threads):
        assert_close(make().fit(X, y).predict_proba(X), special.softmax(joint, axis=0).T, 1e-7)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_large_batch_gives_the_mixture_of_student_t(threads):
    X, y = draw()
    asked = np.where(np.random.default_rng(1).random(X.shape) < 0.02, np.nan, X)
    with threadpool_limits(threads):
        model = GaussianClassifier().fit(X, y)
        probabilities, densities = model.predict_proba(asked), model.score_samples(asked)
    some, classes = np.linspace(0, ROWS - 1, 25, dtype=int), list(naive_classes(X, y))
    joint = [naive_joint(classes, row) for row in asked[some]]
    assert_close(probabilities[some], special.softmax(joint, axis=1), 1e-7)
    assert_close(densities[some], special.logsumexp(joint, axis=1), 1e-7)


@pytest.mark.parametrize("make", [GaussianClassifier, LosslessClassifier])
def test_gaps_categories_and_weights_are_shared_out_with_their_rows(make):
    """Eleven classes fill more than one vector. Only the last rows have gaps, or the last class."""
    X, y = draw(classes=10)
    rng = np.random.default_rng(1)
    X[-2000:][rng.random((2000, WIDTH)) < 0.02], y[-50:] = np.nan, 10
    X = pd.DataFrame(X).add_prefix("x")
    X["colour"] = np.array(["red", "green", "blue"])[(y + rng.poisson(0.7, ROWS)) % 3]
    assert_alike_however_shared(make, X, y, rng.integers(1, 4, ROWS) / 2)


def test_ovig_s_row_loop_runs_beside_its_statistics():
    assert_alike_however_shared(OVIG, *draw())
    X, y = draw()
    with threadpool_limits(2):
        model = OVIG().fit(X, y)
    for k in range(3):
        m, _, _, W, _ = naive_vig(X[y == k], **PRIOR)
        assert_close(model.m_[k], m)
        np.testing.assert_allclose(model.W_[k], W, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("update", ["conservative", "always"])
def test_rpvi_s_members_vote_side_by_side(update):
    assert_alike_however_shared(lambda: RPVI(members=3, update=update), *draw(rows=1001), size=100)


@pytest.mark.parametrize("threads", [1, 2])
def test_grading_behind_the_learner_counts_every_row_once_and_in_order(threads):
    X, y = draw(rows=3 * ROWS, width=4)
    model = OVIG().partial_fit(X[:30], y[:30])
    parts = [prequential(model, X[rows], y[rows]) for rows in chunks(len(y))]
    with threadpool_limits(threads):
        whole = prequential(OVIG().partial_fit(X[:30], y[:30]), X, y)
    assert whole.rows == len(y)
    np.testing.assert_array_equal(whole.confusion, sum(part.confusion for part in parts))
    assert_close(whole.log_loss, sum(part.log_loss * part.rows for part in parts) / len(y))
    assert_close(whole.previous_label_error, (1 + np.count_nonzero(np.diff(y))) / len(y))
    seen, error = whole.curve[len(whole.curve) // 2]
    start = prequential(OVIG().partial_fit(X[:30], y[:30]), X[: int(seen)], y[: int(seen)])
    assert_close(error, start.error)
