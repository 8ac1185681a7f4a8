"""The page that `score` and `drift` write, for a reader who has never used ovig."""

import math
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from ovig.arrays import Floats
from ovig.evaluation.columns.drift_detection import Drift
from ovig.evaluation.explaining.importance import importances
from ovig.evaluation.measuring.metrics import Evaluation, rankings_of
from ovig.evaluation.measuring.ranking import Ranking
from ovig.evaluation.reports.drawing import COLOURS, GREY, check_output, new_axes, svg
from ovig.evaluation.reports.page import Cell, Listing, Picture, Report, Section
from ovig.extras import require
from ovig.model.model import Model
from ovig.storage.drafts import Location, output
from ovig.wording import counted, listed, shown

_MOST_LINES, _MOST_CLASSES, _MOST_NAMED, _CURVE_POINTS = 40, 20, 8, 400


def check_report(path: Location) -> None:
    """Refuse now what `write_report` would."""
    check_output(path, "report", [".html", ".htm"])
    require("jinja2", "plot")


def write_report(
    path: Location, model: Model, rows_from: str, result: Evaluation | None, drift: Drift | None
) -> None:
    """`rows_from` says where the new rows came from."""
    target = model.schema.conventions.target
    new = (result or drift or model).rows
    notes = [
        f"This {model.name} model learned from {counted(round(model.rows), 'row')}. It is "
        f"{'tested on' if result else 'compared with'} {counted(new, 'row')}{rows_from}."
    ]
    sections, figures = [], []
    if result:
        notes.append(_verdict(result))
        sections += [_curves(result), _answers(result), *_groups(result)]
        figures += _headlines(result)
    weights = importances(model)
    by_name = {} if weights is None else dict(zip(model.order, weights.tolist(), strict=True))
    if drift:
        notes.append(_drift_verdict(drift, by_name))
        figures.append((f"{len(drift.drifted):,} of {len(drift.columns):,}", "columns shifted"))
        sections.append(_shifts(drift, by_name))
    if any(by_name.values()):
        sections.insert(len(sections) - bool(result and drift), _importances(by_name))
    title = f"How well the model predicts {shown(target) if target else 'the class'}"
    title = title if result else "Have the model's inputs moved?"
    page = Report(title, notes, sections, figures).html(f"Made by ovig {version('ovig')}.")
    with output(path) as file:
        file.write(page.encode("utf-8", "replace"))


def _cell(value: float | None, form: str = ".1%", **style: Any) -> Cell:
    return Cell("" if value is None else format(value, form), **style)


def _cut(count: int, most: int = _MOST_LINES) -> str:
    return f" These are the first {most} of {count:,}." if count > most else ""


def _verdict(result: Evaluation) -> str:
    told = (
        f"It is wrong on {result.error:.1%} of them. Always answering the commonest class would "
        f"be wrong on {result.majority_error:.1%}."
    )
    if result.unanswered is not None and (left := int(result.unanswered.sum())):
        told += f" It gave no answer to {counted(left, 'row')}, which counts as wrong."
    return told


def _headlines(result: Evaluation) -> list[tuple[str, str]]:
    figures = (
        (result.error, ".1%", "error"),
        (result.auc, ".3f", "ROC AUC"),
        (result.average_precision, ".3f", "average precision"),
        (result.log_loss, ".3f", "log loss"),
        (result.calibration_error, ".1%", "calibration error"),
    )
    return [(format(value, form), name) for value, form, name in figures if value is not None]


@svg
def _chart(
    lines: Sequence[tuple[Floats, Floats]],
    guide: Sequence[float] | None,
    labels: tuple[str, str],
    *,
    names: Sequence[str] = (),
    dots: Floats | None = None,
) -> Any:
    """Lines in the unit square, with a dotted `guide` from one side to the other."""
    axes = new_axes(3.7, 4.1)
    if guide:
        axes.plot([0, 1], guide, ":", color=GREY)
    few = len(lines) <= _MOST_NAMED
    for j, (x, y) in enumerate(lines):
        axes.plot(x, y, color=COLOURS[j * few], lw=1 + few, alpha=1 if few else 0.4)
    if few and len(names) > 1:
        axes.legend(axes.lines[-len(names) :], names, loc="lower right")
    if dots is not None:
        axes.scatter(*lines[0], s=12 + 250 * dots / dots.sum(), color=COLOURS[0], zorder=3)
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(color="#e6e9ee")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:.0%}")
    return axes


def _rates(ranking: Ranking) -> Floats:
    """Recall, false alarms and precision, at thresholds that are evenly spread along the curves."""
    true, false = ranking.counts()
    precision = true[1:] / (true + false)[1:]
    rates = np.array([true / true[-1], false / false[-1], np.append(precision[0], precision)])
    way = np.abs(np.diff(rates, prepend=0)).sum(axis=0).cumsum()
    return rates[:, np.unique(np.searchsorted(way, np.linspace(0, way[-1], _CURVE_POINTS)))]


def _curves(result: Evaluation) -> Section:
    section = Section("How well it ranks the rows", thumbnails=True)
    one = result.positive is not None
    known = [it for it in result.per_class if it["auc"] is not None]
    chosen = [it for it in known if not one or it["class"] == result.positive]
    rankings, subject = rankings_of(result), shown(result.positive) if one else "a class"
    if rates := [_rates(rankings[it["class"]]) for it in chosen[:_MOST_LINES]]:
        section.notes.append(
            f"The model gives each row a probability of being {subject}. A lower threshold finds "
            "more of those rows, and raises more false alarms."
            + ("" if one else f" Each line is one class.{_cut(len(chosen))}")
        )
        labels, names = ("false alarms", "found (recall)"), [shown(it["class"]) for it in chosen]
        roc = _chart([(it[1], it[0]) for it in rates], [0, 1], labels, names=names)
        blind = [chosen[0]["rows"] / result.rows] * 2 if one else None
        labels = "found (recall)", "right when flagged (precision)"
        precision = _chart([(it[0], it[2]) for it in rates], blind, labels)
        section.pictures += [
            Picture("ROC curve", roc, "Best at the top left. The dotted line is a blind guess."),
            Picture("Precision and recall", precision, "Best at the top right."),
        ]
    if tenths := result.calibration:
        said, seen, rows = np.array(
            [[it[n] for it in tenths] for n in ("predicted", "observed", "rows")]
        )
        labels = (
            "probability given" + " to the likeliest class" * (not one),
            "how often it was true",
        )
        note = "On the dotted line, a probability means what it says. Larger dots hold more rows."
        section.pictures.append(
            Picture("Calibration", _chart([(said, seen)], [0, 1], labels, dots=rows), note)
        )
    return section


def _answers(result: Evaluation) -> Section:
    classes = result.per_class
    largest = sorted(range(len(classes)), key=lambda k: -classes[k]["rows"])
    some, names = sorted(largest[:_MOST_CLASSES]), [*map(str, result.classes)]
    rows = []
    for k in some:
        counts, total = result.confusion[k, some].tolist(), max(classes[k]["rows"], 1)
        rows.append((names[k], [Cell(f"{n:,}", shade=n / total) for n in counts]))
    note = "Each row is a true class, and each column an answer." + _cut(len(names), _MOST_CLASSES)
    listings = [Listing("Confusion matrix", note, ["true class", *(names[k] for k in some)], rows)]

    rows = [
        (
            str(it["class"]),
            [Cell(f"{it['rows']:,}"), *(_cell(it[n]) for n in ("precision", "recall"))]
            + [_cell(it[n], ".3f") for n in ("f1", "auc", "average_precision")],
        )
        for it in (classes[k] for k in largest[:_MOST_LINES])
    ]
    note = "Precision is how often an answer is right, and recall how much of a class is found."
    header = "class", "rows", "precision", "recall", "F1", "ROC AUC", "average precision"
    listings.append(Listing("Each class", note + _cut(len(classes)), header, rows))
    if result.positive is not None:
        measures = "precision", "recall", "false_positive_rate"
        rows = [
            (
                f"{it['threshold']:.0%}",
                [Cell(f"{it['flagged']:,}"), *(_cell(it[n]) for n in measures)],
            )
            for it in result.thresholds
            if it["flagged"]
        ]
        note = f"What comes of answering {shown(result.positive)} from each probability up."
        columns = "threshold", "rows flagged", "precision", "recall", "false alarms"
        listings.append(Listing("Thresholds", note, columns, rows))
    return Section("Its answers", listings=listings)


def _groups(result: Evaluation) -> Iterator[Section]:
    rows = []
    for name, group in list(result.groups.items())[:_MOST_LINES]:
        cells = [Cell(f"{group.rows:,}"), _cell(group.error)]
        cells += [_cell(value, ".3f") for value in (group.auc, group.log_loss)]
        own = (it for it in group.per_class if it["class"] == result.positive)
        cells += [_cell(it[measure]) for it in own for measure in ("precision", "recall")]
        rows.append(("(gap)" if name is None else str(name), cells))
    if rows:
        header = ["group", "rows", "error", "ROC AUC", "log loss", "precision", "recall"]
        note = "The figures of a small group are uncertain." + _cut(len(result.groups))
        listing = Listing("", note, header[: len(rows[0][1]) + 1], rows)
        yield Section("Each group", listings=[listing])


def _importances(by_name: dict[str, float]) -> Section:
    ranked = sorted(by_name.items(), key=lambda item: -item[1])[:_MOST_LINES]
    rows = [(name, [_cell(share, bar=share / ranked[0][1])]) for name, share in ranked]
    note = "Each column's share of what the columns say about the class." + _cut(len(by_name))
    return Section(
        "Which columns matter", listings=[Listing("", note, ["column", "importance"], rows)]
    )


def _drift_verdict(drift: Drift, by_name: dict[str, float]) -> str:
    if not (names := drift.drifted):
        return "No column differs from the rows that it learned, beyond chance and small changes."
    told = f"{counted(len(names), 'column')} shifted since it learned: {listed(names)}."
    if any(by_name.values()):
        share = math.fsum(by_name[name] for name in names)
        told += f" That is {share:.0%} of the columns' importance."
    return told


def _shifts(drift: Drift, by_name: dict[str, float]) -> Section:
    rows = [
        (
            it.name,
            [
                _cell(it.effect, ".2f", bar=min(it.effect, 1), strong=it.drifted, alarm=it.drifted),
                _cell(by_name.get(it.name)),
                Cell("; ".join(it.changes.values()) or "no clear change", prose=True),
            ],
        )
        for it in drift.columns[:_MOST_LINES]
    ]
    note = (
        "The effect is in standard deviations, or their equal: 0.2 is small, 0.5 medium and 0.8 "
        "large. A change is named if it reaches 0.1 and chance cannot explain it."
    )
    header = "column", "effect", "importance", "from the rows learned to these"
    return Section(
        "Shifted columns", listings=[Listing("", note + _cut(len(drift.columns)), header, rows)]
    )
