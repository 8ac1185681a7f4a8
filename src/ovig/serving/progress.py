"""Counts of a pipe's rows and its rolling error, for standard error."""

import logging
import math
import time

from ovig.serving.service import Service
from ovig.wording import counted


class Progress:
    """Reports every `seconds` for as long as rows come."""

    def __init__(self, service: Service, seconds: float) -> None:
        self._service, self._seconds, self._deadline = service, seconds, math.inf
        self.rows = self.learned = self._refused = 0

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def count(self, rows: int) -> None:
        self.rows += rows
        if self._deadline == math.inf:
            self._deadline = time.monotonic() + self._seconds

    def refuse(self, row: int) -> None:
        if not self._refused:
            logging.getLogger("ovig").warning(
                "warning: row %d was refused: its answer says why (later ones are only counted)",
                row,
            )
        self._refused += 1

    def report_if_due(self) -> None:
        if self.seconds_left <= 0:
            self.report()

    def report(self) -> None:
        self._deadline = math.inf
        line = f"{counted(self.rows, 'row')}, {self.learned:,} learned, {self._refused:,} refused"
        if store := self._service.store:
            line += f", {store.waiting:,} waiting"
        if (recent := self._service.measures["served"].recent())["rows"]:
            line += f"; error {recent['error']:.4f} over the last {recent['rows']:,} labelled"
        logging.getLogger("ovig").info(line)
