"""What the reader asks of a format, and the converter for what it gets."""

from collections.abc import Iterator
from dataclasses import dataclass

from ovig.reading.formats.table_file import WHOLE, Format, Share
from ovig.reading.roles import Roles
from ovig.tables.columns import Columns
from ovig.tables.converter import Converter, InputConventions
from ovig.tables.raw import Cells
from ovig.tables.types import TEXT, ColumnType


class ColumnRequest:
    """The `Request` for a file's features, target and kept columns, by the format's names."""

    def __init__(self, file: Format, roles: Roles, share: Share) -> None:
        self.share = share
        self._file, self._roles, options = file, roles, file.options
        door = InputConventions(
            "file",
            file.stream.name,
            file.stores_numbers,
            file.quotes_text,
            file.delimiter,
            options.decimal,
            file.decimal,
            options.dates,
            tuple(options.missing),
        )
        columns = Columns() if file.all_sparse else file.schema.columns
        self.converter = Converter(columns, file.schema.conventions, door, self._read_ahead)
        self.decimal = self.converter.decimal

    @property
    def settled(self) -> bool:
        return all(title in self.converter.types for title in self._roles.features.values())

    def declared(self, name: str) -> ColumnType | None:
        """The type that the file or the user gives a column."""
        stated = self._file.declared.get(name)
        is_string = stated is not None and stated.kind == "string"
        return TEXT if name in self._roles.categorical and not is_string else stated

    def wants(self, name: str) -> bool:
        roles = self._roles
        is_label = name == roles.target and self._file.options.labelled
        return name in roles.features or is_label or name in roles.kept

    def wants_text(self, name: str) -> bool:
        title = self._roles.features.get(name)
        if title is None or name in self._roles.kept or name in self._roles.categorical:
            return True
        known = (
            self.converter.types.get(title) or self.converter.known(title) or self.declared(name)
        )
        if known is None:
            return False
        plain = known.kind == "number" and known.unit != "%"
        return not plain or known.decimal not in (None, self.decimal or ".")

    def _read_ahead(self, title: str) -> Iterator[Cells]:
        """One column of the whole file, if the file can be read twice."""
        if self._file.stream.repeatable:
            name = next(name for name, it in self._roles.features.items() if it == title)
            blocks = self._file.blocks(_OneColumn(name, self, self.decimal))
            yield from (block.columns[name] for block in blocks if name in block.columns)


@dataclass
class _OneColumn:
    """A request for one column, as text."""

    name: str
    others: ColumnRequest
    decimal: str | None
    share: Share = WHOLE
    settled: bool = True

    def wants(self, name: str) -> bool:
        return name == self.name

    def wants_text(self, name: str) -> bool:
        return name == self.name or self.others.wants_text(name)
