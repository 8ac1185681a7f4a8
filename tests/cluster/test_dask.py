"""Learning and predicting on Dask, with a real cluster of two worker processes."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import assert_alike, estimator, order_free, table

from ovig import OVIG, DataError, GaussianClassifier, SettingError, load

distributed = pytest.importorskip("distributed", reason="needs the dask extra")

import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from ovig.cluster.files import local_cluster  # noqa: E402
from ovig.dask import fit, predict, predict_proba  # noqa: E402

X, y = table("gaussian", seed=0, rows=400)
frame = dd.from_pandas(X.assign(species=y), npartitions=7)


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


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
    backwards = frame["species"].map_partitions(lambda part: part[::-1])
    for given, words in (
        ((frame.assign(price=np.inf), "species"), r"partition \d: row 0, column 'price'"),
        ((frame, "label"), "the column 'label'"),
        ((rows, y[1:]), "400 rows, but y has 399"),
        ((rows, backwards), "index of 'species' is not that of X"),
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


def test_the_local_cluster_listens_on_loopback_alone(client):
    import psutil

    client.wait_for_workers(2)
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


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


def test_jobs_split_one_parquet_file_by_row_group(ovig):
    X.assign(species=y).to_parquet("rows.parquet", row_group_size=70)
    err = ovig("learn", "rows.parquet", "-o", "m.ovig", "--model", "gaussian", "--jobs", 2).err
    assert "6 parts on 2 workers" in err
    assert_alike(load("m.ovig"), GaussianClassifier().fit(X, y), X)
