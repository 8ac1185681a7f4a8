"""Gradient boosting from histograms: fitting trees to stand-in rows.

Work is counted in rough nanoseconds of one core. No clock is read, or results would differ.
The constants were tuned on the sets that benchmarks/boosted.py marks as tuned.

A *stand-in* is a synthetic row that is sampled to match the histograms, and a *draw* is one whole
set of them. The *pilot* is the first forest, which shows how much there is to learn.
"""

import logging
import math
from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from ovig.arrays import Floats, Ints, Shorts
from ovig.hashing import mix
from ovig.kernels.threads import map_threads
from ovig.predictors.boosted_trees import BoostedTrees
from ovig.predictors.features import Features, choose_features
from ovig.predictors.gap_trees import unforeseen_gaps, with_gap_trees
from ovig.predictors.growing import Examples, Growth, grow
from ovig.predictors.smoothing import smoothed
from ovig.predictors.standins import StandIns
from ovig.predictors.trees import Forest
from ovig.sums.histograms import Histograms

# The pilot holds out one stand-in in `_HELD_OUT`, and has these leaves, rate and most rounds.
_HELD_OUT, _PILOT_LEAVES, _PILOT_RATE, _PILOT_ROUNDS = 7, 31, 0.25, 100
P = dict(w1=1.2, w2=0.25, w2max=4, rate=0.12, longer=1.3, lv=2.5, lmin=6, lmax=127, tw=3.0, l2=1.0, pw=0, maxf=4, gaps=1)
_SLOW_ROWS = 5_000
_log = logging.getLogger("ovig")
INFO = {}


def solve_trees(histograms: Histograms, directions: Ints, effort: float, seed: int) -> BoostedTrees:
    standins = StandIns(histograms, effort, seed)
    if len(standins.classes) < 2 or not len(histograms.order):
        features, forest = Features.none(len(histograms.order)), Forest.blank(*np.zeros((2, 0), np.int64))
        return BoostedTrees(histograms.layout, standins.classes, standins.log_weights, features, forest)
    import time
    t0 = time.process_time()
    directions = directions[histograms.order] * np.sign(standins.classes[1] - standins.classes[0])
    y, width = standins.y, int(standins.columns.sum())
    trees = 1 if len(standins.classes) == 2 else len(standins.classes)
    effort /= max(len(y) / 100_000, 1)
    unit = effort * (4e7 * min(len(y) / 2000, 1) + len(y) * (6000 + 200 * width)) * math.sqrt(trees)
    (bins,) = standins.draws(P["w1"] * unit)
    t1 = time.process_time()
    features = choose_features(standins, bins, directions != 0)
    directions = directions[features.first]
    seeds = (mix(seed, np.arange(64)) >> np.uint64(40)).tolist()
    held_out = (np.arange(len(y)) - np.searchsorted(y, y)) % _HELD_OUT == _HELD_OUT - 1
    trial = Growth(_PILOT_ROUNDS, _PILOT_LEAVES, _PILOT_RATE, P["l2"], directions)
    examples = Examples(features.of_standins(standins, bins), y, held_out=held_out)
    pilot, best = grow(smoothed(examples, seeds[0]), trial, seeds[0], lambda: None)
    t2 = time.process_time()
    depth = best * _PILOT_RATE
    leaves = int(np.clip(P["lv"] * depth, P["lmin"], P["lmax"]))
    rounds = math.ceil(P["longer"] * depth / P["rate"] * math.sqrt(_PILOT_LEAVES / leaves))
    growth = Growth(rounds, leaves, P["rate"], P["l2"], directions)
    size = rounds / 100 * math.sqrt(leaves / _PILOT_LEAVES)
    count = int(np.clip(round(effort * P["tw"] / size), 1, P["maxf"] * max(effort, 1)))
    draws = standins.draws(min(max(P["w2"] * depth, 1), P["w2max"]) * unit, count)
    t3 = time.process_time()

    def forest(n: int) -> Forest:
        examples = Examples(features.of_standins(standins, draws[n]), y)
        return grow(smoothed(examples, seeds[n + 1]), growth, seeds[n + 1], lambda: None)[0]

    forests = [*map_threads(forest, range(count))]
    weights = [1 / (count + P["pw"])] * count
    if P["pw"]:
        forests.append(pilot)
        weights.append(P["pw"] / (count + P["pw"]))
    main = Forest.joined(forests, weights)
    t4 = time.process_time()
    if P["gaps"]:
        main = with_gap_trees(main, standins, features, draws[-1], growth, effort, seeds[-1])
    INFO.update(t=[t1 - t0, t2 - t1, t3 - t2, t4 - t3, time.process_time() - t4], depth=depth, count=count)
    return BoostedTrees(histograms.layout, standins.classes, standins.log_weights, features, main)
