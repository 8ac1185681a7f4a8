"""The charts of a score's report, which judge the probabilities rather than the predictions."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from ovig.arrays import Floats
from ovig.evaluation.measuring.metrics import Evaluation, ranking_of
from ovig.evaluation.measuring.ranking import Ranking
from ovig.evaluation.reports.drawing import COLOURS, GREY, new_axes, svg
from ovig.evaluation.reports.page import Picture, Section

# These limit the curves of a chart, and those that have a colour and a name of their own.
_MOST_CURVES, _MOST_NAMED = 200, 8
_CURVE_POINTS = 400
_AUC = "ROC AUC is the area under the curve: 1 is perfect, and 0.5 is chance."
_AVERAGE = "Average precision sums up the curve, and 1 is perfect."


def curve_section(result: Evaluation) -> Section:
    """Return the section with the ROC, precision-recall and calibration charts."""
    section = Section("How good the probabilities are", thumbnails=True)
    has_positive = result.positive is not None
    chosen = [
        record
        for record in result.per_class
        if record["auc"] is not None and result.positive in (None, record["class"])
    ]
    subject = repr(result.positive) if has_positive else "each class"
    if chosen:
        note = (
            f"The model gives each row a probability of being {subject}. The curves show what "
            "happens if the rows that reach some threshold are flagged. A lower threshold finds "
            "more rows of the class, and also flags more rows wrongly."
        )
        note += "" if has_positive else " Each line is one class against all the others."
        if len(chosen) > _MOST_CURVES:
            note += f" Only the {_MOST_CURVES} of {len(chosen):,} with the lowest AUC are drawn."
            chosen = sorted(chosen, key=lambda record: record["auc"])[:_MOST_CURVES]
        section.notes.append(note)
        rates = [_rates(ranking_of(result, record["class"])) for record in chosen]
        names = [textwrap.fill(repr(record["class"]), 40, max_lines=4) for record in chosen]
        lines = [(false_alarms, recall) for recall, false_alarms, _ in rates]
        roc = _chart(lines, [0, 1], ("false positive rate", "recall"), names=names)
        lines = [(recall, precision) for recall, _, precision in rates]
        blind_guess = [chosen[0]["rows"] / result.rows] * 2 if has_positive else None
        flags = _chart(lines, blind_guess, ("recall", "precision"), names=names)
        guess = " The dotted line is a random guess."
        section.pictures += [
            Picture("ROC curve", roc, f"The top left is best.{guess} {_AUC}"),
            Picture(
                "Precision and recall",
                flags,
                f"The top right is best.{guess * has_positive} {_AVERAGE}",
            ),
        ]
    if tenths := result.calibration:
        points = [(tenth["predicted"], tenth["observed"], tenth["rows"]) for tenth in tenths]
        predicted, observed, rows = np.array(points).T
        labels = "predicted probability", "how often it came true"
        note = (
            f"This is the probability of {subject if has_positive else 'the likeliest class'}. On "
            "the dotted line, a probability of 70% comes true 70% of the time. Larger dots stand "
            "for more rows. The calibration error is the rows' mean distance from that line."
        )
        chart = _chart([(predicted, observed)], [0, 1], labels, dots=rows)
        section.pictures.append(Picture("Calibration", chart, note))
    return section


@svg
def _chart(
    lines: Sequence[tuple[Floats, Floats]],
    guide: Sequence[float] | None,
    labels: tuple[str, str],
    *,
    names: Sequence[str] = (),
    dots: Floats | None = None,
) -> Any:
    """Draw `lines`, each a pair of x and y, in the unit square, whose axes have these `labels`.

    `guide` has the heights of a dotted line at the left and right. `names` are for the legend.
    `dots` has a weight for each point of the first line, which is drawn as a dot of that size.
    """
    few = len(lines) <= _MOST_NAMED
    has_legend = few and len(names) > 1
    axes = new_axes(3.7 + 0.2 * len("\n".join(names).splitlines()) * has_legend, 4.1)
    if guide:
        axes.plot([0, 1], guide, ":", color=GREY)
    for j, (x, y) in enumerate(lines):
        colour, width, alpha = (COLOURS[j], 2, 1) if few else (COLOURS[0], 1, 0.4)
        axes.plot(x, y, color=colour, lw=width, alpha=alpha)
    if has_legend:
        axes.figure.legend(axes.lines[-len(names) :], names, loc="outside lower center")
    if dots is not None:
        axes.scatter(*lines[0], s=12 + 250 * dots / dots.sum(), color=COLOURS[0], zorder=3)
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(color="#e6e9ee")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:.0%}")
    return axes


def _rates(ranking: Ranking) -> Floats:
    """Return recall, false positive rate and precision, as an array of shape (3, points).

    The points are spread evenly along the length of the curves, so that few are needed.
    """
    true, false = ranking.counts()
    precision = true[1:] / (true + false)[1:]
    rates = np.array([true / true[-1], false / false[-1], np.append(precision[0], precision)])
    distance = np.abs(np.diff(rates, prepend=0)).sum(axis=0).cumsum()
    return rates[
        :, np.unique(np.searchsorted(distance, np.linspace(0, distance[-1], _CURVE_POINTS)))
    ]
