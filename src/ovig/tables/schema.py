"""A model's columns, classes and conventions: the only way from a cell to what the sums see."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ovig.tables.cell_text import name_key
from ovig.tables.columns import Columns, Numbered
from ovig.tables.conventions import Conventions
from ovig.tables.converter import PYTHON_INPUT, Converter, InputConventions
from ovig.tables.faults import Faults
from ovig.tables.labels import Label
from ovig.tables.raw import Cells
from ovig.tables.table import Coded, Table
from ovig.tables.types import NUMBER, STRING


@dataclass(frozen=True, eq=False)
class Schema:
    """Once a column is in it, it decides what that column's cells mean, through every door."""

    columns: Columns = field(default_factory=Columns)
    order: Sequence[str] = ()
    """Every column's name, in the order first seen."""
    labels: list[Label] = field(default_factory=list)
    """Sorted. A label's place is its class number."""
    conventions: Conventions = field(default_factory=Conventions)

    @cached_property
    def name_keys(self) -> frozenset[str]:
        """What tells a new column from another spelling of a known one."""
        return frozenset(map(name_key, self.order))

    def without(self, names: Container[str]) -> "Schema":
        """The same with none of these columns."""
        numbers, strings, order = (
            tuple(name for name in each if name not in names)
            for each in (self.columns.numbers, self.columns.strings, self.order)
        )
        columns = Columns(numbers, strings, self.columns.sparse)
        return Schema(columns, order, self.labels, self.conventions.only(columns))

    def read(self, table: Table, door: InputConventions = PYTHON_INPUT, *, learning: bool) -> Table:
        """Raw cells as numbers and categories, under the schema's own names for their columns.

        Reading the result again changes nothing. Its `conventions` have what the cells showed.
        """
        table, own, stated = self.with_known_names(table), self.conventions, table.conventions
        if table.strings or self.columns.strings or stated.types or own.types or own.missing:
            table = self._converted(table, door, learning)
        if own.ignored and learning:
            ignored = {*map(name_key, own.ignored)} - self.name_keys
            if unwanted := [name for name in table.names if name_key(name) in ignored]:
                order = tuple(name for name in table.names if name not in unwanted)
                table = replace(table.with_columns(dict.fromkeys(unwanted)), order=order)
        return table

    def _converted(self, table: Table, door: InputConventions, learning: bool) -> Table:
        own, stated = self.conventions, table.conventions
        converter = Converter(self.columns, own, door, learning=learning)
        given: dict[str, Cells] = dict(zip(table.columns.strings, table.strings, strict=True))
        # Plain numbers stay where they are, however many there may be.
        special = {*self.columns.strings, *stated.types, *own.types} - given.keys()
        for name in sorted(special) if isinstance(table.numbers, np.ndarray) else ():
            if name in table.columns.kinds:
                given[name] = table.numbers[:, table.columns.numbers.index(name)]
        if converter.sentinels:
            numbers = table.numbers.copy()
            values = numbers if isinstance(numbers, np.ndarray) else numbers.data
            values[np.isin(values, converter.sentinels)] = np.nan
            table = replace(table, numbers=numbers)

        faults: Faults = {}
        converted = {}
        for name, cells in given.items():
            if learning or name in self.columns.kinds:
                usual = STRING if isinstance(cells, Coded) else NUMBER
                declared = stated.types.get(name, usual if door.kind == "python" else None)
                values = converter.column(name, cells, declared, faults)
                if values is not cells or converter.sentinels:
                    converted[name] = values
        if faults:
            row = min(faults)
            raise faults[row].error(table.place(row))
        found = converter.conventions().joined(stated.with_types({}))
        return replace(table.with_columns(converted), conventions=found)

    def with_known_names(self, table: Table) -> Table:
        """The table under the schema's `titles`."""
        titles = self.known_spellings(table)
        return table.renamed(tuple(titles.get(n, n) for n in table.names)) if titles else table

    def known_spellings(self, table: Table) -> dict[str, str]:
        """The schema's name for each column that the table spells another way, as in body_mass."""
        names, known = table.names, self.order
        if not known or names is known or isinstance(names, Numbered) or names == known:
            return {}
        # In a bag of words, The and the are two columns.
        if isinstance(known, Numbered) or (table.columns.sparse and len(names) != len(known)):
            return {}
        strange = {*names}.difference(known)
        if not strange or self.name_keys.isdisjoint(map(name_key, strange)):
            return {}
        loose = {name_key(name): name for name in sorted({*known} - {*names})}
        found = ((name, loose.pop(name_key(name), None)) for name in sorted(strange) if loose)
        return {name: title for name, title in found if title is not None}
