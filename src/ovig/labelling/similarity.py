"""Measuring how alike two rows are, without labels, whatever their columns hold."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Keys, Matrix, Singles, sum_by
from ovig.hashing import mix, text_keys
from ovig.kernels.threads import slices
from ovig.sums.tokens import in_groups, is_prose, token_buckets
from ovig.tables.table import Coded, Table

# Tokens and sparse columns are hashed, with signs, into this many dimensions.
_HASHED = 512
# Standardised numbers are clipped at this many standard deviations.
_MOST_DEVIATIONS = 4.0
# Every vector gets one more coordinate of this size before it is normalised. Without it, two rows
# that differ only in length would have the same direction.
_LIFT = 2.0
# At most about this many similarities are held at once.
_CELLS = 2**22


class Points(NamedTuple):
    """Rows as unit vectors. The dot product of two vectors is the similarity of their rows."""

    vectors: Singles
    """Of shape (rows, dimensions)."""
    width: float
    """Roughly how many varying columns or tokens a typical row has."""
    too_alike: float
    """The similarity above which two rows count as near-duplicates."""

    @classmethod
    def of(cls, tables: Sequence[Table], typical: slice = slice(None)) -> "Points":
        """Return one point for each row of `tables`, in order.

        The tables are consecutive blocks of rows, as `Recipe.tables` gives them. `typical` selects,
        from all their rows together, those from which the columns' scales and the tokens'
        frequencies are estimated.
        """
        table = Table.joined(tables)
        columns, numbers, strings = table.columns, table.numbers, table.strings
        if isinstance(numbers, np.ndarray):
            parts = [_standardise(numbers, typical)]
        else:
            parts = [_hash_columns(_scale_sparse(numbers, typical), columns.number_keys)]
        if strings:
            both = zip(text_keys(columns.strings), strings, strict=True)
            tokens = sum(_token_features(name, column, typical) for name, column in both)
            parts.append(np.asarray(tokens))
        lift = np.full((numbers.shape[0], 1), _LIFT)
        vectors = np.hstack([*parts, lift], dtype=np.float32)
        squares = np.einsum("ti,ti->t", vectors, vectors)
        width = float(squares[typical].mean() - _LIFT**2)
        prose = any(
            2 * sum(map(is_prose, column.values)) > len(column.values) for column in strings
        )
        # With few columns even distinct rows lie close together, so the bar is high. It is low for
        # prose, where changing one word moves a sentence far.
        too_alike = 0.7 if prose else max(0.9, 1 - width / 1000)
        return cls(vectors / np.sqrt(squares)[:, None], width, too_alike)

    def similarities(self) -> Iterator[Singles]:
        """Yield the (rows, rows) matrix of similarities, a block of its rows at a time."""
        count = len(self.vectors)
        for rows in slices(count, max(1, _CELLS // count)):
            yield self.vectors[rows] @ self.vectors.T

    def neighbours(self, k: int) -> Matrix:
        """Return a sparse (rows, rows) matrix that averages a quantity over each row's neighbours.

        Those are the k rows nearest to it, itself included, and the rows that have it among their
        own k nearest. A row that is both counts twice.
        """
        from scipy.sparse import csr_array

        nearest = [np.argpartition(part, -k)[:, -k:].ravel() for part in self.similarities()]
        count, places = len(self.vectors), np.concatenate(nearest)
        links = csr_array((np.ones(count * k), places, np.arange(count + 1) * k), (count, count))
        links = links + links.T
        return (links / links.sum(axis=1)[:, None]).tocsr()


def _standardise(numbers: Floats, typical: slice) -> Floats:
    """Return the numbers as clipped z-scores against the `typical` rows. A gap becomes 0."""
    sample = numbers[typical]
    present = np.maximum((~np.isnan(sample)).sum(axis=0), 1)
    mean = np.nansum(sample, axis=0) / present
    centred = np.nan_to_num(numbers - mean, copy=False)
    deviation = np.sqrt((centred[typical] ** 2).sum(axis=0) / present)
    centred /= deviation + 1e-9 * np.abs(mean) + 1e-150
    return np.asarray(np.clip(centred, -_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=centred))


def _scale_sparse(numbers: Matrix, typical: slice) -> Matrix:
    """Return sparse numbers divided by the root mean square of the `typical` rows' stored cells."""
    numbers = numbers.copy()
    np.nan_to_num(numbers.data, copy=False)
    cells = numbers[typical].data
    return numbers / (np.sqrt(cells @ cells / max(1, len(cells))) + 1e-150)


def _token_features(name: np.uint64, column: Coded, typical: slice) -> Floats:
    """Return a (rows, `_HASHED`) bag of tokens for the string column whose name hashes to `name`.

    A category is treated as a short text. Tokens are weighted by their inverse document frequency,
    except that one which no two rows share gets no weight.
    """
    from scipy.sparse import csr_array

    cells = column.values
    found = [(group.start, *token_buckets(cells[group])) for group in in_groups(cells)]
    if not found:
        return np.zeros((len(column.codes), _HASHED))
    owners = np.concatenate([start + owner for start, owner, _ in found])
    every_bucket = np.concatenate([buckets for _, _, buckets in found])
    buckets, tokens = np.unique(every_bucket, return_inverse=True)
    # Which tokens each distinct cell has. The last row stays empty, for a gap's code of -1.
    contains = csr_array((np.ones(len(tokens)), (owners, tokens)), (len(cells) + 1, len(buckets)))
    contains = contains[column.codes]
    frequency = sum_by(contains[typical].indices, contains[typical].data, len(buckets))
    # The typical rows and the rest are counted apart, because one row may be among both.
    shared = np.maximum(frequency, contains.sum(axis=0) - frequency) > 1
    rarity = shared * np.log((1 + len(column.codes[typical])) / (1 + frequency))
    return _hash_columns(contains * (rarity / 3), mix(name, buckets))


def _hash_columns(matrix: Matrix, keys: Keys) -> Floats:
    """Fold a sparse matrix into `_HASHED` dense columns by signed hashing of its column `keys`."""
    from scipy.sparse import csr_array

    keys = mix(keys)
    signs, places = np.where(keys >> np.uint64(63), 1.0, -1.0), (keys % _HASHED).astype(np.int32)
    fold = csr_array((signs, places, np.arange(len(keys) + 1)), (len(keys), _HASHED))
    return np.asarray((matrix @ fold).toarray())
