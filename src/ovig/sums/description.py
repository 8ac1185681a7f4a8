"""What a model's sums say about each column, as plain data that does not depend on the sum.

`Memory.describe` returns a `Description`. Its arrays may be the sums' own, so never change them.
"""

from typing import NamedTuple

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

    @classmethod
    def of_classes(
        cls, weights: Floats, means: Floats, squares: Floats, powers: Floats | None
    ) -> "ColumnMoments":
        """Combine the moments of the classes.

        `weights`, `means` and the centred sums of `squares` have shape (classes, columns).
        `powers` has the centred sums of third and fourth powers, of shape (classes, 2, columns).
        """
        present = weights.sum(axis=0)
        # Measuring from one class's mean gives a constant column a variance of exactly zero.
        origin = means[weights.argmax(axis=0), np.arange(len(present))]
        cubes, fourths = (np.nan, np.nan) if powers is None else powers.swapaxes(0, 1)
        with np.errstate(all="ignore"):
            shift = np.nan_to_num((weights * (means - origin)).sum(axis=0) / present)
            step = (means - origin - shift) * (weights > 0)
            variance = np.nan_to_num((squares + weights * step**2).sum(axis=0) / present)
            third = cubes + step * (3 * squares + weights * step**2)
            fourth = fourths + step * (4 * cubes + step * (6 * squares + weights * step**2))
            skewness = third.sum(axis=0) / present / variance**1.5
            kurtosis = fourth.sum(axis=0) / present / variance / variance
        return cls(present, origin + shift, variance, skewness, kurtosis)


class NumberColumns(NamedTuple):
    """The moments of the number columns, both over all rows and within each class."""

    overall: ColumnMoments
    class_present: Floats
    """The weight of each class's rows that have a value, of shape (classes, columns)."""
    class_means: Floats
    """The mean of those values, of shape (classes, columns)."""
    class_scatter: Floats | None = None
    """The centred sums of products, of shape (classes, columns, columns), if they are kept."""


class TextColumn(NamedTuple):
    """The counts of one string column, over those of its cells that have words."""

    tokens: Counts
    """The weight of each class in each hashed token."""
    cells: Counts
    """The weight of each class in each hashed whole cell."""
    declared: bool
    """Whether the user declared the column to be text."""


class Description(NamedTuple):
    """What some sums know about their rows and columns. A field is None if they do not know it."""

    rows: float | None = None
    """The number of rows, whatever their weights."""
    class_weights: Floats | None = None
    """The weight of each class among the rows that the moments hold."""
    numbers: NumberColumns | None = None
    """None too if the moments are of hashed or projected columns rather than the table's own."""
    categories: dict[str, Counts] | None = None
    """For each string column, the weight of each class in each hashed category."""
    texts: dict[str, TextColumn] | None = None
    """For each string column, its tokens, whether or not it turns out to be free text."""

    def filled_from(self, other: "Description") -> "Description":
        """Return this description, with the value from `other` in each field that is None."""
        known = {name: value for name, value in self._asdict().items() if value is not None}
        return other._replace(**known)
