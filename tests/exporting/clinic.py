"""The seeded tables and models that the tests of exports have in common."""

import copy
import os
import tempfile
import warnings
import zipfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from samples import estimator
from studies import patients, plan

from ovig import DataWarning, load, sites

PLAIN = ["boosted", "lossless", "gaussian"]
KINDS = [*PLAIN, "planned", "private"]
QUIET = pytest.mark.filterwarnings("ignore::ovig.DataWarning")


def blank(kind, **settings):
    """Return an estimator that is quick to solve."""
    if kind == "planned":
        kind, settings = "boosted", {"plan": plan()} | settings
    return estimator(kind, **({"effort": 0.1} if kind == "boosted" else {}) | settings)


def visits(rows=400, seed=0):
    """Return the study's patients, with gaps in a number and in a category."""
    X, y = patients(rows, seed)
    gaps = np.random.default_rng([seed, 1]).random((2, rows)) < 0.08
    return X.assign(dose=X.dose.mask(gaps[0]), ward=X.ward.mask(gaps[1])), y


def graded(rows=400, seed=0):
    """Return the same table with three classes, and with a fourth that has only four rows."""
    X, _ = visits(rows, seed)
    noise = np.random.default_rng([seed, 2]).normal(0, 12, rows)
    y = np.array(["high", "low", "mid"])[np.digitize(X.age + noise, [45, 70])].astype(object)
    y[:4] = "kuru"
    return X, y


def private_model(agreed=None):
    """Return a model of one site's share. Its noise cannot be seeded, so no test depends on it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, OVIG_STATE_DIR=f"{folder}/state"),
    ):
        sites.share(agreed or plan(rows=2000), *patients(2000), output=f"{folder}/north.share")
        return sites.merge(f"{folder}/north.share").set_params(effort=0.1)


@cache
def _solved(kind):
    if kind == "private":
        pytest.importorskip("opendp")
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model = private_model() if kind == "private" else blank(kind).fit(*visits())
        model.predict(visits(5)[0])
    return model


def fitted(kind):
    """Return a copy of a model of `visits`, which is solved only once."""
    return copy.deepcopy(_solved(kind))


@cache
def export_bytes(kind):
    with tempfile.TemporaryDirectory() as folder:
        exported(_solved(kind), path := Path(folder, "p.ovig"))
        return path.read_bytes()


def export_of(kind, path="p.ovig"):
    """Write the export of `fitted(kind)`, and open it."""
    Path(path).write_bytes(export_bytes(kind))
    return load(path)


def exported(model, path="p.ovig", **options):
    """Export a model and open the export. Giving it no rows to compare on saves time."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model.export(path, no_rows(model), **options)
    return load(path)


def no_rows(model):
    """Return a table of the model's columns that has no row."""
    if hasattr(model, "feature_names_in_"):
        return pd.DataFrame(columns=model.feature_names_in_)
    return np.zeros((0, model.n_features_in_))


def unzipped(path):
    """Return all the bytes of all the members of a model file or an export."""
    with zipfile.ZipFile(path) as archive:
        return b"".join(name.encode() + archive.read(name) for name in archive.namelist())


def folder_contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_close(got, wanted, tolerance=1e-9):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance)
