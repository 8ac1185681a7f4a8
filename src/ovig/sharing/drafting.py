"""Drafting a plan from pilot rows, for a person to read and edit.

The plan is public, and no noise protects the pilot rows. So the draft takes little from them: a
range is rounded and leaves out the extremes, and a category is listed only if it is common.
"""

import json
import logging
import math
import os
import re
import secrets
import tomllib
import warnings
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from ovig.arrays import Floats
from ovig.errors import DataError, DataWarning, Option, SettingError
from ovig.evaluation.columns.id_warning import suspected_identifiers
from ovig.model.model import Model
from ovig.plans.binning import USUAL_ROWS
from ovig.plans.plan_file import public_key, read_plan
from ovig.plans.study_plan import Plan
from ovig.reading import read
from ovig.reading.paths import expand_pattern
from ovig.sharing.persons import SiteRows, person_ids
from ovig.sharing.prospects import outlook, warn_of_weak_privacy
from ovig.storage.drafts import Location, output
from ovig.tables.alignment import align
from ovig.tables.cell_text import name_key
from ovig.tables.labels import Label, label_key, label_value
from ovig.tables.raw import recode
from ovig.tables.table import Coded, Table
from ovig.tables.types import NUMBER, ColumnType
from ovig.wording import listed, shown

# A category or class is listed if this many pilot rows have it, and at most so many are listed.
_COMMON, _MOST_CATEGORIES = 10, 250
# A range is that of the values without this share of them at each end, and at least so many.
_TAIL_SHARE, _LEAST_TAIL = 0.002, 2
_HEADING = """\
# A plan for ovig, drafted from pilot rows. Read it and edit it before it goes to the sites.
#
# This plan is PUBLIC, and lies outside the privacy guarantee. Its ranges and categories were taken
# from the pilot rows with no noise, though rounded and without rare values. Check that they give
# nothing away, or replace them from a data dictionary.
#
# A number outside its range is clipped. Every category that is not listed counts as one more.
"""
_COMMENTS = {
    "study": "Each site shares once under a plan. Change this name to start again.",
    "epsilon": "The privacy budget. A smaller one adds more noise.",
    "exact": "No noise: the total of the shares is as sensitive as the pooled rows.",
    "rows": "About how many rows all the sites have together.",
    "person": "The guarantee covers all of a person's rows at one site.",
}
_log = logging.getLogger("ovig")


def read_pilot(source: Any, person: str | None, reading: Mapping[str, Any]) -> tuple[SiteRows, str]:
    """Return the rows of the pilot's files, and their target's name. `reading` is for `read`."""
    batch = read(source, keep=[person] if person else [], **reading).whole()
    table, labels = batch.labelled
    # A file's labels are text. The plan's should be the 0 and 1 that pandas would read there.
    values = [label_value(text) for text in labels.values]
    is_plain = all(label_key(a) == str(b) for a, b in zip(labels.values, values, strict=True))
    if is_plain and None not in values and len({*map(type, values)}) == 1:
        labels = recode(labels, label_value)
    rows = SiteRows(table, labels, next(iter(batch.kept.values()), None))
    return rows, batch.target or "target"


def draft_plan(
    pilot: SiteRows,
    terms: Mapping[str, Any],
    sites: Sequence[Location],
    path: Location,
    force: bool,
) -> Plan:
    """Write a plan for rows like the pilot's, and return it.

    `terms` are the keys that the user gives, of which those that are None are left out, and `sites`
    are the paths or globs of public keys. Only with `force` may a file at `path` be replaced.
    """
    if Path(path).exists() and not force:
        cause = f"{path} exists, and may have been edited or sent to the sites"
        raise SettingError(cause, "name another file", Option("force", True, "to replace it"))
    table, labels, persons = pilot[:3]
    if persons is not None:  # What is common must be common among people.
        firsts = np.sort(np.unique(person_ids(persons).codes, return_index=True)[1])
        table, labels = table[firsts], labels[firsts]
    model = Model.new("gaussian")
    rows = model.learn(table, labels)
    classes = _common_classes(model)
    study = f"{datetime.now(UTC):%Y-%m-%d}-{secrets.token_hex(4)}"
    fields: dict[str, Any] = {"study": study, "target": terms["target"], "classes": [*classes]}
    fields |= {key: value for key, value in terms.items() if value is not None}
    if missing := model.schema.conventions.missing:
        fields["missing"] = list(missing)
    fields["columns"] = _columns(
        model, align(rows.table, model.schema.columns), terms.get("person")
    )
    if sites:
        fields["sites"] = _public_keys(sites)
    # Checking it fills in the defaults, which the file should show.
    fields |= {key: value for key, value in read_plan(fields).fields.items() if key not in fields}
    plan = read_plan(tomllib.loads(text := _as_toml(fields)))
    with output(path) as file:
        file.write(text.encode())
    _log.info("saved %s, the plan %s", path, plan.fingerprint)
    _log.warning(
        "the plan is public and lies outside the guarantee: its ranges and categories come from "
        "the pilot rows with no noise, so read it before you send it"
    )
    warn_of_weak_privacy(plan)
    if plan.epsilon is not None and plan.rows is None:
        message = (
            "its bins suit about %s rows; say how many are expected, to learn if noise drowns them"
        )
        _log.info(message, f"{USUAL_ROWS:,}")
    elif plan.epsilon is not None:
        counts = np.array([classes[label] for label in plan.classes])
        if sentence := outlook(plan, counts / counts.sum()):
            _log.info(sentence)
    return plan


def _common_classes(model: Model) -> dict[Label, float]:
    """Return the rows of each class that is common. The two commonest always count as that."""
    if len(model.labels) < 2:
        raise DataError(
            f"a plan needs two classes or more, and the pilot has {listed(model.labels)}"
        )
    least = min(_COMMON, np.sort(model.counts)[-2])
    rows = dict(zip(model.labels, model.counts.tolist(), strict=True))
    if rare := [label for label in rows if rows[label] < least]:
        cause = f"the plan leaves out {listed(rare)}, which fewer than {_COMMON} pilot rows have"
        warnings.warn(DataWarning(cause, "add any that is a real class"), stacklevel=4)
    return {label: count for label, count in rows.items() if count >= least}


def _columns(model: Model, table: Table, person: str | None) -> dict[str, dict[str, Any]]:
    """Return the description of each column that is worth a share of the budget."""
    types, identifiers = model.schema.conventions.types, suspected_identifiers(model)
    found: dict[str, dict[str, Any] | None] = {}
    for name, numbers in zip(table.columns.numbers, table.dense().T, strict=True):
        found[name] = _range(numbers[~np.isnan(numbers)], types.get(name, NUMBER))
    found |= zip(table.columns.strings, map(_values, table.strings), strict=True)
    names = [name for name in model.order if name_key(name) != name_key(person or "")]
    columns = {
        name: kept for name in names if (kept := found.get(name)) and name not in identifiers
    }
    if left_out := [name for name in names if name not in columns]:
        cause = f"the plan leaves out {listed(left_out, 20)}, as IDs or for too few common values"
        if not columns:
            raise DataError(cause, "give more pilot rows", "write the plan by hand")
        warnings.warn(DataWarning(cause, "add any that is needed by hand"), stacklevel=4)
    return columns


def _values(column: Coded) -> dict[str, Any] | None:
    """Describe a column of categories. They are in alphabetical order, which tells nothing more."""
    counts = column.counts()
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    values = sorted(column.values[code] for code in commonest if counts[code] >= _COMMON)
    return {"values": values} if values else None


def _range(numbers: Floats, kind: ColumnType) -> dict[str, Any] | None:
    """Describe a column of numbers by a rounded range, or return None if it hardly varies."""
    if len(numbers) < _COMMON:
        return None
    if kind.kind == "flag":  # As categories, they can be given other spellings, such as yes and no.
        return {"values": [False, True]}
    if np.isin(numbers, (0, 1)).all() and not kind.unit:
        return {"range": [0, 1], "whole": True}
    numbers, tail = np.sort(numbers), max(int(_TAIL_SHARE * len(numbers)), _LEAST_TAIL)
    low, high = numbers[tail].item(), numbers[-1 - tail].item()
    if high - low <= 1e-8 * max(abs(low), abs(high), 1e-9):
        return None
    if kind.kind == "date":
        first, last = ((date(1970, 1, 1) + timedelta(days)).year for days in (low, high))
        return {"range": [date(first, 1, 1), date(min(last + 1, 9999), 1, 1)]}
    # The ends go out to multiples of 1, 2 or 5 times a power of ten, from a tenth of the span up.
    whole, power = not (numbers % 1).any(), 10.0 ** math.floor(math.log10((high - low) / 10))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= (high - low) / 10)
    step = max(step, 1) if whole else step
    ends = [float(f"{end * step:.12g}") for end in (math.floor(low / step), math.ceil(high / step))]
    described: dict[str, Any] = {
        "range": [int(e) if e % 1 == 0 and abs(e) < 1e15 else e for e in ends]
    }
    return (
        described | ({"whole": True} if whole else {}) | ({"unit": kind.unit} if kind.unit else {})
    )


def _public_keys(paths: Sequence[Location]) -> dict[str, str]:
    """Return the text of each .pub file, by the name of the file without its suffix."""
    sites: dict[str, str] = {}
    for path in (path for given in paths for path in expand_pattern(os.fspath(given))):
        text, name = Path(path).read_text("utf-8-sig", "replace").strip(), Path(path).stem
        try:
            public_key(text)
        except SettingError as error:
            raise error.at(path) from None
        if name in sites:
            raise SettingError(f"two keys are called {shown(name)}", "rename one of the files")
        sites[name] = text
    return sites


def _as_toml(fields: Mapping[str, Any]) -> str:
    """Return a plan's text, with its comments. The standard library can only read TOML."""

    def key(name: str) -> str:
        return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else value(name)

    def value(item: Any) -> str:
        if isinstance(item, list):
            return f"[{', '.join(map(value, item))}]"
        # JSON's strings, numbers and flags are TOML's too, but TOML also escapes DEL.
        plain = str(item) if isinstance(item, date) else json.dumps(item, ensure_ascii=False)
        return plain.replace("\x7f", "\\u007f")

    def lines(table: Mapping[str, Any], comments: Mapping[str, str]) -> str:
        notes = {name: f"  # {comment}" for name, comment in comments.items()}
        pairs = ((name, item) for name, item in table.items() if not isinstance(item, dict))
        return "".join(
            f"{key(name)} = {value(item)}{notes.get(name, '')}\n" for name, item in pairs
        )

    tables = {f"columns.{key(name)}": column for name, column in fields["columns"].items()}
    tables |= {"sites": fields["sites"]} if "sites" in fields else {}
    parts = (f"[{name}]\n{lines(table, {})}" for name, table in tables.items())
    return "\n".join([_HEADING, lines(fields, _COMMENTS), *parts])
