"""Converting the header and arrays of an older model file to those of the current format.

Nothing else in ovig needs to know that a file is old, but for two things that cannot be converted:
the rules by which format 1 cleaned its cells (`Conventions.cleaning`), and sources whose rows were
never listed (`Source.is_unlisted`).
"""

import logging
import math
import re
from collections.abc import Iterator

import numpy as np

from ovig.arrays import Arrays, Floats, Ints, nest, unnest
from ovig.ledger.ledger import Ledger
from ovig.ledger.repeats import Source
from ovig.ledger.row_list import UNLISTED, RowList
from ovig.storage.archive import Header
from ovig.storage.drafts import Location
from ovig.sums.cancellation import lasting_error
from ovig.sums.column_sets import GROUP_AXES
from ovig.sums.counts import Counts
from ovig.sums.fields import STRING, Sparse
from ovig.sums.grid import Grid
from ovig.sums.marginals import Marginals
from ovig.sums.rooms import GROUP_ROOM
from ovig.sums.wave_map import FEATURES, WAVES

_RENAMED = {
    r"\bprints$": "fingerprints",
    r"\bnoise$": "rounding",
    r"\bnumbers\.": "numbers.moments.",
}
_CATEGORY_BUCKETS = 2**16
_EPSILON = float(np.finfo(np.float64).eps)


def upgraded(header: Header, arrays: Arrays, path: Location) -> tuple[Header, Arrays]:
    """Return a model file's header and arrays as the current format would have them.

    `path` is used only to name the file in a warning.
    """
    if header["ovig_format"] == 1:
        header, arrays = _from_format_1(header, arrays)
    if header["ovig_format"] < 3:
        header, arrays = _from_format_2({"changes": 0} | header, arrays)
        if header["erased"]:
            logging.getLogger("ovig").warning(
                "warning: rows that ovig 0.1 took out of %s can be read from that file until this "
                "release saves it again, as ovig merge FILE -o FILE does",
                path,
            )
    if header["model"] == "boosted":
        arrays = _with_groups(arrays)
    if header["conventions"]["cleaning"] == 1:
        # Format 1 sorted river's columns x1, x2, ..., x10 as text. An array has them by number.
        numbered = [f"x{j + 1}" for j in range(len(header["order"]))]
        header = header | {"order": numbered} if header["order"] == sorted(numbered) else header
    return header, arrays


def _with_groups(arrays: Arrays) -> Arrays:
    """Give the histograms of `boosted` an empty set of groups, if they were saved without one.

    Trees that were saved with such histograms have another form, and are left to be solved again.
    """
    prefixes = [n.removesuffix("triples.levels") for n in arrays if n.endswith("triples.levels")]
    if all(f"{prefix}groups.levels" in arrays for prefix in prefixes):
        return arrays
    arrays = {name: array for name, array in arrays.items() if not name.startswith("solution.")}
    for prefix in prefixes:
        levels = arrays[f"{prefix}triples.levels"].astype(np.int64)
        finest = Grid(arrays[f"{prefix}edges"], arrays[f"{prefix}starts"].astype(np.int64), levels)
        finest.check_levels(len(finest.sizes))
        finest._replace(levels=arrays[f"{prefix}singles.levels"]).check(len(levels))
        grid = finest.coarsened(np.full(len(levels), GROUP_ROOM), levels)
        no_groups = Marginals.zeros(grid, np.zeros((0, GROUP_AXES), np.int64), 0)
        arrays |= nest(f"{prefix}groups", no_groups.arrays())
    return arrays


def _from_format_2(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Convert from format 2, which listed no rows and kept the exact rounding of each subtraction.

    That rounding was a fixed share of the sums as they had been, and so gave away the rows that
    were taken out. Only its order of magnitude is carried over.
    """
    counts, rounding = np.array([header["counts"], header["rounding"]], np.float64)
    new = {"classes.ceiling": _ceiling(counts, rounding, 4 * _EPSILON, 4 * _EPSILON)}
    subtracted = bool(rounding.any())
    for name, array in arrays.items():
        if not name.endswith("rounding"):
            new[name] = array
            continue
        prefix, subtracted = name.removesuffix("rounding"), subtracted or bool(array.any())
        if prefix.endswith("waves."):
            weight = _diagonal(arrays[f"{prefix}products"], FEATURES).sum() / WAVES
            new[f"{prefix}ceiling"] = _ceiling(weight, array, 1, 1e-16)
            continue
        scatter = arrays[f"{prefix}scatter"]
        is_whole = scatter.size > array.size  # Or else it has only the diagonal.
        squares = _diagonal(scatter, array.shape[-1]) if is_whole else scatter.reshape(array.shape)
        new[f"{prefix}ceiling"] = _ceiling(squares, array, 2 * _EPSILON, 2 * _EPSILON)
        new[f"{prefix}in_float32"] = np.zeros_like(array).sum(axis=-2)
    return with_ledger(header, new, subtracted)


def _diagonal(packed: Floats, width: int) -> Floats:
    """Return the diagonals of matrices that are stored as their lower halves."""
    return packed[..., np.arange(1, width + 1).cumsum() - 1]


def _ceiling(sums: Floats, rounding: Floats, old_share: float, new_share: float) -> Floats:
    """Return the sums plus the order of magnitude of their rounding, as format 3 saves it.

    Format 2's `rounding` was `old_share` of what the sums once were. Format 3 uses `new_share`.
    """
    return np.asarray(sums + lasting_error(rounding / old_share, sums, new_share))


def with_ledger(header: Header, arrays: Arrays, subtracted: bool = False) -> tuple[Header, Arrays]:
    """Give a file of format 1 or 2 a ledger, in which each of its sources is a bare weight.

    If the sources have more rows than the model, some were erased. Their digests are then dropped,
    since they were taken with those rows in. `subtracted` says that the sums show a subtraction.
    """
    if header["ovig_format"] >= 3:
        return header, arrays
    named, total = header.get("sources", ()), sum(header["counts"])
    unnamed = total - sum(rows for _, _, rows in named)
    erased = math.ceil(-unnamed) if unnamed < -1e-9 * total else 0
    sources = [
        Source(RowList((), UNLISTED, float(rows), None), str(name), "" if erased else str(digest))
        for digest, name, rows in named
    ]
    if unnamed > 1e-9 * total:
        sources.append(Source(RowList((), UNLISTED, unnamed, None)))
    erased = max(erased, int(subtracted))
    ledger = Ledger(0, tuple(sources), erased=erased, revised=bool(erased) or len(sources) > 1)
    fields, listed = ledger.saved()
    return header | fields | ({"last_row": None} if erased else {}), arrays | nest("ledger", listed)


def _from_format_1(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Convert to format 2. Some arrays had other names, and each kind of counts its own layout."""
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


def _counts(header: Header, old: Arrays, classes: int) -> Iterator[tuple[str, Counts, int]]:
    """Yield each of format 1's tables of counts, with its new name and its number of columns."""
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


def _owners(sizes: Ints, total: int) -> Ints:
    """Return which run each of `total` items is in, if they lie in runs of these `sizes`."""
    return np.searchsorted(sizes.astype(np.int64).cumsum(), np.arange(total), "right")
