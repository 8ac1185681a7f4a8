"""What live CSV and JSON Lines share: one line's cells as a row, by the rules for files."""

import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from ovig.errors import DataError, DataWarning
from ovig.model.model import Model
from ovig.model.row_by_row import Row, getter
from ovig.reading.formats.table_file import Block, ColumnRequest, Format
from ovig.reading.options import Options
from ovig.reading.roles import Roles
from ovig.reading.streams import Stream
from ovig.serving.records import Notation, fingerprint
from ovig.tables.cell_text import GAP_MARKS, clean, label, text_of
from ovig.tables.conventions import Conventions
from ovig.tables.converter import Converter, InputConventions
from ovig.tables.numerals import parse_number
from ovig.tables.raw import stored_cell
from ovig.tables.schema import Schema
from ovig.tables.table import Table
from ovig.tables.types import NA_DOUBT, NUMBER, is_like_na
from ovig.wording import listed, shown

Labelled: TypeAlias = tuple[dict[str, Any], str | None]
"""A row's raw features, and its label if it has one."""

# A string column whose next values are so many numbers began with a stray.
_SUSPECT_NUMBERS = 20


class HeaderError(DataError):
    """No row of this stream could be read, so it stops."""


class _Head(Format):
    """What `Roles` asks of a file: here, the names that one line has."""

    def inspect(self) -> None:
        """The parser fills in the attributes."""

    def blocks(self, request: ColumnRequest) -> Iterator[Block]:
        raise NotImplementedError("live rows come one by one")


class Plan:
    """Where the target, the kept columns and each feature stand among a row's cells."""

    def __init__(self, names: Sequence[str], roles: Roles, converter: Converter) -> None:
        places = {name: place for place, name in enumerate(names)}
        self.target = places.get(roles.target or "")
        self.kept = [places.get(name) for name in roles.kept]
        self.features = {roles.features[n]: at for n, at in places.items() if n in roles.features}
        self._cells = getter([*self.features.values()])
        # Where Python's float reads a column as it is meant, or not at all, that saves time.
        plain = {
            title: at for title, at in self.features.items() if converter.known(title) == NUMBER
        }
        plain = plain if converter.decimal == "." else {}
        self._plain_titles, self._plain_cells = tuple(plain), getter([*plain.values()])
        self._others = [(title, at) for title, at in self.features.items() if title not in plain]

    def record(self, cells: Sequence[Any], as_text: bool) -> Labelled:
        truth = (
            None if self.target is None or cells[self.target] is None else label(cells[self.target])
        )
        plain = self._plain_cells(cells)
        # float() takes 1_000, which is a code.
        if as_text and "_" not in "".join(plain):
            try:
                x: dict[str, Any] = dict(zip(self._plain_titles, map(float, plain)))  # noqa: B905
                for title, place in self._others:
                    x[title] = cells[place]
                return x, truth
            except ValueError:
                pass
        return self.raw(cells), truth

    def raw(self, cells: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.features, self._cells(cells)))  # noqa: B905


class Parser(ABC):
    """`split` and `record` raise `DataError` for a bad line."""

    header = False
    """Whether the first line names the columns, and so is no row."""

    def __init__(self, model: Model, options: Options, delimiter: str | None) -> None:
        self._model, self._options, self._delimiter = model, options, delimiter
        said = {name: getattr(options, name) for name in ("decimal", "dates", "missing")}
        is_json = delimiter is None
        self.door = InputConventions("line", "", is_json, is_json, delimiter, **said)
        self._streaks: dict[str, int] = {}
        """For each string column that has just come, the numbers that it has had since; or -1
        while it has had only codes such as EU."""
        self._told = ""
        self._roles: Roles
        self._head: _Head
        self._plan: Plan
        self.settled = False
        """Whether `settle` has been called."""

    @abstractmethod
    def split(self, text: str) -> Sequence[Any]:
        """The line's cells."""

    @abstractmethod
    def salvage(self, text: str) -> list[Any]:
        """What can be found of the kept cells in a line that `split` refused."""

    @abstractmethod
    def _replan(self) -> None:
        """Take up the columns that the model has gained."""

    def record(self, cells: Sequence[Any]) -> Labelled:
        """The row of the cells that `split` has just given."""
        record = self._plan.record(cells, self._delimiter is not None)
        for name in [*self._streaks] if self._streaks else ():
            self._watch(name, clean(text_of(stored_cell(record[0].get(name)))))
        return record

    def _watch(self, name: str, text: str) -> None:
        """Warn where a new string column's next cells cast doubt on how it is read."""
        streak, doubt = self._streaks.pop(name), None
        if text == "NA" and streak < 0 and self._delimiter:
            doubt = f": {NA_DOUBT}"
        elif streak == _SUSPECT_NUMBERS:
            doubt = (
                " began with text, so its numbers are read as strings: if that was a gap's mark, "
                "name it with --missing and start a new model"
            )
        elif text in GAP_MARKS:
            self._streaks[name] = streak
        elif parse_number(text) or is_like_na(text):
            self._streaks[name] = -1 if is_like_na(text) else streak + 1
        if doubt:
            warnings.warn(f"column {shown(name)}{doubt}", DataWarning, stacklevel=1)

    def _new_converter(self) -> Converter:
        return Converter(self._model.schema.columns, self._model.schema.conventions, self.door)

    @property
    def notation(self) -> Notation:
        """With what the model should remember of this stream."""
        roles = self._roles
        conventions = Conventions(
            ignored=tuple(map(roles.title, roles.ignored)),
            target=self.target,
            header=self._head.named,
            layout=() if self._head.open_ended else tuple(map(roles.title, self._head.names)),
            delimiter=self._delimiter,
            encoding=self._options.encoding,
        )
        return Notation(self.door, conventions, tuple(map(roles.title, roles.categorical)))

    def table(self, xs: Sequence[Row]) -> Table:
        """Rows from `record` as a raw table, with their columns in the order of the last line's."""
        place = {title: at for at, title in enumerate(self._plan.features)}
        ordered = (sorted(x.items(), key=lambda item: place.get(item[0], 0)) for x in xs)
        return self.notation.table([*map(dict, ordered)])

    def fingerprint(self, cells: Sequence[Any]) -> int:
        """Of the features among the same cells."""
        return fingerprint(self._plan.raw(cells))

    @property
    def kept_names(self) -> list[str]:
        return [self._roles.title(name) for name in self._roles.kept]

    def kept(self, cells: Sequence[Any]) -> list[Any]:
        """Those of the same cells that go into the answer."""
        return [None if place is None else cells[place] for place in self._plan.kept]

    @property
    def target(self) -> str | None:
        return self._roles.target and self._roles.title(self._roles.target)

    def _tell_target(self) -> None:
        if self.target is None:
            message = "no column is the target, so no row is learned: name it with --target"
        else:
            message = f"the target is {shown(self.target)}"
        if message != self._told:
            logging.getLogger("ovig").info(message if self._head.named else f"no header; {message}")
        self._told = message

    def _assign_roles(
        self, names: list[str], named: bool, options: Options, *, open_ended: bool
    ) -> None:
        """Find the target, or else read the rows as ones to predict."""
        schema = self._model.schema
        for labelled in (options.labelled, False):
            chosen = replace(options, labelled=labelled)
            self._head = head = _Head(Stream("-"), None, chosen, schema)
            head.names, head.named, head.open_ended = names, named, open_ended
            head.check_width(len(names))
            try:
                self._roles = Roles(head)
            except DataError:
                if not (labelled and schema.order):
                    raise
            else:
                break
        # A kept column is an identifier, unless the model has it as a feature.
        for name in self._roles.kept:
            if name in self._roles.features and self._roles.title(name) not in schema.order:
                del self._roles.features[name]
                self._roles.ignored.append(name)

    def settle(self, before: Schema) -> None:
        """Take up the columns that a row has just given the model."""
        schema, chosen = self._model.schema, {*map(self._roles.title, self._roles.categorical)}
        new: dict[str, list[str]] = {}
        for name, kind in schema.columns.kinds.items():
            if name not in before.columns.kinds:
                kind = getattr(schema.conventions.types.get(name), "kind", kind)
                new.setdefault(kind, []).append(name)
        self._streaks |= {name: 0 for name in new.get("string", ()) if name not in chosen}
        for kind, names in new.items():
            logging.getLogger("ovig").info("new %s columns: %s", kind, listed(names))
        self.settled = True
        self._replan()
