"""The options that choose a model and its settings."""

import argparse
from typing import Any

from ovig.errors import SettingError
from ovig.model.model import Model
from ovig.recipes.registry import DEFAULT, MODELS
from ovig.recipes.settings import assignment
from ovig.storage.model_file import load_model


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose the kind of a new model and its settings."""
    group = parser.add_argument_group("model")
    kinds = ", ".join(f"{name} ({entry.summary})" for name, entry in MODELS.items())
    group.add_argument(
        "--model",
        choices=MODELS,
        metavar="M",
        help=f"The kind of model (default: {DEFAULT}). The choices are {kinds}.",
    )
    group.add_argument(
        "--half-life",
        metavar="ROWS",
        type=float,
        help="Make old rows fade, so that a row counts half as much after this many more rows. "
        "The model then depends on the order of the rows, and cannot be merged or "
        "unlearn rows.",
    )
    group.add_argument(
        "--text",
        metavar="NAMES",
        action="extend",
        type=lambda names: names.split(","),
        help="Treat these columns as free text, whatever they look like. Separate their names "
        "with commas.",
    )
    group.add_argument(
        "--encoder",
        metavar="NAME_OR_FOLDER",
        help="Turn text into embeddings with this ONNX sentence encoder. Give a folder, or a "
        "name on Hugging Face such as Xenova/all-MiniLM-L6-v2. This needs the `encoder` "
        "extra.",
    )
    group.add_argument(
        "--plan",
        metavar="PLAN",
        help="Train a boosted model with the classes, columns and bins of this plan. No noise "
        "is added, so the model is not private.",
    )
    add_set_option(
        group,
        "Set a parameter of the model, by its name in Python, as in --set effort=2. VALUE is "
        "read as JSON if possible. You can repeat this option.",
    )


def add_set_option(parser: argparse._ActionsContainer, about: str) -> None:
    """Add `--set`, which gathers (name, value) pairs. `about` is its help."""
    parser.add_argument(
        "--set", metavar="NAME=VALUE", type=_setting, action="append", default=[], help=about
    )


def add_encoder_option(parser: argparse.ArgumentParser) -> None:
    """Add --encoder to a command that takes a saved model as it is."""
    parser.add_argument(
        "--encoder",
        metavar="NAME_OR_FOLDER",
        help="Where to find the sentence encoder that the model was trained with, if it has "
        "moved. A different encoder is refused.",
    )


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return the model's settings that the command line gives, by their names in Python."""
    named = {name: getattr(args, name) for name in ("half_life", "text", "encoder", "plan")}
    return dict(args.set) | {name: value for name, value in named.items() if value is not None}


def new_model(args: argparse.Namespace) -> Model:
    """Return an empty model of the kind, and with the settings, that the options ask for."""
    return Model.new(args.model or ("boosted" if args.plan else DEFAULT), **given_settings(args))


def resumed_model(path: str, args: argparse.Namespace, *, or_export: bool = False) -> Model:
    """Load a model. The options may change its solver settings, and must agree with the rest."""
    model = load_model(path, given_settings(args).get("encoder"), or_export=or_export)
    if args.model not in (None, model.name):
        raise SettingError(f"{path} holds a {model.name} model, not {args.model}: drop --model")
    try:
        model.configure(given_settings(args))
    except SettingError as error:
        raise error.at(path) from None
    return model


def _setting(text: str) -> tuple[str, Any]:
    """Parse NAME=VALUE."""
    setting = assignment(text)
    if setting is None or not setting[0]:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return setting
