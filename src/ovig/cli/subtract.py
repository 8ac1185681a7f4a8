"""Take the rows of some models out of another, as when a window slides."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from ovig.cli.merge import combined, load_recorded, model_paths
from ovig.cli.outputs import add_output_options, write_model
from ovig.errors import DataError, DataWarning

if TYPE_CHECKING:
    from ovig.model.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the model of all the rows")
    add("parts", metavar="PART", nargs="+", help="a model of rows that are to go")
    add("--once", action="store_true", help="skip a part none of whose sources the model lists")
    add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    write_model(args, lambda: _subtract(args), erased_from=args.model)


def _subtract(args: argparse.Namespace) -> "Model":
    from ovig.model import sources
    from ovig.model.file import load_model

    model = load_model(args.model)
    # Rows from Python, a stream or format 1, or of sources past the record's limit, are not listed,
    # or only as this very file. The part may be among those.
    named = (it.rows for it in model.state.sources if it.name != Path(args.model).name)
    recorded = model.rows <= sum(named) * (1 + 1e-12)
    for path in model_paths(args.parts):
        part = load_recorded(path)
        known = sources.among(model.state.sources, part.state.sources)
        absent, partly = part.has_rows and not known, bool(known) and known != part.state.sources
        told = f"{args.model} lists {'only some' if partly else 'none'} of the sources of {path}"
        if partly and args.once and recorded:
            raise DataError(f"{told}, so it cannot be subtracted once: subtract its own parts")
        if absent and args.once and not recorded:
            raise DataError(
                f"{told}, but has rows of no listed source, so --once cannot tell whether to "
                "subtract: leave it out, or merge the model afresh from its parts"
            )
        if absent and args.once:
            warnings.warn(f"{told}, so that is skipped", DataWarning, stacklevel=1)
            continue
        model = combined(model.subtract, part, path)
        if (absent or partly) and recorded:
            message = f"{told}: any that were subtracted before have now gone twice"
            warnings.warn(message, DataWarning, stacklevel=1)
    return model
