"""The HTML page that `score` and `drift` write, for a reader who has never used ovig."""

import math
from collections.abc import Mapping

from ovig.evaluation.explaining.importance import importances
from ovig.evaluation.measuring.metrics import Evaluation
from ovig.evaluation.reports.curve_section import curve_section
from ovig.evaluation.reports.drawing import check_output
from ovig.evaluation.reports.page import Cell, Listing, Report, Section, as_text
from ovig.evaluation.reports.remarks import RowSource, class_remarks, row_remarks, settings_in_force
from ovig.evaluation.reports.score_sections import answer_section, group_section, headlines
from ovig.extras import require
from ovig.model.model import Model
from ovig.model.summary import Summary
from ovig.profiles.drift_tests import Drift
from ovig.storage.drafts import Location, output
from ovig.version import VERSION
from ovig.wording import counted, listed, shown

# This limits the columns that are ranked by importance, and those that are shown without a shift.
_MOST_COLUMNS = 40


def check_report(path: Location) -> None:
    """Raise now, before any row is read, if `write_report` could not write to `path`."""
    check_output(path, "report", [".html", ".htm"])
    require("jinja2", "plot")


def write_report(
    path: Location, model: Model, source: RowSource, result: Evaluation | None, drift: Drift | None
) -> None:
    """Write the page for the `result` of scoring some rows, for their `drift`, or for both."""
    target = model.schema.conventions.target
    new_rows = counted((result or drift or model).rows, "row")
    new_rows += f" from {listed(source.names, 3)}" if source.names else ""
    # Under a half-life the summary counts only what is left of the rows.
    rows = model.rows if model.recipe.half_life else Summary(model.state).rows
    notes = [
        f"This {model.name} model learned from {counted(round(rows), 'row')}. It is "
        f"{'tested on' if result else 'compared with'} {new_rows}."
    ]
    sections, figures, remarks = [], [], [*row_remarks(source)]
    if result:
        settings = settings_in_force(model)
        notes.append(_verdict(result))
        remarks = [*settings.values(), *remarks, *class_remarks(model, result)]
        sections += _score_sections(result, settings, source.by)
        figures += headlines(result, settings, source.by)
    weights = importances(model)
    importance = {} if weights is None else dict(zip(model.order, weights.tolist(), strict=True))
    if drift:
        notes.append(_drift_verdict(drift, importance))
        figures.append((f"{len(drift.drifted):,} of {len(drift.columns):,}", "columns shifted", ""))
    shifts = [_drift_section(drift, importance)] if drift else []
    ranked = [_importance_section(importance)] if any(importance.values()) else []
    # A page that is only about drift starts with the shifted columns.
    sections += ranked + shifts if result else shifts + ranked
    title = f"How well the model predicts {shown(target) if target else 'the class'}"
    title = title if result else "Do the new rows differ from the training data?"
    page = Report(title, notes, sections, figures, remarks).html(f"Made by ovig {VERSION}.")
    with output(path) as file:
        file.write(page.encode("utf-8", "replace"))


def _verdict(result: Evaluation) -> str:
    """Return the sentences that sum up the score."""
    text = f"It is wrong on {round(result.error * result.rows):,} of them, or {result.error:.1%}."
    if unanswered := int(result.unanswered.sum()):
        text += f" That includes {counted(unanswered, 'row')} to which it gave no answer."
    baseline = (
        f"Always predicting the commonest class would be wrong on {result.majority_error:.1%}"
    )
    return f"{text} {baseline}."


def _score_sections(
    result: Evaluation, settings: Mapping[str, str], by: str | None
) -> list[Section]:
    """Return the sections on a score. Each repeats those of the `settings` that bear on it."""
    curves, tables = curve_section(result), [answer_section(result)]
    tables += [group_section(result, by)] if result.groups else []
    curves.remarks = [settings["priors"]] if "priors" in settings else []
    for section in tables:
        section.remarks = [*settings.values()]
    return [curves, *tables]


def _importance_section(importance: dict[str, float]) -> Section:
    """Return the section that ranks the columns by their importance."""
    ranked = sorted(importance.items(), key=lambda item: -item[1])
    rows = [
        (name, [Cell(as_text(share, ".1%"), bar=share / ranked[0][1])])
        for name, share in ranked[:_MOST_COLUMNS]
    ]
    note = "A column's importance is its share of the influence on the model's predictions."
    if rest := [share for _, share in ranked[_MOST_COLUMNS:]]:
        note += (
            f" These are the {_MOST_COLUMNS} most important, which leaves {math.fsum(rest):.1%} "
            f"for {counted(len(rest), 'more column')}."
        )
    return Section(
        "Which columns matter", listings=[Listing("", note, ["column", "importance"], rows)]
    )


def _drift_verdict(drift: Drift, importance: dict[str, float]) -> str:
    """Return the sentences that sum up the drift."""
    if not (names := drift.drifted):
        return "No column differs from the training data, beyond chance and small changes."
    text = f"{counted(len(names), 'column')} shifted from the training data"
    text += f"{', the largest shift first' if len(names) > 1 else ''}: {listed(names, 3)}."
    if any(importance.values()):
        share = math.fsum(importance[name] for name in names)
        holds = "Together they hold" if len(names) > 1 else "It holds"
        text += f" {holds} {share:.0%} of the model's feature importance."
    return text


def _drift_section(drift: Drift, importance: dict[str, float]) -> Section:
    """Return the section that shows every shifted column, and some others, with its importance."""
    rows = []
    for column in drift.columns[: max(len(drift.drifted), _MOST_COLUMNS)]:
        size, drifted = column.effect, column.drifted
        effect = Cell(f"{size:.2f}", bar=min(size, 1), strong=drifted, alarm=drifted)
        changes = Cell("; ".join(column.changes.values()) or "no clear change", prose=True)
        share = Cell(as_text(importance.get(column.name), ".1%"))
        rows.append((column.name, [effect, share, changes]))
    note = (
        "The effect is the size of the change, on the scale of a shift of the mean in standard "
        "deviations: 0.2 is small, 0.5 medium and 0.8 large. A column has shifted if its effect "
        "reaches 0.1 and chance cannot explain it. In “A to B”, A is the figure for the training "
        "data, and B that for the new rows. “Gaps” are missing values. Of a column's known "
        "categories or words, only the one that changed most is named."
    )
    if rest := len(drift.columns) - len(rows):
        note += f" The table leaves out {counted(rest, 'more column')} with no clear change."
    header = "column", "effect", "importance", "what changed"
    return Section("Shifted columns", listings=[Listing("", note, header, rows)])
