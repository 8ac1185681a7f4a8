"""Reading and checking a learner's settings. A check gives the value back, or says what may be."""

import json
import math
from numbers import Integral, Real
from typing import Any

from ovig.errors import SettingError


def assignment(text: str) -> tuple[str, Any] | None:
    """The name and value in NAME=VALUE, or None if it has no "=". A value is JSON, or else text."""
    name, equals, value = text.partition("=")
    if not equals:
        return None
    try:
        return name.replace("-", "_"), json.loads(value)
    except ValueError:
        return name.replace("-", "_"), value


def number(name: str, value: Any, above: float = 0, below: float = math.inf) -> float:
    """A real number strictly between the bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not above < float(value) < below:
        bounds = f"above {above:g}" + (f" and below {below:g}" if below < math.inf else "")
        raise SettingError(f"{name} must be a number {bounds}, not {value!r}")
    return float(value)


def whole(name: str, value: Any, least: int = 1, most: int = 2**63 - 1) -> int:
    """A whole number from `least` to `most`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise SettingError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)
