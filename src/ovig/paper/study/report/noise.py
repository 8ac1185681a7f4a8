"""The report's section on label noise, which is the paper's section 5.3.3."""

from collections.abc import Mapping

import numpy as np

from ovig.evaluation.reports.page import Cell, Listing, Picture, Section, as_text
from ovig.paper.study import published
from ovig.paper.study.design import NOISE_LEVELS, Study
from ovig.paper.study.outcomes import ResultTable
from ovig.paper.study.report import figures
from ovig.paper.study.report.comparison_sections import error_cell
from ovig.paper.study.runs import FOLDS, Outcome, Run

_PERCENTS = [round(100 * level) for level in NOISE_LEVELS]


def noise_section(study: Study, outcomes: Mapping[Run, Outcome]) -> Section:
    """Return a table and a drawing (Figures 4-6) of error against noise for each data set."""
    tables = [
        ResultTable([run for run in study.noise if run.noise == level], outcomes)
        for level in NOISE_LEVELS
    ]
    models, folds = tables[0].models, 1 + max(run.seed for run in study.noise)
    note = (
        f"A set is cut into {FOLDS} folds. A model learns all but one, with a share of the labels "
        "changed to another class at random, and is tested on the clean fold that is left."
    )
    if folds < FOLDS:
        note += f" Only {folds} of the folds were tested here."
    if study.beside_paper:
        note += " The paper draws these results, and prints no figures to set beside ours."
    section = Section("Label noise", [note])
    for number, name in enumerate(tables[0].sets, start=1):
        majority, series = [table.majority_error(name) for table in tables], {}
        for model in models:
            if all((name, model) in table.cells for table in tables):
                errors, spreads, *_ = np.transpose([table.ours(model, name) for table in tables])
                series[model] = figures.Series(_PERCENTS, errors, np.nan_to_num(spreads))
        if series:
            labels = ("wrong labels, %", "error on clean rows")
            drawing = figures.lines(series, figures.Series(_PERCENTS, majority), labels, models)
            # A name that comes from a user's file is never made into a path.
            title, filename = name, f"noise-{name if study.beside_paper else number}.svg"
            if study.beside_paper:
                title = f"Figure {4 + published.NOISE_SETS.index(name)}. {name}"
            section.pictures.append(Picture(title, drawing, filename=filename))
        listing = Listing(
            f"Error under label noise: {name}",
            "The mean and standard deviation over the folds; each level's lowest is in bold.",
            ["model", *(f"{percent}% wrong" for percent in _PERCENTS)],
            [(model, [error_cell(table, name, model) for table in tables]) for model in models],
            [("majority", [Cell(as_text(error)) for error in majority])],
        )
        section.listings.append(listing)
    return section
