"""Trees for gaps that were never learned, as when a column that was always filled goes missing."""

import math

import numpy as np

from ovig.arrays import Flags, Floats, Ints, Shorts
from ovig.kernels.tree_growth import add_coded_scores, set_chances
from ovig.kernels.threads import map_threads
from ovig.predictors.features import Features
from ovig.predictors.growing import Examples, Growth, grow
from ovig.predictors.standins import StandIns
from ovig.predictors.trees import Forest
from ovig.sums.grid import GAP_KEY

# A column has too few gaps to learn from if it has fewer than both this count and this share.
_FEW_GAPS, _FEW_GAPS_SHARE = 20, 0.02
# Even so few are learned from if their classes are this much likelier than by chance, as a log.
_TELLING_GAPS = 7
G = dict(harm=0.012, rows=6000, rounds=1.0, rate=0.3, leaves=31, most=16, trial=512, l2=5)
INFO = {}


def unforeseen_gaps(standins: StandIns) -> Flags:
    """Return which columns had too few gaps for the trees to have learned what one means."""
    ends, rows = standins.grid.starts[1:] - 1, standins.rows[:, None]
    gaps = standins.counts[:, ends] * (standins.grid.edges[ends] == GAP_KEY)
    total = gaps.sum(axis=0)
    lifts = np.where(gaps > 0, gaps / np.maximum(total, 1e-9) / (rows / rows.sum()), 1)
    is_telling = np.round((gaps * np.log(lifts)).sum(axis=0), 3) > _TELLING_GAPS
    unforeseen: Flags = (total < min(_FEW_GAPS, _FEW_GAPS_SHARE * rows.sum())) & ~is_telling
    return unforeseen & standins.columns


def with_gap_trees(main, standins, features, examples, growth, effort, seed):
    columns, classes = unforeseen_gaps(standins), len(standins.classes)
    main.spread_gaps(columns[features.first] & columns[features.second])
    if len(standins.y) < 200 or standins.columns.sum() < 2:
        return main
    y = standins.y

    def asked(n, j):
        keep = np.linspace(0, len(y) - 1, min(n, len(y))).astype(int)
        codes, scores = examples.codes.take(keep, axis=1), examples.base.take(keep, axis=1)
        codes[features.using(j)] = 0
        add_coded_scores(main.as_trees(), codes, scores, False)
        return Examples(codes, y[keep], examples.weights[keep], scores)

    def brier(j) -> float:
        own = asked(G["trial"], j)
        chances = np.empty_like(own.base)
        set_chances(own.base, chances)
        return float(np.square(chances - (own.y == np.arange(classes)[:, None]), dtype=float).sum() / len(own.y))

    whole = brier(-1)
    gains = main.gains(len(features.slots))
    tried = sorted(np.flatnonzero(columns).tolist(), key=lambda j: -gains[features.using(j)].sum())[: G["most"]]
    harms = {j: round(brier(j) - whole, 4) for j in tried}
    needy = [j for j in tried if harms[j] > G["harm"]]
    INFO["harms"] = sorted(harms.values())[::-1]
    rounds = math.ceil(G["rounds"] * growth.rounds * growth.rate / G["rate"] / 3)
    hasty = growth._replace(rounds=rounds, rate=G["rate"], leaves=min(growth.leaves, G["leaves"]), penalty=G["l2"])

    def mend(j):
        return grow(asked(G["rows"], j), hasty, seed, lambda: None)[0].only_for_gaps(int(features.using(j).argmax()))

    return Forest.joined([main, *map_threads(mend, needy)])
