"""Parsers of options' values, to give to argparse as `type`."""

import argparse
import math
from collections.abc import Callable, Container, Iterable


def at_least(least: int) -> Callable[[str], int]:
    """Return a parser of whole numbers that are at least `least`."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least}")
        return int(text)

    return parse


def number(text: str) -> float:
    """Parse a finite number."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number")
    return value


def probability(text: str) -> float:
    """Parse a number from 0 to 1."""
    if not 0 <= (value := number(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1")
    return value


def column_names(texts: Iterable[str], known: Container[str]) -> list[str]:
    """Return the names that an option such as --drop lists. A `known` one may hold a comma."""
    return [name for text in texts for name in ([text] if text in known else text.split(","))]
