"""The sections that set models side by side: Tables 1-3 and A2, Figures 1 and 3, and the curves.

The *control* is a study's first model, and the *rivals* are the others, against which it is tested.
"""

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
        rows.append((name, [*cells, Cell(as_text(table.majority_error(name)))]))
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
    section, totals = Section("Errors", _size_warnings(table)), []
    if sets:
        majority, of_sets = table.majority_error(*sets), counted(len(sets), "set")
        means = [_mean_error_cell(table, model, *sets) for model in table.models]
        totals.append((f"mean of {of_sets}", [Cell(as_text(majority)), *means]))
        drawing = figures.bars(
            "test-then-train error",
            {model: table.ours(model, *sets).error for model in working},
            [table.papers(model, *sets).error for model in working],
            [table.ours(model, *sets).deviation for model in working],
            majority,
        )
        title = table.title("Figure 1", f"Mean error over {of_sets}")
        note = (
            "A whisker shows how much the error varies from one shuffle to another. It is the root "
            "mean square of the sets' standard deviations."
        )
        section.pictures.append(Picture(title, drawing, note, "errors.svg"))
    totals.append(("shuffles", [Cell(), *(Cell(str(table.repeats(m))) for m in table.models)]))
    if len(sets) < len(table.sets):
        section.notes.append("Means and ranks leave out each set on which a model failed.")
    note = (
        "Each cell has the mean error ± its standard deviation over the shuffles, and each set's "
        "lowest is in bold. “Majority” is the error of always predicting the commonest class. An "
        f"arrow marks an error that is significantly higher (↑) or lower (↓) than {control}'s, by "
        "Wilcoxon's test."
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


def _mean_error_cell(table: ResultTable, model: str, *sets: str) -> Cell:
    """Return a model's error and its deviation over these data sets, above the paper's."""
    ours, papers = table.ours(model, *sets), table.papers(model, *sets)
    return Cell(
        with_spread(ours.error, ours.deviation), with_spread(papers.error, papers.deviation)
    )


def error_cell(table: ResultTable, name: str, model: str) -> Cell:
    """Return a model's error on a data set, in bold if it is the lowest, or else why it failed."""
    cell = _mean_error_cell(table, model, name)
    if (name, model) in table.failures:
        return replace(cell, text=table.failures[name, model], failed=True)
    lowest = min(table.ours(rival, name).error for rival in table.working_models(name))
    return replace(cell, strong=table.ours(model, name).error == lowest)


def _error_row(table: ResultTable, name: str) -> list[Cell]:
    """Return one data set's row of Tables 2 and 3: the majority error, and then each model's."""
    cells = [Cell(as_text(table.majority_error(name)))]
    for model in table.models:
        cell, duel = error_cell(table, name, model), table.duel(name, table.models[0], model)
        cells.append(replace(cell, mark=_ARROWS[duel.verdict]) if duel else cell)
    return cells


def time_section(table: ResultTable) -> Section:
    """Return the section on run times (Table A2 and Figure 3)."""
    section, totals = Section("Time", _size_warnings(table)), []
    note = "The processor seconds for one shuffle, on one thread, without reading or compiling."
    if table.beside_paper:
        note += " The paper's are from other programs on another machine."
    working = table.working_models()
    if sets := table.complete_sets(working):
        totals.append((f"mean of {counted(len(sets), 'set')}", _time_row(table, *sets)))
        ours = {model: table.ours(model, *sets).seconds for model in working}
        papers = [table.papers(model, *sets).seconds for model in working]
        drawing = figures.bars("seconds for one shuffle", ours, papers, log=True)
        title = table.title("Figure 3", "Mean run time")
        section.pictures.append(Picture(title, drawing, filename="seconds.svg"))
    rows = [(name, _time_row(table, name)) for name in table.sets]
    title = table.title("Table A2", "Run time")
    section.listings.append(Listing(title, note, ["set", *table.models], rows, totals))
    return section


def _time_row(table: ResultTable, *sets: str) -> list[Cell]:
    """Return a row of Table A2, with each model's mean run time on these data sets."""
    ours = [as_text(table.ours(model, *sets).seconds, ",.3f") for model in table.models]
    papers = [as_text(table.papers(model, *sets).seconds, ",.2f") for model in table.models]
    return list(map(Cell, ours, papers))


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
            majority = figures.Series(rows, np.full(len(rows), table.majority_error(name)))
            drawing = figures.lines(series, majority, ("rows", "error"), table.models, curves=True)
            section.pictures.append(Picture(name, drawing))
    return section
