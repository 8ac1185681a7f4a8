"""Show which columns of new rows differ from those that a model learned.

It needs no labels, and none of the old rows. It looks for shifts, changes of spread, values far out
of range, gaps, new categories, changed shares of categories and words, and absent columns.
"""

import argparse

from ovig.cli.options.held_out_options import add_held_out_options, rows_from
from ovig.cli.options.reading_options import add_reading_options, input_batches
from ovig.cli.output.printing import print_json, print_listing
from ovig.evaluation.reports.judging import detect_drift
from ovig.storage.model_file import load_model
from ovig.wording import counted


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_held_out_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Print how far each column has drifted."""
    model = load_model(args.model, args.encoder)
    batches = input_batches(args.files, args, model, labelled=False)
    result = detect_drift(model, batches, args.report, rows_from(args))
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
    print("\nEffect is in standard deviations, or their equal: 0.2 is small, and 0.8 large.")
