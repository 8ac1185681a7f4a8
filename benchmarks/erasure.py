"""What it costs to know which rows a model holds, how well it knows, and what its bins tell."""

import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.batch import blobs
from benchmarks.harness import ROUNDS, best_seconds, print_table, read_set
from ovig import BoostedClassifier, DataError, GaussianClassifier, LosslessClassifier
from ovig.model.state import State
from ovig.storage.model_file import save_model
from ovig.sums.erasable import ErasableMoments
from ovig.sums.moments import Moments

MILLION, STRANGERS, TRIALS = 1_000_000, 1000, 100


def learning_ratio(kind: type, X, y) -> list[float]:
    """The seconds of a fit, and their ratio to the same without those spent on checks for erasure.

    Both come from one run, since two runs differ by more than the checks cost.
    """
    spent = [0.0]

    def timed(function, sign: int = 1):
        def wrapper(self, *arguments):
            start = time.perf_counter()
            result = function(self, *arguments)
            # Plain moments that are not the model's own are there only for far values.
            spent[0] += (time.perf_counter() - start) * sign * (type(self) is not Moments)
            return result

        return wrapper

    runs = []
    with (
        mock.patch.object(State, "ledger_with", timed(State.ledger_with)),
        mock.patch.object(ErasableMoments, "add_rows", timed(ErasableMoments.add_rows)),
        mock.patch.object(Moments, "add_rows", timed(Moments.add_rows, -1)),
    ):
        for _ in range(2 * ROUNDS - 1):
            spent[0], start = 0.0, time.perf_counter()
            kind().fit(X, y)
            seconds = time.perf_counter() - start
            runs.append([seconds, seconds / (seconds - spent[0])])
    return np.median(runs, axis=0).tolist()


def speeds() -> None:
    tables = {
        "generated, 5 columns": lambda rows: blobs(rows, 5, 2),
        "generated, 20 columns": lambda rows: blobs(rows, 20, 2),
        "nyc-flights": lambda _: read_set("tables", "nyc-flights"),
    }
    lines = []
    for kind, rows in (
        (LosslessClassifier, 200_000),
        (BoostedClassifier, MILLION),
        (GaussianClassifier, MILLION),
    ):
        for name, make in tables.items():
            X, y = make(rows)
            lines.append(
                [f"`{kind._model_name}`", name, f"{len(y):,}", *learning_ratio(kind, X, y)]
            )
    header = ["model", "table", "rows", "seconds", "÷ the same without these checks"]
    print_table(header, lines[:6])
    print_table(header, lines[6:])


def at_a_million(kind: type) -> list:
    X, y = blobs(MILLION + STRANGERS, 8, 2)
    model, refused = kind().fit(X[:MILLION], y[:MILLION]), 0
    sorting = best_seconds(model._model.ledger.saved, repeats=1)
    for row in range(MILLION, len(y)):
        try:
            model.unlearn(X[row : row + 1], y[row : row + 1])
        except DataError as error:
            refused += "does not hold" in str(error)
    with tempfile.TemporaryDirectory() as folder:
        save_model(model._model, path := Path(folder, "m.ovig"), solve=False)
        with np.load(path) as file:
            listed = sum(file[name].nbytes for name in file.files if name.startswith("ledger."))
        sizes = listed / 1e6, path.stat().st_size / 1e6
    return [f"`{kind._model_name}`", f"{refused:,}", *sizes, 1000 * sorting]


def grids_differ(seed: int, earlier: int, far: float) -> bool:
    """Whether two models that lost `earlier` rows alike differ once each has lost its own row."""
    rng, grids = np.random.default_rng(seed), []
    X, y = rng.normal(size=(3000, 8)), rng.integers(2, size=3000)
    for shift in (0, far):
        row = rng.normal(size=(1, 8)) + shift * np.eye(1, 8)
        model = BoostedClassifier().fit(np.vstack([X, row]), [*y, 0])
        if earlier:
            model.unlearn(X[:earlier], y[:earlier])
        held = model.unlearn(row, [0])._model.state.memory["histograms"].marginals
        grids.append([it.grid.levels for it in held])
    return not np.array_equal(*grids)


def bins() -> None:
    warnings.simplefilter("ignore")
    lines = [
        [
            when,
            *(sum(grids_differ(seed, earlier, far) for seed in range(TRIALS)) for far in (0, 100)),
        ]
        for when, earlier in (("the first erasure", 0), ("a later one", 10))
    ]
    print_table([f"bins differ, of {TRIALS} pairs", "ordinary row", "row with an outlier"], lines)


if __name__ == "__main__":
    speeds()
    header = [
        f"at {MILLION:,} rows",
        f"refused, of {STRANGERS:,}",
        "list, MB",
        "whole file, MB",
        "sorting it to save, ms",
    ]
    print_table(header, map(at_a_million, (LosslessClassifier, BoostedClassifier)))
    bins()
