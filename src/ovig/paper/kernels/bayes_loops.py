"""The row loops of the two naive Bayes baselines (eqs 3-8)."""

import numpy as np

from ovig.arrays import Floats, Ints
from ovig.kernels.compiling import inlined, kernel
from ovig.kernels.moment_loops import MomentSums, add_rows


@inlined
def _fit_class(count: float, squares: Floats, start: float, precision: Floats) -> float:
    """Write a class's inverse variances to `precision`, and return its score's constant term.

    `squares` are its columns' sums of squared deviations, and `start` is the initial variance.
    """
    offset = np.log(count)
    for j in range(len(precision)):
        precision[j] = count / (start + squares[j])
        offset += 0.5 * np.log(precision[j])
    return float(offset)


@kernel
def gaussian_scores(
    rows: Floats, classes: Ints, weights: Floats, start: float, sums: MomentSums
) -> Floats:
    """Return the rows' log scores by eqs 3-7, of shape (rows, classes).

    `start` is the initial variance, and `sums` are the arrays of `DiagonalMoments`.
    Unless `classes` is empty, each row is added to those in place once it has been scored.
    """
    count, _, mean, scatter, _ = sums
    class_count, width = mean.shape
    precision, offset = np.zeros((class_count, width)), np.full(class_count, -np.inf)
    for seen in np.flatnonzero(count):
        offset[seen] = _fit_class(count[seen], scatter[seen, 0], start, precision[seen])
    scores = np.empty((len(rows), class_count))
    for t in range(len(rows)):
        for k in range(class_count):
            distance = 0.0
            for j in range(width):
                distance += (rows[t, j] - mean[k, j]) ** 2 * precision[k, j]
            scores[t, k] = offset[k] - 0.5 * min(distance, 1e300)
        if len(classes):
            one, k = slice(t, t + 1), classes[t]
            add_rows(rows[one], classes[one], weights[one], sums)
            offset[k] = _fit_class(count[k], scatter[k, 0], start, precision[k])
    return scores


@kernel
def add_column_scores(
    places: Ints,
    classes: Ints,
    weights: Floats,
    smoothing: float,
    cells: Floats,
    totals: Floats,
    values: int,
    scores: Floats,
) -> None:
    """Add one column's term of eq. 8 to `scores`, which is (rows, classes).

    Row t holds the value whose class counts are `cells[places[t]]`, or a gap if its place is -1. A
    gap or an unseen value adds nothing. `totals` sums the counts of all the column's distinct
    values, of which there are `values`. Unless `classes` is empty, each row is then counted in
    `cells` and `totals`.
    """
    for t in range(len(places)):
        place = places[t]
        if place < 0:
            continue
        known = cells[place].any()
        if known:
            for k in range(len(totals)):
                scores[t, k] += np.log(
                    (cells[place, k] + smoothing) / (totals[k] + smoothing * values)
                )
        if len(classes):
            values += not known
            cells[place, classes[t]] += weights[t]
            totals[classes[t]] += weights[t]
