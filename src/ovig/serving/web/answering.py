"""Answers from one frozen model, which nothing that is learned can hold up."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ovig.errors import DataError
from ovig.evaluation.explaining.explanation import Explainer
from ovig.model.decisions import ABSTAIN
from ovig.model.model import Model
from ovig.serving.records import Answer, Record
from ovig.serving.web.bodies import (
    RequestError,
    RowReader,
    cell_named,
    check_cells,
    in_rows,
    parsed,
)
from ovig.tables.labels import Label
from ovig.tables.table import Table
from ovig.wording import listed

MAX_EXPLAINED_ROWS = 100


class Question(NamedTuple):
    """A request to /predict."""

    records: list[Record]
    ids: list[Any] | None
    every_class: bool
    reasons: int


class Answerer:
    """For one thread at a time."""

    def __init__(self, model: Model, reader: RowReader) -> None:
        self.model, self.reader = model, reader
        self._rows, self._known = reader.notation.rows(model), model.schema.columns.kinds.keys()
        self._predictor: Any = model.state.predictor
        self._names = [*map(str, model.labels)]

    def question(self, body: bytes) -> Question:
        request = parsed(body, "rows", "probabilities", "reasons")
        rows, every_class = request["rows"], request.get("probabilities", True)
        reasons = request.get("reasons", 0)
        if type(every_class) is not bool or type(reasons) is not int or reasons < 0:
            raise DataError('"probabilities" is true or false, and "reasons" a whole number from 0')
        if reasons and len(rows) > MAX_EXPLAINED_ROWS:
            raise RequestError(413, f"a request for reasons may have {MAX_EXPLAINED_ROWS} rows")
        records = self.reader.records(rows)
        name, both = self.reader.id, zip(rows, records, strict=True)
        ids = None if name is None else [it.id and cell_named(row, name) for row, it in both]
        return Question(records, ids, every_class, reasons)

    def table(self, records: Sequence[Record], *, one_request: bool = True) -> Table | None:
        """The rows with the model's columns, or None if it cannot answer yet.

        Rows of several requests give None too if one could change how another is read.
        """
        if not (records and self._rows.ready):
            return None
        check_cells(len(records), len(self._names))
        xs = [record.x for record in records]
        for at, x in enumerate(xs):
            if x.keys().isdisjoint(self._known) and not self._rows.zeros:
                lacks = f"none of the model's columns, which are {listed(self.model.order)}"
                raise DataError(f"{in_rows(at)}: the row has {lacks}")
            if not x.keys() <= self._known:
                xs[at] = {name: cell for name, cell in x.items() if name in self._known}
        if one_request:
            return self._rows.table(xs, in_rows, learning=False)
        return self._rows.all_ordinary(xs)

    def answers(self, table: Table | None, count: int, previous: Label | None) -> list[Answer]:
        if table is None:
            return [Answer(None, previous)] * count
        model = self.model
        prediction = model.prediction(model.recipe.ask(self._predictor.scores, table))
        return Answer.each(prediction, prediction.decided()[1].tolist(), previous)

    def reply(
        self, question: Question, answers: Sequence[Answer], table: Table | None
    ) -> dict[str, Any]:
        """As JSON values. The `table` is needed only for reasons."""
        sent = [self._worded(answer, question.every_class) for answer in answers]
        if question.ids is not None:
            sent = [{"id": key, **answer} for key, answer in zip(question.ids, sent, strict=True)]
        if question.reasons:
            found: Any = [()] * len(sent)
            if table is not None and self._explainer:
                found = self._explainer.explain(table).reasons(question.reasons)
            for answer, row in zip(sent, found, strict=True):
                answer["reasons"] = [{"column": name, "log_odds": value} for name, value in row]
        unknown = {name for record in question.records for name in record.x} - self._known
        told = unknown and self._rows.ready
        return {"answers": sent} | ({"unknown_columns": sorted(unknown)} if told else {})

    def _worded(self, answer: Answer, every_class: bool) -> dict[str, Any]:
        shares, k = np.exp(np.frombuffer(answer.logs)).tolist(), answer.chosen
        sent = {"prediction": answer.prediction, "probability": None if k == ABSTAIN else shares[k]}
        if every_class:
            sent["probabilities"] = dict(zip(self._names, shares, strict=False))
        return sent

    @cached_property
    def _explainer(self) -> Explainer | None:
        """With one class, nothing moves an answer."""
        return Explainer(self.model) if len(self._rows.classes) > 1 else None
