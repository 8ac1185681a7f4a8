"""Where a model's mistakes lie, in the order in which the terminal and the page both show them."""

from typing import Any

import numpy as np

from ovig.evaluation.measuring.metrics import Evaluation
from ovig.tables.labels import Label


def worst_first(result: Evaluation) -> list[dict[str, Any]]:
    """Return the records of `per_class`, each with its number of "mistakes", lowest recall first.

    Of two classes with the same recall, the larger comes first. Those with no row come last.
    """
    right = result.confusion.diagonal().tolist()
    records = [
        {"class": it["class"], "rows": it["rows"], "mistakes": it["rows"] - count} | it
        for it, count in zip(result.per_class, right, strict=True)
    ]
    return sorted(records, key=lambda it: (not it["rows"], it["recall"] or 0, -it["rows"]))


def confusions(result: Evaluation) -> list[tuple[Label, Label, int]]:
    """Return each true class and wrong prediction that occurred, with its rows, commonest first."""
    counts, labels = result.confusion, result.classes
    pairs = [(labels[k], labels[j], int(counts[k, j])) for k, j in np.argwhere(counts) if k != j]
    return sorted(pairs, key=lambda pair: -pair[2])
