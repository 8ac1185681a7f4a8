"""Labels, and their class numbers.

A model keeps its labels sorted, so that nothing depends on which class came first.
"""

import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ovig.arrays import Ints
from ovig.errors import DataError, DataWarning
from ovig.tables.cell_text import clean, respelled, text_of

Label: TypeAlias = str | int | float | bool

_WHOLE = re.compile(r"[-+]?\d{1,30}(\.0*)?", re.ASCII)


def label_key(text: str) -> str:
    """What the spellings of one label share: 1, +1 and 1.0, or true and TRUE. 01 is a code."""
    text = clean(text)
    return respelled(text[1:] if text[:1] == "+" and _WHOLE.fullmatch(text) else text)


def label_value(label: Label) -> Label | None:
    """A label as a whole number or a boolean, if it is one."""
    if not isinstance(label, str):
        return label
    if (text := label_key(label)) in ("True", "False"):
        return text == "True"
    return int(text.partition(".")[0]) if _WHOLE.fullmatch(text) else None


def match_labels(labels: Sequence[Label], incoming: Iterable[Label]) -> list[Label]:
    """Each of `incoming` as the one of `labels` that it stands for, or else in their type."""
    incoming, known = list(incoming), {label: label for label in labels}
    strange = [label for label in incoming if label not in known]
    if strange and isinstance([*labels, *strange][0], str):
        known |= _as_texts([*map(str, labels)], strange)
    for label in strange:
        if label not in known:
            if (value := label_value(label)) is None:
                raise DataError(
                    f"the label {label!r} is text, but the model's are numbers like {labels[0]!r}"
                )
            is_float = isinstance(label, str) and isinstance(labels[0], float)
            known[label] = known.get(value, float(value) if is_float else value)
    return [known[label] for label in incoming]


def _as_texts(labels: list[str], strange: list[Label]) -> dict[Label, Label]:
    by_key: dict[Any, list[str]] = {}
    for known in labels:
        by_key.setdefault(label_key(known), []).append(known)
        by_key.setdefault(label_value(known), []).append(known)
    by_case = {known.casefold(): known for known in labels}
    found: dict[Label, Label] = {}
    for label in sorted(strange, key=str):
        text = text_of(label)
        same = [text] if text in by_key.get(label_key(text), ()) else by_key.get(label_key(text))
        # Text has lost nothing, but a number may have been 01 or true before pandas read it.
        if not same and not isinstance(label, str):
            same = by_key.get(label)
        if same and len(same) == 1:
            text = same[0]
        elif not same:
            by_key[label_key(text)] = [text]
            if twin := by_case.get(text.casefold()):
                message = f"{twin!r} and {text!r} differ only by case, and are read as two classes"
                warnings.warn(message, DataWarning, stacklevel=3)
        found[label] = text
    return found


def indices_in(old: Sequence[Label], new: Iterable[Label]) -> Ints:
    """Where each of `new` stands in `old`, or -1."""
    places = {label: place for place, label in enumerate(old)}
    return np.array([places.get(label, -1) for label in new], np.int64)
