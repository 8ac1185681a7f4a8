"""Show what a file holds, and what can be learned from it.

Use this before you send a file to anyone. For a model or an export, it also shows how the model was
made, its classes and columns, and which columns matter most.

Example:

    ovig inspect model.ovig
"""

import argparse
import textwrap
from typing import Any

from ovig.cli.options.output_options import add_json_option
from ovig.cli.output.printing import print_json, print_listing, print_rows, visible
from ovig.sharing.disclosure import file_facts
from ovig.wording import counted, listed

_WIDTH = 100
_LEFT_OUT = {"words": "columns with rare words", "covariances": "columns with blurred covariances"}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument(
        "file",
        metavar="FILE",
        help="A model, an export, a share, a plan, a key, an erasure receipt or a server's "
        "SQLite file.",
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    """Print the facts about the file, as JSON or as text."""
    facts = file_facts(args.file)
    if args.json:
        print_json(facts)
        return
    print_rows([row for row in _heading(facts).items() if row[1]], numeric_from=2)
    privacy = facts["privacy"]
    print(f"\n{textwrap.fill(visible(privacy['summary']), _WIDTH)}")
    if privacy["assumptions"]:
        print("\nThis assumes:")
    for assumption in map(visible, privacy["assumptions"]):
        print(textwrap.fill(assumption, _WIDTH, initial_indent="- ", subsequent_indent="  "))
    if "model" in facts:
        _show_model(facts)
    elif facts.get("sites"):
        print()
        print_rows([("site", "public key"), *facts["sites"].items()], numeric_from=2)


def _heading(facts: dict[str, Any]) -> dict[str, Any]:
    """Return the lines that come first. Those that are empty do not apply to this file."""
    head = {name: facts.get(name) for name in ("kind", "study", "plan", "site", "target")}
    head["public key"] = facts.get("public_key")
    if noise := facts.get("noise"):
        head["noise"] = "±{singles:,.1f} in a count of one column, ±{pairs:,.1f} of two".format(
            **noise
        )
    if "model" not in facts:
        return head | {name: listed(facts.get(name, ()), 30) for name in ("classes", "columns")}
    settings, is_noisy = _given(facts["settings"] | {"plan": None}), facts.get("epsilon")
    left_out = ", ".join(
        f"{_LEFT_OUT.get(kind, kind)}: {n:,}" for kind, n in facts.get("left_out", {}).items() if n
    )
    no_lightgbm = "; no LightGBM, since ovig grows its own trees" * ("effort" in facts["settings"])
    origin = facts.get("made_from")
    return head | {
        "model": facts["model"] + (f" ({settings})" if settings else ""),
        "decision": _given(facts["decision"]),
        "made with": _versions(facts["versions"]) + no_lightgbm,
        "its model's SHA-256": origin and origin["sha256"],
        "its model was saved with": origin and _versions(origin["saved_with"]),
        "left out": left_out,
        "dropped": listed(facts.get("dropped", ()), 30),
        "shares": len(facts.get("shares", ())),
        "rows": f"{'about ' if is_noisy else ''}{facts['rows']:,}",
        "no say": listed(facts["identifiers"], 30),
        "model-labelled": facts["model_labelled"]
        and "{rows:,} more rows, which count as {weight:,.4g}".format(**facts["model_labelled"]),
        "erased": facts["erased_rows"] and counted(facts["erased_rows"], "row"),
        "position": facts["position"] and f"{facts['position']:,} rows of a stream taken in",
    }


def _given(settings: dict[str, Any]) -> str:
    """Return the settings that have a value, as NAME=VALUE."""
    return ", ".join(f"{name}={value}" for name, value in settings.items() if value is not None)


def _versions(versions: dict[str, str | None]) -> str:
    """Return the versions of the packages that wrote a file."""
    if not versions["ovig"]:
        return "ovig 0.1 or earlier, which recorded no versions"
    return ", ".join(f"{name} {number}" for name, number in versions.items() if number)


def _show_model(facts: dict[str, Any]) -> None:
    """Print tables of a model's classes, columns and sources."""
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
