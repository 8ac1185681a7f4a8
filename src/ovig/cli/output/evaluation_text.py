"""Printing an evaluation as text for a terminal."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ovig.cli.output.printing import print_listing, print_rows
from ovig.evaluation.measuring.folds import Folds
from ovig.evaluation.measuring.grouped_folds import MOST_DEALT, GroupedFolds
from ovig.evaluation.measuring.metrics import Evaluation, group_figures, stretches
from ovig.evaluation.measuring.row_order import Sign
from ovig.evaluation.reports.mistakes import confusions, worst_first
from ovig.evaluation.reports.rate_tables import (
    disparity_table,
    missing_rates,
    rate_notes,
    rate_tables,
)
from ovig.model.model import Model
from ovig.wording import counted, shown

# A confusion matrix of more classes would wrap; --json always has it.
_MOST_CLASSES, _MOST_CONFUSIONS = 12, 10
_CURVE_STEPS = 5
# Notes wrap at this width, and two names of this length keep the groups' comparison within it.
_WIDTH, _LONGEST_NAME = 100, 12
# The model that a hint recommends for rows that drift.
_FOR_DRIFT = "adaptive"


def print_evaluation(
    model: str,
    result: Evaluation,
    folds: Folds | None,
    fold_errors: Sequence[float] | None,
    delay: int = 0,
) -> None:
    """Print the result of `ovig evaluate` for the kind of model whose name is `model`.

    `fold_errors` has the error in each of the `folds`, and both are None for test-then-train.
    `delay` is the number of rows by which the labels came late.
    """
    method = f"{folds.count}-fold cross-validation" if folds else "test-then-train"
    method += f", labels {counted(delay, 'row')} late" if delay else ""
    sizes = []
    if isinstance(folds, GroupedFolds):
        method += f", grouped by {shown(folds.column)}"
        sizes = [
            ("  groups", f"over {MOST_DEALT:,}" if folds.groups is None else f"{folds.groups:,}"),
            ("  smallest, largest fold", f"{folds.rows.min():,} and {folds.rows.max():,} rows"),
        ]
    _print_figures(f"{model}, {method}", result, fold_errors, sizes=sizes)
    if not fold_errors:
        seen, mistakes = np.cumsum(stretches(result.curve, _CURVE_STEPS), axis=1)
        print()
        print_rows(
            [
                ["after rows", *(f"{n:,.0f}" for n in seen)],
                ["error so far", *(f"{error:.4f}" for error in mistakes / seen)],
            ]
        )
    _print_classes(result)


def order_hint(sign: Sign, model: Model) -> str | None:
    """Return advice for rows that look sorted or drifting, or None if the model follows drift."""
    if sign.kind == "sorted":
        return (
            f"looks sorted by class ({sign.evidence}), so this error says little about new rows: "
            "try --shuffle 0 or --folds 10"
        )
    if model.name == _FOR_DRIFT or model.recipe.half_life:
        return None
    return (
        f"looks drifting ({sign.evidence}): if its rows are in time order, try --model "
        f"{_FOR_DRIFT}; if not, --shuffle 0"
    )


def print_score(model: str, result: Evaluation, by: str | None, settings: Iterable[str]) -> None:
    """Print the result of `ovig score`.

    `by` names any column whose groups were measured. `settings` has a sentence for each decision
    setting that is in force.
    """
    unanswered = 0 if result.unanswered is None else int(result.unanswered.sum())
    _print_figures(model, result, unanswered=unanswered)
    for sentence in settings:
        print(f"\n{textwrap.fill(sentence, _WIDTH)}")
    _print_classes(result)
    print_probabilities(result)
    _print_records({f"by {by}": name} | figures for name, figures in group_figures(result))
    if result.rates:
        _print_rates(result)
    elif hint := positive_hint(result):
        print()
        print(textwrap.fill(f"hint: {hint}", _WIDTH, break_on_hyphens=False))


def positive_hint(result: Evaluation) -> str | None:
    """Return what is needed for the groups' rates, or None unless they are missing."""
    if result.groups and not result.rates:
        return f"{missing_rates(result)}: pass --positive CLASS"
    return None


def _print_rates(result: Evaluation) -> None:
    """Print each group's rates, how far they differ, and any notes on them."""
    between = disparity_table(result, ".3f", ".3f", _LONGEST_NAME)
    print(f"\nThe rates below are for the class {shown(result.positive)}.")
    for title, _, header, rows in (*rate_tables(result, ".3f", ".3f"), between):
        print_listing([title, *header], [[cell or "-" for cell in row] for row in rows])
    print()
    for note in (between.note, *rate_notes(result)):
        print(textwrap.fill(note, _WIDTH))


def print_probabilities(result: Evaluation) -> None:
    """Print the calibration table, and if there is a positive class, the table of thresholds."""
    subject = "likeliest class" if result.positive is None else shown(result.positive)
    _print_records(
        {f"p({subject})": f"{row.pop('from'):.1f} and up"} | row for row in result.calibration
    )
    if result.positive is not None:
        _print_records(
            row | {"threshold": f"{row['threshold']:g}"}
            for row in result.thresholds
            if row["flagged"]
        )


def _print_figures(
    model: str,
    result: Evaluation,
    fold_errors: Sequence[float] | None = None,
    unanswered: int = 0,
    sizes: Sequence[tuple[str, str]] = (),
) -> None:
    """Print the headline figures.

    `unanswered` counts the rows on which the model abstained. `sizes` has further lines to go
    beneath the number of rows.
    """
    lines = [
        ("model", model),
        ("rows", f"{result.rows:,} in {result.seconds:.2f} s"),
        *sizes,
        ("error", f"{result.error:.4f}"),
    ]
    if unanswered:
        lines.append(("  of which no answer", f"{unanswered / result.rows:.4f}"))
    lines.append(("  always the commonest class", f"{result.majority_error:.4f}"))
    if result.previous_label_error is not None:
        lines.append(("  always the previous label", f"{result.previous_label_error:.4f}"))
    if fold_errors:
        lines.append(("  best and worst fold", f"{min(fold_errors):.4f}, {max(fold_errors):.4f}"))
    if (k := min(max(result.top_k_error), len(result.classes) - 1)) > 1:
        lines.append((f"top-{k} error", f"{result.top_k_error[k]:.4f}"))
    of = "mean of the classes" if result.positive is None else f"for {shown(result.positive)}"
    lines += [
        ("log loss", f"{result.log_loss:.4f}"),
        ("kappa", f"{result.kappa:.4f}"),
        ("ROC AUC", f"{_cell(result.auc)} ({of})"),
        ("average precision", f"{_cell(result.average_precision)} ({of})"),
        ("calibration error", _cell(result.calibration_error)),
    ]
    print_rows(lines, numeric_from=2)


def _print_classes(result: Evaluation) -> None:
    """Print the confusion matrix, or else the commonest confusions, and each class's measures."""
    if len(result.classes) <= _MOST_CLASSES:
        print()
        counts = zip(result.classes, result.confusion.tolist(), strict=True)
        print_rows([["true \\ predicted", *result.classes], *([c, *row] for c, row in counts)])
        _print_records(result.per_class)
        return
    if pairs := confusions(result):
        header = "true class", "predicted as", "rows"
        print_listing(header, pairs, numeric_from=2, most=_MOST_CONFUSIONS)
    _print_records({"class, worst first": it.pop("class")} | it for it in worst_first(result))


def _print_records(records: Iterable[Mapping[str, Any]]) -> None:
    """Print a table with a column for each key. The value of the first key names the row."""
    if rows := list(records):
        first, *others = rows[0]
        lines = [[row[first], *(_cell(row[key]) for key in others)] for row in rows]
        print_listing([first, *(key.replace("_", " ") for key in others)], lines)


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
