"""Evaluating an empty model on a reader's rows, in their own order or shuffled by a seed."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

from ovig.errors import DataError
from ovig.evaluation.measuring.folds import Folds, cross_validate
from ovig.evaluation.measuring.metrics import Evaluation
from ovig.evaluation.measuring.prequential import run_prequential, shuffled_order
from ovig.evaluation.measuring.row_order import OrderWatch, Sign
from ovig.jobs.progress import batches_with_progress
from ovig.model.model import Model
from ovig.reading import Batch, Reader
from ovig.reading.batch import join


def cross_validate_files(
    model: Model, reader: Reader, seed: int | None, folds: Folds, top_k: int
) -> tuple[Evaluation, list[float]]:
    """Cross-validate on the reader's rows. Return the overall figures, and each fold's error.

    A `seed` shuffles the rows first. Files are read twice, but piped, queried or shuffled rows are
    kept in memory instead. `top_k` is the largest k for the top-k errors.
    """
    if reader.size is not None and seed is None:
        return cross_validate(model, _rows(reader, None), _rows_again(reader), folds, top_k=top_k)
    rows = list(_rows(reader, seed))
    return cross_validate(model, rows, rows, folds, top_k=top_k)


def prequential_files(
    model: Model, reader: Reader, seed: int | None, delay: int, top_k: int
) -> tuple[Evaluation, Sign | None]:
    """Predict and then learn each row. Return the evaluation, and any sign of sorting or drift.

    A `seed` shuffles the rows first, and then the sign is None. Each row is learned only after
    `delay` more have been predicted. `top_k` is the largest k for the top-k errors.
    """
    order, rows = OrderWatch(), (batch.labelled for batch in _rows(reader, seed))
    watched = order.watch(rows) if seed is None else rows
    result = run_prequential(model, watched, top_k=top_k, delay=delay, curves=True)
    return result, order.sign(result.curve) if seed is None else None


def _rows(reader: Reader, seed: int | None) -> Iterator[Batch]:
    """Yield the reader's batches, or given a seed, one batch of all its rows in a random order."""
    if seed is None:
        yield from batches_with_progress(reader)
    elif batches := list(batches_with_progress(reader)):
        whole = join(batches)
        del batches
        (table, labels), order = whole.labelled, shuffled_order(len(whole.table), seed)
        kept = {name: column[order] for name, column in whole.kept.items()}
        yield replace(whole, table=table[order], labels=labels[order], kept=kept)
    if not reader.rows:
        raise DataError(f"{reader.name} has no labelled rows")


def _rows_again(reader: Reader) -> Iterator[Batch]:
    """Yield the batches of a second reading, without repeating the first one's warnings."""
    with warnings.catch_warnings(action="ignore"):
        yield from reader
