"""A live row, where it came from, and the answer that it was served."""

import threading
from collections import OrderedDict
from collections.abc import Container, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ovig.model.decisions import ABSTAIN, Prediction
from ovig.model.model import Model
from ovig.model.row_by_row import Row, RowByRow
from ovig.tables.cell_text import GAP_MARKS, clean, name_key, text_of
from ovig.tables.conventions import Conventions
from ovig.tables.converter import InputConventions
from ovig.tables.labels import Label
from ovig.tables.raw import coded, stored_cell
from ovig.tables.table import Table
from ovig.tables.types import TEXT

_MOST_ANSWERS, _MOST_PROBABILITIES = 50_000, 2**22


class Record(NamedTuple):
    """A row as a line or a request gives it."""

    x: dict[str, Any]
    """Its raw features. A label that comes alone has none."""
    label: str | None = None
    id: str | None = None
    fingerprint: int | None = None
    """Of its features, to know a row without an ID when it comes again."""


def row_id(cell: Any) -> str | None:
    """An ID as text, so that 7, 7.0 and "7" are one. An empty cell is no ID."""
    return None if cell is None else clean(text_of(cell)) or None


def fills(x: dict[str, Any], keys: Container[str]) -> bool:
    """Whether a row has more than gaps in the columns that have these `name_key`s."""
    texts = (
        text_of(cell) for name, cell in x.items() if cell is not None and name_key(name) in keys
    )
    return any(clean(text) not in GAP_MARKS for text in texts)


def fingerprint(x: dict[str, Any]) -> int:
    return hash(frozenset(x.items()))


class Answer(NamedTuple):
    """What a row was told, kept until its label comes."""

    prediction: Label | None
    previous: Label | None
    """The latest label at the time, which is the baseline's answer."""
    labels: Sequence[Label] = ()
    logs: bytes = b""
    """Their log probabilities, as the bytes of an array."""

    @classmethod
    def each(cls, prediction: Prediction, chosen: list[int], previous: Any) -> list["Answer"]:
        labels, logs = prediction.labels, prediction.logs
        return [
            cls(None if k == ABSTAIN else labels[k], previous, labels, row.tobytes())
            for k, row in zip(chosen, logs, strict=True)
        ]

    @property
    def chosen(self) -> int:
        return ABSTAIN if self.prediction is None else self.labels.index(self.prediction)

    def bare(self, classes: Container[Label]) -> "Answer":
        """Return only the prediction, if it is still one of the `classes`.

        The probabilities came from a model that held rows which have been erased since, and the
        previous label may have been that of such a row.
        """
        return Answer(self.prediction if self.prediction in classes else None, None)

    def log_probability(self, label: Label) -> float | None:
        """None where the model had nothing to say."""
        if label not in self.labels:
            return -np.inf if self.labels else None
        return float(np.frombuffer(self.logs)[self.labels.index(label)])


class Answered:
    """The latest answers to rows without an ID, by fingerprint and without the rows.

    Equal rows get theirs back in the order in which they were served.
    """

    def __init__(self) -> None:
        self._answers: OrderedDict[int | None, list[Answer]] = OrderedDict()
        self._lock, self.count = threading.RLock(), 0

    def keep(self, fingerprint: int, answer: Answer) -> None:
        most = min(_MOST_ANSWERS, _MOST_PROBABILITIES // (len(answer.labels) or 1))
        with self._lock:
            self._answers.setdefault(fingerprint, []).append(answer)
            self.count += 1
            while self.count > most:
                self.take(next(iter(self._answers)))

    def peek(self, fingerprint: int | None, skip: int) -> Answer | None:
        return next(iter(self._answers.get(fingerprint, [])[skip : skip + 1]), None)

    def take(self, fingerprint: int | None) -> Answer | None:
        with self._lock:
            if not (answers := self._answers.get(fingerprint)):
                return None
            if len(answers) == 1:
                del self._answers[fingerprint]
            self.count -= 1
            return answers.pop(0)


@dataclass(frozen=True)
class Notation:
    """How the cells of a stream or a server are written, and what a model should note of it."""

    door: InputConventions
    conventions: Conventions
    categorical: tuple[str, ...] = ()

    def table(self, xs: Sequence[Row]) -> Table:
        """The rows' features as a raw table."""
        order = tuple({name: None for x in xs for name in x})
        cells = {name: coded([stored_cell(x.get(name)) for x in xs]) for name in order}
        named = {*map(name_key, self.categorical)}
        types = {name: TEXT for name in order if named and is_named_in(name, named)}
        conventions = replace(self.conventions, types=types)
        return replace(Table.of(len(xs), cells, order), conventions=conventions)

    def rows(self, model: Model) -> RowByRow:
        return RowByRow(model, self.table, self.door)

    def to_json(self) -> list[Any]:
        return [asdict(self.door), self.conventions.to_json(), self.categorical]

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> "Notation":
        door, conventions, categorical = fields
        return cls(InputConventions(**door), Conventions.from_json(conventions), tuple(categorical))


def is_named_in(name: str, keys: set[str]) -> bool:
    """Whether a column, or the vector that it is an item of, has one of these `name_key`s."""
    return name_key(name) in keys or name_key(name.rpartition(".")[0] or name) in keys
