"""The report's section on movie genres, which is the paper's section 5.4."""

import numpy as np

from ovig.evaluation.reports.page import Cell, Listing, Picture, Section, as_text, with_spread
from ovig.paper.study.outcomes import ResultTable
from ovig.paper.study.published import MOVIE, MOVIE_SET
from ovig.paper.study.report import figures

_TOP_K = [1, 2, 3, 4, 5]


def movie_section(table: ResultTable) -> Section:
    """Return the section with each model's top-k errors (Table 7 and Figure 7)."""
    section, rows, totals, series = Section("Movie genres"), [], [], {}
    for model in table.models:
        if (MOVIE_SET, model) in table.failures:
            rows.append((model, [Cell(table.failures[MOVIE_SET, model], failed=True)]))
            continue
        errors, paper = table.values(MOVIE_SET, model, "top_errors").mean(axis=0), MOVIE[model]
        series[model] = figures.Series(_TOP_K, errors, paper=paper.top_errors)
        paper_top_1 = with_spread(paper.top_errors[0], paper.deviation)
        from_top_2 = zip(errors[1:], paper.top_errors[1:], strict=True)
        ours = table.ours(model, MOVIE_SET)
        cells = [
            Cell(with_spread(ours.error, ours.deviation), paper_top_1),
            *(Cell(as_text(error), as_text(printed)) for error, printed in from_top_2),
            Cell(as_text(ours.seconds, ",.2f"), as_text(paper.seconds, ",.2f")),
            Cell(str(table.repeats(model))),
        ]
        rows.append((model, cells))
    if series:
        majority = table.values(MOVIE_SET, next(iter(series)), "top_majority").mean(axis=0)
        totals.append(("majority", [*(Cell(as_text(error)) for error in majority), Cell(), Cell()]))
        labels = ("k", "top-k error")
        drawing = figures.lines(series, figures.Series(_TOP_K, majority), labels, table.models)
        note = "The dashed lines are the paper's."
        section.pictures.append(Picture("Figure 7. Top-k error", drawing, note, "movie.svg"))
        gain = majority[0] - np.min([np.asarray(line.y)[0] for line in series.values()])
        section.notes.append(
            f"{table.set_measure(MOVIE_SET, 'rows'):,.0f} plot summaries as bags of words. Always "
            f"naming the commonest genre has an error of {majority[0]:.4f}; the best method here "
            f"is {abs(gain):.4f} {'below' if gain > 0 else 'above'} that."
        )
    note = "How often the true genre is not among the best k. The majority names the k commonest."
    header = ["model", *(f"top {k}" for k in _TOP_K), "seconds", "shuffles"]
    section.listings.append(Listing("Table 7. Error and run time", note, header, rows, totals))
    return section
