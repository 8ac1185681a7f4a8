"""K-fold cross-validation. A model that is a sum learns each row only once, and merges folds."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np

from ovig.arrays import Ints
from ovig.errors import DataError
from ovig.evaluation.measuring.metrics import Evaluation, Scorecard
from ovig.evaluation.measuring.prequential import Labelled, in_blocks
from ovig.hashing import mix
from ovig.model.model import Model
from ovig.tables.labels import indices_in
from ovig.tables.table import Coded, Table


def cross_validate(
    model: Model,
    to_learn: Iterable[Labelled],
    to_test: Iterable[Labelled],
    folds: int,
    *,
    top_k: int = 5,
) -> tuple[Evaluation, list[float]]:
    """Return the figures over all the held-out rows, and the error in each fold.

    `model` gives the settings, and must be empty. `to_learn` and `to_test` must give the same rows
    in the same order. They are separate so that a file can be read twice rather than held.

    `top_k` is the largest k for the top-k errors. Raises `DataError` if there are fewer rows than
    `folds`.
    """
    start = time.perf_counter()
    can_merge = model.recipe.additive and not model.recipe.half_life
    models, rows = (_by_merging if can_merge else _by_training)(model, to_learn, folds)
    if rows < folds:
        raise DataError(f"{folds} folds need at least {folds} rows, but there are {rows}")
    labels = sorted({label for other_folds in models for label in other_folds.labels})
    # A class may be missing from some folds, but all the scores must have the same columns.
    for other_folds in models:
        other_folds.change(lambda state: state.reindexed(replace(state.schema, labels=labels)))
    overall, cards = Scorecard(top_k), [Scorecard(1, room=0) for _ in models]
    for fold, table, truth in _split_by_fold(to_test, folds):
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


def _split_by_fold(batches: Iterable[Labelled], folds: int) -> Iterator[tuple[int, Table, Coded]]:
    """Yield a fold's number and its share of the rows, for each fold in each block of rows."""
    seen = 0
    for table, labels in (block for batch in batches for block in in_blocks(*batch)):
        numbers = fold_numbers(seen, len(table), folds)
        seen += len(table)
        for fold in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == fold)
            yield fold, table[rows], labels[rows]


def _by_merging(model: Model, batches: Iterable[Labelled], folds: int) -> tuple[list[Model], int]:
    """Return, for each fold, a model of all the other folds, and also the number of rows.

    Each is the merge of the folds before and the folds after. Subtracting the fold from the total
    would be simpler, but could lose digits.
    """
    parts: dict[int, Model] = {}
    for fold, table, labels in _split_by_fold(batches, folds):
        if fold not in parts:
            parts[fold] = model.empty_like()
        parts[fold].learn(table, labels)
    merge = Model.merge
    own = [parts[fold] for fold in sorted(parts)]
    after = list(accumulate(reversed(own[1:]), merge, initial=model.empty_like()))
    others = [merge(before, after.pop()) for before in accumulate(own[:-1], merge, initial=model)]
    return others, round(sum(part.rows for part in own))


def _by_training(model: Model, batches: Iterable[Labelled], folds: int) -> tuple[list[Model], int]:
    """Return, for each fold, a model trained on all the other folds, and also the number of rows.

    This is for models that cannot merge.
    """
    models, seen = [model.empty_like() for _ in range(folds)], 0
    for table, labels in batches:
        numbers = fold_numbers(seen, len(table), folds)
        seen += len(table)
        for fold, other_folds in enumerate(models):
            rows = np.flatnonzero(numbers != fold)
            other_folds.learn(table[rows], labels[rows])
    return models, seen
