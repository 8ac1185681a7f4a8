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
from ovig.predictors.growing import Coder, Examples, Growth, grow
from ovig.predictors.smoothing import smoothed
from ovig.predictors.standins import StandIns
from ovig.predictors.trees import Forest
from ovig.sums.histograms import Histograms

# The pilot holds out one stand-in in `_HELD_OUT`, and has these leaves, rate and most rounds.
_HELD_OUT, _PILOT_LEAVES, _PILOT_RATE, _PILOT_ROUNDS = 7, 31, 0.25, 100
P = dict(w1=1.2, w2=0.25, w2max=4, rate=0.12, longer=1.3, lv=2.5, lmin=6, lmax=127, tw=3.0, l2=1.0, prate=0.2, prounds=150, maxf=4, gaps=1)
_SLOW_ROWS = 5_000
_log = logging.getLogger("ovig")
INFO = {}


def solve_trees(histograms: Histograms, directions: Ints, effort: float, seed: int) -> BoostedTrees:
    standins = StandIns(histograms, effort, seed)
    if len(standins.classes) < 2 or not len(histograms.order):
        features, forest = Features.none(len(histograms.order)), Forest.blank(0)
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
    shares = np.round(np.log(np.bincount(y) / len(y)), 4)
    first = features.of_standins(standins, bins)
    extra = smoothed(first[:, ~held_out], y[~held_out], seeds[0])
    coder = Coder(np.hstack([first, extra[0]]) if len(extra[1]) else first)

    def examples(rows, held_out, seed):
        more, more_y, weight = smoothed(rows[:, ~held_out] if len(extra[1]) else rows, y[~held_out], seed)
        all_y = np.append(y, more_y)
        weights = np.append(~held_out, np.full(len(more_y), weight)).astype(np.float32)
        base = np.repeat(shares[:, None], len(all_y), axis=1).astype(np.float32)
        return Examples(np.hstack([coder.codes(rows), coder.codes(more)]), all_y, weights, base)

    trial = Growth(P["prounds"], _PILOT_LEAVES, P["prate"], P["l2"], coder.sizes, directions)
    pilot, best = grow(examples(first, held_out, seeds[0]), trial, seeds[0], lambda: None)
    t2 = time.process_time()
    depth = best * P["prate"]
    leaves = int(np.clip(P["lv"] * depth, P["lmin"], P["lmax"]))
    rounds = math.ceil(P["longer"] * depth / P["rate"] * math.sqrt(_PILOT_LEAVES / leaves))
    growth = Growth(rounds, leaves, P["rate"], P["l2"], coder.sizes, directions)
    size = rounds / 100 * math.sqrt(leaves / _PILOT_LEAVES)
    count = int(np.clip(round(effort * P["tw"] / size), 1, P["maxf"] * max(effort, 1)))
    draws = standins.draws(min(max(P["w2"] * depth, 1), P["w2max"]) * unit, count)
    t3 = time.process_time()

    def forest(n: int) -> Forest:
        own = examples(features.of_standins(standins, draws[n]), np.zeros(len(y), bool), seeds[n + 1])
        if n == count - 1:
            last.append(own)
        return grow(own, growth, seeds[n + 1], lambda: None)[0]

    last = []
    main = Forest.joined([*map_threads(forest, range(count))], 1 / count)
    t4 = time.process_time()
    if P["gaps"]:
        main = with_gap_trees(main, standins, features, last[0], growth, effort, seeds[-1])
    INFO.update(t=[t1 - t0, t2 - t1, t3 - t2, t4 - t3, time.process_time() - t4], depth=depth, count=count)
    return BoostedTrees(histograms.layout, standins.classes, standins.log_weights + shares, features, coder.with_thresholds(main))
