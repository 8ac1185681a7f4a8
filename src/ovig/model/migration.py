"""From the header and arrays of an older model file to those of the current format."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ovig.arrays import Arrays, Ints, nest, unnest
from ovig.sums.counts import Counts
from ovig.sums.fields import STRING, Sparse

_RENAMED = {
    r"\bprints$": "fingerprints",
    r"\bnoise$": "rounding",
    r"\bnumbers\.": "numbers.moments.",
}
_CATEGORY_BUCKETS = 2**16


def from_format_1(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Format 1 had other names for some arrays, and a layout of its own for each kind of counts."""
    classes = len(header["classes"])
    fading = unnest("fading", arrays)
    arrays = {
        name: array
        for name, array in arrays.items()
        if not name.startswith("fading.") and (array.size or not name.endswith("pairs"))
    }
    for old, new in _RENAMED.items():
        arrays = {re.sub(old, new, name): array for name, array in arrays.items()}
    for name, counts, width in list(_counts(header, arrays, classes)):
        arrays |= Sparse(STRING, None).saved(name, counts, {STRING: width})
    if header["model"] == "nb":
        arrays["rows"] = arrays["counts"].sum()
    if fading:
        arrays = nest("sums", arrays) | fading
    conventions = header["source"] | {"cleaning": 1}
    added = {"version": 1, "rounding": [0.0] * classes, "conventions": conventions}
    return {"position": 0, "last_row": conventions.pop("last_row", None)} | header | added, arrays


def _counts(header: dict[str, Any], old: Arrays, classes: int) -> Iterator[tuple[str, Counts, int]]:
    """Each table of counts, with its new name and its number of columns."""
    strings = len(header["strings"])
    if "encoder" in header:
        named = header["settings"]["text"] or header["strings"]
        strings = sum(name not in named for name in header["strings"])

    for name in old:
        if name.endswith("categories.keys"):
            part = unnest(prefix := name.removesuffix(".keys"), old)
            keys = part["keys"].astype(np.int64)[part["cells"] // max(classes, 1)]
            entries = (
                keys // _CATEGORY_BUCKETS,
                keys % _CATEGORY_BUCKETS,
                part["cells"] % max(classes, 1),
            )
            yield f"{prefix}.counts", Counts.of(*entries, part["weights"]), strings
    if part := unnest("cells", old) if header["model"] == "lossless" else {}:
        buckets = _owners(part["sizes"], len(part["weights"]))
        yield "cells.counts", Counts.of(0, buckets, part["classes"], part["weights"] + 0.0), 1
    if header["model"] == "lossless":
        counts = Counts()
        for j in range(strings):
            part = unnest(f"text.{j}", old)
            counts += Counts.of(
                j, part["buckets"].astype(np.int64), part["classes"], part["weights"]
            )
        yield "text.counts", counts, strings
    if header["model"] == "nb":
        cells, sizes = old["cells.joined"], old["keys.sizes"]
        columns, split = _owners(old["cells.sizes"], len(cells)), len(sizes) - strings
        places = (sizes.cumsum() - sizes)[columns] + cells // max(classes, 1)
        keys = old["keys.joined"].view(np.int64)[places]
        for name, first, width in (("numbers", 0, split), ("strings", split, strings)):
            own = (columns >= first) & (columns < first + width)
            entries = columns[own] - first, keys[own], cells[own] % max(classes, 1)
            yield name, Counts.of(*entries, old["weights.joined"][own]), width


def _owners(sizes: Any, total: int) -> Ints:
    """The number of the run that each of `total` items is in."""
    return np.searchsorted(sizes.astype(np.int64).cumsum(), np.arange(total), "right")
