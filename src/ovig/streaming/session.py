"""The loop: answer each row, learn it if it has a label, and save now and then.

Ordinary rows that are already waiting go to the learner together. Their answers are those that
they would have got one by one, because a row with anything new in it always goes alone.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.errors import DataError, SettingError
from ovig.limits import MAX_LINE_BYTES
from ovig.model.decisions import ABSTAIN
from ovig.model.labels import Label
from ovig.model.model import Model
from ovig.model.rows import Cells, RowByRow
from ovig.reading.labels import LabelWatch
from ovig.reading.options import Options
from ovig.streaming.checkpoints import Checkpoints, Replay
from ovig.streaming.delimited import DelimitedParser
from ovig.streaming.json_lines import JsonParser
from ovig.streaming.parsing import HeaderError, Parser, Record
from ovig.streaming.pipe import TOO_LONG, Pipe
from ovig.streaming.progress import Progress
from ovig.tables.table import Coded

Kept = Sequence[Sequence[Any]]
"""For each row, the cells to copy into its answer; empty if none are asked for."""

_LONGEST_WAIT = 3600.0


class Answers(Protocol):
    """Words the answers, and holds them until `drain`."""

    def begin(self, json: bool, header: bool, kept_names: Sequence[str]) -> None: ...
    def add(self, row: int, labels: list[Label], p: Floats, chosen: Ints, kept: Kept) -> None: ...
    def add_none(self, row: int, error: str | None, kept: Sequence[Any]) -> None: ...
    def drain(self) -> str: ...


class Session:
    """One run of a model over one input."""

    def __init__(
        self, model: Model, options: Options, answers: Answers, progress: Progress
    ) -> None:
        self._model, self._options = model, options
        self._answers, self._progress = answers, progress
        self._encoding = options.encoding or model.source.get("encoding") or "utf-8"
        if self._encoding.startswith(("utf-16", "utf-32")):
            raise SettingError(f"a stream cannot be {self._encoding}: use --encoding utf-8")
        if options.format not in (None, "csv", "jsonl"):
            raise SettingError(f"a stream is csv or jsonl, not {options.format}")
        self._rows = RowByRow(model)
        self._parser: Parser | None = None
        self._watch = LabelWatch("standard input")
        self._watched = 0
        self._start_error = ""
        self._run: list[Cells] = []
        self._classes: list[int] = []
        self._kept: list[Sequence[Any]] = []

    def serve(self, pipe: Pipe, checkpoints: Checkpoints, replay: Replay) -> None:
        """Until the input ends, the output closes or a signal comes. Then save.

        An exception saves nothing, because it may have come in the middle of a row.
        """
        progress = self._progress
        while pipe.open:
            wait = min(checkpoints.seconds_left, progress.seconds_left, _LONGEST_WAIT)
            lines = pipe.read(max(wait, 0))
            while lines and self._parser is None:
                self._take(self._start(lines.pop(0), replay), pipe, checkpoints)
            self._take(replay.skip(lines), pipe, checkpoints)
            checkpoints.save_if_due()
            progress.report_if_due()
        if pipe.ended:
            replay.check_end()
        progress.report()
        checkpoints.save()

    def _start(self, line: bytes, replay: Replay) -> list[bytes]:
        """Tell the format from the first line that is not bad. Gives the line back if it is due."""
        model, options = self._model, self._options
        if line.startswith((b"\x1f\x8b", b"PAR1\x15", b"\xff\xfe", b"\xfe\xff")):
            raise HeaderError("standard input is compressed, Parquet or UTF-16: send plain lines")
        try:
            text = self._text(line)
            guess = "jsonl" if text.lstrip().startswith("{") and not options.delimiter else "csv"
            if (options.format or guess) == "jsonl":
                self._parser = JsonParser(model, options)
            else:
                self._parser = DelimitedParser(model, options, text)
        except HeaderError:
            raise
        except DataError as error:
            self._start_error = str(error)
            return replay.skip([line])
        parser = self._parser
        self._answers.begin(isinstance(parser, JsonParser), parser.header, parser.kept_names)
        return [] if parser.header else replay.skip([line])

    def _text(self, line: bytes) -> str:
        if line is TOO_LONG:
            raise DataError(f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        try:
            return line.decode(self._encoding).removesuffix("\r").removeprefix("\ufeff")
        except UnicodeError:
            raise DataError(f"this is not {self._encoding} text: see --encoding") from None

    def _take(self, lines: list[bytes], pipe: Pipe, checkpoints: Checkpoints) -> None:
        """A row's answer is written before any checkpoint holds it, so a crash loses none."""
        pipe.write(self._answers.drain())
        while lines:
            part, lines = lines[: checkpoints.rows_left], lines[checkpoints.rows_left :]
            self._answer(part)
            pipe.write(self._answers.drain())
            checkpoints.advance(part)
            self._progress.count(len(part))
            checkpoints.save_if_due()

    def _answer(self, lines: list[bytes]) -> None:
        parser, rows, keeping = self._parser, self._rows, bool(self._options.keep)
        row = self._model.position
        for row, line in enumerate(lines, self._model.position + 1):
            kept: Sequence[Any] = ()
            try:
                if parser is None:
                    raise DataError(self._start_error)
                given = parser.split(self._text(line))
                kept = parser.kept(given) if keeping else ()
                x, label, found = record = parser.record(given)
                k = None if label is None else rows.classes.get(label)
                ordinary = label is None or (k is not None and parser.settled and not found)
                cells = rows.cells(x) if ordinary and rows.ready else None
            except DataError as error:
                self._end_run(row)
                self._refuse(row, error, kept)
                continue
            if cells is None or (k is None) == bool(self._classes):
                self._end_run(row)
            if cells is None:
                self._answer_alone(row, parser, record, kept)
                continue
            self._run.append(cells)
            if k is not None:
                self._classes.append(k)
            if keeping:
                self._kept.append(kept)
        self._end_run(row + 1)

    def _end_run(self, next_row: int) -> None:
        """Answer the waiting rows, which either all have a label or all have none."""
        if not self._run:
            return
        model, classes = self._model, self._classes
        probabilities = self._rows.answer_run(self._run, classes)
        chosen = model.choose(probabilities)
        self._answers.add(next_row - len(chosen), model.labels, probabilities, chosen, self._kept)
        self._progress.grade([*map(int.__ne__, chosen.tolist(), classes)])
        self._run, self._classes, self._kept = [], [], []

    def _answer_alone(self, row: int, parser: Parser, record: Record, kept: Sequence[Any]) -> None:
        model, rows, (x, label, found) = self._model, self._rows, record
        labels = model.labels
        try:
            probabilities = rows.probabilities(x)
            chosen = None if probabilities is None else model.choose(probabilities)
            if label is not None:
                rows.learn(x, label)
        except DataError as error:
            self._refuse(row, error, kept)
            return
        if probabilities is None or chosen is None:
            self._answers.add_none(row, None, kept)
        else:
            self._answers.add(row, labels, probabilities, chosen, [kept] if kept else [])
        if label is None:
            return
        answer = None if chosen is None or chosen[0] == ABSTAIN else labels[chosen[0]]
        self._progress.grade([answer != model.labels[rows.classes[label]]])
        if found or not parser.settled:
            parser.settle(found)
        if model.labels is not labels:
            # The watch weighs the classes against the rows, so it is told of all since the last.
            codes = np.broadcast_to(np.int64(0), self._progress.learned - self._watched)
            since = Coded(codes, [label])
            self._watch.see(since, since)
            self._watched = self._progress.learned

    def _refuse(self, row: int, error: DataError, kept: Sequence[Any]) -> None:
        message = str(error).removeprefix("this row, ").removeprefix("this row: ")
        self._answers.add_none(row, message, kept)
        self._progress.refuse(row, message)
