"""From a request's bytes to records. Unlike a stream's line, none sets rules for the next."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from ovig.errors import DataError, OvigError
from ovig.reading.options import Options
from ovig.serving.json_rows import encodable, vector_lengths
from ovig.serving.records import Notation, Record, fingerprint, is_named_in, row_id
from ovig.tables.cell_text import column_names, label, name_key
from ovig.tables.conventions import Conventions
from ovig.tables.converter import InputConventions
from ovig.tables.raw import as_json, flatten_record
from ovig.tables.schema import Schema
from ovig.wording import listed, shown

MAX_BODY_BYTES = 8 * 2**20
MAX_ROWS = 20_000
MAX_CELLS = 2**22
"""Rows times columns, gaps included, or rows times classes."""
MAX_NEW_COLUMNS = 10_000
MAX_DEPTH = 16
"""Objects and arrays inside each other, within a row."""

_MOST_PLANS, _LONGEST_KEYS = 256, 2**16
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} deep within a row"
_TOO_WIDE = f"a request may have {MAX_NEW_COLUMNS:,} columns more than the model has"
# A call into Python after each row lets other threads run, which one long call into C would not.
_from_json = json.JSONDecoder(object_hook=lambda row: row).decode


class RequestError(OvigError):
    """A request that is refused with another status than bad data's 422."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def parsed(body: bytes, key: str, *optional: str) -> dict[str, Any]:
    """A JSON object with a list of objects under `key`."""
    try:
        found = _from_json(encodable(body.decode().removeprefix("\ufeff")))
    except RecursionError:
        raise DataError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise DataError(f"the body is not JSON: {error}") from None
    except ValueError:
        raise DataError("the body is not UTF-8, or has a number thousands of digits long") from None
    if type(found) is not dict or type(items := found.get(key)) is not list:
        raise DataError(f'the body must be an object such as {{"{key}": [{{...}}]}}')
    if len(found) > 1 and (strange := found.keys() - {key, *optional}):
        raise DataError(f"the body may have {listed([key, *optional])}, not {listed(strange)}")
    if len(items) > MAX_ROWS:
        raise RequestError(413, f"a request may have {MAX_ROWS:,} {key}, not {len(items):,}")
    nested = body.count(b"{") + body.count(b"[") > len(items) + MAX_DEPTH
    for at, item in enumerate(items):
        if type(item) is not dict:
            raise DataError(f"{key}[{at}]: this must be a JSON object")
        if nested and _is_too_deep(item):
            raise DataError(f"{key}[{at}]: {_TOO_DEEP}")
    return found


def _is_too_deep(row: dict[str, Any]) -> bool:
    level: list[Any] = [row]
    for _ in range(MAX_DEPTH):
        inner = (it.values() if type(it) is dict else it for it in level)
        level = [value for each in inner for value in each if type(value) in (dict, list)]
        if not level:
            return False
    return True


def check_cells(rows: int, width: int) -> None:
    if rows > 1 and rows * width > MAX_CELLS:
        raise RequestError(
            413,
            f"{rows:,} rows of {width:,} columns or classes are more than the {MAX_CELLS:,} cells "
            "that a request may have: send fewer rows at a time",
        )


def in_rows(at: int) -> str:
    return f"rows[{at}]"


def in_labels(at: int) -> str:
    return f"labels[{at}]"


def _plain(value: Any, what: str, place: str) -> Any:
    if isinstance(value, dict | list) or (isinstance(value, float) and value - value != 0):
        raise DataError(f"{place}: {what} must be a string, a finite number or a boolean")
    return as_json(value) if isinstance(value, bool) else value


def cell_named(row: dict[str, Any], name: str) -> Any:
    """As it was sent, from a row that has been read."""
    if name in row:
        return row[name]
    flat: Any = flatten_record(row, {})
    return next((cell for key, cell in flat.items() if name_key(key) == name_key(name)), None)


def label_records(items: Sequence[dict[str, Any]]) -> list[Record]:
    """For /labels."""
    records = []
    for at, item in enumerate(items):
        key, given = (_plain(item.get(it), f'"{it}"', in_labels(at)) for it in ("id", "label"))
        if (key := row_id(key)) is None:
            raise DataError(f'{in_labels(at)}: there is no "id"')
        records.append(Record({}, None if given is None else label(given), key))
    return records


class _Plan(NamedTuple):
    """What each of a row's keys is for."""

    features: dict[str, str]
    """The key of each column, by the model's name for it."""
    target: str | None
    id: str | None


class RowReader:
    """Reads rows for one schema. Keys match its columns as a file's header does."""

    def __init__(self, schema: Schema, options: Options, id_name: str | None, target: Any) -> None:
        self.schema, self.target, self._options, self.id = schema, target, options, id_name
        self._titles = {name_key(name): name for name in schema.order}
        self._roles = {name_key(str(name)): name for name in (id_name, target) if name}
        self._lengths = vector_lengths(schema.order)
        ignored = _names(options.ignore) + [id_name] * (id_name is not None)
        self._ignored = {*map(name_key, [*ignored, *schema.conventions.ignored])}
        self._plans: dict[tuple[str, ...], _Plan] = {}
        said = {name: getattr(options, name) for name in ("decimal", "dates", "missing")}
        noted = Conventions(
            ignored=tuple(name for name in ignored if name_key(name) not in self._titles),
            **({"target": target, "header": True, "layout": ()} if target else {}),
        )
        door = InputConventions("line", "", True, True, None, **said)
        self.notation = Notation(door, noted, tuple(_names(options.categorical)))

    def with_target(self, rows: Sequence[dict[str, Any]]) -> "RowReader":
        """If no target is known, it is the first row's last key that is not the model's."""
        if self.target or not rows:
            return self
        keys = [key for key in self._plan(tuple(rows[0])).features.values() if self._is_new(key)]
        last = rows[0][keys[-1]] if keys else None
        if last is None or type(last) in (dict, list) or (type(last) is float and last % 1):
            raise DataError(
                f"{in_rows(0)}: no target is known yet, and this row does not end with a label: "
                "put that last, or start the server with --target"
            )
        return RowReader(self.schema, self._options, self.id, column_names(keys[-1:])[0])

    def _is_new(self, key: str) -> bool:
        return name_key(key) not in self._titles

    def _plan(self, keys: tuple[str, ...]) -> _Plan:
        features, found, known = {}, {}, self.schema.columns.kinds
        for key, name in zip(keys, column_names(keys), strict=True):
            title = name if name in known else self._titles.get(name_key(name))
            if role := self._roles.get(name_key(name)):
                found[role] = key
            if title is not None and (role is None or role != self.target):
                features[title] = key
            elif role is None and not is_named_in(name, self._ignored):
                features[name] = key
        plan = _Plan(features, found.get(self.target), found.get(self.id))
        if len(self._plans) == _MOST_PLANS:
            self._plans.clear()
        if sum(map(len, keys)) <= _LONGEST_KEYS:
            self._plans[keys] = plan
        return plan

    def records(self, rows: Sequence[dict[str, Any]]) -> list[Record]:
        records, lengths, names = [], self._lengths.copy(), set[str]()
        widest = len(self.schema.order) + MAX_NEW_COLUMNS
        for at, row in enumerate(rows):
            if isinstance(flat := flatten_record(row, lengths), str):
                raise DataError(f"{in_rows(at)}: {flat}")
            if len(flat) > widest:
                raise RequestError(413, f"{in_rows(at)}: {_TOO_WIDE}")
            if flat is not row:
                self._check_nested(row, flat, at)
            plan = self._plans.get(keys := tuple(flat)) or self._plan(keys)
            x = {title: flat[key] for title, key in plan.features.items()}
            names.update(x)
            if len(names) > widest:
                raise RequestError(413, f"{in_rows(at)}: {_TOO_WIDE}")
            given = None if plan.target is None else flat[plan.target]
            key = None if plan.id is None else row_id(_plain(flat[plan.id], "the ID", in_rows(at)))
            mark = fingerprint(x) if key is None else None
            records.append(Record(x, None if given is None else label(given), key, mark))
        check_cells(len(rows), max(len(names), len(self.schema.order)))
        return records

    def _check_nested(self, row: dict[str, Any], flat: dict[str, Any], at: int) -> None:
        """An object or vector in place of an ID, a label or a plain column would pass for a gap."""
        for key, cell in row.items():
            if type(cell) not in (dict, list) or not cell:
                continue
            name = self._roles.get(name_key(key))
            if name is None and key not in flat:
                name = self._titles.get(name_key(key))
            if name and not any(other.startswith(f"{name}.") for other in self.schema.order):
                raise DataError(f"{in_rows(at)}, column {shown(name)}: this must be a single value")


def _names(references: Sequence[str | int]) -> list[Any]:
    return [name for given in references for name in str(given).split(",")]
