"""A model's settings as JSON values, so that they can be saved and compared."""

from collections.abc import Mapping
from dataclasses import fields
from os import PathLike, fspath
from typing import Any

from ovig.errors import SettingError
from ovig.learners.base import Additive, Learner
from ovig.learners.fading import Fading
from ovig.learners.registry import learner_class
from ovig.learners.text.settings import text_columns
from ovig.model.encoded import EncodedLearner
from ovig.model.encoder import Encoder


def plain(value: Any) -> Any:
    """Arrays and tuples as lists, paths as strings, NumPy's numbers as Python's."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, PathLike):
        return fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def defaults(model: str) -> dict[str, Any]:
    """Every setting that the model has, with its default."""
    kind = learner_class(model)
    settings = kind.Settings()
    own = {field.name: plain(getattr(settings, field.name)) for field in fields(settings)}
    return own | {"half_life": None} if issubclass(kind, Additive) else own


def new_learner(model: str, settings: Mapping[str, Any], encoder: Encoder | None) -> Learner:
    """The empty learner of `complete` settings. A half-life is no business of the learner's own."""
    kind, own = learner_class(model), dict(settings)
    half_life = own.pop("half_life", None)
    learner = kind(kind.Settings(**own))
    if encoder is not None:
        learner = EncodedLearner(learner, encoder)
    if half_life is None or not isinstance(learner, Additive):
        return learner
    return Fading(learner, half_life)


def complete(model: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, overridden by `given`."""
    settings = defaults(model)
    for name in given.keys() - settings.keys():
        has = f"it has {', '.join(settings)}" if settings else "it has none"
        raise SettingError(f"the model {model} has no setting {name!r}; {has}")
    settings |= plain(given)
    if "text" in settings:  # However the same columns are listed, the settings are the same.
        settings["text"] = text_columns(settings["text"]) or None
    return settings


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """The settings that differ, in words; empty if none does."""
    return "; ".join(
        f"{name} is {one.get(name)!r} in one and {other.get(name)!r} in the other"
        for name in dict.fromkeys([*one, *other])
        if one.get(name) != other.get(name)
    )
