"""Which runs a study makes, on a user's files or on the paper's data sets."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ovig.errors import DataError
from ovig.paper.study import published
from ovig.paper.study.runs import FOLDS, Dataset, Run
from ovig.reading.paths import expand_pattern

NOISE_LEVELS = (0.0, 0.1, 0.2, 0.3)
"""The shares of the training labels that the label-noise part makes wrong."""

_SUFFIX = re.compile(
    r"(\.(csv|tsv|txt|dat|data|arff|libsvm|svm|jsonl|parquet|xlsx|npy))?(\.(gz|bz2|xz|zst|zip))?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Study:
    """The runs of a study's three parts. The first model is tested against the others."""

    shuffles: Sequence[Run]
    """The main part: test-then-train on shuffles of each data set (section 5.2)."""
    noise: Sequence[Run] = ()
    """Cross-validation with some wrong training labels (section 5.3.3)."""
    movie: Sequence[Run] = ()
    """Test-then-train on the movie genres (section 5.4)."""
    beside_paper: bool = False
    """Whether the data sets are the paper's, so that the report shows its figures beside ours."""

    @property
    def runs(self) -> list[Run]:
        """The runs of all three parts."""
        return [*self.shuffles, *self.noise, *self.movie]


@dataclass(frozen=True)
class Effort:
    """How much of one part of a study is run."""

    repeats: int
    """The number of shuffles, or of folds, for each data set and model."""
    rows: int | None = None
    """The most rows that a run uses, or None for all of them."""
    slow_models: Mapping[str, int] = field(default_factory=dict)
    """A smaller number of repeats for each model that is too slow for all of them."""

    def runs(
        self,
        datasets: Iterable[Dataset],
        models: Sequence[str],
        noise_levels: Sequence[float | None] = (None,),
    ) -> list[Run]:
        """Return the runs, grouped by data set so that a worker reads each set only once.

        Each of `noise_levels` is a share of wrong training labels, or None for test-then-train.
        """
        return [
            Run(dataset, model, seed, self.rows, noise)
            for dataset in datasets
            for noise in noise_levels
            for model in models
            for seed in range(self.slow_models.get(model, self.repeats))
        ]


# The efforts for the paper's 30 sets, its label noise and its movie genres, in that order.
_FULL = (Effort(10, None, {"lossless": 3}), Effort(FOLDS), Effort(10, None, {"obht": 1}))
_QUICK = (
    Effort(10, 250_000, {"obht": 1, "gaussian": 1, "lossless": 0}),
    Effort(2, 6_000),
    Effort(1, 3_000),
)


def comparison_study(
    datasets: Sequence[Dataset], models: Sequence[str], shuffles: int, rows: int | None, noise: bool
) -> Study:
    """Return a study of the user's data sets, which has the label-noise part if `noise` is true.

    Each model runs on `shuffles` shuffles of each data set, with at most `rows` rows, or all if
    that is None.
    """
    noisy_runs = Effort(FOLDS, rows).runs(datasets, models, NOISE_LEVELS) if noise else ()
    return Study(Effort(shuffles, rows).runs(datasets, models), noisy_runs)


def paper_study(
    found: Mapping[str, Dataset],
    models: Sequence[str],
    *,
    quick: bool,
    shuffles: int | None,
    keep_slow_models: bool,
) -> Study:
    """Return the paper's study, on those of its data sets that were `found`.

    `quick` chooses the short version, which leaves out the slowest models unless `keep_slow_models`
    is true. `shuffles`, if given, is the number of shuffled repeats for each data set and model. It
    overrides the smaller numbers for slow models, and does not affect the label-noise part. Raises
    `DataError` if that leaves no run.
    """

    def available(names: Iterable[str]) -> list[Dataset]:
        return [found[name] for name in names if name in found]

    main, noise, movie = _QUICK if quick else _FULL
    if shuffles:
        main, movie = Effort(shuffles, main.rows), Effort(shuffles, movie.rows)
    elif keep_slow_models:
        main = replace(main, slow_models={m: max(1, n) for m, n in main.slow_models.items()})
    # On the movie genres, the paper runs RPVI in OVIG's place.
    wanted = ["rpvi" if model == "ovig" else model for model in models]
    study = Study(
        main.runs(available(published.SHAPES), models),
        noise.runs(available(published.NOISE_SETS), models, NOISE_LEVELS),
        movie.runs(available([published.MOVIE_SET]), [m for m in published.MOVIE if m in wanted]),
        beside_paper=True,
    )
    if not study.runs:
        raise DataError(f"the paper runs none of these models on {', '.join(found)}")
    return study


def dataset_name(path: Path) -> str:
    """Return a file's name without the suffixes for its format and compression."""
    return _SUFFIX.sub("", path.name, count=1) or path.name


def named_datasets(sources: Sequence[str], options: dict[str, Any]) -> list[Dataset]:
    """Return a data set for each file, folder or database URL. Glob patterns are expanded.

    `options` are keyword arguments of `ovig.read`. Files that share a name are named by their
    whole paths. Raises `DataError` for a source that can be read only once, such as a pipe.
    """
    if "sql" in options:
        return [Dataset.of(f"query {n}", url, options) for n, url in enumerate(sources, 1)]
    distinct: dict[Path, Path] = {}
    for source in sources:
        for path in map(Path, [source] if source == "-" else expand_pattern(source)):
            if str(path) == "-" or not (path.is_file() or path.is_dir()):
                raise DataError(
                    f"{path} is not an ordinary file, and a study reads each file often"
                )
            distinct[path.resolve()] = path
    names = [dataset_name(path) for path in distinct.values()]
    return [
        Dataset.of(name if names.count(name) == 1 else str(path), path, options)
        for name, path in zip(names, distinct.values(), strict=True)
    ]


def find_paper_sets(folder: Path) -> dict[str, Dataset]:
    """Return, by name, those of the paper's data sets that are anywhere under `folder`.

    Where several files have a set's name, one in a folder called `paper` is preferred, and then
    the one that is least deep.
    """
    walk = os.walk(folder, followlinks=True)
    paths = [Path(parent, name) for parent, _, names in walk for name in names]
    paths.sort(key=lambda path: (path.parent.name != "paper", len(path.parts), path))
    found: dict[str, Dataset] = {}
    for path in paths:
        name = dataset_name(path).lower()
        if name in published.EVERY_SET and name not in found and path.is_file():
            found[name] = Dataset.of(name, path, {})
    return found
