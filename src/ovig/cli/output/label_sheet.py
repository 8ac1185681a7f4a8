"""Rows as a CSV file for someone to label, which the model then reads back as the same rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ovig.arrays import Floats
from ovig.reading import Batch
from ovig.tables.alignment import absent_names, one_column
from ovig.tables.cell_text import name_key, text_of
from ovig.tables.csv_writing import Column, csv_line, csv_lines, is_formula
from ovig.tables.raw import coded, recode
from ovig.tables.schema import Schema
from ovig.tables.table import Table
from ovig.tables.types import NUMBER, ColumnType

# A spreadsheet takes what follows this for text, as it does after a quote. But ovig's reader trims
# it away again, where it would keep a quote.
_ZERO_WIDTH_SPACE = "\u200b"


def label_sheet(batch: Batch, schema: Schema) -> str:
    """Return CSV text with the batch's kept columns, the model's own columns, and an empty target.

    The batch must have come through `with_empty_columns`.
    """
    cells = _cells(batch.table, schema.conventions.types)
    cells |= {name: batch.kept[name] for name in absent_names(schema.order, schema.columns.names)}
    target = schema.conventions.target or "target"
    while target in cells:
        target += "_"
    own = {*map(name_key, [*cells, target])}
    columns: dict[str, Column] = {
        name: batch.kept[name] for name in batch.kept if name_key(name) not in own
    }
    columns |= {name: cells[name] for name in schema.order if name in cells}
    columns[target] = np.full(len(batch.table), np.nan)
    return csv_line(map(_guarded, columns)) + csv_lines([*columns.values()])


def extra_columns(batch: Batch, schema: Schema) -> list[str]:
    """Return the kept columns that would become new features if the model learned the sheet."""
    known = [*schema.order, *schema.conventions.ignored, schema.conventions.target or "target"]
    keys = set(map(name_key, known))
    return [name for name in batch.kept if name_key(name) not in keys]


def with_empty_columns(batch: Batch, schema: Schema) -> Batch:
    """Return the batch with the model's empty columns added to `kept`, as text.

    Those are the columns that had only gaps in the rows that the model learned. It ignores them in
    predicting, but would learn them from the sheet.
    """
    table, kept = schema.with_known_names(batch.table), dict(batch.kept)
    for name in absent_names(schema.order, schema.columns.names):
        column = _cells(one_column(table, name), table.conventions.types)[name]
        kept[name] = recode(column, text_of)
    return replace(batch, kept=kept)


def _cells(table: Table, types: Mapping[str, ColumnType]) -> dict[str, Column]:
    """Return the table's columns by name, each in a form that reads back as the same values."""
    numbers = zip(table.columns.numbers, table.dense().T, strict=True)
    cells = {name: _written(values, types.get(name, NUMBER)) for name, values in numbers}
    strings = zip(table.columns.strings, table.strings, strict=True)
    return cells | {name: recode(column, _guarded) for name, column in strings}


def _guarded(text: str) -> str:
    """Return the text in a form that no spreadsheet runs as a formula."""
    return _ZERO_WIDTH_SPACE + text if is_formula(text) else text


def _written(values: Floats, kind: ColumnType) -> Column:
    """Return numbers as they would be typed: dates, flags and percentages become text."""

    def text(value: float) -> str:
        if kind.kind == "date":
            moment = np.datetime64(round(value * 86_400_000), "ms")
            return str(moment).removesuffix(".000").removesuffix("T00:00:00").replace("T", " ")
        if kind.kind == "flag" and value in (0, 1):
            return str(bool(value))
        return f"{100 * value:.15g}%" if kind.unit == "%" else repr(value)

    if kind.kind == "number" and kind.unit != "%":
        return values
    return coded([None if np.isnan(value) else text(value) for value in values.tolist()])
