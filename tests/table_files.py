"""Random tables, and writers of each format that share no code with the readers."""

import csv
import datetime
import io
import json

import numpy as np
import openpyxl
import pyarrow as pa
from pyarrow import parquet

WORDS = ["red", "Île de Ré", "a, b", "a;b", 'say "hi"', "two\nlines", "it's", "5 €uro", "#1", "a|b"]
LABELS = ["yes", "NA", "None", "é", "a b", "007"]
EPOCH = datetime.date(1970, 1, 1)


def random_table(seed, *, words=WORDS):
    """{name: values}: fractions first, labels last, and any kinds with gaps between."""
    random = np.random.default_rng(seed)
    rows = int(random.choice([3, 12, 150]))

    def picked(choices):
        return [choices[at] for at in random.integers(len(choices), size=rows)]

    def days():  # The 13th or later, so that one cell shows which is the month.
        return [
            datetime.date(2021, int(m), int(d))
            for m, d in random.integers((1, 13), (13, 29), (rows, 2))
        ]

    kinds = [
        lambda: (random.normal(size=rows) * 10.0 ** random.integers(-8, 9)).tolist(),
        lambda: random.integers(-5000, 5_000_000, rows).tolist(),
        lambda: picked(words),
        lambda: picked([True, False]),
        days,
    ]
    table = {"size": (random.integers(1, 10**6, rows) + 0.25).tolist()}
    for position in range(random.integers(5)):
        values = kinds[random.integers(len(kinds))]()
        table[f"field {position}"] = [
            values[0],
            *(v if random.random() > 0.2 else None for v in values[1:]),
        ]
    return table | {"kind": picked(LABELS)}


def as_read(table):
    """What a reader should make of it: a date is its days since 1970, and true is 1."""
    return {
        name: [(v - EPOCH).days if isinstance(v, datetime.date) else v for v in values]
        for name, values in table.items()
    }


def rows_of(table):
    return zip(*table.values(), strict=True)


def delimited(
    table, *, gap="", decimal=".", thousands="", dates="%Y-%m-%d", header=True, **dialect
):
    def cell(value):
        if isinstance(value, datetime.date):
            return value.strftime(dates)
        if type(value) in (int, float):
            return f"{value:,}".translate({ord(","): thousands, ord("."): decimal})
        return gap if value is None else value

    text = io.StringIO()
    writer = csv.writer(text, **dialect)
    writer.writerows([table] * header + [map(cell, row) for row in rows_of(table)])
    return text.getvalue()


def arff(table, *, sparse=False, quote="'"):
    def cell(value):
        if isinstance(value, str):
            escaped = value.replace(quote, "\\" + quote).replace("\n", "\\n")
            return f"{quote}{escaped}{quote}"
        if isinstance(value, datetime.date):
            return value.strftime("%d%m%Y")
        return "?" if value is None else repr(value + 0)

    def kind(values):
        if isinstance(values[0], str):
            return "{" + ", ".join(map(cell, sorted(set(values) - {None}))) + "}"
        return 'date "ddMMyyyy"' if isinstance(values[0], datetime.date) else "NUMERIC"

    def line(row):
        if not sparse:
            return ",".join(map(cell, row))
        return "{" + ", ".join(f"{at} {cell(v)}" for at, v in enumerate(row) if v != 0) + "}"

    attributes = [f"@attribute {cell(name)} {kind(values)}" for name, values in table.items()]
    return "\n".join(["% made up", "@relation r", *attributes, "@data", *map(line, rows_of(table))])


def records(table):
    return [dict(zip(table, row, strict=True)) for row in rows_of(table)]


def json_lines(table):
    return "".join(json.dumps(record, default=str) + "\n" for record in records(table))


def json_array(table, indent=None):
    return json.dumps(records(table), default=str, indent=indent, ensure_ascii=False)


def parquet_bytes(table, **options):
    file = io.BytesIO()
    parquet.write_table(pa.table(table), file, **options)
    return file.getvalue()


def workbook(**sheets):
    """Each sheet is a list of rows."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def xlsx(table):
    return workbook(data=[list(table), *rows_of(table)])


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def libsvm(matrix, labels):
    rows = (" ".join(f"{at}:{v!r}" for at, v in enumerate(row, 1) if v) for row in matrix.tolist())
    return "".join(f"{label} {row}\n" for label, row in zip(labels, rows, strict=True))
