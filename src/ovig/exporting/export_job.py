"""Writing an export to a file, for the command line and Python alike."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ovig.errors import DataError, SettingError
from ovig.exporting.export_report import AnswerChanges, ExportReport
from ovig.exporting.omissions import Omissions
from ovig.exporting.onnx_graph import onnx_bytes
from ovig.exporting.stripping import stripped
from ovig.kernels.threads import slices
from ovig.model.admission import conform
from ovig.model.editing import column_called
from ovig.model.model import Model
from ovig.model.state import State
from ovig.predictors.made_up_rows import ROWS
from ovig.reading import Batch
from ovig.recipes.settings import whole
from ovig.sharing.disclosure import provenance
from ovig.storage.archive import holds_other_data, kind_of, read_archive
from ovig.storage.drafts import Location, output
from ovig.storage.model_file import model_bytes, versions_in_use
from ovig.tables.alignment import align
from ovig.tables.table import Table

MIN_ROWS = 10
"""By default, nothing in an export rests on fewer rows than this."""

# The most probabilities that are compared at once.
_BLOCK_SCORES = 2**19
_OTHER_FORMATS = ".pkl", ".pickle", ".joblib", ".skops", ".pmml", ".json"
# An ONNX file begins with the tag of its field `ir_version`.
_ONNX_START = b"\x08"


def write_export(
    model: Model,
    path: Location,
    batches: Iterable[Batch] | None = None,
    *,
    min_rows: int = MIN_ROWS,
    drop: Sequence[str] = (),
    contents: bytes | None = None,
) -> ExportReport:
    """Write a model's export to `path`, as ONNX if that ends in .onnx, and say what it left out.

    The export is compared with the model on any `batches` of rows, which also give the names of
    categories. `contents` are those of the file that the model came from, if there is one. A model
    that is an export already is only written again.
    """
    if not model.recipe.can_export:
        raise SettingError(
            f"{model.name} answers straight from what it has stored of the rows, and so cannot be "
            "exported without that",
            "use lossless, boosted, gaussian or a private model",
        )
    is_onnx = Path(path).suffix.lower() == ".onnx"
    check_export_path(path, is_onnx)
    min_rows = whole("min_rows", min_rows)
    drop = [column_called(name, model.schema) for name in drop]
    model.solved()
    if record := model.recipe.export:
        # Leaving out more would take another solve, so these refuse.
        if drop:
            model.recipe.check_has_sums("drop columns")
        if record.min_rows and min_rows > record.min_rows:
            model.recipe.check_has_sums(f"be held to {min_rows} rows in place of {record.min_rows}")
        export, left_out = model.snapshot(), Omissions({}, {}, {}, {}, [], [], False)
    else:
        origin, model = _origin(model, contents), model.snapshot()
        export, left_out = stripped(model, origin, min_rows, drop)
    if is_onnx:
        export.solved().predictor.plain_trees()  # It refuses before any row has been read.
    change = AnswerChanges()
    if batches is not None:
        _compare_and_take_names(batches, model, export, change)
    elif not (record or left_out.words):
        _compare_on_made_up_rows(model, export, min_rows, drop, change)

    data = onnx_bytes(export.solved(), provenance(export)) if is_onnx else model_bytes(export)
    with output(path) as file:
        file.write(data)
    assert export.recipe.export is not None
    return ExportReport(
        file=str(path),
        min_rows=export.recipe.export.min_rows,
        are_made_up=batches is None and not record,
        **left_out._asdict(),
        **change.figures(),
    )


def check_export_path(path: Location, is_onnx: bool = False) -> None:
    """Refuse to write an export over anything but an earlier export, above all over its model."""
    target = Path(path)
    if str(path) == "-":
        raise SettingError("an export cannot go to standard output", "name a file for it")
    if (suffix := target.suffix.lower()) in _OTHER_FORMATS:
        cause = f"{path}: an export is a .ovig or a .onnx file, not {suffix}"
        raise SettingError(cause, "name one of those", "pickle what ovig.load gives for one")
    if holds_other_data(target):
        with target.open("rb") as file:
            is_graph = file.read(1) == _ONNX_START
        if not (is_onnx and is_graph):
            raise SettingError(f"{path} is not an export, and would be overwritten by one")
    # A file of no kind is empty or damaged, so nothing is lost with it.
    elif target.is_file() and (kind := kind_of(path)) not in (None, "export"):
        cause = f"{path} holds a {kind}, which an export could never give back"
        raise SettingError(cause, "name another file")


def _origin(model: Model, contents: bytes | None) -> dict[str, Any]:
    """Return the hashes of the model's file, or of the one that it would save, and the versions."""
    contents = model_bytes(model) if contents is None else contents
    with read_archive("the model", only="classes.", contents=contents) as (header, _):
        checksum = header["sha256"]
    return {
        "sha256": hashlib.sha256(contents).hexdigest(),
        "checksum": checksum,
        "saved_with": model.saved_with or versions_in_use(),
        "exported_with": versions_in_use(),
    }


def _compare_and_take_names(
    batches: Iterable[Batch], model: Model, export: Model, change: AnswerChanges
) -> None:
    """Compare the two on real rows, and give the export the names of its categories in them."""
    record, predictor = export.recipe.export, export.solved().predictor
    assert record is not None
    names = {column: {*known} for column, known in record.category_names.items()}
    for batch in batches:
        skipped = batch.unreadable
        table = batch.table if skipped is None else batch.table[np.flatnonzero(~skipped)]
        for rows in slices(len(table), max(1, _BLOCK_SCORES // len(model.labels))):
            change.add(model.predict(table[rows]), export.predict(table[rows]))
        table = conform(export.recipe, export.schema, table)
        for column, cells in zip(table.columns.strings, table.strings, strict=True):
            if column in names:
                names[column].update(predictor.known_categories(column, [*cells.compact().values]))
    record = record._replace(category_names={column: sorted(own) for column, own in names.items()})
    export.change(lambda state: state._replace(recipe=state.recipe.exported(record)))


def _compare_on_made_up_rows(
    model: Model, export: Model, min_rows: int, drop: Sequence[str], change: AnswerChanges
) -> None:
    """Compare the two on rows that are drawn from the model's sums, if any can be.

    `min_rows` and `drop` are those that the export was made with.
    """
    recipe, sums = model.recipe, model.state.sums()
    table: Table | None
    if drawn := recipe.rows_for_a_twin(sums):
        learned, table = drawn.part(slice(0, len(drawn.classes) - ROWS)), drawn.table[-ROWS:]
        model = Model(State.empty(recipe, model.schema).learned([learned]), model.decision)
        try:
            export, _ = stripped(model, {}, min_rows, drop)
        except DataError:  # By chance the twin has too few rows of a class.
            return
    elif (table := recipe.made_up_rows(sums)) is None:
        return
    for rows in slices(len(table), max(1, _BLOCK_SCORES // len(model.labels))):
        both = []
        for solved in model.solved(), export.solved():
            # The rows are as the sums see them, and so are not read, embedded or binned again.
            block = align(table[rows], solved.recipe.columns_of(solved.schema.columns))
            both.append(solved.prediction(solved.predictor.scores(block)))
        change.add(*both)
