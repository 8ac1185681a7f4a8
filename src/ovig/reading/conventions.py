"""Each column's kind and spelling, which settle as the file is read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ovig.reading.cells import category, clean, shown
from ovig.reading.formats.base import Cells, Format
from ovig.reading.roles import Roles
from ovig.reading.spelling import (
    STRING,
    Spelling,
    guess_spelling,
    proven_date_order,
    proven_decimal,
)
from ovig.tables.table import Coded


class Conventions:
    """What the cells so far have shown. It is also the `Request` that the format obeys."""

    def __init__(self, file: Format, roles: Roles) -> None:
        self._file, self._roles, self._options = file, roles, file.options
        precedent, source = file.precedent, file.precedent.source
        self.spellings: dict[str, Spelling] = {}
        """Of each feature that has had a value."""
        self.decimal = self._options.decimal or file.decimal
        self.missing = {*source.get("missing", ()), *self._options.missing}
        self._remembered = source.get("spellings", {})
        self._model_strings = set(precedent.columns.strings)
        self._model_numbers = set(() if file.all_sparse else precedent.columns.numbers)
        alike = self.decimal is None and source.get("delimiter") == file.delimiter
        self._usual_decimal = source.get("decimal") if alike else None
        self._resolved: set[str] = set()

    def wants(self, name: str) -> bool:
        roles = self._roles
        return name in roles.features or name == roles.target or name in roles.kept

    def wants_text(self, name: str) -> bool:
        if name not in self._roles.features or name in self._roles.kept or self._is_string(name):
            return True
        known = self.spellings.get(name) or self._prior(name) or self._file.declared.get(name)
        if known is None:
            return False
        plain = known.kind == "number" and known.unit != "%"
        return not plain or known.decimal not in (None, self.decimal or ".")

    def is_guessed(self, name: str) -> bool:
        """Whether nothing but its cells tells a column's kind."""
        told = self._is_told_string(name) or self._roles.title(name) in self._model_numbers
        return not told and name not in self._file.declared

    def memory(self) -> dict[str, Any]:
        """The conventions that a later file needs, as JSON."""
        spellings = dict(self._remembered)
        for name, spelling in self.spellings.items():
            if spelling.worth_remembering:
                spellings[self._roles.title(name)] = asdict(replace(spelling, decimal=None))
        decimal = self.decimal or self._decimal_of_others()
        return {"decimal": decimal, "missing": sorted(self.missing), "spellings": spellings}

    def see(self, name: str, cells: Cells) -> None:
        """Fix a column's kind, and its decimal mark, as soon as its cells show them."""
        spelling = self.spellings.get(name) or self._guess(name, cells)
        if spelling is None:
            return
        if spelling.kind == "number" and spelling.decimal is None:
            spelling = replace(spelling, decimal=self._options.decimal or self._shown_mark(cells))
        self.spellings[name] = spelling

    def see_dates(self, name: str, cells: Cells) -> None:
        """Fix the order of day and month, if these cells show it."""
        if (spelling := self.spellings[name]).dates is None:
            order = self._options.dates or proven_date_order(self._texts(cells))
            self.spellings[name] = replace(spelling, dates=order)

    def resolve(self, name: str, text: str) -> None:
        """Find other grounds for a column whose cells so far could be read two ways."""
        if name in self._resolved:
            return
        self._resolved.add(name)
        spelling = self.spellings[name]
        if spelling.kind == "date":
            self.spellings[name] = replace(spelling, dates=self._likely_order(name))
        else:
            self.spellings[name] = replace(spelling, decimal=self._likely_mark(name, text))

    def _is_told_string(self, name: str) -> bool:
        return self._roles.title(name) in self._model_strings or name in self._roles.categorical

    def _is_string(self, name: str) -> bool:
        return self._is_told_string(name) or self.spellings.get(name) == STRING

    def _prior(self, name: str) -> Spelling | None:
        """How the model's own file spelled a number column."""
        title = self._roles.title(name)
        if title in self._remembered:
            return Spelling(**self._remembered[title])
        return Spelling() if title in self._model_numbers and self._file.precedent.source else None

    def _texts(self, cells: Cells) -> Counter[str]:
        """How often each clean text is in a column. A stored number shows no decimal mark."""
        if not isinstance(cells, Coded):
            return +Counter({"0": int(np.count_nonzero(~np.isnan(cells)))})
        counts: Counter[str] = Counter()
        tally = np.bincount(cells.codes + 1, minlength=len(cells.values) + 1)[1:].tolist()
        for value, count in zip(cells.values, tally, strict=True):
            text = clean(value) if isinstance(value, str) else f"{value:e}".replace(".", "")
            if count and text not in self.missing:
                counts[text] += count
        return counts

    def _guess(self, name: str, cells: Cells) -> Spelling | None:
        if self._is_string(name):
            return STRING
        numeric = self._roles.title(name) in self._model_numbers
        guess = self._file.declared.get(name)
        if guess is None or (guess == STRING and numeric):
            texts = self._texts(cells)
            guess = guess_spelling(texts, numeric=numeric)
            if guess is None and not numeric and any(map(category, texts)):
                # So far only words such as "none": gaps among numbers, and categories elsewhere.
                later = (guess_spelling(self._texts(cells)) for cells in self._read_ahead(name))
                return next(filter(None, later), STRING)
        prior = self._prior(name)
        return _reconciled(guess or prior, prior) if prior else guess

    def _shown_mark(self, cells: Cells) -> str | None:
        if isinstance(cells, Coded):
            return proven_decimal(clean(value) for value in cells.values if isinstance(value, str))
        fractions = not self._file.typed and (cells > np.floor(cells)).any()
        return (self.decimal or ".") if fractions else None

    def _decimal_of_others(self) -> str | None:
        marks = (spelling.decimal for spelling in self.spellings.values())
        return next(filter(None, marks), self._usual_decimal)

    def _likely_order(self, name: str) -> str | None:
        later = (proven_date_order(self._texts(cells)) for cells in self._read_ahead(name))
        others = (other.dates for other in (*self.spellings.values(), self._prior(name)) if other)
        return next(filter(None, later), None) or next(filter(None, others), None)

    def _likely_mark(self, name: str, text: str) -> str | None:
        delimiter = self._file.delimiter
        if mark := self.decimal or self._decimal_of_others():
            return mark
        if "." in text and delimiter != ";":
            return "."
        later = (proven_decimal(self._texts(cells)) for cells in self._read_ahead(name))
        mark = next(filter(None, later), None)
        if mark is None and delimiter == ",":
            self._file.warn(
                f", column {shown(self._roles.title(name))}: {shown(text)} is read as thousands: "
                "if not, pass --decimal comma"
            )
            return "."
        return mark

    def _read_ahead(self, name: str) -> Iterator[Cells]:
        """One column of the whole file, if the file can be read twice."""
        if self._file.stream.repeatable:
            blocks = self._file.blocks(_OneColumn(name, self, self.decimal))
            yield from (block.columns[name] for block in blocks if name in block.columns)


def _reconciled(guess: Spelling, prior: Spelling) -> Spelling:
    """A file may write true for 1, or add a currency. It may not change what a number means."""
    if "date" in (guess.kind, prior.kind):
        return Spelling(prior.kind, unit=prior.unit)
    kind = "flag" if "flag" in (guess.kind, prior.kind) else "number"
    return Spelling(kind, unit=prior.unit or guess.unit.replace("%", ""))


@dataclass
class _OneColumn:
    """A request for one column, as text."""

    name: str
    others: Conventions
    decimal: str | None

    def wants(self, name: str) -> bool:
        return name == self.name

    def wants_text(self, name: str) -> bool:
        return name == self.name or self.others.wants_text(name)
