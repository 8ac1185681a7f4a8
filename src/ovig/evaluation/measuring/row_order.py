"""Signs that rows are not in random order. Each must be far beyond chance, and large enough to
matter, so that a shuffled file shows none.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints, pick
from ovig.evaluation.measuring.metrics import stretches
from ovig.evaluation.measuring.prequential import Labelled
from ovig.tables.alignment import name_indices
from ovig.tables.labels import Label
from ovig.tables.table import Table

# Mistakes are not independent: on shuffled rows, OVIG's stale predictor has reached 6.
_DEVIATIONS = 8.0
_LEAST_REPEATS, _LEAST_SHARE_OF_CHANGES = 10, 0.1
_LEAST_RISE = 0.05
_SAMPLE_ROWS, _SAMPLE_COLUMNS, _STRETCHES = 4096, 32, 8
# Chi-square with 7 degrees of freedom passes 70 about once in 10¹² tries.
_LEAST_CHI_SQUARE, _LEAST_SHARE_OF_VARIANCE = 70.0, 0.05


class Sign(NamedTuple):
    kind: str
    """Either "sorted" or "drifting"."""
    evidence: str


class OrderWatch:
    """Follows the labels, and keeps an evenly spaced sample of the first number columns."""

    def __init__(self) -> None:
        self._numbers: dict[Label, int] = {}
        self._totals = np.zeros(0, np.int64)
        self._rows = self._repeats = 0
        self._last = -1
        self._names: Sequence[str] = ()
        self._stride = 1
        self._sample = np.zeros((0, 1))
        """Each sampled row's class number, then its values."""

    def watch(self, batches: Iterable[Labelled]) -> Iterator[Labelled]:
        """Pass the batches on. Every row has a label."""
        for table, labels in batches:
            known = self._numbers
            classes = np.array([known.setdefault(v, len(known)) for v in labels.values])
            if len(table):
                self._add(table, classes[labels.codes])
            yield table, labels

    def _add(self, table: Table, classes: Ints) -> None:
        totals = np.bincount(classes, minlength=len(self._numbers))
        totals[: len(self._totals)] += self._totals
        self._repeats += int(np.count_nonzero(np.diff(classes, prepend=self._last) == 0))
        self._totals, self._last = totals, classes[-1]
        first, self._rows = self._rows, self._rows + len(classes)
        if not isinstance(table.numbers, np.ndarray):
            return
        if not first:
            self._names = table.columns.numbers[:_SAMPLE_COLUMNS]
            self._sample = np.zeros((0, 1 + len(self._names)))
        while self._rows > self._stride * _SAMPLE_ROWS:
            self._sample, self._stride = self._sample[::2], 2 * self._stride
        rows = slice(-first % self._stride, None, self._stride)
        source = name_indices(table.columns.numbers, self._names)
        values = pick(table.numbers[rows], source, 1, fill=np.nan)
        self._sample = np.vstack([self._sample, np.column_stack([classes[rows], values])])

    def sign(self, curve: Floats) -> Sign | None:
        """The clearest sign, given the `Evaluation.curve` of the same rows."""
        if self._labels_run():
            # Twice the classes allows for a training and a test part, each sorted.
            runs = self._rows - self._repeats
            if runs <= 2 * np.count_nonzero(self._totals):
                return Sign("sorted", f"the labels form only {runs:,} runs")
            return Sign("drifting", "the labels come in runs")
        if any(_error_rises(curve, parts) for parts in (4, 8, 16)):
            return Sign("drifting", "the error rises along the way")
        classes = self._sample[:, 0].astype(np.int64)
        for name, values in zip(self._names, self._sample[:, 1:].T, strict=True):
            there = ~np.isnan(values)
            if _shifts(values[there], classes[there]):
                return Sign("drifting", f"the values of {name!r} shift along the way")
        return None

    def _labels_run(self) -> bool:
        """Wald and Wolfowitz's runs test, for any number of classes."""
        rows, shares = self._rows, self._totals / self._rows
        same, thrice = float(shares @ shares), float((shares**3).sum())
        deviation = math.sqrt(rows * max(same + same**2 - 2 * thrice, 0))
        excess, changes = self._repeats - (rows * same - 1), rows * (1 - same)
        # A short file that is sorted cannot reach as many deviations as the other tests ask.
        return excess > max(5 * deviation, _LEAST_REPEATS, _LEAST_SHARE_OF_CHANGES * changes)


def _error_rises(curve: Floats, parts: int) -> bool:
    """Whether a stretch went clearly worse than an earlier one. More rows should only help."""
    rows, mistakes = stretches(curve, parts)
    rise = (mistakes / rows)[:, None] - mistakes / rows
    both = np.clip((mistakes[:, None] + mistakes) / (rows[:, None] + rows), 0, 1)
    deviation = np.sqrt(both * (1 - both) * (1 / rows[:, None] + 1 / rows))
    return bool(np.tril(rise > np.maximum(_DEVIATIONS * deviation, _LEAST_RISE)).any())


def _shifts(values: Floats, classes: Ints) -> bool:
    """Kruskal and Wallis's test between stretches of rows, on ranks less their class's mean."""
    steps = np.diff(values)
    if len(values) < _LEAST_CHI_SQUARE or (steps >= 0).all() or (steps <= 0).all():
        return False  # A row number or a clock moves in any file.
    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - ties / 2)[places]
    ranks -= (np.bincount(classes, ranks) / np.maximum(np.bincount(classes), 1))[classes]
    between = sum(part.sum() ** 2 / len(part) for part in np.array_split(ranks, _STRETCHES))
    share = between / max(float(ranks @ ranks), 1)
    return bool(share > max(_LEAST_SHARE_OF_VARIANCE, _LEAST_CHI_SQUARE / len(ranks)))
