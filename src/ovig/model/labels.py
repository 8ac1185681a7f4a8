"""Labels, and their class numbers.

A model keeps its labels sorted, so that nothing depends on which class came first.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from ovig.arrays import Ints
from ovig.errors import DataError

Label: TypeAlias = str | int | float | bool


def like(labels: Sequence[Label], incoming: Iterable[Label]) -> list[Label]:
    """`incoming` in the type of `labels`: files give the text "1" where Python gave 1."""
    if not labels:
        return list(incoming)
    if isinstance(labels[0], str):
        return [_as_text(label, labels) for label in incoming]
    return [_as_number(label, labels[0]) if isinstance(label, str) else label for label in incoming]


def _as_text(label: Label, labels: Sequence[Label]) -> str:
    """pandas makes 1.0 of a file's 1 when its column has had a gap."""
    whole = str(label).removesuffix(".0")
    return whole if isinstance(label, float) and whole in labels else str(label)


def _as_number(text: str, example: Label) -> Label:
    if text in ("True", "False"):
        return text == "True"
    try:
        number = int(text.removesuffix(".0"))
    except ValueError:
        number = None
    if number is None or text not in (str(number), f"{number}.0"):
        raise DataError(f"the label {text!r} is text, but the model's are numbers like {example!r}")
    return float(number) if isinstance(example, float) else number


def sources(old: Sequence[Label], new: Iterable[Label]) -> Ints:
    """Where each of `new` stands in `old`, or -1."""
    places = {label: place for place, label in enumerate(old)}
    return np.array([places.get(label, -1) for label in new], np.int64)
