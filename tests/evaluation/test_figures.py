"""Test-then-train and cross-validation, against plain loops and scikit-learn's metrics."""

import numpy as np
import pytest
from samples import estimator, order_free, table
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from ovig import OVIG, prequential
from ovig.evaluation.measuring.folds import Folds, cross_validate, fold_numbers
from ovig.reading import Batch
from ovig.tables.frames import to_labels, to_table


def test_prequential_equals_a_loop_scored_by_scikit_learn():
    X, y = table("ovig", seed=0, rows=700)
    model, rows = OVIG().fit(X[:100], y[:100]), []
    for t in range(100, len(y)):
        rows.append(model.predict_proba(X[t : t + 1])[0])
        model.partial_fit(X[t : t + 1], y[t : t + 1])
    truth, guesses = y[100:], model.classes_[np.argmax(rows, axis=1)]

    result = prequential(OVIG().fit(X[:100], y[:100]), X[100:], truth, top_k=2)
    assert result.error == pytest.approx(np.mean(truth != guesses))
    assert result.log_loss == pytest.approx(metrics.log_loss(truth, rows))
    assert result.kappa == pytest.approx(metrics.cohen_kappa_score(truth, guesses))
    assert 1 - result.top_k_error[2] == pytest.approx(metrics.top_k_accuracy_score(truth, rows))
    assert result.majority_error == pytest.approx(np.mean(truth != "ant"))
    np.testing.assert_array_equal(result.confusion, metrics.confusion_matrix(truth, guesses))
    seen = result.curve[:, 0].astype(int)
    np.testing.assert_allclose(result.curve[:, 1], np.cumsum(truth != guesses)[seen - 1] / seen)
    assert seen[-1] == 600


def test_the_first_row_of_each_class_is_a_mistake():
    assert prequential(OVIG(), [[0], [0], [9], [9]], list("aabb")).error == 0.5


@pytest.mark.parametrize("name", ["lossless", "gaussian", "ovig", "arow"])
def test_folds_equal_training_once_for_each(name):
    X, y = table(name, seed=1, rows=150)
    folds = fold_numbers(0, len(y), 4)
    wrong = cross_val_predict(order_free(name), X, y, cv=PredefinedSplit(folds)) != y
    halves = slice(67), slice(67, None)
    batches = [Batch(to_table(X[rows]), to_labels(y[rows])) for rows in halves]
    result, errors = cross_validate(estimator(name)._new_model(), batches, batches, Folds(4))
    assert result.error == pytest.approx(wrong.mean())
    assert errors == pytest.approx([wrong[folds == fold].mean() for fold in range(4)])


def test_folds_are_even_when_classes_are_sorted_or_take_turns():
    folds = fold_numbers(0, 1000, 2)
    assert folds[:500].sum() == 250
    assert 200 < folds[::2].sum() < 300
