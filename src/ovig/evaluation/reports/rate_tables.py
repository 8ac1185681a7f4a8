"""The tables and notes on the groups' rates, as text that the terminal and the page both show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ovig.evaluation.measuring.group_rates import RATES, Group
from ovig.evaluation.measuring.intervals import CONFIDENCE, Interval
from ovig.evaluation.measuring.metrics import Evaluation, group_title
from ovig.wording import counted, listed

_INTERVAL = f"{CONFIDENCE:.0%} interval"
# A note names any group that has the lowest or highest rate on fewer rows than this.
_FEW_ROWS = 30
# The true positive rate has no table, since it is 1 less the false negative rate.
_MEANINGS = {
    "selection_rate": "The share of all rows that were predicted to be {0}.",
    "false_positive_rate": "Of the rows that are not {0}, the share that were predicted to be.",
    "false_negative_rate": "Of the rows that are {0}, the share that were not predicted to be.",
}


class TextTable(NamedTuple):
    """A table whose rows each start with a name. An empty cell stands for an undefined figure."""

    title: str
    note: str
    header: list[str]
    """The headings of the columns after the names."""
    rows: list[list[str]]


def rate_tables(result: Evaluation, form: str, ratio_form: str) -> list[TextTable]:
    """Return a table of the groups for each rate. The forms are those of rates and of ratios."""
    header = ["count", "out of", "rate", _INTERVAL, "ratio to highest", _INTERVAL]
    tables = []
    for rate, meaning in _MEANINGS.items():
        rows = []
        for name, group in result.groups.items():
            record = group.rates[rate]
            counts = f"{record['count']:,}", f"{record['rows']:,}"
            figures = _cells(record["rate"], record["interval"], form)
            figures += _cells(record["ratio"], record["ratio_interval"], ratio_form)
            rows.append([group_title(name), *counts, *figures])
        tables.append(TextTable(_words(rate), meaning.format(repr(result.positive)), header, rows))
    return tables


def disparity_table(
    result: Evaluation, form: str, ratio_form: str, longest: int | None = None
) -> TextTable:
    """Return the table that compares the groups. It cuts their names to any `longest` length."""
    rows = []
    for rate, record in result.disparities.items():
        figures = _cells(record["ratio"], record["ratio_interval"], ratio_form)
        figures += _cells(record["difference"], record["difference_interval"], form)
        ends = (_which(record[end], longest) for end in ("lowest", "highest"))
        rows.append([_words(rate), *figures, *ends])
    for name in ("demographic_parity", "equalized_odds"):
        value, interval = (getattr(result, f"{name}_{end}") for end in ("ratio", "ratio_interval"))
        rows.append([_words(name), *_cells(value, interval, ratio_form), *[""] * 4])
    note = (
        "A ratio is the lowest group's rate divided by the highest group's, so 1 means that all "
        "groups have the same rate. Demographic parity is the ratio of the selection rates. "
        "Equalized odds is the smaller of the ratios of the true positive and the false positive "
        "rates. The intervals allow for comparing every pair of groups."
    )
    header = ["ratio", _INTERVAL, "difference", _INTERVAL, "lowest", "highest"]
    return TextTable("between groups", note, header, rows)


def rate_notes(result: Evaluation) -> Iterator[str]:
    """Yield a sentence for each thing that a reader must know to interpret these rates."""
    positive = repr(result.positive)
    if unanswered := int(result.unanswered.sum()):
        yield (
            f"The model gave no answer to {counted(unanswered, 'row')}. Such a row counts as not "
            f"selected, and as a false negative if it is {positive}."
        )
    if len(result.groups) == 1:
        yield "All the rows are in one group, so there is nothing to compare."
        return
    if None in result.groups:
        yield f"The rows with no group are compared as a group of their own, {group_title(None)}."
    for rate, lacking, undefined in (
        ("false_positive_rate", f"Every row is {positive}", "the false positive rate is"),
        ("false_negative_rate", f"No row is {positive}", "the false negative rate is"),
    ):
        if names := result.disparities[rate]["left_out"]:
            yield f"{lacking} in {_named(names)}, so {undefined} undefined there, and not compared."
    few: dict[Group, None] = {}
    for rate in RATES:
        record = result.disparities[rate]
        if record["difference"] == 0 and record["ratio"] is None:
            yield f"The {_words(rate)} is 0 in every group that has one, so it has no ratio."
        for names in (record["lowest"], record["highest"]) if record["difference"] else ():
            if all(result.groups[name].rates[rate]["rows"] < _FEW_ROWS for name in names):
                few |= dict.fromkeys(names)
    if few:
        yield (
            f"A lowest or highest rate rests on fewer than {_FEW_ROWS} rows in {_named([*few])}, "
            "so go by the intervals rather than by the ratios alone."
        )


def missing_rates(result: Evaluation) -> str:
    """Return the reason why the groups of a result with no positive class have no rates."""
    return (
        "the groups' selection rates, false positive rates and false negative rates need a "
        f"positive class, which must be one of {listed(result.classes)}"
    )


def _cells(value: float | None, interval: Interval | None, form: str) -> list[str]:
    """Return the cells of a figure and of its interval."""
    if value is None or interval is None:
        return ["", ""]
    return [format(value, form), " to ".join(format(limit, form) for limit in interval)]


def _which(names: Sequence[Group], longest: int | None) -> str:
    """Return the name of the one group, or else the number of those that tie."""
    if len(names) != 1:
        return f"{len(names):,} groups" if names else ""
    title = group_title(names[0])
    return title if longest is None or len(title) <= longest else f"{title[: longest - 3]}..."


def _named(names: Sequence[Group]) -> str:
    return listed([*map(group_title, names)])


def _words(name: str) -> str:
    return name.replace("_", " ")
