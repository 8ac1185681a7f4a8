import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import assert_alike
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import top_k_accuracy_score

from ovig import LosslessClassifier, load
from ovig.predictors import wide
from ovig.predictors.covariances import likeliest


def bags(rows, width, seed=0):
    """Sparse counts, in which each of three classes favours a third of the first 60 columns."""
    random = np.random.default_rng(seed)
    y = random.integers(0, 3, rows)
    rates = np.full((3, width), 10 / width)
    rates[:, :60] += 0.1 * (np.arange(60) % 3 == np.arange(3)[:, None])
    return sparse.csr_array(random.poisson(rates[y]).astype(float)), y


def test_the_penalty_is_that_of_the_plain_marginal_likelihood():
    random = np.random.default_rng(0)
    Y = np.eye(3)[random.integers(0, 3, 40)]
    X = random.normal(size=(40, 12)) + Y @ random.normal(size=(3, 12)) / 2
    X, centred = X - X.mean(axis=0), Y - Y.mean(axis=0)
    evidence = []
    for penalty in 40 * wide._PENALTIES:
        kernel = np.eye(40) + X @ X.T / penalty
        residual = np.trace(centred.T @ np.linalg.solve(kernel, centred))
        evidence.append(-(39 * np.log(residual) + np.linalg.slogdet(kernel)[1]) / 2)
    found = wide._likeliest_penalty(X.T @ X, X.T @ Y, Y.sum(axis=0))
    assert found == pytest.approx(40 * likeliest(wide._PENALTIES, np.array(evidence)))


@pytest.mark.parametrize("width", [300, 850])
def test_dense_sparse_merged_unlearned_and_saved_agree(width, tmp_path):
    (X, y), (new, truth) = bags(400, width), bags(300, width, seed=1)
    whole = LosslessClassifier().fit(X, y)
    peer = max(RidgeClassifier(a).fit(X, y).score(new, truth) for a in (1, 10, 100))
    assert whole.score(new, truth) > peer - 0.02
    assert_alike(LosslessClassifier().fit(X.toarray()[::-1], y[::-1]), whole, new)
    first, second = (LosslessClassifier().fit(X[rows], y[rows]) for rows in (y > 0, y == 0))
    assert_alike(second.merge(first), whole, new)
    whole.save(tmp_path / "m.ovig")
    assert_alike(load(tmp_path / "m.ovig").unlearn(X[y == 0], y[y == 0]), first, new)


def test_a_table_that_grows_wide_ends_as_one_that_began_so(tmp_path):
    X, y = bags(200, 270)
    frame = pd.DataFrame(X.toarray()).add_prefix("c").assign(kind=np.where(y == 1, "a", "b"))
    frame.iloc[:80, 100:270] = np.nan
    narrow = LosslessClassifier().fit(frame[:80].dropna(axis=1), y[:80])
    whole = LosslessClassifier().fit(frame, y)
    assert_alike(narrow.merge(LosslessClassifier().fit(frame[80:], y[80:])), whole, frame[70:90])
    # It has no way back to the waves, but goes on working and can be saved.
    whole.unlearn(frame[80:], y[80:]).save(tmp_path / "m.ovig")
    assert load(tmp_path / "m.ovig").score(frame[:80], y[:80]) > 0.8


def test_a_column_in_other_units_does_not_drown_the_rest():
    (X, y), (new, truth) = bags(400, 850), bags(300, 850, seed=1)
    noise = np.random.default_rng(2).normal(size=(700, 1)) * 1e9
    plain = LosslessClassifier().fit(X, y).score(new, truth)
    model = LosslessClassifier().fit(sparse.hstack([X, noise[:400]]), y)
    assert model.score(sparse.hstack([new, noise[400:]]), truth) > plain - 0.02


@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize("varying", [0, 1, 300])
def test_next_to_nothing_gives_probabilities(rows, varying):
    X = np.zeros((4, 300))
    X[:, :varying] = np.random.default_rng(0).normal(size=(4, varying))
    X[3] *= 1e90
    model = LosslessClassifier().partial_fit(X[:rows], [0, 1, 0][:rows], classes=[0, 1, 2])
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert not probabilities[:, 2].any()


def test_movie_genres(shared):
    X, y = load_svmlight_file(shared / "data" / "text" / "imdb-f.libsvm.gz")
    order = np.random.default_rng(0).permutation(len(y))
    seen, new = order[:24_000], order[24_000:]
    probabilities = LosslessClassifier().fit(X[seen], y[seen]).predict_proba(X[new])
    assert 1 - top_k_accuracy_score(y[new], probabilities, k=1, labels=range(28)) <= 0.690
    assert 1 - top_k_accuracy_score(y[new], probabilities, k=5, labels=range(28)) <= 0.215
