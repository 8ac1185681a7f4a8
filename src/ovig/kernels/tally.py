"""The counts behind an evaluation, in one pass."""

from ovig.arrays import Ints
from ovig.kernels.compiling import in_place


@in_place
def tally(classes: Ints, predicted: Ints, places: Ints, confusion: Ints, ranks: Ints) -> None:
    """Count what `grade` found. The last column of `confusion` and the last of `ranks` take the
    rows with no prediction and those that are not ranked, which `grade` marks with -1.
    """
    last = len(ranks) - 1
    for t in range(len(classes)):
        confusion[classes[t], predicted[t]] += 1
        ranks[min(places[t], last)] += 1
