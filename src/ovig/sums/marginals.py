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
"""Stands for an axis that a histogram of fewer than three columns lacks. It has one bin."""
# Fewer increments than this take less time than starting threads.
_WORTH_THREADS = 2**21
# Counts of at least this many cells get memory pages of their own.
_WORTH_MAPPING = 2**18


def _zeros(classes: int, cells: int) -> Ints:
    """Return (classes, cells) zeros. A large array gets its memory straight from the system.

    Each change to a model replaces its counts, and `malloc` would hoard the memory of the old ones.
    """
    if classes * cells < _WORTH_MAPPING:
        return np.zeros((classes, cells), np.int64)
    pages = mmap.mmap(-1, 8 * classes * cells, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Counting jumps about, so large pages halve its time.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.int64).reshape(classes, cells)


class Marginals(NamedTuple):
    """Each class's histograms of up to three columns, on one grid.

    Only `learn` and `restore_counts` change the counts in place.
    """

    grid: Grid
    axes: Ints
    """(histograms, 3) the rising columns of each, padded in front with `NO_AXIS`. It is sorted."""
    counts: Ints
    """(classes, cells): one C-ordered histogram after another."""

    @classmethod
    def zeros(cls, grid: Grid, axes: Ints, classes: int) -> "Marginals":
        """Return empty histograms of these `axes`."""
        cells = int(np.append(grid.sizes, 1)[axes].prod(axis=1).sum())
        return cls(grid, axes, _zeros(classes, cells))

    @property
    def shapes(self) -> Ints:
        """(histograms, 3) the number of bins along each axis."""
        return np.append(self.grid.sizes, 1)[self.axes]

    @property
    def offsets(self) -> Ints:
        """Where each histogram starts among the cells, and where the last ends."""
        return np.append(0, self.shapes.prod(axis=1).cumsum())

    def with_own_counts(self) -> "Marginals":
        """Return these histograms with counts that may be changed. Shared counts are read-only."""
        if self.counts.flags.writeable:
            return self
        counts = _zeros(*self.counts.shape)
        counts[:] = self.counts
        return self._replace(counts=counts)

    def find(self, axes: Ints) -> Ints:
        """Return the number of the histogram for each line of `axes`, or -1 if there is none."""
        base = len(self.grid.levels) + 1
        held, wanted = ((a + 1) @ [base**2, base, 1] for a in (self.axes, axes))
        return find(held, wanted)

    def learn(self, bins: Shorts, weights: Ints, runs: Ints) -> None:
        """Add rows, which are sorted by class, to the counts in place.

        `bins` is (columns + 1, rows): each value's bin, and a last line of zeros. `weights` are the
        rows' weights as whole counts. Class k has the rows `runs[k]:runs[k + 1]`.
        """
        layout, size = (self.axes, self.shapes, self.offsets), len(self.axes)
        threads = thread_count() if size * len(weights) > _WORTH_THREADS else 1

        def count_part(part: slice) -> None:
            axes, shapes, offsets = (array[part] for array in layout)
            kernels.count_rows(bins, weights, runs, axes, shapes, offsets, self.counts)

        list(map_threads(count_part, slices(size, size // threads + 1)))

    def add_into(self, axes: Ints, grid: Grid, out: Ints, targets: Ints) -> None:
        """Add the histograms of `axes` to other counts, `out`, whose `grid` is no finer.

        `targets` says where each of them starts among the cells of `out`.
        """
        # `NO_AXIS` becomes a last column, whose one bin stays where it is.
        starts = np.append(self.grid.starts, self.grid.starts[-1] + 1)
        moves, shapes = np.append(self.grid.bin_map(grid), 0), np.append(grid.sizes, 1)[axes]
        offsets, columns = self.offsets[self.find(axes)], axes % (len(starts) - 1)
        # numba compiles again for a read-only array, so the counts are always passed as one.
        counts = np.broadcast_to(self.counts, self.counts.shape)
        kernels.rebin(counts, offsets, columns, starts, moves, shapes, targets, out)

    def on_grid(self, grid: Grid, axes: Ints) -> "Marginals":
        """Return the histograms of `axes`, which must be among these, on a grid that is no finer.

        The result is this same object if nothing differs.
        """
        if grid.equals(self.grid) and len(axes) == len(self.axes):
            return self
        moved = Marginals.zeros(grid, axes, len(self.counts))
        self.add_into(axes, grid, moved.counts, moved.offsets)
        return moved

    def arrays(self) -> Arrays:
        """Return the arrays to save: a bit for each cell, and the counts that are not zero.

        The counts are shifted right by the zero bits that they all end in, and stored in the
        narrowest type that holds them.
        """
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

    def restore_counts(self, arrays: Arrays) -> None:
        """Fill these empty histograms from saved `arrays`. Impossible ones raise `ValueError`."""
        values, shift = arrays["counts"].astype(np.int64), int(arrays["shift"])
        bits = arrays["filled"].reshape((self.counts.size + 7) // 8)
        filled = np.flatnonzero(np.unpackbits(bits, count=self.counts.size))
        if not 0 <= shift < 63 or ((values <= 0) | (values >= 2**62 >> shift)).any():
            raise ValueError("a histogram's count is out of range")
        self.counts.reshape(-1)[filled] = values.reshape(len(filled)) << shift
