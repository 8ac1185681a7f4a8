"""How alike two rows are, whatever their columns hold, and without any label."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats, Keys, Matrix, sum_by
from ovig.hashing import mix, text_keys
from ovig.kernels.threads import slices
from ovig.sums.tokens import in_groups, is_prose, token_buckets
from ovig.tables.table import Coded, Table

# Tokens and sparse columns are hashed, with signs, into this many dimensions.
_HASHED = 512
_MOST_DEVIATIONS = 4.0
# Every point has this much of one more dimension, so that angles tell lengths apart too.
_LIFT = 2.0
_CELLS = 2**22


class Points(NamedTuple):
    """Rows as unit vectors, whose products are their similarities."""

    vectors: NDArray[np.float32]
    width: float
    """About how many columns or tokens a row has that vary."""
    too_alike: float
    """The similarity from which two rows are near-duplicates."""

    @classmethod
    def of(cls, tables: Sequence[Table], typical: slice = slice(None)) -> "Points":
        """From tables as the sums take them. The `typical` rows give the columns their scales."""
        table = Table.joined(tables)
        columns, numbers, strings = table.columns, table.numbers, table.strings
        if isinstance(numbers, np.ndarray):
            parts = [_standardised(numbers, typical)]
        else:
            parts = [_hashed(_scaled(numbers, typical), columns.number_keys)]
        if strings:
            both = zip(text_keys(columns.strings), strings, strict=True)
            parts.append(np.asarray(sum(_tokens(name, column, typical) for name, column in both)))
        lift = np.full((numbers.shape[0], 1), _LIFT)
        vectors = np.hstack([*parts, lift], dtype=np.float32)
        squares = np.einsum("ti,ti->t", vectors, vectors)
        width = float(squares[typical].mean() - _LIFT**2)
        prose = any(
            2 * sum(map(is_prose, column.values)) > len(column.values) for column in strings
        )
        # With few columns, distinct rows lie close together. One word moves a sentence far.
        too_alike = 0.7 if prose else max(0.9, 1 - width / 1000)
        return cls(vectors / np.sqrt(squares)[:, None], width, too_alike)

    def similarities(self) -> Iterator[NDArray[np.float32]]:
        """Of each row with every row, some rows at a time."""
        count = len(self.vectors)
        for rows in slices(count, max(1, _CELLS // count)):
            yield self.vectors[rows] @ self.vectors.T

    def neighbours(self, k: int) -> Any:
        """The sparse matrix that averages over each row's k nearest, and those it is nearest to."""
        from scipy.sparse import csr_array

        nearest = [np.argpartition(part, -k)[:, -k:].ravel() for part in self.similarities()]
        count, places = len(self.vectors), np.concatenate(nearest)
        links = csr_array((np.ones(count * k), places, np.arange(count + 1) * k), (count, count))
        links = links + links.T
        return (links / links.sum(axis=1)[:, None]).tocsr()


def _standardised(numbers: Floats, typical: slice) -> Floats:
    """A gap counts as the mean."""
    sample = numbers[typical]
    present = np.maximum((~np.isnan(sample)).sum(axis=0), 1)
    mean = np.nansum(sample, axis=0) / present
    centred = np.nan_to_num(numbers - mean, copy=False)
    deviation = np.sqrt((centred[typical] ** 2).sum(axis=0) / present)
    centred /= deviation + 1e-9 * np.abs(mean) + 1e-150
    return np.asarray(np.clip(centred, -_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=centred))


def _scaled(numbers: Matrix, typical: slice) -> Matrix:
    """Sparse columns share a unit, which is that of a typical cell."""
    numbers = numbers.copy()
    np.nan_to_num(numbers.data, copy=False)
    cells = numbers[typical].data
    return numbers / (np.sqrt(cells @ cells / max(1, len(cells))) + 1e-150)


def _tokens(name: np.uint64, column: Coded, typical: slice) -> Floats:
    """A category is a short text. Rare tokens count more, but one that no two rows share cannot."""
    from scipy.sparse import csr_array

    cells = column.values
    found = [(group.start, *token_buckets(cells[group])) for group in in_groups(cells)]
    if not found:
        return np.zeros((len(column.codes), _HASHED))
    owners = np.concatenate([start + owner for start, owner, _ in found])
    buckets, tokens = np.unique(np.concatenate([it[2] for it in found]), return_inverse=True)
    # The last row stays empty, for gaps.
    has = csr_array((np.ones(len(tokens)), (owners, tokens)), (len(cells) + 1, len(buckets)))
    has = has[column.codes]
    rows = sum_by(has[typical].indices, has[typical].data, len(buckets))
    # A typical row may be among the others too.
    shared = np.maximum(rows, has.sum(axis=0) - rows) > 1
    rarity = shared * np.log((1 + len(column.codes[typical])) / (1 + rows))
    return _hashed(has * (rarity / 3), mix(name, buckets))


def _hashed(matrix: Matrix, keys: Keys) -> Floats:
    from scipy.sparse import csr_array

    keys = mix(keys)
    signs, places = np.where(keys >> np.uint64(63), 1.0, -1.0), (keys % _HASHED).astype(np.int32)
    fold = csr_array((signs, places, np.arange(len(keys) + 1)), (len(keys), _HASHED))
    return np.asarray((matrix @ fold).toarray())
