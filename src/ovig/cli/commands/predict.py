"""Predict the class of each row of a file.

The output is CSV, JSON Lines or Parquet, with one row for each input row. Columns are matched to
the model's by name, and the target column may be absent.

Example:

    ovig predict model.ovig new.csv --proba --keep id -o predictions.csv
"""

import argparse
from pathlib import Path

from ovig.cli.options.decision_options import add_decision_options, deciding_model
from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.reading_options import (
    FILE_HELP,
    add_keep_option,
    add_reading_options,
    open_input,
)
from ovig.cli.options.value_types import at_least, probability
from ovig.cli.output.answer_columns import Answers
from ovig.cli.output.answer_files import write_answers
from ovig.errors import SettingError
from ovig.storage.archive import kind_of

_PARQUET = (".parquet", ".pq", ".parq")
_JSON = (".json", ".jsonl", ".ndjson")
_OTHER_FORMATS = (".xlsx", ".npy", ".tsv", ".gz", ".bz2", ".xz", ".zst", ".zip")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("model", metavar="MODEL", help="A model file or an export.")
    parser.add_argument("file", metavar="FILE", help=f"The rows to predict. {FILE_HELP}")
    parser.add_argument(
        "more",
        metavar="FILE",
        nargs="*",
        default=[],
        help="Further inputs, which are read as part of the same table.",
    )
    add = parser.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="Write to this .csv, .jsonl or .parquet file instead of standard output.",
    )
    add(
        "--proba",
        action="store_true",
        help="Add a column p_CLASS with the probability of each class.",
    )
    add(
        "--top-k",
        type=at_least(1),
        metavar="K",
        help="Add the K most probable classes and their probabilities, in the columns top_1, "
        "top_1_p, top_2 and so on.",
    )
    add(
        "--log-density",
        action="store_true",
        help="Add a column log_density, which is lower for more unusual rows.",
    )
    add(
        "--novelty",
        type=probability,
        metavar="RATE",
        help="Add a column novel, which is 1 for a row that is unlike the training data. RATE "
        "is the fraction of ordinary rows that may be flagged too, such as 0.01.",
    )
    add(
        "--reasons",
        type=at_least(1),
        metavar="N",
        help="Add the N columns or words that most support the prediction, and how much each "
        "adds to its log-odds, in the columns reason_1, reason_1_log_odds and so on.",
    )
    add_keep_option(add)
    add(
        "--json",
        action="store_true",
        help="Write JSON Lines instead of CSV, with the column names as keys.",
    )
    add_encoder_option(parser)
    add_decision_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    """Write the answers, in the format that --json or the name of the output asks for."""
    suffix = Path(args.output or "").suffix.lower()
    if suffix in _OTHER_FORMATS or (args.json and suffix in _PARQUET):
        kinds = "JSON Lines with --json" if args.json else "CSV, JSON Lines or Parquet"
        raise SettingError(f"-o {args.output}: answers are {kinds}, not {suffix}")
    form = "parquet" if suffix in _PARQUET else "json" if args.json or suffix in _JSON else "csv"
    model = deciding_model(args)
    reader = open_input([args.file, *args.more], args, model, labelled=False, keep=args.keep or ())
    if args.output and Path(args.output).is_file():
        inputs = (Path(str(file.source)) for file in reader.files)
        has_rows = any(path.exists() and path.samefile(args.output) for path in inputs)
        if what := "rows" if has_rows else kind_of(args.output):
            raise SettingError(f"-o {args.output} would overwrite the {what}: name another file")
    answers = Answers(model, args.proba, args.top_k, args.log_density, args.novelty, args.reasons)
    write_answers(answers, reader, args.output or "-", form)
