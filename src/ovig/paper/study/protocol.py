"""Making one run, by the protocol of the paper's section 5.2 or, with label noise, 5.3.3."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numba.core import event

from ovig.arrays import Ints
from ovig.errors import DataError, DataWarning, Option, OvigError, SettingError
from ovig.evaluation.measuring.prequential import run_prequential, shuffle_rows
from ovig.model.model import Model
from ovig.paper.study.runs import FOLDS, Dataset, Failure, Outcome, Result, Run
from ovig.reading import read
from ovig.recipes.settings import assignment
from ovig.tables.labels import indices_in
from ovig.tables.table import Coded, Table

_CURVE_POINTS = 40
# A learning curve starts at this row, because the error over fewer rows is mostly noise.
_CURVE_START = 10


def new_model(description: str) -> Model:
    """Return an empty model for a name with optional settings, as in `ovig:update=always`."""
    name, *texts = description.split(":")
    settings = {}
    for text in texts:
        if (setting := assignment(text)) is None:
            raise SettingError(f"in {description!r}, a setting must be written as NAME=VALUE")
        settings[setting[0]] = setting[1]
    return Model.new(name, **settings)


def perform(run: Run) -> Outcome:
    """Make the run. Any error is returned as a `Failure`, so that the other runs can go on.

    Errors and warnings are worded for the command line, which is a study's only interface.
    """
    try:
        table, labels, reading_warnings = _load(run.dataset)
        # The folds of the noise study all cut the same shuffle.
        table, labels = shuffle_rows(table, labels, run.seed if run.noise is None else 0)
        rows = slice(run.rows)
        protocol = _test_then_train if run.noise is None else _noisy_fold
        with _data_warnings() as model_warnings:
            result = protocol(run, new_model(run.model), table[rows], labels[rows].compact())
    except OvigError as error:
        return Failure(error.worded(Option.as_flag))
    except OSError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")
    return replace(result, warnings=reading_warnings + model_warnings)


@lru_cache(maxsize=1)
def _load(dataset: Dataset) -> tuple[Table, Coded, list[str]]:
    """Return a data set's rows, its labels, and the warnings from reading it."""
    with _data_warnings() as messages:
        table, labels = read(dataset.path, **dataset.options).whole().labelled
    return table, labels, messages


@contextmanager
def _data_warnings() -> Iterator[list[str]]:
    """Yield a list that is filled, when the block ends, with its distinct `DataWarning`s."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        yield messages
    about_data = (entry.message for entry in caught if isinstance(entry.message, DataWarning))
    messages += dict.fromkeys(warning.worded(Option.as_flag) for warning in about_data)


def _test_then_train(run: Run, model: Model, table: Table, labels: Coded) -> Result:
    """Predict each row and then learn it, in order. Return the errors, time and learning curve.

    `run` is not used. It is there so that both protocols take the same arguments.
    """
    with _Stopwatch().running() as stopwatch:
        graded = run_prequential(model, [(table, labels)])
    class_sizes = np.sort(np.bincount(labels.codes))[::-1]
    # The curve's points, counted from 1, lie at even steps of a logarithmic axis.
    first = min(int(np.searchsorted(graded.curve[:, 0], _CURVE_START)), len(graded.curve) - 1) + 1
    points = np.unique(np.geomspace(first, len(graded.curve), _CURVE_POINTS).round().astype(int))
    return Result(
        *_shape(table, labels),
        majority=graded.majority_error,
        error=graded.error,
        seconds=stopwatch.seconds,
        top_errors=list(graded.top_k_error.values()),
        top_majority=[1 - float(class_sizes[:k].sum()) / len(table) for k in graded.top_k_error],
        curve=[(int(rows), round(error, 5)) for rows, error in graded.curve[points - 1].tolist()],
    )


def _noisy_fold(run: Run, model: Model, table: Table, labels: Coded) -> Result:
    """Learn nine folds with some labels wrong, and return the result on the clean tenth.

    `run.seed` is the fold to test on, and `run.noise` the share of wrong labels. Raises `DataError`
    if there are fewer than ten rows or two classes.
    """
    if len(table) < FOLDS or len(labels.values) < 2:
        raise DataError(f"the noise study needs at least {FOLDS} rows and 2 classes")
    held_out = np.arange(len(table)) % FOLDS == run.seed
    training, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    noisy = mislabel(labels.codes[training], len(labels.values), run.noise or 0.0, run.seed)
    with _Stopwatch().running() as stopwatch:
        model.learn(table[training], Coded(noisy, labels.values))
        answers = model.predict(table[test]).decided()[1]
    truth = labels.codes[test]
    return Result(
        *_shape(table, labels),
        majority=float(np.mean(truth != np.bincount(labels.codes).argmax())),
        error=float(np.mean(answers != indices_in(model.labels, labels.values)[truth])),
        seconds=stopwatch.seconds,
    )


def mislabel(classes: Ints, class_count: int, share: float, seed: int) -> Ints:
    """Return a copy of `classes` in which a random `share` are changed to a random other class."""
    random = np.random.default_rng(seed)
    chosen = random.permutation(len(classes))[: round(share * len(classes))]
    noisy = classes.copy()
    noisy[chosen] = (classes[chosen] + random.integers(1, class_count, len(chosen))) % class_count
    return noisy


def _shape(table: Table, labels: Coded) -> tuple[int, int, int]:
    """Return the numbers of rows, columns and classes."""
    return len(table), len(table.names), len(labels.values)


class _Stopwatch(event.Listener):  # type: ignore[misc]
    """Measures processor time, except while numba compiles a kernel or loads it from its cache."""

    seconds = 0.0
    _depth = 0
    """How many times numba holds its compiler's lock, which it may take again while it has it."""

    @contextmanager
    def running(self) -> Iterator["_Stopwatch"]:
        """Time the block. `seconds` is valid once it has ended."""
        start = time.process_time()
        with event.install_listener("numba:compiler_lock", self):
            yield self
        self.seconds = round(self.seconds + time.process_time() - start, 6)

    def on_start(self, _: event.Event) -> None:
        """Pause, because numba has taken the lock."""
        self.seconds += 0 if self._depth else time.process_time()
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        """Go on, if numba has let go of the lock altogether."""
        self._depth -= 1
        self.seconds -= 0 if self._depth else time.process_time()
