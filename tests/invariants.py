"""The rules of a sum, as one check that any subclass of `Sum` can be put through."""

import numpy as np
from samples import pieces, table

from ovig.sums.base import Layout
from ovig.sums.fields import CLASS, NUMBER, STRING
from ovig.tables.alignment import align, name_indices
from ovig.tables.columns import Columns
from ovig.tables.frames import to_table
from ovig.tables.schema import Schema
from ovig.tables.table import Rows


def check_sum(kind, seed):
    X, y = table("lossless", seed)
    rng, whole_table = np.random.default_rng(seed), Schema().read(to_table(X), learning=True)
    classes, weights = np.unique(y, return_inverse=True)[1], rng.integers(1, 9, len(y)) / 4
    columns, everything = whole_table.columns, np.arange(len(y))

    def moved(sums, columns, indices):
        old = sums.layout.columns
        numbers = name_indices(old.numbers, columns.numbers)
        strings = name_indices(old.strings, columns.strings)
        axes = {CLASS: np.array(indices), NUMBER: numbers, STRING: strings}
        sums.reindex(Layout(4, columns), axes)
        return sums

    def of(*parts, columns=columns, classes=classes, weights=weights):
        sums = moved(kind(), columns, [-1] * 4)
        for rows in parts:
            sums.learn(Rows(align(whole_table[rows], columns), classes[rows], weights[rows]))
        return sums

    def assert_same(one, other, skipped=("rounding",)):
        ours, theirs = one.arrays(), other.arrays()
        assert ours.keys() == theirs.keys()
        for name in (name for name in ours if not name.endswith(skipped)):
            size = np.abs(theirs[name]).max(initial=1)
            np.testing.assert_allclose(ours[name], theirs[name], 0, 1e-9 * size, err_msg=name)

    whole, order = of(everything), rng.permutation(len(y))
    assert_same(of(*(order[rows] for rows in pieces(rng, len(y)))), whole)

    first, rest = of(order[:30]), of(order[30:])
    (merged := first.copy()).add(rest)
    assert_same(merged, whole)
    assert_same(first, of(order[:30]))
    merged.subtract(first)
    # A grid cannot grow finer again, so it keeps more bins than a solve uses.
    assert_same(*(getattr(sums, "for_solving", sums.copy)() for sums in (merged, rest)))

    (halved := whole.copy()).scale(0.5)
    assert_same(halved, of(everything, weights=weights / 2), skipped=("rounding", "rows"))

    backwards = Columns(columns.numbers[::-1], columns.strings[::-1])
    turned = of(everything, columns=backwards, classes=3 - classes)
    assert_same(moved(turned, columns, [3, 2, 1, 0]), whole)

    (loaded := of()).restore(whole.arrays())
    assert_same(loaded, whole)
