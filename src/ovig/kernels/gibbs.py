"""Gibbs sampling of rows whose histograms match given ones. `boosted` fits its trees to such rows.

The sampler lowers an energy, Σ (have − want)² / (want + ½) over the cells of the histograms of
pairs and triples of columns. Single columns have the finest grid of bins, pairs a coarser one
(`fine` below), and triples the coarsest (`coarse`).

The sampler is chaotic: a last bit that differs gives other rows. So every sum here has a fixed
order, and the random numbers come from a generator of its own, whose `state` is an array of one
integer that each draw updates.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ovig.arrays import Floats, Ints, Keys, Shorts, Singles
from ovig.kernels.compiling import strict_kernel

NOISE_LENGTH = 2**16 + 2**9
"""The length of the table of Gumbel noise. A draw reads a value for each bin, from any of 2**16
starts."""

_LANES, _ROWS_AT_ONCE = 16, 32
# Costs are compared as whole numbers of 64ths, with the bin in their lowest bits, so that one
# minimum finds both.
_RESOLUTION, _MOST_COST, _BIN_BITS = np.float32(64), np.float32(2**21), 9
# The weight of the triples' energy, where that of the pairs is 1.
_TRIPLE_WEIGHT = np.float32(0.6)


class TargetHistograms(NamedTuple):
    """One class's histograms of single columns, pairs or triples, laid out as in `Marginals`."""

    wanted: Singles
    """How many of the drawn rows each cell should get, one histogram after another."""
    axes: Ints
    """(histograms, 3) the columns of each, with -1 for an axis that it lacks."""
    shapes: Ints
    """(histograms, 3) the number of bins along each axis."""
    offsets: Ints
    """Where each histogram starts in `wanted`, and where the last ends."""
    starts: Ints
    """Where each column starts among the bins of all columns, and where the last ends."""
    moves: Ints
    """For each of those bins, the bin of its column that holds it in the next coarser grid."""


@intrinsic  # type: ignore[untyped-decorator]
def _add_lines(_: Any, cells: Any, lines: Any, at: Any, out: Any) -> Any:
    """Set `out[at + a]` to Σ `cells[line + at + a]` over the `lines`, for each a below `_LANES`.

    This is one of numba's intrinsics, like those of `lanes.py`. It keeps the float32 sums in
    registers, and checks no index.
    """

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
    """Return 32 random bits, from a linear congruential generator.

    `state[0]` is the generator's state, and is advanced in place.
    """
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(state[0] >> np.uint64(32))


@strict_kernel
def _permutation(size: int, state: Keys) -> Ints:
    """Return `range(size)` in a random order.

    `state` is the random generator's state, and is advanced in place.
    """
    order = np.arange(size)
    for i in range(1, size):
        other = _random(state) * (i + 1) >> 32
        order[i], order[other] = order[other], order[i]
    return order


@strict_kernel
def _cost_tables(
    j: int, placed: Ints, bins: Shorts, target: TargetHistograms
) -> tuple[Ints, Singles, Singles]:
    """Tabulate the cost of one more row in each cell of the histograms that have column j.

    Only histograms whose other columns are `placed` count. Each is transposed so that j is its last
    axis, which makes the cells that a row could move between one contiguous *line*. `bins` is
    (columns + 1, rows), the rows' present bins. Three arrays are returned:

    layout : (histograms, 7). For each: its start in `costs`, one other column and its stride, the
        second other column and its stride, its number in `target`, and which of its axes j is.
    costs : what one more row would add to the energy in each cell, and then `_LANES` zeros.
    slopes : by how much a cell's cost grows with each row that enters it.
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
    """Write to `lines`, (rows of a block, histograms), where each row's line starts in the costs.

    The block begins at row `start`. `layout` is from `_cost_tables`.
    """
    for m in range(len(layout)):
        at, plane, line = layout[m, 0], layout[m, 2], layout[m, 4]
        one, other = bins[layout[m, 1], start:], bins[layout[m, 3], start:]
        for i in range(min(len(lines), len(one))):
            lines[i, m] = at + one[i] * plane + other[i] * line


@strict_kernel
def _bin_costs(
    costs: Singles, slopes: Singles, lines: Ints, old: int, size: int, out: Singles
) -> None:
    """Write to `out` what a row would add to the energy in each of `size` bins of one column.

    The row has these `lines`, and is taken to have left its bin `old` first. Whole vectors are
    written, so `out` needs `_LANES` spare entries.
    """
    for at in range(0, size, _LANES):
        _add_lines(costs, lines, at, out)
    own = np.float32(0)
    for line in lines:
        own += slopes[np.uint64(line + old)]
    out[old] -= own


@strict_kernel
def _move_row(costs: Singles, slopes: Singles, lines: Ints, old: int, new: int) -> None:
    """Update `costs` for a row with these `lines` that moves from bin `old` to bin `new`."""
    if new != old:
        for line in lines:
            left, entered = np.uint64(line + old), np.uint64(line + new)
            costs[left] -= slopes[left]
            costs[entered] += slopes[entered]


@strict_kernel
def _resample_column(
    j: int,
    placed: Ints,
    bins: tuple[Shorts, Shorts],
    targets: tuple[TargetHistograms, TargetHistograms],
    mass: Floats,
    coldness: float,
    noise: Singles,
    state: Keys,
) -> None:
    """Draw column j of each row anew, given its other columns that are `placed`.

    A bin's chance is in proportion to mass · exp(-coldness · energy), so `coldness` is the inverse
    temperature. `noise` holds Gumbel noise that was drawn beforehand. `state` is the random
    generator's state, and is advanced in place.

    placed : (columns + 1,), 1 for each column that has been given bins.
    bins : the rows' bins on the grids of the pairs and of the triples, each (columns + 1, rows).
        Column j of both is overwritten.
    targets : the histograms of the pairs and of the triples.
    mass : column j's own histogram, on the grid of the pairs.
    """
    (fine, coarse), (pairs, triples) = bins, targets
    pair_layout, pair_costs, pair_slopes = _cost_tables(j, placed, fine, pairs)
    triple_layout, triple_costs, triple_slopes = _cost_tables(j, placed, coarse, triples)
    # For each of the column's fine bins, the coarse bin that holds it.
    parent = pairs.moves[pairs.starts[j] : pairs.starts[j + 1]]
    size, rows, cold = len(parent), fine.shape[1], np.float32(coldness)
    by_pairs, by_triples = np.empty(size + _LANES, np.float32), np.empty(size + _LANES, np.float32)
    spread, prior = np.empty(size, np.float32), np.empty(size, np.float32)
    for a in range(size):  # Rounded, because logarithms differ in their last bit between machines.
        prior[a] = np.rint(-64 * np.log(mass[a])) / 64
    pair_lines = np.empty((_ROWS_AT_ONCE, len(pair_layout)), np.int64)
    triple_lines = np.empty((_ROWS_AT_ONCE, len(triple_layout)), np.int64)
    for start in range(0, rows, _ROWS_AT_ONCE):
        _find_lines(fine, start, pair_layout, pair_lines)
        _find_lines(coarse, start, triple_layout, triple_lines)
        for r in range(min(_ROWS_AT_ONCE, rows - start)):
            old = int(fine[j, start + r])
            _bin_costs(pair_costs, pair_slopes, pair_lines[r], old, size, by_pairs)
            _bin_costs(
                triple_costs,
                triple_slopes,
                triple_lines[r],
                parent[old],
                parent[-1] + 1,
                by_triples,
            )
            for a in range(size):
                spread[a] = by_triples[np.uint64(parent[a])]
            # The least cost after Gumbel noise is a draw in proportion to exp(-cost).
            gumbel, best = noise[_random(state) >> 16 :], np.int32(2**31 - 1)
            for a in range(size):
                cost = (by_pairs[a] + _TRIPLE_WEIGHT * spread[a]) * cold + prior[a] - gumbel[a]
                whole = np.int32(min(max(cost * _RESOLUTION, -_MOST_COST), _MOST_COST))
                best = min(best, np.int32((whole << _BIN_BITS) + a))
            new = int(best & (2**_BIN_BITS - 1))
            _move_row(pair_costs, pair_slopes, pair_lines[r], old, new)
            _move_row(triple_costs, triple_slopes, triple_lines[r], parent[old], parent[new])
            fine[j, start + r], coarse[j, start + r] = new, parent[new]


@strict_kernel
def _deal_bins(weights: Floats, groups: Ints, members: Shorts, state: Keys) -> Shorts:
    """Return a bin for each row, from among those of its group, in proportion to `weights`.

    This is systematic sampling over the rows in a random order, so each bin gets its share to
    within a row. The result indexes `weights`. `state` is the random generator's state, and is
    advanced in place.

    weights, groups : (bins,), the weight of each bin, and its group's number, in ascending order.
    members : (rows,), the group of each row.
    """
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
def draw_rows(
    singles: TargetHistograms,
    pairs: TargetHistograms,
    triples: TargetHistograms,
    schedule: Floats,
    noise: Singles,
    state: Keys,
    out: Shorts,
) -> None:
    """Fill `out`, (columns, rows), with bins on the grid of `singles` that match the histograms.

    `schedule` has the coldness (inverse temperature) of each sweep over the columns. The first
    sweep places the columns one by one, each given those before it. After the last, each bin on the
    grid of the pairs is split among the finer ones that it holds. `noise` is `NOISE_LENGTH` draws
    of Gumbel noise. `state` is the random generator's state, and is advanced in place.
    """
    width, rows = out.shape
    fine, coarse = np.zeros((width + 1, rows), np.uint16), np.zeros((width + 1, rows), np.uint16)
    weights, masses = singles.wanted.astype(np.float64), np.zeros(pairs.starts[-1])
    placed, order = np.zeros(width + 1, np.int64), _permutation(width, state)
    # The extra column, which the axis -1 refers to, has every row in bin 0.
    placed[width] = 1
    for sweep in range(len(schedule)):
        for j in order:
            mass = masses[pairs.starts[j] : pairs.starts[j + 1]]
            if not sweep:
                for b in range(singles.starts[j], singles.starts[j + 1]):
                    mass[singles.moves[b]] += weights[b]
                dealt = _deal_bins(mass, np.zeros(len(mass), np.int64), fine[j], state)
                for i in range(rows):
                    fine[j, i], coarse[j, i] = dealt[i], pairs.moves[pairs.starts[j] + dealt[i]]
            if width > 1 and (sweep or j != order[0]):
                bins, targets = (fine, coarse), (pairs, triples)
                _resample_column(j, placed, bins, targets, mass, schedule[sweep], noise, state)
            placed[j] = 1
    for j in range(width):
        own = slice(singles.starts[j], singles.starts[j + 1])
        dealt = _deal_bins(weights[own], singles.moves[own], fine[j], state)
        for i in range(rows):
            out[j, i] = dealt[i]
