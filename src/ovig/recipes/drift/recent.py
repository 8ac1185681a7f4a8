"""The adaptive model's experts that forget. Their half-lives count rows, whatever the weights."""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.recent_counts import score_and_learn_counts
from ovig.kernels.recent_means import BY_COLUMN, DUE, score_and_learn_means
from ovig.sums.base import Layout, Memory
from ovig.sums.categories import category_keys
from ovig.sums.fields import CLASS, NUMBER, STRING, Indices, Lengths, dense
from ovig.sums.numbers import BUCKETS, dense_blocks, is_hashed
from ovig.tables.table import Rows

HALF_LIVES = np.array([1.0, 8.0, 64.0, 512.0])
"""The half-lives at which `RecentCounts` keeps its counts."""

TRACKS = np.array(
    [(1, 0, 0), (8, 0, 0), (64, 0, 1), (512, 0, 1), (512, 1, 0), (512, 1 / 4, 0), (512, 1 / 32, 0)]
)
"""The sets of class means that `RecentMeans` keeps, which are called tracks.

Each has a half-life, a gain, and a flag for whether it also scores column by column. The gain is
the share of a row's distance from its class mean by which all the classes move, as they would with
a drifting sensor.

"""

MOST_CORRELATED = 256
"""Past this many number columns, the recent means leave correlations to the lasting expert."""

SLOTS = 256
"""How many categories of one column are remembered. They are those seen most recently."""

# Categories are hashed to this many keys.
_KEYS = 2**40
_TRACKS, _LIVES = len(TRACKS), len(HALF_LIVES)
# Two axes: the table's columns with one extra in front, and the rows of a scatter matrix of those,
# of which there is only one (the diagonal) past `MOST_CORRELATED` columns.
_PADDED, _CORRELATED = "padded column", "correlated column"


class RecentMeans(Memory):
    """Experts on the number columns, from each class's recent means and their covariance.

    The arrays have one extra column in front, which has held a zero in every row. A column that is
    new in a sparse table starts as a copy of it. The kernel in `ovig.kernels.recent_means` takes
    the arrays in the order in which they are declared.
    """

    experts = _TRACKS + int(TRACKS[:, BY_COLUMN].sum())

    clock: Floats = dense(2)
    last_seen: Floats = dense(CLASS)
    overall: Floats = dense(4, _PADDED)
    levels: Floats = dense(_TRACKS, _PADDED)
    present: Floats = dense(_TRACKS, CLASS, _PADDED)
    means: Floats = dense(_TRACKS, CLASS, _PADDED)
    squares: Floats = dense(_TRACKS, CLASS, _PADDED)
    misses: Floats = dense(_TRACKS, _PADDED)
    scatters: Floats = dense(_TRACKS, _CORRELATED, _PADDED)
    deviations: Floats = dense(_TRACKS, _PADDED)
    factors: Floats = dense(_TRACKS, _CORRELATED, _PADDED)
    whitened: Floats = dense(_TRACKS, CLASS, _PADDED)

    def lengths(self, layout: Layout) -> Lengths:
        columns = len(layout.columns.numbers)
        width = 1 + min(columns, BUCKETS)
        correlated = 1 if columns > MOST_CORRELATED else width
        return {CLASS: layout.classes, _PADDED: width, _CORRELATED: correlated}

    def reindex(self, layout: Layout, indices: Indices) -> None:
        old, new, indices = self.layout.columns, layout.columns, dict(indices)
        if NUMBER in indices and not is_hashed(old):
            numbers = indices[NUMBER]
            padded = np.append(0, np.where(numbers >= 0, numbers + 1, 0 if new.sparse else -1))
            indices[_PADDED] = np.zeros(1 + BUCKETS, np.int64) if is_hashed(new) else padded
            if len(numbers) <= MOST_CORRELATED:
                indices[_CORRELATED] = indices[_PADDED]
            elif len(old.numbers) <= MOST_CORRELATED:
                # The table has become too wide, so keep only the diagonals, and factor afresh.
                self.scatters = np.einsum("hii->hi", self.scatters)[:, None]
                self.factors = np.zeros(self.scatters.shape)
                self.whitened[:] = self.clock[DUE] = 0
        super().reindex(layout, indices)

    def score_and_learn(self, rows: Rows) -> Floats:
        """Return log scores, (rows, experts, classes), each from before its row is learned.

        If `rows.classes` is empty, the rows are only scored.
        """
        table, classes, weights = rows[:3]
        evidence = np.empty((len(table), self.experts, self.layout.classes))
        for part, block in dense_blocks(table.numbers, self.layout.columns):
            padded = np.zeros((len(block), 1 + block.shape[1]))
            padded[:, 1:] = block
            given = (padded, classes[part], weights[part], evidence[part])
            score_and_learn_means(*given, TRACKS, *[getattr(self, name) for name in self.fields])
        return evidence


class RecentCounts(Memory):
    """Experts on the recent class shares, on the previous label, and on the string columns.

    There is one of each kind for each half-life. The previous label is treated as an extra string
    column in front. The kernel in `ovig.kernels.recent_counts` takes the arrays in the order in
    which they are declared.
    """

    experts = 3 * _LIVES

    clock: Ints = dense(2, dtype=np.int64)
    first_seen: Ints = dense(CLASS, dtype=np.int64)
    totals: Floats = dense(_LIVES, CLASS)
    keys: Ints = dense(_PADDED, SLOTS, dtype=np.int64)
    last_seen: Ints = dense(_PADDED, SLOTS, dtype=np.int64)
    counts: Floats = dense(_PADDED, SLOTS, _LIVES, CLASS)

    def lengths(self, layout: Layout) -> Lengths:
        return {CLASS: layout.classes, _PADDED: 1 + len(layout.columns.strings)}

    def reindex(self, layout: Layout, indices: Indices) -> None:
        if (strings := indices.get(STRING)) is not None:
            indices = {**indices, _PADDED: np.append(0, np.where(strings >= 0, strings + 1, -1))}
        super().reindex(layout, indices)

    def score_and_learn(self, rows: Rows) -> Floats:
        """Return log scores, (rows, experts, classes), each from before its row is learned.

        If `rows.classes` is empty, the rows are only scored.
        """
        evidence = np.zeros((len(rows.table), self.experts, self.layout.classes))
        given = category_keys(rows.table, _KEYS), rows.classes, rows.weights, evidence
        score_and_learn_counts(*given, HALF_LIVES, *[getattr(self, name) for name in self.fields])
        return evidence
