"""Detecting that a file's rows are not in random order, which misleads a test-then-train error.

Each sign must be far beyond chance, and large enough to matter, so that a shuffled file shows none.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints, pick
from ovig.evaluation.measuring.metrics import stretches
from ovig.evaluation.measuring.prequential import Labelled
from ovig.tables.alignment import name_indices
from ovig.tables.labels import Label
from ovig.tables.table import Table

# A rise in the error must reach both this many standard errors and this size. The first is high
# because mistakes are not independent: OVIG's lagging predictor has reached 6 on shuffled rows.
_DEVIATIONS, _LEAST_RISE = 8.0, 0.05
# Labels must repeat this much more often than chance, in rows and as a share of expected changes.
_LEAST_REPEATS, _LEAST_SHARE_OF_CHANGES = 10, 0.1
_SAMPLE_ROWS, _SAMPLE_COLUMNS, _STRETCHES = 4096, 32, 8
# Chi-square with 7 degrees of freedom passes 70 about once in 10¹² tries.
_LEAST_CHI_SQUARE, _LEAST_SHARE_OF_VARIANCE = 70.0, 0.05


class Sign(NamedTuple):
    """A sign that the rows are not in random order."""

    kind: Literal["sorted", "drifting"]
    evidence: str
    """A phrase that says what was seen."""


class OrderWatch:
    """Watches labelled rows go by, in bounded memory, for signs that their order is not random.

    It counts repeated labels, and keeps an evenly spaced sample of the first few number columns.
    """

    def __init__(self) -> None:
        self._class_numbers: dict[Label, int] = {}
        self._class_rows = np.zeros(0, np.int64)
        self._rows = self._repeats = 0
        """`_repeats` counts the rows that have the same label as the row before."""
        self._last_class = -1
        self._names: Sequence[str] = ()
        self._stride = 1
        self._sample = np.zeros((0, 1))
        """One row in every `_stride`: its class number, then its values in the columns `_names`."""

    def watch(self, batches: Iterable[Labelled]) -> Iterator[Labelled]:
        """Yield the batches unchanged, taking note of each. Every row must have a label."""
        for table, labels in batches:
            known = self._class_numbers
            classes = np.array([known.setdefault(label, len(known)) for label in labels.values])
            if len(table):
                self._add(table, classes[labels.codes])
            yield table, labels

    def _add(self, table: Table, classes: Ints) -> None:
        """Update the class totals, the count of repeated labels, and the sample of the numbers.

        A label is repeated if the row before had it too. The sample stays evenly spaced.
        """
        totals = np.bincount(classes, minlength=len(self._class_numbers))
        totals[: len(self._class_rows)] += self._class_rows
        self._repeats += int(np.count_nonzero(np.diff(classes, prepend=self._last_class) == 0))
        self._class_rows, self._last_class = totals, classes[-1]
        first, self._rows = self._rows, self._rows + len(classes)
        if not isinstance(table.numbers, np.ndarray):
            return  # Sparse tables are not sampled.
        if not first:
            self._names = table.columns.numbers[:_SAMPLE_COLUMNS]
            self._sample = np.zeros((0, 1 + len(self._names)))
        # Halving the sample whenever it would overflow keeps it evenly spaced.
        while self._rows > self._stride * _SAMPLE_ROWS:
            self._sample, self._stride = self._sample[::2], 2 * self._stride
        rows = slice(-first % self._stride, None, self._stride)
        source = name_indices(table.columns.numbers, self._names)
        values = pick(table.numbers[rows], source, 1, fill=np.nan)
        self._sample = np.vstack([self._sample, np.column_stack([classes[rows], values])])

    def sign(self, curve: Floats) -> Sign | None:
        """Return the clearest sign, if there is one, given the `Evaluation.curve` of these rows."""
        if self._labels_come_in_runs():
            # Two runs for each class allows for a training and a test part that are each sorted.
            runs = self._rows - self._repeats
            if runs <= 2 * np.count_nonzero(self._class_rows):
                return Sign("sorted", f"the labels form only {runs:,} runs")
            return Sign("drifting", "the labels come in runs")
        if any(_error_rises(curve, parts) for parts in (4, 8, 16)):
            return Sign("drifting", "the error rises along the way")
        classes = self._sample[:, 0].astype(np.int64)
        for name, values in zip(self._names, self._sample[:, 1:].T, strict=True):
            present = ~np.isnan(values)
            if _values_shift(values[present], classes[present]):
                return Sign("drifting", f"the values of {name!r} shift along the way")
        return None

    def _labels_come_in_runs(self) -> bool:
        """Return whether labels repeat far more than by chance (the Wald-Wolfowitz runs test)."""
        rows, shares = self._rows, self._class_rows / self._rows
        # These are the chances that two, and that three, random rows have the same label.
        pair, triple = float(shares @ shares), float((shares**3).sum())
        deviation = math.sqrt(rows * max(pair + pair**2 - 2 * triple, 0))
        excess, changes = self._repeats - (rows * pair - 1), rows * (1 - pair)
        # A short file that is sorted cannot reach as many deviations as the other tests ask.
        return excess > max(5 * deviation, _LEAST_REPEATS, _LEAST_SHARE_OF_CHANGES * changes)


def _error_rises(curve: Floats, parts: int) -> bool:
    """Return whether, of `parts` stretches, one has a clearly higher error than an earlier one.

    In random order, learning more rows should only lower the error.
    """
    rows, mistakes = stretches(curve, parts)
    rise = (mistakes / rows)[:, None] - mistakes / rows
    pooled = np.clip((mistakes[:, None] + mistakes) / (rows[:, None] + rows), 0, 1)
    deviation = np.sqrt(pooled * (1 - pooled) * (1 / rows[:, None] + 1 / rows))
    return bool(np.tril(rise > np.maximum(_DEVIATIONS * deviation, _LEAST_RISE)).any())


def _values_shift(values: Floats, classes: Ints) -> bool:
    """Return whether a column's values differ between consecutive stretches of rows.

    This is the Kruskal-Wallis test, on ranks from which each class's mean rank is subtracted.
    """
    steps = np.diff(values)
    if len(values) < _LEAST_CHI_SQUARE or (steps >= 0).all() or (steps <= 0).all():
        return False  # A row number or a timestamp rises in any file, so it is no sign.
    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - ties / 2)[places]
    ranks -= (np.bincount(classes, ranks) / np.maximum(np.bincount(classes), 1))[classes]
    between = sum(part.sum() ** 2 / len(part) for part in np.array_split(ranks, _STRETCHES))
    share = between / max(float(ranks @ ranks), 1)
    return bool(share > max(_LEAST_SHARE_OF_VARIANCE, _LEAST_CHI_SQUARE / len(ranks)))
