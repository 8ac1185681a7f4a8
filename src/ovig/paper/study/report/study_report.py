"""Which sections a study's report has, and in what order."""

from collections.abc import Mapping, Sequence

from ovig.evaluation.reports.page import Section
from ovig.paper.study.design import Study
from ovig.paper.study.outcomes import ResultTable
from ovig.paper.study.report import comparison_sections, movie, noise, significance_sections
from ovig.paper.study.runs import Outcome, Run


def sections_of(study: Study, outcomes: Mapping[Run, Outcome]) -> list[Section]:
    """Return the sections of the report on a study, given the outcome of each of its runs."""
    sections, appendix = [], []
    if study.shuffles:
        table = ResultTable(study.shuffles, outcomes, study.beside_paper)
        sections.append(comparison_sections.errors_section(table))
        sections[-1].notes += _cut_short(study.shuffles, outcomes)
        if len(table.models) > 1:
            sections.append(significance_sections.wilcoxon_section(table))
            sections += significance_sections.ranks_sections(table)
        sections.append(comparison_sections.time_section(table))
        appendix.append(comparison_sections.curves_section(table))
        appendix.append(comparison_sections.sets_section(table))
    if study.noise:
        sections.append(noise.noise_section(study, outcomes))
        sections[-1].notes += _cut_short(study.noise, outcomes)
    if study.movie:
        sections.append(movie.movie_section(ResultTable(study.movie, outcomes)))
        sections[-1].notes += _cut_short(study.movie, outcomes)
    return sections + appendix


def _cut_short(runs: Sequence[Run], outcomes: Mapping[Run, Outcome]) -> list[str]:
    """Return a note that names the data sets on which the runs met their row limit, if any did."""
    table, limit = ResultTable(runs, outcomes), runs[0].rows  # They all have the same limit.
    cut = [name for name in table.sets if table.set_measure(name, "rows") == limit]
    return [f"Each run used only {limit:,} rows of these sets: {', '.join(cut)}."] if cut else []
