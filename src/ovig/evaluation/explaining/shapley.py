"""Which coalitions of players to evaluate, and how their worths combine into Shapley values.

A *player* is a cell or a word of one row, and a *coalition* is a subset of the players. Its *worth*
is the model's log-odds for the row with only those players.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ovig.arrays import Flags, Floats, Ints
from ovig.hashing import mix

# Up to this many players every coalition is evaluated. More players get about as many coalitions,
# or as many as one order of the players and its reverse need.
_MAX_EXACT = 7
_COALITIONS = 2**_MAX_EXACT


class Design(NamedTuple):
    """A list of coalitions, and the differences between them that make each player's value.

    Coalition c has the players whose entries in `ranks[orders[c]]` are below `sizes[c]`. In its
    step s, player i joins the coalition `before[i, s]` to make `after[i, s]`. The player's value is
    the sum of what it adds in each step, times `weights[s]`.
    """

    ranks: Ints
    orders: Ints
    sizes: Ints
    before: Ints
    after: Ints
    weights: Floats

    def members(self, coalitions: slice) -> Flags:
        """Return who is in each of these coalitions, as (coalitions, players)."""
        return self.ranks[self.orders[coalitions]] < self.sizes[coalitions, None]

    def values(self, worths: Floats) -> Floats:
        """Return the values, (games, players), from the coalitions' worths, (games, coalitions)."""
        return (worths[:, self.after] - worths[:, self.before]) @ self.weights


@lru_cache(maxsize=256)
def shapley_design(players: int) -> Design:
    """Return a design for Shapley values, exact for a few players. Its first coalition is empty."""
    return _exact(players) if players <= _MAX_EXACT else _sampled(players)


def leave_one_out(players: int) -> Design:
    """Return a design for what each player adds by joining last. Its first coalition is full."""
    every, out = np.arange(players + 1), np.eye(players + 1, players, -1, np.int64)
    full = np.zeros((players, 1), np.int64)
    return Design(out, every, np.ones_like(every), every[1:, None], full, np.ones(1))


def _exact(players: int) -> Design:
    """Return the design with every coalition. Coalition c has the players whose bits are in c."""
    every, bits = np.arange(2**players), 1 << np.arange(players)
    outside = (every[:, None] & bits == 0).astype(np.int64)
    before = np.nonzero(outside.T)[1].reshape(players, len(every) // 2)
    others = np.bitwise_count(np.arange(len(every) // 2)).tolist()
    weights = np.array([1 / (players * math.comb(players - 1, size)) for size in others])
    return Design(outside, every, np.ones_like(every), before, before + bits[:, None], weights)


def _sampled(players: int) -> Design:
    """Return the design in which the players join one by one, in a few fixed random orders.

    Each order is also taken in reverse, which makes it exact for players that interact in pairs.
    """
    pairs = max(1, _COALITIONS // (2 * (players - 1)))
    ranks = mix(np.arange(pairs)[:, None], np.arange(players)).argsort(axis=1)
    ranks = np.concatenate([ranks, players - 1 - ranks])
    count, inner = len(ranks), np.arange(1, players)
    # All the orders share the empty coalition, which is first, and the full one, which is last.
    orders = np.concatenate([[0], np.repeat(np.arange(count), players - 1), [0]])
    sizes = np.concatenate([[0], np.tile(inner, count), [players]])
    places = np.zeros((count, players + 1), np.int64)
    places[orders, sizes], places[:, -1] = np.arange(len(orders)), len(orders) - 1
    before, after = (np.take_along_axis(places, ranks + step, axis=1).T for step in (0, 1))
    return Design(ranks, orders, sizes, before, after, np.full(count, 1 / count))
