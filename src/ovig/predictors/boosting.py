"""Gradient boosting from histograms: fitting trees to stand-in rows.

Work is counted in rough nanoseconds of one core. No clock is read, or results would differ.
The constants were tuned on the sets that benchmarks/boosted.py marks as tuned.

A *stand-in* is a synthetic row that is sampled to match the histograms, and a *draw* is one whole
set of them. The *pilot* is the first forest, which sets the size of the others. A *spare* forest is
trained with gaps in columns that had too few gaps to learn from.
"""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ovig.arrays import Flags, Floats, Ints, Shorts
from ovig.hashing import mix, uniform
from ovig.kernels.scores import normalise
from ovig.kernels.threads import map_threads
from ovig.predictors.boosted_trees import BoostedTrees
from ovig.predictors.features import Features, choose_features
from ovig.predictors.standins import StandIns
from ovig.predictors.trees import Forest, Growth, grow, has_few_gaps
from ovig.sums.grid import GAP_KEY
from ovig.sums.histograms import Histograms

# The pilot holds out one stand-in in `_HELD_OUT`, and has these leaves and at most these rounds.
_HELD_OUT, _PILOT_LEAVES, _MAX_ROUNDS = 7, 31, 600
# Forests that are averaged can afford this many times the pilot's best number of rounds.
_LONGER = 1.4
# The work that the pilot, the further draws and the spare forests may each take.
_PILOT_WORK, _DRAWS_WORK, _SPARES_WORK = 8e9, 12e9, 20e9
_MAX_DRAWS, _MAX_SPARES = 4, 8
# A column needs a spare forest if a gap in it raises the Brier score by more than this.
_MIN_HARM = 0.012
# From this many stand-ins, the solve is slow enough to announce.
_SLOW_ROWS = 5_000
_log = logging.getLogger("ovig")


class Pilot(NamedTuple):
    """The first forest, and what it shows about how to grow the others.

    One draw is as noisy as the real rows were. So holding some of it out shows, as real rows would,
    how much there is to learn.
    """

    features: Features
    bins: Shorts
    """The stand-ins that it was grown on."""
    forest: Forest
    growth: Growth
    """How much the forests of the other draws are to grow."""
    work: float
    """The work of growing one of those forests."""
    harms: Floats
    """How much a gap raises the Brier score, in each column that has too few to learn from."""


def solve_trees(histograms: Histograms) -> BoostedTrees:
    """Fit trees to the histograms, with a progress bar on a terminal."""
    standins = StandIns(histograms)
    classes, base, rows = standins.classes, standins.log_weights, float(standins.rows.sum())
    if len(standins.classes) < 2 or not len(histograms.order):
        no_spares = np.zeros((0, 2), np.int64)
        return BoostedTrees(histograms.layout, classes, base, no_spares, rows, [], None)
    if len(standins.y) >= _SLOW_ROWS:
        _log.info("fitting trees to %s stand-in rows", f"{len(standins.y):,}")
    form = "fitting trees {percentage:3.0f}%|{bar}|"
    quiet = True if _log.level > logging.INFO else None  # With None, only a terminal shows it.
    with tqdm(total=1.001, bar_format=form, delay=1, leave=False, disable=quiet) as bar:
        pilot = _grow_pilot(standins, lambda share: bar.update(share / 4))
        forests, spares = _grow_forests(standins, pilot, lambda share: bar.update(share * 3 / 4))
    return BoostedTrees(histograms.layout, classes, base, spares, rows, forests, pilot.features)


def _grow_pilot(standins: StandIns, advance: Callable[[float], object]) -> Pilot:
    """Choose the features and grow the first forest. `advance` is told each share of the work."""
    bins, y = standins.draw(0), standins.y
    features = choose_features(standins, bins)
    rows = features.of_standins(standins, bins)
    trees = 1 if len(standins.classes) == 2 else len(standins.classes)
    round_work = 4.0 * trees * (len(y) + 1000) * (rows.shape[1] + 20)
    rounds = int(np.clip(min(_PILOT_WORK / round_work, len(y) / 2), 30, _MAX_ROUNDS))
    rate = float(np.clip(25 / rounds, 0.1, 0.3))
    held_out = (np.arange(len(y)) - np.searchsorted(y, y)) % _HELD_OUT == _HELD_OUT - 1
    trial = Growth(rounds, _PILOT_LEAVES, rate)
    forest, best = grow(rows, y, trial, 0, held_out, lambda: advance(1 / rounds))

    # A pilot that went on learning asks for larger trees, which then need fewer rounds.
    leaves = int(np.clip(_PILOT_LEAVES * best * rate / 10, 6, 127))
    growth = Growth(math.ceil(_LONGER * best * math.sqrt(_PILOT_LEAVES / leaves)), leaves, rate)
    work = growth.rounds * round_work * math.sqrt(leaves / _PILOT_LEAVES)
    gaps = np.array([standins.keys(bins, j) == GAP_KEY for j in range(len(bins))])
    harms = _harms(forest, features, rows[held_out], y[held_out], has_few_gaps(gaps.T))
    return Pilot(features, bins, forest, growth, work, harms)


def _grow_forests(
    standins: StandIns, pilot: Pilot, advance: Callable[[float], object]
) -> tuple[list[Forest], Ints]:
    """Grow the forests that follow the pilot. Return them, and the spare for each column.

    The first forest is the mean of the pilot and of one forest for each further draw. The rest are
    spares. The array is (pairs, 2): a column, and the index of the spare for gaps in it. `advance`
    is called with each share of the work as it is done.
    """
    y, features, growth, harms = standins.y, pilot.features, pilot.growth, pilot.harms
    most = min(_MAX_DRAWS, 1 + len(y) // 100)
    draws = int(np.clip(_DRAWS_WORK / (pilot.work + standins.work), 1, most))
    groups = _spare_groups(harms, int(np.clip(_SPARES_WORK / pilot.work, 4, _MAX_SPARES)))
    hasty = Growth(math.ceil(growth.rounds / 2.5), growth.leaves, 2 * growth.rate)
    step = 1 / (draws * growth.rounds + len(groups) * hasty.rounds)

    def drawn(seed: int) -> Floats:
        """Return one forest's features. A spare's rows each lack one column of its group."""
        is_spare = seed > draws
        rows = features.of_standins(standins, pilot.bins if is_spare else standins.draw(seed))
        if is_spare:
            group = groups[seed - draws - 1]
            shares = harms[group].cumsum()
            choice = np.searchsorted(shares, uniform(mix(seed, np.arange(len(y)))) * shares[-1])
            for place, column in enumerate(group):
                rows[np.ix_(choice == place, features.using(column))] = np.nan
        return rows

    def forest(seed: int) -> Forest:
        pace = hasty if seed > draws else growth
        return grow(drawn(seed), y, pace, seed, None, lambda: advance(step))[0]

    grown = list(map_threads(forest, range(1, 1 + draws + len(groups))))
    spares = [(column, n) for n, group in enumerate(groups, 1) for column in group]
    spares.sort(key=lambda spare: harms[spare[0]])
    main = Forest.mean([pilot.forest, *grown[:draws]])
    return [main, *grown[draws:]], np.array(spares, np.int64).reshape(-1, 2)


def _harms(forest: Forest, features: Features, rows: Floats, y: Ints, columns: Flags) -> Floats:
    """Return, for each column, by how much a gap in it raises the forest's Brier score.

    The score is measured on `rows`, which are (rows, features) and have the classes `y`. Only the
    flagged `columns` are tried, and the others get 0. With under 30 rows or only one column, every
    column gets 0.
    """
    harms, step, classes = np.zeros(len(columns)), len(y) // 1000 + 1, int(forest.outputs.max()) + 1
    if len(y) < 30 or len(columns) < 2:
        return harms
    rows, y = np.ascontiguousarray(rows[::step]), y[::step]

    def brier(rows: Floats) -> float:
        scores = forest.scores(rows, classes)
        normalise(scores)
        return float(np.square(np.exp(scores) - (y[:, None] == np.arange(classes))).sum() / len(y))

    whole = brier(rows)
    for j in np.flatnonzero(columns).tolist():
        harms[j] = round(brier(np.where(features.using(j), np.nan, rows)) - whole, 4)
    return harms


def _spare_groups(harms: Floats, most: int) -> list[list[int]]:
    """Group the columns that need a forest trained with gaps, and return each group's columns.

    There are at most `most` groups, with about equal totals of `harms`. `harms[j]` is how much a
    gap in column j raises the Brier score.
    """
    groups: list[list[int]] = [[] for _ in range(most)]
    # Stand-ins can understate a harm, so lesser ones take any groups that are left over.
    needy, doubtful = (np.count_nonzero(harms > least) for least in (_MIN_HARM, _MIN_HARM / 3))
    for j in np.argsort(-harms, kind="stable")[: max(needy, min(doubtful, most))].tolist():
        min(groups, key=lambda group: sum(harms[group].tolist())).append(j)
    return [group for group in groups if group]
