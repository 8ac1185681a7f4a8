"""Gradient boosting from histograms: fitting trees to stand-in rows.

Work is counted in rough nanoseconds of one core. No clock is read, or results would differ. The
constants of the solve were tuned on the sets that benchmarks/boosted.py marks as tuned.

A *stand-in* is a synthetic row that is sampled to match the histograms, and a *draw* is one whole
set of them. The *pilot* is a first, hasty forest. A draw is as noisy as the real rows were, so the
stand-ins that the pilot holds out show, as real rows would, how much there is to learn. Its *depth*
is its best number of rounds times its learning rate.
"""

import logging
import math
from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from ovig.arrays import Flags, Ints, Shorts
from ovig.hashing import mix
from ovig.kernels.threads import map_threads
from ovig.kernels.tree_growth import MOST_LEAVES
from ovig.predictors.boosted_trees import BoostedTrees
from ovig.predictors.coarse_bins import warn_of_coarse_bins
from ovig.predictors.features import Features, choose_features
from ovig.predictors.gap_trees import with_gap_trees
from ovig.predictors.growing import Coder, Examples, Growth, grow
from ovig.predictors.smoothing import gaussian_rows
from ovig.predictors.standins import StandIns
from ovig.predictors.trees import Forest
from ovig.predictors.withheld import Withheld
from ovig.sums.histograms import Histograms

# The sampler may spend `_ROW_WORK` on each stand-in, and `_CELL_WORK` on each of its cells.
_ROW_WORK, _CELL_WORK = 60_000, 600
# The limit on a run at an effort of 1. Large tables of many classes gain little from more.
_MOST_WORK = 8e9
# If the pilot's depth is over `_DEEP`, the sampler has a second run, `_FURTHER` times as long.
_DEEP, _FURTHER = 10, 1.5
# The number of draws that are kept from the end of the sampler's run.
_DRAWS = 3
# The pilot holds out one stand-in in `_HELD_OUT`, and has these leaves, rate and most rounds.
_HELD_OUT, _PILOT_LEAVES, _PILOT_RATE, _PILOT_ROUNDS = 4, 31, 0.2, 150
# The final forests learn at `_RATE`, and go `_LONGER` times as deep as the pilot did.
_RATE, _LONGER = 0.08, 1.35
# At most `_FORESTS` are averaged. Together they may cost `_FORESTS_WORK` times as much as 100
# rounds of the pilot.
_FORESTS, _FORESTS_WORK = 3, 8
# Trees from estimated counts have this many rounds and leaves. Larger ones learn the estimate's
# errors, and interactions of three columns or more that no pair can vouch for.
_ESTIMATE_ROUNDS, _ESTIMATE_LEAVES = 160, 4
# The L2 penalty on the leaves' scores.
_PENALTY = 2.0
# From this many stand-ins, the solve is slow enough to announce.
_SLOW_ROWS = 5_000
_log = logging.getLogger("ovig")


def solve_trees(
    histograms: Histograms,
    directions: Ints,
    effort: float,
    seed: int,
    withheld: Withheld,
    is_estimate: bool = False,
) -> BoostedTrees:
    """Fit trees to the histograms, with a progress bar on a terminal.

    `directions` has an entry for each of the table's columns: 1 if the chance of the second of two
    classes may only rise with it, -1 if it may only fall, and else 0. `effort` multiplies the work.
    The columns that are `withheld` get no features. `is_estimate` says that the counts are smooth
    estimates, as those from noisy ones are.
    """
    standins = StandIns(histograms, effort, seed, is_estimate, withheld)
    layout, classes = histograms.layout, standins.classes
    base = standins.log_weights + standins.log_shares
    if len(classes) < 2 or not standins.screening.columns.any():
        no_trees = Features.none(len(histograms.order)), Forest.blank(0)
        return BoostedTrees(layout, classes, base, *no_trees)
    if len(standins.y) >= _SLOW_ROWS:
        _log.info("fitting trees to %s stand-in rows", f"{len(standins.y):,}")
    # The trees score the second of the stand-ins' classes, which have an order of their own.
    directions = directions[histograms.order] * np.sign(classes[1] - classes[0])
    form = "fitting trees {percentage:3.0f}%|{bar}|"
    quiet = True if _log.level > logging.INFO else None  # With None, only a terminal shows it.
    with tqdm(total=1.001, bar_format=form, delay=1, leave=False, disable=quiet) as bar:
        features, forest = _fit(standins, directions, effort, seed, bar.update)
    warn_of_coarse_bins(standins, [layout.columns.names[j] for j in histograms.order.tolist()])
    return BoostedTrees(layout, classes, base, features, forest)


class _Lessons:
    """Turns draws of stand-ins into the examples that forests are grown on.

    The features and their codes are chosen from the draw `bins`. `directions` are as for
    `solve_trees`, but for the stand-ins' columns and classes.
    """

    def __init__(self, standins: StandIns, bins: Shorts, directions: Ints, seed: int) -> None:
        self._standins, self._seed = standins, seed
        self.features = choose_features(standins, bins, directions != 0)
        self.directions = directions[self.features.first]
        self.focuses = [
            np.flatnonzero(np.isin(self.features.first, each) & np.isin(self.features.second, each))
            for each in standins.screening.interactions
        ]
        rows = self.features.of_standins(standins, bins)
        self.coder = Coder(np.hstack([rows, gaussian_rows(rows, standins.y, mix(seed)).features]))

    def examples(self, bins: Shorts, number: int, held_out: Flags | None = None) -> Examples:
        """Return a draw's examples for the forest of this `number`. The stand-ins come first."""
        standins = self._standins
        rows, y = self.features.of_standins(standins, bins), standins.y
        learned = np.ones(len(y), bool) if held_out is None else ~held_out
        more = gaussian_rows(rows, y, mix(self._seed, number), learned)
        codes, y = np.hstack([*map(self.coder.codes, (rows, more.features))]), np.append(y, more.y)
        weights = np.append(learned, np.full(len(more.y), more.weight)).astype(np.float32)
        base = np.repeat(standins.log_shares[:, None].astype(np.float32), len(y), axis=1)
        return Examples(codes, y, weights, base)


def _fit(
    standins: StandIns,
    directions: Ints,
    effort: float,
    seed: int,
    advance: Callable[[float], object],
) -> tuple[Features, Forest]:
    """Draw stand-ins and boost trees on them. `advance` is told each share of the work."""
    work = _sampling_work(standins, effort)
    count = math.ceil(_DRAWS * math.sqrt(standins.row_effort))
    draws = standins.draws(work, count, lambda share: advance(share / 3))
    lessons = _Lessons(standins, draws[-1], directions, seed)

    held_out = standins.folds(_HELD_OUT) == _HELD_OUT - 1
    limits = _PENALTY, lessons.coder.sizes, lessons.directions, lessons.focuses
    pilot = Growth(_PILOT_ROUNDS, _PILOT_LEAVES, _PILOT_RATE, *limits)
    if standins.is_estimate:
        # No stand-in can show how far an estimate is from the truth, so there is no pilot to ask.
        growth = pilot._replace(rounds=_ESTIMATE_ROUNDS, leaves=_ESTIMATE_LEAVES, rate=_RATE)
        depth, forests = 0.0, _FORESTS
    else:
        depth = _PILOT_RATE * grow(lessons.examples(draws[-1], 0, held_out), pilot, mix(seed, 0))[1]
        growth, forests = _planned(pilot, depth, standins.row_effort)
    if depth > _DEEP:  # Deep trees look at finer detail than a short run gets right.
        draws = standins.draws(_FURTHER * work, count, lambda share: advance(share / 3))
    else:
        advance(1 / 3)

    latest = lessons.examples(draws[-1], 1)

    def forest(number: int) -> Forest:
        examples = lessons.examples(draws[-1 - number % count], number + 1) if number else latest
        step = 1 / (3 * forests * growth.rounds)
        return grow(examples, growth, mix(seed, number + 1), lambda: advance(step))[0]

    mean = Forest.joined([*map_threads(forest, range(forests))], 1 / forests)
    whole = with_gap_trees(mean, standins, lessons.features, latest, growth, seed)
    return lessons.features, lessons.coder.with_thresholds(whole)


def _sampling_work(standins: StandIns, effort: float) -> float:
    """Return the work for a run of the sampler. It keeps in step with that of growing the trees."""
    classes, rows = len(standins.classes), len(standins.y)
    cells = rows * int(standins.screening.columns.sum())
    # Setting up the histograms costs the same for few rows, so a small table counts as larger.
    work = (rows + min(3 * rows, 6000)) * _ROW_WORK + cells * _CELL_WORK
    work *= standins.row_effort * math.sqrt(classes if classes > 2 else 1)
    return min(work, effort * _MOST_WORK)


def _planned(pilot: Growth, depth: float, effort: float) -> tuple[Growth, int]:
    """Return how the forests are to grow after a pilot of this depth, and how many to average."""
    # A pilot that went on learning asks for larger trees, which then need fewer rounds.
    leaves = int(np.clip(0.7 * depth * math.sqrt(depth), 5, MOST_LEAVES - 1))
    size = math.sqrt(leaves / _PILOT_LEAVES)
    rounds = _LONGER * depth / _RATE / math.sqrt(size)
    affordable = effort * _FORESTS_WORK / (size * rounds / 100)
    # If the effort pays for less than half a forest, the one forest takes longer steps.
    haste = float(np.clip(0.5 / affordable, 1, 3))
    growth = pilot._replace(rounds=math.ceil(rounds / haste), leaves=leaves, rate=_RATE * haste)
    return growth, max(round(min(affordable, _FORESTS * effort)), 1)
