"""Live CSV. The first line is all there is to tell the layout from."""

import warnings
from collections.abc import Sequence
from typing import Any

from ovig.errors import DataError, DataWarning
from ovig.model.model import Model
from ovig.reading.formats.dialect import UNCLOSED_QUOTE, guess_delimiter, split_line
from ovig.reading.formats.layout import find_layout
from ovig.reading.options import WHITESPACE, Options
from ovig.serving.parsing import HeaderError, Parser, Plan
from ovig.tables.cell_text import clean, name_key, unnamed
from ovig.wording import counted, listed


class DelimitedParser(Parser):
    """Raises `HeaderError` for a header that will not do, and `DataError` for a bad first row."""

    def __init__(self, model: Model, options: Options, first: str, ids: bool) -> None:
        """With `ids`, the first kept column is the row's ID, with which labels may come alone."""
        usual = model.schema.conventions.delimiter
        guess = usual if usual and usual in first else guess_delimiter([first])
        self._mark = options.delimiter or guess or ","
        super().__init__(model, options, self._mark)
        cells = split_line(first, self._mark)
        if isinstance(cells, str) or not any(map(clean, cells)):
            raise DataError(cells if isinstance(cells, str) else "every cell is empty")
        layout = find_layout([cells], options, model.schema)
        self.header = layout.named
        # With no header, an empty last cell is a label yet to come.
        self._names = layout.names if self.header else [*map(unnamed, range(len(cells)))]
        self._header_cells = cells if self.header else None
        self._in_quotes = False
        try:
            if ids and (names := self._names_of_labels()):
                self._names, rest = names, [name for name in model.order if name not in names]
                self._assign_roles([*names, *rest], True, options, open_ended=True)
            else:
                self._assign_roles(self._names, self.header, options, open_ended=False)
                self._check_columns()
        except DataError as error:
            raise (
                HeaderError(error.cause, *error.remedies)
                if self.header and len(cells) > 1
                else error
            ) from None
        self._tell_target()
        self._replan()

    def _names_of_labels(self) -> list[str] | None:
        """If the header has only the ID and the target, or "label" as /labels calls that."""
        target = str(self._options.target or self._model.schema.conventions.target or "label")
        stands_in = "label" not in self._model.order
        names = [target if stands_in and name == "label" else name for name in self._names]
        wanted = str(self._options.keep[0]), target
        return names if sorted(map(name_key, names)) == sorted(map(name_key, wanted)) else None

    def _check_columns(self) -> None:
        if not self._model.schema.columns.sparse and (absent := self._roles.absent()):
            model, lacks = self._model, f"standard input lacks the model's {listed(absent)}"
            if not self._roles.features or model.recipe.numbers_only:
                raise DataError(lacks)
            warnings.warn(f"{lacks}, which will count as gaps", DataWarning, stacklevel=1)

    def _replan(self) -> None:
        self._plan = Plan(self._names, self._roles, self._new_converter())

    def split(self, text: str) -> Sequence[Any]:
        plain = '"' not in text and self._mark != WHITESPACE
        cells = text.split(self._mark) if plain else split_line(text, self._mark)
        if isinstance(cells, str) or (self._in_quotes and text.count('"') % 2):
            # To wait for the closing quote would let one stray quote swallow the stream.
            self._in_quotes = not self._in_quotes
            raise DataError(f"{UNCLOSED_QUOTE}: if cells have line breaks, pass --multiline")
        width = len(self._names)
        if len(cells) < width or (len(cells) > width and any(map(clean, cells[width:]))):
            unlabelled = len(cells) == width - 1 and self._plan.target is not None
            raise DataError(
                f"{counted(len(cells), 'cell')} where the table has {counted(width, 'column')}"
                + "; with no label, leave the target's cell empty" * unlabelled
            )
        if cells == self._header_cells:
            raise DataError("this is the header again")
        return cells

    def salvage(self, text: str) -> list[Any]:
        """A last column is counted from the end, so that a cell too many before it does no harm."""
        cells = split_line(text, self._mark)
        cells = text.split(self._mark.strip(" ") or None) if isinstance(cells, str) else cells
        places = (-1 if at == len(self._names) - 1 else at for at in self._plan.kept)
        return [cells[at] if at is not None and at < len(cells) else None for at in places]
