"""What models remember of the files that they learned, and whether two such records agree."""

from collections.abc import Mapping
from typing import Any

from ovig.errors import DataError
from ovig.reading.cells import name_key
from ovig.tables.columns import Columns

Source = Mapping[str, Any]


def joined_sources(old: Source, new: Source) -> dict[str, Any]:
    """The first file's layout, with the conventions of both."""
    if not (old and new):
        return {**old, **new}
    both = {key: sorted({*old.get(key, ()), *new.get(key, ())}) for key in ("ignored", "missing")}
    spellings = {**old.get("spellings", {}), **new.get("spellings", {})}
    decimal = new.get("decimal") or old.get("decimal")
    return {**new, **old, **both, "spellings": spellings, "decimal": decimal}


def check_sources(one: Source, its: Columns, other: Source, theirs: Columns) -> None:
    """Refuse two models whose files one reader would not have read as two parts of one table."""
    if not (one and other) or its.sparse or theirs.sparse:
        return
    targets = one.get("target"), other.get("target")
    if targets[0] in theirs.names or targets[1] in its.names:
        raise DataError(f"the models' targets differ: {targets[0]!r} and {targets[1]!r}")
    for name in sorted({*its.numbers} & {*theirs.numbers}):
        kinds = _quantity(one, name), _quantity(other, name)
        # A bare number may be in kg, as within one file; but it is no date, and 45 is not 45%.
        bare = "plain numbers" in kinds and not {"dates", "numbers in %"} & {*kinds}
        in_both = all(name in source.get("layout", ()) for source in (one, other))
        if kinds[0] != kinds[1] and in_both and not bare:
            raise DataError(
                f"column {name!r} holds {kinds[0]} in one model, and {kinds[1]} in the other"
            )
    only_here = {name_key(name): name for name in {*its.names} - {*theirs.names}}
    for name in sorted({*theirs.names} - {*its.names}):
        if twin := only_here.get(name_key(name)):
            raise DataError(
                f"one model has the column {twin!r} and the other {name!r}, and a model depends "
                "on its columns' exact names: spell it one way, and learn that file again"
            )


def _quantity(source: Source, name: str) -> str:
    spelling = source.get("spellings", {}).get(name, {})
    if spelling.get("kind") == "date":
        return "dates"
    return f"numbers in {spelling['unit']}" if spelling.get("unit") else "plain numbers"
