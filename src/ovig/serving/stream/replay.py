"""A stream's position in its input, by which a replay after a crash learns each row once."""

import zlib

from ovig.errors import DataError, Option, SettingError
from ovig.model.model import Model


def advance(model: Model, lines: list[bytes]) -> None:
    """Move the model's position past these rows."""
    rows = model.position.rows + len(lines)
    model.position = model.position._replace(rows=rows, checksum=_checksum(lines[-1]))


class Replay:
    """Skips the rows that the model has already read, when its input is sent again.

    `first_row` is the number, counted from 1, of the row with which this input starts. If it is
    None, the input is all new, and nothing is skipped. Raise `SettingError` if starting there would
    leave rows out.
    """

    def __init__(self, model: Model, first_row: int | None) -> None:
        self._rows, self._last_checksum = model.position.rows, model.position.checksum
        self.is_wanted = first_row is not None
        self._left = 0 if first_row is None else self._rows + 1 - first_row
        if self._left < 0:
            raise SettingError(
                f"the model has taken in {self._rows:,} rows, so input from row {first_row:,} "
                "would leave some out",
                f"start at row {self._rows + 1:,} or before",
            )

    def skip(self, lines: list[bytes]) -> list[bytes]:
        """Return those of the next lines that the model has not read before.

        Raise `DataError` if the last line to be skipped differs from the last that the model read.
        """
        old, new = lines[: self._left], lines[self._left :]
        self._left -= len(old)
        if old and not self._left and self._last_checksum not in (None, _checksum(old[-1])):
            raise self._other_input(f"its row {self._rows:,} is another")
        return new

    def check_end(self) -> None:
        """Raise `DataError` if the input has ended before the model's position."""
        if self._left:
            raise self._other_input(f"it ends after row {self._rows - self._left:,}")

    def _other_input(self, reason: str) -> DataError:
        """Return the error for a replay whose input is not what the model has taken in."""
        return DataError(
            f"this is not the input of which the model has taken in {self._rows:,} rows, "
            f"as {reason}",
            "for new rows, do not replay",
            Option("replay_from", purpose="for a later part"),
        )


def _checksum(line: bytes) -> int:
    """Return 16 bits, which are enough to notice another input, and too few to give a row away."""
    return zlib.crc32(line.strip()) & 0xFFFF
