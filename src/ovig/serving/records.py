"""A live row, the notation that it is written in, and the answer that it was served."""

import threading
from collections import OrderedDict
from collections.abc import Container, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from ovig.model.decisions import ABSTAIN, Prediction
from ovig.model.model import Model
from ovig.model.row_by_row import Row, RowByRow
from ovig.tables.cell_text import clean, name_key, text_of
from ovig.tables.conventions import Conventions
from ovig.tables.converter import InputConventions
from ovig.tables.labels import Label
from ovig.tables.raw import coded, stored_cell
from ovig.tables.table import Table
from ovig.tables.types import TEXT

Json: TypeAlias = dict[str, Any]
Cell: TypeAlias = str | float | None
"""A raw cell: text, a number, or None for a gap."""
Features: TypeAlias = dict[str, Cell]
"""A row's raw cells, by the model's name for each column."""

_MOST_ANSWERS, _MOST_PROBABILITIES = 50_000, 2**22


@dataclass(slots=True)
class Record:
    """A row as a line or a request gives it."""

    x: Features
    """This is empty for a label that comes alone with its ID."""
    label: str | None = None
    id: str | None = None
    kept: Sequence[Cell] = ()
    """The cells to copy into the answer, as they were sent. With IDs, the first is the ID."""
    fingerprint: int | None = None
    """A hash of the features, by which a row without an ID is recognised when it comes again."""


def row_id(cell: Cell) -> str | None:
    """Return an ID as text, so that 7, 7.0 and "7" are the same. An empty cell gives None."""
    return None if cell is None else clean(text_of(cell)) or None


def fingerprint(x: Features) -> int:
    """Return a hash of a row's cells that ignores their order. It lasts only for this process."""
    return hash(frozenset(x.items()))


class Answer(NamedTuple):
    """The answer that a row was served, which is kept until its label comes."""

    prediction: Label | None
    """None if the model abstained or could not answer yet."""
    previous: Label | None
    """The latest label at the time, which is the baseline's answer."""
    labels: Sequence[Label] = ()
    """The model's classes at the time."""
    logs: bytes = b""
    """The log probability of each of those classes, as the bytes of a float64 array."""

    @classmethod
    def for_rows(
        cls, prediction: Prediction, chosen: list[int], previous: Label | None
    ) -> list[Self]:
        """Return an answer for each row of a prediction, given each row's `chosen` class number.

        `previous` is the latest label so far, which every answer records as the baseline's.
        """
        labels = prediction.labels
        return [
            cls(None if k == ABSTAIN else labels[k], previous, labels, logs.tobytes())
            for k, logs in zip(chosen, prediction.logs, strict=True)
        ]

    @property
    def chosen(self) -> int:
        """The index of the prediction in `labels`, or `ABSTAIN`."""
        return ABSTAIN if self.prediction is None else self.labels.index(self.prediction)

    def after_erasure(self, classes: Container[Label]) -> "Answer":
        """Return an answer with only the prediction, if that is still one of the `classes`.

        The probabilities came from a model that held rows which have been erased since, and the
        previous label may have been that of such a row.
        """
        return Answer(self.prediction if self.prediction in classes else None, None)

    def log_probability(self, label: Label) -> float | None:
        """Return a label's log probability, or None if the answer has no probabilities."""
        if label not in self.labels:
            return -np.inf if self.labels else None
        return float(np.frombuffer(self.logs)[self.labels.index(label)])


class RecentAnswers:
    """The latest answers to rows without an ID, by fingerprint. The rows themselves are not kept.

    Equal rows get their answers back in the order in which they were served.
    """

    def __init__(self) -> None:
        self._answers: OrderedDict[int | None, list[Answer]] = OrderedDict()
        self._lock = threading.RLock()
        self.count = 0

    def keep(self, fingerprint: int, answer: Answer) -> None:
        """Add an answer, and drop the oldest ones if there are too many."""
        most = min(_MOST_ANSWERS, _MOST_PROBABILITIES // (len(answer.labels) or 1))
        with self._lock:
            self._answers.setdefault(fingerprint, []).append(answer)
            self.count += 1
            while self.count > most:
                self.take(next(iter(self._answers)))

    def peek(self, fingerprint: int | None, skip: int) -> Answer | None:
        """Return the answer that `take` would give after `skip` other calls, without taking it."""
        return next(iter(self._answers.get(fingerprint, [])[skip : skip + 1]), None)

    def take(self, fingerprint: int | None) -> Answer | None:
        """Remove and return the oldest answer with this fingerprint, if there is one."""
        with self._lock:
            answers = self._answers.get(fingerprint)
            if not answers:
                return None
            if len(answers) == 1:
                del self._answers[fingerprint]
            self.count -= 1
            return answers.pop(0)


@dataclass(frozen=True)
class Notation:
    """How the cells of live rows are written. It is logged with them, so they can be read again."""

    source: InputConventions
    """The delimiter, and what the user has said of decimals, dates and gap marks."""
    conventions: Conventions
    """What a model that learns the rows is to remember, such as the target's name."""
    categorical: tuple[str, ...] = ()
    """The columns, or vectors of columns, to read as strings."""

    def table(self, xs: Sequence[Row]) -> Table:
        """Return the rows' features as a table of raw cells."""
        order = tuple({name: None for x in xs for name in x})
        cells = {name: coded([stored_cell(x.get(name)) for x in xs]) for name in order}
        strings = {*map(name_key, self.categorical)}
        types = {name: TEXT for name in order if strings and is_named_in(name, strings)}
        conventions = replace(self.conventions, types=types)
        return replace(Table.of(len(xs), cells, order), conventions=conventions)

    def row_by_row(self, model: Model) -> RowByRow:
        """Return a `RowByRow` that converts rows in this notation for the model."""
        return RowByRow(model, self.table, self.source)

    def to_json(self) -> list[Any]:
        """Return the notation as the log keeps it. The names of its fields are a saved format."""
        return [asdict(self.source), self.conventions.to_json(), self.categorical]

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Self:
        """Undo `to_json`."""
        source, conventions, strings = fields
        return cls(InputConventions(**source), Conventions.from_json(conventions), tuple(strings))


def is_named_in(name: str, keys: set[str]) -> bool:
    """Return whether a column, or the vector that it is an item of, has one of these name keys."""
    return name_key(name) in keys or name_key(name.rpartition(".")[0] or name) in keys
