"""The sections on significance: Tables 4-6 and A1, Figure 2 and the critical difference."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ovig.evaluation.reports.page import Cell, Listing, Picture, Section, shown
from ovig.paper.study import figures, published
from ovig.paper.study.outcomes import Grid
from ovig.paper.study.significance import (
    FEWEST_SHUFFLES,
    LEVEL,
    MOST_FOR_BERGMANN_HOMMEL,
    Duel,
    Friedman,
    Verdict,
    friedman,
    verdict,
)

_BOLD = f"Bold is significant at {LEVEL}."


def wilcoxon_section(grid: Grid) -> Section:
    control, *others = grid.models
    section = Section("Wins and losses")
    duels = {
        rival: {name: duel for name in grid.sets if (duel := grid.duel(name, control, rival))}
        for rival in others
    }
    if untested := [rival for rival in others if not duels[rival]]:
        section.notes.append(
            f"Wilcoxon's test needs {FEWEST_SHUFFLES} shuffles on which both models ran, "
            f"so {control} is not tested against {', '.join(untested)}."
        )
    rivals = [rival for rival in others if duels[rival]]
    if not rivals:
        return section
    printed = {
        rival: {name: _printed_duel(name, rival) for name in duels[rival]}
        for rival in (grid.printed(rivals) if control == published.METHODS[0] else ())
    }
    rows = []
    for name in grid.sets:
        pairs = [(duels[rival].get(name), printed.get(rival, {}).get(name)) for rival in rivals]
        cells = [Cell(_worded(ours), _worded(theirs)) for ours, theirs in pairs]
        rows.append((name, cells))
    tallies, printed_tallies = (
        {rival: _tally(duel.verdict for duel in sets.values()) for rival, sets in side.items()}
        for side in (duels, printed)
    )
    sums = [
        Cell(_score(tallies[rival]), _score(printed_tallies.get(rival, ()))) for rival in rivals
    ]
    drawing = figures.verdicts(control, {rival: tallies[rival] for rival in rivals})
    title = grid.title("Figure 2", f"{control} against each rival, set by set")
    section.pictures.append(Picture(title, drawing, filename="wins.svg"))
    title = grid.title("Table A1", "Wilcoxon's signed-rank test")
    note = f"The p-value over the shuffles, and what it means for {control} at {LEVEL}."
    totals = [("wins / draws / losses", sums)]
    section.listings.append(Listing(title, note, ["set", *rivals], rows, totals))
    return section


def _printed_duel(name: str, rival: str) -> Duel:
    ours, theirs = published.FIGURES[name, published.METHODS[0]], published.FIGURES[name, rival]
    return Duel(theirs.p, verdict(theirs.p, theirs.error - ours.error))


def _worded(duel: Duel | None) -> str:
    return f"{duel.verdict} {duel.p:.3f}" if duel else ""


def _tally(verdicts: Iterable[Verdict]) -> list[int]:
    counts = Counter(verdicts)
    return [counts["win"], counts["draw"], counts["loss"]]


def _score(tally: Iterable[int]) -> str:
    return " / ".join(map(str, tally))


def ranks_sections(grid: Grid) -> list[Section]:
    """A rank depends on the rivals, so the paper's seven are ranked on their own first."""
    working, seven = grid.working(), list(published.METHODS)
    if len(grid.printed(working)) < len(seven):
        return [_ranks(grid, working, "Ranks", "ranks.svg", beside_paper=False)]
    sections = [_ranks(grid, seven, "Ranks", "ranks.svg", beside_paper=True)]
    if len(working) > len(seven):
        sections.append(_ranks(grid, working, "Ranks of all", "ranks-all.svg", beside_paper=False))
    return sections


def _ranks(
    grid: Grid, models: Sequence[str], heading: str, filename: str, beside_paper: bool
) -> Section:
    sets = grid.complete(models)
    if len(models) < 2 or len(sets) < 2:
        return Section(heading, ["Ranking needs two models that both ran on two sets or more."])
    ranked = friedman(np.array([[grid.mean(s, m) for m in models] for s in sets]), models)
    note = f"Friedman's test that all perform alike on {len(sets):,} sets: p = {ranked.p:.2g}."
    if beside_paper:
        note += (
            f" The paper prints {published.FRIEDMAN_P:.2g} for its 30 sets, though its own ranks"
            f" give {friedman(np.array(published.ERRORS), models).p:.2g}."
        )
    drawing = figures.critical_difference(ranked.ranks, ranked.critical_difference())
    about = f"A bar joins the models that Nemenyi's test cannot tell apart at {LEVEL}."
    picture = Picture("Critical difference", drawing, about, filename)
    listings = [_against_control(ranked, beside_paper), _all_pairs(ranked, beside_paper)]
    return Section(heading, [note], [picture], listings)


def _against_control(ranked: Friedman, beside_paper: bool) -> Listing:
    control = next(iter(ranked.ranks))
    adjusted = ranked.hommel(control)
    ranks, hommel = (published.RANKS, published.HOMMEL) if beside_paper else ({}, {})
    rows = [
        (m, [Cell(shown(rank), shown(ranks.get(m, np.nan))), _p_cell(m, adjusted, hommel)])
        for m, rank in sorted(ranked.ranks.items(), key=lambda pair: pair[1])
    ]
    title = "Tables 4 and 5. " * beside_paper + f"Mean ranks, and Hommel's test against {control}"
    return Listing(title, _BOLD, ["model", "mean rank", "adjusted p"], rows)


def _all_pairs(ranked: Friedman, beside_paper: bool) -> Listing:
    few = len(ranked.ranks) <= MOST_FOR_BERGMANN_HOMMEL
    adjusted = ranked.bergmann_hommel() if few else ranked.holm()
    printed = published.BERGMANN_HOMMEL if beside_paper else {}
    rows = [
        (
            " and ".join(sorted(pair, key=ranked.ranks.__getitem__)),
            [_p_cell(pair, adjusted, printed)],
        )
        for pair in sorted(adjusted, key=adjusted.__getitem__)
    ]
    title = "Table 6. " * beside_paper + f"{'Bergmann-Hommel' if few else 'Holm'} test of all pairs"
    note = f"The better ranked of a pair comes first. {_BOLD}"
    note += " The paper does not cap its p-values at 1." * beside_paper
    return Listing(title, note, ["pair", "adjusted p"], rows)


def _p_cell(key: Any, ours: Mapping[Any, float], theirs: Mapping[Any, float]) -> Cell:
    p = ours.get(key, np.nan)
    return Cell(shown(p, ".3g"), shown(theirs.get(key, np.nan), ".3g"), strong=p <= LEVEL)
