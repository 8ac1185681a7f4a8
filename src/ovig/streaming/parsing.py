"""What live CSV and JSON Lines share: one line's cells as a row, by the rules for files."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from ovig.errors import DataError
from ovig.model.model import Model
from ovig.model.rows import getter
from ovig.reading.cells import label, shown, text_of
from ovig.reading.formats.base import Block, Format, Request
from ovig.reading.options import Options, Precedent
from ovig.reading.roles import Roles
from ovig.reading.streams import Stream
from ovig.streaming.conventions import Conventions, Findings

Record: TypeAlias = tuple[dict[str, Any], str | None, Findings]
"""A row's features, its label if it has one, and what it shows of its columns' spelling."""


class HeaderError(DataError):
    """No row of this stream could be read, so it stops."""


class _Head(Format):
    """What `Roles` asks of a file: here, the names that one line has."""

    def inspect(self) -> None:
        """The parser fills in the attributes."""

    def blocks(self, request: Request) -> Iterator[Block]:
        raise NotImplementedError("live rows come one by one")


class Plan:
    """Where the target, the kept columns and each feature stand among a row's cells."""

    def __init__(self, names: Sequence[str], roles: Roles, conventions: Conventions) -> None:
        places = {name: place for place, name in enumerate(names)}
        self._conventions = conventions
        self.target = places.get(roles.target or "")
        self.kept = [places.get(name) for name in roles.kept]
        self.features = [
            (roles.features[name], place, name in roles.categorical)
            for name, place in places.items()
            if name in roles.features
        ]
        plain = {title: at for title, at, _ in self.features if conventions.is_plain(title)}
        self._plain_titles, self._plain_cells = tuple(plain), getter([*plain.values()])
        self._others = [feature for feature in self.features if feature[0] not in plain]

    def record(self, cells: Sequence[Any], as_text: bool) -> Record:
        x: dict[str, Any] = {}
        plain, rest = self._plain_cells(cells), self.features
        try:
            # float() takes 1_000, which is a code, and in JSON a string is not yet a number.
            if "_" not in "".join(plain) if as_text else str not in map(type, plain):
                x, rest = dict(zip(self._plain_titles, map(float, plain))), self._others  # noqa: B905
        except (ValueError, TypeError, OverflowError):
            pass
        found: Findings = {}
        for title, place, chosen in rest:
            x[title] = self._conventions.value(title, cells[place], found, chosen)
        truth = None if self.target is None else cells[self.target]
        return x, None if truth is None else label(text_of(truth)), found


class Parser(ABC):
    """`split` and `record` raise `DataError` for a bad line."""

    header = False
    """Whether the first line names the columns, and so is no row."""

    def __init__(self, model: Model, options: Options, delimiter: str | None) -> None:
        self._model, self._options, self._delimiter = model, options, delimiter
        self._conventions = Conventions(model, options, delimiter)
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
    def _replan(self) -> None:
        """Take up columns whose spelling has been settled."""

    def record(self, cells: Sequence[Any]) -> Record:
        """The row of the cells that `split` has just given."""
        return self._plan.record(cells, self._delimiter is not None)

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

    def _assign_roles(self, names: list[str], named: bool, options: Options) -> None:
        """Find the target, or else read the rows as ones to predict."""
        precedent = Precedent.of(self._model)
        for labelled in (options.labelled, False):
            chosen = replace(options, labelled=labelled)
            self._head = head = _Head(Stream("-"), None, chosen, precedent)
            head.names, head.named, head.open_ended = names, named, self._delimiter is None
            head.check_width(len(names))
            try:
                self._roles = Roles(head)
            except DataError:
                if not (labelled and precedent.order):
                    raise
            else:
                break
        # A kept column is an identifier, unless the model has it as a feature.
        for name in self._roles.kept:
            if name in self._roles.features and self._roles.title(name) not in precedent.order:
                del self._roles.features[name]
                self._roles.ignored.append(name)

    def settle(self, found: Findings) -> None:
        """Note in the model how a row that it has just learned was read, as `ovig learn` does."""
        roles, source = self._roles, self._model.source
        first = {
            "target": self.target,
            "header": self._head.named,
            "layout": [*map(roles.title, self._head.names)] if self._delimiter else [],
            "delimiter": self._delimiter,
            "encoding": self._options.encoding,
        }
        source |= first | source
        source["ignored"] = sorted({*source.get("ignored", ()), *map(roles.title, roles.ignored)})
        self._conventions.settle(found)
        self.settled = True
        self._replan()
