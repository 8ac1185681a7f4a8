"""Running totals of how well rows were predicted, in flat memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovig.arrays import Flags, Floats, Ints, pick
from ovig.kernels.scores import grade
from ovig.kernels.tally import tally
from ovig.model.labels import Label, sources

# The log loss of a true class that was given no chance, such as its very first row.
_WORST_LOSS = -math.log(1e-15)
_CURVE_POINTS = 512


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """How a model did. A row that came before any prediction was possible counts as a mistake."""

    rows: int
    error: float
    log_loss: float
    """The mean of -ln p(true class), with p at least 1e-15."""
    kappa: float
    """Cohen's kappa."""
    top_k_error: dict[int, float]
    """For k from 1, the share of rows whose class was not among the k likeliest."""
    majority_error: float
    """The error of always answering the commonest class."""
    classes: list[Label]
    confusion: Ints
    """[true class, predicted class]. Rows with no prediction are not in it."""
    curve: Floats
    """(points, 2): rows seen, and the error over all of them. At most 512 points."""
    seconds: float
    previous_label_error: float | None = None
    """The error of answering the latest label that was known. None in cross-validation."""

    def __repr__(self) -> str:
        return (
            f"Evaluation(rows={self.rows}, error={self.error:.4f}, "
            f"log_loss={self.log_loss:.4f}, kappa={self.kappa:.4f})"
        )

    def to_dict(self) -> dict[str, Any]:
        """Every field as a JSON value."""
        return vars(self) | {
            "confusion": self.confusion.tolist(),
            "curve": [[int(rows), error] for rows, error in self.curve.tolist()],
        }


def stretches(curve: Floats, parts: int) -> tuple[Floats, Floats]:
    """The rows and the mistakes in each of at most `parts` near-equal stretches of a curve."""
    ends = np.unique(np.linspace(0, len(curve) - 1, parts + 1)[1:].astype(int))
    seen, error = curve[ends].T
    return np.diff(seen, prepend=0), np.diff(seen * error, prepend=0)


class PreviousLabel:
    """Counts how often it is right to answer the latest label, when labels come `delay` late."""

    def __init__(self, delay: int) -> None:
        self.right = 0
        self._gap = delay + 1
        self._labels: Sequence[Label] = []
        self._latest = np.zeros(0, np.int64)

    def add(self, classes: Ints, labels: Sequence[Label]) -> None:
        """Take the next rows, whose class numbers follow `labels`."""
        if labels is not self._labels:
            self._latest, self._labels = sources(labels, self._labels)[self._latest], labels
        rows, gap = np.concatenate([self._latest, classes]), self._gap
        self.right += int(np.count_nonzero(rows[gap:] == rows[:-gap]))
        self._latest = rows[-gap:]


class Scorecard:
    """Takes scores block by block, while classes keep appearing."""

    def __init__(self, top_k: int = 5) -> None:
        self.rows = 0
        self._labels: list[Label] = []
        # Each has one more place, for the rows with no prediction and those beyond the top k.
        self._confusion = np.zeros((0, 1), np.int64)
        self._places = np.zeros(top_k + 1, np.int64)
        self._loss = 0.0
        # Mistakes in stretches of `_stretch` rows, which doubles whenever there are too many.
        self._stretch = 1
        self._mistakes = np.zeros(_CURVE_POINTS, np.int64)

    def add(self, scores: Floats, classes: Ints, labels: Sequence[Label]) -> None:
        """Grade rows whose scores and class numbers follow `labels`, which only ever grow."""
        if list(labels) != self._labels:
            source = sources(self._labels, labels)
            answers = np.append(source, len(self._labels))
            self._confusion = pick(pick(self._confusion, source, 0), answers, 1)
            self._labels = list(labels)
        predicted, places, loss = grade(np.ascontiguousarray(scores), classes, _WORST_LOSS)
        tally(classes, predicted, places, self._confusion, self._places)
        self._loss += loss
        self._extend_curve(places != 0)

    def _extend_curve(self, wrong: Flags) -> None:
        rows = self.rows + np.flatnonzero(wrong)
        self.rows += len(wrong)
        while self.rows > self._stretch * _CURVE_POINTS:
            pairs = self._mistakes.reshape(-1, 2).sum(axis=1)
            self._mistakes = np.concatenate([pairs, np.zeros_like(pairs)])
            self._stretch *= 2
        self._mistakes += np.bincount(rows // self._stretch, minlength=_CURVE_POINTS)

    def result(self, seconds: float) -> Evaluation:
        """The figures so far. There must have been a row."""
        rows, totals = self.rows, self._confusion.sum(axis=1)
        confusion = self._confusion[:, :-1].copy()
        misses = (rows - np.cumsum(self._places[:-1])) / rows
        chance = float((totals / rows) @ (confusion.sum(axis=0) / rows))
        seen = np.minimum(np.arange(self._stretch, rows + self._stretch, self._stretch), rows)
        return Evaluation(
            rows=rows,
            error=float(misses[0]),
            log_loss=self._loss / rows,
            kappa=float((1 - misses[0] - chance) / (1 - chance)) if chance < 1 else 0.0,
            top_k_error=dict(enumerate(misses.tolist(), start=1)),
            majority_error=float(1 - totals.max() / rows),
            classes=list(self._labels),
            confusion=confusion,
            curve=np.column_stack([seen, np.cumsum(self._mistakes)[: len(seen)] / seen]),
            seconds=seconds,
        )
