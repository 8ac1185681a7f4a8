"""Find the columns in which new rows differ from a model's training data.

Neither labels nor the training rows are needed. It looks for changes in means, spreads, missing
values, and the frequencies of categories and words. It also looks for values far out of range, new
categories and absent columns. If FILE is another model, the training data of the two models are
compared.

Example:

    ovig drift model.ovig this-week.csv --report drift.html
"""

import argparse
from pathlib import Path

from ovig.cli.options.held_out_options import add_held_out_options, file_names
from ovig.cli.options.reading_options import add_reading_options, open_input
from ovig.cli.output.printing import print_json, print_listing
from ovig.errors import SettingError
from ovig.evaluation.reports.judging import detect_drift
from ovig.evaluation.reports.remarks import RowSource
from ovig.jobs.merging import merge_files, model_paths
from ovig.jobs.progress import batches_with_progress
from ovig.model.model import Model
from ovig.reading import Reader
from ovig.storage.archive import kind_of
from ovig.storage.model_file import load_model
from ovig.wording import counted


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_held_out_options(parser)
    add_reading_options(parser)


def _new_rows(args: argparse.Namespace, model: Model) -> Reader | Model:
    """Return a reader of the files, or if they are models, the model of all their rows."""
    paths = [*model_paths(name for name in args.files if name.endswith(".ovig"))]
    # Looking into a pipe would use up its first bytes.
    paths = paths or [name for name in args.files if Path(name).is_file() and kind_of(name)]
    if not paths:
        return open_input(args.files, args, model, labelled=False)
    if len(paths) < len(args.files):
        raise SettingError(f"{paths[0]} is a model: give either models or files of rows")
    return merge_files(paths, once=False)


def run(args: argparse.Namespace) -> None:
    """Print how far each column has drifted."""
    model = load_model(args.model, args.encoder)
    rows, source = _new_rows(args, model), RowSource(file_names(args))
    if isinstance(rows, Model):
        result = detect_drift(model, rows, source, args.report)
    else:
        batches = batches_with_progress(rows)
        result = detect_drift(model, batches, source._replace(reader=rows), args.report)
    if args.json:
        print_json({"model": model.name} | result.to_dict())
        return
    count, columns = len(result.drifted), counted(len(result.columns), "column")
    print(f"{count or 'None'} of {columns} drifted, in {counted(result.rows, 'row')}.")
    lines = [
        (column.name, f"{column.effect:6.2f}", "; ".join(column.changes.values()))
        for column in result.columns
    ]
    print_listing(("column", "effect", "drift" if count else ""), lines, numeric_from=3)
    print("\nAn effect is like a shift in standard deviations: 0.2 is small, and 0.8 is large.")
