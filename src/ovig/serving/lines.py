"""From a pipe's lines to its answers: each row is answered, and then learned if it has a label.

Ordinary rows that are already waiting go to the learner together. Their answers are those that
they would have got one by one, because a row with anything new in it always goes alone.
"""

import time
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.errors import DataError, SettingError
from ovig.limits import MAX_LINE_BYTES
from ovig.model.decisions import ABSTAIN, Prediction
from ovig.model.model import Model
from ovig.model.row_by_row import RowByRow, Values
from ovig.reading.options import Options
from ovig.reading.target_column import LabelWatch
from ovig.serving.csv_rows import DelimitedParser
from ovig.serving.json_rows import JsonParser
from ovig.serving.parsing import HeaderError, Parser
from ovig.serving.pipe import TOO_LONG
from ovig.serving.progress import Progress
from ovig.serving.records import Answer, Record, row_id
from ovig.serving.service import Service, grade
from ovig.tables.cell_text import name_key
from ovig.tables.labels import Label, match_labels
from ovig.tables.table import Coded

Kept = Sequence[Sequence[Any]]
"""For each row, the cells to copy into its answer; empty if none are asked for."""

_LONGEST_RUN = 512


class Answers(Protocol):
    """Words the answers, and holds them until `drain`."""

    def begin(self, json: bool, header: bool, kept_names: Sequence[str]) -> None: ...
    def add(self, row: int, labels: list[Label], p: Floats, chosen: Ints, kept: Kept) -> None: ...
    def add_none(self, row: int, error: str | None, kept: Sequence[Any]) -> None: ...
    def drain(self) -> str: ...


class Lines:
    """With `ids`, the first column that `options` keep is the row's ID."""

    def __init__(
        self, service: Service, options: Options, answers: Answers, progress: Progress
    ) -> None:
        self._service, self._options, self._model = service, options, service.model
        self._answers, self._progress = answers, progress
        self._encoding = options.encoding or self._model.schema.conventions.encoding or "utf-8"
        if self._encoding.startswith(("utf-16", "utf-32")):
            raise SettingError(f"a stream cannot be {self._encoding}: use --encoding utf-8")
        if options.format not in (None, "csv", "jsonl"):
            raise SettingError(f"a stream is csv or jsonl, not {options.format}")
        self._rows: RowByRow
        self.parser: Parser | None = None
        self._first = self._start_error = ""
        self._watch = LabelWatch("standard input")
        self._watched = 0
        self._run: list[Values] = []
        self._records: list[Record] = []
        self._classes: list[int] = []
        self._kept: list[Sequence[Any]] = []

    def start(self, line: bytes) -> bool:
        """Tell the format from the first line that is not bad. Says whether the line is a row."""
        if line.startswith((b"\x1f\x8b", b"PAR1\x15", b"\xff\xfe", b"\xfe\xff")):
            raise HeaderError("standard input is compressed, Parquet or UTF-16: send plain lines")
        try:
            self._first = self._text(line)
            parser = self.use(self._model)
        except HeaderError:
            raise
        except DataError as error:
            self._start_error = str(error)
            return True
        self._answers.begin(isinstance(parser, JsonParser), parser.header, parser.kept_names)
        return not parser.header

    def use(self, model: Model) -> Parser:
        """Read the lines from now on for this model."""
        options, text = self._options, self._first
        guess = "jsonl" if text.lstrip().startswith("{") and not options.delimiter else "csv"
        if (options.format or guess) == "jsonl":
            self.parser = JsonParser(model, options, self._service.policy.ids)
        else:
            self.parser = DelimitedParser(model, options, text, self._service.policy.ids)
        self._model, self._rows = model, RowByRow(model, self.parser.table, self.parser.door)
        return self.parser

    def _text(self, line: bytes) -> str:
        if line is TOO_LONG:
            raise DataError(f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        try:
            return line.decode(self._encoding).removesuffix("\r").removeprefix("\ufeff")
        except UnicodeError:
            raise DataError(f"this is not {self._encoding} text: see --encoding") from None

    def answer(self, first_row: int, lines: list[bytes], until: float) -> int:
        """Gives how many of the lines it took. It starts no slow step past the time `until`."""
        parser, service, keeping = self.parser, self._service, bool(self._options.keep)
        ids, learning, row = service.policy.ids, not service.policy.read_only, first_row
        for row, line in enumerate(lines, first_row):
            kept: Sequence[Any] = ()
            try:
                if parser is None:
                    raise DataError(self._start_error)
                given = parser.split(self._text(line))
                kept = parser.kept(given) if keeping else ()
                rows, (x, label) = self._rows, parser.record(given)
                its_id = row_id(kept[0]) if ids and kept else None
                if its_id and label is not None and all(cell in ("", None) for cell in x.values()):
                    x = {}
                elif not x:
                    raise DataError("the row has no feature, and is no ID with its label")
                recalled = (
                    label is None or service.answered.count or (self._run and not self._classes)
                )
                mark = parser.fingerprint(given) if recalled else None
                record = Record(x, label, its_id, mark)
                k = None if label is None else rows.classes.get(label)
                ordinary = label is None or (k is not None and parser.settled and not its_id)
                cells = rows.values(x) if ordinary and rows.ready else None
            except DataError as error:
                self._end_run(row)
                if parser and keeping and not kept:
                    kept = parser.salvage(line.decode(self._encoding, "replace").rstrip("\r"))
                self._refuse(row, error, kept)
                continue
            if cells is None or (k is None) == bool(self._classes):
                self._end_run(row)
            if cells is None:
                try:
                    (self._take_alone if learning else self._test_alone)(row, parser, record, kept)
                except DataError as error:
                    self._refuse(row, error, kept)
            else:
                self._run.append(cells)
                self._records.append(record)
                if k is not None:
                    self._classes.append(k)
                if keeping:
                    self._kept.append(kept)
                if len(self._run) < _LONGEST_RUN:
                    continue
                self._end_run(row + 1)
            if time.monotonic() > until:
                break
        self._end_run(row + 1)
        return row + 1 - first_row

    def _end_run(self, next_row: int) -> None:
        """Answer the waiting rows, which either all have a label or all have none."""
        if not self._run:
            return
        service, labels, classes = self._service, self._model.labels, self._classes
        prediction = self._rows.answer_run(self._run, classes)
        probabilities, chosen = prediction.decided()
        self._answers.add(next_row - len(chosen), labels, probabilities, chosen, self._kept)
        if classes:
            self._grade_run(prediction, chosen.tolist())
        else:
            service.served(
                self._records, Answer.each(prediction, chosen.tolist(), service.previous)
            )
        self._run, self._records, self._classes, self._kept = [], [], [], []

    def _grade_run(self, prediction: Prediction, chosen: list[int]) -> None:
        service, labels, grades = self._service, prediction.labels, []
        take = service.answered.take
        for t, (record, k) in enumerate(zip(self._records, self._classes, strict=True)):
            if record.fingerprint is not None and (earlier := take(record.fingerprint)):
                grades.append(grade(earlier, labels[k]))
            else:
                answer = None if chosen[t] == ABSTAIN else labels[chosen[t]]
                grades.append((labels[k], answer, service.previous, prediction.logs.item(t, k)))
            service.previous = labels[k]
        service.measures["served"].add(grades)
        self._progress.learned += len(grades)

    def _predicted(self, record: Record) -> tuple[Prediction | None, Answer]:
        previous, known = self._service.previous, self._model.schema.name_keys
        # A new column says nothing yet, and without it the row may go the quick way.
        x = {name: cell for name, cell in record.x.items() if name_key(name) in known} or record.x
        if not x or (prediction := self._rows.prediction(x)) is None:
            return None, Answer(None, previous)
        return prediction, Answer.each(prediction, prediction.decided()[1].tolist(), previous)[0]

    def _say(self, row: int, prediction: Prediction | None, kept: Sequence[Any]) -> None:
        if prediction is None:
            self._answers.add_none(row, None, kept)
        else:
            self._answers.add(row, prediction.labels, *prediction.decided(), [kept] if kept else [])

    def _test_alone(self, row: int, parser: Parser, record: Record, kept: Sequence[Any]) -> None:
        """For a replica, which measures what it can and learns nothing."""
        service, (prediction, answer) = self._service, self._predicted(record)
        if record.label is None:
            service.served([record], [answer])
        elif not record.x:
            raise DataError("a read-only stream takes no label for an earlier row")
        else:
            label = match_labels(self._model.labels, [record.label])[0]
            served = service.answered.take(record.fingerprint) or answer
            service.measures["served"].add([grade(served, label)])
            service.previous = label
        self._say(row, prediction, kept)

    def _take_alone(self, row: int, parser: Parser, record: Record, kept: Sequence[Any]) -> None:
        if record.label is None:
            self._test_alone(row, parser, record, kept)
            return
        record = self._service.pared(record)
        model, (prediction, answer) = self._model, self._predicted(record)
        schema, labels = model.schema, model.labels
        outcome = self._service.learn(self._rows, parser.notation, [record], [answer])
        if outcome.unknown:
            raise DataError("no row with this ID waits for a label: it never came, or has expired")
        if outcome.conflicting:
            raise DataError("this ID has had another label, which stands")
        if not record.x and (served := outcome.answers.get(0)) and served.labels:
            self._say_again(row, served, kept)
        else:
            self._say(row, prediction, kept)
        self._progress.learned += len(outcome.answers)
        if outcome.answers and (model.schema is not schema or not parser.settled):
            parser.settle(schema)
        if model.labels != labels:
            # The watch weighs the classes against the rows, so it is told of all since the last.
            codes = np.broadcast_to(np.int64(0), self._progress.learned - self._watched)
            since = Coded(codes, [record.label])
            self._watch.see(since, since)
            self._watched = self._progress.learned

    def _say_again(self, row: int, served: Answer, kept: Sequence[Any]) -> None:
        """A label that comes alone gets back the answer by which it is judged."""
        probabilities = np.exp(np.frombuffer(served.logs))[None]
        self._answers.add(row, [*served.labels], probabilities, np.array([served.chosen]), [kept])

    def _refuse(self, row: int, error: DataError, kept: Sequence[Any]) -> None:
        message = str(error).removeprefix("this row, ").removeprefix("this row: ")
        self._answers.add_none(row, message, kept)
        self._progress.refuse(row)
