"""K-fold cross-validation. A model that is a sum learns each row only once, and merges folds."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from ovig.arrays import Ints
from ovig.errors import DataError
from ovig.evaluation.measuring.metrics import Evaluation, Scorecard
from ovig.evaluation.measuring.prequential import in_blocks
from ovig.hashing import mix
from ovig.model.model import Model
from ovig.reading import Batch
from ovig.tables.labels import indices_in
from ovig.tables.table import Coded, Table

Dealt: TypeAlias = tuple[Table, Coded, Ints]
"""A table of rows, their labels, and the fold of each."""


class Folds:
    """Puts each row in one of `count` folds by its position, in the same way on every pass."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.rows = np.zeros(count, np.int64)
        """The number of rows in each fold, in the latest pass."""

    def deal(self, batches: Iterable[Batch]) -> Iterator[Dealt]:
        """Make one pass through labelled batches, and yield the rows of each with their folds."""
        self.rows[:] = 0
        for batch in batches:
            numbers = self._numbers(batch, int(self.rows.sum()))
            self.rows += np.bincount(numbers, minlength=self.count)
            yield *batch.labelled, numbers

    def _numbers(self, batch: Batch, first: int) -> Ints:
        """Return the fold of each row of a batch that has `first` rows before it."""
        return fold_numbers(first, len(batch.table), self.count)

    def check(self) -> None:
        """Raise `DataError` if the pass that has ended left a fold empty."""
        if (rows := self.rows.sum()) < (folds := self.count):
            raise DataError(f"{folds} folds need at least {folds} rows, but there are {rows}")


def cross_validate(
    model: Model,
    to_learn: Iterable[Batch],
    to_test: Iterable[Batch],
    folds: Folds,
    *,
    top_k: int = 5,
) -> tuple[Evaluation, list[float]]:
    """Return the figures over all the held-out rows, and the error in each fold.

    `model` gives the settings, and must be empty. `to_learn` and `to_test` must give the same rows
    in the same order. They are separate so that a file can be read twice rather than held.

    `top_k` is the largest k for the top-k errors. Raises `DataError` if the rows cannot fill all
    the `folds`.
    """
    start = time.perf_counter()
    can_merge = model.recipe.additive and not model.recipe.half_life
    dealt = folds.deal(to_learn)
    models = _by_merging(model, dealt) if can_merge else _by_training(model, dealt, folds.count)
    folds.check()
    labels = sorted({label for other_folds in models for label in other_folds.labels})
    # A class may be missing from some folds, but all the scores must have the same columns.
    for other_folds in models:
        other_folds.change(lambda state: state.reindexed(replace(state.schema, labels=labels)))
    overall, cards = Scorecard(top_k), [Scorecard(1, room=0) for _ in models]
    for fold, table, truth in _split_by_fold(folds.deal(to_test)):
        scores = models[fold].predict(table).logs
        classes = indices_in(labels, truth.values)[truth.codes]
        overall.add(scores, classes, labels)
        cards[fold].add(scores, classes, labels)
    return overall.result(time.perf_counter() - start), [card.result(0).error for card in cards]


def fold_numbers(first: int, rows: int, folds: int) -> Ints:
    """Return the fold of each of `rows` consecutive rows, starting at row number `first`.

    Each run of `folds` rows has one row of every fold, and begins at a pseudo-random fold. So the
    classes are spread evenly both in a file that is sorted by class, and where they take turns.
    """
    places = np.arange(first, first + rows)
    return (places + (mix(places // folds) % np.uint64(folds)).astype(np.int64)) % folds


def _split_by_fold(batches: Iterable[Dealt]) -> Iterator[tuple[int, Table, Coded]]:
    """Yield a fold's number and its share of the rows, for each fold in each block of rows."""
    for table, labels, numbers in (block for batch in batches for block in in_blocks(*batch)):
        for fold in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == fold)
            yield fold, table[rows], labels[rows]


def _by_merging(model: Model, batches: Iterable[Dealt]) -> list[Model]:
    """Return, for each fold, a model of all the other folds.

    Each is the merge of the folds before and the folds after. Subtracting the fold from the total
    would be simpler, but could lose digits.
    """
    parts: dict[int, Model] = {}
    for fold, table, labels in _split_by_fold(batches):
        if fold not in parts:
            parts[fold] = model.empty_like()
        parts[fold].learn(table, labels)
    merge = Model.merge
    own = [parts[fold] for fold in sorted(parts)]
    after = list(accumulate(reversed(own[1:]), merge, initial=model.empty_like()))
    return [merge(before, after.pop()) for before in accumulate(own[:-1], merge, initial=model)]


def _by_training(model: Model, batches: Iterable[Dealt], folds: int) -> list[Model]:
    """Return, for each fold, a model trained on all the other folds.

    This is for models that cannot merge.
    """
    models = [model.empty_like() for _ in range(folds)]
    for table, labels, numbers in batches:
        for fold, other_folds in enumerate(models):
            if len(rows := np.flatnonzero(numbers != fold)):
                other_folds.learn(table[rows], labels[rows])
    return models
