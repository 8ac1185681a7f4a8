"""From a request's bytes to records, within the limits on a request's size."""

import json
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from ovig.errors import DataError, Option, OvigError
from ovig.serving.decoder import Decoder, encodable
from ovig.serving.records import Json, Record, fingerprint, row_id
from ovig.serving.web.contract import (
    MAX_CELLS,
    MAX_DEPTH,
    MAX_NEW_COLUMNS,
    MAX_ROWS,
    Body,
    LateLabel,
)
from ovig.tables.cell_text import label
from ovig.tables.raw import as_json
from ovig.wording import listed, shown

B = TypeVar("B", bound=Body)

_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} deep within a row"
_TOO_WIDE = f"a request may have {MAX_NEW_COLUMNS:,} columns more than the model has"
# What to say when a field is refused. pydantic's own messages speak of Python's types.
_FIELD_ERRORS: dict[str | int, str] = {
    "probabilities": '"probabilities" must be true or false',
    "trial": '"trial" must be true or false',
    "reasons": '"reasons" must be a whole number from 0',
    "id": 'the "id" is missing, or is not a string, a finite number or a boolean',
    "label": "the label is missing, or is not a string, a finite number or a boolean",
}
# A call into Python after each row lets other threads run, which one long call into C would not.
_from_json = json.JSONDecoder(object_hook=lambda row: row, strict=False).decode


class RequestError(OvigError):
    """A request that is refused with another status than bad data's 422."""

    def __init__(self, status: int, cause: str, *remedies: str | Option) -> None:
        super().__init__(cause, *remedies)
        self.status = status


def parse_body(kind: type[B], body: bytes) -> B:
    """Parse a JSON body, and return it validated as the pydantic model `kind`.

    A bad body raises `DataError` or `RequestError`, whose message quotes none of its cells.
    """
    try:
        found = _from_json(encodable(body.decode().removeprefix("\ufeff")))
        checked = kind.model_validate(found)
    except RecursionError:
        raise DataError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise DataError(f"the body is not JSON: {error}") from None
    except ValidationError as error:
        raise _refusal(kind, error) from None
    except ValueError:
        raise DataError("the body is not UTF-8, or has a number thousands of digits long") from None
    items = found[kind.items_key]
    if body.count(b"{") + body.count(b"[") > len(items) + MAX_DEPTH:  # Or else none can be.
        for at, item in enumerate(items):
            if _is_too_deep(item):
                raise DataError(f"{kind.items_key}[{at}]: {_TOO_DEEP}")
    return checked


def _refusal(kind: type[Body], error: ValidationError) -> OvigError:
    """Return the first fault that pydantic found in a body, in the server's own words."""
    fault, key = error.errors(include_input=False)[0], kind.items_key
    match fault["type"], fault["loc"]:
        case "too_long", _:
            return RequestError(413, f"a request may have {MAX_ROWS:,} {key}")
        case "extra_forbidden", [name]:
            return DataError(f"the body may have {listed(kind.model_fields)}, not {shown(name)}")
        case _, [name] if name != key:
            return DataError(_FIELD_ERRORS[name])
        case _, [_, at]:
            return DataError(f"{key}[{at}]: this must be a JSON object")
        case _, [_, at, name, *_]:
            return DataError(f"{key}[{at}]: {_FIELD_ERRORS[name]}")
    return DataError(f'the body must be an object such as {{"{key}": [{{...}}]}}')


def _is_too_deep(row: Json) -> bool:
    """Return whether a row has objects or arrays nested more than `MAX_DEPTH` deep."""
    level: list[Any] = [row]
    for _ in range(MAX_DEPTH):
        contents = (nested.values() if type(nested) is dict else nested for nested in level)
        level = [value for values in contents for value in values if type(value) in (dict, list)]
        if not level:
            return False
    return True


def check_cells(rows: int, width: int) -> None:
    """Raise `RequestError` if `rows` times `width` is over the limit. One row always passes.

    `width` is the number of columns, or of classes.
    """
    if rows > 1 and rows * width > MAX_CELLS:
        raise RequestError(
            413,
            f"{rows:,} rows of {width:,} columns or classes are more than the {MAX_CELLS:,} cells "
            "that a request may have",
            "send fewer rows at a time",
        )


def in_rows(at: int) -> str:
    """Return the place of an item of "rows", for an error."""
    return f"rows[{at}]"


def in_labels(at: int) -> str:
    """Return the place of an item of "labels", for an error."""
    return f"labels[{at}]"


def row_records(decoder: Decoder, rows: Sequence[Json], *, guess_target: bool) -> list[Record]:
    """Return a record for each row of one request. `guess_target` is as for `Decoder.begin`.

    Afterwards, `decoder.notation` describes these rows.
    """
    flat_rows, lengths, keys = [], decoder.lengths.copy(), set[str]()
    known = len(decoder.schema.order)
    for at, row in enumerate(rows):
        flat_rows.append(decoder.flatten(row, lengths, in_rows(at)))
        keys.update(flat_rows[-1])
        if len(keys) > known + MAX_NEW_COLUMNS:
            raise RequestError(413, f"{in_rows(at)}: {_TOO_WIDE}")
    decoder.begin(flat_rows, guess_target=guess_target)
    records = [*map(decoder.record, flat_rows)]
    check_cells(len(rows), max(len(decoder.roles.features), known))
    for record in records:
        if record.id is None:
            record.fingerprint = fingerprint(record.x)
    return records


def label_records(labels: Sequence[LateLabel]) -> list[Record]:
    """Return a record without features for each item of a request to /labels."""
    records = []
    for at, item in enumerate(labels):
        key, text = (as_json(v) if isinstance(v, bool) else v for v in (item.id, item.label))
        records.append(Record({}, label(text), row_id(key), [item.id]))
        if records[-1].id is None:
            raise DataError(f"{in_labels(at)}: {_FIELD_ERRORS['id']}")
    return records
