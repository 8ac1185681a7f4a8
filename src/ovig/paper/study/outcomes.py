"""A study's outcomes, arranged by data set and model, and their averages."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ovig.arrays import Floats
from ovig.paper.study import published
from ovig.paper.study.runs import Failure, Outcome, Result, Run
from ovig.paper.study.significance import FEWEST_SHUFFLES, Duel, wilcoxon


class ResultTable:
    """The outcomes of some runs, with a row for each data set and a column for each model.

    A cell holds one model's runs on one set. If any of them failed, the whole cell has failed.
    In the methods, `name` is a data set's name and `measure` is the name of a field of `Result`.
    """

    def __init__(
        self, runs: Sequence[Run], outcomes: Mapping[Run, Outcome], beside_paper: bool = False
    ) -> None:
        self.beside_paper = beside_paper
        """Whether the data sets are the paper's, so that its figures apply to them."""
        self.sets = list(dict.fromkeys(run.dataset.name for run in runs))
        self.models = list(dict.fromkeys(run.model for run in runs))
        self.failures: dict[tuple[str, str], str] = {}
        """For each (set, model) that failed, the reason of its first failure."""
        cells: defaultdict[tuple[str, str], dict[int, Result]] = defaultdict(dict)
        for run in runs:
            outcome = outcomes[run]
            if isinstance(outcome, Failure):
                self.failures.setdefault((run.dataset.name, run.model), outcome.reason)
            else:
                cells[run.dataset.name, run.model][run.seed] = outcome
        self.cells = {cell: results for cell, results in cells.items() if cell not in self.failures}
        """For each other (set, model), its results by seed."""

    def working_models(self, name: str | None = None) -> list[str]:
        """Return the models that have results on that data set or, with no name, on any set."""
        sets = self.sets if name is None else [name]
        return [model for model in self.models if any((s, model) in self.cells for s in sets)]

    def published_models(self, models: Iterable[str]) -> list[str]:
        """Return those of the models for which the paper has figures on these data sets."""
        return [model for model in models if self.beside_paper and model in published.METHODS]

    def complete_sets(self, models: Sequence[str]) -> list[str]:
        """Return the data sets on which all these models have results, and so can be compared."""
        return [s for s in self.sets if models and all((s, m) in self.cells for m in models)]

    def title(self, number: str, words: str) -> str:
        """Return a heading. Beside the paper it starts with `number`, such as "Table 1"."""
        return f"{number}. {words}" if self.beside_paper else words

    def values(self, name: str, model: str, measure: str = "error") -> Floats:
        """Return a measure of each run in a cell, with the runs along the first axis."""
        return np.array([getattr(run, measure) for run in self.cells[name, model].values()])

    def mean(self, name: str, model: str, measure: str = "error") -> float:
        """Return the mean of a measure over a cell's runs, or NaN if the cell has failed."""
        failed = (name, model) not in self.cells
        return np.nan if failed else float(self.values(name, model, measure).mean())

    def mean_over(self, sets: Sequence[str], model: str, measure: str = "error") -> float:
        """Return the mean of a model's means on these data sets, or NaN if it failed on any."""
        return float(np.mean([self.mean(name, model, measure) for name in sets]))

    def summary(self, name: str, model: str) -> tuple[float, float]:
        """Return the error's mean and sample standard deviation, which is NaN for a single run."""
        errors = self.values(name, model)
        return float(errors.mean()), float(errors.std(ddof=1)) if len(errors) > 1 else np.nan

    def is_best(self, name: str, model: str) -> bool:
        """Return whether no other model has a lower mean error on that data set."""
        return all(self.mean(name, model) <= self.mean(name, m) for m in self.working_models(name))

    def warnings(self, name: str) -> list[str]:
        """Return the distinct warnings of the runs on that data set."""
        runs = (run for m in self.working_models(name) for run in self.cells[name, m].values())
        return list(dict.fromkeys(warning for run in runs for warning in run.warnings))

    def set_measure(self, name: str, measure: str) -> float:
        """Return a measure that depends only on the data set, such as "rows"; NaN if all failed.

        It is averaged over the runs of the model that made most, since shuffles that were cut
        short hold different rows.
        """
        models = self.working_models(name)
        most_run = max(models, key=lambda model: len(self.cells[name, model]), default="")
        return self.mean(name, most_run, measure)

    def majority_error(self, sets: Sequence[str]) -> float:
        """Return the mean, over these data sets, of the error of answering the commonest class."""
        return float(np.mean([self.set_measure(name, "majority") for name in sets]))

    def repeats(self, model: str) -> int:
        """Return the most runs that the model has completed on any one data set."""
        return max((len(self.cells.get((name, model), ())) for name in self.sets), default=0)

    def duel(self, name: str, control: str, rival: str) -> Duel | None:
        """Return Wilcoxon's test on the shuffles that both models ran, or None if too few."""
        ours, theirs = (self.cells.get((name, model), {}) for model in (control, rival))
        seeds = sorted(ours.keys() & theirs.keys())
        if control == rival or len(seeds) < FEWEST_SHUFFLES:
            return None
        return wilcoxon([ours[s].error for s in seeds], [theirs[s].error for s in seeds])
