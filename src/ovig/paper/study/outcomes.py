"""Outcomes arranged by set and model, and their averages."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ovig.arrays import Floats
from ovig.paper.study import published
from ovig.paper.study.runs import Failure, Outcome, Result, Run
from ovig.paper.study.significance import FEWEST_SHUFFLES, Duel, wilcoxon


class Grid:
    """A cell holds one model's runs on one set. If any of them failed, the cell has failed."""

    def __init__(self, outcomes: Mapping[Run, Outcome], paper: bool = False) -> None:
        self.paper = paper
        """Whether the sets are the paper's own."""
        self.sets = list(dict.fromkeys(run.dataset.name for run in outcomes))
        self.models = list(dict.fromkeys(run.model for run in outcomes))
        self.failures: dict[tuple[str, str], str] = {}
        cells: defaultdict[tuple[str, str], dict[int, Result]] = defaultdict(dict)
        for run, outcome in outcomes.items():
            if isinstance(outcome, Failure):
                self.failures.setdefault((run.dataset.name, run.model), outcome.reason)
            else:
                cells[run.dataset.name, run.model][run.seed] = outcome
        self.cells = {cell: runs for cell, runs in cells.items() if cell not in self.failures}

    def working(self, name: str | None = None) -> list[str]:
        """The models that have a result on that set, or on any."""
        sets = self.sets if name is None else [name]
        return [m for m in self.models if any((each, m) in self.cells for each in sets)]

    def printed(self, models: Sequence[str]) -> list[str]:
        """Those of the models that the paper has figures for, on these sets."""
        return [model for model in models if self.paper and model in published.METHODS]

    def title(self, number: str, words: str) -> str:
        """A heading, under the paper's number for it if that applies."""
        return f"{number}. {words}" if self.paper else words

    def complete(self, models: Sequence[str], among: Sequence[str] | None = None) -> list[str]:
        """The sets on which all of these models have a result. Only they can be averaged."""
        return [
            s for s in among or self.sets if models and all((s, m) in self.cells for m in models)
        ]

    def values(self, name: str, model: str, measure: str = "error") -> Floats:
        """A field of `Result`, for each run of a cell."""
        return np.array([getattr(run, measure) for run in self.cells[name, model].values()])

    def mean(self, name: str, model: str, measure: str = "error") -> float:
        return float(self.values(name, model, measure).mean())

    def summary(self, name: str, model: str) -> tuple[float, float]:
        """The error's mean and sample standard deviation, which is NaN for a single run."""
        errors = self.values(name, model)
        return float(errors.mean()), float(errors.std(ddof=1)) if len(errors) > 1 else np.nan

    def is_best(self, name: str, model: str) -> bool:
        return all(self.mean(name, model) <= self.mean(name, m) for m in self.working(name))

    def warnings(self, name: str) -> list[str]:
        runs = (run for model in self.working(name) for run in self.cells[name, model].values())
        return list(dict.fromkeys(warning for run in runs for warning in run.warnings))

    def about(self, name: str, measure: str) -> float:
        """A fact of the set, such as its rows, from the model that ran most; NaN if none ran."""
        most = max(self.working(name), key=lambda m: len(self.cells[name, m]), default=None)
        return np.nan if most is None else self.mean(name, most, measure)

    def repeats(self, model: str) -> int:
        return max((len(self.cells.get((name, model), ())) for name in self.sets), default=0)

    def duel(self, name: str, control: str, rival: str) -> Duel | None:
        """Wilcoxon's test on the shuffles that both ran, if there are enough to decide anything."""
        ours, theirs = (self.cells.get((name, model), {}) for model in (control, rival))
        seeds = sorted(ours.keys() & theirs.keys())
        if control == rival or len(seeds) < FEWEST_SHUFFLES:
            return None
        return wilcoxon([ours[s].error for s in seeds], [theirs[s].error for s in seeds])
