"""What a site learns of how its own rows fit a plan. None of it goes into the share."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ovig.plans.planned_columns import CategoryColumn
from ovig.plans.study_plan import Plan
from ovig.tables.cell_text import name_key, text_of
from ovig.tables.table import Table
from ovig.wording import counted, shown

# This many values of a column are remembered by name, which keeps memory flat, and so many shown.
_MOST_NAMED, _MOST_SHOWN = 1000, 5


@dataclass
class Outside:
    """A count of the values in one column that fall outside a plan, as part of a `SiteReport`.

    Members that are not named here are internal.

    Attributes
    ----------
    filled : int
        The number of values in the column that are not missing.
    cells : int
        How many of those values fall outside the plan.
    values : dict
        For labels and categories, how often each value that the plan does not list occurs. At most
        1,000 values are named.
    lowest : float or None
        For a numeric column, the lowest value that falls outside the plan.
    highest : float or None
        For a numeric column, the highest value that falls outside the plan.

    Examples
    --------
    >>> import warnings, ovig.sites
    >>> plan = {"target": "y", "classes": [0, 1], "columns": {"ward": {"values": ["a", "b"]}}}
    >>> with warnings.catch_warnings(action="ignore"):
    ...     report = ovig.sites.share(plan, [{"ward": "a"}, {"ward": "C"}], [0, 1], check=True)
    >>> report.columns["ward"].values
    {'C': 1}
    """

    filled: int = 0
    cells: int = 0
    values: dict[str, int] = field(default_factory=dict)
    lowest: float | None = None
    highest: float | None = None

    def add(self, counts: Iterable[tuple[Any, int]]) -> None:
        """Count some values that fall outside, each with its number of cells."""
        for value, cells in counts:
            self.cells += cells
            if (text := text_of(value)) in self.values or len(self.values) < _MOST_NAMED:
                self.values[text] = self.values.get(text, 0) + cells

    def commonest(self, listed: Iterable[Any]) -> str:
        """Name the commonest values, each with the one of the `listed` that it nearly matches."""
        near, words = {name_key(text_of(value)): value for value in listed}, []
        for text, cells in Counter(self.values).most_common(_MOST_SHOWN):
            like = f"; the plan has {shown(near[name_key(text)])}" if name_key(text) in near else ""
            words.append(f"{shown(text)} ({cells:,}{like})")
        return ", ".join(words) + (" and others" if len(self.values) > _MOST_SHOWN else "")


@dataclass
class SiteReport:
    """How well a site's rows fit a plan, as `ovig.sites.share` returns it.

    The report describes the real rows without any noise, so it must stay at the site.

    Attributes
    ----------
    rows : int
        The number of rows that were counted.
    class_rows : list of int
        The number of those rows in each class, in the sorted order of the plan's classes.
    labels : Outside
        The labels that are not among the plan's classes. Rows with those labels are left out.
    columns : dict of str to Outside
        For each column, the values that fall outside the plan. Such numbers are clipped to the
        plan's range, and such categories are counted together as one extra category.
    over_limit : int
        The number of rows that were left out because their person already had as many rows as the
        plan allows.
    obstacles : list of str
        Descriptions of the mismatches that look like mistakes. If there are any, a share is refused
        unless `allow_outside` is True.
    file : str or None
        The share that was written, or None if the rows were only checked.
    repeated : bool
        True if these rows had been shared before, so that the file is a copy of the earlier share.

    Examples
    --------
    >>> import ovig.sites
    >>> plan = {"target": "y", "classes": [0, 1], "columns": {"age": {"range": [0, 100]}}}
    >>> ovig.sites.share(plan, [{"age": 30}, {"age": 70}], [0, 0], check=True).class_rows
    [2, 0]
    """

    rows: int = 0
    class_rows: list[int] = field(default_factory=list)
    labels: Outside = field(default_factory=Outside)
    columns: dict[str, Outside] = field(default_factory=dict)
    over_limit: int = 0
    obstacles: list[str] = field(default_factory=list)
    file: str | None = None
    repeated: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as a dict that can be written as JSON."""
        return asdict(self)


def note_cells(report: SiteReport, plan: Plan, table: Table) -> None:
    """Add to the report what falls outside the plan in a table that has the plan's columns."""
    cells: dict[str, Any] = dict(zip(table.columns.numbers, table.dense().T, strict=True))
    cells |= zip(table.columns.strings, table.strings, strict=True)
    for name, column in plan.columns.items():
        outside, own = report.columns.setdefault(name, Outside()), cells[name]
        if isinstance(column, CategoryColumn):
            counts = own.counts().tolist()
            outside.filled += sum(counts)
            both = zip(own.values, counts, strict=True)
            outside.add((value, n) for value, n in both if n and value not in column.meanings)
        else:
            outside.filled += int(np.count_nonzero(~np.isnan(own)))
            beyond = own[column.is_outside(own)].tolist()
            outside.cells += len(beyond)
            beyond += [end for end in (outside.lowest, outside.highest) if end is not None]
            outside.lowest, outside.highest = min(beyond, default=None), max(beyond, default=None)


def may_miss_a_class(report: SiteReport) -> bool:
    """Return whether the labels outside the plan are enough to be a class in another spelling."""
    return report.labels.cells > min(report.class_rows)


def findings(report: SiteReport, plan: Plan) -> Iterator[tuple[str, bool]]:
    """Yield a sentence for each way in which the rows fall outside the plan, and if it is grave.

    A finding is grave if it looks like another spelling or unit, rather than like some odd rows.
    """
    if not report.labels.filled:
        yield "there is no labelled row", True
    if labels := report.labels.cells:
        named = report.labels.commonest(plan.classes)
        rows = f"{counted(labels, 'row')} whose label is none of the plan's classes"
        yield f"leaving out {rows}: {named}", may_miss_a_class(report)
    for name, outside in report.columns.items():
        column, share = plan.columns[name], outside.cells / max(outside.filled, 1)
        part = f"column {shown(name)} has {outside.cells:,} of {counted(outside.filled, 'value')}"
        if report.rows and not outside.filled:
            yield f"column {shown(name)} has no value, so it counts as all gaps", False
        elif outside.cells and isinstance(column, CategoryColumn):
            named = outside.commonest(column.values)
            # A long tail of rare categories is expected, but a common one is a missing spelling.
            near = {*map(name_key, column.meanings)}
            respelt = sum(n for text, n in outside.values.items() if name_key(text) in near)
            is_grave = share > 0.9 or max(respelt, *outside.values.values()) > outside.filled / 4
            yield f"{part} that the plan does not list, counted as one category: {named}", is_grave
        elif outside.cells and not isinstance(column, CategoryColumn):
            ends = (
                column.bounds[0],
                column.bounds[-1],
                outside.lowest or 0.0,
                outside.highest or 0.0,
            )
            low, high, least, most = map(column.written, ends)
            extent = least if least == most else f"from {least} to {most}"
            where = "lie far beyond the edges" if column.are_edges else "are clipped to the range"
            yield f"{part} that {where} {low} to {high}: {extent}", share > 0.5
    if report.over_limit:
        most = counted(plan.rows_per_person, "row")
        yield (
            f"leaving out {counted(report.over_limit, 'row')} past each person's first {most}",
            False,
        )
