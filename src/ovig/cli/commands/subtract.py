"""Take the rows of some models out of another.

It gives the model that the remaining rows would give, or else it refuses.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ovig.cli.commands.merge import load_recorded, model_paths, naming
from ovig.cli.output.saving import add_output_options, write_model

if TYPE_CHECKING:
    from ovig.model.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model of all the rows")
    add("parts", metavar="PART", nargs="+", help="a model of rows that are to go")
    add("--once", action="store_true", help="skip a part none of whose sources the model lists")
    add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.storage.lock import remove_stale_drafts

    write_model(args, lambda: _subtract(args))
    remove_stale_drafts(args.model)


def _subtract(args: argparse.Namespace) -> "Model":
    from ovig.jobs.once import subtracted
    from ovig.storage.model_file import load_model

    model, own_file = load_model(args.model), Path(args.model).name
    for path in model_paths(args.parts):
        part = load_recorded(path)
        with naming("subtract", path):
            model = subtracted(model, part, path, once=args.once, own_file=own_file)
    return model
