"""The headline figures and the tables of a score's report."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ovig.evaluation.measuring.metrics import Evaluation, group_figures
from ovig.evaluation.reports.mistakes import confusions, worst_first
from ovig.evaluation.reports.page import Cell, Listing, Section, as_text
from ovig.evaluation.reports.rate_tables import (
    disparity_table,
    missing_rates,
    rate_notes,
    rate_tables,
)
from ovig.wording import counted

# A matrix of more classes could not be read, and a part of one would hide most of the mistakes.
_MOST_CLASSES, _MOST_CONFUSIONS = 30, 20
# The heading and the format of each measure, under its name in an `Evaluation` or in its records.
_MEASURES = {
    "rows": ("rows", ","),
    "mistakes": ("mistakes", ","),
    "flagged": ("rows flagged", ","),
    "error": ("error", ".1%"),
    "log_loss": ("log loss", ".3f"),
    "auc": ("ROC AUC", ".3f"),
    "average_precision": ("average precision", ".3f"),
    "calibration_error": ("calibration error", ".1%"),
    "precision": ("precision", ".1%"),
    "recall": ("recall", ".1%"),
    "f1": ("F1", ".3f"),
    "false_positive_rate": ("false positive rate", ".1%"),
    "no_answer": ("no answer", ".1%"),
    "demographic_parity_ratio": ("demographic parity ratio", ".3f"),
    "equalized_odds_ratio": ("equalized odds ratio", ".3f"),
}
_SETTING_NAMES = {"threshold": "a threshold", "abstain": "abstention"}


def headlines(
    result: Evaluation, settings: Iterable[str], by: str | None
) -> list[tuple[str, str, str]]:
    """Return the main figures, each with its name, and with what it is of and depends on.

    `settings` names the decision settings that are in force, and `by` the column of the groups.
    """
    names = [_SETTING_NAMES.get(name, name) for name in settings]
    decided = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    decided = decided and f"with {decided}"
    # Of the settings, only the priors change the probabilities.
    adjusted = "with priors" if "priors" in names else ""
    positive = "" if result.positive is None else f"for {result.positive!r}"
    groups = positive, f"by {by!r}" if by else "", decided
    scopes = {
        "error": (decided,),
        "auc": (positive or "mean of the classes", adjusted),
        "average_precision": (positive or "mean of the classes", adjusted),
        "log_loss": (adjusted,),
        "calibration_error": (positive or "for the likeliest class", adjusted),
        "demographic_parity_ratio": groups,
        "equalized_odds_ratio": groups,
    }
    return [
        (format(value, _MEASURES[key][1]), _MEASURES[key][0], ", ".join(filter(None, scope)))
        for key, scope in scopes.items()
        if (value := getattr(result, key)) is not None
    ]


def answer_section(result: Evaluation) -> Section:
    """Return the section with the confusions, and the tables of classes and thresholds."""
    listings = [_matrix(result)] if len(result.classes) <= _MOST_CLASSES else []
    if len(result.classes) > 2 and (pairs := confusions(result)):
        rows = [
            (str(truth), [Cell(str(answer), prose=True), Cell(f"{count:,}")])
            for truth, answer, count in pairs[:_MOST_CONFUSIONS]
        ]
        counts = [count for *_, count in pairs]
        note = "Each line is a true class, and a wrong prediction that its rows got."
        if len(pairs) > _MOST_CONFUSIONS:
            note += (
                f" These are the commonest {_MOST_CONFUSIONS} of {len(pairs):,} such pairs, and "
                f"hold {sum(counts[:_MOST_CONFUSIONS]):,} of the {sum(counts):,} wrong "
                "predictions. The next table counts every mistake."
            )
        header = "true class", "predicted as", "rows"
        listings.append(Listing("Commonest confusions", note, header, rows))

    note = (
        "The worst class, with the lowest recall, comes first. Recall is the share of a class's "
        "rows that were predicted correctly, and the rest are its mistakes. Precision is the share "
        "of the predictions of a class that were right. A dash is a figure that these rows cannot "
        "give."
    )
    records = [(str(record["class"]), record) for record in worst_first(result)]
    measures = ["rows", "mistakes", "recall", "precision", "f1", "auc", "average_precision"]
    listings.append(_listing("Each class", note, "class", records, measures))
    if result.positive is not None:
        note = (
            f"Each line flags the rows whose probability of being {result.positive!r} is at "
            "least its threshold. It takes no account of the model's own threshold, costs or "
            "abstention."
        )
        records = [(f"{row['threshold']:.0%}", row) for row in result.thresholds if row["flagged"]]
        measures = ["flagged", "precision", "recall", "false_positive_rate"]
        listings.append(_listing("Thresholds", note, "threshold", records, measures))
    return Section("Predictions and mistakes", listings=listings)


def _matrix(result: Evaluation) -> Listing:
    """Return the confusion matrix, with a column for the rows that got no answer, if any did."""
    names, abstained, rows = [*map(str, result.classes)], bool(result.unanswered.any()), []
    for name, answers, unanswered in zip(names, result.confusion, result.unanswered, strict=True):
        counts = [*answers.tolist(), *[int(unanswered)] * abstained]
        total = max(sum(counts), 1)
        rows.append((name, [Cell(f"{n:,}", shade=n / total, faint=not n) for n in counts]))
    note = "For each true class, this counts the rows that got each prediction."
    header = ["true class", *names, *["(no answer)"] * abstained]
    return Listing("Confusion matrix", note, header, rows)


def group_section(result: Evaluation, by: str | None) -> Section:
    """Return the section that compares the groups of rows. `by` names their column, if known."""
    groups = f"{counted(len(result.groups), 'group')}{f' by the column {by!r}' if by else ''}"
    notes = [f"The rows are split into {groups}. The largest group comes first."]
    measures, note = ["rows", "error", "auc", "log_loss"], "A small group's figures are uncertain."
    if result.positive is not None:
        measures += ["precision", "recall"]
        note += f" ROC AUC, precision and recall are for the class {result.positive!r}."
    if result.unanswered.any():
        measures.append("no_answer")
    listings = [_listing("Accuracy in each group", note, "group", group_figures(result), measures)]
    if not result.rates:
        notes.append(f"Score again with a positive class named, since {missing_rates(result)}.")
        return Section("Each group", notes, listings=listings)
    title, note, header, lines = disparity_table(result, ".1%", ".3f")
    # The last two cells name groups.
    rows = [
        (name, [*map(Cell, cells[:-2]), *(Cell(cell, prose=True) for cell in cells[-2:])])
        for name, *cells in lines
    ]
    listings.insert(0, Listing(title.capitalize(), note, ["measure", *header], rows))
    for title, note, header, lines in rate_tables(result, ".1%", ".3f"):
        rows = [(name, [*map(Cell, cells)]) for name, *cells in lines]
        listings.append(Listing(title.capitalize(), note, ["group", *header], rows))
    notes.append(f"The rates are for the class {result.positive!r}.")
    return Section("Each group", [" ".join(notes), *rate_notes(result)], listings=listings)


def _listing(
    title: str,
    note: str,
    subject: str,
    records: Sequence[tuple[str, Mapping[str, Any]]],
    measures: Sequence[str],
) -> Listing:
    """Return a table of some `measures` of the records. `subject` heads their names."""
    rows = [
        (name, [Cell(as_text(record[key], _MEASURES[key][1])) for key in measures])
        for name, record in records
    ]
    return Listing(title, note, [subject, *(_MEASURES[key][0] for key in measures)], rows)
