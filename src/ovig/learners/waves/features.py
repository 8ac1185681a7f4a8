"""The cosine and sine of random phases. Every draw comes from a hash of a column's name."""

import numpy as np

from ovig.arrays import Floats
from ovig.hashing import mix, normal, uniform
from ovig.tables.columns import Columns
from ovig.tables.table import GAP, Table

WAVES = 252
MOST_COLUMNS = 2048
_SCALES = 4.0 ** np.arange(-5, 9)


class WaveMap:
    """A gap, a zero and a column that is not there all add nothing to a phase."""

    def __init__(self, columns: Columns) -> None:
        self._waves = waves = np.arange(WAVES)
        density = 2.0 ** -np.floor(5 * uniform(mix(1, waves)))
        frequency = 11 ** uniform(mix(2, waves)) / np.sqrt(1 + 16 * density)
        self._wide = len(columns.numbers) > MOST_COLUMNS
        keys = mix(columns.number_keys[: 0 if self._wide else None, None], waves)
        self._slopes = normal(keys) * frequency * (uniform(mix(keys, 3)) < density)
        self._string_keys = mix(columns.string_keys[:, None], waves)
        self._shifts = frequency * (uniform(mix(self._string_keys, 3)) < density)

    def features(self, table: Table) -> Floats:
        """(rows, 2·WAVES)"""
        phases = np.zeros((len(table), WAVES))
        if not self._wide:
            numbers = np.nan_to_num(table.dense())
            for rung, scale in enumerate(_SCALES):
                some = slice(rung, None, len(_SCALES))
                phases[:, some] = np.arcsinh(numbers / scale) @ self._slopes[:, some]
        for column, keys, sizes in zip(table.strings, self._string_keys, self._shifts, strict=True):
            values, places = np.unique(column.keys(), return_inverse=True)
            shifts = (2 * uniform(mix(values[:, None], keys)) - 1) * sizes
            phases += shifts[places] * (column.codes != GAP)[:, None]
        return np.hstack([np.cos(phases), np.sin(phases)])
