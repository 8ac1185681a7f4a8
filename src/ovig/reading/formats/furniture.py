"""Rows that people leave among the data: blank ones, a repeated header, a total at the end."""

from collections.abc import Sequence
from typing import Any

from ovig.reading.cells import clean, column_names, is_number_gap
from ovig.reading.formats.base import BLANK, Block, block_of_rows
from ovig.reading.numbers import parse_number

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "合计", "итого"}


def is_total_word(cell: Any) -> bool:
    return isinstance(cell, str) and clean(cell).rstrip(":").casefold() in _TOTALS


def block_without_furniture(
    names: list[str], rows: Sequence[tuple[int, Sequence[Any] | str]]
) -> Block:
    """As `block_of_rows`, with each row that is no data noted in `passed_over` instead."""
    kept, passed_over = [], {}
    for origin, cells in rows:
        if isinstance(cells, str):
            kept.append((origin, cells))
        elif len(names) > 1 and all(map(_is_empty, cells)):
            passed_over[origin] = BLANK
        elif len(names) > 1 and _repeats_header(cells, names):
            passed_over[origin] = "a repeat of the header"
        else:
            kept.append((origin, cells))
    if len(kept) > 2 and _is_total(kept[-1][1], [cells for _, cells in kept[:-1]]):
        passed_over[kept.pop()[0]] = "a row of totals"
    block = block_of_rows(names, kept)
    block.passed_over = passed_over
    return block


def _is_empty(cell: Any) -> bool:
    return isinstance(cell, str) and not clean(cell)


def _repeats_header(cells: Sequence[Any], names: list[str]) -> bool:
    last = cells[-1]
    return isinstance(last, str) and names[-1] in last and column_names(map(str, cells)) == names


def _is_total(cells: Sequence[Any] | str, above: list[Sequence[Any] | str]) -> bool:
    if isinstance(cells, str) or len(cells) < 2:
        return False
    at = next(at for at, cell in enumerate(cells) if not _is_empty(cell))
    texts = (clean(cell) for cell in cells[at + 1 :] if isinstance(cell, str))
    return (
        is_total_word(cells[at])
        and all(is_number_gap(text) or parse_number(text) for text in texts)
        and not any(is_total_word(row[at]) for row in above if not isinstance(row, str))
    )
