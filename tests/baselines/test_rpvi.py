import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats

import ovig
from ovig import OVIG, RPVI
from ovig.model.model import Model
from ovig.paper.models.projections import matrix_rows
from ovig.paper.models.rpvi import dimensions_for
from ovig.tables.columns import name_keys, numbered
from ovig.tables.frames import to_labels, to_table


def words(rows, width, seed=0):
    """Twenty words a row, drawn mostly from a few that belong to its class."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=rows)
    own = random.integers(width, size=(3, 8))[y[:, None], random.integers(8, size=(rows, 12))]
    columns = np.c_[own, random.integers(width, size=(rows, 8))].ravel()
    places = (np.arange(rows).repeat(20), columns)
    return sparse.csr_array((np.ones(len(columns)), places), (rows, width)), y


def test_q_is_the_papers():
    assert [dimensions_for(width) for width in (1, 2, 1001, 10**6)] == [1, 2, 20, 40]


@pytest.mark.parametrize("update", ["conservative", "always"])
@pytest.mark.parametrize("width", [64, 20_000])
def test_it_averages_an_ovig_on_each_projection(width, update):
    X, y = words(1500, width)
    q, keys = dimensions_for(width), name_keys(numbered(width))
    projected = [X @ matrix_rows(keys, 7, member, q) / np.sqrt(q) for member in range(3)]
    expected = np.mean([OVIG(update=update).fit(z, y).predict_proba(z) for z in projected], axis=0)
    model = RPVI(members=3, seed=7, update=update).fit(X, y)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-9)


def test_dense_rows_learn_as_sparse_ones():
    X, y = words(200, 64)
    dense = RPVI(members=3).fit(X.toarray(), y).predict_proba(X.toarray())
    assert dense == pytest.approx(RPVI(members=3).fit(X, y).predict_proba(X), abs=1e-9)


def test_the_draws_are_independent_standard_normals():
    keys = name_keys(numbered(4000))
    draws = np.hstack([matrix_rows(keys, seed, m, 10) for seed in (0, 1) for m in (0, 1)])
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(draws.T) - np.eye(40)).max() < 0.07


def test_shards_of_different_widths_merge_and_subtract_exactly():
    (narrow, y), (wide, more) = words(100, 30), words(100, 5000, seed=1)

    def learned(*parts):
        model = Model.new("rpvi", members=3, update="always")
        for X, labels in parts:
            model.learn(to_table(X), to_labels(labels))
        return model

    padded = sparse.hstack([narrow, sparse.csr_array((100, 4970))], format="csr")
    ask = to_table(wide)
    merged = Model.merge(learned((narrow, y)), learned((wide, more)))
    expected = learned((padded, y), (wide, more)).predict(ask).decided()[0]
    assert merged.predict(ask).decided()[0] == pytest.approx(expected, abs=1e-8)
    assert learned((narrow, y), (wide, more)).predict(ask).decided()[0] == pytest.approx(
        expected, abs=1e-8
    )
    rest = Model.subtract(merged, learned((narrow, y))).predict(ask).decided()[0]
    assert rest == pytest.approx(learned((wide, more)).predict(ask).decided()[0], abs=1e-8)


def test_a_million_sparse_columns_stay_sparse():
    X, y = words(1000, 10**6)
    RPVI(members=1).fit(X[:200], y[:200])
    tracemalloc.start()
    error = ovig.prequential(RPVI(members=5), X, y).error
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error < 0.1
    # One member's matrix alone would take 320 MB.
    assert peak < 100e6


@pytest.mark.parametrize("settings", [{"members": 0}, {"dimensions": 2.5}, {"update": "never"}])
def test_a_setting_out_of_range_is_refused(settings):
    with pytest.raises(ovig.SettingError, match=next(iter(settings))):
        RPVI(**settings).fit([[0.0], [1.0]], [0, 1])
