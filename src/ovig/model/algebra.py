"""Adding and subtracting models. Each function gives a new model and changes none."""

import copy
from typing import Any

import numpy as np

from ovig.errors import DataError, PrecisionError, SettingError
from ovig.learners.base import Additive
from ovig.model import alignment, checks
from ovig.model.labels import like
from ovig.model.model import Model
from ovig.model.settings import differences
from ovig.model.sources import check_sources, joined_sources
from ovig.statistics.weights import remaining
from ovig.tables.columns import Columns
from ovig.tables.table import Coded, Table


def merge(model: Model, other: Model) -> Model:
    """The model of the rows of both."""
    total, addend = _lined_up(model, other)
    additive(total).add(additive(addend))
    total.counts = total.counts + addend.counts
    total.order = alignment.joined(model.order, other.order)
    total.source = joined_sources(model.source, other.source)
    return total


def subtract(model: Model, other: Model) -> Model:
    """The model of the rows of `model` that are not in `other`."""
    rest, taken = _lined_up(model, other)
    for k in np.flatnonzero(taken.counts > rest.counts * (1 + 1e-9)):
        raise DataError(
            f"these rows were never all learned: {taken.counts[k]:g} of them have the class "
            f"{rest.labels[k]!r}, of which the model has {rest.counts[k]:g}"
        )
    unknown = alignment.absent(rest.columns.names, model.columns.names)
    if unknown and not rest.columns.sparse:
        raise DataError(f"these rows were never learned: the model has no column {unknown[0]!r}")
    try:
        additive(rest).subtract(additive(taken))
    except PrecisionError as error:
        raise _named_column(error, rest) from None
    rest.counts = remaining(rest.counts, taken.counts)
    return _without_traces(rest, taken)


def unlearn(model: Model, table: Table, labels: Coded, weights: Any = None) -> Model:
    """The model as if these rows had never come."""
    taken = twin(model)
    taken.learn(table, labels, weights)
    return subtract(model, taken)


def twin(model: Model) -> Model:
    """A model with no rows that reads rows as `model` does, to gather what it is to lose."""
    additive(model)
    empty = model.blank()
    empty.arrange(list(model.labels), model.columns)
    empty.order, empty.source = model.order, model.source
    return empty


def additive(model: Model) -> Additive:
    """The model's learner, if it is a sum over rows."""
    if model.settings.get("half_life") is not None:
        raise SettingError(
            f"with a half_life, a row's weight depends on how many rows came after it, so this "
            f"{model.name} model cannot be split, merged or unlearned; learn it without one"
        )
    if not isinstance(model.learner, Additive):
        raise SettingError(
            f"this {model.name} model depends on the order of its rows, so it is not a sum that "
            "can be split, merged or unlearned; use lossless, gaussian, ovig, rpvi, onbg or nb"
        )
    return model.learner


def _lined_up(model: Model, other: Model) -> tuple[Model, Model]:
    """A copy of `model`, and `other` or its copy, with the same classes and columns."""
    if model.name != other.name:
        raise DataError(f"the models differ: one is {model.name} and the other {other.name}")
    additive(model)
    encoder = model.encoder and other.encoder and model.encoder.shared_with(other.encoder)
    renamed = {"encoder": model.settings["encoder"]} if encoder else {}
    if difference := differences(model.settings, other.settings | renamed):
        raise DataError(f"the models' settings differ: {difference}")
    check_sources(model.source, model.columns, other.source, other.columns)
    if not model.learner.mixed and other.columns.numbers:
        checks.check_same_columns(model.columns, other.columns, model.name, learning=True)
    columns = alignment.union(model.columns, other.columns)
    theirs = like(model.labels, other.labels)
    labels = sorted({*model.labels, *theirs})
    first = copy.deepcopy(model)
    if encoder:
        first.use_encoder(encoder)
    first.arrange(labels, columns)
    if other.labels == labels and other.columns == columns:
        return first, other
    second = copy.deepcopy(other)
    if encoder:
        second.use_encoder(encoder)
    second.labels = theirs
    sparse = other.columns.sparse if other.counts.any() else columns.sparse
    second.arrange(labels, Columns(columns.numbers, columns.strings, sparse))
    return first, second


def _named_column(error: PrecisionError, model: Model) -> PrecisionError:
    """Only a learner knows whether its statistics' columns are the table's own."""
    if isinstance(error.column, int) and additive(model).keeps_columns():
        return PrecisionError(model.columns.numbers[error.column])
    return error


def _without_traces(rest: Model, taken: Model) -> Model:
    """Drop the classes and columns whose last rows have gone."""
    if not rest.counts.any():
        return rest.blank()
    emptied = (rest.counts == 0) & (taken.counts > 0)
    labels = [label for label, gone in zip(rest.labels, emptied, strict=True) if not gone]
    columns = rest.columns
    if unused := set(additive(rest).empty_columns()):
        numbers, strings, rest.order = (
            tuple(name for name in names if name not in unused)
            for names in (columns.numbers, columns.strings, rest.order)
        )
        columns = Columns(numbers, strings, columns.sparse)
    rest.arrange(labels, columns)
    return rest
