"""The lines that `ovig stream` writes: one for each row."""

import json
import math
from collections.abc import Iterable, Sequence

from ovig.arrays import Floats, Ints
from ovig.serving.records import Cell, Record
from ovig.tables.csv_writing import answer_header, csv_cell, csv_line
from ovig.tables.labels import Label

_to_json = json.JSONEncoder(ensure_ascii=False).encode


class StreamAnswers:
    """Words a stream's answers as CSV or JSON Lines, and holds them until `drain`.

    Classes can appear after the header has gone, so `--proba` is one JSON object even in CSV.
    """

    def __init__(self, as_json: bool, proba: bool) -> None:
        self._json, self._proba = as_json, proba
        self._lines: list[str] = []
        self._labels: Sequence[Label] = []
        self._label_cells: list[str] = []
        self._lay_out(())

    def _lay_out(self, kept: Sequence[str]) -> None:
        """Make the template of a line that starts with these kept columns."""
        proba = ["probabilities"] if self._proba else []
        self._kept = len(kept)
        self._names = answer_header(kept, ["prediction", "probability", *proba, "row", "error"])
        self._cell = _json_cell if self._json else csv_cell
        if self._json:
            keys = (_to_json(name).replace("%", "%%") for name in self._names)
            self._template = "{" + ", ".join(f"{key}: %s" for key in keys) + "}\n"
        else:
            self._template = ",".join(["%s"] * len(self._names)) + "\n"

    def begin(self, json: bool, header: bool, kept_names: Sequence[str]) -> None:
        """Set the output's format and columns, once the input's first line has been read.

        `json` and `header` say whether the input is JSON Lines and whether it has a header. JSON
        input gets JSON answers, and a CSV header is written only if the input has one. `kept_names`
        are the input's columns that are copied into each answer.
        """
        self._json |= json
        self._lay_out(kept_names)
        if header and not self._json:
            self._lines.append(csv_line(self._names))

    def add(
        self, row: int, labels: Sequence[Label], p: Floats, chosen: Ints, records: Sequence[Record]
    ) -> None:
        """Add the answers to consecutive records, of which the first is number `row`.

        `p` has their probabilities in shape (rows, labels), and `chosen` each one's class number.
        An abstention has neither a class nor a probability.
        """
        cell, rows = self._cell, len(chosen)
        if labels is not self._labels:
            self._labels, self._label_cells = labels, [*map(cell, labels), cell(None)]
        classes, blank = chosen.tolist(), cell(None)
        kept = zip(*(record.kept for record in records), strict=True) if self._kept else ()
        columns: list[Iterable[object]] = [map(cell, column) for column in kept]
        columns.append([self._label_cells[k] for k in classes])
        columns.append([p.item(t, k) if k >= 0 else blank for t, k in enumerate(classes)])
        if self._proba:
            names = [*map(str, labels)]
            objects = (_to_json(dict(zip(names, shares, strict=True))) for shares in p.tolist())
            columns.append(objects if self._json else map(csv_cell, objects))
        columns += [range(row, row + rows), [blank] * rows]
        self._lines += map(self._template.__mod__, zip(*columns, strict=True))

    def add_none(self, row: int, error: str | None, kept: Sequence[Cell]) -> None:
        """Add a line with no prediction, for a row that was refused or came before any label.

        `row` is the row's number, `error` is the reason for a refusal, and `kept` has the cells to
        copy from the input.
        """
        blanks = [None] * (len(self._names) - len(kept) - 2)
        values = [*kept, *blanks, row, error]
        self._lines.append(self._template % tuple(map(self._cell, values)))

    def drain(self) -> str:
        """Return the lines that have been added since the last call."""
        text, self._lines = "".join(self._lines), []
        return text


def _json_cell(value: object) -> str:
    """Return a value as JSON. NaN and infinity, which a kept column may hold, become null."""
    return "null" if isinstance(value, float) and not math.isfinite(value) else _to_json(value)
