"""Live JSON Lines. Keys may come and go, in any order."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ovig.errors import DataError
from ovig.model.model import Model
from ovig.reading.decoding import Chunk
from ovig.reading.formats.json_lines import parse_record, without_lone_surrogates
from ovig.reading.options import Options
from ovig.serving.parsing import Parser, Plan
from ovig.tables.cell_text import column_names, name_key
from ovig.tables.raw import flatten_record
from ovig.tables.schema import Schema

_MOST_PLANS = 256
_SALVAGED = 2**16
_PAIR = re.compile(r'"[^"\\]{1,200}"\s*:\s*(?:"(?:[^"\\]|\\.){0,200}"|-?[0-9.]+(?=\s*[,}]))')


class JsonParser(Parser):
    """If no target is known, each row's last key is taken for it until one row is learned."""

    def __init__(self, model: Model, options: Options, ids: bool) -> None:
        """With `ids`, the first kept key is the row's ID, with which a label may come alone."""
        super().__init__(model, options, None)
        self._id = name_key(self.kept_names[0]) if ids else None
        self._named_target = options.target or model.schema.conventions.target
        self._assigned = False
        self._replan()

    @property
    def kept_names(self) -> list[str]:
        keep = self._options.keep
        return [*dict.fromkeys(name for names in keep for name in str(names).split(","))]

    def _replan(self) -> None:
        self._plans: dict[tuple[str, ...], Plan] = {}
        self._lengths = vector_lengths(self._model.order)

    def split(self, text: str) -> Sequence[Any]:
        record = flatten_record(parse_record(encodable(text)), self._lengths.copy())
        if isinstance(record, str):
            raise DataError(record)
        keys, cells = tuple(record), tuple(record.values())
        if not keys:
            raise DataError("the row has no feature")
        self._plan = self._plans.get(keys) or self._new_plan(keys, cells)
        return cells

    def salvage(self, text: str) -> list[Any]:
        """From a line that is no JSON, a kept key's first plain value."""
        record = parse_record(text := encodable(text[:_SALVAGED]))
        if isinstance(record, str):
            pairs = (parse_record(f"{{{pair}}}") for pair in reversed(_PAIR.findall(text)))
            record = {k: v for pair in pairs if isinstance(pair, dict) for k, v in pair.items()}
        found: dict[str, Any] = {}
        for key, value in record.items():
            if isinstance(flat := flatten_record({key: value}, {}), dict):
                found |= {name_key(name): cell for name, cell in flat.items()}
        return [found.get(name_key(name)) for name in self.kept_names]

    def _new_plan(self, keys: tuple[str, ...], cells: Sequence[Any]) -> Plan:
        names = column_names(keys)
        rest = [at for at, name in enumerate(names) if name_key(name) != self._id] or [-1]
        alone = self._id is not None and len(names) == 2 and len(rest) == 1
        if alone and names[rest[0]] == "label" and "label" not in self._model.order:
            # The form that the server's /labels takes.
            names[rest[0]] = str(self.target if self._assigned else self._named_target or "label")
        if not self._assigned:
            self._find_roles(names, cells[rest[-1]], alone)
        target = self._roles.target
        if target is not None and target not in names:
            names = [target if name_key(name) == name_key(target) else name for name in names]
        self._roles.admit(names)
        plan = Plan(names, self._roles, self._new_converter())
        places = {name_key(name): place for place, name in enumerate(names)}
        plan.kept = [places.get(name_key(name)) for name in self.kept_names]
        if len(self._plans) == _MOST_PLANS:
            self._plans.clear()
        # A target that is only a guess, from this row's last value, must not outlast the row.
        if self._assigned or names[rest[-1]] in self._model.order:
            self._plans[keys] = plan
        return plan

    def _find_roles(self, names: list[str], last: Any, alone: bool) -> None:
        target = self._named_target
        if alone:  # The model's columns are still to come.
            names = [*(name for name in self._model.order if name not in names), *names]
        present = {*map(name_key, names)}
        wanted = dict.fromkeys([*([str(target)] if target else []), *self.kept_names])
        to_come = [name for name in wanted if name_key(name) not in present and not _is_place(name)]
        measured = isinstance(last, float) and not last.is_integer()
        options = replace(self._options, labelled=bool(target) or not measured)
        self._assign_roles([*to_come, *names], True, options, open_ended=True)
        self._assigned = bool(target)
        self._tell_target()

    def settle(self, before: Schema) -> None:
        self._assigned = True
        super().settle(before)


def vector_lengths(columns: Sequence[str]) -> dict[str, int]:
    """How long each vector is whose items are among the columns."""
    items = (name.rpartition(".") for name in columns if "." in name)
    return {name: int(at) for name, _, at in items if name and at.isascii() and at.isdigit()}


def encodable(text: str) -> str:
    """JSON without an escape for half an emoji, which could be neither hashed nor printed."""
    if "\\u" not in text:
        return text
    return without_lone_surrogates(Chunk(text.encode(), 0, 1)).data.decode()


def _is_place(reference: str) -> bool:
    return reference in ("first", "last") or reference.lstrip("-").isdigit()
