"""The settings that say which columns are free text, and how it is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from ovig.errors import SettingError


@dataclass(kw_only=True, eq=False, repr=False)
class TextSettings:
    """A learner only holds `encoder`: the model around it turns the text into numbers."""

    text: str | Sequence[str] | None = None
    encoder: str | PathLike[str] | None = None


def text_columns(text: Any) -> list[str]:
    """The names that the setting `text` gives, each once, sorted."""
    names = [text] if isinstance(text, str) else [] if text is None else text
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise SettingError(f"text must be a column's name or a list of names, not {text!r}")
    return sorted(set(names))
