"""The sections that set models side by side: Tables 1-3 and A2, Figures 1 and 3, and the curves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ovig.evaluation.reports.page import Cell, Listing, Picture, Section, as_text, with_spread
from ovig.paper.study import published
from ovig.paper.study.outcomes import ResultTable
from ovig.paper.study.report import figures
from ovig.wording import counted

# A rival's mark, by the control's verdict. Where the control wins, the rival's error is higher.
_ARROWS = {"win": "↑", "draw": "", "loss": "↓"}


def sets_section(table: ResultTable) -> Section:
    """Return the section on the data sets' sizes (Table 1), with the warnings about their data."""
    rows, warnings = [], []
    for name in table.sets:
        paper_shape = published.SHAPES.get(name) if table.beside_paper else None
        cells = []
        for measure in published.SetShape._fields:
            ours, theirs = table.set_measure(name, measure), getattr(paper_shape, measure, None)
            cells.append(
                Cell(as_text(ours, ",.0f"), "" if theirs in (None, ours) else f"{theirs:,}")
            )
        rows.append((name, [*cells, Cell(as_text(table.majority_error([name])))]))
        warnings += [f"Warning on {name}: {warning}" for warning in table.warnings(name)]
    note = "The majority error is that of always answering the commonest class."
    if table.beside_paper:
        note += " The paper's figure is given where it differs."
    header = ["set", *published.SetShape._fields, "majority error"]
    listing = Listing(table.title("Table 1", "The sets"), note, header, rows)
    return Section("Data", warnings, listings=[listing])


def errors_section(table: ResultTable) -> Section:
    """Return the section on test-then-train errors (Tables 2 and 3, and Figure 1)."""
    control, working = table.models[0], table.working_models()
    sets = table.complete_sets(working)
    rows = [(name, _error_row(table, name)) for name in table.sets]
    totals = [("shuffles", [Cell(), *(Cell(str(table.repeats(model))) for model in table.models)])]
    section = Section("Errors", _size_warnings(table))
    if sets:
        majority = table.majority_error(sets)
        ours = {m: _average([table.summary(name, m) for name in sets]) for m in working}
        theirs = {
            model: _average([published.FIGURES[name, model][:2] for name in sets])
            for model in table.published_models(working)
        }
        missing = (np.nan, np.nan)
        cells = [
            Cell(with_spread(*ours.get(model, missing)), with_spread(*theirs.get(model, missing)))
            for model in table.models
        ]
        totals.insert(
            0, (f"mean of {counted(len(sets), 'set')}", [Cell(as_text(majority)), *cells])
        )
        drawing = figures.bars(
            "test-then-train error",
            {model: error for model, (error, _) in ours.items()},
            {model: error for model, (error, _) in theirs.items()},
            [spread for _, spread in ours.values()],
            majority,
        )
        title = table.title("Figure 1", f"Mean error over {counted(len(sets), 'set')}")
        note = "A whisker is the root mean square of the sets' standard deviations."
        section.pictures.append(Picture(title, drawing, note, "errors.svg"))
    if len(sets) < len(table.sets):
        section.notes.append("Means and ranks leave out each set on which a model failed.")
    note = (
        "The mean and standard deviation over the shuffles; each set's lowest is in bold. "
        f"By Wilcoxon's test, ↑ is significantly higher than {control}'s, and ↓ lower."
    )
    title = table.title("Tables 2 and 3", "Test-then-train error")
    section.listings.append(Listing(title, note, ["set", "majority", *table.models], rows, totals))
    return section


def _size_warnings(table: ResultTable) -> list[str]:
    """Return a warning for each data set that has more or fewer rows than the paper's."""
    sizes = {name: table.set_measure(name, "rows") for name in table.sets if table.beside_paper}
    return [
        f"{name} has {rows:,.0f} rows here and {published.SHAPES[name].rows:,} in the paper."
        for name, rows in sizes.items()
        if not np.isnan(rows) and rows != published.SHAPES[name].rows
    ]


def error_cell(table: ResultTable, name: str, model: str) -> Cell:
    """Return a model's error on a data set, in bold if it is the lowest, or else why it failed."""
    if (name, model) in table.failures:
        return Cell(table.failures[name, model], failed=True)
    return Cell(with_spread(*table.summary(name, model)), strong=table.is_best(name, model))


def _error_row(table: ResultTable, name: str) -> list[Cell]:
    """Return one data set's row of Tables 2 and 3: the majority error, and then each model's."""
    cells = [Cell(as_text(table.majority_error([name])))]
    for model in table.models:
        cell = error_cell(table, name, model)
        if table.published_models([model]):
            cell = replace(cell, paper=with_spread(*published.FIGURES[name, model][:2]))
        duel = table.duel(name, table.models[0], model)
        cells.append(replace(cell, mark=_ARROWS[duel.verdict]) if duel else cell)
    return cells


def _average(summaries: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Return the mean of the errors and the root mean square of their standard deviations.

    That is how the paper computes the last rows of its Tables 2 and 3.
    """
    errors, deviations = np.transpose(summaries)
    return float(errors.mean()), float(np.sqrt(np.mean(deviations**2)))


def time_section(table: ResultTable) -> Section:
    """Return the section on run times (Table A2 and Figure 3)."""
    section, totals = Section("Time", _size_warnings(table)), []
    note = "Processor seconds for one shuffle on one thread, without reading or compiling."
    if table.beside_paper:
        note += " The paper's are from other programs on another machine."
    if sets := table.complete_sets(table.working_models()):
        totals.append((f"mean of {counted(len(sets), 'set')}", _time_row(table, sets)))
        drawing = figures.bars("seconds a set", *_mean_seconds(table, sets), log=True)
        title = table.title("Figure 3", "Mean run time")
        section.pictures.append(Picture(title, drawing, filename="seconds.svg"))
    rows = [(name, _time_row(table, [name])) for name in table.sets]
    title = table.title("Table A2", "Run time")
    section.listings.append(Listing(title, note, ["set", *table.models], rows, totals))
    return section


def _mean_seconds(
    table: ResultTable, sets: Sequence[str]
) -> tuple[dict[str, float], dict[str, float]]:
    """Return our mean run times and the paper's, by model. Each of the sets has the same models."""
    ours = {m: table.mean_over(sets, m, "seconds") for m in table.working_models(sets[0])}
    theirs = {
        model: float(np.mean([published.FIGURES[name, model].seconds for name in sets]))
        for model in table.published_models(ours)
    }
    return ours, theirs


def _time_row(table: ResultTable, sets: Sequence[str]) -> list[Cell]:
    """Return a row of Table A2, with each model's mean run time on these data sets."""
    ours, theirs = _mean_seconds(table, sets)
    return [
        Cell(as_text(ours.get(model, np.nan), ",.3f"), as_text(theirs.get(model, np.nan), ",.2f"))
        for model in table.models
    ]


def curves_section(table: ResultTable) -> Section:
    """Return the section with a small drawing of the learning curves on each data set."""
    note = "The error over all the rows so far, averaged over the shuffles."
    section = Section("Learning curves", [note], thumbnails=True)
    for name in table.sets:
        series = {
            model: figures.Series(*table.values(name, model, "curve").mean(axis=0).T)
            for model in table.working_models(name)
        }
        if series:
            rows = np.asarray(next(iter(series.values())).x)
            majority = figures.Series(rows, np.full(len(rows), table.majority_error([name])))
            drawing = figures.lines(series, majority, ("rows", "error"), table.models, curves=True)
            section.pictures.append(Picture(name, drawing))
    return section
