"""Arrow arrays as NumPy arrays, straight from their buffers: `to_numpy` would import pandas."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ovig.tables.table import GAP, Coded


def values(array: Any, dtype: DTypeLike, null: float) -> NDArray[Any]:
    """A fixed-width array whose items are `dtype`, with `null` for each null."""
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()[:2]
    stop = array.offset + len(array)
    items = np.frombuffer(data, dtype, stop)[array.offset :]
    if not array.null_count:
        return items
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=stop, bitorder="little")
    return np.where(valid[array.offset :], items, null)


def dictionary(array: Any) -> Coded:
    """A dictionary array with 32-bit indices."""
    codes = values(array.indices, np.int32, GAP).astype(np.int64)
    return Coded(codes, array.dictionary.to_pylist())
