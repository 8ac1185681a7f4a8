"""The names of the categories that histograms count by hash, which an ONNX graph must look up.

A name is kept for just as long as its hash has a bin, in a column of few enough categories. So the
names do not depend on the order of the rows, and each goes with its last row.
"""

import json
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Floats
from ovig.sums.grid import keys_of_categories

MOST_NAMES = 1000
"""A column of more categories keeps no names. They would often be people's names or numbers."""

LONGEST_NAME = 200
"""A cell of more characters is free text, and is not kept."""


class CategoryNames:
    """An immutable set of names, each with its key."""

    def __init__(self, keys: dict[str, float] | None = None) -> None:
        self._keys = keys or {}

    def plus(self, names: Iterable[str]) -> "CategoryNames":
        """Return the set with these names too."""
        new = [name for name in names if name not in self._keys and len(name) <= LONGEST_NAME]
        if not new:
            return self
        return CategoryNames(self._keys | dict(zip(new, keys_of_categories(new), strict=True)))

    def among(self, keys: Floats) -> "CategoryNames":
        """Return only the names that have one of these keys."""
        wanted = {*keys.tolist()}
        return CategoryNames({name: key for name, key in self._keys.items() if key in wanted})

    def listed(self) -> list[str]:
        """Return the names in alphabetical order, which says nothing of the order of the rows."""
        return sorted(self._keys)

    def as_bytes(self) -> NDArray[np.uint8]:
        """Return the names as a JSON list, in the only kind of array that a model file takes."""
        return np.frombuffer(json.dumps(self.listed()).encode(), np.uint8)

    @classmethod
    def from_bytes(cls, array: NDArray[np.uint8]) -> "CategoryNames":
        """Return the names that `as_bytes` gave."""
        return cls().plus(json.loads(array.tobytes()))
