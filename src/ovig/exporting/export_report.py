"""What an export leaves out and how far that moves its answers, as figures and in words."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ovig.arrays import pick
from ovig.model.decisions import Prediction
from ovig.tables.labels import Label, indices_in
from ovig.wording import counted, listed, shown

# Probabilities that differ by less than this differ only by rounding.
_ROUNDING = 1e-9
# A mean change of the probabilities from this size up is worth a warning.
_NOTABLE_CHANGE = 0.005
_MOST_NAMED = 6


@dataclass(frozen=True, kw_only=True)
class ExportReport:
    """What an export left out of its model, and how much that changes the predictions.

    An estimator's `export` method returns it, and `str(report)` summarises it in words. The report
    names rare classes and columns, so show it only to people who may see the training data.

    Attributes
    ----------
    file : str
        The file that was written.
    min_rows : int or None
        Nothing in the export rests on fewer training rows than this. It is None for a private
        model, from which nothing is left out.
    classes : dict
        The classes that were left out, each with its fraction of the training rows.
    columns : dict
        The columns that were left out, each with the fraction of the training rows that had a value
        in it.
    categories : dict
        For each column that lost rare categories, the number of those categories and their fraction
        of the training rows.
    words : dict
        For each text column, the fraction of its words that were left out.
    blurred : list of str
        The numeric columns whose mean or covariances in some class were left out or rounded.
    dropped : list of str
        The columns that were passed as `drop`.
    by_weight : bool
        True if sample weights hid the number of rows. Anything that might rest on too few rows is
        then left out, and the fractions above are of the total weight.
    rows : int
        The number of rows on which the export was compared with its model. It is 0 if no rows were
        given and none could be generated, as with free text.
    are_made_up : bool
        True if the comparison used synthetic rows drawn from the model, because no rows were given.
    changed_answers : float
        The fraction of the compared rows whose predicted class changed.
    mean_change : float
        The largest change in any of a row's class probabilities, averaged over the compared rows.
    largest_change : float
        The largest change in any probability of any compared row.
    is_notable : bool
        True if a class, column, category or word was left out or blurred, or if `mean_change` is at
        least 0.005. `export` then gives a warning.

    Examples
    --------
    >>> import ovig
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ovig.GaussianClassifier().fit(X[::2], y[::2])
    >>> report = model.export("predictor.ovig", X[1::2])
    >>> report.rows, report.changed_answers
    (75, 0.0)
    """

    file: str
    min_rows: int | None
    classes: dict[Label, float]
    columns: dict[str, float]
    categories: dict[str, tuple[int, float]]
    words: dict[str, float]
    blurred: list[str]
    dropped: list[str]
    by_weight: bool
    rows: int = 0
    are_made_up: bool = False
    changed_answers: float = 0.0
    mean_change: float = 0.0
    largest_change: float = 0.0

    @property
    def is_notable(self) -> bool:
        """Whether anything with a name was left out, or the answers move by more than a trace."""
        has_lost = self.classes or self.columns or self.categories or self.words or self.blurred
        return bool(has_lost or self.mean_change >= _NOTABLE_CHANGE)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes other than `is_notable` as a dict that can be written as JSON."""
        return asdict(self)

    def __str__(self) -> str:
        return "; ".join(sentences(self))


def sentences(report: ExportReport) -> Iterator[str]:
    """Yield what was left out, and then how far the answers move."""
    whole = "the weight" if report.by_weight else "the rows"
    categories = {
        name: f"{counted(count, 'value')}, {_percent(share)} of {whole}"
        for name, (count, share) in report.categories.items()
    }
    parts: dict[str, dict[Any, str]] = {
        "classes": {name: f"{_percent(s)} of {whole}" for name, s in report.classes.items()},
        "columns": {name: f"{_percent(s)} of {whole}" for name, s in report.columns.items()},
        "categories of": categories,
        "words of": {name: f"{_percent(s)} of its words" for name, s in report.words.items()},
    }
    why = f"under {report.min_rows} rows have them"
    if report.by_weight:
        why = f"under {report.min_rows} of the heaviest rows could make up their weight"
    for kind, shares in parts.items():
        named = [f"{shown(name)} ({share})" for name, share in shares.items()]
        if more := named[_MOST_NAMED:]:
            named[_MOST_NAMED:] = [f"and {len(more):,} more"]
        if named:
            yield f"left out, as {why}: {kind} {', '.join(named)}"
    if report.blurred:
        yield f"blurred the covariances of {listed(report.blurred)}, which too few rows make up"
    if report.dropped:
        yield f"dropped {listed(report.dropped)}"
    if report.rows:
        yield _how_far_answers_move(report)
    elif report.are_made_up:
        yield "give held-out rows to measure how far the answers move"


def _how_far_answers_move(report: ExportReport) -> str:
    rows = f"{report.rows:,} made-up rows" if report.are_made_up else f"{report.rows:,} rows"
    # Made-up rows may miss what was left out, so they cannot show that nothing has changed.
    if report.largest_change < _ROUNDING and not (report.are_made_up and report.is_notable):
        return f"on {rows}, the export answers exactly as the model does"
    caveat = " (an estimate: give held-out rows to measure it)" if report.are_made_up else ""
    return (
        f"on {rows}, {_percent(report.changed_answers)} of the answers change, and "
        f"probabilities move by {_rounded(report.mean_change)} on average and by "
        f"{_rounded(report.largest_change)} at most{caveat}"
    )


def _rounded(number: float) -> str:
    """Return a number to two digits, so that it shows as 0 only if it is."""
    return np.format_float_positional(number, precision=2, fractional=False, trim="-")


def _percent(share: float) -> str:
    return f"{_rounded(100 * share)}%"


class AnswerChanges:
    """Running totals of how an export's answers differ from its model's."""

    def __init__(self) -> None:
        self._rows, self._changed, self._total, self._largest = 0, 0, 0.0, 0.0

    def add(self, model: Prediction, export: Prediction) -> None:
        """Compare the answers to some rows. A class that the export lacks has probability 0."""
        (before, chosen), (after, chosen_after) = model.decided(), export.decided()
        moves = np.abs(before - pick(after, indices_in(export.labels, model.labels), 1)).max(axis=1)
        # The extra -1 keeps an abstention at -1.
        answers = np.append(indices_in(model.labels, export.labels), -1)[chosen_after]
        self._rows += len(moves)
        self._changed += int(np.count_nonzero(answers != chosen))
        self._total += float(moves.sum())
        self._largest = max(self._largest, float(moves.max(initial=0)))

    def figures(self) -> dict[str, Any]:
        """Return the totals as the fields of an `ExportReport`."""
        rows = max(self._rows, 1)
        return {
            "rows": self._rows,
            "changed_answers": self._changed / rows,
            "mean_change": self._total / rows,
            "largest_change": self._largest,
        }
