"""Live JSON Lines. Keys may come and go, in any order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ovig.errors import DataError
from ovig.model.model import Model
from ovig.reading.cells import column_names, name_key
from ovig.reading.formats.json_lines import flattened, parse_record, without_lone_surrogates
from ovig.reading.options import Options
from ovig.reading.text import Chunk
from ovig.streaming.conventions import Findings
from ovig.streaming.parsing import Parser, Plan

_MOST_PLANS = 256


class JsonParser(Parser):
    """If no target is known, each row's last key is taken for it until one row is learned."""

    def __init__(self, model: Model, options: Options) -> None:
        super().__init__(model, options, None)
        self._named_target = options.target or model.source.get("target")
        self._assigned = False
        self._replan()

    @property
    def kept_names(self) -> list[str]:
        return [name for names in self._options.keep for name in str(names).split(",")]

    def _replan(self) -> None:
        self._plans: dict[tuple[str, ...], Plan] = {}
        items = (name.rpartition(".") for name in self._model.order)
        self._lengths = {vector: int(item) for vector, _, item in items if _is_item(vector, item)}
        """How long each vector is."""

    def split(self, text: str) -> Sequence[Any]:
        if "\\u" in text:
            text = without_lone_surrogates(Chunk(text.encode(), 0, 1)).data.decode()
        record = flattened(parse_record(text), self._lengths.copy())
        if isinstance(record, str):
            raise DataError(record)
        keys, cells = tuple(record), tuple(record.values())
        if not keys:
            raise DataError("the row has no feature")
        self._plan = self._plans.get(keys) or self._new_plan(keys, cells[-1])
        if not self._plan.features:
            raise DataError("the row has no feature")
        return cells

    def _new_plan(self, keys: tuple[str, ...], last: Any) -> Plan:
        names = column_names(keys)
        if not self._assigned:
            self._find_roles(names, last)
        target = self._roles.target
        if target is not None and target not in names:
            names = [target if name_key(name) == name_key(target) else name for name in names]
        self._roles.admit(names)
        plan = Plan(names, self._roles, self._conventions)
        places = {name_key(name): place for place, name in enumerate(names)}
        plan.kept = [places.get(name_key(name)) for name in self.kept_names]
        if len(self._plans) == _MOST_PLANS:
            self._plans.clear()
        # A target that is only a guess, from this row's last value, must not outlast the row.
        if self._assigned or set(self._model.order).issuperset(names[-1:]):
            self._plans[keys] = plan
        return plan

    def _find_roles(self, names: list[str], last: Any) -> None:
        target = self._named_target
        present = {*map(name_key, names)}
        wanted = dict.fromkeys([*([str(target)] if target else []), *self.kept_names])
        to_come = [name for name in wanted if name_key(name) not in present and not _is_place(name)]
        measured = isinstance(last, float) and not last.is_integer()
        options = replace(self._options, labelled=bool(target) or not measured)
        self._assign_roles([*to_come, *names], True, options)
        self._assigned = bool(target)
        self._tell_target()

    def settle(self, found: Findings) -> None:
        self._assigned = True
        super().settle(found)


def _is_item(vector: str, item: str) -> bool:
    return bool(vector) and item.isascii() and item.isdigit()


def _is_place(reference: str) -> bool:
    return reference in ("first", "last") or reference.lstrip("-").isdigit()
