"""`Evaluation`, and the running totals from which it is made in bounded memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ovig.arrays import Flags, Floats, Ints, pick
from ovig.evaluation.measuring.group_rates import (
    RATES,
    Group,
    Proportion,
    RateComparison,
    Records,
    count_rates,
    equalized_odds,
)
from ovig.evaluation.measuring.intervals import Interval
from ovig.evaluation.measuring.ranking import Ranking, Rankings, ratio
from ovig.kernels.scores import grade, tally
from ovig.model.decisions import positive_class
from ovig.tables.labels import Label, indices_in

# This caps the log loss of a row whose class was given no chance, such as the class's first row.
_WORST_LOSS = -math.log(1e-15)
# Held-out rows have scikit-learn's cap, since that is what the result will be compared with.
_WORST_HELD_OUT_LOSS = -math.log(np.finfo(np.float64).eps)
_CURVE_POINTS = 512
_DERIVED_MEASURES = (
    *("auc", "average_precision", "calibration_error"),
    *("per_class", "calibration", "thresholds"),
    *RATES,
)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Evaluation:
    """How well a model predicted labelled rows, as `ovig.score` and `ovig.prequential` return it.

    A row that got no prediction counts as a mistake. That happens when the model abstains, or has
    learned nothing yet. A metric that cannot be computed, such as the AUC when the rows have only
    one class, is None. `ovig.prequential` computes the AUC, average precision, calibration and
    thresholds only with `curves=True`.

    Attributes
    ----------
    rows : int
        The number of rows that were evaluated.
    error : float
        The fraction of rows that were predicted wrongly or not at all, which is 1 minus the
        accuracy.
    log_loss : float
        The mean of -ln p, where p is the probability that was given to the true class. p is clipped
        at 2.2e-16 in `ovig.score`, as in scikit-learn, and at 1e-15 in `ovig.prequential`.
    kappa : float
        Cohen's kappa, which measures how far predictions and labels agree beyond chance.
    top_k_error : dict of int to float
        For each k from 1, the fraction of rows whose class was not among the k most probable.
    majority_error : float
        The error rate of a baseline that always predicts the most common class of these rows.
    previous_label_error : float or None
        The error rate of a baseline that always predicts the most recent known label. Only
        test-then-train evaluation computes it.
    classes : list
        The labels, in the order that `confusion`, `unanswered` and `per_class` use.
    confusion : ndarray of shape (classes, classes)
        The confusion matrix, with a row for each true class and a column for each predicted class.
        It leaves out the rows that got no prediction.
    unanswered : ndarray of shape (classes,)
        The number of rows of each class that got no prediction.
    curve : ndarray of shape (points, 2)
        The running error, at up to 512 points. Each point is a number of rows, and the error rate
        over all the rows up to there.
    seconds : float
        The wall-clock time that the evaluation took.
    positive : label or None
        The class for which `auc`, `average_precision`, `calibration` and `thresholds` are computed.
        If it is None, the first two are unweighted means over the classes, and the other two
        describe whether each row's most probable class is correct.
    auc : float or None
        The area under the ROC curve.
    average_precision : float or None
        The average precision, which summarises the precision-recall curve.
    per_class : list of dict
        The metrics of each class against all the others. The keys are "class", "rows", "precision",
        "recall", "f1", "auc" and "average_precision".
    calibration : list of dict
        A reliability table, with an entry for each probability bin of width 0.1 that has rows.
        "from" is the bin's lower edge, "rows" is its number of rows, "predicted" is their mean
        probability, and "observed" is the fraction of them for which the prediction came true.
    calibration_error : float or None
        The expected calibration error: the distance between "predicted" and "observed" in
        `calibration`, averaged over the rows.
    thresholds : list of dict
        For a range of thresholds, the result of flagging the rows whose probability is at least
        that high. The keys are "threshold", "flagged", "precision", "recall", "false_positive_rate"
        and "f1".
    selection_rate : float or None
        The fraction of rows that were predicted as `positive`. This and the next three rates are
        None if there is no positive class, so with more than two classes, pass `positive` to
        `ovig.score`.
    false_positive_rate : float or None
        The fraction of the other classes' rows that were predicted as `positive`.
    false_negative_rate : float or None
        The fraction of the positive class's rows that got another prediction, or none.
    true_positive_rate : float or None
        The fraction of the positive class's rows that were predicted as `positive` (the recall).
    groups : dict
        If `ovig.score` was given `by`, the `Evaluation` of each group, with the largest group
        first. The remaining attributes need both `by` and a positive class.
    rates : dict of str to dict
        The details of each of the four rates above, under its name. "rate" is "count" divided by
        "rows", and "interval" is its 95% Wilson confidence interval. In the `rates` of a group,
        "ratio" is the group's rate divided by the highest rate of any group, and "ratio_interval"
        is the 95% interval of that ratio.
    disparities : dict of str to dict
        A comparison of the groups on each of the four rates, under its name. "ratio" is the lowest
        rate divided by the highest, and "difference" is the highest minus the lowest. Their 95%
        intervals are "ratio_interval" and "difference_interval". "lowest" and "highest" list the
        groups with those rates, and "left_out" lists the groups for which the rate is undefined. A
        comparison needs two groups that have the rate, and a ratio needs a rate above 0 in one of
        them.
    demographic_parity_ratio : float or None
        The lowest selection rate of any group, divided by the highest.
    equalized_odds_ratio : float or None
        The smaller of two ratios between the lowest and the highest group: that of the true
        positive rates, and that of the false positive rates.
    demographic_parity_ratio_interval : tuple of float, or None
        The 95% interval of `demographic_parity_ratio`. Like every interval that compares groups, it
        is widened because the lowest and highest group were picked after seeing the data.
    equalized_odds_ratio_interval : tuple of float, or None
        The 95% interval of `equalized_odds_ratio`.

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
    kappa: float
    top_k_error: dict[int, float]
    majority_error: float
    classes: list[Label]
    confusion: Ints
    curve: Floats
    seconds: float
    previous_label_error: float | None = None
    positive: Label | None = None
    unanswered: Ints
    groups: "dict[Group, Evaluation]" = field(default_factory=dict)
    rates: Records = field(default_factory=dict)
    disparities: Records = field(default_factory=dict)
    demographic_parity_ratio: float | None = None
    demographic_parity_ratio_interval: Interval | None = None
    equalized_odds_ratio: float | None = None
    equalized_odds_ratio_interval: Interval | None = None
    _rankings: Rankings | None = None

    @cached_property
    def per_class(self) -> list[dict[str, Any]]:
        """A record for each class, measured against all the others.

        Its keys are "class", "rows", "precision", "recall", "f1", "auc" and "average_precision".
        """
        true_rows = self.confusion.sum(axis=1) + self.unanswered
        counts = np.array([true_rows, self.confusion.sum(axis=0), self.confusion.diagonal()]).T
        return [
            {
                "class": label,
                "rows": rows,
                "precision": ratio(right, answers),
                "recall": ratio(right, rows),
                "f1": ratio(2 * right, rows + answers),
                **ranking_of(self, label).areas(),
            }
            for label, (rows, answers, right) in zip(self.classes, counts.tolist(), strict=True)
        ]

    def _overall(self, measure: str) -> float | None:
        """Return the positive class's measure, or else its mean over the classes that have it."""
        chosen = (record for record in self.per_class if self.positive in (None, record["class"]))
        values = [record[measure] for record in chosen if record[measure] is not None]
        return ratio(sum(values), len(values))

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
        """A record for each tenth of probability that has rows.

        "from" is its lower edge, "rows" the number of its rows, "predicted" their mean probability,
        and "observed" the share of them for which the prediction came true.
        """
        return ranking_of(self, self.positive).calibration()

    @property
    def calibration_error(self) -> float | None:
        """The distance between "predicted" and "observed" in `calibration`, averaged over rows."""
        tenths = self.calibration
        distance = sum(t["rows"] * abs(t["predicted"] - t["observed"]) for t in tenths)
        return ratio(distance, sum(t["rows"] for t in tenths))

    @property
    def thresholds(self) -> list[dict[str, Any]]:
        """A record of what comes of flagging the rows whose probability reaches each threshold.

        Its keys are "threshold", "flagged", "precision", "recall", "false_positive_rate" and "f1".
        """
        return ranking_of(self, self.positive).thresholds()

    def _proportions(self) -> dict[str, Proportion]:
        """Return the counts behind each rate, which are all 0 if there is no positive class."""
        if self.positive is None:
            return dict.fromkeys(RATES, Proportion(0, 0))
        return count_rates(self.confusion, self.unanswered, self.classes.index(self.positive))

    @property
    def selection_rate(self) -> float | None:
        """The share of the rows that were answered `positive`."""
        return self._proportions()["selection_rate"].rate

    @property
    def false_positive_rate(self) -> float | None:
        """The share of the other classes' rows that were answered `positive`."""
        return self._proportions()["false_positive_rate"].rate

    @property
    def false_negative_rate(self) -> float | None:
        """The share of the positive class's rows that got another answer, or none."""
        return self._proportions()["false_negative_rate"].rate

    @property
    def true_positive_rate(self) -> float | None:
        """The share of the positive class's rows that were answered `positive`."""
        return self._proportions()["true_positive_rate"].rate

    def __repr__(self) -> str:
        return (
            f"Evaluation(rows={self.rows}, error={self.error:.4f}, "
            f"log_loss={self.log_loss:.4f}, kappa={self.kappa:.4f})"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as a dict that can be written as JSON."""
        stored = [member.name for member in fields(self) if not member.name.startswith("_")]
        return {name: getattr(self, name) for name in (*stored, *_DERIVED_MEASURES)} | {
            "groups": [{"group": name} | group.to_dict() for name, group in self.groups.items()],
            "unanswered": self.unanswered.tolist(),
            "confusion": self.confusion.tolist(),
            "curve": [[int(rows), error] for rows, error in self.curve.tolist()],
        }


def with_positive(result: Evaluation, positive: Label | None) -> Evaluation:
    """Return the result with this positive class. None means the greater, if there are two."""
    k = positive_class(positive, result.classes)
    return replace(result, positive=None if k is None else result.classes[k])


def with_groups(result: Evaluation, groups: dict[Group, Evaluation]) -> Evaluation:
    """Return the result with these groups, whose rates are compared if it has a positive class."""
    if not groups or result.positive is None:
        return replace(result, groups=groups)
    counts = {name: group._proportions() for name, group in groups.items()}
    compared = {
        rate: RateComparison({name: counts[name][rate] for name in groups}) for rate in RATES
    }
    records = {rate: comparison.group_records() for rate, comparison in compared.items()}
    disparities = {rate: comparison.disparity() for rate, comparison in compared.items()}
    odds_ratio, odds_interval = equalized_odds(compared)
    return replace(
        result,
        groups={
            name: replace(group, rates={rate: records[rate][name] for rate in RATES})
            for name, group in groups.items()
        },
        rates={rate: proportion.record() for rate, proportion in result._proportions().items()},
        disparities=disparities,
        demographic_parity_ratio=disparities["selection_rate"]["ratio"],
        demographic_parity_ratio_interval=disparities["selection_rate"]["ratio_interval"],
        equalized_odds_ratio=odds_ratio,
        equalized_odds_ratio_interval=odds_interval,
    )


def ranking_of(result: Evaluation, label: Label | None) -> Ranking:
    """Return the probabilities that were given to a class, or for None, to each likeliest class.

    The ranking is empty if the evaluation kept no probabilities.
    """
    if result._rankings is None:
        return Ranking()
    return result._rankings.result()[-1 if label is None else result.classes.index(label)]


def group_figures(result: Evaluation) -> list[tuple[str, dict[str, float | None]]]:
    """Return each group's name for display, and the figures by which groups are compared.

    They include precision and recall only if there is a positive class, and the share of rows with
    no answer only if the model ever abstained.
    """
    table = []
    for name, group in result.groups.items():
        figures = {key: getattr(group, key) for key in ("rows", "error", "log_loss", "auc")}
        if result.positive is not None:
            record = group.per_class[group.classes.index(result.positive)]
            figures |= {key: record[key] for key in ("precision", "recall")}
        if result.unanswered.any():
            figures["no_answer"] = int(group.unanswered.sum()) / group.rows
        table.append((group_title(name), figures))
    return table


def group_title(name: Group) -> str:
    """Return a group's name for display."""
    return "(gap)" if name is None else str(name)


def stretches(curve: Floats, parts: int) -> tuple[Floats, Floats]:
    """Cut an `Evaluation.curve` into at most `parts` stretches of nearly equal length.

    Return the number of rows in each, and the number of mistakes.
    """
    ends = np.unique(np.linspace(0, len(curve) - 1, parts + 1)[1:].astype(int))
    seen, error = curve[ends].T
    return np.diff(seen, prepend=0), np.diff(seen * error, prepend=0)


class Scorecard:
    """Running totals of graded rows, which arrive in blocks while new classes keep appearing.

    Scores are log probabilities up to a constant in each row. With `held_out` they must be
    normalised, and the log loss is capped as in scikit-learn. `room` is the number of
    probabilities that are ranked exactly (see `Rankings`). If it is 0, none are ranked, so the
    result has no AUC, calibration or thresholds.
    """

    def __init__(self, top_k: int = 5, *, held_out: bool = False, room: int = 2**20) -> None:
        self.rows = 0
        self._worst_loss = _WORST_HELD_OUT_LOSS if held_out else _WORST_LOSS
        self._rankings = Rankings(room, normalised=held_out) if room else None
        self._labels: list[Label] = []
        # The last column counts the rows with no answer.
        self._confusion = np.zeros((0, 1), np.int64)
        # This counts the rows by the rank of their true class, and last, those beyond the top k.
        self._ranks = np.zeros(top_k + 1, np.int64)
        self._loss = 0.0
        # Mistakes are counted in stretches of rows, whose length doubles when they run out.
        self._stretch = 1
        self._mistakes = np.zeros(_CURVE_POINTS, np.int64)

    def add(
        self, scores: Floats, classes: Ints, labels: Sequence[Label], chosen: Ints | None = None
    ) -> None:
        """Grade rows from their `scores`, of shape (rows, classes), and their true `classes`.

        Both follow `labels`, which must include every label of the earlier calls. `chosen` has each
        row's answer, or -1 for none. By default the answer is the likeliest class. The scores may
        be kept, so the caller must not change them afterwards.
        """
        if list(labels) != self._labels:
            source = indices_in(self._labels, labels)
            answers = np.append(source, len(self._labels))
            self._confusion = pick(pick(self._confusion, source, 0), answers, 1)
            self._labels = list(labels)
            if self._rankings:
                self._rankings.reindex(source)
        predicted, ranks, loss = grade(np.ascontiguousarray(scores), classes, self._worst_loss)
        predicted = predicted if chosen is None else chosen
        tally(classes, predicted, ranks, self._confusion, self._ranks)
        self._loss += loss
        self._extend_curve(predicted != classes)
        if self._rankings:
            self._rankings.add(scores, classes)

    def _extend_curve(self, wrong: Flags) -> None:
        """Count the next rows, and add their mistakes to the stretches in which they fall."""
        rows = self.rows + np.flatnonzero(wrong)
        self.rows += len(wrong)
        while self.rows > self._stretch * _CURVE_POINTS:
            pairs = self._mistakes.reshape(-1, 2).sum(axis=1)
            self._mistakes = np.concatenate([pairs, np.zeros_like(pairs)])
            self._stretch *= 2
        self._mistakes += np.bincount(rows // self._stretch, minlength=_CURVE_POINTS)

    def result(self, seconds: float) -> Evaluation:
        """Return the figures of the rows so far, of which there must be at least one.

        `seconds` is the time that the evaluation took, which is only recorded.
        """
        rows, totals = self.rows, self._confusion.sum(axis=1)
        confusion = self._confusion[:, :-1].copy()
        misses = (rows - np.cumsum(self._ranks[:-1])) / rows
        error = float(rows - confusion.trace()) / rows
        chance = float((totals / rows) @ (confusion.sum(axis=0) / rows))
        seen = np.minimum(np.arange(self._stretch, rows + self._stretch, self._stretch), rows)
        result = Evaluation(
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
            unanswered=self._confusion[:, -1].copy(),
            _rankings=self._rankings,
        )
        return with_positive(result, None)
