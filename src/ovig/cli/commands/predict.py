"""Predict the class of each row of a file.

Writes CSV, JSON Lines or Parquet, with one row for each row read. Columns are matched to the
model's by name, and the target column need not be there.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import TextIO

from ovig.cli.options.decision_options import add_decision_options, apply_decision
from ovig.cli.options.model_options import add_encoder_option
from ovig.cli.options.reading_options import FILE_HELP, add_reading_options, batches, open_input
from ovig.cli.options.value_types import at_least, probability
from ovig.errors import OvigError, SettingError

_PARQUET = (".parquet", ".pq", ".parq")
_OTHER_FORMATS = (".xlsx", ".npy", ".tsv", ".gz", ".bz2", ".xz", ".zst", ".zip")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `ovig learn` wrote")
    parser.add_argument("file", metavar="FILE", help=f"the rows: {FILE_HELP}")
    parser.add_argument("more", metavar="FILE", nargs="*", default=[], help="more of them")
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="FILE", help="write here, as .csv, .jsonl or .parquet")
    add("--proba", action="store_true", help="add p_CLASS, the probability of each class")
    add(
        "--top-k",
        type=at_least(1),
        metavar="K",
        help="add the K likeliest classes: top_1, top_1_p, ...",
    )
    add("--log-density", action="store_true", help="add log_density, which is log p(x)")
    add(
        "--novelty",
        type=probability,
        metavar="RATE",
        help="add novel: 1 for a row unlike those learned, at this false-alarm rate, as in 0.01",
    )
    add(
        "--reasons",
        type=at_least(1),
        metavar="N",
        help="add the N columns or words that speak most for the answer: reason_1, "
        "reason_1_log_odds, ...",
    )
    add("--keep", metavar="COLS", action="append", help="copy these columns, such as identifiers")
    add("--json", action="store_true", help="write JSON Lines, with the same names as keys")
    add_encoder_option(parser)
    add_decision_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.cli.output.answer_columns import Answers, json_lines
    from ovig.cli.output.csv_output import csv_line, csv_lines
    from ovig.storage.model_file import load_model

    suffix = Path(args.output or "").suffix.lower()
    if suffix in _OTHER_FORMATS or (args.json and suffix in _PARQUET):
        kinds = "JSON Lines with --json" if args.json else "CSV, JSON Lines or Parquet"
        raise SettingError(f"-o {args.output}: answers are {kinds}, not {suffix}")
    args.json |= suffix in (".json", ".jsonl", ".ndjson")
    model = load_model(args.model, args.encoder)
    apply_decision(model, args)
    answers = Answers(model, args.proba, args.top_k, args.log_density, args.novelty, args.reasons)
    reader = open_input([args.file, *args.more], args, model, labelled=False, keep=args.keep or ())
    names = answers.names_after(reader.kept)
    _check_output(args, [str(it.source) for it in reader.files])
    if suffix in _PARQUET:
        from ovig.cli.output.parquet_output import write_parquet

        parts = (part for batch in batches(reader, args) for part in answers.in_parts(batch))
        with _opened(args.output) as output:
            none = answers.of_no_row(reader.kept)
            write_parquet(output.buffer, names, chain([none], parts), reader.kept_types)
        return
    # The header waits for the first rows, so that a file refused outright leaves no output.
    header = "" if args.json else csv_line(names)
    with _opened(args.output) as output:
        for batch in batches(reader, args):
            for columns in answers.in_parts(batch):
                output.write(
                    json_lines(names, columns) if args.json else header + csv_lines(columns)
                )
                header = ""
            output.flush()
        output.write(header)


def _check_output(args: argparse.Namespace, inputs: list[str]) -> None:
    if args.output and Path(args.output).is_file():
        for what, path in (("the model", args.model), *(("the rows", it) for it in inputs)):
            if Path(path).exists() and Path(path).samefile(args.output):
                raise SettingError(f"-o {args.output} would overwrite {what}: name another file")


@contextmanager
def _opened(path: str | None) -> Iterator[TextIO]:
    """UTF-8 text. A file is replaced only once every row is written."""
    from ovig.storage.drafts import replacing

    if path is None or path == "-":
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout
        return
    device = Path(path).exists() and not Path(path).is_file()
    try:
        with Path(path).open("wb") if device else replacing(path) as file:
            text = TextIOWrapper(file, "utf-8", newline="", write_through=True)
            try:
                yield text
            finally:
                text.detach()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OvigError(f"cannot write {path}: {error.strerror or error}") from error
