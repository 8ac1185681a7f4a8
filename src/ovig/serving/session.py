"""The loop of `ovig stream`: read lines, write their answers, and save now and then."""

import logging
import time

from ovig.errors import OvigError
from ovig.reading.options import Options
from ovig.serving.checkpoints import Replay, advance
from ovig.serving.lines import Answers, Lines
from ovig.serving.pipe import Overdue, Pipe
from ovig.serving.progress import Progress
from ovig.serving.service import SWEEP_SECONDS, Service
from ovig.serving.solver import Replica

# How long slow rows can keep the loop from its other work.
_SLICE_SECONDS = 0.1


class Session:
    """One run of a model over one input. With a `replica`, the model is whichever that has."""

    def __init__(
        self,
        service: Service,
        options: Options,
        answers: Answers,
        progress: Progress,
        replica: Replica | None,
    ) -> None:
        self._service, self._answers, self._progress = service, answers, progress
        self._lines = Lines(service, options, answers, progress)
        self._replica, self._offered = replica, service.model
        self._row = 0 if replica else service.model.position.rows

    def serve(self, pipe: Pipe, replay: Replay) -> None:
        """Until the input ends, the output closes or a signal comes. Then save.

        An exception saves nothing, because it may have come in the middle of a row.
        """
        service, progress = self._service, self._progress
        while pipe.open:
            wait = min(service.checkpoints.seconds_left, progress.seconds_left, SWEEP_SECONDS)
            lines = pipe.read(max(wait, 0))
            while lines and self._lines.parser is None:
                line = lines.pop(0)
                self._take(replay.skip([line]) if self._lines.start(line) else [], pipe, replay)
            self._take(replay.skip(lines), pipe, replay)
            self._keep_house()
        if pipe.ended:
            replay.check_end()
        progress.report()
        service.finish(solve=pipe.ended and not pipe.signal)

    def _keep_house(self) -> None:
        self._service.keep_house()
        self._progress.report_if_due()

    def _take(self, lines: list[bytes], pipe: Pipe, replay: Replay) -> None:
        """A row's answer is written before any checkpoint holds it, so a crash loses none."""
        service, model = self._service, self._service.model
        pipe.write(self._answers.drain())
        while lines:
            self._follow()
            go_back, until = model.bookmark(), time.monotonic() + _SLICE_SECONDS
            learned = self._progress.learned
            try:
                with service.transaction(), pipe.working():
                    part = lines[: service.checkpoints.rows_left]
                    taken = self._lines.answer(self._row + 1, part, until)
            except Overdue:
                go_back()
                self._answers.drain()
                self._progress.learned = learned
                told = "warning: stopped in time only by leaving the rows after %s"
                logging.getLogger("ovig").warning(told, f"{self._row:,}")
                return
            pipe.write(self._answers.drain())
            if pipe.error and (replay.wanted or not isinstance(pipe.error, BrokenPipeError)):
                go_back()  # So that a replay answers these rows.
                return
            self._row += taken
            self._progress.count(taken)
            if not self._replica:
                advance(model, lines[:taken])
                service.checkpoints.count(taken)
            lines = lines[taken:]
            self._keep_house()

    def _follow(self) -> None:
        """Take up the replica's newer model, unless this input does not suit it."""
        if self._replica and self._lines.parser and self._replica.current is not self._offered:
            self._offered = self._replica.current
            try:
                self._lines.use(self._offered)
            except OvigError as error:
                logging.getLogger("ovig").warning("warning: %s; the last model stays in use", error)
