"""From probabilities to answers. All of it happens at prediction, so nothing is learned again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.errors import SettingError
from ovig.model.alignment import listing
from ovig.model.labels import Label

ABSTAIN = -1
"""The class number of a row that gets no answer."""


@dataclass(kw_only=True, eq=False, repr=False)
class Decision:
    """How to answer. Labels in the mappings are matched by their text."""

    priors: Any = None
    """None for the shares learned, "balanced", {label: share}, or shares in class order."""
    costs: Any = None
    """{truth: {answer: cost}}, where a mistake left out costs 1, or a [truth, answer] matrix."""
    abstain: float | None = None
    """Give no answer where its probability is below this."""

    def reweigh(self, scores: Floats, labels: Sequence[Label], counts: Floats) -> Floats:
        """Scores with the learned class shares swapped for `priors`, by Bayes' rule."""
        if self.priors is None:
            return scores
        shares = self._shares(labels)
        if not (shares * counts).any():
            raise SettingError("priors give no share to any class that has rows")
        with np.errstate(divide="ignore"):
            return scores + np.log(shares) - np.log(np.where(counts > 0, counts, 1))

    def choose(self, probabilities: Floats, labels: Sequence[Label], counts: Floats) -> Ints:
        """Each row's class of least expected cost, or `ABSTAIN`. A class with no row never wins."""
        if self.costs is None:
            chosen = probabilities.argmax(axis=1)
        else:
            expected = probabilities @ self._cost_matrix(labels)
            chosen = np.where(counts > 0, expected, np.inf).argmin(axis=1)
        if self.abstain is not None:
            if not isinstance(self.abstain, int | float) or not 0 <= self.abstain <= 1:
                raise SettingError(f"abstain must be a probability, not {self.abstain!r}")
            chosen[probabilities[np.arange(len(chosen)), chosen] < self.abstain] = ABSTAIN
        return np.asarray(chosen, np.int64)

    def check(self, labels: Sequence[Label], counts: Floats) -> None:
        """Raise now whatever predicting with these classes would."""
        self.choose(self.reweigh(np.zeros((1, len(labels))), labels, counts), labels, counts)

    def _shares(self, labels: Sequence[Label]) -> Floats:
        priors = self.priors
        if isinstance(priors, str):
            if priors != "balanced":
                raise SettingError(f"priors must be 'balanced' or shares, not {priors!r}")
            return np.ones(len(labels))
        if isinstance(priors, Mapping):
            given = {_place(label, labels, "priors"): share for label, share in priors.items()}
            if lacking := [label for k, label in enumerate(labels) if k not in given]:
                raise SettingError(f"priors need a share for every class; add {listing(lacking)}")
            priors = [given[k] for k in range(len(labels))]
        shares = _numbers(priors, "priors", (len(labels),))
        if (shares < 0).any():
            raise SettingError("priors cannot be negative")
        return shares

    def _cost_matrix(self, labels: Sequence[Label]) -> Floats:
        costs = self.costs
        if isinstance(costs, Mapping):
            costs = (1 - np.eye(len(labels))).tolist()
            for truth, row in self.costs.items():
                if not isinstance(row, Mapping):
                    raise SettingError("costs must map each true class to {answer: cost}")
                for answer, cost in row.items():
                    costs[_place(truth, labels, "costs")][_place(answer, labels, "costs")] = cost
        return _numbers(costs, "costs", (len(labels), len(labels)))


def top_classes(probabilities: Floats, k: int) -> Ints:
    """Each row's k likeliest classes, best first; all of them if there are fewer."""
    if not isinstance(k, int | np.integer) or k < 1:
        raise SettingError(f"k must be a whole number from 1, not {k!r}")
    return np.argsort(-probabilities, axis=1, kind="stable")[:, :k]


def _place(label: Any, labels: Sequence[Label], setting: str) -> int:
    for place, known in enumerate(labels):
        if label == known or str(label) == str(known):
            return place
    raise SettingError(f"{setting} name the class {label!r}; the model has {listing(labels)}")


def _numbers(values: Any, setting: str, shape: tuple[int, ...]) -> Floats:
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise SettingError(f"{setting} must be numbers") from None
    if array.shape != shape or not np.isfinite(array).all():
        raise SettingError(f"{setting} must be finite, with shape {shape} for {shape[0]} classes")
    return array
