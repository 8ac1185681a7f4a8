"""Users' text and counts, as messages show them."""

import re
from collections.abc import Collection


def shown(value: object) -> str:
    """A user's text or label, quoted and short enough for a one-line message."""
    return repr(value[:37] + "..." if isinstance(value, str) and len(value) > 40 else value)


def listed(names: Collection[object], most: int = 6) -> str:
    """The first few names, for a message."""
    first = ", ".join(shown(name) for name, _ in zip(names, range(most), strict=False))
    return first if len(names) <= most else f"{first} and {len(names) - most:,} more"


def counted(count: float, noun: str, ending: str = "s") -> str:
    """ "1 row", "2 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def whole_if_possible(weight: float) -> float:
    """Return a weight of rows as an int if it is whole, so that it is shown without ".0"."""
    return int(weight) if float(weight).is_integer() else weight


def is_url(text: str) -> bool:
    """Whether it starts as postgresql:// does."""
    return bool(re.match(r"[a-zA-Z][\w+.:-]+://", text))


def without_password(text: str) -> str:
    """A message with *** for the password of any URL in it."""
    text = re.sub(r"(?i)((?:password|pwd)=)[^\s&;]+", r"\1***", text)
    return re.sub(r"(:/+[^\s:/]*:)\S*@", r"\1***@", text)
