"""Python's unusual inputs are read rightly, and its bad ones are refused with nothing changed."""

import datetime

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ovig
from ovig import VIG, DataError, GaussianClassifier, SettingError, diff

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
Y = np.array(["p", "q"] * 20)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: m.partial_fit(X, np.c_[Y, Y]), DataError, "1d array"),
        (lambda m: m.partial_fit(X[:2], ["p", {}]), DataError, "row 1"),
        (lambda m: m.partial_fit(X[["a", "a"]], Y), DataError, "2 columns of X are named 'a'"),
        (lambda m: m.partial_fit(X, Y, sample_weight=["x"] * 40), DataError, "weight"),
        (lambda m: m.unlearn(X[:1], ["r"]), DataError, "never"),
        (lambda m: m.predict("rows.csv"), DataError, "ovig.read"),
        (lambda m: m.predict(X.add_prefix("new")), DataError, "none of the columns"),
        (lambda m: m.predict_top_k(X, 0), SettingError, "k must be"),
        (lambda m: m.is_novel(X, 2), SettingError, "between 0 and 1"),
        (lambda m: ovig.score(m, X, Y, by="c"), SettingError, "by names 'c'"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(call, error, words):
    model = GaussianClassifier().fit(X, Y)
    with pytest.raises(error, match=words):
        call(model)
    assert diff(model, GaussianClassifier().fit(X, Y)).same


def test_a_masked_value_is_a_missing_one():
    masked = np.ma.masked_greater(X.to_numpy(), 1)
    plain = masked.filled(np.nan)
    assert diff(GaussianClassifier().fit(masked, Y), GaussianClassifier().fit(plain, Y)).same


def test_one_moment_is_the_same_in_any_time_zone():
    moments = pd.Series(pd.date_range("2024-01-01", periods=40, freq="7h", tz="UTC"))
    utc, tokyo = (X.assign(at=moments.dt.tz_convert(zone)) for zone in ("UTC", "Asia/Tokyo"))
    assert diff(GaussianClassifier().fit(utc, Y), GaussianClassifier().fit(tokyo, Y)).same


def test_a_duration_in_a_record_is_its_days():
    records = [{"stay": datetime.timedelta(hours=6 * t)} for t in range(40)]
    days = pd.DataFrame({"stay": np.arange(40) / 4})
    np.testing.assert_allclose(
        GaussianClassifier().fit(records, Y).predict_proba(records),
        GaussianClassifier().fit(days, Y).predict_proba(days),
    )


def test_repeated_sparse_entries_add_up_and_the_matrix_is_left_alone():
    values = X.to_numpy().ravel()
    repeated = sparse.csr_array((values.copy(), np.zeros(80, int), np.arange(0, 81, 2)), (40, 1))
    model = VIG().fit(repeated, Y)
    assert diff(model, VIG().fit(X.sum(axis=1).to_numpy()[:, None], Y)).same
    np.testing.assert_array_equal(repeated.data, values)
