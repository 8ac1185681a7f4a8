"""Loops over plain arrays, which numba compiles, and the threads that run them.

Kernels do not check their arguments or their indices: the callers in `sums/` and `predictors/` do.
Arrays are C-ordered, and a gap (a missing value) is NaN unless a kernel says otherwise. In the
loops, t numbers a row, j a column and k a class. An index is sometimes cast to an unsigned type,
which spares numba's test for a negative one.
"""
