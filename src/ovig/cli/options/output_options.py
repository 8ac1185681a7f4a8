"""The options of the commands that write a model, and --json."""

import argparse
import logging
from collections.abc import Callable
from typing import Any

from ovig.cli.options.value_types import at_least
from ovig.cli.output.printing import discard_stdout, print_json
from ovig.jobs.overwriting import write_model
from ovig.model.model import Model
from ovig.wording import counted


def add_json_option(parser: argparse.ArgumentParser) -> None:
    """Add --json."""
    parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")


def add_output_options(parser: argparse.ArgumentParser, *, in_place: bool = False) -> None:
    """Add the options of a command that writes a model. If it works `in_place`, -o is optional."""
    add, default = parser.add_argument, " (default: replace the input model)" if in_place else ""
    add(
        "-o",
        "--output",
        metavar="MODEL",
        required=not in_place,
        help=f"The model file to write{default}.",
    )
    add(
        "--force",
        action="store_true",
        help="Replace the output even if that discards rows which earlier runs added to it, or "
        "brings back rows which were erased from it.",
    )
    add(
        "--min-class-rows",
        metavar="N",
        type=at_least(1),
        default=0,
        help="Refuse to save the model if any class has fewer than N rows.",
    )
    add(
        "--no-solve",
        dest="solve",
        action="store_false",
        help="Save a boosted model without fitting its trees. This saves time on a model that "
        "will only be merged.",
    )
    add_json_option(parser)


def save_output(args: argparse.Namespace, make: Callable[[], Model], afresh: bool = False) -> None:
    """Save the model that `make` returns to --output, with `write_model`'s checks, and report it.

    `afresh` says that the model was learned from nothing, rather than made from saved models.
    """
    model = write_model(args.output, make, args.force, args.min_class_rows, afresh, args.solve)
    report_saved(args.output, model, as_json=args.json)


def report_saved(
    path: str, model: Model | None, *, as_json: bool, verb: str = "saved", **more: Any
) -> None:
    """Log a line about the model at `path`, and with `as_json`, print its facts along with `more`.

    `model` is None if the path is a folder of models.
    """
    log = logging.getLogger("ovig")
    facts: dict[str, Any] = {"file": path}
    if model is not None:
        rows, classes = counted(model.rows, "row"), counted(len(model.labels), "class", "es")
        rows = f"about {rows}" if model.recipe.why_sealed else rows  # Its counts have noise.
        columns = counted(len(model.order), "column")
        log.info("%s %s: %s, %s, %s, %s", verb, path, model.name, rows, classes, columns)
        facts |= {"model": model.name, "rows": model.rows, "classes": model.labels}
    if not as_json:
        return
    try:
        print_json(facts | more)
    except OSError as error:
        # A failure's status would say that nothing has changed, and a retry would count rows twice.
        discard_stdout()
        message = "warning: %s is saved, but the summary cannot be written: %s"
        log.warning(message, path, error.strerror)
