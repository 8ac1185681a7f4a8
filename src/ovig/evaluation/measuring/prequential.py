"""Test-then-train: predict each row, then learn it."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.errors import DataError, SettingError
from ovig.evaluation.measuring.delay import LateLabels
from ovig.evaluation.measuring.metrics import Evaluation, PreviousLabel, Scorecard
from ovig.kernels.threads import slices, trailing
from ovig.model.model import Model
from ovig.tables.table import Coded, Table

Labelled: TypeAlias = tuple[Table, Coded]

# Bounds the scores that are held at once.
BLOCK_ROWS = 16384


def run_prequential(
    model: Model,
    batches: Iterable[Labelled],
    *,
    top_k: int = 5,
    delay: int = 0,
    curves: bool = False,
) -> Evaluation:
    """Run the model through the rows in the order given. It ends having learned them all.

    A row is learned once `delay` more rows have been predicted. AUC needs `curves`.
    """
    for name, value, least in (("top_k", top_k, 1), ("delay", delay, 0)):
        if not isinstance(value, int | np.integer) or value < least:
            raise SettingError(f"{name} must be a whole number from {least}, not {value!r}")
    start, card = time.perf_counter(), Scorecard(top_k) if curves else Scorecard(top_k, room=0)
    late, previous = LateLabels(model, delay), PreviousLabel(delay)
    step = late.test_then_train if delay else model.test_then_train

    def record(scores: Floats, classes: Ints) -> None:
        card.add(scores, classes, model.labels)
        previous.add(classes, model.labels)

    for table, labels in batches:
        # Checks the whole batch before any of it is learned, and declares its classes.
        blocks = model.admit(table, labels).blocks(BLOCK_ROWS)
        with trailing(worthwhile=len(blocks) > 1) as afterwards:
            for rows in blocks:
                afterwards(partial(record, step(rows), rows.classes))
    late.finish()
    if not card.rows:
        raise DataError("there is no labelled row to evaluate on")
    result = card.result(time.perf_counter() - start)
    return replace(result, previous_label_error=(card.rows - previous.right) / card.rows)


def shuffled(table: Table, labels: Coded, seed: int) -> Labelled:
    """The rows in the order `numpy.random.default_rng(seed).permutation(rows)`."""
    order = np.random.default_rng(seed).permutation(len(table))
    return table[order], labels[order]


def in_blocks(table: Table, labels: Coded) -> Iterator[Labelled]:
    """The same rows, a block at a time."""
    return ((table[rows], labels[rows]) for rows in slices(len(table), BLOCK_ROWS))
