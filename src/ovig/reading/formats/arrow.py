"""Arrow arrays as NumPy arrays, straight from their buffers: `to_numpy` would import pandas."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from ovig.arrays import Floats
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


def float_array(numbers: Floats) -> Any:
    """The other way: an Arrow array with a null for each NaN."""
    validity = np.packbits(~np.isnan(numbers), bitorder="little")
    buffers = [pa.py_buffer(validity), pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.float64(), len(numbers), buffers)
