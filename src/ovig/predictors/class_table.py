"""A look-up table from categories, tokens or whole cells to a value for each class."""

from functools import cached_property

import numpy as np

from ovig.arrays import Floats, Ints, Matrix, Shorts
from ovig.predictors.stored import CLASS, Storable, stored
from ovig.sums.base import Layout


class ClassTable(Storable):
    """A sparse (rows, classes) table, which takes memory only for the entries that it is given.

    Row i has the `values` from `starts[i]` up to `starts[i + 1]`, for the `classes` at the same
    places, and 0 for every other class.
    """

    classes: Shorts = stored("entry", dtype=np.uint16, below=CLASS)
    values: Floats = stored("entry")
    starts: Ints = stored(lambda lengths: lengths["row"] + 1, dtype=np.int64, splits="entry")

    def __init__(self, rows: Ints, classes: Shorts, values: Floats, layout: Layout) -> None:
        """Take each entry's row, class and value. The rows must be in rising order."""
        self.starts = np.searchsorted(rows, np.arange(rows.max(initial=-1) + 2))
        self.classes, self.values, self.layout = classes, values, layout

    @cached_property
    def matrix(self) -> Matrix:
        """The table as a SciPy CSR array."""
        from scipy.sparse import csr_array

        shape = len(self.starts) - 1, self.layout.classes
        return csr_array((self.values, self.classes, self.starts), shape)
