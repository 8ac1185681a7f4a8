"""A pipe's JSON Lines. Keys may come and go, in any order."""

import re

from ovig.errors import DataError
from ovig.model.model import Model
from ovig.model.row_by_row import this_row
from ovig.reading.formats.json_lines import parse_record
from ovig.reading.options import Options
from ovig.serving.decoder import Decoder, encodable
from ovig.serving.records import Cell, Notation, Record
from ovig.serving.stream.parsing import LineParser
from ovig.tables.cell_text import name_key
from ovig.tables.raw import flatten_record

_SALVAGED_CHARACTERS = 2**16
# A key with a short string or a number, as in "id": "a17".
_PAIR = re.compile(r'"[^"\\]{1,200}"\s*:\s*(?:"(?:[^"\\]|\\.){0,200}"|-?[0-9.]+(?=\s*[,}]))')


class JsonParser(LineParser):
    """Parses JSON Lines into records, by giving each line to a `Decoder`.

    With `ids`, the first column in `options.keep` holds the row's ID. The first line decides which
    keys are the target, the features and the ignored columns. If no target is known, each line
    decides that afresh, and guesses the target, until one of them has been learned.
    """

    def __init__(self, model: Model, options: Options, ids: bool) -> None:
        super().__init__(model, options, None)
        self._decoder = Decoder(model.schema, options, ids)
        self.kept_names = self._decoder.kept_names
        self._knows_target = bool(options.target or model.schema.conventions.target)
        self._roles_are_fixed = False

    def _record(self, text: str) -> Record:
        decoder, row = self._decoder, parse_record(encodable(text))
        if isinstance(row, str):
            raise DataError(row)
        flat = decoder.flatten(row, decoder.lengths.copy(), this_row(0))
        if not flat:
            raise DataError("the row has no feature")
        if not self._roles_are_fixed:
            decoder.begin([flat], guess_target=True)
            self._roles_are_fixed = self._knows_target
            self._announce_target(decoder.roles)
        return decoder.record(flat)

    def _follow_model(self) -> None:
        self._roles_are_fixed = True
        self._decoder.follow(self._model.schema)

    def salvage(self, text: str) -> list[Cell]:
        """Return the cells to copy into the answer to a line that `parse` refused.

        If the line is not valid JSON, each cell is the first string or number that follows its key.
        A cell that cannot be found is None.
        """
        text = encodable(text[:_SALVAGED_CHARACTERS])
        row = parse_record(text)
        if isinstance(row, str):
            pairs = (parse_record(f"{{{pair}}}") for pair in reversed(_PAIR.findall(text)))
            row = {k: v for pair in pairs if isinstance(pair, dict) for k, v in pair.items()}
        found: dict[str, Cell] = {}
        for key, value in row.items():
            flat = flatten_record({key: value}, {})
            if isinstance(flat, dict):
                found |= {name_key(name): cell for name, cell in flat.items()}
        return [found.get(name_key(name)) for name in self.kept_names]

    @property
    def notation(self) -> Notation:
        return self._decoder.notation
