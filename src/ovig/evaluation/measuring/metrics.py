"""Running totals of how well rows were predicted, in flat memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ovig.arrays import Flags, Floats, Ints, pick
from ovig.evaluation.measuring.ranking import Ranking, Rankings, share
from ovig.kernels.scores import grade
from ovig.kernels.tally import tally
from ovig.model.decisions import positive_class
from ovig.tables.labels import Label, indices_in

# The log loss of a true class that was given no chance, such as its very first row.
_WORST_LOSS = -math.log(1e-15)
# On held-out rows it is scikit-learn's, since that is what it will be compared with.
_WORST_HELD_OUT_LOSS = -math.log(np.finfo(np.float64).eps)
_CURVE_POINTS = 512
_MEASURES = (
    *("auc", "average_precision", "calibration_error"),
    *("per_class", "calibration", "thresholds"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """How a model did. A row that came before any prediction was possible counts as a mistake.

    A measure that the rows cannot give, such as the AUC of a single class, is None.

    Examples
    --------
    >>> import ovig
    >>> result = ovig.prequential(ovig.OVIG(), [[0], [9]] * 50, ["a", "b"] * 50)
    >>> result.rows, result.majority_error, result.confusion.shape
    (100, 0.5, (2, 2))
    """

    rows: int
    error: float
    log_loss: float
    """The mean of -ln p(true class), with p at least 1e-15, or in `score`, 2.2e-16."""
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
    positive: Label | None = None
    """The class that `auc`, `average_precision`, `calibration` and `thresholds` are about. If None,
    the first two are means over the classes, and the others are about the likeliest class."""
    unanswered: Ints | None = None
    """For each class, the rows with no prediction."""
    groups: "dict[Any, Evaluation]" = field(default_factory=dict)
    """The same for each group of rows, largest first."""
    _rankings: Rankings | None = None

    @cached_property
    def per_class(self) -> list[dict[str, Any]]:
        """Each class's rows, precision, recall, f1, auc and average_precision against the rest."""
        truths = self.confusion.sum(axis=1) + (0 if self.unanswered is None else self.unanswered)
        counts = np.array([truths, self.confusion.sum(axis=0), self.confusion.diagonal()]).T
        return [
            {
                "class": label,
                "rows": rows,
                "precision": share(right, answers),
                "recall": share(right, rows),
                "f1": share(2 * right, rows + answers),
                **self._ranking(label).areas(),
            }
            for label, (rows, answers, right) in zip(self.classes, counts.tolist(), strict=True)
        ]

    def _ranking(self, label: Label | None) -> Ranking:
        if self._rankings is None:
            return Ranking()
        return self._rankings.result()[-1 if label is None else self.classes.index(label)]

    def _overall(self, measure: str) -> float | None:
        chosen = (it[measure] for it in self.per_class if self.positive in (None, it["class"]))
        known = [value for value in chosen if value is not None]
        return share(sum(known), len(known))

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve."""
        return self._overall("auc")

    @property
    def average_precision(self) -> float | None:
        """The area under the precision-recall curve."""
        return self._overall("average_precision")

    @property
    def calibration(self) -> list[dict[str, Any]]:
        """For each tenth of probability: its rows, and the predicted and observed shares."""
        return self._ranking(self.positive).calibration()

    @property
    def calibration_error(self) -> float | None:
        """The mean distance between those shares."""
        tenths = self.calibration
        distance = sum(it["rows"] * abs(it["predicted"] - it["observed"]) for it in tenths)
        return share(distance, sum(it["rows"] for it in tenths))

    @property
    def thresholds(self) -> list[dict[str, Any]]:
        """For each threshold: the rows flagged, precision, recall, false_positive_rate and f1."""
        return self._ranking(self.positive).thresholds()

    def __repr__(self) -> str:
        return (
            f"Evaluation(rows={self.rows}, error={self.error:.4f}, "
            f"log_loss={self.log_loss:.4f}, kappa={self.kappa:.4f})"
        )

    def to_dict(self) -> dict[str, Any]:
        """Every field and measure as a JSON value."""
        names = [*(it.name for it in fields(self) if it.name[0] != "_"), *_MEASURES]
        return {name: getattr(self, name) for name in names} | {
            "groups": [{"group": name} | it.to_dict() for name, it in self.groups.items()],
            "unanswered": None if self.unanswered is None else self.unanswered.tolist(),
            "confusion": self.confusion.tolist(),
            "curve": [[int(rows), error] for rows, error in self.curve.tolist()],
        }


def about(result: Evaluation, positive: Label | None) -> Evaluation:
    """The same figures, for the positive class that is named or else the usual one."""
    k = positive_class(positive, result.classes)
    return replace(result, positive=None if k is None else result.classes[k])


def rankings_of(result: Evaluation) -> dict[Label | None, Ranking]:
    """What its curves are drawn from: by class, and under None, for the likeliest class."""
    return {label: result._ranking(label) for label in [*result.classes, None]}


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
            self._latest, self._labels = indices_in(labels, self._labels)[self._latest], labels
        rows, gap = np.concatenate([self._latest, classes]), self._gap
        self.right += int(np.count_nonzero(rows[gap:] == rows[:-gap]))
        self._latest = rows[-gap:]


class Scorecard:
    """Takes scores block by block, while classes keep appearing.

    `held_out` scores are log probabilities. With no `room` for `Rankings`, there is no AUC.
    """

    def __init__(self, top_k: int = 5, *, held_out: bool = False, room: int = 2**20) -> None:
        self.rows, self._held_out = 0, held_out
        self._rankings = Rankings(room) if room else None
        self._labels: list[Label] = []
        # Each has one more place, for the rows with no prediction and those beyond the top k.
        self._confusion = np.zeros((0, 1), np.int64)
        self._places = np.zeros(top_k + 1, np.int64)
        self._loss = 0.0
        # Mistakes in stretches of `_stretch` rows, which doubles whenever there are too many.
        self._stretch = 1
        self._mistakes = np.zeros(_CURVE_POINTS, np.int64)

    def add(
        self, scores: Floats, classes: Ints, labels: Sequence[Label], chosen: Ints | None = None
    ) -> None:
        """Grade rows whose scores and class numbers follow `labels`, which only ever grow.

        `chosen` has the answers, with -1 for none, where they may not be the likeliest classes.
        """
        if list(labels) != self._labels:
            source = indices_in(self._labels, labels)
            answers = np.append(source, len(self._labels))
            self._confusion = pick(pick(self._confusion, source, 0), answers, 1)
            self._labels = list(labels)
            if self._rankings:
                self._rankings.reindex(source)
        worst = _WORST_HELD_OUT_LOSS if self._held_out else _WORST_LOSS
        predicted, places, loss = grade(np.ascontiguousarray(scores), classes, worst)
        predicted = predicted if chosen is None else chosen
        tally(classes, predicted, places, self._confusion, self._places)
        self._loss += loss
        self._extend_curve(predicted != classes)
        if self._rankings:
            self._rankings.add(scores, classes, normalised=self._held_out)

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
        error = float(rows - confusion.trace()) / rows
        chance = float((totals / rows) @ (confusion.sum(axis=0) / rows))
        seen = np.minimum(np.arange(self._stretch, rows + self._stretch, self._stretch), rows)
        k = positive_class(None, self._labels)
        return Evaluation(
            rows=rows,
            error=error,
            log_loss=self._loss / rows,
            kappa=(1 - error - chance) / (1 - chance) if chance < 1 else 0.0,
            top_k_error=dict(enumerate(misses.tolist(), start=1)),
            majority_error=float(1 - totals.max() / rows),
            classes=list(self._labels),
            confusion=confusion,
            curve=np.column_stack([seen, np.cumsum(self._mistakes)[: len(seen)] / seen]),
            seconds=seconds,
            positive=None if k is None else self._labels[k],
            unanswered=self._confusion[:, -1].copy(),
            _rankings=self._rankings,
        )
