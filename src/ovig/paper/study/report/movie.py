"""The section on movie genres (section 5.4): Table 7 and Figure 7."""

import numpy as np

from ovig.evaluation.reports.page import Cell, Listing, Picture, Section, shown, with_spread
from ovig.paper.study import figures, published
from ovig.paper.study.outcomes import Grid
from ovig.paper.study.published import MOVIE_SET

_TOPS = [1, 2, 3, 4, 5]


def movie_section(grid: Grid) -> Section:
    section, rows, series = Section("Movie genres"), [], {}
    for model in grid.models:
        if (MOVIE_SET, model) in grid.failures:
            rows.append((model, [Cell(grid.failures[MOVIE_SET, model], failed=True)]))
            continue
        errors = grid.values(MOVIE_SET, model, "top_errors").mean(axis=0)
        printed = published.MOVIE[model]
        series[model] = figures.Line(_TOPS, errors, paper=printed.top_errors)
        first = (grid.summary(MOVIE_SET, model), (printed.top_errors[0], printed.deviation))
        later = zip(errors[1:], printed.top_errors[1:], strict=True)
        seconds = (grid.mean(MOVIE_SET, model, "seconds"), printed.seconds)
        cells = [
            Cell(with_spread(*first[0]), with_spread(*first[1])),
            *(Cell(shown(ours), shown(theirs)) for ours, theirs in later),
            Cell(shown(seconds[0], ",.2f"), shown(seconds[1], ",.2f")),
            Cell(str(grid.repeats(model))),
        ]
        rows.append((model, cells))
    totals = []
    if series:
        majority = grid.values(MOVIE_SET, next(iter(series)), "top_majority").mean(axis=0)
        totals.append(("majority", [*(Cell(shown(error)) for error in majority), Cell(), Cell()]))
        labels = ("k", "top-k error")
        drawing = figures.lines(series, figures.Line(_TOPS, majority), labels, grid.models)
        note = "The dashed lines are the paper's."
        section.pictures.append(Picture("Figure 7. Top-k error", drawing, note, "movie.svg"))
        gain = majority[0] - np.min([np.asarray(line.y)[0] for line in series.values()])
        section.notes.append(
            f"{grid.about(MOVIE_SET, 'rows'):,.0f} plot summaries as bags of words. Always naming "
            f"the commonest genre has an error of {majority[0]:.4f}; the best method here is "
            f"{abs(gain):.4f} {'below' if gain > 0 else 'above'} that."
        )
    note = "How often the true genre is not among the best k. The majority names the k commonest."
    header = ["model", *(f"top {k}" for k in _TOPS), "seconds", "shuffles"]
    section.listings.append(Listing("Table 7. Error and run time", note, header, rows, totals))
    return section
