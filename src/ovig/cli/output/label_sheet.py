"""Rows as a CSV file for someone to label, which the model then reads back as the same rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ovig.arrays import Floats
from ovig.cli.output.csv_output import Column, csv_line, csv_lines, is_formula
from ovig.reading import Batch
from ovig.tables.alignment import absent_names, one_column
from ovig.tables.cell_text import name_key, text_of
from ovig.tables.raw import coded, recode
from ovig.tables.schema import Schema
from ovig.tables.table import Coded, Table
from ovig.tables.types import NUMBER, ColumnType

# A spreadsheet takes what follows it for text, as after a quote. Unlike a quote, reading trims it.
_ZERO_WIDTH_SPACE = "\u200b"


def label_sheet(batch: Batch, schema: Schema) -> str:
    """The kept columns, the model's own, and an empty target, for rows from `keeping_empty`."""
    cells = _cells(batch.table, schema.conventions.types)
    cells |= {name: batch.kept[name] for name in absent_names(schema.order, schema.columns.names)}
    target = schema.conventions.target or "target"
    while target in cells:
        target += "_"
    own = {*map(name_key, [*cells, target])}
    columns: dict[str, Column] = {n: it for n, it in batch.kept.items() if name_key(n) not in own}
    columns |= {name: cells[name] for name in schema.order if name in cells}
    columns[target] = np.full(len(batch.table), np.nan)
    return csv_line(map(_guarded, columns)) + csv_lines([*columns.values()])


def keeping_empty(batch: Batch, schema: Schema) -> Batch:
    """Also keep the columns that were all gaps: the model ignores them, but would learn them."""
    table, kept = schema.with_known_names(batch.table), dict(batch.kept)
    for name in absent_names(schema.order, schema.columns.names):
        column = _cells(one_column(table, name), table.conventions.types)[name]
        kept[name] = recode(column, text_of)
    return replace(batch, kept=kept)


def _cells(table: Table, types: Mapping[str, ColumnType]) -> dict[str, Column]:
    numbers = zip(table.columns.numbers, table.dense().T, strict=True)
    cells = {name: _written(values, types.get(name, NUMBER)) for name, values in numbers}
    return cells | dict(zip(table.columns.strings, map(_as_text, table.strings), strict=True))


def _guarded(text: str) -> str:
    return _ZERO_WIDTH_SPACE + text if is_formula(text) else text


def _as_text(column: Coded) -> Coded:
    return Coded(column.codes, [*map(_guarded, column.values)])


def _written(values: Floats, kind: ColumnType) -> Column:
    def text(value: float) -> str:
        if kind.kind == "date":
            moment = np.datetime64(round(value * 86_400_000), "ms")
            return str(moment).removesuffix(".000").removesuffix("T00:00:00").replace("T", " ")
        if kind.kind == "flag" and value in (0, 1):
            return str(bool(value))
        return f"{100 * value:.15g}%" if kind.unit == "%" else repr(value)

    if kind.kind == "number" and kind.unit != "%":
        return values
    return coded([None if value != value else text(value) for value in values.tolist()])
