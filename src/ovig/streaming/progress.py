"""Counts of rows and the rolling error, for standard error."""

import logging
import math
import time
from collections import deque

from ovig.reading.cells import counted


class Progress:
    """Reports every `seconds` for as long as rows come."""

    def __init__(self, window: int, seconds: float) -> None:
        self._mistakes: deque[bool] = deque(maxlen=window)
        self._seconds, self._deadline = seconds, math.inf
        self.rows = self.learned = self._refused = 0

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def count(self, rows: int) -> None:
        self.rows += rows
        if self._deadline == math.inf:
            self._deadline = time.monotonic() + self._seconds

    def grade(self, mistakes: list[bool]) -> None:
        """For each row that was learned, whether its answer was anything but its label."""
        self.learned += len(mistakes)
        self._mistakes.extend(mistakes)

    def refuse(self, row: int, error: str) -> None:
        if not self._refused:
            logging.getLogger("ovig").warning(
                "warning: row %d was refused: %s (later ones are only counted here)", row, error
            )
        self._refused += 1

    def report_if_due(self) -> None:
        if self.seconds_left <= 0:
            self.report()

    def report(self) -> None:
        self._deadline = math.inf
        line = f"{counted(self.rows, 'row')}, {self.learned:,} learned, {self._refused:,} refused"
        if recent := len(self._mistakes):
            line += f"; error {sum(self._mistakes) / recent:.4f} over the last {recent:,} labelled"
        logging.getLogger("ovig").info(line)
