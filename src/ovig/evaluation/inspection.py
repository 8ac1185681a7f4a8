"""The facts about a model that `ovig inspect` and the server show."""

from typing import Any

from ovig.evaluation.columns.id_warning import silenced_columns
from ovig.evaluation.explaining.importance import importances
from ovig.ledger.ledger import describe_source
from ovig.model.model import Model
from ovig.wording import whole_if_possible


def describe(model: Model) -> dict[str, Any]:
    """Return a model's classes, columns and sources, as JSON values."""
    ledger = model.ledger.trimmed()
    guesses, shares = model.state.guesses, importances(model) if model.rows else None
    by_column = {} if shares is None else dict(zip(model.order, shares.tolist(), strict=True))
    return {
        "rows": model.rows,
        "model_labelled": guesses and {"rows": guesses.rows, "weight": guesses.counts.sum().item()},
        "position": model.position.rows,
        "target": model.schema.conventions.target,
        "classes": model.labels,
        "class_rows": [whole_if_possible(n) for n in model.counts.tolist()],
        "columns": list(model.order),
        "string_columns": list(model.schema.columns.strings),
        "separation": model.solved().separation() if model.rows else {},
        "importances": by_column,
        "identifiers": sorted(silenced_columns(model)),
        "sources": [
            {name: source[name] for name in ("fingerprint", "name", "rows")}
            for source in map(describe_source, ledger.sources)
            if source["name"]
        ],
        "erased_rows": ledger.erased,
    }
