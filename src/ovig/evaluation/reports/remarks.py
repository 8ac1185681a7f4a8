"""Sentences that say what a report's figures are of: which rows, and under which settings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovig.evaluation.measuring.metrics import Evaluation
from ovig.model.decisions import positive_class
from ovig.model.model import Model
from ovig.reading import Reader
from ovig.wording import counted, listed

# The reader's own warnings name folders and quote cells, which a page that is passed on must not.
_IRREGULAR_ROWS = {
    "unlabelled": "The figures leave out {} with no label.",
    "skipped": "The figures leave out {} that could not be read.",
    "no_data": "The figures leave out {} with no data, such as totals or a repeated header.",
    "short": "In {} with too few cells, the last cells were read as missing values.",
}
_MOST_SETTINGS = 10


class RowSource(NamedTuple):
    """Where the rows of a report came from, as far as that is known."""

    names: Sequence[str] = ()
    """The names of the files, without their folders."""
    reader: Reader | None = None
    by: str | None = None
    """The name of the column that holds the groups."""


def row_remarks(source: RowSource) -> Iterator[str]:
    """Yield a sentence for each kind of row or column that the reader left out or filled in."""
    if source.reader is None:
        return
    for kind, count in source.reader.irregular_rows.items():
        if count:
            yield _IRREGULAR_ROWS[kind].format(counted(count, "row"))
    if absent := sorted(source.reader.file.reported):
        yield f"A file lacks the model's {listed(absent)}, so those cells count as missing values."


def class_remarks(model: Model, result: Evaluation) -> Iterator[str]:
    """Yield a sentence on the classes that the rows have and the model never learned, if any."""
    known = {label for label, count in zip(model.labels, model.counts, strict=True) if count}
    unknown = [it for it in result.per_class if it["rows"] and it["class"] not in known]
    if unknown:
        names = listed([it["class"] for it in sorted(unknown, key=lambda it: -it["rows"])])
        yield (
            f"The model never learned the {'class' if len(unknown) == 1 else 'classes'} {names} "
            f"({counted(sum(it['rows'] for it in unknown), 'row')}). Each such row counts as a "
            "mistake, and raises the log loss greatly."
        )


def settings_in_force(model: Model) -> dict[str, str]:
    """Return a sentence for each of the model's decision settings that is set, by its name."""
    decision, labels, found = model.decision, model.labels, {}
    if decision.priors is not None:
        shares = decision.shares(labels) / decision.shares(labels).sum()
        each = [f"{labels[k]!r} {shares[k]:.1%}" for k in np.argsort(-shares, kind="stable")]
        given = "equal class shares" if np.ptp(shares) == 0 else f"class shares of {_joined(each)}"
        found["priors"] = (
            f"Priors: the probabilities are adjusted to {given}, in place of the shares in the "
            "training data."
        )
    if decision.threshold is not None:
        k = positive_class(decision.positive, labels)
        assert k is not None  # The model could not have predicted otherwise.
        found["threshold"] = (
            f"Threshold: the model predicts {labels[k]!r} when the probability of that class "
            f"is at least {100 * decision.threshold:g}%, and otherwise the likeliest other class."
        )
    if decision.costs is not None:
        costs = decision.cost_matrix(labels)
        unusual = sorted(np.argwhere(costs != 1 - np.eye(len(labels))), key=lambda at: -costs[*at])
        each = [
            f"predicting {labels[j]!r} for a true {labels[k]!r} costs {costs[k, j]:g}"
            for k, j in unusual
        ]
        given = f"{_joined(each)}, and any other mistake" if each else "every mistake"
        found["costs"] = (
            f"Costs: the model predicts the class with the least expected cost, where {given} "
            "costs 1."
        )
    if decision.abstain is not None:
        found["abstain"] = (
            "Abstention: the model gives no answer when the probability of its prediction is "
            f"below {100 * decision.abstain:g}%. A row with no answer counts as a mistake."
        )
    return found


def _joined(phrases: Sequence[str]) -> str:
    """Return the first few phrases, and how many more there are."""
    more = len(phrases) - _MOST_SETTINGS
    return ", ".join(phrases[:_MOST_SETTINGS]) + (f" (and {more:,} more)" if more > 0 else "")
