"""Learning and predicting on Dask, with a real cluster of two worker processes."""

import logging
import os
import time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import assert_alike, estimator, order_free, table

from ovig import OVIG, BoostedClassifier, DataError, GaussianClassifier, SettingError, load
from ovig.recipes.registry import recipe_class

distributed = pytest.importorskip("distributed", reason="needs the dask extra")

import cloudpickle  # noqa: E402
import dask  # noqa: E402
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from ovig.dask import fit, predict, predict_proba  # noqa: E402

X, y = table("gaussian", seed=0, rows=400)
frame = dd.from_pandas(X.assign(species=y), npartitions=7)


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        silence_logs=logging.CRITICAL,
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.filterwarnings("error:.*counted already")
def test_equal_partitions_both_count_without_a_warning():
    twice = dd.concat([dd.from_pandas(X.assign(species=y), npartitions=1)] * 2)
    assert fit(GaussianClassifier(), twice, "species").class_count_.sum() == 2 * len(X)


@pytest.mark.parametrize("name", ["lossless", "gaussian"])
def test_a_frame_gives_the_one_pass_model_and_its_predictions(name):
    whole, rows = estimator(name).fit(X, y), frame.drop(columns="species")
    for given in ((frame, "species"), (rows, frame["species"]), (rows, y)):
        assert_alike(model := fit(estimator(name), *given), whole, X)
    np.testing.assert_array_equal(predict(model, rows).compute(), whole.predict(X))
    wanted = pd.DataFrame(whole.predict_proba(X), columns=whole.classes_)
    pd.testing.assert_frame_equal(predict_proba(model, rows).compute(), wanted, atol=1e-6)


@pytest.mark.parametrize("name", ["ovig", "rpvi", "onbg", "nb"])
def test_arrays_in_any_chunks_with_weights(name):
    numbers, labels = table("ovig", seed=1, rows=200)
    numbers, weights = numbers.to_numpy(), np.arange(200) % 3
    rows = da.from_array(numbers, chunks=((70, 0, 1, 129), 2))
    model = fit(estimator(name), rows, da.from_array(labels, chunks=33), weights)
    whole = order_free(name).fit(numbers, labels, weights)
    np.testing.assert_array_equal(predict(model, rows).compute(), whole.predict(numbers))
    lazy = predict_proba(model, rows)
    model.partial_fit(numbers, labels[::-1])
    np.testing.assert_allclose(lazy.compute(), whole.predict_proba(numbers), atol=1e-6)


def test_what_cannot_be_learned_is_named_and_leaves_the_estimator_alone():
    model, rows = GaussianClassifier().fit(X, y), frame.drop(columns="species")
    others = frame["species"].map_partitions(lambda part: part.set_axis(part.index + 1))
    for given, words in (
        ((frame.assign(price=np.inf), "species"), r"partition \d: row 0, column 'price'"),
        ((frame, "label"), "the column 'label'"),
        ((rows, y[1:]), "400 rows, but y has 399"),
        ((rows, others), "index of 'species' is not that of X"),
    ):
        with pytest.raises(DataError, match=words):
            fit(model, *given)
    assert model.class_count_.sum() == 400
    with pytest.raises(SettingError, match="order of its rows"):
        fit(estimator("pa"), frame, "species")
    with pytest.raises(SettingError, match="Dask array or a Dask frame"):
        fit(OVIG(), X, y)


def test_a_worker_that_is_killed_part_way_costs_no_row_and_counts_none_twice(client, tmp_path):
    def read_part(part):
        """The first worker to reach its third part dies, with the models that it holds."""
        mine = tmp_path / f"worker-{os.getpid()}"
        with mine.open("a") as parts:
            parts.write("x")
        time.sleep(0.05)
        if mine.stat().st_size == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), 9)
        return part

    rows = frame.repartition(npartitions=20).map_partitions(read_part, meta=frame._meta)
    model = fit(GaussianClassifier(), rows, "species", client=client)
    assert (tmp_path / "killed").exists()
    assert sum(path.stat().st_size for path in tmp_path.glob("worker-*")) > 20
    np.testing.assert_array_equal(model.class_count_, np.unique(y, return_counts=True)[1])
    assert_alike(model, GaussianClassifier().fit(X, y), X)


def test_files_on_a_scheduler_with_their_warnings_and_errors(ovig, client):
    rows = X.assign(species=y)
    for number, part in enumerate((rows[:99], rows[99:300].iloc[:, ::-1], rows[300:])):
        pd.concat([part, part[:1].assign(species="?")]).to_csv(f"{number}.csv", index=False)
    words = ("-o", "m.ovig", "--resume", "--model", "gaussian", "--scheduler")
    assert (
        "1.csv: left out 1 row" in ovig("learn", "[01].csv", *words, client.scheduler.address).err
    )
    ovig("learn", "2.csv", *words, client.scheduler.address)
    assert_alike(load("m.ovig"), GaussianClassifier().fit(X, y), X)

    before = Path("m.ovig").read_bytes()
    rows.assign(price=1e200).to_csv("3.csv", index=False)
    err = ovig("learn", "*.csv", *words, client.scheduler.address, status=1).err
    assert "3.csv, line 2, column 'price'" in err
    assert Path("m.ovig").read_bytes() == before


def telling_rows(rows=300):
    """The class is plain from the one column, so any wrong pairing shows as a poor score."""
    y = pd.Series(np.random.default_rng(0).integers(3, size=rows), name="y")
    return pd.DataFrame({"key": np.arange(rows), "size": y + np.linspace(0, 0.1, rows)}), y


def test_a_series_is_paired_by_its_index(tmp_path):
    X, y = telling_rows()
    order = np.random.default_rng(1).permutation(len(y))
    for part in range(3):
        X[100 * part : 100 * part + 100].to_parquet(tmp_path / f"{part}.parquet", index=False)
    for rows, labels in (
        (dd.from_pandas(X.iloc[order], 4), y.iloc[order]),
        (dd.from_pandas(X.iloc[order], 4, sort=False), y),
        (dd.from_pandas(X.iloc[order], 4), dd.from_pandas(y.iloc[order], 4)),
        (dd.from_pandas(X.iloc[order], 4, sort=False), y.to_numpy()[order]),
        (dd.from_pandas(X.assign(at=X.key).iloc[order], 4, sort=False).set_index("at"), y),
        (dd.read_parquet(tmp_path), y),
        (dd.from_pandas(X, 4), dd.from_pandas(y, 4).map_partitions(lambda part: part[::-1])),
    ):
        assert fit(GaussianClassifier(), rows[["size"]], labels).score(X[["size"]], y) == 1


def test_an_order_that_cannot_be_vouched_for_is_refused():
    X, y = telling_rows()
    order = np.random.default_rng(1).permutation(len(y))
    both = dd.from_pandas(X, 4).merge(dd.from_pandas(X[["key"]].assign(y=y), 3), broadcast=False)
    twice = X.set_axis(order // 2)
    for rows, labels in (
        (dd.from_pandas(X.iloc[order], 4), y.to_numpy()[order]),
        (dd.from_pandas(twice, 4), y.set_axis(twice.index)),
        (dd.from_pandas(X, 4), y.set_axis(y.index + 1)),
        (both[["size"]], both["y"].values),
        (both[["size"]].values, both["y"].values),
        (both[["size"]].to_dask_array(lengths=True), y.to_numpy()),
        (both[["size"]], y),
    ):
        with pytest.raises(DataError, match="make y a column of X"):
            fit(GaussianClassifier(), rows, labels)
    for rows, labels in ((both[["size", "y"]], "y"), (both[["size"]], both["y"])):
        assert fit(GaussianClassifier(), rows, labels).score(X[["size"]], y) == 1


def test_only_the_driver_solves_a_slow_model(monkeypatch):
    recipe, solves = recipe_class("boosted"), []
    solve = recipe.solve
    monkeypatch.setattr(recipe, "solve", lambda *given: solves.append(1) or solve(*given))
    rows = dd.from_pandas(X[["price"]][:60].assign(species=y[:60]), npartitions=3)
    with dask.config.set(scheduler="synchronous"):
        model = fit(BoostedClassifier(), rows, "species")
        assert not solves
        lazy = predict(model, rows[["price"]])
        assert solves == [1]
        sent = cloudpickle.loads(cloudpickle.dumps(lazy))
        assert sent.compute().tolist() == model.predict(X[["price"]][:60]).tolist()
    assert solves == [1]


def test_decimals_and_dates_from_pandas_do_not_become_text():
    rows = pd.DataFrame({"price": [Decimal(n) / 4 for n in range(8)], "note": ["a", "b"] * 4})
    rows["day"] = pd.date_range("2024-01-01", periods=8).date
    labels = pd.Series([Decimal("0E-18"), Decimal("1.00")] * 4)
    wanted, lazy = GaussianClassifier().fit(rows, labels), dd.from_pandas(rows.assign(y=labels), 2)
    with dask.config.set(scheduler="synchronous"):
        for target in (lazy.y, dd.from_pandas(labels, 2)):
            model = fit(GaussianClassifier(), lazy.drop(columns="y"), target)
            assert model.classes_.tolist() == [0, 1]
            got = predict_proba(model, lazy[list(rows)]).compute()
            np.testing.assert_allclose(got, wanted.predict_proba(rows), atol=1e-9)
