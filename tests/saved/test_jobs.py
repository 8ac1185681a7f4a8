"""The files that a release's jobs and server left still serve those jobs. make_jobs.py has them."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clients import assert_is_batch_model, labels_of, on_disk
from samples import assert_same_files, read_file
from saved.cases import HERE
from saved.make_jobs import SERVED

from ovig import GaussianClassifier, diff, load


@pytest.fixture(
    autouse=True, params=sorted(HERE.glob("*/jobs.tar.gz")), ids=lambda it: it.parent.name
)
def is_old(request, ovig):
    """Unpack the files, and say whether they are from before models listed their rows."""
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")
    return request.param.parent.name == "format-2"


def assert_holds(path, *parts):
    rows = pd.concat([pd.read_csv(f"{day}.csv")[first:] for day, first in parts])
    refit = type(model := load(path))().fit(rows.drop(columns="y"), rows.y)
    assert diff(model, refit).same


def test_the_row_that_format_2_gave_away_goes_when_the_file_is_saved_again(ovig, is_old):
    def salaries(path):
        """The salary of each class's erased row, by a few lines of NumPy, if it can be read."""
        found = {
            name.removeprefix("numbers.moments."): it for name, it in read_file(path)[1].items()
        }
        squares, n = found["scatter"][:, 0], found["count"]
        rounding = (
            found["rounding"][:, 0] if "rounding" in found else found["ceiling"][:, 0] - squares
        )
        before = rounding / (2 * np.finfo(float).eps)
        return found["mean"][:, 0] - np.sqrt(np.abs(before - squares) * (n + 1) / n)

    (salary,) = pd.read_csv("request.csv")["salary"]
    for path in ("erased.ovig", "boosted.ovig"):
        assert np.isclose(salaries(path), salary).any() == is_old
        assert ("saves it again" in ovig("diff", path, path).err) == is_old
        ovig("merge", path, "-o", path)
        assert not np.isclose(salaries(path), salary, rtol=0.01).any()
        assert not [it for it in read_file(path)[0]["sources"] if it["digest"]]
        assert not ovig("diff", path, path).err
    ovig("unlearn", "window.ovig", "request.csv")
    assert_same_files("erased.ovig", "window.ovig")


def test_the_receipt_still_stops_a_retry_and_is_kept(ovig):
    old = json.loads(Path("receipt.json").read_text())
    line = ("-o", "erased.ovig", "--receipt", "receipt.json")
    assert "already left" in ovig("unlearn", "erased.ovig", "request.csv", *line).err
    pd.read_csv("2.csv")[:1].to_csv("second.csv", index=False)
    ovig("unlearn", "erased.ovig", "second.csv", *line)
    assert "already left" in ovig("unlearn", "erased.ovig", "request.csv", *line).err
    (kept,) = json.loads(Path("receipt.json").read_text())["earlier"]
    assert kept | old == kept
    assert_holds("erased.ovig", (1, 1), (2, 1), (3, 0))


def test_once_knows_the_sources_and_refuses_those_that_have_lost_a_row(ovig):
    ovig("learn", "?.csv", "-o", "window.ovig", "--resume", "--once")
    assert_holds("window.ovig", (1, 0), (2, 0), (3, 0))
    line = ("-o", "boosted.ovig", "--resume", "--once")
    assert "1.csv" in ovig("learn", "?.csv", *line, status=1).err.splitlines()[-1]
    for _ in range(2):
        ovig("learn", "3.csv", *line)
    assert_holds("boosted.ovig", (1, 1), (2, 0), (3, 0))


def test_the_window_slides(ovig):
    ovig("unlearn", "days/1.ovig", "request.csv")
    for _ in range(2):
        ovig("merge", "erased.ovig", "days/3.ovig", "-o", "erased.ovig", "--once")
        ovig("subtract", "erased.ovig", "days/1.ovig", "-o", "erased.ovig", "--once")
    assert_holds("erased.ovig", (2, 0), (3, 0))


def test_new_rows_in_an_old_model_are_checked_and_old_ones_are_said_not_to_be(ovig, is_old):
    pd.read_csv("3.csv")[:1].to_csv("new.csv", index=False)
    model = GaussianClassifier().learn_files("3.csv")
    load("days/1.ovig").merge(model).save("both.ovig")
    assert "could not be checked" not in ovig("unlearn", "both.ovig", "new.csv").err
    assert ("could not be checked" in ovig("unlearn", "both.ovig", "request.csv").err) == is_old
    assert_holds("both.ovig", (1, 1), (3, 1))


def test_the_server_recovers_its_log_waiting_rows_and_keys(serve, is_old):
    assert bool(on_disk("octarine")) == is_old
    client = serve("--id", "id", "--target", "y", "--pending", "5000w", path="served.ovig")
    assert not on_disk("octarine")
    assert [client("status")[name] for name in ("rows", "waiting")] == [40, 10]
    for key in ("quoted", '"quoted"'):
        assert client("learn", key=key, rows=SERVED[20:30])["learned"] == 10
    assert client("labels", labels=labels_of(SERVED[30:]))["repeated"] == 10
    assert client("unlearn", rows=[SERVED[0], SERVED[35]])["unlearned"] == 2
    assert_is_batch_model(client.probabilities, [*SERVED[1:35], *SERVED[36:]])
