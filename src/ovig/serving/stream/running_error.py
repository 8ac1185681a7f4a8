"""Counts of a pipe's rows and its rolling error, for standard error."""

import math
import time

from ovig.serving.log import log
from ovig.serving.service import Service
from ovig.wording import counted


class Progress:
    """Counts rows. A report is due `seconds` after the first row that has not been reported."""

    def __init__(self, service: Service, seconds: float) -> None:
        self._service, self._seconds, self._deadline = service, seconds, math.inf
        self._rows = self.learned = self._refused = 0

    @property
    def seconds_left(self) -> float:
        """The time until the next report is due, which is infinite while no row has come."""
        return self._deadline - time.monotonic()

    def count(self, rows: int) -> None:
        """Count rows whose answers have been written, including refusals."""
        self._rows += rows
        self._deadline = min(self._deadline, time.monotonic() + self._seconds)

    def refuse(self, row: int) -> None:
        """Count a refused row, and warn if it is the first."""
        if not self._refused:
            log.warning(
                f"warning: row {row} was refused: its answer says why (later ones are only counted)"
            )
        self._refused += 1

    def report(self) -> None:
        """Log the counts so far, and the error over the window."""
        self._deadline = math.inf
        line = f"{counted(self._rows, 'row')}, {self.learned:,} learned, {self._refused:,} refused"
        if self._service.store:
            line += f", {self._service.store.waiting:,} waiting"
        recent = self._service.board.measures["served"].recent()
        if recent["rows"]:
            line += f"; error {recent['error']:.4f} over the last {recent['rows']:,} labelled"
        log.info(line)
