"""How good the answers were, once their labels have come. Memory does not grow with the rows."""

import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, TypeAlias

from ovig.serving.records import Answer, Json, RecentAnswers
from ovig.tables.labels import Label

Grade: TypeAlias = tuple[Label, Label | None, Label | None, float | None]
"""A row's label, its prediction, the previous label, and the log probability that its label had."""
Tally: TypeAlias = list[float]
"""Six sums over grades: rows, mistakes, the baseline's mistakes, rows with probabilities, their
log loss, and rows without a baseline, which the model answered before any label was known."""

_LEAST_LOG = math.log(1e-15)
_FIRST_STRETCH, _MOST_STRETCHES = 10, 128


def grade(answer: Answer, label: Label) -> Grade:
    """Return the grade of an answer to a row that has turned out to have this label."""
    return label, answer.prediction, answer.previous, answer.log_probability(label)


def _tally(grades: Sequence[Grade]) -> Tally:
    """Add up some grades, as `Tally` describes."""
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


def _rates(tally: Tally) -> Json:
    """Return the rows, error, baseline's error and log loss. A rate of no rows is None."""
    rows, mistakes, baseline, scored, loss, unknown = tally
    return {
        "rows": rows,
        "error": mistakes / rows if rows else None,
        "previous_label_error": baseline / (rows - unknown) if rows > unknown else None,
        "log_loss": loss / scored if scored else None,
    }


def _total(*tallies: Tally) -> Tally:
    """Return the sum of any number of tallies, even none."""
    return [sum(column) for column in zip(_tally(()), *tallies, strict=True)]


class Measures:
    """The last `window` grades, and a history of all grades as tallies of equal stretches of rows.

    When the history is full, neighbouring stretches are joined, so their length doubles.
    """

    def __init__(self, window: int) -> None:
        self._recent: deque[Grade] = deque(maxlen=window)
        self._stretches: list[tuple[float, Tally]] = []
        """The time of each stretch's last label, and its tally."""
        self._stretch_rows = _FIRST_STRETCH
        self._forgotten = 0

    def forget(self) -> None:
        """Drop every grade, and keep only their number. Any of them may tell of an erased row."""
        self._forgotten = self._rows()
        self._recent.clear()
        self._stretches, self._stretch_rows = [], _FIRST_STRETCH

    def _rows(self) -> int:
        return self._forgotten + sum(int(tally[0]) for _, tally in self._stretches)

    def labels(self) -> set[Label]:
        """Return the labels and predictions that the recent grades name."""
        return {label for grade in self._recent for label in grade[:3] if label is not None}

    def add(self, grades: Sequence[Grade], when: float | None = None) -> None:
        """Add grades whose labels came at the Unix time `when`, which is now by default."""
        self._recent.extend(grades)
        stretches, start, when = self._stretches, 0, when or time.time()
        while start < len(grades):
            if not stretches or stretches[-1][1][0] == self._stretch_rows:
                if len(stretches) == _MOST_STRETCHES:
                    pairs = zip(stretches[::2], stretches[1::2], strict=True)
                    stretches[:] = [(end, _total(a, b)) for (_, a), (end, b) in pairs]
                    self._stretch_rows *= 2
                stretches.append((when, _tally(())))
            so_far = stretches[-1][1]
            stop = start + self._stretch_rows - int(so_far[0])
            added = _tally(grades[start:stop])
            stretches[-1] = when, [a + b for a, b in zip(so_far, added, strict=True)]
            start = stop

    def recent(self) -> Json:
        """Return the number of rows in the window, their error, its baseline and their log loss."""
        return _rates(_tally([*self._recent]))

    def summary(self) -> Json:
        """Return the measures as JSON values, under four keys.

        "total" has the number of rows, the error, the baseline's error and the log loss. "recent"
        has the same for the window, and "history" for each stretch of rows. "confusion" has a
        [label, prediction, rows] triple for each pair that occurs in the window.
        """
        stretches = [*self._stretches]
        confusion = Counter((label, answer) for label, answer, _, _ in [*self._recent])
        return {
            "total": _rates(_total(*(tally for _, tally in stretches))) | {"rows": self._rows()},
            "recent": self.recent(),
            "history": [{"time": end, **_rates(tally)} for end, tally in stretches],
            "confusion": [[*pair, rows] for pair, rows in confusion.most_common()],
        }

    def to_json(self) -> list[Any]:
        """Return a copy of the state, as the store keeps it."""
        return [[*self._recent], [*self._stretches], self._stretch_rows, self._forgotten]

    def restore(self, fields: Sequence[Any]) -> None:
        """Take up the state that `to_json` gave. No grade may have been added yet."""
        recent, self._stretches, self._stretch_rows, self._forgotten = fields
        self._recent.extend(recent)


class Scoreboard:
    """Everything in memory that comes from past answers and labels, which an erasure clears."""

    def __init__(self, window: int) -> None:
        self.measures = {name: Measures(window) for name in ("served", "tested")}
        """Those of the answers that clients got, and those of rows that came to a server with
        their labels, and were only predicted in order to be graded."""
        self.previous: Label | None = None
        """The latest label, which is the baseline's next answer."""
        self.recent_answers = RecentAnswers()

    def forget(self) -> None:
        """Forget past answers, and the measures made from them, after an erasure.

        Each answer came from a model that held the erased rows, or was given to one of them.
        """
        self.previous, self.recent_answers = None, RecentAnswers()
        for measures in self.measures.values():
            measures.forget()

    def labels(self) -> set[Label]:
        """Return the latest label, and every label and prediction that the recent grades name."""
        latest = set() if self.previous is None else {self.previous}
        return latest.union(*(measures.labels() for measures in self.measures.values()))

    def to_json(self) -> list[Any]:
        """Return a copy of the latest label and the measures, as the store keeps them."""
        return [self.previous, {name: kind.to_json() for name, kind in self.measures.items()}]

    def restore(self, saved: Sequence[Any]) -> None:
        """Take up what `to_json` gave."""
        self.previous, measures = saved
        for name, fields in measures.items():
            self.measures[name].restore(fields)
