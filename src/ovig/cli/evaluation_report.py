"""An evaluation, laid out for a terminal."""

from collections.abc import Sequence

import numpy as np

from ovig.cli.outputs import print_rows
from ovig.evaluation.metrics import Evaluation

# A confusion matrix of more classes would wrap; --json always has it.
_MOST_CLASSES = 12
_CURVE_STEPS = 5


def print_evaluation(model: str, result: Evaluation, fold_errors: Sequence[float] | None) -> None:
    """`fold_errors` is None for test-then-train."""
    method = f"{len(fold_errors)}-fold cross-validation" if fold_errors else "test-then-train"
    lines = [
        ("model", f"{model}, {method}"),
        ("rows", f"{result.rows:,} in {result.seconds:.2f} s"),
        ("error", f"{result.error:.4f}"),
        ("  always the commonest class", f"{result.majority_error:.4f}"),
    ]
    if fold_errors:
        lines.append(("  best and worst fold", f"{min(fold_errors):.4f}, {max(fold_errors):.4f}"))
    if (k := min(max(result.top_k_error), len(result.classes) - 1)) > 1:
        lines.append((f"top-{k} error", f"{result.top_k_error[k]:.4f}"))
    lines += [("log loss", f"{result.log_loss:.4f}"), ("kappa", f"{result.kappa:.4f}")]
    print_rows(lines, numeric_from=2)

    if not fold_errors:
        points = np.linspace(0, len(result.curve) - 1, _CURVE_STEPS + 1)[1:]
        seen, errors = result.curve[np.unique(points.astype(int))].T
        print()
        print_rows(
            [
                ["after rows", *(f"{n:,.0f}" for n in seen)],
                ["error so far", *(f"{error:.4f}" for error in errors)],
            ]
        )
    if len(result.classes) <= _MOST_CLASSES:
        print()
        counts = zip(result.classes, result.confusion.tolist(), strict=True)
        print_rows([["true \\ predicted", *result.classes], *([c, *row] for c, row in counts)])
