"""Finding ID columns, which name the rows rather than describe them, from a model's sums."""

import re
import warnings
from collections.abc import Iterator

import numpy as np

from ovig.errors import DataWarning, Option
from ovig.evaluation.columns.summary import Summary
from ovig.model.model import Model
from ovig.sums.categories import BUCKETS
from ovig.wording import listed

_LEAST_ROWS = 50
# An ID column may have this many pairs of equal cells for each row.
_MOST_REPEATS = 0.05
# A name that ends in "id" counts, unless it may be an amount that was paid or bid.
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(index|key|no|nr|number)$|(?<!pa)(?<!b)id$|^id[\W_])|[a-z](Id|ID|Number)$"
)


def warn_of_identifiers(model: Model) -> None:
    """Give a `DataWarning` that names the columns which look like IDs, if there are any."""
    if names := find_identifiers(model):
        looks = "looks like an ID" if len(names) == 1 else "look like IDs"
        remedies = [Option("ignore", None, "to leave a column out")]
        # To a model that counts no words, sentences look like IDs too.
        if {*names} & {*model.schema.columns.strings} and not Summary(model.state).counts_words:
            remedies.append(Option("model", "lossless", "for free text"))
        cause = f"{listed(names)} {looks}, which says nothing of new rows"
        warnings.warn(DataWarning(cause, *remedies), stacklevel=2)


def find_identifiers(model: Model) -> list[str]:
    """Return the names of the columns that look like IDs, in the model's order of columns."""
    summary = Summary(model.state)
    # A number column with a recorded type, such as a date, is evenly spaced for other reasons.
    found = {*_number_identifiers(summary)}.difference(model.schema.conventions.types)
    found.update(_string_identifiers(summary))
    return [name for name in model.order if name in found] if found else []


def _string_identifiers(summary: Summary) -> Iterator[str]:
    """Yield the string columns whose cells are nearly all distinct, but are not free text."""
    for name, cells in summary.categories.items():
        rows = cells.by_bucket()[1] / summary.unit
        total = float(rows.sum())
        # This counts the pairs of rows in one bucket, less those expected from hash collisions.
        repeats = rows @ (rows - 1) - total * (total - 1) / BUCKETS
        if total >= _LEAST_ROWS and repeats < _MOST_REPEATS * total and name not in summary.texts:
            yield name


def _number_identifiers(summary: Summary) -> Iterator[str]:
    """Yield the columns of whole, widely spread numbers that are evenly spaced or named as IDs."""
    if summary.numbers is None or summary.columns.sparse:
        return
    moments = summary.numbers.overall
    rows = moments.present / summary.unit
    # If the values are evenly spaced, this is the step from one to the next.
    steps = np.sqrt(12 * moments.variance) / np.maximum(rows, 1)
    # Whole values have a whole sum, which other values seldom do.
    sums = moments.mean * rows
    whole = np.abs(sums - sums.round()) <= 1e-4 + 1e-13 * np.abs(sums)
    # A uniform distribution has kurtosis 1.8 and no skew. Row numbers may have some missing, but
    # larger steps must be more exactly even than a random sample could be.
    unevenness = np.maximum(np.abs(moments.kurtosis - 1.8), np.abs(moments.skewness))
    even = unevenness < np.where(steps < 1.5, 0.1, 3 / np.maximum(rows, 1) ** 2)
    for j in np.flatnonzero((rows >= _LEAST_ROWS) & whole & (steps > 0.95)).tolist():
        name = summary.columns.numbers[j]
        if even[j] or _ID_NAME.search(name):
            yield name
