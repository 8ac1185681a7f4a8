"""An evaluation, laid out for a terminal."""

from collections.abc import Sequence

import numpy as np

from ovig.cli.outputs import print_rows
from ovig.evaluation.metrics import Evaluation, stretches
from ovig.reading.cells import counted

# A confusion matrix of more classes would wrap; --json always has it.
_MOST_CLASSES = 12
_CURVE_STEPS = 5


def print_evaluation(
    model: str, result: Evaluation, fold_errors: Sequence[float] | None, delay: int = 0
) -> None:
    """`fold_errors` is None for test-then-train."""
    method = f"{len(fold_errors)}-fold cross-validation" if fold_errors else "test-then-train"
    method += f", labels {counted(delay, 'row')} late" if delay else ""
    lines = [
        ("model", f"{model}, {method}"),
        ("rows", f"{result.rows:,} in {result.seconds:.2f} s"),
        ("error", f"{result.error:.4f}"),
        ("  always the commonest class", f"{result.majority_error:.4f}"),
    ]
    if result.previous_label_error is not None:
        lines.append(("  always the previous label", f"{result.previous_label_error:.4f}"))
    if fold_errors:
        lines.append(("  best and worst fold", f"{min(fold_errors):.4f}, {max(fold_errors):.4f}"))
    if (k := min(max(result.top_k_error), len(result.classes) - 1)) > 1:
        lines.append((f"top-{k} error", f"{result.top_k_error[k]:.4f}"))
    lines += [("log loss", f"{result.log_loss:.4f}"), ("kappa", f"{result.kappa:.4f}")]
    print_rows(lines, numeric_from=2)

    if not fold_errors:
        seen, mistakes = np.cumsum(stretches(result.curve, _CURVE_STEPS), axis=1)
        print()
        print_rows(
            [
                ["after rows", *(f"{n:,.0f}" for n in seen)],
                ["error so far", *(f"{error:.4f}" for error in mistakes / seen)],
            ]
        )
    if len(result.classes) <= _MOST_CLASSES:
        print()
        counts = zip(result.classes, result.confusion.tolist(), strict=True)
        print_rows([["true \\ predicted", *result.classes], *([c, *row] for c, row in counts)])
