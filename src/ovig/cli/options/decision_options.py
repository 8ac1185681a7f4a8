"""The options that turn probabilities into answers."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ovig.cli.options.value_types import number, probability
from ovig.model.model import Model
from ovig.storage.model_file import load_model


def add_decision_options(parser: argparse.ArgumentParser) -> None:
    """Add --priors, --costs, --abstain, --threshold and --positive."""
    group = parser.add_argument_group(
        "choosing the predicted class", "You can change these without training the model again."
    )
    group.add_argument(
        "--priors",
        metavar="SHARES",
        type=_priors,
        help="Use these prior probabilities instead of the classes' frequencies in the "
        "training data. Give 'balanced', or a list such as ham=0.9,spam=0.1.",
    )
    group.add_argument(
        "--costs",
        metavar="COSTS",
        type=_costs,
        help="Predict the class with the lowest expected cost. Give the costs of mistakes as "
        "TRUE:PREDICTED=COST,..., such as ham:spam=10. Any other mistake costs 1. JSON "
        'such as {"ham": {"spam": 10}}, or the name of a .json file, works too.',
    )
    group.add_argument(
        "--abstain",
        metavar="P",
        type=probability,
        help="Make no prediction for a row if its predicted class has a probability below P.",
    )
    group.add_argument(
        "--threshold",
        metavar="P",
        type=probability,
        help="Predict the positive class if its probability is at least P. `ovig score` prints "
        "a table that helps you to choose P.",
    )
    add_positive_option(group)


def add_positive_option(parser: argparse._ActionsContainer) -> None:
    """Add --positive to a parser, or to one of its groups."""
    parser.add_argument(
        "--positive",
        metavar="CLASS",
        help="The positive class, which thresholds and metrics such as the AUC refer to. With "
        "two classes, the default is the greater label.",
    )


def deciding_model(args: argparse.Namespace, contents: bytes | None = None) -> Model:
    """Load MODEL, which may be an export, with any --encoder, and apply the options for deciding.

    `contents` are the file's bytes, if the caller has read them.
    """
    model = load_model(args.model, args.encoder, or_export=True, contents=contents)
    apply_decision(model, args)
    return model


def apply_decision(model: Model, args: argparse.Namespace) -> None:
    """Override the model's way of deciding with the given options, and check the result."""
    given = {name: getattr(args, name) for name in vars(model.decision)}
    given = {name: value for name, value in given.items() if value is not None}
    if given.keys() & {"costs", "threshold"}:  # Either takes the place of the model's own choice.
        given = {"costs": None, "threshold": None} | given
    model.decision = replace(model.decision, **given)
    if model.counts.any():
        model.decision.check(model.labels, model.counts)


def _priors(text: str) -> Any:
    """Parse --priors: "balanced", JSON, or a list of CLASS=SHARE."""
    if text == "balanced":
        return text
    return _json(text) or _pairs(text, "CLASS=SHARE")


def _costs(text: str) -> Any:
    """Parse --costs, as JSON or a list of TRUTH:ANSWER=COST, into costs by truth and answer."""
    if costs := _json(text):
        return costs
    costs = {}
    for mistake, cost in _pairs(text, "TRUTH:ANSWER=COST").items():
        if mistake.count(":") != 1:
            raise argparse.ArgumentTypeError(f"{mistake!r} is not TRUTH:ANSWER; try JSON")
        truth, answer = mistake.split(":")
        costs.setdefault(truth, {})[answer] = cost
    return costs


def _json(text: str) -> Any:
    """Parse JSON, or the .json file that the text names. Return None for any other text."""
    if not (text.startswith(("{", "[")) or text.endswith(".json")):
        return None
    try:
        return json.loads(Path(text).read_bytes() if text.endswith(".json") else text)
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {text!r} as JSON: {error}") from None


def _pairs(text: str, form: str) -> dict[str, float]:
    """Parse NAME=NUMBER pairs that are separated by commas. `form` shows a pair in an error."""
    # A label may hold "=", as "<=50K" does.
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(name for name, _, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of {form}")
    return {name: number(value) for name, _, value in pairs}
