"""Columns that name the rows rather than describe them, as the sums show them."""

import re
import warnings

import numpy as np

from ovig.errors import DataWarning
from ovig.evaluation.columns.summary import Summary, totals
from ovig.model.model import Model
from ovig.sums.categories import BUCKETS
from ovig.wording import listed

_LEAST_ROWS, _MOST_REPEATS = 50, 0.05
# A name that ends in "id" counts, unless it may be a sum that was paid or bid.
_ID = re.compile(
    r"(?i:(^|[\W_])(index|key|no|nr|number)$|(?<!pa)(?<!b)id$|^id[\W_])|[a-z](Id|ID|Number)$"
)


def identifiers(model: Model) -> list[str]:
    """Strings that are all distinct, and whole numbers that count the rows or are named as IDs."""
    state = model.state
    summary, found = Summary(state), set()
    for name, cells in summary.categories.items():
        rows = totals(cells)[1] / summary.unit
        total = float(rows.sum())
        # Pairs of rows in one bucket, beyond those that hashing alone brings together.
        repeats = rows @ (rows - 1) - total * (total - 1) / BUCKETS
        if total >= _LEAST_ROWS and repeats < _MOST_REPEATS * total and name not in summary.texts:
            found.add(name)
    if summary.numbers and not summary.columns.sparse:
        shape = summary.numbers.overall
        rows, types = shape.present / summary.unit, state.schema.conventions.types
        # The range of evenly spread values, for each row; and their sum, whole if they are.
        steps, sums = np.sqrt(12 * shape.variance) / np.maximum(rows, 1), shape.mean * rows
        whole = np.abs(sums - sums.round()) <= 1e-4 + 1e-13 * np.abs(sums)
        # Row numbers may have some missing. Larger steps must be exactly even, as no sample's are.
        uneven = np.maximum(np.abs(shape.kurtosis - 1.8), np.abs(shape.skewness))
        even = np.where(steps < 1.5, uneven < 0.1, uneven < 3 / np.maximum(rows, 1) ** 2)
        for j in np.flatnonzero((rows >= _LEAST_ROWS) & whole & (steps > 0.95)).tolist():
            name = summary.columns.numbers[j]
            if name not in types and (even[j] or _ID.search(name)):
                found.add(name)
    return [name for name in model.order if name in found] if found else []


def warn_of_identifiers(model: Model) -> None:
    """Name them, and say how to do without."""
    if names := identifiers(model):
        looks = "looks like an ID" if len(names) == 1 else "look like IDs"
        message = (
            f"{listed(names)} {looks}, which says nothing of new rows: leave out with --ignore"
        )
        # To a model that counts no words, sentences look the same.
        if {*names} & {*model.schema.columns.strings} and not Summary(model.state).counts_words:
            message += "; for free text, use --model lossless"
        warnings.warn(message, DataWarning, stacklevel=2)
