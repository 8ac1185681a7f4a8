"""When the model is saved, and where in its input it then stands."""

import logging
import math
import time
import zlib

from ovig.errors import DataError, ModelFileError, SettingError
from ovig.model.file import Location, remove_drafts, save_model
from ovig.model.model import Model


class Checkpoints:
    """Saves after so many input rows, or so many seconds after the first that is not yet saved.

    The caller holds the file's lock.
    """

    def __init__(self, model: Model, path: Location, rows: int, seconds: float) -> None:
        self._model, self._path, self._rows, self._seconds = model, path, rows, seconds
        self.saved = self._tried = model.position
        """The position that the file has."""
        self._deadline = math.inf
        remove_drafts(path)

    @property
    def rows_left(self) -> int:
        return self._tried + self._rows - self._model.position

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def advance(self, lines: list[bytes]) -> None:
        """Count these rows as taken in."""
        self._model.position += len(lines)
        self._model.source["last_row"] = _checksum(lines[-1])
        if self._deadline == math.inf:
            self._deadline = time.monotonic() + self._seconds

    def save_if_due(self) -> None:
        """A disk that is full for now must not stop the answers."""
        if self.rows_left > 0 and self.seconds_left > 0:
            return
        try:
            self.save()
        except ModelFileError as error:
            self._deadline = time.monotonic() + self._seconds
            logging.getLogger("ovig").warning("warning: %s; will try again", error)

    def save(self) -> None:
        self._tried, self._deadline = self._model.position, math.inf
        if self.saved == self._tried:
            return
        try:
            save_model(self._model, self._path)
        except ModelFileError as error:
            raise ModelFileError(f"{error}; the rows after {self.saved:,} are not saved") from error
        self.saved = self._tried


class Replay:
    """Passes over the rows that the model has taken in, in input that starts at `first_row`."""

    def __init__(self, model: Model, first_row: int | None) -> None:
        self._position, self._last_row = model.position, model.source.get("last_row")
        self.left = 0 if first_row is None else model.position + 1 - first_row
        if self.left < 0:
            raise SettingError(
                f"the model has taken in {model.position:,} rows, so input from row {first_row:,} "
                f"would leave some out: start at row {model.position + 1:,} or before"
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
