"""Running `score` and `drift` and writing their reports, for the command line and Python alike."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from ovig.errors import SettingError
from ovig.evaluation.columns.drift_detection import DriftWatch, drift_between
from ovig.evaluation.measuring.metrics import Evaluation
from ovig.evaluation.measuring.scoring import Scorer
from ovig.evaluation.reports.remarks import RowSource
from ovig.evaluation.reports.report import check_report, write_report
from ovig.model.model import Model
from ovig.profiles.drift_tests import Drift
from ovig.reading import Batch
from ovig.storage.drafts import Location
from ovig.tables.labels import Label
from ovig.tables.table import Coded, Table


def score_rows(
    model: Model,
    batches: Iterable[tuple[Table, Coded, Coded | None]],
    source: RowSource,
    positive: Label | None = None,
    report: Location | None = None,
) -> Evaluation:
    """Grade a model on batches, each of which is a table, its labels, and its groups or None.

    `positive` overrides the model's positive class. If `report` is a path, also write an HTML page
    there, which shows any drift too. The page also says what the `source` of the rows was.
    """
    scorer, watch = Scorer(model, positive), None
    if report is not None:
        check_report(report)
        with suppress(SettingError):  # The page leaves drift out if the model cannot detect it.
            watch = DriftWatch(model)
    for table, labels, groups in batches:
        scorer.add(table, labels, groups)
        if watch:
            watch.add(table)
    result = scorer.result()
    if report is not None:
        write_report(report, model, source, result, watch.result() if watch else None)
    return result


def detect_drift(
    model: Model,
    batches: Iterable[Batch] | Model,
    source: RowSource,
    report: Location | None = None,
) -> Drift:
    """Compare the readable rows of the batches, or another model's, with the model's own.

    If `report` is a path, also write an HTML page there, which says what their `source` was.
    """
    if report is not None:
        check_report(report)
    if isinstance(batches, Model):
        result = drift_between(model, batches)
    else:
        watch = DriftWatch(model)
        for batch in batches:
            skipped = batch.unreadable
            watch.add(batch.table if skipped is None else batch.table[np.flatnonzero(~skipped)])
        result = watch.result()
    if report is not None:
        write_report(report, model, source, None, result)
    return result
