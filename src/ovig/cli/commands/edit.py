"""Change a model's columns, classes or settings, without the training data.

The result is the model that you would get by making the same changes and training again. If that
cannot be computed, nothing is written, and the error says what to do instead. You can repeat
--rename, --merge-classes, --drop and --set.

Example:

    ovig edit model.ovig --rename mass=weight --merge-classes junk=spam -o new.ovig
"""

import argparse
from collections.abc import Collection, Sequence

from ovig.cli.options.model_options import add_set_option
from ovig.cli.options.output_options import add_output_options, save_output
from ovig.cli.options.value_types import column_names
from ovig.errors import SettingError
from ovig.model.editing import edit
from ovig.model.model import Model
from ovig.recipes.registry import MODELS
from ovig.storage.model_file import load_model


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add = parser.add_argument
    add("source", metavar="MODEL", help="The model file to edit.")
    add("--rename", metavar="A=B", action="append", help="Rename the column or target A to B.")
    add(
        "--merge-classes",
        metavar="A=B",
        action="append",
        help="Merge class A into class B, or rename A if there is no class B. Its prior, costs "
        "and threshold move with it.",
    )
    add(
        "--drop",
        metavar="COLS",
        action="append",
        help="Remove these columns from the model, and ignore them in later rows.",
    )
    add(
        "--model",
        choices=MODELS,
        metavar="M",
        help="Before any other change, reduce the model to a simpler one that it contains. A "
        "lossless or boosted model contains a gaussian one.",
    )
    add(
        "--inexact",
        action="store_true",
        help="Accept a result that is a usable model, but not exactly the one that training "
        "again would give.",
    )
    add_set_option(
        parser,
        "Change a parameter that may be changed after training, such as effort=2 for a boosted "
        "model.",
    )
    add_output_options(parser)


def run(args: argparse.Namespace) -> None:
    """Save the model with the changes that the options ask for."""
    if not (args.rename or args.merge_classes or args.drop or args.model or args.set):
        raise SettingError("there is nothing to change: see ovig edit --help")
    save_output(args, lambda: _edit(args))


def _edit(args: argparse.Namespace) -> Model:
    """Load the model, and return it edited. The options can be parsed only once it is known."""
    model = load_model(args.source)
    columns = {*model.order, str(model.schema.conventions.target)}
    drop = column_names(args.drop or (), columns)
    rename = _pairs(args.rename or (), columns, "--rename")
    classes = _pairs(args.merge_classes or (), set(map(str, model.labels)), "--merge-classes")
    return edit(
        model,
        rename=rename,
        merge_classes=classes,
        drop=drop,
        kind=args.model,
        settings=dict(args.set),
        inexact=args.inexact,
    )


def _pairs(texts: Sequence[str], known: Collection[str], option: str) -> dict[str, str]:
    """Parse an option's values, which are of the form A=B, into a dict from old names to new ones.

    A name may hold "=", as "<=50K" does, so each text is cut where that leaves `known` names.
    """
    pairs: dict[str, str] = {}
    for text in texts:
        cuts = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "="]
        if not cuts:
            raise SettingError(f"{option} {text}: give the old name and the new one, as in A=B")
        old, new = max(cuts, key=lambda cut: (cut[0] in known, cut[1] in known))
        if "," in new and "=" in new and new not in known:
            raise SettingError(f"{option} {text}: give {option} once for each pair")
        if old in pairs:
            raise SettingError(f"{option} names {old!r} twice")
        pairs[old] = new
    return pairs
