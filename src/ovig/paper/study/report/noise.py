"""The section on label noise (section 5.3.3): Figures 4-6."""

from collections.abc import Mapping

import numpy as np

from ovig.evaluation.reports.page import Cell, Listing, Picture, Section, shown, with_spread
from ovig.paper.study import figures, published
from ovig.paper.study.outcomes import Grid
from ovig.paper.study.plans import NOISE_LEVELS
from ovig.paper.study.runs import FOLDS, Outcome, Run


def noise_section(outcomes: Mapping[Run, Outcome], paper: bool) -> Section:
    grids = [
        Grid({run: outcome for run, outcome in outcomes.items() if run.noise == level})
        for level in NOISE_LEVELS
    ]
    first = grids[0]
    folds = 1 + max(run.seed for run in outcomes)
    note = (
        f"A set is cut into {FOLDS} folds. A model learns all but one, with a share of the labels "
        "changed to another class at random, and is tested on the clean fold that is left."
    )
    note += f" Only {folds} of the folds were tested here." * (folds < FOLDS)
    note += " The paper draws these results, and prints no figures to set beside ours." * paper
    section, percents = Section("Label noise", [note]), [round(100 * x) for x in NOISE_LEVELS]
    for place, name in enumerate(first.sets, start=1):
        working = [m for m in first.models if all((name, m) in grid.cells for grid in grids)]
        majority = [grid.about(name, "majority") for grid in grids]
        if working:
            series = {}
            for model in working:
                errors, spreads = np.transpose([grid.summary(name, model) for grid in grids])
                series[model] = figures.Line(percents, errors, np.nan_to_num(spreads))
            labels = ("wrong labels, %", "error on clean rows")
            drawing = figures.lines(series, figures.Line(percents, majority), labels, first.models)
            # A name from a user's file is never made into a path.
            title, filename = name, f"noise-{name if paper else place}.svg"
            if paper:
                title = f"Figure {4 + published.NOISE_SETS.index(name)}. {name}"
            section.pictures.append(Picture(title, drawing, filename=filename))
        rows = [(model, [_cell(grid, name, model) for grid in grids]) for model in first.models]
        section.listings.append(
            Listing(
                f"Error under label noise: {name}",
                "The mean and standard deviation over the folds; each level's lowest is in bold.",
                ["model", *(f"{percent}% wrong" for percent in percents)],
                rows,
                [("majority", [Cell(shown(error)) for error in majority])],
            )
        )
    return section


def _cell(grid: Grid, name: str, model: str) -> Cell:
    if (name, model) in grid.failures:
        return Cell(grid.failures[name, model], failed=True)
    return Cell(with_spread(*grid.summary(name, model)), strong=grid.is_best(name, model))
