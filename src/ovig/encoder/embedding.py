"""Replacing a table's text columns by number columns that hold their embeddings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ovig.encoder.encoder import Encoder
from ovig.errors import Option, SettingError
from ovig.kernels.threads import slices
from ovig.tables.columns import Columns
from ovig.tables.table import Table
from ovig.wording import listed

# Rows are embedded this many at a time, which bounds the memory that their vectors take.
_ROWS_AT_ONCE = 8192


def text_column(name: str) -> str:
    """Return the name of the table's column from which a column of the sums comes.

    An embedding's columns are named by their text column, a NUL character and a number. No user's
    column has a NUL in its name, so any other name is returned as it is.
    """
    return name.partition("\0")[0]


@lru_cache(maxsize=8)
def _with_embeddings(columns: Columns, texts: tuple[str, ...], width: int) -> Columns:
    """Return the columns with `width` number columns in place of each string column in `texts`."""
    parts = (f"{name}\0{place}" for name in texts for place in range(width))
    strings = tuple(name for name in columns.strings if name not in texts)
    return Columns((*columns.numbers, *parts), strings, columns.sparse)


@dataclass(frozen=True)
class Embedding:
    """An encoder, and the text columns that it reads."""

    encoder: Encoder
    named: Sequence[str]
    """The columns that the setting `text` names. With none, the only string column is read."""

    @classmethod
    def of(cls, encoder: str | None, text: Sequence[str] | None) -> "Embedding | None":
        """Return the embedding for a model's settings `encoder` and `text`, if it has one."""
        return None if encoder is None else cls(Encoder(encoder), text or ())

    def _text_columns(self, columns: Columns) -> tuple[str, ...]:
        """Return the names of the string columns that are to be embedded."""
        if self.named:
            return tuple(name for name in columns.strings if name in self.named)
        # A guess among several would depend on the first rows, so shards could guess differently.
        if len(columns.strings) > 1:
            raise SettingError(
                f"the encoder could read any of the string columns {listed(columns.strings)}",
                Option("text", None, "to name those that it should"),
            )
        return columns.strings

    def columns(self, columns: Columns) -> Columns:
        """Return the columns that the sums have for a table with these columns.

        This opens the encoder if its width is not yet known.
        """
        if texts := self._text_columns(columns):
            return _with_embeddings(columns, texts, self.encoder.width or self.encoder.open().width)
        return columns

    def blocks(self, table: Table) -> Iterator[tuple[slice, Table]]:
        """Yield the table in blocks with their texts embedded, each after the slice of its rows."""
        for rows in slices(len(table), _ROWS_AT_ONCE):
            yield rows, self._embed(table[rows])

    def _embed(self, table: Table) -> Table:
        """Return the table with its texts embedded. A gap gives NaNs, or zeros if it is sparse."""
        columns, parts = table.columns, [table.numbers]
        by_name = dict(zip(columns.strings, table.strings, strict=True))
        for name in self._text_columns(columns):
            column = by_name.pop(name).compact()
            # Each distinct text is embedded once. A gap's code is -1, which picks the NaNs last.
            vectors = np.full((len(column.values) + 1, self.encoder.width), np.nan)
            vectors[:-1] = self.encoder.open().embed(column.values)
            parts.append((np.nan_to_num(vectors) if columns.sparse else vectors)[column.codes])
        if isinstance(table.numbers, np.ndarray):
            numbers = np.ascontiguousarray(np.hstack(parts))
        else:
            from scipy.sparse import csr_array, hstack

            numbers = hstack([csr_array(part) for part in parts], format="csr")
        return Table(self.columns(columns), numbers, tuple(by_name.values()))
