"""A plot of the test-then-train error over time. It needs the `plot` extra."""

from pathlib import Path

import numpy as np

from ovig.evaluation.measuring.metrics import Evaluation, stretches
from ovig.evaluation.reports.drawing import check_output, new_axes
from ovig.storage.drafts import output

_MOST_STRETCHES, _FEWEST_ROWS = 64, 20


def check_plot(path: str) -> None:
    """Raise now, before any row is read, if `plot_error` could not write to `path`."""
    check_output(path, "plot", [".png", ".svg", ".pdf"])


def plot_error(result: Evaluation, title: str, path: str) -> None:
    """Plot the cumulative error and the error in each stretch of rows, with the two baselines.

    The result must come from `run_prequential`. The ending of `path` decides the format.
    """
    axes = new_axes(4.2, 8)
    parts = min(_MOST_STRETCHES, max(1, result.rows // _FEWEST_ROWS))
    rows, mistakes = stretches(result.curve, parts)
    edges = np.cumsum([0, *rows])
    axes.stairs(mistakes / rows, edges, fill=True, color="#bcd8ec", label="in each stretch")
    axes.plot(*result.curve.T, color="#0072b2", label=f"so far ({result.error:.3f})")
    for name, error, colour, dashes in (
        ("previous label", result.previous_label_error, "#d55e00", "--"),
        ("commonest class", result.majority_error, "#666666", ":"),
    ):
        axes.axhline(error, color=colour, linestyle=dashes, label=f"{name} ({error:.3f})")
    axes.set(xlabel="rows", ylabel="error", xlim=(0, result.rows), ylim=(0, None))
    axes.set_title(title, parse_math=False)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside lower center", ncols=4, frameon=False)
    with output(path) as file:
        axes.figure.savefig(file, format=Path(path).suffix.lower()[1:], dpi=150)
