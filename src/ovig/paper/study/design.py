"""Which runs a study makes, on a user's files or on the paper's sets."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ovig.errors import DataError
from ovig.paper.study import published
from ovig.paper.study.runs import FOLDS, Dataset, Run
from ovig.reading.paths import expand_pattern

NOISE_LEVELS = (0.0, 0.1, 0.2, 0.3)

_SUFFIX = re.compile(
    r"(\.(csv|tsv|txt|dat|data|arff|libsvm|svm|jsonl|parquet|xlsx|npy))?(\.(gz|bz2|xz|zst|zip))?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Plan:
    """The three parts of a study. The first model of each is the control."""

    shuffles: Sequence[Run]
    noise: Sequence[Run] = ()
    movie: Sequence[Run] = ()

    @property
    def runs(self) -> list[Run]:
        return [*self.shuffles, *self.noise, *self.movie]


@dataclass(frozen=True)
class Effort:
    """How much of one part of a study is run."""

    repeats: int
    rows: int | None = None
    fewer: Mapping[str, int] = field(default_factory=dict)
    """The repeats of the models that are too slow for them all."""

    def runs(
        self,
        datasets: Iterable[Dataset],
        models: Sequence[str],
        levels: Sequence[float | None] = (None,),
    ) -> list[Run]:
        """Set by set, so that each is read once."""
        return [
            Run(dataset, model, seed, self.rows, noise)
            for dataset in datasets
            for noise in levels
            for model in models
            for seed in range(self.fewer.get(model, self.repeats))
        ]


FULL = (Effort(10, fewer={"lossless": 3}), Effort(FOLDS), Effort(10, fewer={"obht": 1}))
"""For the 30 sets, the label noise and the movie genres."""

QUICK = (
    Effort(10, 250_000, {"obht": 1, "gaussian": 1, "lossless": 0}),
    Effort(2, 6_000),
    Effort(1, 3_000),
)


def paper_plan(
    found: Mapping[str, Dataset], models: Sequence[str], efforts: Sequence[Effort]
) -> Plan:
    """The paper's study, as far as the sets that were found allow."""

    def among(names: Iterable[str]) -> list[Dataset]:
        return [found[name] for name in names if name in found]

    shuffles, noise, movie = efforts
    on_words = ["rpvi" if model == "ovig" else model for model in models]
    return Plan(
        shuffles.runs(among(published.SHAPES), models),
        noise.runs(among(published.NOISE_SETS), models, NOISE_LEVELS),
        movie.runs(among([published.MOVIE_SET]), [m for m in published.MOVIE if m in on_words]),
    )


def set_name(path: Path) -> str:
    """A file's name without its format and compression."""
    return _SUFFIX.sub("", path.name, count=1) or path.name


def named_datasets(sources: Sequence[str], options: dict[str, Any]) -> list[Dataset]:
    """A set for each file, folder or database. Files of the same name go by their paths."""
    if "sql" in options:
        return [Dataset.of(f"query {n}", url, options) for n, url in enumerate(sources, 1)]
    paths = [
        Path(it)
        for source in sources
        for it in ([source] if source == "-" else expand_pattern(source))
    ]
    paths = list({path.resolve(): path for path in paths}.values())
    for path in paths:
        if str(path) == "-" or not (path.is_file() or path.is_dir()):
            raise DataError(f"{path} is not an ordinary file, and a study reads each file often")
    names = [set_name(path) for path in paths]
    return [
        Dataset.of(name if names.count(name) == 1 else str(path), path, options)
        for name, path in zip(names, paths, strict=True)
    ]


def find_paper_sets(folder: Path) -> dict[str, Dataset]:
    """The paper's sets anywhere under `folder`. One in a folder named paper beats its namesakes."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder: `ovig datasets -o {folder}` builds the sets")
    walk = os.walk(folder, followlinks=True)
    paths = [Path(parent, name) for parent, _, names in walk for name in names]
    paths.sort(key=lambda path: (path.parent.name != "paper", len(path.parts), path))
    found: dict[str, Dataset] = {}
    for path in paths:
        name = set_name(path).lower()
        if name in published.EVERY_SET and name not in found and path.is_file():
            found[name] = Dataset.of(name, path, {})
    if not found:
        raise DataError(
            f"none of the paper's sets, such as letter.csv.gz, is under {folder}: "
            f"`ovig datasets -o {folder}` builds them"
        )
    return found
