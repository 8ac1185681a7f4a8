"""What a model's sums say about each column, as plain data that does not depend on the sum.

`Memory.describe` returns a `Description`. Its arrays may be the sums' own, so never change them.
"""

from typing import NamedTuple, TypedDict

import numpy as np

from ovig.arrays import Floats
from ovig.sums.counts import Counts


class ColumnMoments(NamedTuple):
    """The moments of each number column over all classes together, each of shape (columns,)."""

    present: Floats
    """The total weight of the rows that have a value in the column."""
    mean: Floats
    variance: Floats
    skewness: Floats
    """NaN if the sums keep no third powers, or if the column is constant."""
    kurtosis: Floats
    """It is 3 for a normal distribution, and NaN in the same cases as `skewness`."""

    def behind_sum(self) -> Floats:
        """Return Kish's effective weight of the rows that make up each column's sum.

        It is never more than the weight of the values that are not zero.
        """
        squares = self.mean**2
        effective: Floats = self.present * squares / np.maximum(squares + self.variance, 1e-300)
        return effective

    def rarer_of_flag(self) -> Floats:
        """Return the weight of the zeros or of the ones, whichever is less, in columns of those."""
        rarer: Floats = self.present * np.minimum(self.mean, 1 - self.mean)
        return rarer


class NumberColumns(NamedTuple):
    """The moments of the number columns, both over all rows and within each class."""

    overall: ColumnMoments
    class_present: Floats
    """The weight of each class's rows that have a value, of shape (classes, columns)."""
    class_means: Floats
    """The mean of those values, of shape (classes, columns)."""
    class_scatter: Floats | None = None
    """The centred sums of products, of shape (classes, columns, columns), if they are kept."""


class Description(TypedDict, total=False):
    """What some sums know about their rows and columns. A key is absent if they do not know it."""

    rows: float
    """The number of rows, whatever their weights."""
    class_weights: Floats
    """The weight of each class among the rows that the moments hold."""
    numbers: NumberColumns | None
    """None if the moments are of hashed or projected columns rather than the table's own."""
    categories: dict[str, Counts]
    """For each string column, the weight of each class in each hashed category."""
    texts: dict[str, Counts]
    """For each column of free text, the weight of each class in each hashed token."""
    prose: set[str]
    """The string columns in which most cells are prose."""
    category_names: dict[str, list[str]]
    """For each string column, those of its categories that are known by name."""
    means: Floats
    """The mean of each number column, where that is all that is known of the numbers."""
