"""Helpers that put users' text and counts into messages."""

import re
from collections.abc import Collection


def shown(value: object) -> str:
    """Return a user's text or label, quoted and cut short enough for a one-line message."""
    return repr(value[:37] + "..." if isinstance(value, str) and len(value) > 40 else value)


def listed(names: Collection[object], most: int = 6) -> str:
    """Return the first `most` names, each as `shown` gives it, and how many more there are."""
    first = ", ".join(shown(name) for name, _ in zip(names, range(most), strict=False))
    return first if len(names) <= most else f"{first} and {len(names) - most:,} more"


def counted(count: float, noun: str, ending: str = "s") -> str:
    """Return a count with its noun, such as "1 row" or "2,000 rows". `ending` makes the plural."""
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def whole_if_possible(weight: float) -> float:
    """Return a weight of rows as an int if it is whole, so that it is shown without ".0"."""
    return int(weight) if float(weight).is_integer() else weight


def is_url(text: str) -> bool:
    """Return whether the text starts with a URL's scheme, such as postgresql://."""
    return bool(re.match(r"[a-zA-Z][\w+.:-]+://", text))


def without_password(text: str) -> str:
    """Return a message with *** in place of the password of any URL in it."""
    text = re.sub(r"(?i)((?:password|pwd)=)[^\s&;]+", r"\1***", text)
    return re.sub(r"(:/+[^\s:/]*:)\S*@", r"\1***@", text)
