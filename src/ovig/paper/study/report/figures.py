"""The report's drawings. Each function draws on new axes, which `svg` turns into SVG bytes.

The drawings hold only the models' names. A data set's name comes from the user, and goes in the
caption.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ovig.evaluation.reports.drawing import COLOURS, GREY, new_axes, svg
from ovig.paper.study.published import METHODS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "osD^v<>P*Xph"
_BAR, _PAPER = "#7fb2d9", "#8a5200"


class Series(NamedTuple):
    """The points of one line in a drawing."""

    x: ArrayLike
    y: ArrayLike
    spread: ArrayLike | None = None
    """Half the length of an error bar at each point."""
    paper: ArrayLike | None = None
    """The paper's y at each point."""


def _row_axes(rows: int) -> "Axes":
    """Return axes that are tall enough for so many rows, with the first row at the top."""
    axes: Axes = new_axes(1.2 + 0.3 * rows)
    axes.invert_yaxis()
    return axes


def _legend_above(axes: "Axes") -> None:
    """Put a legend above the axes, if anything in them has a label."""
    if axes.get_legend_handles_labels()[0]:
        axes.figure.legend(loc="outside upper center", ncols=4)


@svg
def bars(
    label: str,
    values: Mapping[str, float],
    paper: Sequence[float],
    spreads: Sequence[float] | None = None,
    majority: float | None = None,
    log: bool = False,
) -> "Axes":
    """Draw a horizontal bar for each model's value, with a diamond at the paper's unless it is NaN.

    `label` names the x axis, which `log` makes logarithmic. `spreads` adds a whisker to each bar,
    and `majority` adds a dotted vertical line.
    """
    axes = _row_axes(len(values))
    axes.barh(list(values), list(values.values()), xerr=spreads, color=_BAR, capsize=3, log=log)
    if not np.isnan(paper).all():
        axes.plot(paper, list(values), "D", color=_PAPER, ms=5, label="the paper")
    if majority is not None:
        axes.axvline(majority, color=GREY, ls=":", label="majority class")
    if log:
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    axes.set_xlabel(label)
    _legend_above(axes)
    return axes


@svg
def verdicts(control: str, tallies: Mapping[str, Sequence[int]]) -> "Axes":
    """Draw the control's wins, draws and losses against each rival as a stacked bar."""
    axes = _row_axes(len(tallies))
    counts, left = np.array(list(tallies.values())), np.zeros(len(tallies))
    kinds = {f"{control} wins": _BAR, "draws": "#dde2e9", "loses": "#f0a875"}
    for (kind, colour), column in zip(kinds.items(), counts.T, strict=True):
        drawn = axes.barh(list(tallies), column, left=left, color=colour, label=kind)
        axes.bar_label(drawn, [count or "" for count in column], label_type="center")
        left += column
    axes.set_xlabel("sets")
    axes.locator_params(axis="x", integer=True)
    _legend_above(axes)
    return axes


@svg
def lines(
    series: Mapping[str, Series],
    majority: Series,
    labels: tuple[str, str],
    models: Sequence[str],
    curves: bool = False,
) -> "Axes":
    """Draw a line for each model, a dashed one for the paper's, and a dotted one for `majority`.

    `labels` names the x and y axes. The paper's methods always have the same colours, and other
    models take theirs from their order in `models`. With `curves`, which is for learning curves,
    the drawing is small, and has no markers and a logarithmic x axis.
    """
    axes: Axes = new_axes(2.6, 4.4) if curves else new_axes(3.5)
    places = [*METHODS, *(model for model in models if model not in METHODS)]
    for model, line in series.items():
        place = places.index(model)
        colour, marker = COLOURS[place % len(COLOURS)], _MARKERS[place % len(_MARKERS)]
        marker = "" if curves else marker
        axes.plot(line.x, line.y, label=model, color=colour, lw=1.3, ms=4, marker=marker)
        if line.spread is not None:
            axes.errorbar(line.x, line.y, line.spread, fmt="none", color=colour, lw=0.7, capsize=2)
        if line.paper is not None:
            axes.plot(line.x, line.paper, "--", color=colour, lw=0.8)
    axes.plot(majority.x, majority.y, ":", color=GREY, label="majority")
    if curves:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
    else:
        axes.set_xticks(majority.x)
    axes.set(xlabel=labels[0], ylabel=labels[1], ylim=(0, None))
    axes.figure.legend(loc="outside right upper")
    return axes


@svg
def critical_difference(ranks: Mapping[str, float], difference: float) -> "Axes":
    """Draw each model at its mean rank, with a bar across each group within `difference`."""
    ordered = sorted(ranks, key=ranks.__getitem__)
    values = [ranks[model] for model in ordered]
    groups: list[tuple[float, float]] = []
    for low in values:
        high = max(value for value in values if value - low <= difference)
        inside_last_group = groups and high <= groups[-1][1]
        if sum(low <= value <= high for value in values) > 1 and not inside_last_group:
            groups.append((low, high))
    top = -0.5 * (len(groups) + 1)
    axes = _row_axes(len(ordered) + 1 + len(groups) // 2)
    axes.plot([1, 1 + difference], [top - 0.5] * 2, "|-", color="black")
    label = f"critical difference {difference:.2f}"
    axes.annotate(label, (1, top - 0.5), (0, 6), textcoords="offset points", fontsize=9)
    for place, (low, high) in enumerate(groups, start=1):
        axes.plot([low - 0.03, high + 0.03], [top + 0.5 * place] * 2, color="black", lw=3)
    axes.vlines(values, top, range(len(values)), color=GREY, lw=0.7)
    axes.hlines(range(len(values)), 0, values, color=GREY, lw=0.7)
    axes.plot(values, range(len(values)), "o", color=COLOURS[0])
    axes.set_yticks(range(len(values)), [f"{model}  {ranks[model]:.2f}" for model in ordered])
    axes.set(xlabel="mean rank (1 is best)", xlim=(0.8, max(len(values), 1 + difference) + 0.2))
    axes.set_ylim(len(values) - 0.5, top - 1.6)
    return axes
