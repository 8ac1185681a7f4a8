"""The loop of `ovig stream`: read lines, write their answers, and save now and then."""

import time

from ovig.errors import OvigError
from ovig.reading.options import Options
from ovig.serving.checkpoints import SWEEP_SECONDS
from ovig.serving.log import log, warn_of
from ovig.serving.service import Service
from ovig.serving.solver import Replica
from ovig.serving.stream.answer_lines import StreamAnswers
from ovig.serving.stream.lines import LineAnswerer
from ovig.serving.stream.pipe import Overdue, Pipe
from ovig.serving.stream.replay import Replay, advance
from ovig.serving.stream.running_error import Progress

# Slow rows can keep the loop from its other work for this long.
_SLICE_SECONDS = 0.1


class Session:
    """One run of `ovig stream` over one input.

    `replica` is given for a read-only stream, which then answers from its latest model.
    """

    def __init__(
        self,
        service: Service,
        options: Options,
        answers: StreamAnswers,
        progress: Progress,
        replica: Replica | None,
    ) -> None:
        self._service, self._answers, self._progress = service, answers, progress
        self._lines = LineAnswerer(service, options, answers, progress)
        self._replica, self._last_offered = replica, service.model
        self._row = 0 if replica else service.model.position.rows
        """The number of the last row that was answered."""

    def serve(self, pipe: Pipe, replay: Replay) -> None:
        """Answer until the input ends, the output closes or a signal comes, and then save.

        An exception saves nothing, because it may have come in the middle of a row.
        """
        checkpoints, progress = self._service.checkpoints, self._progress
        while pipe.is_open:
            wait = min(checkpoints.seconds_left, progress.seconds_left, SWEEP_SECONDS)
            lines = pipe.read(max(wait, 0))
            while lines and self._lines.parser is None:
                line = lines.pop(0)
                self._answer(replay.skip([line]) if self._lines.start(line) else [], pipe, replay)
            self._answer(replay.skip(lines), pipe, replay)
            self._save_and_report()
        if pipe.ended:
            replay.check_end()
        progress.report()
        checkpoints.finish(solve=pipe.ended and not pipe.signal)

    def _save_and_report(self) -> None:
        """Make a checkpoint, and report progress, each only if it is due."""
        self._service.checkpoints.step()
        if self._progress.seconds_left <= 0:
            self._progress.report()

    def _answer(self, lines: list[bytes], pipe: Pipe, replay: Replay) -> None:
        """Answer lines, a slice at a time. A slice that cannot be finished is undone.

        A row's answer is written before any checkpoint holds the row, so a crash loses no answer.
        """
        service, model = self._service, self._service.model
        pipe.write(self._answers.drain())
        while lines:
            self._follow_replica()
            go_back, until = model.savepoint(), time.monotonic() + _SLICE_SECONDS
            learned = self._progress.learned
            try:
                with service.transaction(), pipe.interruptible():
                    part = lines[: service.checkpoints.rows_left]
                    taken = self._lines.answer(self._row + 1, part, until)
            except Overdue:
                go_back()
                self._answers.drain()
                self._progress.learned = learned
                log.warning(
                    f"warning: stopped in time only by leaving the rows after {self._row:,}"
                )
                return
            pipe.write(self._answers.drain())
            if pipe.error and (replay.is_wanted or not isinstance(pipe.error, BrokenPipeError)):
                go_back()  # So that a replay answers these rows.
                return
            self._row += taken
            self._progress.count(taken)
            if not self._replica:
                advance(model, lines[:taken])
                service.checkpoints.note_unsaved(taken)
            lines = lines[taken:]
            self._save_and_report()

    def _follow_replica(self) -> None:
        """Take up the replica's newer model, unless this input does not suit it."""
        if self._replica and self._lines.parser and self._replica.current is not self._last_offered:
            self._last_offered = self._replica.current
            try:
                self._lines.use(self._last_offered)
            except OvigError as error:
                warn_of(error, "the last model stays in use")
