"""Gibbs sampling of rows whose histograms match given ones.

The sampler is chaotic: a last bit that differs gives other rows. So every sum here has a fixed
order, and the random numbers are its own.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ovig.arrays import Floats, Ints, Keys, Shorts, Singles
from ovig.kernels.compiling import strict_kernel

NOISE = 2**16 + 2**9
"""The length of the table of Gumbel noise: a stretch for every bin, from any of 2**16 starts."""

_LANES, _ROWS_AT_ONCE = 16, 32
# Costs are compared as whole numbers, of 64 to 1, with the bin in their lowest bits.
_RESOLUTION, _MOST_COST, _BIN_BITS = np.float32(64), np.float32(2**21), 9
_TRIPLE_WEIGHT = np.float32(0.6)


class Target(NamedTuple):
    """One class's histograms, in stand-ins, laid out as in `Marginals`."""

    wanted: Singles
    axes: Ints
    shapes: Ints
    offsets: Ints
    starts: Ints
    """Where each column's bins start on their grid."""
    moves: Ints
    """For each of those bins, its bin in the next coarser grid."""


@intrinsic  # type: ignore[untyped-decorator]
def _add_lines(_: Any, cells: Any, lines: Any, at: Any, out: Any) -> Any:
    """`out[at + a] = Σ cells[line + at + a]` for 16 values of a, kept in registers. Unchecked."""

    def build(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        source, starts, target = (
            context.make_array(kinds.args[n])(context, builder, values[n]) for n in (0, 1, 3)
        )
        vector = ir.VectorType(ir.FloatType(), _LANES)

        def address(array: Any, offset: Any) -> Any:
            start = builder.gep(array.data, [builder.add(offset, values[2])])
            return builder.bitcast(start, vector.as_pointer())

        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        with cgutils.for_range(builder, starts.nitems) as loop:
            line = builder.load(builder.gep(starts.data, [loop.index]))
            more = builder.load(address(source, line), align=4)
            builder.store(builder.fadd(builder.load(total), more), total)
        builder.store(builder.load(total), address(target, values[2].type(0)), align=4)
        return context.get_dummy_value()

    return types.none(cells, lines, types.intp, out), build


@strict_kernel
def _random(state: Keys) -> int:
    """32 bits, from a linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(state[0] >> np.uint64(32))


@strict_kernel
def _permutation(size: int, state: Keys) -> Ints:
    order = np.arange(size)
    for i in range(1, size):
        other = _random(state) * (i + 1) >> 32
        order[i], order[other] = order[other], order[i]
    return order


@strict_kernel
def _lay_out(j: int, placed: Ints, bins: Shorts, target: Target) -> tuple[Ints, Singles, Singles]:
    """The histograms of column j with placed columns, turned so that j's bins lie in lines.

    Gives each one's start and its other two columns with their strides; then what one more row
    would add to the energy in each cell; and by how much that grows with each row there.
    """
    wanted, axes, shapes, offsets, _, _ = target
    layout, found, size = np.empty((len(axes), 7), np.int64), 0, 0
    for h in range(len(axes)):
        for own in range(3):
            u, v = int(own == 0), 2 - int(own == 2)
            if axes[h, own] == j and placed[axes[h, u]] and placed[axes[h, v]]:
                line = shapes[h, own]
                entry = size, axes[h, u], shapes[h, v] * line, axes[h, v], line, h, own
                for n in range(7):
                    layout[found, n] = entry[n]
                found, size = found + 1, size + offsets[h + 1] - offsets[h]
    costs, slopes = np.zeros(size + _LANES, np.float32), np.empty(size, np.float32)
    half, mine = np.float32(0.5), bins[j]
    for at, first, plane, second, line, h, own in layout[:found]:
        u, v, cell = int(own == 0), 2 - int(own == 2), np.uint64(at)
        strides = shapes[h, 1] * shapes[h, 2], shapes[h, 2], 1
        step = strides[own]
        for p in range(shapes[h, u]):
            for q in range(shapes[h, v]):
                start = offsets[h] + p * strides[u] + q * strides[v]
                for a in range(line):
                    costs[cell] = wanted[np.uint64(start + a * step)]
                    cell += np.uint64(1)
        own_costs, own_slopes = costs[at:cell], slopes[at:cell]
        for c in range(len(own_costs)):
            own_slopes[c] = np.float32(2) / (own_costs[c] + half)
            own_costs[c] = (half - own_costs[c]) * own_slopes[c]
        one, other = bins[first], bins[second]
        for i in range(len(mine)):
            cell = np.uint64(one[i] * plane + other[i] * line + mine[i])
            own_costs[cell] += own_slopes[cell]
    return layout[:found], costs, slopes


@strict_kernel
def _find_lines(bins: Shorts, start: int, layout: Ints, lines: Ints) -> None:
    """For a block of rows, where each one's line starts in each histogram."""
    for m in range(len(layout)):
        at, plane, line = layout[m, 0], layout[m, 2], layout[m, 4]
        one, other = bins[layout[m, 1], start:], bins[layout[m, 3], start:]
        for i in range(min(len(lines), len(one))):
            lines[i, m] = at + one[i] * plane + other[i] * line


@strict_kernel
def _price(costs: Singles, slopes: Singles, lines: Ints, old: int, size: int, out: Singles) -> None:
    """What one row would add to the energy in each bin, once it has left the bin `old`."""
    for at in range(0, size, _LANES):
        _add_lines(costs, lines, at, out)
    own = np.float32(0)
    for line in lines:
        own += slopes[np.uint64(line + old)]
    out[old] -= own


@strict_kernel
def _move(costs: Singles, slopes: Singles, lines: Ints, old: int, new: int) -> None:
    if new != old:
        for line in lines:
            left, entered = np.uint64(line + old), np.uint64(line + new)
            costs[left] -= slopes[left]
            costs[entered] += slopes[entered]


@strict_kernel
def _resample(
    j: int,
    placed: Ints,
    bins: tuple[Shorts, Shorts],
    targets: tuple[Target, Target],
    mass: Floats,
    coldness: float,
    noise: Singles,
    state: Keys,
) -> None:
    """Draw column j of each row anew, given its `placed` columns. `mass` is j's own histogram."""
    (fine, coarse), (pairs, triples) = bins, targets
    layout2, costs2, slopes2 = _lay_out(j, placed, fine, pairs)
    layout3, costs3, slopes3 = _lay_out(j, placed, coarse, triples)
    down = pairs.moves[pairs.starts[j] : pairs.starts[j + 1]]
    size, rows, cold = len(down), fine.shape[1], np.float32(coldness)
    energy2, energy3 = np.empty(size + _LANES, np.float32), np.empty(size + _LANES, np.float32)
    spread, surprise = np.empty(size, np.float32), np.empty(size, np.float32)
    for a in range(size):  # Rounded, because logarithms differ in their last bit between machines.
        surprise[a] = np.rint(-64 * np.log(mass[a])) / 64
    lines2 = np.empty((_ROWS_AT_ONCE, len(layout2)), np.int64)
    lines3 = np.empty((_ROWS_AT_ONCE, len(layout3)), np.int64)
    for start in range(0, rows, _ROWS_AT_ONCE):
        _find_lines(fine, start, layout2, lines2)
        _find_lines(coarse, start, layout3, lines3)
        for r in range(min(_ROWS_AT_ONCE, rows - start)):
            old = int(fine[j, start + r])
            _price(costs2, slopes2, lines2[r], old, size, energy2)
            _price(costs3, slopes3, lines3[r], down[old], down[-1] + 1, energy3)
            for a in range(size):
                spread[a] = energy3[np.uint64(down[a])]
            # The least cost after Gumbel noise is a draw in proportion to exp(-cost).
            luck, best = noise[_random(state) >> 16 :], np.int32(2**31 - 1)
            for a in range(size):
                cost = (energy2[a] + _TRIPLE_WEIGHT * spread[a]) * cold + surprise[a] - luck[a]
                whole = np.int32(min(max(cost * _RESOLUTION, -_MOST_COST), _MOST_COST))
                best = min(best, np.int32((whole << _BIN_BITS) + a))
            new = int(best & (2**_BIN_BITS - 1))
            _move(costs2, slopes2, lines2[r], old, new)
            _move(costs3, slopes3, lines3[r], down[old], down[new])
            fine[j, start + r], coarse[j, start + r] = new, down[new]


@strict_kernel
def _deal(weights: Floats, groups: Ints, members: Shorts, state: Keys) -> Shorts:
    """Give each row a bin of the group that it is a member of, in proportion to `weights`."""
    count = groups[-1] + 1
    mass, rows, at = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
    for b in range(len(groups) - 1, -1, -1):
        mass[groups[b]] += weights[b]
        at[groups[b]] = b
    for g in members:
        rows[g] += 1
    due = np.empty(count)
    for g in range(count):
        due[g] = (_random(state) + 0.5) / 2**32 * mass[g] / rows[g]
    bins = np.empty_like(members)
    for i in _permutation(len(members), state):
        g = members[i]
        while due[g] >= weights[at[g]] and at[g] + 1 < len(groups) and groups[at[g] + 1] == g:
            due[g] -= weights[at[g]]
            at[g] += 1
        bins[i] = at[g]
        due[g] += mass[g] / rows[g]
    return bins


@strict_kernel
def draw(
    singles: Target, pairs: Target, triples: Target, schedule: Floats, noise: Singles, state: Keys,
    out: Shorts,
) -> None:  # fmt: skip
    """Fill `out`, (columns, rows), with bins of `singles`, in a sweep for each of `schedule`.

    The energy is Σ (have − want)² / (want + ½) over the cells of the pairs and triples. The first
    sweep places the columns one by one.
    """
    width, rows = out.shape
    fine, coarse = np.zeros((width + 1, rows), np.uint16), np.zeros((width + 1, rows), np.uint16)
    weights, masses = singles.wanted.astype(np.float64), np.zeros(pairs.starts[-1])
    placed, order = np.zeros(width + 1, np.int64), _permutation(width, state)
    placed[width] = 1
    for sweep in range(len(schedule)):
        for j in order:
            mass = masses[pairs.starts[j] : pairs.starts[j + 1]]
            if not sweep:
                for b in range(singles.starts[j], singles.starts[j + 1]):
                    mass[singles.moves[b]] += weights[b]
                dealt = _deal(mass, np.zeros(len(mass), np.int64), fine[j], state)
                for i in range(rows):
                    fine[j, i], coarse[j, i] = dealt[i], pairs.moves[pairs.starts[j] + dealt[i]]
            if width > 1 and (sweep or j != order[0]):
                bins, targets = (fine, coarse), (pairs, triples)
                _resample(j, placed, bins, targets, mass, schedule[sweep], noise, state)
            placed[j] = 1
    for j in range(width):
        own = slice(singles.starts[j], singles.starts[j + 1])
        dealt = _deal(weights[own], singles.moves[own], fine[j], state)
        for i in range(rows):
            out[j, i] = dealt[i]
