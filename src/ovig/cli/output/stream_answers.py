"""The lines that `ovig stream` writes: one for each row."""

import json
from collections.abc import Sequence
from typing import Any

from ovig.arrays import Floats, Ints
from ovig.cli.output.csv_output import answer_header, csv_cell, csv_line
from ovig.serving.lines import Kept
from ovig.tables.labels import Label

_to_json = json.JSONEncoder(ensure_ascii=False).encode


class StreamAnswers:
    """Classes can appear after the header has gone, so `--proba` is one JSON object even in CSV."""

    def __init__(self, as_json: bool, proba: bool) -> None:
        self._json, self._proba = as_json, proba
        self._lines: list[str] = []
        self._labels: list[Label] = []
        self._label_cells: list[str] = []
        self._lay_out(())

    def _lay_out(self, kept: Sequence[str]) -> None:
        names = ["prediction", "probability", *["probabilities"] * self._proba, "row", "error"]
        self._kept = len(kept)
        self._names = answer_header(kept, names)
        self._cell = _json_cell if self._json else csv_cell
        if self._json:
            keys = (_to_json(name).replace("%", "%%") for name in self._names)
            self._template = "{" + ", ".join(f"{key}: %s" for key in keys) + "}\n"
        else:
            self._template = ",".join(["%s"] * len(self._names)) + "\n"

    def begin(self, json: bool, header: bool, kept_names: Sequence[str]) -> None:
        """Answer in the input's format, and with a header only in return for one."""
        self._json |= json
        self._lay_out(kept_names)
        if header and not self._json:
            self._lines.append(csv_line(self._names))

    def add(self, row: int, labels: list[Label], p: Floats, chosen: Ints, kept: Kept) -> None:
        """Consecutive rows from `row`. To abstain is to have neither class nor probability."""
        cell, rows = self._cell, len(chosen)
        if labels is not self._labels:
            self._labels, self._label_cells = labels, [*map(cell, labels), cell(None)]
        classes, blank = chosen.tolist(), cell(None)
        columns: list[Any] = [map(cell, column) for column in zip(*kept, strict=True)]
        columns.append([self._label_cells[k] for k in classes])
        columns.append([p.item(t, k) if k >= 0 else blank for t, k in enumerate(classes)])
        if self._proba:
            names = [*map(str, labels)]
            objects = (_to_json(dict(zip(names, shares, strict=True))) for shares in p.tolist())
            columns.append(objects if self._json else map(csv_cell, objects))
        columns += [range(row, row + rows), [blank] * rows]
        self._lines += map(self._template.__mod__, zip(*columns, strict=True))

    def add_none(self, row: int, error: str | None, kept: Sequence[Any]) -> None:
        """A row with no prediction: it was refused, or the model has learned nothing yet."""
        values = [*(kept or [None] * self._kept), *[None] * (2 + self._proba), row, error]
        self._lines.append(self._template % tuple(map(self._cell, values)))

    def drain(self) -> str:
        text, self._lines = "".join(self._lines), []
        return text


def _json_cell(value: Any) -> str:
    """JSON has no NaN or infinity, though Python reads them in a kept column."""
    return "null" if isinstance(value, float) and value - value != 0 else _to_json(value)
