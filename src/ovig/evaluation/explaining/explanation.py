"""Why a model answered as it did: the Shapley value of each cell, and of each word of a text.

The game asks nothing of a predictor but its scores. A cell that is out of a coalition is a gap.
Trees have exact values of their own, so in the game they answer with the sum of the members'.
`blends.py` has the one case in which the game is played with a part of the model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints, Matrix, sum_by
from ovig.encoder.embedding import text_column
from ovig.errors import DataError, SettingError
from ovig.evaluation.columns.summary import Summary
from ovig.evaluation.explaining.blends import Anchor, fitted
from ovig.evaluation.explaining.shapley import Design, design, leave_one_out
from ovig.evaluation.explaining.tree_reasons import contributions, trees_in, with_tree_scores
from ovig.kernels.threads import slices
from ovig.model.admission import conform
from ovig.model.decisions import ABSTAIN, Prediction, class_number
from ovig.model.journal import Journal
from ovig.model.model import Model
from ovig.sums.numbers import is_wide
from ovig.sums.tokens import is_prose, split_at_words
from ovig.tables.alignment import name_indices
from ovig.tables.labels import Label
from ovig.tables.table import GAP, Coded, Table

# Bounds the cells and scores that are held at once.
_CELLS, _ROWS = 2**20, 1024
# A text costs the square of its players, so its later words play as one.
_MOST_WORDS, _OTHER_WORDS = 200, "(other words)"
# Stands for a word that is out. No reader takes it for one, yet a sentence stays a sentence.
_NO_WORD = "\u200b"
_LEAST_LOG = -1e100


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why some rows got their answers: `base + values.sum(axis=1)` is the log-odds of `of`.

    Attributes
    ----------
    of : ndarray of shape (rows,)
        The class that is explained in each row.
    base : ndarray of shape (rows,)
        The log-odds of that class for a row of which nothing is known.
    values : ndarray of shape (rows, columns)
        What each cell adds to them. It is a CSR array for sparse rows.
    columns : sequence of str
        The names of the columns, as in `feature_names_in_`.
    words : list of dict
        For each row, `{column: {word: value}}`: how the values of its texts divide.

    Examples
    --------
    >>> from ovig import GaussianClassifier
    >>> model = GaussianClassifier().fit([[0, 5], [1, 6], [8, 6], [9, 5]], list("aabb"))
    >>> why = model.explain([[9, 6]])
    >>> [name for name, _ in why.reasons(1)[0]], why.of.tolist()
    (['x1'], ['b'])
    """

    of: Any
    base: Floats
    values: Matrix
    columns: Any
    words: list[dict[str, dict[str, float]]]

    def reasons(self, most: int = 3) -> list[list[tuple[str, float]]]:
        """Each row's strongest reasons for its class, best first.

        Parameters
        ----------
        most : int
            How many to give. A cell that adds nothing, as most gaps do, is no reason.

        Returns
        -------
        list of list of (str, float)
            A column's name, or "column: word", and what that adds to the log-odds.
        """
        from scipy.sparse import csr_array

        if not isinstance(most, int | np.integer) or most < 1:
            raise SettingError(f"most must be a whole number from 1, not {most!r}")
        values, found = csr_array(self.values), []
        for t, texts in enumerate(self.words):
            row = slice(*values.indptr[t : t + 2])
            cells = zip(values.indices[row].tolist(), values.data[row].tolist(), strict=True)
            each = [(name, value) for j, value in cells if (name := self.columns[j]) not in texts]
            for name, words in texts.items():
                each += [(f"{name}: {word}", value) for word, value in words.items() if value]
            # Rounded, so that the last digits of a batch's arithmetic do not break a tie.
            found.append(sorted(each, key=lambda it: (-round(it[1], 9), it[0]))[:most])
        return found


class _Text(NamedTuple):
    """A cell whose distinct words are players."""

    cell: str
    words: list[str]
    pieces: list[str]
    owners: list[int]
    """For every second piece, which of the words it is."""
    blank: str

    def only(self, kept: list[bool]) -> str | None:
        if all(kept) or not any(kept):
            return self.cell if kept[0] else None
        pieces, written = self.pieces.copy(), zip(self.pieces[1::2], self.owners, strict=True)
        pieces[1::2] = [piece if kept[owner] else self.blank for piece, owner in written]
        return "".join(pieces)


@lru_cache(maxsize=1024)
def _text(cell: str) -> _Text:
    pieces, places = split_at_words(cell), dict[str, int]()
    owners = [min(places.setdefault(w.casefold(), len(places)), _MOST_WORDS) for w in pieces[1::2]]
    words = [*places][:_MOST_WORDS] + [_OTHER_WORDS] * (len(places) > _MOST_WORDS or not places)
    return _Text(cell, words, pieces, owners, f" {_NO_WORD} " if is_prose(cell) else _NO_WORD)


class _Players(NamedTuple):
    """Arrays of one shape, with an entry for each player."""

    rows: Ints
    columns: Ints
    """Counting the number columns, then the string columns."""
    cells: Floats
    """A number, or a string's code."""

    def take(self, chosen: Any) -> "_Players":
        return _Players(self.rows[chosen], self.columns[chosen], self.cells[chosen])


class Explainer:
    """Explains the model as it is now, whatever it learns later."""

    def __init__(self, model: Model) -> None:
        model.predictor()
        self._state = state = model.state.solved()
        if np.count_nonzero(state.counts) < 2:
            raise DataError("the model has rows of only one class, so there is nothing to explain")
        self._decision, self._weights = model.decision, Journal(state).weights()
        self._trees = trees_in(state.predictor)
        self._columns = columns = state.schema.columns
        summary, width = Summary(state), len(columns.numbers)
        self._anchor = Anchor.of(state.predictor, columns, summary)
        texts = {*summary.texts, *summary.encoded}
        self._texts = [width + j for j, name in enumerate(columns.strings) if name in texts]
        self._keys = columns.all_keys
        # Where gaps are refused, or are slow to integrate out, the mean stands in for one.
        self._absent = np.full(width, 0.0 if state.recipe.numbers_only else np.nan)
        if columns.sparse:
            self._absent[:] = 0
        elif summary.numbers and (state.recipe.numbers_only or is_wide(summary.columns)):
            self._absent = summary.numbers.overall.mean[:width]

    def explain(self, table: Table, of: Label | None = None) -> Explanation:
        """For the class `of`, or else each row's answer."""
        from scipy.sparse import csr_array, vstack

        schema = self._state.schema
        table = conform(self._state.recipe, schema, table)
        if not self._columns.sparse:
            table = Table(table.columns, table.dense(), table.strings)
        classes = self._classes(table, of)
        places, width = name_indices(schema.order, self._columns.names), len(schema.order)
        base, blocks, words = np.empty(len(table)), [csr_array((0, width))], []
        cells = width * len(schema.labels) if self._trees else 0
        for rows in slices(len(table), min(_ROWS, max(1, _CELLS // (cells + 1)))):
            players, shares, base[rows] = self._shares(block := table[rows], classes[rows])
            where = players.rows, places[players.columns]
            blocks.append(csr_array((shares, where), (len(block), width)))
            words += self._words(block, players, shares)
        values = vstack(blocks, format="csr")
        values = values if self._columns.sparse else values.toarray()
        return Explanation(np.array(schema.labels)[classes], base, values, schema.order, words)

    def _shares(self, table: Table, classes: Ints) -> tuple[_Players, Floats, Floats]:
        """The players, the share of each, and each row's base."""
        by_trees, anchor, whole = self._by_trees(table), self._anchor, self._state.predictor
        telling: Any = np.zeros((1, len(self._keys)), bool)
        if by_trees is not None:  # To trees, a gap or a zero says something too.
            telling = by_trees.any(axis=2)
        elif anchor:
            telling = anchor.gaps.T[classes] != 0
        players = self._players(table, telling)
        play = partial(self._game, table, classes, players, by_trees)
        if anchor is None:
            return players, *play(whole, design)
        shares, base = play(anchor.predictor, design)
        expected, _ = play(anchor.predictor, leave_one_out)
        found, answers = play(whole, leave_one_out)
        gaps = anchor.gaps[players.columns, classes[players.rows]]
        is_string = players.columns >= len(self._absent)
        shares += gaps * (np.isnan(players.cells) | is_string & (players.cells == GAP))
        shares = fitted(players.rows, shares, expected, found, gaps, answers - base)
        return players, shares, answers - sum_by(players.rows, shares, len(table))

    def _game(
        self,
        table: Table,
        classes: Ints,
        players: _Players,
        by_trees: Floats | None,
        predictor: Any,
        designed: Callable[[int], Design],
    ) -> tuple[Floats, Floats]:
        """Each player's share, and the worth of each row's first coalition."""
        sizes = np.bincount(players.rows, minlength=len(table))
        shares, base, starts = np.zeros(sizes.sum()), np.zeros(len(table)), sizes.cumsum() - sizes
        for size in np.unique(sizes).tolist():
            alike, plan = np.flatnonzero(sizes == size), designed(size)
            width = len(self._absent) if isinstance(table.numbers, np.ndarray) else 0
            at_once = _CELLS // (size + width + len(self._weights) + 50 * len(self._texts)) + 1
            # Many rows go with few coalitions, since rows with the same gaps share arithmetic.
            for some in slices(len(alike), at_once):
                rows, values = alike[some], []
                seats = starts[rows, None] + np.arange(size)
                game = table, players.take(seats), None if by_trees is None else by_trees[rows]
                for coalitions in slices(len(plan.sizes), max(1, at_once // len(rows))):
                    logs = self._play(predictor, *game, members := plan.members(coalitions))
                    values.append(_log_odds(logs, np.tile(classes[rows], len(members))))
                worth = np.concatenate(values).reshape(-1, len(rows)).T
                shares[seats], base[rows] = plan.shares(worth), worth[:, 0]
        return shares, base

    def _play(
        self,
        predictor: Any,
        table: Table,
        players: _Players,
        by_trees: Floats | None,
        members: Flags,
    ) -> Any:
        """The log probabilities of `_coalitions`."""
        table = self._coalitions(table, players, members)
        if by_trees is None:
            return self._prediction(table, predictor).logs
        rows = np.arange(len(by_trees))[:, None]
        # The words of a text share what the trees make of its column.
        alike = (players.columns[:, :, None] == players.columns[:, None]).sum(axis=2, keepdims=True)
        scores = members @ (by_trees[rows, players.columns] / alike) + by_trees[:, -1:]
        waiting = scores.swapaxes(0, 1).reshape(len(table), -1)

        def next_scores(block: Table) -> Floats:
            nonlocal waiting
            taken, waiting = np.split(waiting, [len(block)])
            return taken

        return self._prediction(table, with_tree_scores(predictor, next_scores)).logs

    def _by_trees(self, table: Table) -> Floats | None:
        """The trees' `contributions`, for the rows as they reach the trees."""
        if (trees := self._trees) is None:
            return None
        found = []

        def noted(block: Table) -> Floats:
            each = contributions(trees, block)
            names = name_indices(self._columns.names, [*map(text_column, block.columns.names)])
            found.append(np.zeros((len(block), len(self._keys) + 1, each.shape[2])))
            np.add.at(found[-1].swapaxes(0, 1), np.append(names, -1), each.swapaxes(0, 1))
            return np.ascontiguousarray(each.sum(axis=1))

        self._prediction(table, with_tree_scores(self._state.predictor, noted))
        return np.concatenate(found)

    def _prediction(self, table: Table, predictor: Any) -> Prediction:
        state, labels = self._state, self._state.schema.labels
        scores = state.recipe.ask(predictor.scores, table)
        return Prediction.of(scores, labels, state.counts, self._decision, self._weights)

    def _classes(self, table: Table, of: Label | None) -> Ints:
        if of is not None:
            if not self._state.counts[k := class_number(of, self._state.schema.labels, "of")]:
                raise SettingError(f"the class {of!r} has no rows, so there is nothing to explain")
            return np.full(len(table), k)
        if not len(table):
            return np.zeros(0, np.int64)
        probabilities, chosen = self._prediction(table, self._state.predictor).decided()
        return np.where(chosen == ABSTAIN, probabilities.argmax(axis=1), chosen)

    def _players(self, table: Table, telling: Flags) -> _Players:
        """The cells that are filled or `telling`, row by row, in an order set by their names."""
        numbers, absent = table.dense() if self._trees else table.numbers, self._absent
        if isinstance(numbers, np.ndarray):
            filled = (numbers != absent) & ~(np.isnan(numbers) & np.isnan(absent))
            where = np.nonzero(filled | telling[:, : len(absent)])
            parts = [(*where, numbers[where])]
        else:
            cells = numbers.tocoo()
            parts = [tuple(a[cells.data != 0] for a in (cells.row, cells.col, cells.data))]
        for j, column in enumerate(table.strings, len(absent)):
            rows = np.flatnonzero((column.codes != GAP) | telling[:, j])
            if j in self._texts:
                codes = column.codes[rows].tolist()
                sizes = [1 if c == GAP else len(_text(column.values[c]).words) for c in codes]
                rows = rows.repeat(np.array(sizes, np.int64))
            parts.append((rows, np.full(len(rows), j), column.codes[rows]))
        players = _Players(*map(np.concatenate, zip(*parts, strict=True)))
        return players.take(np.lexsort((self._keys[players.columns], players.rows)))

    def _coalitions(self, table: Table, players: _Players, members: Flags) -> Table:
        """For each coalition, every row with only those of its players."""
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
        strings = [Coded(its, it.values) for its, it in zip(codes, table.strings, strict=True)]
        for j in self._texts:
            strings[j - width] = _with_words(strings[j - width], players, j, members)
        return Table(self._columns, numbers, tuple(strings))

    def _words(self, table: Table, players: _Players, shares: Floats) -> list[Any]:
        words: list[dict[str, dict[str, float]]] = [{} for _ in range(len(table))]
        for j in self._texts:
            column = table.strings[j - len(self._absent)]
            values = iter(shares[(players.columns == j) & (players.cells != GAP)].tolist())
            for t in np.flatnonzero(column.codes != GAP).tolist():
                each = _text(column.values[column.codes[t]]).words
                words[t][self._columns.names[j]] = dict(zip(each, values, strict=False))
        return words


def _with_words(column: Coded, players: _Players, j: int, members: Flags) -> Coded:
    """Column j of `Explainer._coalitions`, where each text has only the words that are members."""
    codes, known = np.full((len(members), len(players.rows)), GAP), dict[str, int]()
    for t, own in enumerate((players.columns == j) & (players.cells != GAP)):
        if own.any():
            text = _text(column.values[int(players.cells[t, own.argmax()])])
            cells = map(text.only, members[:, own].tolist())
            codes[:, t] = [GAP if it is None else known.setdefault(it, len(known)) for it in cells]
    return Coded(codes.reshape(-1), list(known))


def _log_odds(logs: Floats, classes: Ints) -> Floats:
    """Of each row's class. Summing the others keeps them finite where a probability rounds to 1."""
    logs, own = np.maximum(logs, _LEAST_LOG), (np.arange(len(logs)), classes)
    odds: Floats = logs[own]
    logs[own] = -np.inf
    rival = logs.max(axis=1, initial=_LEAST_LOG)
    odds -= rival + np.log(np.exp(logs - rival[:, None]).sum(axis=1))
    return odds
