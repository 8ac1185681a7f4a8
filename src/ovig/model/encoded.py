"""A learner that sees each text column as its embedding, while the model keeps the column."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from ovig.arrays import Floats, Ints, State
from ovig.errors import SettingError
from ovig.kernels.threads import slices
from ovig.learners.base import Additive
from ovig.learners.text.settings import text_columns
from ovig.model.alignment import listing, name_sources
from ovig.model.encoder import Encoder
from ovig.model.labels import sources
from ovig.tables.columns import Columns
from ovig.tables.table import Table

# Bounds the embeddings that are held at once.
_ROWS_AT_ONCE = 8192


class EncodedLearner(Additive):
    """It passes everything on to `inner`, with the text columns replaced by number columns."""

    mixed = True
    sparse = True

    def __init__(self, inner: Any, encoder: Encoder) -> None:
        super().__init__(inner.settings)
        self.inner, self.encoder = inner, encoder
        self._named = text_columns(inner.settings.text)

    def encoded(self, columns: Columns) -> Sequence[str]:
        """The columns that `text` names, or else the only string column.

        A guess among several would hang on the first rows, and shards could guess differently.
        """
        if self._named:
            return [name for name in columns.strings if name in self._named]
        if len(columns.strings) > 1:
            raise SettingError(
                f"which columns should the encoder read? Name them with --text (text= in Python): "
                f"the string columns are {listing(columns.strings)}"
            )
        return columns.strings

    def _parts_of(self, name: str) -> list[str]:
        """The names of a column's embedding, which no column of the user's can have."""
        width = self.encoder.width or self.encoder.open().width
        return [f"{name}\0{place}" for place in range(width)]

    def _inner_columns(self, columns: Columns) -> Columns:
        encoded = self.encoded(columns)
        if not encoded:
            return columns
        numbers = (*columns.numbers, *(part for name in encoded for part in self._parts_of(name)))
        strings = tuple(name for name in columns.strings if name not in encoded)
        return Columns(numbers, strings, columns.sparse)

    def _blocks(self, table: Table) -> Iterator[tuple[Table, slice]]:
        for rows in slices(len(table), _ROWS_AT_ONCE):
            yield self._embedded(table[rows]), rows

    def _embedded(self, table: Table) -> Table:
        by_name = dict(zip(self.columns.strings, table.strings, strict=True))
        parts = [table.numbers]
        for name in self.encoded(self.columns):
            column = by_name.pop(name).compact()
            # The last row serves the gaps.
            vectors = np.full((len(column.values) + 1, self.encoder.width), np.nan)
            vectors[:-1] = self.encoder.open().embed(column.values)
            parts.append((np.nan_to_num(vectors) if self.columns.sparse else vectors)[column.codes])
        if isinstance(table.numbers, np.ndarray):
            numbers = np.ascontiguousarray(np.hstack(parts))
        else:
            from scipy.sparse import csr_array, hstack

            numbers = hstack([csr_array(part) for part in parts], format="csr")
        return Table(self.inner.columns, numbers, tuple(by_name.values()))

    def _ask(self, question: Callable[[Table], Floats], table: Table) -> Floats:
        return np.concatenate([question(block) for block, _ in self._blocks(table)])

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        return int(self.inner.bytes_needed(classes, self._inner_columns(columns)))

    def arrange_classes(self, source: Ints) -> None:
        self.inner.arrange_classes(source)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        old, new = self.inner.columns, self._inner_columns(columns)
        numbers, strings = name_sources(old.numbers, new.numbers), sources(old.strings, new.strings)
        self.inner.arrange_columns(new, numbers, strings)
        self.columns = columns

    def learn(self, table: Table, classes: Ints, weights: Floats) -> None:
        for block, rows in self._blocks(table):
            self.inner.learn(block, classes[rows], weights[rows])

    def test_then_train(self, table: Table, classes: Ints, weights: Floats) -> Floats:
        step = self.inner.test_then_train
        blocks = self._blocks(table)
        return np.concatenate([step(block, classes[rows], weights[rows]) for block, rows in blocks])

    def scores(self, table: Table) -> Floats:
        return self._ask(self.inner.scores, table)

    def recent_scores(self, table: Table) -> Floats:
        return self._ask(self.inner.recent_scores, table)

    def log_density(self, table: Table) -> Floats:
        """log p(row), with each text as its embedding."""
        return self._ask(self.inner.log_density, table)

    def novelty(self, table: Table) -> Floats:
        """A p-value for each row, low for a text unlike those learned."""
        return self._ask(self.inner.novelty, table)

    def separation(self) -> dict[str, float]:
        """As the inner learner's. A text column has the mean over its embedding."""
        shares: dict[str, float] = self.inner.separation()
        for name in self.encoded(self.columns):
            if parts := [shares.pop(part) for part in self._parts_of(name) if part in shares]:
                shares[name] = sum(parts) / len(parts)
        return shares

    def add(self, other: Self) -> None:
        self.inner.add(other.inner)

    def subtract(self, other: Self) -> None:
        self.inner.subtract(other.inner)

    def scale(self, factor: float) -> None:
        self.inner.scale(factor)

    def empty_columns(self) -> Sequence[str]:
        empty = set(self.inner.empty_columns())
        texts = [n for n in self.encoded(self.columns) if empty.issuperset(self._parts_of(n))]
        return [*empty, *texts]

    def keeps_columns(self) -> bool:
        return False

    def state(self) -> State:
        state: State = self.inner.state()
        return state

    def restore(self, state: State) -> None:
        self.inner.restore(state)
