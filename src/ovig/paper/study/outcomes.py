"""A study's outcomes, arranged by data set and model, and their averages."""

from collections.abc import Mapping, Sequence

import numpy as np

from ovig.arrays import Floats
from ovig.paper.study import published
from ovig.paper.study.published import Figures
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
        self.cells: dict[tuple[str, str], dict[int, Result]] = {}
        """For each other (set, model), its results by seed."""
        for run in runs:
            outcome, cell = outcomes[run], (run.dataset.name, run.model)
            if isinstance(outcome, Failure):
                self.failures.setdefault(cell, outcome.reason)
                self.cells.pop(cell, None)
            elif cell not in self.failures:
                self.cells.setdefault(cell, {})[run.seed] = outcome

    def working_models(self, name: str | None = None) -> list[str]:
        """Return the models that have results on that data set or, with no name, on any set."""
        sets = self.sets if name is None else [name]
        return [model for model in self.models if any((s, model) in self.cells for s in sets)]

    def in_paper(self, model: str) -> bool:
        """Return whether the paper has figures for the model on these data sets."""
        return self.beside_paper and model in published.METHODS

    def complete_sets(self, models: Sequence[str]) -> list[str]:
        """Return the data sets on which all these models have results, and so can be compared."""
        return [s for s in self.sets if models and all((s, m) in self.cells for m in models)]

    def title(self, number: str, words: str) -> str:
        """Return a heading. Beside the paper it starts with `number`, such as "Table 1"."""
        return f"{number}. {words}" if self.beside_paper else words

    def values(self, name: str, model: str, measure: str = "error") -> Floats:
        """Return a measure of each run in a cell, with the runs along the first axis."""
        return np.array([getattr(run, measure) for run in self.cells[name, model].values()])

    def ours(self, model: str, *sets: str) -> Figures:
        """Return a model's figures, averaged over these data sets, or NaNs if it failed on any.

        The deviation is that of a sample, and so is NaN for a single run.
        """
        by_set = []
        for name in sets:
            if (name, model) not in self.cells:
                return Figures()
            errors, seconds = self.values(name, model), self.values(name, model, "seconds")
            deviation = errors.std(ddof=1) if len(errors) > 1 else np.nan
            by_set.append(Figures(errors.mean(), deviation, seconds.mean()))
        return _average(by_set)

    def papers(self, model: str, *sets: str) -> Figures:
        """Return the paper's figures for a model, averaged over these data sets, or else NaNs."""
        if not self.in_paper(model):
            return Figures()
        return _average([published.FIGURES[name, model] for name in sets])

    def warnings(self, name: str) -> list[str]:
        """Return the distinct warnings of the runs on that data set."""
        runs = (run for m in self.working_models(name) for run in self.cells[name, m].values())
        return list(dict.fromkeys(warning for run in runs for warning in run.warnings))

    def set_measure(self, name: str, measure: str) -> float:
        """Return a measure that depends only on the data set, such as "rows"; NaN if all failed.

        It is averaged over the runs of the model that made most, since shuffles that were cut
        short hold different rows.
        """
        runs = (self.values(name, model, measure) for model in self.working_models(name))
        return float(max(runs, key=len, default=np.array([np.nan])).mean())

    def majority_error(self, *sets: str) -> float:
        """Return the mean, over these data sets, of the error of answering the commonest class."""
        return float(np.mean([self.set_measure(name, "majority") for name in sets]))

    def repeats(self, model: str) -> int:
        """Return the most runs that the model has completed on any one data set."""
        return max((len(self.cells.get((name, model), ())) for name in self.sets), default=0)

    def duel(self, name: str, control: str, rival: str) -> Duel | None:
        """Return Wilcoxon's test on the shuffles that both models ran, or None if too few.

        The verdict is for the model `control`, against `rival`, on the data set `name`.
        """
        ours, theirs = (self.cells.get((name, model), {}) for model in (control, rival))
        seeds = sorted(ours.keys() & theirs.keys())
        if control == rival or len(seeds) < FEWEST_SHUFFLES:
            return None
        return wilcoxon([ours[s].error for s in seeds], [theirs[s].error for s in seeds])


def _average(by_set: Sequence[Figures]) -> Figures:
    """Return the means over some data sets, with the root mean square of their deviations.

    That is how the paper computes the last rows of its Tables 2 and 3.
    """
    errors, deviations, seconds, _ = np.transpose(by_set)
    return Figures(errors.mean(), np.sqrt(np.mean(deviations**2)), seconds.mean())
