"""What rows must satisfy before a learner sees them. Nothing here changes anything."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ovig import limits
from ovig.arrays import Floats
from ovig.errors import DataError, DataWarning
from ovig.kernels.scores import all_within
from ovig.learners.base import Learner
from ovig.limits import LARGEST_VALUE, WEIGHT_RANGE
from ovig.model.alignment import absent, listing
from ovig.tables.columns import Columns
from ovig.tables.table import GAP, Coded, Table

_TRY_MIXED = "the models lossless and gaussian take"


def check_numbers(table: Table, model: str, *, gaps: bool) -> None:
    """Refuse infinity, a value too large to square, and a gap unless `gaps`."""
    numbers = table.numbers
    dense = isinstance(numbers, np.ndarray)
    values = numbers.reshape(-1) if dense else numbers.data
    if all_within(values, LARGEST_VALUE, gaps):
        return
    cell = int(np.argmax((np.abs(values) > LARGEST_VALUE) | (np.isnan(values) & (not gaps))))
    if dense:
        row, column = divmod(cell, numbers.shape[1])
    else:
        row, column = int(np.searchsorted(numbers.indptr, cell, "right")) - 1, numbers.indices[cell]
    place = f"{table.place(row)}, column {table.columns.numbers[int(column)]!r}"
    if np.isnan(values[cell]):
        raise DataError(f"{place}: {model} cannot take a gap (NaN); {_TRY_MIXED} gaps")
    raise DataError(f"{place}: {values[cell]:g} is too large; numbers may reach ±{LARGEST_VALUE:g}")


def check_only_numbers(table: Table, model: str) -> None:
    """Refuse a string column, at its first string."""
    for name, column in zip(table.columns.strings, table.strings, strict=True):
        for row in np.flatnonzero(column.codes != GAP)[:1]:
            raise DataError(
                f"{table.place(row)}, column {name!r}: {model} takes only numbers, not "
                f"{column.values[column.codes[row]]!r}; {_TRY_MIXED} categories"
            )


def check_same_columns(known: Columns, given: Columns, model: str, *, learning: bool) -> None:
    """A model without gaps needs all its columns, and learns no others, unless absent means 0."""
    if given.sparse or not known.numbers:
        return
    if lacking := absent(known.numbers, given.numbers):
        raise DataError(
            f"{model} needs every column that it has learned; absent: {listing(lacking)}"
        )
    if learning and not known.sparse and (extra := absent(given.numbers, known.numbers)):
        raise DataError(f"{model} cannot take new columns: {listing(extra)}; {_TRY_MIXED} them")


def check_text(table: Table, columns: Columns, settings: Mapping[str, Any], *, first: bool) -> None:
    """Text must be strings. A stream may lack it for a while, so its absence is only a warning."""
    named = settings["text"] or []
    for name in named:
        if name not in columns.strings and name in columns.numbers:
            raise DataError(f"column {name!r} is named as text, but holds numbers")
    if not first or len(table) < 2:
        return
    if lacking := absent(named, table.names):
        message = f"text names {listing(lacking)}, but the columns are {listing(table.names)}"
        warnings.warn(message, DataWarning, stacklevel=2)
    elif not (named or columns.strings):
        warnings.warn("there is no text column for the encoder to read", DataWarning, stacklevel=2)


def check_labels(table: Table, labels: Coded) -> None:
    """Every row needs a label."""
    if len(labels.codes) != len(table):
        raise DataError(
            f"inconsistent numbers of samples: {len(table)} rows, but {len(labels.codes)} labels"
        )
    if len(table) and labels.codes.min() == GAP:
        row = int(np.argmin(labels.codes))
        raise DataError(f"{table.place(row)}: the label is missing (NaN, None or empty)")


def checked_weights(table: Table, weights: Any) -> Floats:
    """One weight for each row; a single number stands for all."""
    try:
        given = np.array(weights, dtype=np.float64)
    except (TypeError, ValueError):
        raise DataError("the row weights must be numbers") from None
    if given.ndim == 0:
        given = np.full(len(table), given)
    if given.shape != (len(table),):
        raise DataError(f"there are {len(table)} rows, but the weights have shape {given.shape}")
    least, most = WEIGHT_RANGE
    for row in np.flatnonzero(~((given >= 0) & (given <= most)))[:1]:
        raise DataError(
            f"{table.place(row)}: a weight must be from 0 to {most:g}, not {given[row]}"
        )
    given[given < least] = 0
    return given


def check_size(learner: Learner, model: str, classes: int, columns: Columns) -> None:
    """Refuse a model past the limits, before any of it is allocated."""
    if classes > limits.MAX_CLASSES:
        raise DataError(
            f"{classes:,} classes are more than the limit of {limits.MAX_CLASSES:,}: is the target "
            "an identifier or a measurement? Name the right one, or group its values"
        )
    width = len(columns.numbers) + len(columns.strings)
    if width > limits.MAX_COLUMNS:
        raise DataError(
            f"{width:,} columns are more than the limit of {limits.MAX_COLUMNS:,}: "
            "hash them to fewer"
        )
    needed = learner.bytes_needed(classes, columns)
    if needed > limits.MAX_MODEL_BYTES:
        raise DataError(
            f"{model} would need {needed / 1e9:,.1f} GB for {classes:,} classes of {width:,} "
            f"columns, over the limit of {limits.MAX_MODEL_BYTES / 1e9:.1f} GB: use fewer columns "
            "or classes, or a model for wide rows (lossless, gaussian, rpvi)"
        )
