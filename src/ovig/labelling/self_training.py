"""Classes for a pool's rows, guessed by the labelled model and mended by the pool's own shape.

Plain self-training mostly repeats the model's mistakes. So each guess is averaged with those of
the row's neighbours, and a class that has taken too many rows gives some back. The constants were
chosen on the sets that benchmarks/few_labels.py marks as tuned.
"""

from collections.abc import Iterable

import numpy as np

from ovig.arrays import Floats
from ovig.errors import DataError, SettingError
from ovig.labelling.shortlist import Shortlist, conformed, row_keys
from ovig.labelling.similarity import Points
from ovig.model.admission import conform
from ovig.model.guesses import Guesses
from ovig.model.model import Model
from ovig.model.state import State
from ovig.reading.batch import Batch
from ovig.tables.table import Rows, Table

# Guesses count for so little that more rows than these would add nothing.
_ROWS_A_CLASS, _FEWEST_ROWS, _MOST_ROWS, _MOST_SCORES = 250, 4096, 16384, 2**23
_NEIGHBOURS, _STEPS = 10, 5
# Scores are tempered until half the rows have a margin below this, in log odds.
_MARGIN = 4.0
# A sure guess counts as this much of a row, and none as less than integer histograms can hold.
_WEIGHT, _LEAST_WEIGHT = 0.3, 1e-5
# For each class and column, the guesses count as at most this many rows. In a narrow table it is
# less: a few labels already place its classes, and guesses add little but the model's own bias.
_ROWS_A_COLUMN, _ENOUGH_COLUMNS = 0.1, 40


def learn_unlabelled(model: Model, pool: Iterable[Batch]) -> int:
    """Put guesses for a sample of these rows in place of any earlier ones, and give its size."""
    recipe = model.recipe
    if recipe.half_life is not None or not recipe.additive:
        raise SettingError(
            f"this {recipe.name} model depends on the order of its rows, so it cannot keep "
            "unlabelled ones apart; use lossless or gaussian, without a half-life"
        )
    if not model.has_rows:
        raise DataError("unlabelled rows need a model that has learned some labelled ones")
    classes = len(model.labels)
    wanted = max(_ROWS_A_CLASS * classes, _FEWEST_ROWS)
    sample = Shortlist(min(wanted, _MOST_ROWS, _MOST_SCORES // classes))
    for batch in conformed(model, pool):
        sample.offer(batch, row_keys(batch.table))
    if sample.batch is None:
        raise DataError("there is no unlabelled row to learn")
    with model.lock:
        labelled = model.state.guessing(None)
        # Another thread may have taught the model a column since.
        table = conform(recipe, labelled.schema, sample.batch.table)
        guessed = _guessed(labelled, [*recipe.tables(table)])
        guesses = Guesses(guessed.memory, guessed.counts, len(table), float(labelled.counts.sum()))
        model.change(lambda state: state.guessing(guesses))
    return guesses.rows


def drop_unlabelled(model: Model) -> None:
    """Go back to the model of the labelled rows."""
    model.change(lambda state: state.guessing(None))


def _guessed(labelled: State, tables: list[Table]) -> State:
    predictor, seen = labelled.solved().predictor, np.flatnonzero(labelled.counts)
    assert predictor is not None
    chances = _tempered(np.concatenate([predictor.scores(table) for table in tables])[:, seen])
    shares, (rows, classes) = labelled.counts[seen] / labelled.counts.sum(), chances.shape
    # A wide spread of the ratios is no error of the model's: the pool has other class shares.
    pull = np.clip(1.5 - np.log(chances.mean(axis=0) / shares).std() / 0.6, 0, 0.9)

    points = Points.of(tables)
    average = points.neighbours(int(np.clip(rows / classes / 4, 1, _NEIGHBOURS)))
    for _ in range(_STEPS):
        chances = average @ chances
    chances = _towards(chances, shares, pull)

    chosen, weights = chances.argmax(axis=1), _WEIGHT * chances.max(axis=1)
    width = max(points.width, 1)
    most = _ROWS_A_COLUMN * width * min(1, width / _ENOUGH_COLUMNS) ** 4 * classes * shares
    weights *= np.minimum(1, most[chosen] / np.bincount(chosen, weights)[chosen])
    weights = np.maximum(weights, _LEAST_WEIGHT)
    cuts = np.cumsum([len(table) for table in tables])[:-1]
    blocks = map(Rows, tables, np.split(seen[chosen], cuts), np.split(weights, cuts))
    return State.empty(labelled.recipe, labelled.schema).learned(blocks)


def _tempered(scores: Floats) -> Floats:
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -1e6)
    margin = -np.median(np.partition(scores, -2)[:, -2]) if scores.shape[1] > 1 else 0
    return _normalised(np.exp(scores / max(1, margin / _MARGIN)) + 1e-12)


def _towards(chances: Floats, shares: Floats, pull: float) -> Floats:
    """Sinkhorn's scaling: with a pull of 1 the classes end with these shares of the rows."""
    factors = np.ones(len(shares))
    for _ in range(20):
        taken = (1 / (chances @ factors)) @ chances / len(chances)
        factors = np.clip((shares / taken) ** pull, 0.02, 50)
    return _normalised(chances * factors)


def _normalised(chances: Floats) -> Floats:
    shares: Floats = chances / chances.sum(axis=1, keepdims=True)
    return shares
