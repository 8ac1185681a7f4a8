"""K-fold cross-validation that learns each row once: the model of the other folds is their sum."""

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
    """The figures over all rows, and each fold's error. The two iterables give the same rows."""
    start = time.perf_counter()
    learn = _by_sums if model.recipe.additive and not model.recipe.half_life else _one_by_one
    models, rows = learn(model, to_learn, folds)
    if rows < folds:
        raise DataError(f"{folds} folds need at least {folds} rows, but there are {rows}")
    labels = sorted({label for other_folds in models for label in other_folds.labels})
    for other_folds in models:
        other_folds.change(lambda state: state.reindexed(replace(state.schema, labels=labels)))
    overall, cards = Scorecard(top_k), [Scorecard(1, room=0) for _ in models]
    for fold, table, truth in _dealt(to_test, folds):
        scores = models[fold].predict(table).logs
        classes = indices_in(labels, truth.values)[truth.codes]
        overall.add(scores, classes, labels)
        cards[fold].add(scores, classes, labels)
    return overall.result(time.perf_counter() - start), [card.result(0).error for card in cards]


def fold_numbers(first: int, rows: int, folds: int) -> Ints:
    """The fold of each row. Every run of `folds` rows has one of each, from a random start, so
    the folds are even in a file that is sorted by class, and in one whose classes take turns.
    """
    places = np.arange(first, first + rows)
    return (places + (mix(places // folds) % np.uint64(folds)).astype(np.int64)) % folds


def _dealt(batches: Iterable[Labelled], folds: int) -> Iterator[tuple[int, Table, Coded]]:
    seen = 0
    for table, labels in (block for batch in batches for block in in_blocks(*batch)):
        numbers = fold_numbers(seen, len(table), folds)
        seen += len(table)
        for fold in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == fold)
            yield fold, table[rows], labels[rows]


def _by_sums(model: Model, batches: Iterable[Labelled], folds: int) -> tuple[list[Model], int]:
    """The folds before plus the folds after. Unlike total minus fold, that loses no digits."""
    parts: dict[int, Model] = {}
    for fold, table, labels in _dealt(batches, folds):
        if fold not in parts:
            parts[fold] = model.blank()
        parts[fold].learn(table, labels)
    merge = Model.merge
    own = [parts[fold] for fold in sorted(parts)]
    after = list(accumulate(reversed(own[1:]), merge, initial=model.blank()))
    others = [merge(before, after.pop()) for before in accumulate(own[:-1], merge, initial=model)]
    return others, round(sum(part.rows for part in own))


def _one_by_one(model: Model, batches: Iterable[Labelled], folds: int) -> tuple[list[Model], int]:
    """A model that is no sum has to learn each row once for every other fold."""
    models, seen = [model.blank() for _ in range(folds)], 0
    for table, labels in batches:
        numbers = fold_numbers(seen, len(table), folds)
        seen += len(table)
        for fold, other_folds in enumerate(models):
            rows = np.flatnonzero(numbers != fold)
            other_folds.learn(table[rows], labels[rows])
    return models, seen
