"""Gibbs sampling of rows whose histograms match given ones. `boosted` fits its trees to such rows.

The sampler lowers an energy, Σ (have − want)² / (want + ½) over the cells of some histograms. They
are of a few *kinds*, such as pairs and triples, and each kind has its own grid of bins. Each grid
coarsens the one before, so a row's bin in the first decides its bin in the others.

The sampler is chaotic: a last bit that differs gives other rows. So every sum here has a fixed
order, and the random numbers come from `random_bits.py`.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ovig.arrays import Bytes, Flags, Floats, Ints, Keys, Shorts, Singles
from ovig.kernels.compiling import strict_kernel, strict_loop
from ovig.kernels.random_bits import permutation, random_bits

MOST_BINS, MOST_CELLS = 2**8, 2**16
"""The most bins of a column, and cells of a histogram, that the sampler's small integers hold."""

NOISE_LENGTH = 2**16 + MOST_BINS
"""The length of the table of Gumbel noise. A draw reads a value for each bin, from any of 2**16
starts."""

# The lengths of the vectors in which the costs of few, some and many bins are added up.
_NARROW, _MIDDLING, _WIDE = 4, 16, 64
# The rows' lines are kept in blocks of this many rows, so that one row's lie close together.
_BLOCK = 32
# Costs are compared as whole numbers of 64ths, with the bin in their lowest bits, so that one
# minimum finds both.
_RESOLUTION, _MOST_COST = np.float32(64), np.float32(2**21)


class Shapes(NamedTuple):
    """The histograms that the rows are to match, in the order of their kinds."""

    kinds: Ints
    """The kind of each histogram."""
    axes: Ints
    """(histograms, most axes) the columns of each, padded in front with -1."""
    sizes: Ints
    """(kinds, columns) the number of bins in each kind's grid."""
    parents: Bytes
    """(kinds, columns, `MOST_BINS`) for each bin of a grid, the bin that holds it in the next
    kind's grid. The last kind's are all 0."""


class Targets(NamedTuple):
    """The cells of those histograms that one class fills. Most are empty, and are left out."""

    wanted: Singles
    """How many of the drawn rows each cell should get, one histogram after another."""
    starts: Ints
    """Where each histogram starts in `wanted`, and where the last ends."""
    bins: Bytes
    """The bins of each cell: for each histogram in turn, an array of (its axes, its cells)."""
    bin_starts: Ints
    """Where each histogram starts in `bins`."""


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _add_lines(
    _: Any, costs: Any, bases: Any, lines: Any, span: Any, row: Any, at: Any, out: Any, lanes: Any
) -> Any:
    """Set `out[at + a]` to the sum of a row's lines in `costs`, for each a below `lanes`.

    The row's line in histogram m starts at `bases[m] + lines.flat[row + m * _BLOCK]`, and the sum
    is over m in `range(*span)`. This is one of numba's intrinsics, like those of `lanes.py`. It
    keeps the float32 sums in registers, and checks no index.
    """

    def build(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        source, firsts, table, target = (
            context.make_array(kinds.args[n])(context, builder, values[n]).data
            for n in (0, 1, 2, 6)
        )
        vector, whole = ir.VectorType(ir.FloatType(), lanes.literal_value), values[5].type
        start, stop = cgutils.unpack_tuple(builder, values[3])
        source = builder.gep(source, [values[5]])
        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        with cgutils.for_range(builder, stop, start) as loop:
            place = builder.add(builder.mul(loop.index, whole(_BLOCK)), values[4])
            line = builder.zext(builder.load(builder.gep(table, [place])), whole)
            base = builder.load(builder.gep(firsts, [loop.index]))
            cells = builder.gep(source, [builder.add(base, line)])
            more = builder.load(builder.bitcast(cells, vector.as_pointer()), align=4)
            builder.store(builder.fadd(builder.load(total), more), total)
        sums = builder.bitcast(builder.gep(target, [values[5]]), vector.as_pointer())
        builder.store(builder.load(total), sums, align=4)
        return context.get_dummy_value()

    return types.none(costs, bases, lines, span, types.intp, types.intp, out, lanes), build


@strict_kernel
def deal_bins(weights: Floats, groups: Ints, members: Bytes, state: Keys) -> Shorts:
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
        due[g] = (random_bits(state) + 0.5) / 2**32 * mass[g] / rows[g]
    bins = np.empty(len(members), np.uint16)
    for i in permutation(len(members), state):
        g = members[i]
        while due[g] >= weights[at[g]] and at[g] + 1 < len(groups) and groups[at[g] + 1] == g:
            due[g] -= weights[at[g]]
            at[g] += 1
        bins[i] = at[g]
        due[g] += mass[g] / rows[g]
    return bins


@strict_kernel
def filled_cells(counts: Ints, offsets: Ints, shapes: Ints, scale: float) -> Targets:
    """Return the targets for one class's `counts`, which are multiplied by `scale`.

    The histograms start at `offsets` among the counts, and have these `shapes`, which are padded in
    front with 0. The targets are rounded to 64ths, which hides how fractional weights were rounded.
    """
    starts, bin_starts = np.zeros((2, len(offsets) + 1), np.int64)
    sizes = np.ones(len(offsets), np.int64)
    for h in range(len(offsets)):
        axes, filled = 0, 0
        for length in shapes[h]:
            axes, sizes[h] = axes + (length > 0), sizes[h] * max(length, 1)
        for count in counts[offsets[h] : offsets[h] + sizes[h]]:
            filled += count > 0
        starts[h + 1], bin_starts[h + 1] = starts[h] + filled, bin_starts[h] + axes * filled
    wanted, bins = np.empty(starts[-1], np.float32), np.empty(bin_starts[-1], np.uint8)
    places = np.empty(MOST_CELLS + 1, np.float32)
    for h in range(len(offsets)):
        cells, own, filled = counts[offsets[h] :], wanted[starts[h] :], 0
        for c in range(sizes[h]):
            places[filled] = c
            filled += cells[c] > 0
        for f in range(filled):
            own[f] = np.rint(cells[int(places[f])] * scale * 64) / 64
        # The bins are the digits of a cell's place. Floats divide exactly here, and far faster.
        end = bin_starts[h + 1]
        for length in shapes[h, ::-1]:
            if length:
                digits, end, base = bins[end - filled : end], end - filled, np.float32(length)
                for f in range(filled):
                    rest = np.floor(places[f] / base)
                    digits[f], places[f] = np.int32(places[f] - rest * base), rest
    return Targets(wanted, starts, bins, bin_starts)


@strict_kernel
def _add_steps(places: Shorts, bins: Bytes, stride: int) -> None:
    """Add `stride` times each of `bins` to `places`."""
    step = np.uint16(stride)
    for i in range(len(places)):
        places[i] = np.uint16(places[i] + bins[i] * step)


@strict_kernel
def _tabulate(
    j: int,
    h: int,
    placed: Flags,
    bins: Bytes,
    shapes: Shapes,
    targets: Targets,
    coldness: float,
    out: tuple[Singles, Singles, Shorts, Singles],
) -> int:
    """Tabulate what one more row would cost in each cell of histogram h, and return their number.

    The histogram is added up over the columns that are not `placed`. It is laid out with column j
    as its last axis, so the cells that a row could move between make one contiguous *line*. If it
    has too few placed columns to say more than a pair does, 0 is returned.

    bins : (columns, rows), the rows' bins in the histogram's grid.
    out : four arrays to write to. They get each cell's cost; how much that grows with each row
        that enters; where each row's line starts; and added to the last, the part of each row's
        present cost that is the row itself.
    """
    costs, slopes, lines, own = out
    axes, sizes = shapes.axes[h], shapes.sizes[shapes.kinds[h]]
    first, given = 0, 0
    for u in axes:
        first, given = first + (u < 0), given + (u >= 0 and u != j and placed[u])
    if given < min(len(axes) - first - 1, 2):
        return 0
    wanted = targets.wanted[targets.starts[h] : targets.starts[h + 1]]
    filled, at, size = np.zeros(len(wanted), np.uint16), targets.bin_starts[h], sizes[j]
    lines[:] = 0
    for u in axes[first:]:
        if u == j:
            _add_steps(filled, targets.bins[at:], 1)
        elif placed[u]:
            _add_steps(filled, targets.bins[at:], size)
            _add_steps(lines, bins[u], size)
            size *= sizes[u]
        at += len(wanted)
    mine, weight = bins[j], np.float32(2 * coldness)
    have = costs.view(np.int32)  # Whole numbers are far quicker to count up in one cell.
    for c in range(size):
        have[c], slopes[c] = 1, 0.5
    for f in range(len(wanted)):
        slopes[filled[f]] += wanted[f]
    for i in range(len(lines)):
        have[np.uint16(lines[i] + mine[i])] += 1
    for c in range(size):
        slopes[c] = weight / slopes[c]
    for c in range(size):
        costs[c] = np.float32(have[c]) * slopes[c]
    for i in range(len(lines)):
        own[i] += slopes[np.uint16(lines[i] + mine[i])]
    return int(size)


@strict_kernel
def _resample_column(
    j: int,
    placed: Flags,
    bins: Bytes,
    shapes: Shapes,
    targets: Targets,
    mass: Floats,
    coldness: Floats,
    noise: Singles,
    state: Keys,
    space: tuple[Singles, Singles, Shorts],
) -> None:
    """Draw column j of each row anew, given its other columns that are `placed`.

    A bin's chance is in proportion to its `mass` times exp(-Σ coldness · energy), where the sum is
    over the kinds. `space` is room for the costs, slopes and lines that `_tabulate` writes. The
    other arguments are those of `sweep`.
    """
    (costs, slopes, lines), (kinds, _, rows) = space, bins.shape
    bases, ends = np.zeros(lines.shape[1] + 1, np.int64), np.zeros(kinds + 1, np.int64)
    own, found, count = np.zeros((kinds, rows), np.float32), np.zeros(rows + _BLOCK, np.uint16), 0
    for h, kind in enumerate(shapes.kinds):
        for u in shapes.axes[h]:
            if u == j:
                out = costs[bases[count] :], slopes[bases[count] :], found[:rows], own[kind]
                cells = _tabulate(j, h, placed, bins[kind], shapes, targets, coldness[kind], out)
                for block in range(len(lines)):
                    for i in range(_BLOCK):
                        lines[block, count, i] = found[np.uint64(block * _BLOCK + i)]
                bases[count + 1] = bases[count] + cells
                count += cells > 0
                ends[kind + 1 :] = count
    if count:
        # Rounded, because logarithms differ in their last bit between machines.
        prior = (np.rint(-64 * np.log(mass)) / 64).astype(np.float32)
        parts, tables = np.zeros((kinds + 1, MOST_BINS), np.float32), (bases, ends, own)
        _move_rows(j, bins, shapes, space, tables, prior, noise, state, parts)


@strict_loop
def _move_rows(
    j: int,
    bins: Bytes,
    shapes: Shapes,
    space: tuple[Singles, Singles, Shorts],
    tables: tuple[Ints, Ints, Singles],
    prior: Singles,
    noise: Singles,
    state: Keys,
    parts: Singles,
) -> None:
    """Move each row in turn to a bin of column j that is drawn by its cost, and update the costs.

    space : the costs and slopes of the column's histograms, and the rows' lines in them.
    tables : where each histogram starts in the costs; which histograms each kind has; and for each
        kind and row, the part of the row's present cost that is the row itself.
    prior : the cost of each bin before any histogram.
    parts : zeros of the shape (kinds + 1, `MOST_BINS`), in which a row's costs are added up.
    """
    (costs, slopes, lines), (bases, ends, own), (kinds, _, rows) = space, tables, bins.shape
    size, parents, fine, coarse = len(prior), shapes.parents[:, j], parts[0], parts[1]
    last = kinds - 1
    while last and ends[last] == ends[last + 1]:
        last -= 1
    for i in range(rows):
        block, seat = i // _BLOCK, i % _BLOCK
        row = block * lines.shape[1] * _BLOCK + seat
        for kind in range(last, -1, -1):
            span, length, part = (ends[kind], ends[kind + 1]), shapes.sizes[kind, j], parts[kind]
            if length <= _NARROW:
                _add_lines(costs, bases, lines, span, row, 0, part, _NARROW)
            elif length <= 2 * _MIDDLING:
                for at in range(0, length, _MIDDLING):
                    _add_lines(costs, bases, lines, span, row, at, part, _MIDDLING)
            else:
                for at in range(0, length, _WIDE):
                    _add_lines(costs, bases, lines, span, row, at, part, _WIDE)
            part[bins[kind, j, i]] -= own[kind, i]
            if 0 < kind < last:
                for a in range(length):
                    part[a] += parts[kind + 1, parents[kind, a]]
        # The least cost after Gumbel noise is a draw in proportion to exp(-cost).
        gumbel, best = noise[random_bits(state) >> 16 :], np.int32(2**31 - 1)
        present, above = fine[bins[0, j, i]] + coarse[bins[1, j, i]], shapes.parents[0, j]
        for a in range(size):
            cost = (fine[a] + coarse[above[a]] - present + prior[a] - gumbel[a]) * _RESOLUTION
            whole = np.int32(min(max(cost, -_MOST_COST), _MOST_COST))
            best = min(best, np.int32(whole * MOST_BINS + a))
        new = np.uint8(best & (MOST_BINS - 1))
        for kind in range(kinds):
            old, bins[kind, j, i] = bins[kind, j, i], new
            if new == old:
                break
            for m in range(np.uint64(ends[kind]), np.uint64(ends[kind + 1])):
                line = bases[m] + lines[block, m, seat]
                left, entered = np.uint64(line + old), np.uint64(line + new)
                costs[left] -= slopes[left]
                costs[entered] += slopes[entered]
            new = parents[kind, new]


@strict_kernel
def sweep(
    bins: Bytes,
    placed: Flags,
    shapes: Shapes,
    targets: Targets,
    masses: Floats,
    coldness: Floats,
    noise: Singles,
    state: Keys,
) -> None:
    """Draw every column of some rows anew, one column after another, to match the histograms.

    bins : (kinds, columns, rows), the rows' bins in each kind's grid. They are changed in place.
    placed : which columns have been drawn before. Any other is first dealt out at random, and is
        marked as placed. So the first sweep draws each column given only those before it.
    masses : (columns, `MOST_BINS`), each column's own histogram on the finest grid.
    coldness : the inverse temperature for each kind of histogram.
    noise : `NOISE_LENGTH` draws of Gumbel noise.
    state : the random generator's state, which is advanced in place.
    """
    kinds, width, rows = bins.shape
    cells, histograms = np.zeros((2, width), np.int64)
    for h, kind in enumerate(shapes.kinds):
        size = 1
        for u in shapes.axes[h]:
            size *= shapes.sizes[kind, u] if u >= 0 else 1
        for u in shapes.axes[h]:
            if u >= 0:
                cells[u], histograms[u] = cells[u] + size, histograms[u] + 1
    # Whole vectors are read, so the costs have spare entries.
    costs, slopes = np.zeros(cells.max() + _WIDE, np.float32), np.empty(cells.max(), np.float32)
    space = costs, slopes, np.zeros((-(-rows // _BLOCK), histograms.max() + 1, _BLOCK), np.uint16)
    for j in permutation(width, state):
        mass = masses[j, : shapes.sizes[0, j]]
        if not placed[j]:
            dealt = deal_bins(mass, np.zeros(len(mass), np.int64), np.zeros(rows, np.uint8), state)
            for i in range(rows):
                bins[0, j, i] = dealt[i]
                for kind in range(1, kinds):
                    bins[kind, j, i] = shapes.parents[kind - 1, j, bins[kind - 1, j, i]]
        _resample_column(j, placed, bins, shapes, targets, mass, coldness, noise, state, space)
        placed[j] = True
