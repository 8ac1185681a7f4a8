"""Why a model answered as it did: the Shapley value of each cell, and of each word of a text.

The cells and words of a row are the *players* of a game. The *worth* of a coalition of them is the
log-odds of the row in which all other cells are gaps, so the game asks nothing of a predictor but
its scores. A predictor may change that in two ways:

- A head that has exact `contributions` of its own answers with the sum of the members'.
- If it names a `surrogate`, the game is played with that, as `surrogates.py` describes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovig.arrays import Flags, Floats, Ints, Matrix, sum_by
from ovig.encoder.embedding import text_column
from ovig.errors import DataError, SettingError
from ovig.evaluation.explaining.shap_objects import shap_explanation
from ovig.evaluation.explaining.shapley import Design, leave_one_out, shapley_design
from ovig.evaluation.explaining.surrogates import fit_to_model, gap_evidence
from ovig.kernels.threads import slices
from ovig.model.admission import conform
from ovig.model.decisions import ABSTAIN, class_number, positive_class
from ovig.model.model import Model
from ovig.model.summary import Summary
from ovig.predictors.predictor import Predictor, Surrogate
from ovig.sums.numbers import is_wide
from ovig.sums.tokens import is_prose, split_at_words
from ovig.tables.alignment import name_indices
from ovig.tables.labels import Label
from ovig.tables.table import GAP, Coded, Rows, Table

if TYPE_CHECKING:
    import scipy.sparse
    import shap  # type: ignore[import-untyped, import-not-found, unused-ignore]

# These bound the cells and scores, and the rows, that are held at once.
_BLOCK_CELLS, _BLOCK_ROWS = 2**20, 1024
# A text takes about as much memory as this many cells.
_TEXT_CELLS = 50
# A text costs the square of its players, so its later words play as one.
_MAX_WORDS, _OTHER_WORDS = 200, "(other words)"
# This zero-width space replaces a word that is out of a coalition. No reader takes it for a word,
# yet it keeps a sentence long enough to count as prose.
_NO_WORD = "\u200b"
_MIN_LOG = -1e100
# A predictor that has a surrogate solves once more for each column that a game leaves out.
_QUICK_COLUMNS = 24


@dataclass(frozen=True, eq=False)
class Explanation:
    """The contribution of each column to some predictions, as an estimator's `explain` returns it.

    The contributions are Shapley values in log-odds. For each row, `base + values.sum(axis=1)` is
    the log-odds of the class in `of`. A positive value is evidence for that class, and a negative
    value is evidence against it.

    Attributes
    ----------
    of : ndarray of shape (rows,)
        The class that is explained in each row.
    base : ndarray of shape (rows,)
        The log-odds of that class before any of the row's values is known.
    values : ndarray of shape (rows, columns)
        How much each of the row's values adds to the log-odds. For sparse input it is a SciPy CSR
        array.
    columns : sequence of str
        The name of each column of `values`.
    words : list of dict
        For each row, a dict `{column: {word: value}}` that divides the value of each text column
        among its words.

    Examples
    --------
    >>> from ovig import GaussianClassifier
    >>> model = GaussianClassifier().fit([[0, 5], [1, 6], [8, 6], [9, 5]], list("aabb"))
    >>> why = model.explain([[9, 6]])
    >>> [name for name, _ in why.reasons(1)[0]], why.of.tolist()
    (['x1'], ['b'])
    """

    of: NDArray[Any]
    base: Floats
    values: "Floats | scipy.sparse.csr_array"
    columns: Sequence[str]
    words: list[dict[str, dict[str, float]]]
    _source: "_Source | None" = field(default=None, repr=False)

    def __reduce__(self) -> tuple[object, ...]:
        # The source would bring the model's sums along.
        return Explanation, (self.of, self.base, self.values, self.columns, self.words)

    def to_shap(self) -> "shap.Explanation":
        """Convert the explanation for use with SHAP's plots. This needs the `shap` extra.

        A plot needs the values of every row to be for the same class. That is the class that was
        passed to `explain` as `of`, or else the model's positive class, which for two classes is by
        default the greater label. If there is neither, the result has a last axis for the classes,
        and `[:, :, k]` selects one of them.

        Returns
        -------
        shap.Explanation
            Its `values` are in log-odds, and its `data` holds the explained rows. A category
            appears as a number in `data`, and by its name in `display_data`.

        Raises
        ------
        SettingError
            If the explanation has been pickled, since a pickle does not keep the rows.
        """
        if self._source is None:
            raise SettingError("an explanation that was pickled has lost its rows: explain again")
        explainer, table, of = self._source
        labels = explainer.classes_to_plot(of)
        parts = [explainer.for_class(self, table, label) for label in labels]
        bases, values = zip(*((part.base, part.values) for part in parts), strict=True)
        return shap_explanation(table, self.columns, labels, bases, values)

    def reasons(self, most: int = 3) -> list[list[tuple[str, float]]]:
        """List the columns or words that most support each row's class.

        Parameters
        ----------
        most : int, default 3
            The most reasons to list for a row. A column that contributes nothing, as most missing
            values do, is not listed.

        Returns
        -------
        list of list of tuple
            For each row, pairs of a name and its contribution to the log-odds, in descending order
            of contribution. The name is that of a column, or "column: word" for a word of a text.
            If few columns support the class, the last contributions may be negative.
        """
        from scipy.sparse import csr_array

        if not isinstance(most, int | np.integer) or most < 1:
            raise SettingError(f"most must be a whole number from 1, not {most!r}")
        values, found = csr_array(self.values), []
        for t, texts in enumerate(self.words):
            row = slice(*values.indptr[t : t + 2])
            names = [self.columns[j] for j in values.indices[row].tolist()]
            cells = zip(names, values.data[row].tolist(), strict=True)
            reasons = [(name, value) for name, value in cells if name not in texts]
            for name, words in texts.items():
                reasons += [(f"{name}: {word}", value) for word, value in words.items() if value]
            # Rounded, so that the last digits of a batch's arithmetic do not break a tie.
            reasons.sort(key=lambda reason: (-round(reason[1], 9), reason[0]))
            found.append(reasons[:most])
        return found


class _Source(NamedTuple):
    """What an explanation was made from, so that it can be made again for another class."""

    explainer: "Explainer"
    table: Table
    of: Label | None


class _SplitText(NamedTuple):
    """A cell of text, split so that its distinct words can be players."""

    cell: str
    words: list[str]
    """The name of each player."""
    pieces: list[str]
    """The cell as it is written. Every second piece is a word, and the rest lie between words."""
    owners: list[int]
    """The player of each piece that is a word."""
    blank: str
    """What replaces a word that is out."""

    def only(self, kept: list[bool]) -> str | None:
        """Return the cell with only the words that are `kept`, or None if there are none."""
        if all(kept) or not any(kept):
            return self.cell if kept[0] else None
        pieces, written = self.pieces.copy(), zip(self.pieces[1::2], self.owners, strict=True)
        pieces[1::2] = [piece if kept[owner] else self.blank for piece, owner in written]
        return "".join(pieces)


@lru_cache(maxsize=1024)
def _split(cell: str) -> _SplitText:
    """Split a cell into at least one player. Words that differ only by case are the same one."""
    pieces, places = split_at_words(cell), dict[str, int]()
    owners = [min(places.setdefault(w.casefold(), len(places)), _MAX_WORDS) for w in pieces[1::2]]
    words = [*places][:_MAX_WORDS]
    if len(places) > _MAX_WORDS or not places:
        words.append(_OTHER_WORDS)
    return _SplitText(cell, words, pieces, owners, f" {_NO_WORD} " if is_prose(cell) else _NO_WORD)


class _Players(NamedTuple):
    """The players of some rows, as arrays of one shape that have an entry for each player."""

    rows: Ints
    columns: Ints
    """The number columns are counted first, and then the string columns."""
    cells: Floats
    """The cell's number, or the code of its string."""

    def take(self, chosen: Ints) -> "_Players":
        return _Players(self.rows[chosen], self.columns[chosen], self.cells[chosen])


class Explainer:
    """Explains the model as it is at this moment, whatever it learns later.

    Raises `DataError` unless the model has rows of at least two classes.
    """

    def __init__(self, model: Model) -> None:
        model.solved()  # The model keeps the predictor, so the snapshot need not solve again.
        model = model.snapshot()
        self._solved, state = model.solved(), model.state
        self._predictor = self._solved.predictor
        if np.count_nonzero(state.counts) < 2:
            raise DataError("the model has rows of only one class, so there is nothing to explain")
        self._columns = columns = state.schema.columns
        summary, width = Summary(state), len(columns.numbers)
        texts = {*summary.texts, *summary.encoded} - summary.constants
        self._texts = [width + j for j, name in enumerate(columns.strings) if name in texts]
        """The places of the columns whose words are players."""
        self._constants = [j for j, name in enumerate(columns.strings) if name in summary.constants]
        """The string columns that never varied. They are no players, and stay as they are."""
        self._keys = columns.all_keys

        self._absent = np.full(width, 0.0 if state.recipe.numbers_only else np.nan)
        """What each number becomes when it is out of a coalition."""
        if columns.sparse:
            self._absent[:] = 0
        elif summary.means is not None and (state.recipe.numbers_only or is_wide(summary.columns)):
            # Gaps would be refused, or be slow to integrate out, so the mean stands in for one.
            self._absent = summary.means[:width]

        self._surrogate = self._predictor.surrogate()
        if self._surrogate is not None:
            self._gap_evidence = gap_evidence(self._surrogate.present, columns, summary)
            # With neither categories nor telling gaps, the predictor's own game is sound.
            if not (
                self._gap_evidence.any()
                or summary.categories.keys() - summary.texts - summary.constants
            ):
                self._surrogate = None

    def explain(
        self, table: Table, of: Label | None = None, watch: Callable[[Table], None] | None = None
    ) -> Explanation:
        """Explain each row's log-odds for the class `of`, or by default for its answer.

        `watch` is as for `Model.predict`.
        """
        from scipy.sparse import csr_array, vstack

        schema = self._solved.schema
        table = conform(self._solved.recipe, schema, table)
        if watch and len(table):
            watch(table)
        if not self._columns.sparse:
            table = Table(table.columns, table.dense(), table.strings)
        classes = self._classes(table, of)
        places, width = name_indices(schema.order, self._columns.names), len(schema.order)
        base, blocks, words = np.empty(len(table)), [csr_array((0, width))], []
        cells = width * len(schema.labels) if self._predictor.has_contributions() else 0
        for rows in slices(len(table), min(_BLOCK_ROWS, max(1, _BLOCK_CELLS // (cells + 1)))):
            block = table[rows]
            players, of_players, base[rows] = self._values(block, classes[rows], self._surrogate)
            where = players.rows, places[players.columns]
            blocks.append(csr_array((of_players, where), (len(block), width)))
            words += self._words(block, players, of_players)
        values = vstack(blocks, format="csr")
        values = values if self._columns.sparse else values.toarray()
        source = _Source(self, table, of)
        return Explanation(
            np.array(schema.labels)[classes], base, values, schema.order, words, source
        )

    def classes_to_plot(self, of: Label | None) -> list[Label]:
        """Return the class `of`, or else the positive class, or else all those that have rows."""
        labels, positive = self._solved.schema.labels, self._solved.decision.positive
        k = positive_class(positive if of is None else of, labels)
        return [*compress(labels, self._solved.counts)] if k is None else [labels[k]]

    def for_class(self, known: Explanation, table: Table, label: Label) -> Explanation:
        """Return the rows' bases and values for one class, given a `known` explanation of them."""
        is_own = known.of == label
        if is_own.all():
            return known
        if np.count_nonzero(self._solved.counts) > 2:
            return self.explain(table, label)
        # The log-odds of one of two classes are those of the other, negated.
        signs = np.where(is_own, 1.0, -1.0)
        return replace(known, base=known.base * signs, values=known.values * signs[:, None])

    @property
    def is_rough(self) -> bool:
        """Whether `mean_sizes` gives the values of the predictor's surrogate, and not its own.

        Made-up categories only share a hash with real ones, which may not deceive the predictor.
        And with many columns, the predictor's own game would be slow.
        """
        is_hard = bool(self._columns.strings) or len(self._absent) > _QUICK_COLUMNS
        return is_hard and self._predictor.surrogate() is not None

    def mean_sizes(self, rows: Rows) -> Floats:
        """Return the mean size of each column's values, in the order of the schema's `columns`.

        The rows are made up, and each is explained for its own class.
        """
        surrogate = self._predictor.surrogate() if self.is_rough else self._surrogate
        players, values, _ = self._values(rows.table, rows.classes, surrogate, self.is_rough)
        return sum_by(players.columns, np.abs(values), len(self._keys)) / len(rows.classes)

    def _values(
        self, table: Table, classes: Ints, surrogate: Surrogate | None, is_rough: bool = False
    ) -> tuple[_Players, Floats, Floats]:
        """Return the rows' players (their cells and words), their Shapley values, and the bases.

        The values explain the log-odds of each row's class in `classes`. A row's base is the part
        of those log-odds that no player accounts for. The game is played with the `surrogate` if
        there is one, and unless the result `is_rough`, its values are moved to fit the predictor.
        """
        contributions, telling = None, np.zeros((1, len(self._keys)), bool)
        if self._predictor.has_contributions():
            contributions = self._solved.recipe.ask(self._contributions, table)
            telling = np.asarray(contributions.any(axis=2))  # Even a gap or a zero may have one.
        elif surrogate is not None:
            telling = self._gap_evidence.T[classes] != 0
        players = self._players(table, telling)
        play = partial(self._play, table, classes, players, contributions)
        if surrogate is None:
            return players, *play(self._predictor, shapley_design)

        values, base = play(surrogate.predictor, shapley_design)
        gaps = self._gap_evidence[players.columns, classes[players.rows]]
        is_string = players.columns >= len(self._absent)
        values += gaps * (np.isnan(players.cells) | is_string & (players.cells == GAP))
        if is_rough:
            return players, values, base
        expected, _ = play(surrogate.predictor, leave_one_out)
        found, answers = play(self._predictor, leave_one_out)
        values = fit_to_model(
            players.rows, is_string, values, expected, found, gaps, answers - base
        )
        return players, values, answers - sum_by(players.rows, values, len(table))

    def _play(
        self,
        table: Table,
        classes: Ints,
        players: _Players,
        contributions: Floats | None,
        predictor: Predictor,
        make_design: Callable[[int], Design],
    ) -> tuple[Floats, Floats]:
        """Return each player's value, and the worth of the design's first coalition in each row.

        A coalition's worth is the log-odds that `predictor` gives to the row's class in `classes`,
        when the row has only the coalition's cells and words. `make_design(n)` gives the coalitions
        for rows with n players. `contributions` is None unless the predictor has exact ones. The
        results have the shapes (players,) and (rows,).
        """
        sizes = np.bincount(players.rows, minlength=len(table))
        values, first, starts = np.zeros(sizes.sum()), np.zeros(len(table)), sizes.cumsum() - sizes
        width = len(self._absent) if isinstance(table.numbers, np.ndarray) else 0
        row_cells = width + len(self._solved.weights) + _TEXT_CELLS * len(self._texts)
        for size in np.unique(sizes).tolist():
            of_size, design = np.flatnonzero(sizes == size), make_design(size)
            at_once = _BLOCK_CELLS // (size + row_cells) + 1
            # Many rows go with few coalitions, since rows with the same gaps share arithmetic.
            for part in slices(len(of_size), at_once):
                rows, parts = of_size[part], []
                seats = starts[rows, None] + np.arange(size)
                seated = players.take(seats)
                for coalitions in slices(len(design.sizes), max(1, at_once // len(rows))):
                    members = design.members(coalitions)
                    asked = self._coalitions(table[rows], seated, members)
                    if contributions is None:
                        scores = self._solved.recipe.ask(predictor.scores, asked)
                    else:
                        contributed = _contributed(contributions[rows], seated, members)
                        scores = self._scores_given(asked, contributed)
                    logs = self._solved.prediction(scores).logs
                    parts.append(log_odds(logs, np.tile(classes[rows], len(members))))
                worths = np.concatenate(parts).reshape(-1, len(rows)).T
                values[seats], first[rows] = design.values(worths), worths[:, 0]
        return values, first

    def _contributions(self, block: Table) -> Floats:
        """Return the predictor's `contributions`, with an encoded text's numbers added together.

        Those of a string column that never varied go to the base.
        """
        own = self._predictor.contributions(block)
        places = name_indices(self._columns.names, [*map(text_column, block.columns.names)])
        summed = np.zeros((len(block), len(self._keys) + 1, own.shape[2]))
        places[np.isin(places, len(self._absent) + np.array(self._constants))] = -1
        np.add.at(summed.swapaxes(0, 1), np.append(places, -1), own.swapaxes(0, 1))
        return summed

    def _scores_given(self, table: Table, contributed: Floats) -> Floats:
        """Return the table's scores if the head with exact contributions answered `contributed`.

        `contributed` is (rows, classes), and may be overwritten.
        """
        parts = []
        for block in self._solved.recipe.tables(table):
            own, contributed = np.split(contributed, [len(block)])
            parts.append(self._predictor.scores_given(block, own))
        return np.concatenate(parts)

    def _classes(self, table: Table, of: Label | None) -> Ints:
        """Return the class to explain in each row: the likeliest, where the model abstains."""
        if of is not None:
            k = class_number(of, self._solved.schema.labels, "of")
            if not self._solved.counts[k]:
                raise SettingError(f"the class {of!r} has no rows, so there is nothing to explain")
            return np.full(len(table), k)
        if not len(table):
            return np.zeros(0, np.int64)
        scores = self._solved.recipe.ask(self._predictor.scores, table)
        probabilities, chosen = self._solved.prediction(scores).decided()
        return np.where(chosen == ABSTAIN, probabilities.argmax(axis=1), chosen)

    def _players(self, table: Table, telling: Flags) -> _Players:
        """Return the cells that are filled or `telling`, with a player for each word of a text.

        They come row by row. Within a row, their order depends only on the columns' names.

        `telling` is (rows, columns) or (1, columns), and flags the cells that count even as a gap
        or a zero.
        """
        numbers = table.dense() if self._predictor.has_contributions() else table.numbers
        absent = self._absent
        if isinstance(numbers, np.ndarray):
            filled = (numbers != absent) & ~(np.isnan(numbers) & np.isnan(absent))
            where = np.nonzero(filled | telling[:, : len(absent)])
            parts = [(*where, numbers[where])]
        else:
            cells = numbers.tocoo()
            parts = [tuple(a[cells.data != 0] for a in (cells.row, cells.col, cells.data))]
        for j, column in enumerate(table.strings, len(absent)):
            if j - len(absent) in self._constants:
                continue
            rows = np.flatnonzero((column.codes != GAP) | telling[:, j])
            if j in self._texts:
                codes = column.codes[rows].tolist()
                sizes = [1 if c == GAP else len(_split(column.values[c]).words) for c in codes]
                rows = rows.repeat(np.array(sizes, np.int64))
            parts.append((rows, np.full(len(rows), j), column.codes[rows]))
        players = _Players(*map(np.concatenate, zip(*parts, strict=True)))
        return players.take(np.lexsort((self._keys[players.columns], players.rows)))

    def _coalitions(self, table: Table, players: _Players, members: Flags) -> Table:
        """Return a table that has, for each coalition in turn, every row with only its members.

        `players` is (rows, players), for the rows of `table`. `members` is (coalitions, players).
        """
        from scipy.sparse import csr_array

        rows, width = len(players.rows), len(self._absent)
        count, (coalitions, places) = rows * len(members), np.nonzero(members)
        targets = coalitions * rows + np.arange(rows)[:, None]
        columns, cells = players.columns[:, places], players.cells[:, places]
        is_number = columns < width
        where = targets[is_number], columns[is_number]
        if isinstance(table.numbers, np.ndarray):
            numbers: Matrix = np.tile(self._absent, (count, 1))
            numbers[where] = cells[is_number]
        else:
            numbers = csr_array((cells[is_number], where), (count, width))
        codes = np.full((len(table.strings), count), GAP)
        codes[columns[~is_number] - width, targets[~is_number]] = cells[~is_number]
        for j in self._constants:
            codes[j] = np.tile(table.strings[j].codes, len(members))
        strings = [Coded(new, old.values) for new, old in zip(codes, table.strings, strict=True)]
        for j in self._texts:
            strings[j - width] = _with_words(strings[j - width], players, j, members)
        return Table(self._columns, numbers, tuple(strings))

    def _words(
        self, table: Table, players: _Players, values: Floats
    ) -> list[dict[str, dict[str, float]]]:
        """Return `{column: {word: value}}` for each row, given the Shapley value of each player."""
        by_row: list[dict[str, dict[str, float]]] = [{} for _ in range(len(table))]
        for j in self._texts:
            column = table.strings[j - len(self._absent)]
            remaining = iter(values[(players.columns == j) & (players.cells != GAP)].tolist())
            for t in np.flatnonzero(column.codes != GAP).tolist():
                words = _split(column.values[column.codes[t]]).words
                by_row[t][self._columns.names[j]] = dict(zip(words, remaining, strict=False))
        return by_row


def _contributed(contributions: Floats, players: _Players, members: Flags) -> Floats:
    """Return the base plus the members' contributions, as (coalitions · rows, classes).

    `contributions` is (rows, columns + 1, classes), and `members` is (coalitions, players).
    """
    rows = np.arange(len(contributions))[:, None]
    # The words of a text share their column's contribution equally.
    sharers = (players.columns[:, :, None] == players.columns[:, None]).sum(axis=2, keepdims=True)
    scores: Floats = members @ (contributions[rows, players.columns] / sharers)
    return (scores + contributions[:, -1:]).swapaxes(0, 1).reshape(-1, contributions.shape[2])


def _with_words(column: Coded, players: _Players, j: int, members: Flags) -> Coded:
    """Return the text column j with only those words of each cell that are in the coalition.

    The result has every row for each coalition in turn. `members` is (coalitions, players).
    """
    codes, known = np.full((len(members), len(players.rows)), GAP), dict[str, int]()
    for t, own in enumerate((players.columns == j) & (players.cells != GAP)):
        if own.any():
            text = _split(column.values[int(players.cells[t, own.argmax()])])
            cells = map(text.only, members[:, own].tolist())
            codes[:, t] = [GAP if c is None else known.setdefault(c, len(known)) for c in cells]
    return Coded(codes.reshape(-1), list(known))


def log_odds(logs: Floats, classes: Ints) -> Floats:
    """Return the log-odds of each row's class, from the log probabilities of all classes.

    Summing the other classes keeps them finite even where a probability rounds to 1.
    """
    logs, own = np.maximum(logs, _MIN_LOG), (np.arange(len(logs)), classes)
    odds: Floats = logs[own]
    logs[own] = -np.inf
    rival = logs.max(axis=1, initial=_MIN_LOG)
    odds -= rival + np.log(np.exp(logs - rival[:, None]).sum(axis=1))
    return odds
