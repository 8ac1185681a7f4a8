"""The sections that set models side by side: Tables 1-3 and A2, Figures 1 and 3, and the curves."""

from collections.abc import Sequence

import numpy as np

from ovig.evaluation.reports.page import Cell, Listing, Picture, Section, shown, with_spread
from ovig.paper.study import figures, published
from ovig.paper.study.outcomes import Grid
from ovig.wording import counted

_ARROWS = {"win": "↑", "draw": "", "loss": "↓"}


def sets_section(grid: Grid) -> Section:
    rows, remarks = [], []
    for name in grid.sets:
        printed = published.SHAPES.get(name) if grid.paper else None
        cells = []
        for measure in published.Shape._fields:
            ours, theirs = grid.about(name, measure), getattr(printed, measure, None)
            cells.append(Cell(shown(ours, ",.0f"), "" if theirs in (None, ours) else f"{theirs:,}"))
        rows.append((name, [*cells, Cell(shown(grid.about(name, "majority")))]))
        remarks += [f"Warning on {name}: {remark}" for remark in grid.warnings(name)]
    note = "The majority error is that of always answering the commonest class."
    note += " The paper's figure is given where it differs." * grid.paper
    header = ["set", *published.Shape._fields, "majority error"]
    listing = Listing(grid.title("Table 1", "The sets"), note, header, rows)
    return Section("Data", remarks, listings=[listing])


def errors_section(grid: Grid) -> Section:
    control, working = grid.models[0], grid.working()
    sets = grid.complete(working)
    rows = [(name, _error_cells(grid, name)) for name in grid.sets]
    totals = [("shuffles", [Cell(), *(Cell(str(grid.repeats(model))) for model in grid.models)])]
    section = Section("Errors", _other_sizes(grid))
    if sets:
        majority = float(np.mean([grid.about(name, "majority") for name in sets]))
        ours = {m: _average([grid.summary(name, m) for name in sets]) for m in working}
        theirs = {
            model: _average([published.FIGURES[name, model][:2] for name in sets])
            for model in grid.printed(working)
        }
        none = (np.nan, np.nan)
        cells = [
            Cell(with_spread(*ours.get(model, none)), with_spread(*theirs.get(model, none)))
            for model in grid.models
        ]
        totals.insert(0, (f"mean of {counted(len(sets), 'set')}", [Cell(shown(majority)), *cells]))
        drawing = figures.bars(
            "test-then-train error",
            {model: error for model, (error, _) in ours.items()},
            {model: error for model, (error, _) in theirs.items()},
            [spread for _, spread in ours.values()],
            majority,
        )
        title = grid.title("Figure 1", f"Mean error over {counted(len(sets), 'set')}")
        note = "A whisker is the root mean square of the sets' standard deviations."
        section.pictures.append(Picture(title, drawing, note, "errors.svg"))
    if len(sets) < len(grid.sets):
        section.notes.append("Means and ranks leave out each set on which a model failed.")
    note = (
        "The mean and standard deviation over the shuffles; each set's lowest is in bold. "
        f"By Wilcoxon's test, ↑ is significantly higher than {control}'s, and ↓ lower."
    )
    title = grid.title("Tables 2 and 3", "Test-then-train error")
    section.listings.append(Listing(title, note, ["set", "majority", *grid.models], rows, totals))
    return section


def _other_sizes(grid: Grid) -> list[str]:
    """A warning for each set that is not the size of the paper's."""
    return [
        f"{name} has {rows:,.0f} rows here and {published.SHAPES[name].rows:,} in the paper."
        for name in grid.sets
        if grid.paper and abs((rows := grid.about(name, "rows")) - published.SHAPES[name].rows) > 0
    ]


def _error_cells(grid: Grid, name: str) -> list[Cell]:
    cells = [Cell(shown(grid.about(name, "majority")))]
    for model in grid.models:
        paper = with_spread(*published.FIGURES[name, model][:2]) if grid.printed([model]) else ""
        if (name, model) in grid.failures:
            cells.append(Cell(grid.failures[name, model], paper, failed=True))
            continue
        duel = grid.duel(name, grid.models[0], model)
        text, mark = with_spread(*grid.summary(name, model)), _ARROWS[duel.verdict] if duel else ""
        cells.append(Cell(text, paper, strong=grid.is_best(name, model), mark=mark))
    return cells


def _average(summaries: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """As in the last rows of Tables 2 and 3, it is the variances that are averaged."""
    errors, deviations = np.transpose(summaries)
    return float(errors.mean()), float(np.sqrt(np.mean(deviations**2)))


def time_section(grid: Grid) -> Section:
    def means(sets: Sequence[str]) -> tuple[dict[str, float], dict[str, float]]:
        working = [model for model in grid.models if grid.complete([model], among=sets) == sets]
        ours = {m: float(np.mean([grid.mean(s, m, "seconds") for s in sets])) for m in working}
        theirs = {
            model: float(np.mean([published.FIGURES[name, model].seconds for name in sets]))
            for model in grid.printed(working)
        }
        return ours, theirs

    def cells(sets: Sequence[str]) -> list[Cell]:
        ours, theirs = means(sets)
        return [
            Cell(shown(ours.get(model, np.nan), ",.3f"), shown(theirs.get(model, np.nan), ",.2f"))
            for model in grid.models
        ]

    section, totals = Section("Time", _other_sizes(grid)), []
    note = "Processor seconds for one shuffle on one thread, without reading or compiling."
    note += " The paper's are from other programs on another machine." * grid.paper
    if sets := grid.complete(grid.working()):
        totals.append((f"mean of {counted(len(sets), 'set')}", cells(sets)))
        drawing = figures.bars("seconds a set", *means(sets), log=True)
        title = grid.title("Figure 3", "Mean run time")
        section.pictures.append(Picture(title, drawing, filename="seconds.svg"))
    rows = [(name, cells([name])) for name in grid.sets]
    title = grid.title("Table A2", "Run time")
    section.listings.append(Listing(title, note, ["set", *grid.models], rows, totals))
    return section


def curves_section(grid: Grid) -> Section:
    note = "The error over all the rows so far, averaged over the shuffles."
    section = Section("Learning curves", [note], thumbnails=True)
    for name in grid.sets:
        series = {
            model: figures.Line(*grid.values(name, model, "curve").mean(axis=0).T)
            for model in grid.working(name)
        }
        if series:
            rows = np.asarray(next(iter(series.values())).x)
            majority = figures.Line(rows, np.full(len(rows), grid.about(name, "majority")))
            drawing = figures.lines(series, majority, ("rows", "error"), grid.models, curves=True)
            section.pictures.append(Picture(name, drawing))
    return section
