"""Check whether two models are the same, and show where they differ.

Use this to verify a merge or an erasure against a model that was trained from scratch. The order in
which the models learned their rows and columns does not matter. The exit status is 0 if they are
the same, and 1 if they differ.

Example:

    ovig diff model.ovig retrained.ovig
"""

import argparse

from ovig.cli.options.output_options import add_json_option
from ovig.cli.options.value_types import number
from ovig.cli.output.printing import print_json, print_listing
from ovig.model.comparison import compare
from ovig.storage.model_file import load_model


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("models", metavar="MODEL", nargs=2, help="The two model files to compare.")
    parser.add_argument(
        "--tolerance",
        metavar="T",
        type=number,
        help="The largest relative difference to allow in each of the models' sums. By default "
        "it is 1e-6, and counts must also differ by less than one row.",
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    """Print the comparison, and return the exit status."""
    one, other = map(load_model, args.models)
    result = compare(one, other, args.tolerance)
    if args.json:
        print_json(result.to_dict())
    elif result.same:
        print(f"The models are the same: their sums differ by at most {result.largest:.2g}.")
    else:
        lines = []
        for difference in result.differences:
            size = f"{difference.size:.2g}" if difference.size else ""
            lines.append((difference.what, difference.detail, size))
        print("The models differ.")
        print_listing(("in", "how", "by"), lines, numeric_from=2)
    return int(not result.same)
