"""The results that the paper prints, which a report shows beside ours.

T.T.T. Nguyen, T.T. Nguyen, R. Sharma and A.W.-C. Liew, "A lossless online Bayesian classifier",
2019. `published.csv` has a line for each set and method, gathered from Tables 1-3, A1 and A2.
"""

import csv
import math
from importlib.resources import files
from typing import NamedTuple

CITATION = "Nguyen, Nguyen, Sharma and Liew, “A lossless online Bayesian classifier”, 2019"

METHODS = ("ovig", "onbg", "obht", "arow", "scw", "ogd", "pa")
NOISE_SETS = ("optdigits", "penbased", "skin-nonskin")
MOVIE_SET = "imdb-f"


class SetShape(NamedTuple):
    """The size of a data set."""

    rows: int
    columns: int
    classes: int


class Figures(NamedTuple):
    """One method's results, as means and a standard deviation over the shuffles."""

    error: float = math.nan
    deviation: float = math.nan
    seconds: float = math.nan
    p: float = math.nan
    """The paper's p-value for Wilcoxon's test against OVIG on one data set."""


class MovieFigures(NamedTuple):
    """One method's top-1 to top-5 errors, its top-1 standard deviation, and its run time."""

    top_errors: tuple[float, ...]
    deviation: float
    seconds: float


_LINES = list(csv.DictReader((files(__package__) / "published.csv").read_text().splitlines()))

SHAPES = {line["dataset"]: SetShape(*(int(line[k]) for k in SetShape._fields)) for line in _LINES}
"""Table 1: the size of each of the 30 data sets."""

FIGURES = {
    (line["dataset"], line["model"]): Figures(*(float(line[k] or "nan") for k in Figures._fields))
    for line in _LINES
}
"""The paper's results, by data set and method."""

ERRORS = [[FIGURES[name, method].error for method in METHODS] for name in SHAPES]
"""Tables 2 and 3: the mean errors, with a row for each data set and a column for each method."""

EVERY_SET = (*SHAPES, MOVIE_SET)

FRIEDMAN_P = 9.0528e-11

RANKS = dict(zip(METHODS, (1.8667, 3.5833, 3.1833, 3.5333, 3.5333, 5.6333, 6.6667), strict=True))
"""Table 4: each method's mean rank."""

HOMMEL = dict(
    zip(METHODS[1:], (4.21e-3, 1.82e-2, 5.61e-3, 5.61e-3, 7.24e-11, 4.55e-17), strict=True)
)
"""Table 5: Hommel's adjusted p-value for each method against OVIG."""

_AGAINST_LATER_METHODS = {
    "ovig": (2.29e-2, 9.12e-2, 2.29e-2, 2.29e-2, 2.17e-10, 1.59e-16),
    "onbg": (2.84, 2.84, 2.84, 1.66e-3, 2.92e-7),
    "obht": (2.84, 2.84, 1.12e-4, 6.35e-9),
    "arow": (2.84, 1.17e-3, 2.13e-7),
    "scw": (1.17e-3, 2.13e-7),
    "ogd": (4.48e-1,),
}
BERGMANN_HOMMEL = {
    (first, second): p
    for first, row in _AGAINST_LATER_METHODS.items()
    for second, p in zip(METHODS[METHODS.index(first) + 1 :], row, strict=True)
}
"""Table 6: the adjusted p-value for each pair of methods, which the paper does not cap at 1."""

MOVIE = {
    "rpvi": MovieFigures((0.7252, 0.5261, 0.3892, 0.2871, 0.2361), 8.63e-4, 701.97),
    "onbg": MovieFigures((0.8593, 0.7421, 0.6369, 0.5460, 0.4731), 2.38e-3, 2445.57),
    "obht": MovieFigures((0.7254, 0.5431, 0.3869, 0.2875, 0.2436), 7.04e-5, 2142.25),
    "arow": MovieFigures((0.8311, 0.7256, 0.6518, 0.5943, 0.5480), 2.55e-3, 1691.71),
    "scw": MovieFigures((0.8226, 0.7105, 0.6330, 0.5737, 0.5254), 2.19e-3, 1527.38),
    "ogd": MovieFigures((0.7683, 0.6443, 0.5685, 0.5160, 0.4755), 1.45e-3, 2.12),
    "pa": MovieFigures((0.9720, 0.9490, 0.9214, 0.8754, 0.8359), 1.31e-2, 2.06),
}
"""Table 7: each method's results on the movie genres."""
