"""Finding columns that tell the class only together, as the parity of three bits does.

A tree takes one split at a time, and no single split on such columns gains anything. So it finds
them only by luck, while a histogram that has them all shows them at once.
"""

from typing import NamedTuple

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.histogram_scores import class_agreement
from ovig.sums.marginals import Marginals

# A column leaves a set if the rest keep this share of what the set tells.
_KEPT_SHARE = 0.9
# A column is hidden if it adds this many times as much to the set as it tells alone, and if what it
# adds is this many standard deviations above chance.
_HIDDEN, _SURE = 4, 8
# A tree can try all the combinations of only so many columns.
_MOST_COLUMNS = 6


class Judge(NamedTuple):
    """Measures how much histograms tell of the class."""

    classes: Ints
    """The classes that have counts, in the order in which their terms are summed."""
    scales: Floats
    """For each of them, the number of rows that a count of 1 stands for."""
    chance: float
    """The chance that two rows have the same class."""

    def agreement(self, counts: Ints, offsets: Ints) -> Floats:
        """Return `class_agreement` for the histograms at these `offsets` in (classes, cells)."""
        readable = np.broadcast_to(counts, counts.shape)
        return class_agreement(readable, offsets, self.classes, self.scales, self.chance)

    def deviation(self, shared: Floats) -> Floats:
        """Return the standard deviation of an agreement by chance, given its shared cells."""
        variance = 2 * max(1 - self.chance, 1e-6) ** 2 / max(len(self.classes) - 1, 1)
        return np.sqrt(variance * (shared + 1))


def hidden_interaction(marginals: Marginals, h: int, judge: Judge) -> list[int]:
    """Return the few columns that give histogram h its worth, if some tell little alone, or []."""
    columns = [j for j in marginals.axes[h].tolist() if j >= 0]
    cells = marginals.counts[:, slice(*marginals.offsets[h : h + 2])]
    counts = cells.reshape(len(cells), *marginals.grid.sizes[columns])

    def told(counts: Ints) -> tuple[float, float]:
        """Return a histogram's agreement, and the standard deviation that chance would give it."""
        flat = np.ascontiguousarray(counts.reshape(len(counts), -1))
        right, shared, _ = judge.agreement(flat, np.array([0, flat.shape[1]]))
        return float(right[0]), float(judge.deviation(shared)[0])

    most = told(counts)[0]
    while len(columns) > 1:
        rests = [counts.sum(axis=axis) for axis in range(1, counts.ndim)]
        without = np.array([told(rest)[0] for rest in rests])
        if without.max() < _KEPT_SHARE * most:
            break
        idlest = int(without.argmax())
        counts, most = rests[idlest], max(most, without[idlest])
        del columns[idlest]
    if not 2 <= len(columns) <= _MOST_COLUMNS:
        return []
    (whole, deviation), axes = told(counts), {*range(1, counts.ndim)}
    alone = np.array([told(counts.sum(axis=(*axes - {axis},)))[0] for axis in sorted(axes)])
    is_hidden = whole - without > np.maximum(_HIDDEN * alone, _SURE * deviation)
    return columns if is_hidden.any() else []
