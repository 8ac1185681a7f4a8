"""Test-then-train (prequential) evaluation: predict each row, then learn it."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.errors import DataError, SettingError
from ovig.evaluation.measuring.delay import LateLabels
from ovig.evaluation.measuring.metrics import Evaluation, Scorecard
from ovig.kernels.threads import background_jobs, slices
from ovig.model.model import Model
from ovig.tables.labels import Label, indices_in
from ovig.tables.table import Coded, Table

Labelled: TypeAlias = tuple[Table, Coded]
"""A table of rows, and their labels."""

# Rows are scored in blocks of this size, which bounds the memory that their scores take.
BLOCK_ROWS = 16384


def run_prequential(
    model: Model,
    batches: Iterable[Labelled],
    *,
    top_k: int = 5,
    delay: int = 0,
    curves: bool = False,
) -> Evaluation:
    """Predict and then learn each row, in the order given. The model ends having learned them all.

    With a `delay`, a row is learned only after that many more rows have been predicted. With
    `curves`, the result also has the AUC, calibration and thresholds, which takes longer.

    `top_k` is the largest k for the top-k errors. Raises `DataError` if there is no row.
    """
    for name, value, least in (("top_k", top_k, 1), ("delay", delay, 0)):
        if not isinstance(value, int | np.integer) or value < least:
            raise SettingError(f"{name} must be a whole number from {least}, not {value!r}")
    start, card = time.perf_counter(), Scorecard(top_k) if curves else Scorecard(top_k, room=0)
    late, previous = LateLabels(model, delay), _PreviousLabel(delay)
    step = late.test_then_train if delay else model.test_then_train

    def record(scores: Floats, classes: Ints) -> None:
        card.add(scores, classes, model.labels)
        previous.add(classes, model.labels)

    for table, labels in batches:
        # This checks the whole batch before any of it is learned, and declares its classes.
        blocks = model.admit(table, labels).blocks(BLOCK_ROWS)
        # Each block is graded on a second thread, while the model goes through the next.
        with background_jobs(worthwhile=len(blocks) > 1) as afterwards:
            for rows in blocks:
                afterwards(partial(record, step(rows), rows.classes))
    late.finish()
    if not card.rows:
        raise DataError("there is no labelled row to evaluate on")
    result = card.result(time.perf_counter() - start)
    return replace(result, previous_label_error=(card.rows - previous.right) / card.rows)


class _PreviousLabel:
    """Grades the baseline that answers the latest known label, when labels come `delay` late."""

    def __init__(self, delay: int) -> None:
        self.right = 0
        """The number of rows that the baseline has answered rightly."""
        self._lag = delay + 1
        self._labels: Sequence[Label] = []
        self._latest = np.zeros(0, np.int64)
        """The classes of the last `_lag` rows, as indices into `_labels`."""

    def add(self, classes: Ints, labels: Sequence[Label]) -> None:
        """Grade the next rows, whose true `classes` are indices into `labels`."""
        if labels is not self._labels:
            self._latest, self._labels = indices_in(labels, self._labels)[self._latest], labels
        rows, lag = np.concatenate([self._latest, classes]), self._lag
        self.right += int(np.count_nonzero(rows[lag:] == rows[:-lag]))
        self._latest = rows[-lag:]


def shuffled_order(rows: int, seed: int) -> Ints:
    """Return the order into which a seed shuffles this many rows."""
    return np.random.default_rng(seed).permutation(rows)


def shuffle_rows(table: Table, labels: Coded, seed: int) -> Labelled:
    """Return the rows in the order `numpy.random.default_rng(seed).permutation(rows)`."""
    order = shuffled_order(len(table), seed)
    return table[order], labels[order]


def in_blocks(table: Table, *columns: Coded | Ints) -> Iterator[tuple[Any, ...]]:
    """Yield a table and columns beside it, such as its labels, at most `BLOCK_ROWS` at a time."""
    for rows in slices(len(table), BLOCK_ROWS):
        yield table[rows], *(column[rows] for column in columns)
