"""The columns that `ovig predict` writes."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ovig.arrays import Flags
from ovig.cli.output.csv_output import Column, answer_header
from ovig.evaluation.explaining.explanation import Explainer
from ovig.kernels.threads import slices
from ovig.model.decisions import top_classes
from ovig.model.model import Model
from ovig.reading import Batch
from ovig.tables.columns import Columns
from ovig.tables.raw import coded
from ovig.tables.table import GAP, Coded, Table

# Probabilities held at once, so that memory stays flat with thousands of classes.
_CELLS = 2**19


@dataclass(frozen=True)
class Answers:
    """What is asked of a model for each row."""

    model: Model
    proba: bool = False
    top_k: int | None = None
    log_density: bool = False
    false_alarm_rate: float | None = None
    reasons: int | None = None

    def names_after(self, kept: Sequence[str]) -> list[str]:
        """The header."""
        labels = self.model.labels
        names = ["prediction", *(f"p_{label}" for label in labels if self.proba)]
        for rank in range(1, min(self.top_k or 0, len(labels)) + 1):
            names += [f"top_{rank}", f"top_{rank}_p"]
        names += ["log_density"] * self.log_density
        names += ["novel"] * (self.false_alarm_rate is not None)
        for rank in range(1, (self.reasons or 0) + 1):
            names += [f"reason_{rank}", f"reason_{rank}_log_odds"]
        return answer_header(kept, names)

    def in_parts(self, batch: Batch) -> Iterator[list[Column]]:
        """The kept columns and the answers, some rows at a time. An unreadable row gets none."""
        for rows in slices(len(batch.table), max(1, _CELLS // max(1, len(self.model.labels)))):
            table = batch.table[rows]
            if batch.unreadable is None or not batch.unreadable[rows].any():
                answers = self._answer(table)
            else:
                readable = ~batch.unreadable[rows]
                answers = self._answer(table[np.flatnonzero(readable)])
                answers = [_spread(column, readable) for column in answers]
            yield [*(column[rows].compact() for column in batch.kept.values()), *answers]

    def of_no_row(self, kept: Sequence[str]) -> list[Column]:
        """Empty columns, which still show the answers' types."""
        empty = Table(Columns(), np.zeros((0, 0)))
        return [*(Coded(np.zeros(0, np.int64), ()) for _ in kept), *self._answer(empty)]

    def _answer(self, table: Table) -> list[Column]:
        model = self.model
        prediction = model.predict(table)
        probabilities, chosen = prediction.decided()
        # To abstain is to have the code of a gap.
        columns: list[Column] = [Coded(chosen, model.labels)]
        if self.proba:
            columns.extend(probabilities.T)
        if self.top_k:
            # Ranked in logs, where classes differ long after their probabilities round to 0.
            for classes in top_classes(prediction.logs, self.top_k).T:
                chances = probabilities[np.arange(len(table)), classes]
                columns += [Coded(classes, model.labels), chances]
        if self.log_density:
            columns.append(model.ask("log_density", table))
        if self.false_alarm_rate is not None:
            novel = model.ask("novelty", table) < self.false_alarm_rate
            columns.append(Coded(novel.astype(np.int64), (0, 1)))
        if self.reasons:
            columns += self._reasons(table, self.reasons)
        return columns

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model)

    def _reasons(self, table: Table, most: int) -> Iterator[Column]:
        """A row with fewer reasons than were asked for has empty cells."""
        reasons = self._explainer.explain(table).reasons(most)
        for rank in range(most):
            each = [row[rank] if rank < len(row) else (None, math.nan) for row in reasons]
            yield coded(name for name, _ in each)
            yield np.array([value for _, value in each]).round(6)


def _spread(column: Column, places: Flags) -> Column:
    """The column's cells at `places`, with gaps between."""
    if isinstance(column, Coded):
        codes = np.full(len(places), GAP)
        codes[places] = column.codes
        return Coded(codes, column.values)
    numbers = np.full(len(places), np.nan)
    numbers[places] = column
    return numbers


def json_lines(names: Sequence[str], columns: Sequence[Column]) -> str:
    """An object for each row, with null for an empty cell."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    rows = zip(*map(_json_values, columns), strict=True)
    return "".join([encode(dict(zip(names, row, strict=True))) + "\n" for row in rows])


def _json_values(column: Column) -> list[Any]:
    if isinstance(column, Coded):
        values = [*column.values, None]
        return [values[code] for code in column.codes.tolist()]
    return [number if math.isfinite(number) else None for number in column.tolist()]
