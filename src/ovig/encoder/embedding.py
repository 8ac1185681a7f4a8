"""Text columns as the number columns of their embeddings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ovig.encoder.encoder import Encoder
from ovig.errors import SettingError
from ovig.kernels.threads import slices
from ovig.tables.columns import Columns
from ovig.tables.table import Table
from ovig.wording import listed

# Bounds the embeddings that are held at once.
_ROWS_AT_ONCE = 8192


def text_column(name: str) -> str:
    """The table's column that a column of the sums comes from. No user's name has this mark."""
    return name.partition("\0")[0]


@lru_cache(maxsize=8)
def _widened(columns: Columns, encoded: tuple[str, ...], width: int) -> Columns:
    parts = (f"{name}\0{place}" for name in encoded for place in range(width))
    strings = tuple(name for name in columns.strings if name not in encoded)
    return Columns((*columns.numbers, *parts), strings, columns.sparse)


@dataclass(frozen=True)
class Embedding:
    """An encoder, and the columns that it reads: those `named`, or else the only string column."""

    encoder: Encoder
    named: Sequence[str]

    @classmethod
    def of(cls, encoder: Any, text: Sequence[str] | None) -> "Embedding | None":
        """From a model's settings."""
        return None if encoder is None else cls(Encoder(encoder), text or ())

    def _encoded(self, columns: Columns) -> tuple[str, ...]:
        if self.named:
            return tuple(name for name in columns.strings if name in self.named)
        # A guess among several would hang on the first rows, and shards could guess differently.
        if len(columns.strings) > 1:
            raise SettingError(
                f"which columns should the encoder read? Name them with --text (text= in Python): "
                f"the string columns are {listed(columns.strings)}"
            )
        return columns.strings

    def columns(self, columns: Columns) -> Columns:
        """The columns that the sums have for those of a table."""
        if encoded := self._encoded(columns):
            return _widened(columns, encoded, self.encoder.width or self.encoder.open().width)
        return columns

    def blocks(self, table: Table) -> Iterator[tuple[slice, Table]]:
        """The rows with those columns, some at a time."""
        for rows in slices(len(table), _ROWS_AT_ONCE):
            yield rows, self._embedded(table[rows])

    def _embedded(self, table: Table) -> Table:
        columns, parts = table.columns, [table.numbers]
        by_name = dict(zip(columns.strings, table.strings, strict=True))
        for name in self._encoded(columns):
            column = by_name.pop(name).compact()
            # The last row serves the gaps.
            vectors = np.full((len(column.values) + 1, self.encoder.width), np.nan)
            vectors[:-1] = self.encoder.open().embed(column.values)
            parts.append((np.nan_to_num(vectors) if columns.sparse else vectors)[column.codes])
        if isinstance(table.numbers, np.ndarray):
            numbers = np.ascontiguousarray(np.hstack(parts))
        else:
            from scipy.sparse import csr_array, hstack

            numbers = hstack([csr_array(part) for part in parts], format="csr")
        return Table(self.columns(columns), numbers, tuple(by_name.values()))
