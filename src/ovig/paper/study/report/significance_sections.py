"""The sections on significance: Tables 4-6 and A1, Figure 2 and the critical difference."""

from collections.abc import Iterable, Sequence

import numpy as np

from ovig.evaluation.reports.page import Cell, Listing, Picture, Section, as_text
from ovig.paper.study import published, significance
from ovig.paper.study.outcomes import ResultTable
from ovig.paper.study.report import figures
from ovig.paper.study.significance import FEWEST_SHUFFLES, LEVEL, Duel, Friedman, friedman

_BOLD = f"A p-value in bold is significant at {LEVEL}, after adjusting for the number of tests."


def wilcoxon_section(table: ResultTable) -> Section:
    """Return the section on the first model's wins and losses (Table A1 and Figure 2)."""
    control, *others = table.models
    section = Section("Wins and losses")
    # Each rival's duels with the control are a column of the listing, with None where it has none.
    ours = {rival: [table.duel(name, control, rival) for name in table.sets] for rival in others}
    if untested := [rival for rival in others if not any(ours[rival])]:
        section.notes.append(
            f"Wilcoxon's test needs {FEWEST_SHUFFLES} shuffles on which both models ran, "
            f"so {control} is not tested against {', '.join(untested)}."
        )
    rivals = [rival for rival in others if rival not in untested]
    if not rivals:
        return section
    rows: dict[str, list[Cell]] = {name: [] for name in table.sets}
    tallies = []
    for rival in rivals:
        in_paper = control == published.METHODS[0] and table.in_paper(rival)
        theirs = []
        for name, duel in zip(table.sets, ours[rival], strict=True):
            theirs.append(_published_duel(name, rival) if duel and in_paper else None)
            rows[name].append(Cell(_duel_text(duel), _duel_text(theirs[-1])))
        tallies.append(Cell(_tally_text(ours[rival]), _tally_text(theirs) if in_paper else ""))
    drawing = figures.verdicts(control, {rival: _tally(ours[rival]) for rival in rivals})
    title = table.title("Figure 2", f"{control} against each rival, set by set")
    section.pictures.append(Picture(title, drawing, filename="wins.svg"))
    title = table.title("Table A1", "Wilcoxon's signed-rank test")
    note = (
        f"Each cell has the outcome for {control}, and the p-value over the shuffles. A win is a "
        f"lower error that is significant at {LEVEL}, and a loss is such a higher one."
    )
    totals = [("wins / draws / losses", tallies)]
    section.listings.append(Listing(title, note, ["set", *rivals], list(rows.items()), totals))
    return section


def _published_duel(name: str, rival: str) -> Duel:
    """Return the paper's own result for OVIG against a rival on one data set."""
    ovig, other = published.FIGURES[name, published.METHODS[0]], published.FIGURES[name, rival]
    return Duel(other.p, significance.verdict(other.p, other.error - ovig.error))


def _duel_text(duel: Duel | None) -> str:
    """Return a test's verdict and p-value, such as "win 0.002", or "" if there was no test."""
    return f"{duel.verdict} {duel.p:.3f}" if duel else ""


def _tally(duels: Iterable[Duel | None]) -> list[int]:
    """Return the numbers of wins, draws and losses."""
    verdicts = [duel.verdict for duel in duels if duel]
    return [verdicts.count("win"), verdicts.count("draw"), verdicts.count("loss")]


def _tally_text(duels: Iterable[Duel | None]) -> str:
    """Return the numbers of wins, draws and losses, such as "12 / 3 / 5"."""
    return " / ".join(map(str, _tally(duels)))


def ranks_sections(table: ResultTable) -> list[Section]:
    """Return one or two sections on the models' mean ranks (Tables 4-6).

    A rank depends on the rivals. So if all the paper's seven methods ran, they are ranked on their
    own beside its figures, and a second section ranks them together with any other models.
    """
    working = table.working_models()
    if sum(map(table.in_paper, working)) < len(published.METHODS):
        return [_ranks(table, working, "Ranks", "ranks.svg", beside_paper=False)]
    sections = [_ranks(table, published.METHODS, "Ranks", "ranks.svg", beside_paper=True)]
    if len(working) > len(published.METHODS):
        sections.append(_ranks(table, working, "Ranks of all", "ranks-all.svg", beside_paper=False))
    return sections


def _ranks(
    table: ResultTable, models: Sequence[str], heading: str, filename: str, beside_paper: bool
) -> Section:
    """Return a section with Friedman's test of these models, and the tests that follow from it.

    `filename` is that of the section's drawing. With `beside_paper`, the paper's figures are shown
    too.
    """
    sets = table.complete_sets(models)
    if len(models) < 2 or len(sets) < 2:
        return Section(heading, ["Ranks need at least two models that ran on two or more sets."])
    ranked = friedman(np.array([[table.ours(m, s).error for m in models] for s in sets]), models)
    note = (
        f"The models are ranked by their error on each of {len(sets):,} sets, where 1 is best. "
        f"Friedman's test of whether their mean ranks differ at all gives p = {ranked.p:.2g}."
    )
    if beside_paper:
        note += (
            f" The paper prints {published.FRIEDMAN_P:.2g} for its 30 sets, though its own ranks"
            f" give {friedman(np.array(published.ERRORS), models).p:.2g}."
        )
    drawing = figures.critical_difference(ranked.ranks, ranked.critical_difference())
    caption = f"A bar joins the models that Nemenyi's test cannot tell apart at {LEVEL}."
    picture = Picture("Critical difference", drawing, caption, filename)
    listings = [_against_control(ranked, beside_paper), _all_pairs(ranked, beside_paper)]
    return Section(heading, [note], [picture], listings)


def _against_control(ranked: Friedman, beside_paper: bool) -> Listing:
    """Return Tables 4 and 5: the mean ranks, and Hommel's test against the first model."""
    control = next(iter(ranked.ranks))
    adjusted = ranked.hommel(control)
    paper_ranks, paper_p = (published.RANKS, published.HOMMEL) if beside_paper else ({}, {})
    rows = []
    for model in sorted(ranked.ranks, key=ranked.ranks.__getitem__):
        rank = Cell(as_text(ranked.ranks[model]), as_text(paper_ranks.get(model, np.nan)))
        p_value = _p_cell(adjusted.get(model, np.nan), paper_p.get(model, np.nan))
        rows.append((model, [rank, p_value]))
    number = "Tables 4 and 5. " if beside_paper else ""
    title = f"{number}Mean ranks, and Hommel's test against {control}"
    return Listing(title, _BOLD, ["model", "mean rank", "adjusted p"], rows)


def _all_pairs(ranked: Friedman, beside_paper: bool) -> Listing:
    """Return Table 6: a test of every pair of models, with the smallest p-value first."""
    few = len(ranked.ranks) <= significance.MOST_FOR_BERGMANN_HOMMEL
    adjusted = ranked.bergmann_hommel() if few else ranked.holm()
    title = f"{'Bergmann-Hommel' if few else 'Holm'} test of all pairs"
    note, rows = f"The better ranked of a pair comes first. {_BOLD}", []
    if beside_paper:
        title, note = f"Table 6. {title}", f"{note} The paper does not cap its p-values at 1."
    for pair in sorted(adjusted, key=adjusted.__getitem__):
        cell = _p_cell(adjusted[pair], published.BERGMANN_HOMMEL[pair] if beside_paper else np.nan)
        rows.append((" and ".join(sorted(pair, key=ranked.ranks.__getitem__)), [cell]))
    return Listing(title, note, ["pair", "adjusted p"], rows)


def _p_cell(ours: float, paper: float) -> Cell:
    """Return a p-value, in bold if it is significant, and the paper's. NaN is shown as nothing."""
    return Cell(as_text(ours, ".3g"), as_text(paper, ".3g"), strong=ours <= LEVEL)
