"""Learning files on a Dask cluster: each worker reads its own, and only models travel."""

import logging
import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ovig.cluster.reduction import Shard, merged_in_tree
from ovig.errors import DataError, DataWarning, OvigError, SettingError
from ovig.extras import require
from ovig.model import algebra
from ovig.model.model import Model
from ovig.reading import Precedent, read

# More parts than workers even out their loads, and bound the work lost with a worker.
# But each part costs a model to send and to merge.
_PARTS_PER_WORKER = 4
_CONNECT_SECONDS = 10
_WORKER_CONFIG = {
    # Dask has malloc hand back memory at once, and each block of rows then faults it in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
}


class _Part(NamedTuple):
    path: str
    row_groups: list[int] | None


def learn_on_cluster(
    model: Model, paths: Sequence[str], options: dict[str, Any], jobs: int, scheduler: str | None
) -> Model:
    """`model` plus the files, learned at `scheduler`, or else by `jobs` local processes."""
    algebra.additive(model)
    distributed, log = require("distributed", "dask"), logging.getLogger("ovig")
    if not all(Path(path).is_file() for path in paths):
        raise SettingError("workers cannot share a pipe: give files, or learn in one process")
    precedent = _precedent(model, paths, options)
    row_groups = [read(path, like=precedent, **options).row_groups for path in paths]
    if (most := sum(max(1, groups) for groups in row_groups)) < jobs:
        log.warning("only files and Parquet row groups can be shared out: using %d of --jobs", most)
    with _client(distributed, min(jobs, most), scheduler) as client:
        workers = max(1, sum(client.nthreads().values()))
        parts = _parts(paths, row_groups, math.ceil(_PARTS_PER_WORKER * workers / len(paths)))
        log.info("learning %d parts on %d workers", len(parts), workers)
        task, blank = require("dask", "dask").delayed(_learn_part, nout=2), model.blank()
        shards, notes = zip(*(task(blank, p, precedent, options) for p in parts), strict=True)
        total, *reports = client.compute([merged_in_tree(shards), *notes])
        try:
            finished = distributed.as_completed(reports, loop=client.loop)
            for report in _with_progress(finished, len(parts)):
                for note in report.result():
                    warnings.warn(note, DataWarning, stacklevel=1)
            return algebra.merge(model, total.result().model)
        except distributed.KilledWorker as error:
            raise OvigError("workers keep dying on one part: do they lack memory?") from error


def _precedent(model: Model, paths: Sequence[str], options: dict[str, Any]) -> Precedent:
    """Every worker must read alike, so the first rows settle the target and the columns' kinds."""
    for path in paths:
        reader = read(path, like=model if model.order else None, **options)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            first = next(iter(reader), None)
        if first is not None:
            logging.getLogger("ovig").info(reader.summary())
            return Precedent.of(model if model.order else reader)
    raise DataError(f"there is no labelled row to learn in {', '.join(paths)}")


def _parts(paths: Sequence[str], row_groups: Sequence[int], pieces: int) -> list[_Part]:
    parts = []
    for path, groups in zip(paths, row_groups, strict=True):
        place = str(Path(path).absolute())
        if groups > 1:
            runs = np.array_split(np.arange(groups), min(groups, pieces))
            parts += [_Part(place, run.tolist()) for run in runs]
        else:
            parts.append(_Part(place, None))
    return parts


def _learn_part(
    blank: Model, part: _Part, precedent: Precedent, options: dict[str, Any]
) -> tuple[Shard, list[str]]:
    """The part's model, and the warnings that reading it gave."""
    model = blank.blank()
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        reader = read(part.path, like=precedent, row_groups=part.row_groups, **options)
        for batch in reader:
            model.learn(*batch.labelled)
    return Shard(model, part.path), [str(warning.message) for warning in caught or ()]


@contextmanager
def _client(distributed: Any, jobs: int, scheduler: str | None) -> Iterator[Any]:
    if scheduler:
        try:
            client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, ImportError) as error:
            raise OvigError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
        with client:
            if not client.nthreads():
                logging.getLogger("ovig").warning("waiting for a worker to join %s", scheduler)
                client.wait_for_workers(1)
            yield client
        return
    with (
        local_cluster(jobs) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def local_cluster(workers: int) -> Any:
    """Single-threaded worker processes that listen on loopback alone, with no dashboard."""
    with require("dask", "dask").config.set(_WORKER_CONFIG):
        return require("distributed", "dask").LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )


def _with_progress(finished: Any, parts: int) -> Any:
    from tqdm import tqdm

    wanted = sys.stderr.isatty() and logging.getLogger("ovig").isEnabledFor(logging.INFO)
    return tqdm(finished, total=parts, unit="part", leave=False, disable=not wanted)
