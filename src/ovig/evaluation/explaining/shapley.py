"""Which coalitions of players to value, and how their values make Shapley values."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints
from ovig.hashing import mix

_MOST_EXACT = 7
_COALITIONS = 2**_MOST_EXACT


class Design(NamedTuple):
    """Coalition c has the players whose `ranks[orders[c]]` are below `sizes[c]`.

    Player i joins coalition `before[i, s]` to make `after[i, s]`, which counts by `weights[s]`.
    """

    ranks: Ints
    orders: Ints
    sizes: Ints
    before: Ints
    after: Ints
    weights: Floats

    def members(self, coalitions: slice) -> Flags:
        """(coalitions, players)"""
        return self.ranks[self.orders[coalitions]] < self.sizes[coalitions, None]

    def shares(self, values: Floats) -> Floats:
        """(games, players) from (games, coalitions)."""
        return (values[:, self.after] - values[:, self.before]) @ self.weights


@lru_cache(maxsize=256)
def design(players: int) -> Design:
    """Every coalition of a few players, or else those along a few fixed orders; the empty first."""
    return _exact(players) if players <= _MOST_EXACT else _sampled(players)


def leave_one_out(players: int) -> Design:
    """Everyone, and then all but each. Its shares are what each player adds by coming last."""
    every, out = np.arange(players + 1), np.eye(players + 1, players, -1, np.int64)
    return Design(out, every, np.ones_like(every), every[1:, None], 0 * every[1:, None], np.ones(1))


def _exact(players: int) -> Design:
    every, bits = np.arange(2**players), 1 << np.arange(players)
    outside = (every[:, None] & bits == 0).astype(np.int64)
    before = np.nonzero(outside.T)[1].reshape(players, len(every) // 2)
    others = np.bitwise_count(np.arange(len(every) // 2)).tolist()
    weights = np.array([1 / (players * math.comb(players - 1, size)) for size in others])
    return Design(outside, every, np.ones_like(every), before, before + bits[:, None], weights)


def _sampled(players: int) -> Design:
    """Each order is also walked backwards, which is exact for players that interact in pairs."""
    pairs = max(1, _COALITIONS // (2 * (players - 1)))
    ranks = mix(np.arange(pairs)[:, None], np.arange(players)).argsort(axis=1)
    ranks = np.concatenate([ranks, players - 1 - ranks])
    count, inner = len(ranks), np.arange(1, players)
    orders = np.concatenate([[0], np.repeat(np.arange(count), players - 1), [0]])
    sizes = np.concatenate([[0], np.tile(inner, count), [players]])
    places = np.zeros((count, players + 1), np.int64)
    places[orders, sizes], places[:, -1] = np.arange(len(orders)), len(orders) - 1
    before, after = (np.take_along_axis(places, ranks + step, axis=1).T for step in (0, 1))
    return Design(ranks, orders, sizes, before, after, np.full(count, 1 / count))
