"""The default model, `--model lossless`: several heads, each solved from sums, and their blend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ovig.arrays import Floats, Ints
from ovig.learners.blended import BlendedPredictor
from ovig.learners.cells.counts import CellCounts
from ovig.learners.gaussian import GaussianPredictor
from ovig.learners.solved import Generative
from ovig.learners.text.counts import TextCounts
from ovig.learners.text.head import WithText
from ovig.learners.text.settings import TextSettings, text_columns
from ovig.learners.waves.sums import WaveSums
from ovig.learners.wide import MOST_NARROW, WidePredictor, is_wide
from ovig.statistics.categories import CategoryCounts
from ovig.statistics.numbers import NumberSums
from ovig.tables.columns import Columns
from ovig.tables.table import Table


@dataclass(kw_only=True, eq=False, repr=False)
class LosslessSettings(TextSettings):
    """There is nothing to tune."""


class LosslessLearner(Generative[WithText]):
    """Keeps the sums of the Gaussian model, the waves, the cells and the text."""

    Settings = LosslessSettings
    mixed = True
    sparse = True
    lag = 0.12

    def __init__(self, settings: LosslessSettings) -> None:
        super().__init__(settings)
        self.numbers, self.categories = NumberSums(), CategoryCounts()
        self.waves, self.cells = WaveSums(), CellCounts()
        self.parts = {"numbers": self.numbers, "categories": self.categories}
        self.parts |= {"waves": self.waves, "cells": self.cells}
        self.text = self.parts["text"] = TextCounts(text_columns(settings.text))

    def bytes_needed(self, classes: int, columns: Columns) -> int:
        parts: list[Any] = [self.numbers, self.categories, self.text]
        parts += [] if is_wide(columns) else [self.waves, self.cells]
        return sum(int(part.bytes_needed(classes, columns)) for part in parts)

    def arrange_columns(self, columns: Columns, numbers: Ints, strings: Ints) -> None:
        if is_wide(columns):
            self.parts.pop("waves", None)
            self.parts.pop("cells", None)
            # Emptied too, or a pickle would still hold their rows' sums.
            self.waves, self.cells = WaveSums(), CellCounts()
        super().arrange_columns(columns, numbers, strings)

    def learn_parts(self, table: Table, classes: Ints, weights: Floats) -> None:
        rest = self.text.without_prose(table)
        for part in self.parts.values():
            part.learn(table if part is self.text else rest, classes, weights)

    def solve(self) -> WithText:
        if is_wide(self.columns):
            return WithText(WidePredictor(self.numbers, self.categories), self.text, self.counts)
        gaussian = GaussianPredictor(self.numbers, self.categories)
        return WithText(
            BlendedPredictor(gaussian, self.waves, self.cells, self.counts), self.text, self.counts
        )

    def empty_columns(self) -> Sequence[str]:
        numbers = self.numbers.empty_columns()
        if is_wide(self.columns) and len(self.columns.numbers) - len(numbers) <= MOST_NARROW:
            numbers = ()  # The waves' sums are gone, so the model has to stay wide.
        filled = self.text.filled_columns()
        return [*numbers, *(n for n in self.categories.empty_columns() if n not in filled)]
