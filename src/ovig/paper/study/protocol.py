"""What one run does: the protocols of sections 5.2 and 5.3.3."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numba.core import event

from ovig.arrays import Ints
from ovig.errors import DataError, DataWarning, OvigError
from ovig.evaluation.measuring.prequential import Labelled, run_prequential, shuffled
from ovig.model.model import Model
from ovig.paper.study.runs import FOLDS, Dataset, Failure, Outcome, Result, Run, split_model
from ovig.reading import read
from ovig.tables.labels import indices_in
from ovig.tables.table import Coded, Table

_CURVE_POINTS = 40


def new_model(description: str) -> Model:
    """The model that a `Run` names, with nothing learned."""
    name, settings = split_model(description)
    return Model.new(name, **settings)


def perform(run: Run) -> Outcome:
    """Make the run. Whatever goes wrong is its own failure, and no other run's."""
    try:
        (table, labels), remarks = _load(run.dataset)
        table, labels = shuffled(table, labels, run.seed if run.noise is None else 0)
        rows = slice(run.rows)
        protocol = _test_then_train if run.noise is None else _noisy_fold
        with _remarks() as more:
            result = protocol(run, new_model(run.model), table[rows], labels[rows].compact())
    except (OvigError, OSError) as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")
    return replace(result, warnings=remarks + more)


@lru_cache(maxsize=1)
def _load(dataset: Dataset) -> tuple[Labelled, list[str]]:
    with _remarks() as remarks:
        table, labels = read(dataset.path, **dataset.options).whole().labelled
    return (table, labels), remarks


@contextmanager
def _remarks() -> Iterator[list[str]]:
    """Gives a list that holds, once the block has ended, what it warned of in the data."""
    remarks: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        yield remarks
    remarks += dict.fromkeys(str(w.message) for w in caught if issubclass(w.category, DataWarning))


def _test_then_train(run: Run, model: Model, table: Table, labels: Coded) -> Result:
    with _stopwatch() as seconds:
        graded = run_prequential(model, [(table, labels)])
    # Points at even steps of a logarithmic axis, without the first rows, where all is noise.
    first = min(int(np.searchsorted(graded.curve[:, 0], 10)), len(graded.curve) - 1) + 1
    commonest = np.sort(np.bincount(labels.codes))[::-1]
    points = np.unique(np.geomspace(first, len(graded.curve), _CURVE_POINTS).round().astype(int))
    return Result(
        *_shape(table, labels),
        majority=graded.majority_error,
        error=graded.error,
        seconds=seconds(),
        top_errors=list(graded.top_k_error.values()),
        top_majority=[1 - float(commonest[:k].sum()) / len(table) for k in graded.top_k_error],
        curve=[(int(rows), round(error, 5)) for rows, error in graded.curve[points - 1].tolist()],
    )


def _noisy_fold(run: Run, model: Model, table: Table, labels: Coded) -> Result:
    """Learn nine folds in order with some labels wrong, then test on the clean tenth."""
    if len(table) < FOLDS or len(labels.values) < 2:
        raise DataError(f"the noise study needs at least {FOLDS} rows and 2 classes")
    held_out = np.arange(len(table)) % FOLDS == run.seed
    training, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    noisy = mislabel(labels.codes[training], len(labels.values), run.noise or 0.0, run.seed)
    with _stopwatch() as seconds:
        model.learn(table[training], Coded(noisy, labels.values))
        answers = model.predict(table[test]).decided()[1]
    truth = labels.codes[test]
    return Result(
        *_shape(table, labels),
        majority=float(np.mean(truth != np.bincount(labels.codes).argmax())),
        error=float(np.mean(answers != indices_in(model.labels, labels.values)[truth])),
        seconds=seconds(),
    )


def mislabel(classes: Ints, class_count: int, share: float, seed: int) -> Ints:
    """The classes with `share` of them, chosen at random, each changed to any other."""
    random = np.random.default_rng(seed)
    chosen = random.permutation(len(classes))[: round(share * len(classes))]
    noisy = classes.copy()
    noisy[chosen] = (classes[chosen] + random.integers(1, class_count, len(chosen))) % class_count
    return noisy


def _shape(table: Table, labels: Coded) -> tuple[int, int, int]:
    return len(table), len(table.names), len(labels.values)


class _Compiling(event.Listener):  # type: ignore[misc]
    """Sums the processor time that numba takes to compile kernels or load them from its cache."""

    depth = 0
    seconds = 0.0

    def on_start(self, happening: Any) -> None:
        self.seconds -= 0 if self.depth else time.process_time()
        self.depth += 1

    def on_end(self, happening: Any) -> None:
        self.depth -= 1
        self.seconds += 0 if self.depth else time.process_time()


@contextmanager
def _stopwatch() -> Iterator[Callable[[], float]]:
    """Gives a function that tells, once the block has ended, the processor time that it took."""
    start = time.process_time()
    with event.install_listener("numba:compiler_lock", _Compiling()) as compiling:
        yield lambda: round(stop - start - compiling.seconds, 6)
    stop = time.process_time()
