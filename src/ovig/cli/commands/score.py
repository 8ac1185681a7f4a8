"""Evaluate a saved model on labelled rows, without learning them.

It prints the error rate, log loss, ROC AUC, average precision, each class's precision and recall,
the calibration, and a table of thresholds for `ovig predict --threshold`. With --by, it also prints
each group's selection rate, false positive rate and false negative rate, and the ratios between the
groups, all with 95% confidence intervals.

Example:

    ovig score model.ovig test.csv --by sex --report report.html
"""

import argparse
import logging

from ovig.cli.options.decision_options import add_decision_options, deciding_model
from ovig.cli.options.held_out_options import add_held_out_options, file_names
from ovig.cli.options.reading_options import add_reading_options, open_input
from ovig.cli.output.evaluation_text import positive_hint, print_score
from ovig.cli.output.printing import print_json
from ovig.errors import SettingError
from ovig.evaluation.reports.judging import score_rows
from ovig.evaluation.reports.remarks import RowSource, settings_in_force
from ovig.jobs.progress import batches_with_progress


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_held_out_options(parser)
    parser.add_argument(
        "--by",
        metavar="COL",
        help="Also evaluate each group of rows that has the same value in this column, and "
        "compare the groups.",
    )
    add_decision_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Print the model's measures on the rows."""
    model = deciding_model(args)
    reader = open_input(args.files, args, model, keep=[args.by] if args.by else [])
    if len(reader.kept) > 1:
        raise SettingError(f"--by {args.by}: name one column")
    batches = batches_with_progress(reader)
    labelled = ((*batch.labelled, next(iter(batch.kept.values()), None)) for batch in batches)
    source = RowSource(file_names(args), reader, next(iter(reader.kept), None))
    result = score_rows(model, labelled, source, report=args.report)
    if args.json:
        print_json({"model": model.name} | result.to_dict())
        if hint := positive_hint(result):
            logging.getLogger("ovig").info("hint: %s", hint)
    else:
        print_score(model.name, result, source.by, settings_in_force(model).values())
