"""Show a model's classes and columns, and which columns tell the classes apart."""

import argparse
from typing import TYPE_CHECKING, Any

from ovig.cli.outputs import add_json_option, print_json, print_rows

if TYPE_CHECKING:
    from ovig.model.model import Model

_MOST_LINES = 30


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file")
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    from ovig.model.file import load_model

    facts = describe(load_model(args.model))
    if args.json:
        print_json(facts)
    else:
        _show(facts)


def describe(model: "Model") -> dict[str, Any]:
    """What there is to know of a model, as JSON values."""
    separation = getattr(model.learner, "separation", None) if model.rows else None
    return {
        "model": model.name,
        "settings": model.settings,
        "rows": model.rows,
        "position": model.position,
        "target": model.source.get("target"),
        "classes": model.labels,
        "class_rows": [int(n) if n.is_integer() else n for n in model.counts.tolist()],
        "columns": list(model.order),
        "string_columns": list(model.columns.strings),
        "separation": separation() if separation else {},
    }


def _show(facts: dict[str, Any]) -> None:
    settings = ", ".join(f"{k}={v}" for k, v in facts["settings"].items() if v is not None)
    head = {
        "model": facts["model"] + (f" ({settings})" if settings else ""),
        "rows": f"{facts['rows']:,}",
        "target": facts["target"],
        "position": facts["position"] and f"{facts['position']:,} rows of a stream taken in",
    }
    print_rows([row for row in head.items() if row[1]], numeric_from=2)

    counts = sorted(zip(facts["classes"], facts["class_rows"], strict=True), key=lambda c: -c[1])
    classes = [(label, f"{n:,}", f"{n / (facts['rows'] or 1):.1%}") for label, n in counts]
    _show_list(("class", "rows", "share"), classes, numeric_from=1)

    strings, separation = set(facts["string_columns"]), facts["separation"]
    columns = [
        (
            name,
            "string" if name in strings else "number",
            f"{separation[name]:.3f}" if name in separation else "",
        )
        for name in sorted(facts["columns"], key=lambda name: -separation.get(name, 0))
    ]
    _show_list(("column", "kind", "separation" if separation else ""), columns, numeric_from=2)
    if separation:
        print("\nSeparation is how well a column alone tells the classes apart, from 0 to 1.")


def _show_list(header: tuple[str, ...], rows: list[Any], numeric_from: int) -> None:
    print()
    print_rows([header, *rows[:_MOST_LINES]], numeric_from=numeric_from)
    if len(rows) > _MOST_LINES:
        print(f"and {len(rows) - _MOST_LINES:,} more, which --json lists")
