"""From a study's outcomes to its report."""

from collections.abc import Mapping, Sequence

from ovig.evaluation.reports.page import Section
from ovig.paper.study import comparison_sections, significance_sections
from ovig.paper.study.movie import movie_section
from ovig.paper.study.noise import noise_section
from ovig.paper.study.outcomes import Grid
from ovig.paper.study.plans import Plan
from ovig.paper.study.runs import Outcome, Result, Run


def sections_of(plan: Plan, outcomes: Mapping[Run, Outcome], paper: bool) -> list[Section]:
    """With `paper`, the sets are the paper's, and its figures and numbering are shown."""

    def of(runs: Sequence[Run]) -> dict[Run, Outcome]:
        return {run: outcomes[run] for run in runs}

    sections, closing = [], []
    if plan.shuffles:
        grid = Grid(of(plan.shuffles), paper)
        sections.append(_noting_cuts(comparison_sections.errors_section(grid), of(plan.shuffles)))
        if len(grid.models) > 1:
            sections += [
                significance_sections.wilcoxon_section(grid),
                *significance_sections.ranks_sections(grid),
            ]
        sections.append(comparison_sections.time_section(grid))
        closing = [comparison_sections.curves_section(grid), comparison_sections.sets_section(grid)]
    if plan.noise:
        sections.append(_noting_cuts(noise_section(of(plan.noise), paper), of(plan.noise)))
    if plan.movie:
        sections.append(_noting_cuts(movie_section(Grid(of(plan.movie))), of(plan.movie)))
    return sections + closing


def _noting_cuts(section: Section, outcomes: Mapping[Run, Outcome]) -> Section:
    cut = {
        run.dataset.name: outcome.rows
        for run, outcome in outcomes.items()
        if isinstance(outcome, Result) and outcome.rows == run.rows
    }
    if cut:
        rows = max(cut.values())
        section.notes.append(f"Only {rows:,} shuffled rows were used of: {', '.join(cut)}.")
    return section
