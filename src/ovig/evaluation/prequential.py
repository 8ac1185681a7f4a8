"""Test-then-train: predict each row, then learn it."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np

from ovig.errors import DataError, SettingError
from ovig.evaluation.metrics import Evaluation, Scorecard
from ovig.kernels.threads import slices
from ovig.model.model import Model
from ovig.tables.table import Coded, Table

Labelled: TypeAlias = tuple[Table, Coded]

# Bounds the scores that are held at once.
BLOCK_ROWS = 16384


def run_prequential(model: Model, batches: Iterable[Labelled], *, top_k: int = 5) -> Evaluation:
    """Run the model through the rows in the order given. It ends having learned them all."""
    if top_k < 1:
        raise SettingError(f"top_k must be at least 1, not {top_k}")
    start, card = time.perf_counter(), Scorecard(top_k)
    for table, labels in batches:
        # Checks the whole batch before any of it is learned, and declares its classes.
        table, classes, _ = model.admit(table, labels)
        for rows in slices(len(table), BLOCK_ROWS):
            card.add(model.test_then_train(table[rows], classes[rows]), classes[rows], model.labels)
    if not card.rows:
        raise DataError("there is no labelled row to evaluate on")
    return card.result(time.perf_counter() - start)


def shuffled(table: Table, labels: Coded, seed: int) -> Labelled:
    """The rows in the order `numpy.random.default_rng(seed).permutation(rows)`."""
    order = np.random.default_rng(seed).permutation(len(table))
    return table[order], labels[order]


def in_blocks(table: Table, labels: Coded) -> Iterator[Labelled]:
    """The same rows, a block at a time."""
    return ((table[rows], labels[rows]) for rows in slices(len(table), BLOCK_ROWS))
