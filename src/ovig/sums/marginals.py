"""Histograms of a few columns each, for every class, in one array."""

import mmap
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ovig.arrays import Arrays, Ints, Shorts, find
from ovig.kernels import histogram_loops as kernels
from ovig.kernels.threads import map_threads, slices, thread_count
from ovig.sums.grid import Grid

NO_AXIS = -1
# Fewer increments than this take less time than starting threads.
_WORTH_THREADS = 2**21
_WORTH_MAPPING = 2**18


def _zeros(classes: int, cells: int) -> Ints:
    """Each change replaces the counts, and `malloc` would hoard the memory of the old ones."""
    if classes * cells < _WORTH_MAPPING:
        return np.zeros((classes, cells), np.int64)
    pages = mmap.mmap(-1, 8 * classes * cells, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Counting jumps about, so large pages halve its time.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.int64).reshape(classes, cells)


class Marginals(NamedTuple):
    """Histograms on one grid. Only `learn` and `fill` change an array."""

    grid: Grid
    axes: Ints
    """(histograms, 3): the rising columns of each, after `NO_AXIS` for each that it lacks."""
    counts: Ints
    """(classes, cells): one C-ordered histogram after another."""

    @classmethod
    def zeros(cls, grid: Grid, axes: Ints, classes: int) -> "Marginals":
        cells = int(np.append(grid.sizes, 1)[axes].prod(axis=1).sum())
        return cls(grid, axes, _zeros(classes, cells))

    @property
    def shapes(self) -> Ints:
        return np.append(self.grid.sizes, 1)[self.axes]

    @property
    def offsets(self) -> Ints:
        """Where each histogram starts, and where the last ends."""
        return np.append(0, self.shapes.prod(axis=1).cumsum())

    def writeable(self) -> "Marginals":
        """The same with counts of its own."""
        if self.counts.flags.writeable:
            return self
        counts = _zeros(*self.counts.shape)
        counts[:] = self.counts
        return self._replace(counts=counts)

    def find(self, axes: Ints) -> Ints:
        """The number of the histogram of each of `axes`, or -1."""
        base = len(self.grid.levels) + 1
        held, wanted = ((a + 1) @ [base**2, base, 1] for a in (self.axes, axes))
        return find(held, wanted)

    def learn(self, bins: Shorts, weights: Ints, runs: Ints) -> None:
        """Add rows, as `kernels.count_rows` takes them. `bins` ends with zeros, for `NO_AXIS`."""
        layout, size = (self.axes, self.shapes, self.offsets), len(self.axes)
        threads = thread_count() if size * len(weights) > _WORTH_THREADS else 1

        def some(part: slice) -> None:
            axes, shapes, offsets = (array[part] for array in layout)
            kernels.count_rows(bins, weights, runs, axes, shapes, offsets, self.counts)

        list(map_threads(some, slices(size, size // threads + 1)))

    def pour(self, axes: Ints, grid: Grid, out: Ints, targets: Ints) -> None:
        """Add the histograms of `axes` to `out` at `targets`, on a `grid` that is no finer."""
        starts = np.append(self.grid.starts, self.grid.starts[-1] + 1)
        moves, shapes = np.append(self.grid.moves(grid), 0), np.append(grid.sizes, 1)[axes]
        offsets, columns = self.offsets[self.find(axes)], axes % (len(starts) - 1)
        counts = np.broadcast_to(self.counts, self.counts.shape)  # Read-only, to compile once.
        kernels.rebin(counts, offsets, columns, starts, moves, shapes, targets, out)

    def on(self, grid: Grid, axes: Ints | None = None) -> "Marginals":
        """Some or all of the histograms on another grid. It is this object if nothing differs."""
        axes = self.axes if axes is None else axes
        if grid.same(self.grid) and len(axes) == len(self.axes):
            return self
        moved = Marginals.zeros(grid, axes, len(self.counts))
        self.pour(axes, grid, moved.counts, moved.offsets)
        return moved

    def arrays(self) -> Arrays:
        """A bit for each cell, and the counts that are not zero, in their narrowest type."""
        filled = self.counts > 0
        values = self.counts[filled]
        common = int(np.bitwise_or.reduce(values)) or 1
        shift = (common & -common).bit_length() - 1
        values >>= shift
        return {
            "levels": self.grid.levels,
            "axes": self.axes.astype(np.int16),
            "filled": np.packbits(filled),
            "counts": values.astype(np.min_scalar_type(values.max(initial=0))),
            "shift": np.array(shift),
        }

    def fill(self, arrays: Arrays) -> None:
        """Take the counts of `arrays` of this shape; wrong ones raise `ValueError`."""
        values, shift = arrays["counts"].astype(np.int64), int(arrays["shift"])
        bits = arrays["filled"].reshape((self.counts.size + 7) // 8)
        filled = np.flatnonzero(np.unpackbits(bits, count=self.counts.size))
        if not 0 <= shift < 63 or ((values <= 0) | (values >= 2**62 >> shift)).any():
            raise ValueError("a histogram's count is out of range")
        self.counts.reshape(-1)[filled] = values.reshape(len(filled)) << shift
