"""Trees for gaps that were never learned, as when a column that was always filled goes missing.

A *gap tree* adds nothing unless one column is a gap. It is boosted on stand-ins that lack that
column, and corrects what the other trees make of them.
"""

import math

import numpy as np

from ovig.arrays import Flags
from ovig.hashing import mix
from ovig.kernels.threads import map_threads
from ovig.kernels.tree_growth import add_coded_scores, set_chances
from ovig.predictors.features import Features
from ovig.predictors.growing import Examples, Growth, grow
from ovig.predictors.standins import StandIns
from ovig.predictors.trees import Forest
from ovig.sums.grid import GAP_KEY

# A column has too few gaps to learn from if it has fewer than both this count and this share.
_FEW_GAPS, _FEW_GAPS_SHARE = 20, 0.02
# Even so few are learned from if the log likelihood ratio of their classes is above this.
_TELLING_GAPS = 7
# A column gets gap trees if a gap in it raises the Brier score by more than this.
_LEAST_HARM = 0.008
# So many of the most important columns are tried, on so many stand-ins.
_TRIED_COLUMNS, _TRIAL_ROWS = 16, 1024
# Gap trees need the first number of stand-ins, and learn from at most the second.
_LEAST_ROWS, _MOST_ROWS = 200, 20_000
# They have this rate, penalty and most leaves, and this share of the other trees' depth.
_RATE, _PENALTY, _LEAVES, _DEPTH_SHARE = 0.3, 5.0, 31, 0.4
_NO_COLUMN = -1


def _has_unforeseen_gaps(standins: StandIns) -> Flags:
    """Return which columns had too few gaps for the trees to have learned what one means."""
    lasts, rows = standins.grid.starts[1:] - 1, standins.rows
    gaps = standins.counts[:, lasts] * (standins.grid.edges[lasts] == GAP_KEY)
    totals = gaps.sum(axis=0, dtype=float)
    lifts = gaps / np.maximum(totals, 1e-9) * (rows.sum() / rows)[:, None]
    evidence = np.round((gaps * np.log(np.where(gaps > 0, lifts, 1))).sum(axis=0), 3)
    few = totals < min(_FEW_GAPS, _FEW_GAPS_SHARE * rows.sum())
    unforeseen: Flags = few & (evidence <= _TELLING_GAPS) & standins.screening.columns
    return unforeseen


def with_gap_trees(
    forest: Forest,
    standins: StandIns,
    features: Features,
    examples: Examples,
    growth: Growth,
    seed: int,
) -> Forest:
    """Return a forest that also answers well where a column that had hardly any gaps has one.

    The given `forest` is changed too. It has codes for thresholds, and was grown by `growth`. The
    `examples` begin with a draw of the stand-ins.
    """
    unforeseen, y = _has_unforeseen_gaps(standins), standins.y
    forest.spread_gaps(unforeseen[features.first] & unforeseen[features.second])
    if len(y) < _LEAST_ROWS or standins.screening.columns.sum() < 2:
        return forest

    def without(column: int, most: int) -> Examples:
        """Return up to `most` stand-ins that lack a column, with the forest's scores for them."""
        rows = np.arange(min(most, len(y))) * len(y) // min(most, len(y))
        codes, scores = examples.codes.take(rows, axis=1), examples.base.take(rows, axis=1)
        codes[features.using(column)] = 0
        add_coded_scores(forest.as_trees(), codes, scores, False)
        return Examples(codes, y[rows], examples.weights[rows], scores)

    def brier_score(column: int) -> float:
        trial = without(column, _TRIAL_ROWS)
        errors = np.empty_like(trial.base)
        set_chances(trial.base, errors)
        errors[trial.y, np.arange(len(trial.y))] -= 1
        return round(float(np.square(errors, dtype=float).sum()) / len(trial.y), 4)

    gains, columns = forest.gains(len(features.slots)), np.flatnonzero(unforeseen).tolist()
    columns.sort(key=lambda column: -math.fsum(gains[features.using(column)]))
    bearable = brier_score(_NO_COLUMN) + _LEAST_HARM
    needy = [column for column in columns[:_TRIED_COLUMNS] if brier_score(column) > bearable]
    rounds = math.ceil(_DEPTH_SHARE * growth.rounds * growth.rate / _RATE)
    leaves = min(growth.leaves, _LEAVES)
    hasty = growth._replace(rounds=rounds, leaves=leaves, rate=_RATE, penalty=_PENALTY)
    most = math.ceil(_MOST_ROWS * min(standins.row_effort, 1))

    def gap_trees(column: int) -> Forest:
        trees, _ = grow(without(column, most), hasty, mix(seed, 0, column))
        return trees.only_for_gaps(int(features.using(column).argmax()))

    return Forest.joined([forest, *map_threads(gap_trees, needy)])
