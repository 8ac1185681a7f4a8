"""How good the answers were, once their labels have come. Memory does not grow with the rows."""

import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, TypeAlias

from ovig.tables.labels import Label

Grade: TypeAlias = tuple[Label, Label | None, Label | None, float | None]
"""A row's label, its answer, the previous label, and the log probability that its label had."""

_LEAST_LOG = math.log(1e-15)
_FIRST_STRETCH, _MOST_STRETCHES = 10, 128


def _tally(grades: Sequence[Grade]) -> list[float]:
    """Rows, mistakes, the baseline's mistakes, rows with probabilities, their loss, and rows for
    which the baseline is unknown, since the model answered them before any label was known.
    """
    mistakes = baseline = scored = unknown = 0
    loss = 0.0
    for label, answer, previous, log in grades:
        mistakes += answer != label
        if previous is None and answer is not None:
            unknown += 1
        else:
            baseline += previous != label
        if log is not None:
            scored += 1
            loss -= log if log > _LEAST_LOG else _LEAST_LOG
    return [len(grades), mistakes, baseline, scored, loss, unknown]


def _rates(tally: Sequence[float]) -> dict[str, Any]:
    rows, mistakes, baseline, scored, loss, unknown = tally
    return {
        "rows": rows,
        "error": mistakes / rows if rows else None,
        "previous_label_error": baseline / (rows - unknown) if rows > unknown else None,
        "log_loss": loss / scored if scored else None,
    }


def _total(*tallies: Sequence[float]) -> list[float]:
    return [sum(column) for column in zip(_tally(()), *tallies, strict=True)]


class Measures:
    """The last `window` grades, and all of them in stretches that double as the rows do."""

    def __init__(self, window: int) -> None:
        self._recent: deque[Grade] = deque(maxlen=window)
        self._stretches: list[tuple[float, list[float]]] = []
        """The time of each one's last label, and its tally."""
        self._size = _FIRST_STRETCH
        self._forgotten = 0

    def forget(self) -> None:
        """Drop every grade, and keep only their number. Any of them may tell of an erased row."""
        self._forgotten = self._rows()
        self._recent.clear()
        self._stretches, self._size = [], _FIRST_STRETCH

    def _rows(self) -> int:
        return self._forgotten + sum(int(tally[0]) for _, tally in self._stretches)

    def labels(self) -> set[Label | None]:
        """Return the labels and answers that the grades name."""
        return {label for grade in self._recent for label in grade[:3]}

    def add(self, grades: Sequence[Grade], when: float | None = None) -> None:
        self._recent.extend(grades)
        stretches, start, when = self._stretches, 0, when or time.time()
        while start < len(grades):
            if not stretches or stretches[-1][1][0] == self._size:
                if len(stretches) == _MOST_STRETCHES:
                    pairs = zip(stretches[::2], stretches[1::2], strict=True)
                    stretches[:] = [(end, _total(a, b)) for (_, a), (end, b) in pairs]
                    self._size *= 2
                stretches.append((when, _tally(())))
            so_far = stretches[-1][1]
            part = grades[start : (start := start + self._size - int(so_far[0]))]
            stretches[-1] = when, [a + b for a, b in zip(so_far, _tally(part), strict=True)]

    def recent(self) -> dict[str, Any]:
        """The rates over the window."""
        return _rates(_tally([*self._recent]))

    def summary(self) -> dict[str, Any]:
        """As JSON values. The confusion counts are those of the window."""
        stretches = [*self._stretches]
        confusion = Counter((label, answer) for label, answer, _, _ in [*self._recent])
        return {
            "total": _rates(_total(*(tally for _, tally in stretches))) | {"rows": self._rows()},
            "recent": self.recent(),
            "history": [{"time": end, **_rates(tally)} for end, tally in stretches],
            "confusion": [[*pair, rows] for pair, rows in confusion.most_common()],
        }

    def to_json(self) -> list[Any]:
        return [[*self._recent], [*self._stretches], self._size, self._forgotten]

    def restore(self, fields: Sequence[Any]) -> None:
        recent, self._stretches, self._size, self._forgotten = fields
        self._recent.extend(recent)
