"""When the model is saved, and where in its input it then stands."""

import logging
import math
import time
import zlib
from collections.abc import Callable

from ovig.errors import DataError, ModelFileError, SettingError
from ovig.model.model import Model


class Checkpoints:
    """Calls `save` after so many rows, or so many seconds after the first that is not yet saved."""

    def __init__(self, save: Callable[[], None], rows: int, seconds: float) -> None:
        self._save, self._rows, self._seconds = save, rows, seconds
        self.rows_left, self._deadline = rows, math.inf
        self.failing = False

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def unsaved(self) -> bool:
        return self._deadline < math.inf

    def count(self, rows: int) -> None:
        """Note rows that the model has and its file lacks."""
        self.rows_left -= rows
        self._deadline = min(self._deadline, time.monotonic() + self._seconds)

    def save_if_due(self, *, now: bool = False) -> None:
        """A disk that is full for now must not stop the answers."""
        if not now and self.rows_left > 0 and self.seconds_left > 0:
            return
        self.rows_left, self._deadline = self._rows, math.inf
        try:
            self._save()
            self.failing = False
        except ModelFileError as error:
            self.count(0)
            self.failing = True
            logging.getLogger("ovig").warning("warning: %s; will try again", error)


def advance(model: Model, lines: list[bytes]) -> None:
    """Count these rows of a stream as taken in."""
    rows = model.position.rows + len(lines)
    model.position = model.position._replace(rows=rows, checksum=_checksum(lines[-1]))


class Replay:
    """Passes over the rows that the model has taken in, in input that starts at `first_row`."""

    def __init__(self, model: Model, first_row: int | None) -> None:
        self._position, self._last_row = model.position[:2]
        self.wanted = first_row is not None
        self.left = 0 if first_row is None else model.position.rows + 1 - first_row
        if self.left < 0:
            raise SettingError(
                f"the model has taken in {self._position:,} rows, so input from row {first_row:,} "
                f"would leave some out: start at row {self._position + 1:,} or before"
            )

    def skip(self, lines: list[bytes]) -> list[bytes]:
        """The lines that are new."""
        old, new = lines[: self.left], lines[self.left :]
        self.left -= len(old)
        if old and not self.left and self._last_row not in (None, _checksum(old[-1])):
            raise self._other_input(f"its row {self._position:,} is another")
        return new

    def check_end(self) -> None:
        if self.left:
            raise self._other_input(f"it ends after row {self._position - self.left:,}")

    def _other_input(self, cause: str) -> DataError:
        return DataError(
            f"this is not the input of which the model has taken in {self._position:,} rows: "
            f"{cause}; for new rows drop --replay, for a later part use --replay-from"
        )


def _checksum(line: bytes) -> int:
    """Enough to notice another input, and too little to give a row away."""
    return zlib.crc32(line.strip()) & 0xFFFF
