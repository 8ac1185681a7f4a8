"""The weight of each class in each hashed token of each string column."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from ovig.arrays import Floats, sum_by
from ovig.sums import categories
from ovig.sums.base import Sum, Sums
from ovig.sums.counts import Counts
from ovig.sums.description import Description
from ovig.sums.fields import STRING, sparse
from ovig.sums.tokens import BUCKETS, cell_buckets, has_words, in_groups, is_prose, token_buckets
from ovig.tables.table import GAP, Coded, Rows, Table

# In free text, this share of the cells come only once, and the average cell has this many tokens,
# which is more than a single word gives.
_LEAST_UNIQUE_SHARE, _LEAST_TOKENS = 0.2, 4


class TextCounts(Sum):
    """Counts the tokens of each cell that has words, and the whole cell too.

    Tokens have the buckets below `BUCKETS`, and whole cells those from there on. In the columns
    named in `forced`, every cell counts as prose, even one that looks like a code.
    """

    reads_prose = True
    counts: Counts = sparse(STRING, 2 * BUCKETS)

    def __init__(self, forced: Collection[str] = ()) -> None:
        super().__init__()
        self.forced = frozenset(forced)

    def learn(self, rows: Rows) -> None:
        if not rows.table.strings:
            return
        cells, values = categories.distinct_cells(rows)
        forced = np.array([name in self.forced for name in self.layout.columns.strings])
        with_words = np.array([has_words(value) for value in values], bool)
        cells = cells[forced[cells.columns] | with_words[cells.buckets]]
        texts = [values[place] for place in cells.buckets.tolist()]
        for group in in_groups(texts):
            owners, buckets = token_buckets(texts[group])
            entries = cells[group][np.append(owners, np.arange(group.stop - group.start))]
            buckets = np.append(buckets, cell_buckets(texts[group]))
            self.counts += Counts.of(entries.columns, buckets, entries.classes, entries.weights)

    def free_text(self, row_weight: float) -> dict[str, Counts]:
        """Return the counts of the tokens in each column of free text, or that was named as text.

        `row_weight` is the weight of an average row.
        """
        texts = {}
        for name, counts in self.counts.by_name(self.layout.columns.strings).items():
            tokens, cells = counts[counts.buckets < BUCKETS], counts[counts.buckets >= BUCKETS]
            rows = cells.by_bucket()[1] / row_weight
            # With millions of rows, several cells that came only once share a bucket.
            unique = rows[rows < 1.5 + 4 * rows.sum() / BUCKETS].sum()
            is_long = tokens.weights.sum() >= _LEAST_TOKENS * cells.weights.sum()
            if name in self.forced or (is_long and unique > _LEAST_UNIQUE_SHARE * rows.sum()):
                texts[name] = tokens
        return texts

    def check_column_weights(self, counts: Floats, slack: float) -> None:
        self.counts[self.counts.buckets >= BUCKETS].check_within(counts, slack)

    def has_string(self, column: int, text: str) -> bool:
        return self.counts.has(column, int(cell_buckets([text])[0]))


def without_prose(table: Table, forced: Collection[str], only_forced: bool = False) -> Table:
    """Return the table with a gap for each cell of prose, or the same table if it has none.

    As a category, a sentence is mostly noise. Every cell of the `forced` columns is prose, and with
    `only_forced` no other cell is.
    """
    rest = tuple(
        column if only_forced and name not in forced else _without_prose(column, name in forced)
        for name, column in zip(table.columns.strings, table.strings, strict=True)
    )
    same = all(a is b for a, b in zip(rest, table.strings, strict=True))
    return table if same else replace(table, strings=rest)


def _without_prose(column: Coded, forced: bool) -> Coded:
    """Return the column with a gap for each cell of free text, or if `forced`, for every cell."""
    values = column.values
    # A slice of a table may list far more strings than it uses.
    used = set(column.codes.tolist()) - {GAP} if len(values) > len(column.codes) else None
    prose = [code for code in used or range(len(values)) if forced or is_prose(values[code])]
    if not prose:
        return column
    return Coded(np.where(np.isin(column.codes, prose), GAP, column.codes), values).compact()


def prose_counts(text: TextCounts, others: categories.CategoryCounts) -> Counts:
    """Return the counts of the cells that `text` has and `others` lacks, in categories' buckets."""
    columns, buckets, classes, weights = text.counts[text.counts.buckets >= BUCKETS].entries
    more = Counts.of(columns, buckets % categories.BUCKETS, classes, weights) + others.counts * -1.0
    return more[more.weights > 1e-11 * weights.max(initial=0)]


class SumsWithText(Sums):
    """Sums in which prose is a gap to every part but those whose `reads_prose` is true."""

    def learn(self, rows: Rows) -> None:
        rest = rows._replace(table=without_prose(rows.table, self["text"].forced))
        for part in self.parts.values():
            part.learn(rows if part.reads_prose else rest)
        self.count(rows)

    def describe(self) -> Description:
        """Return what the parts know of each column, counting prose cells as categories too."""
        names, plain = self.layout.columns.strings, self["categories"].counts
        prose = prose_counts(self["text"], self["categories"])
        weights = (sum_by(part.columns, part.weights, len(names)) for part in (prose, plain))
        return super().describe() | Description(
            categories=(plain + prose).by_name(names),
            texts=self["text"].free_text(self.counts.sum() / max(float(self.rows), 1) or 1),
            prose={*compress(names, np.greater(*weights))},
        )

    def mixed_columns(self) -> set[str]:
        """Return the columns that random features have mixed, except those that hold only prose.

        Only the part named "text" has read those.
        """
        used = zip(self.layout.columns.strings, self["categories"].used(STRING), strict=True)
        return super().mixed_columns() - {name for name, is_used in used if not is_used}

    def withheld_columns(self) -> set[str]:
        with_prose = np.unique(prose_counts(self["text"], self["categories"]).columns)
        return {self.layout.columns.strings[j] for j in with_prose}
