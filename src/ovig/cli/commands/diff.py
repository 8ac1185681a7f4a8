"""Say whether two models are the same, and if not, where they differ.

Exits with 0 if they are, and 1 if not. The order of rows and columns does not count.
"""

import argparse

from ovig.cli.options.output_options import add_json_option
from ovig.cli.options.value_types import number
from ovig.cli.output.printing import print_json, print_listing
from ovig.model.comparison import compare
from ovig.storage.model_file import load_model


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("models", metavar="MODEL", nargs=2, help="a model file")
    parser.add_argument(
        "--tolerance",
        metavar="T",
        type=number,
        help="the difference allowed in each sum, as a share of its scale (default: 1e-6, and "
        "less than one row in any count)",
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
