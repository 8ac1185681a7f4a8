"""A hash of each labelled row, by which a model knows the row when it comes again.

It is taken from the cleaned cells, with numbers rounded to float32, so a row has the same key from
a file, a frame or a request. Neither the order of the columns nor an empty column changes it.
Saved models depend on every rule here.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import xxhash

from ovig.arrays import Ints
from ovig.hashing import mix
from ovig.kernels import row_screening as kernels
from ovig.kernels.threads import map_threads, slices
from ovig.tables.labels import Label, label_key, label_value
from ovig.tables.table import Rows

_BLOCK_CELLS = 2**21


def row_keys(rows: Rows, labels: Sequence[Label], *, absent_is_zero: bool) -> Ints:
    """Return a key below `2**KEY_BITS` for each row. `labels` names the rows' class numbers.

    A cell adds nothing if it holds what a column that came later would stand for: zero if
    `absent_is_zero`, and otherwise a gap. So earlier rows keep their keys when columns are added.
    """
    table, columns = rows.table, rows.table.columns
    hashes = _label_hashes(tuple(labels))[rows.classes]
    for name_key, column in zip(columns.string_keys, table.strings, strict=True):
        column = column.compact_if_oversized()
        cells = mix(name_key, _text_hashes(column.values)).view(np.int64)
        hashes += np.append(cells, 0)[column.codes]
    numbers, multipliers = table.numbers, columns.number_keys.view(np.int64)
    if isinstance(numbers, np.ndarray):
        bits = np.ascontiguousarray(numbers).view(np.int64)
        blocks = slices(len(bits), max(1, _BLOCK_CELLS // max(1, len(multipliers))))

        def add_hashes(block: slice) -> None:
            kernels.add_number_hashes(bits[block], multipliers, hashes[block])

        list(map_threads(add_hashes, blocks))
    else:
        codes, bits = np.zeros(len(numbers.data), np.int64), numbers.data.copy().view(np.int64)
        kernels.add_number_hashes(bits[:, None], np.ones(1, np.int64), codes)
        running = np.append(0, (codes * multipliers[numbers.indices]).cumsum())
        hashes += np.diff(running[numbers.indptr])
    offset = 0 if absent_is_zero else int((multipliers * -kernels.GAP_CODE).sum())
    kernels.finish_keys(hashes, offset)
    return hashes


def _text_hashes(texts: Iterable[str]) -> Ints:
    """Return a 64-bit hash of each text."""
    encoded = (text.encode("utf-8", "surrogatepass") for text in texts)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64).view(np.int64)


@lru_cache(maxsize=4)
def _label_hashes(labels: tuple[Label, ...]) -> Ints:
    """Return a hash of each label.

    A file's class "1" is Python's class 1, and its "true" is True, so they hash alike.
    """

    def spelled(label: Label) -> str:
        value = label_value(label)
        if value is None or isinstance(value, str):
            return label_key(str(label))
        return str(int(value) if value % 1 == 0 else value)

    return _text_hashes(map(spelled, labels))
