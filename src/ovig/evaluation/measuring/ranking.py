"""How probabilities rank the rows: ROC, precision and recall, and calibration, in flat memory."""

import math
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, sum_by
from ovig.kernels.scores import normalise

THRESHOLDS = np.array([0.01, 0.02, 0.05, *(np.arange(1, 10) / 10), 0.95, 0.99])
_CALIBRATION_EDGES = np.arange(1, 10) / 10
# The rows that one value of a digest may stand for, as a share of those beyond it. With many
# classes it is coarser, since their errors cancel in the average.
_FINEST, _COARSEST, _FINE_CLASSES = 1 / 2000, 1 / 100, 10


class Digest(NamedTuple):
    """Rising probabilities, and how many rows each stands for: as in a t-digest, few at either end.

    Unlike a histogram's bins they follow the rows, however closely those are packed. No value
    stands for rows on both sides of a threshold, so the counts at the thresholds are exact.
    """

    values: Floats = np.zeros(0)
    weights: Floats = np.zeros(0)

    def joined(self, other: "Digest") -> "Digest":
        values, weights = map(np.concatenate, zip(self, other, strict=True))
        order = np.argsort(values, kind="stable")
        return Digest(values[order], weights[order])

    def thinned(self, step: float) -> "Digest":
        """Each run of rows is stood for by its middle one, so that ties stay ties."""
        if len(self.values) * step < 4:
            return self
        ranks = np.append(0, self.weights.cumsum())
        cuts = np.searchsorted(ranks, _cuts(ranks[-1], step))
        cuts = np.union1d(cuts, [len(self.values), *np.searchsorted(self.values, THRESHOLDS)])
        ends = ranks[cuts]
        middles = np.searchsorted(ranks, (ends[:-1] + ends[1:]) / 2, "right") - 1
        return Digest(self.values[middles], np.diff(ends))

    def at_least(self, thresholds: Floats) -> Floats:
        """How many rows reach each of these probabilities."""
        above: Floats = np.append(self.weights[::-1].cumsum()[::-1], 0)
        return above[np.searchsorted(self.values, thresholds)]


def _cuts(rows: float, step: float) -> Floats:
    """Ranks from 0 to `rows`, whose distances from the nearer end grow by the share `step`."""
    far = np.exp(np.arange(-math.log(step), math.log(rows / 2), step))
    near = np.concatenate([np.arange(min(1 / step, rows / 2)), far])
    return np.concatenate([near, rows - near[::-1]])


class Ranking(NamedTuple):
    """The probabilities that were given to something, where it was true and where it was not."""

    true: Digest = Digest()
    false: Digest = Digest()

    def with_rows(self, chances: Floats, truth: Flags, step: float | None) -> "Ranking":
        """With a `step`, the digests are thinned."""
        digests = []
        for held, values in zip(self, (chances[truth], chances[~truth]), strict=True):
            values.sort()
            new = Digest(values, np.ones(len(values)))
            digests.append(
                held.joined(new.thinned(step)).thinned(step) if step else held.joined(new)
            )
        return Ranking(*digests)

    def counts(self, thresholds: Floats | None = None) -> tuple[Floats, Floats]:
        """The true and the false rows that reach each threshold: by default all, falling."""
        if thresholds is None:
            thresholds = np.append(np.inf, np.union1d(self.true.values, self.false.values)[::-1])
        return self.true.at_least(thresholds), self.false.at_least(thresholds)

    def areas(self) -> dict[str, float | None]:
        """ROC AUC and average precision, as scikit-learn has them. None without rows to tell."""
        true, false = self.counts()
        precisions = float(np.diff(true) @ (true[1:] / (true + false)[1:]))
        return {
            "auc": share(float(np.trapezoid(true, false)), float(true[-1] * false[-1])),
            "average_precision": share(precisions, float(true[-1])),
        }

    def thresholds(self) -> list[dict[str, Any]]:
        """What comes of flagging the rows from each of `THRESHOLDS` up."""
        true, false = (counts.tolist() for counts in self.counts(np.append(THRESHOLDS, 0)))
        positives, negatives = true.pop(), false.pop()
        return [
            {
                "threshold": threshold,
                "flagged": int(hits + alarms),
                "precision": share(hits, hits + alarms),
                "recall": share(hits, positives),
                "false_positive_rate": share(alarms, negatives),
                "f1": share(2 * hits, hits + alarms + positives),
            }
            for threshold, hits, alarms in zip(THRESHOLDS.tolist(), true, false, strict=True)
        ]

    def calibration(self) -> list[dict[str, Any]]:
        """For each tenth of probability that has rows: their mean, and how often it was true."""
        values, weights = map(np.concatenate, zip(*self, strict=True))
        tenths = np.searchsorted(_CALIBRATION_EDGES, values, "right")
        truth = np.arange(len(values)) < len(self.true.values)
        sums = (sum_by(tenths, weights * each, 10).tolist() for each in (1, values, truth))
        return [
            {"from": j / 10, "rows": int(rows), "predicted": said / rows, "observed": true / rows}
            for j, (rows, said, true) in enumerate(zip(*sums, strict=True))
            if rows
        ]


def share(part: float, whole: float) -> float | None:
    """None of nothing."""
    return part / whole if whole else None


class Rankings:
    """A `Ranking` of each class, and last, one of whether the likeliest class is right.

    Scores wait unsorted until there are `room` of them, so fewer are ranked exactly, and only if
    somebody asks.
    """

    def __init__(self, room: int) -> None:
        self._each, self._room = [Ranking()], room
        self._waiting: list[tuple[Floats, Ints, bool]] = []
        self._cells = self._rows = 0

    def add(self, scores: Floats, classes: Ints, *, normalised: bool) -> None:
        """Keep rows whose scores nobody will change."""
        self._waiting.append((scores, classes, normalised))
        self._cells += scores.size
        if self._cells > self._room:
            self._take_in(thin=True)

    def reindex(self, indices: Ints) -> None:
        """For the classes that `pick` makes. The rows so far gave a new one no chance."""
        self._take_in(thin=True)
        rows = np.full(int(self._rows > 0), float(self._rows))
        new = Ranking(false=Digest(0 * rows, rows))
        self._each = [*(self._each[k] if k >= 0 else new for k in indices), self._each[-1]]

    def result(self) -> list[Ranking]:
        self._take_in(thin=False)
        return self._each

    def _take_in(self, *, thin: bool) -> None:
        if not self._waiting:
            return
        columns = np.concatenate([_columns(scores, flag) for scores, _, flag in self._waiting], 1)
        classes = np.concatenate([classes for _, classes, _ in self._waiting])
        best = columns.max(axis=0)
        if not (answered := best > 0).all():
            columns, classes, best = columns[:, answered], classes[answered], best[answered]
        self._waiting, self._cells, self._rows = [], 0, self._rows + len(classes)
        step = min(_FINEST * max(len(columns) / _FINE_CLASSES, 1), _COARSEST) if thin else None
        each = [
            it.with_rows(columns[k], classes == k, step) for k, it in enumerate(self._each[:-1])
        ]
        right = columns[classes, np.arange(len(classes))] == best
        self._each = [*each, self._each[-1].with_rows(best, right, step)]


def _columns(scores: Floats, normalised: bool) -> Floats:
    """(classes, rows) probabilities, which are NaN for a row with no prediction."""
    if not normalised:
        normalise(scores := scores.copy())
    return np.exp(scores.T, order="C")
