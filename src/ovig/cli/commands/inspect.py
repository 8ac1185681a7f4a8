"""Show a model's classes and columns, and which columns tell the classes apart."""

import argparse
from typing import Any

from ovig.cli.options.output_options import add_json_option
from ovig.cli.output.printing import print_json, print_listing, print_rows
from ovig.evaluation.inspection import describe
from ovig.storage.model_file import load_model
from ovig.wording import counted


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("model", metavar="MODEL", help="a model file")
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    """Print the facts about the model, as JSON or as text."""
    facts = describe(load_model(args.model))
    if args.json:
        print_json(facts)
    else:
        _show(facts)


def _show(facts: dict[str, Any]) -> None:
    """Print the result of `describe` as a heading, and tables of classes, columns and sources."""
    settings = ", ".join(f"{k}={v}" for k, v in facts["settings"].items() if v is not None)
    head = {
        "model": facts["model"] + (f" ({settings})" if settings else ""),
        "rows": f"{facts['rows']:,}",
        "model-labelled": facts["model_labelled"]
        and "{rows:,} more rows, which count as {weight:,.4g}".format(**facts["model_labelled"]),
        "erased": facts["erased_rows"] and counted(facts["erased_rows"], "row"),
        "target": facts["target"],
        "position": facts["position"] and f"{facts['position']:,} rows of a stream taken in",
    }
    print_rows([row for row in head.items() if row[1]], numeric_from=2)

    counts = sorted(zip(facts["classes"], facts["class_rows"], strict=True), key=lambda c: -c[1])
    classes = [(label, f"{n:,}", f"{n / (facts['rows'] or 1):.1%}") for label, n in counts]
    print_listing(("class", "rows", "share"), classes, numeric_from=1)

    strings = set(facts["string_columns"])
    figures = {"importance": facts["importances"], "separation": facts["separation"]}
    figures = {title: shares for title, shares in figures.items() if shares}
    columns = [
        (
            name,
            "string" if name in strings else "number",
            *(f"{shares[name]:.3f}" if name in shares else "" for shares in figures.values()),
        )
        for name in sorted(facts["columns"], key=lambda name: -facts["importances"].get(name, 0))
    ]
    print_listing(("column", "kind", *figures), columns, numeric_from=2)
    if "importance" in figures:
        print("\nImportance is a column's share of what they all say about the class.")
    if "separation" in figures:
        print("Separation is how well a column alone tells the classes apart, from 0 to 1.")

    sources = []
    for source in reversed(facts["sources"]):
        rows = "" if source["rows"] is None else f"{source['rows']:,}"
        sources.append((source["name"], source["fingerprint"] or "", rows))
    if sources:
        print_listing(("source, latest first", "fingerprint", "rows"), sources, numeric_from=2)
