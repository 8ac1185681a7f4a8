"""Measures that need the probabilities in order: ROC, precision-recall and calibration.

Memory stays bounded, because a long run of probabilities is summarised by a `Digest`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, sum_by
from ovig.kernels.scores import normalise

THRESHOLDS = np.array([0.01, 0.02, 0.05, *(np.arange(1, 10) / 10), 0.95, 0.99])
_CALIBRATION_EDGES = np.arange(1, 10) / 10
# One value of a digest may stand for this share of the rows between it and the nearer end. With
# more classes the share is larger, since their errors cancel in the average.
_FINEST, _COARSEST, _FINE_CLASSES = 1 / 2000, 1 / 100, 10


class Digest(NamedTuple):
    """Sorted probabilities, each with the number of rows that it stands for.

    As in a t-digest, the values near either end stand for few rows. Unlike a histogram's bins, the
    values follow the rows however closely those are packed. No value stands for rows on both sides
    of one of the `THRESHOLDS`, so the counts at those are exact.
    """

    values: Floats = np.zeros(0)
    weights: Floats = np.zeros(0)

    def joined(self, other: "Digest") -> "Digest":
        """Return a digest of the rows of both, without thinning it."""
        values, weights = map(np.concatenate, zip(self, other, strict=True))
        order = np.argsort(values, kind="stable")
        return Digest(values[order], weights[order])

    def thinned(self, step: float) -> "Digest":
        """Return a smaller digest, in which each run of rows is replaced by its middle value.

        A run holds about the share `step` of the rows between it and the nearer end. Taking the
        middle value rather than the mean keeps tied probabilities tied.
        """
        if len(self.values) * step < 4:
            return self
        ranks = np.append(0, self.weights.cumsum())
        cuts = np.searchsorted(ranks, _cuts(ranks[-1], step))
        cuts = np.union1d(cuts, [len(self.values), *np.searchsorted(self.values, THRESHOLDS)])
        ends = ranks[cuts]
        middles = np.searchsorted(ranks, (ends[:-1] + ends[1:]) / 2, "right") - 1
        return Digest(self.values[middles], np.diff(ends))

    def at_least(self, thresholds: Floats) -> Floats:
        """Return the number of rows whose probability is at least each threshold."""
        above: Floats = np.append(self.weights[::-1].cumsum()[::-1], 0)
        return above[np.searchsorted(self.values, thresholds)]


def _cuts(rows: float, step: float) -> Floats:
    """Return ranks from 0 to `rows`, whose distances from the nearer end grow geometrically."""
    far = np.exp(np.arange(-math.log(step), math.log(rows / 2), step))
    near = np.concatenate([np.arange(min(1 / step, rows / 2)), far])
    return np.concatenate([near, rows - near[::-1]])


class Ranking(NamedTuple):
    """The probabilities given to an event, in the rows where it was true and where it was false."""

    true: Digest = Digest()
    false: Digest = Digest()

    def with_rows(self, chances: Floats, truth: Flags, step: float | None) -> "Ranking":
        """Return a new ranking that also has these rows.

        `chances` has each row's probability of the event, and `truth` says whether it came true.
        With a `step` of None, every probability is kept. Otherwise neighbouring ones are merged, so
        that each stands for about the fraction `step` of the rows between it and the nearer end.
        """
        digests = []
        for held, values in zip(self, (chances[truth], chances[~truth]), strict=True):
            values.sort()
            new = Digest(values, np.ones(len(values)))
            digests.append(
                held.joined(new.thinned(step)).thinned(step) if step else held.joined(new)
            )
        return Ranking(*digests)

    def counts(self, thresholds: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the numbers of true and of false rows that reach each threshold.

        The default thresholds are infinity and then every probability, from highest to lowest.
        """
        if thresholds is None:
            thresholds = np.append(np.inf, np.union1d(self.true.values, self.false.values)[::-1])
        return self.true.at_least(thresholds), self.false.at_least(thresholds)

    def areas(self) -> dict[str, float | None]:
        """Return ROC AUC and average precision, as scikit-learn defines them.

        Both are None without a true row, and the AUC also without a false one.
        """
        true, false = self.counts()
        precisions = float(np.diff(true) @ (true[1:] / (true + false)[1:]))
        return {
            "auc": ratio(float(np.trapezoid(true, false)), float(true[-1] * false[-1])),
            "average_precision": ratio(precisions, float(true[-1])),
        }

    def thresholds(self) -> list[dict[str, Any]]:
        """Return a record of the rows flagged, precision, recall and so on at each threshold.

        The thresholds are `THRESHOLDS`, and `Evaluation.thresholds` lists the keys.
        """
        true, false = (counts.tolist() for counts in self.counts(np.append(THRESHOLDS, 0)))
        positives, negatives = true.pop(), false.pop()
        return [
            {
                "threshold": threshold,
                "flagged": int(hits + alarms),
                "precision": ratio(hits, hits + alarms),
                "recall": ratio(hits, positives),
                "false_positive_rate": ratio(alarms, negatives),
                "f1": ratio(2 * hits, hits + alarms + positives),
            }
            for threshold, hits, alarms in zip(THRESHOLDS.tolist(), true, false, strict=True)
        ]

    def calibration(self) -> list[dict[str, Any]]:
        """Return a record for each tenth of probability that has rows.

        It has the tenth's lower edge, its rows, and their mean predicted and observed rates.
        """
        values, weights = map(np.concatenate, zip(*self, strict=True))
        tenths = np.searchsorted(_CALIBRATION_EDGES, values, "right")
        truth = np.arange(len(values)) < len(self.true.values)
        sums = (sum_by(tenths, weights * term, 10).tolist() for term in (1, values, truth))
        return [
            {"from": j / 10, "rows": int(rows), "predicted": mass / rows, "observed": true / rows}
            for j, (rows, mass, true) in enumerate(zip(*sums, strict=True))
            if rows
        ]


def ratio(part: float, whole: float) -> float | None:
    """Return `part / whole`, or None if `whole` is zero."""
    return part / whole if whole else None


class Rankings:
    """A `Ranking` for each class, followed by one for whether a row's likeliest class is right.

    Scores are buffered, and sorted only when a result is wanted or there are over `room` of them.
    The rankings are exact unless the buffer has overflowed or a class has come late. `normalised`
    says that the scores are log probabilities already.
    """

    def __init__(self, room: int, *, normalised: bool) -> None:
        self._rankings, self._room, self._normalised = [Ranking()], room, normalised
        self._buffer: list[tuple[Floats, Ints]] = []
        self._buffered_scores = self._ranked_rows = 0

    def add(self, scores: Floats, classes: Ints) -> None:
        """Add rows. The arrays are not copied, so the caller must not change them afterwards."""
        self._buffer.append((scores, classes))
        self._buffered_scores += scores.size
        if self._buffered_scores > self._room:
            self._flush(thin=True)

    def reindex(self, indices: Ints) -> None:
        """Change the classes, so that class k is the old class `indices[k]`, or a new one at -1.

        The rows so far count as having given a new class a probability of zero.
        """
        self._flush(thin=True)
        rows = self._ranked_rows
        new = Ranking(false=Digest(np.zeros(1), np.full(1, float(rows)))) if rows else Ranking()
        old = self._rankings
        self._rankings = [*(old[k] if k >= 0 else new for k in indices), old[-1]]

    def result(self) -> list[Ranking]:
        """Return the rankings of all the rows so far."""
        self._flush(thin=False)
        return self._rankings

    def _flush(self, *, thin: bool) -> None:
        """Move the buffered rows into the rankings, leaving out any that had no prediction.

        With `thin`, the rankings are then summarised to bound their size, and are no longer exact.
        """
        if not self._buffer:
            return
        logs, classes = map(np.concatenate, zip(*self._buffer, strict=True))
        self._buffer, self._buffered_scores = [], 0
        if not self._normalised:
            logs = np.ascontiguousarray(logs)
            normalise(logs)
        chances = np.exp(logs.T, order="C")
        best = chances.max(axis=0)
        if not (answered := best > 0).all():
            chances, classes, best = chances[:, answered], classes[answered], best[answered]
        self._ranked_rows += len(classes)
        step = min(_FINEST * max(len(chances) / _FINE_CLASSES, 1), _COARSEST) if thin else None
        *by_class, likeliest = self._rankings
        by_class = [old.with_rows(chances[k], classes == k, step) for k, old in enumerate(by_class)]
        right = chances.argmax(axis=0) == classes  # A tie goes to the first class, as in `predict`.
        self._rankings = [*by_class, likeliest.with_rows(best, right, step)]
