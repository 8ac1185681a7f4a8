"""Train one model across sites that may not pool their rows, with one file from each site.

A coordinator writes a public `plan`. Each site calls `share` to turn its rows into a file of
counts, which are protected by noise, a mask or both. The coordinator calls `merge` to turn those
files into a model. docs/sites.md walks through a study, and says what is guaranteed. `keys` and
`share` need the `private` extra.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

from ovig.adapters.classifiers import BoostedClassifier
from ovig.adapters.functions import check_table_or_file, estimator_of
from ovig.adapters.private_classifier import PrivateClassifier
from ovig.errors import SettingError
from ovig.plans.plan_file import read_plan
from ovig.sharing import disclosure, drafting, masks, pooling, sending
from ovig.sharing.persons import SiteRows, with_persons
from ovig.sharing.site_report import Outside, SiteReport
from ovig.storage.drafts import Location
from ovig.tables.columns import Numbered
from ovig.tables.frames import to_labels, to_table

__all__ = ["Outside", "SiteReport", "inspect", "keys", "merge", "plan", "share"]


def plan(
    X: Any,
    y: Any = None,
    *,
    output: Location,
    target: str | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    exact: bool = False,
    sites: Location | Sequence[Location] = (),
    rows: int | None = None,
    person: str | None = None,
    rows_per_person: int | None = None,
    force: bool = False,
    **reading: Any,
) -> Path:
    """Draft the public plan of a study across sites, from a sample of pilot rows.

    The plan is a TOML file that fixes the classes, the range or categories of each column, and the
    privacy budget. Every site counts its rows under the same plan. This is the counterpart of
    `ovig plan`.

    The privacy guarantee does not cover the plan. Its ranges are rounded, and it lists only
    categories that at least ten pilot rows have, but it has no noise. Read and edit it before you
    send it to the sites.

    Parameters
    ----------
    X : table, str or path
        The pilot rows, as a table or anything that `ovig.read` opens. They must fit in memory.
    y : array-like of shape (rows,), optional
        The labels of the rows, if `X` is a table. Leave this out for a file, which has its own
        labels.
    output : str or path
        The TOML file to write.
    target : str, optional
        The name of the column that holds the labels. The default is a file's last column, or the
        name of `y`.
    epsilon : float, optional
        The privacy budget. A smaller value gives more privacy and more noise. The default is 1.
    delta : float, optional
        The δ of (ε, δ) differential privacy. The default is 1e-6.
    exact : bool, default False
        If True, add no noise. This needs three or more `sites`. Masks still hide each site's
        counts, but their total is as sensitive as the pooled rows.
    sites : str, path or list, optional
        The sites' public keys, as a list of .pub files or a glob pattern. With keys, the shares are
        masked so that only their total can be read. The sites then divide the noise among them, and
        every listed site must send a share.
    rows : int, optional
        Roughly how many rows all the sites have together. It is used to choose the number of bins,
        and to warn if the noise would overwhelm so few rows.
    person : str, optional
        The column that identifies the person to whom a row belongs. The guarantee then covers all
        of a person's rows at one site. By default it covers a single row.
    rows_per_person : int, optional
        The most rows to count for each person. Give this together with `person`.
    force : bool, default False
        If True, replace `output` if it exists.
    **reading : dict
        Keyword arguments for `ovig.read`, if `X` is a file.

    Returns
    -------
    Path
        The path of the plan.

    Examples
    --------
    >>> import ovig.sites
    >>> X, y = [{"age": age} for age in (21, 45, 63, 88)] * 10, ["no", "yes"] * 20
    >>> path = ovig.sites.plan(X, y, target="readmitted", output="study.toml")
    >>> ovig.sites.inspect(path)["epsilon"]
    1.0
    """
    check_table_or_file(X, y, reading)
    if y is None:
        pilot, target = drafting.read_pilot(X, person, {"target": target, **reading})
    else:
        pilot = with_persons(to_table(X), to_labels(y), person)
        name = getattr(y, "name", None)
        target = target or (name if isinstance(name, str) and name else "target")
    terms = {"target": target, "epsilon": epsilon, "delta": delta, "exact": exact or None}
    terms |= {"rows": rows, "person": person, "rows_per_person": rows_per_person}
    drafting.draft_plan(pilot, terms, _paths(sites), output, force)
    return Path(output)


def keys(name: Location) -> tuple[Path, Path]:
    """Create a site's private and public key, for studies in which the shares are masked.

    One pair of keys can be used for any number of plans. This is the counterpart of `ovig keys`,
    and needs the `private` extra.

    Parameters
    ----------
    name : str or path
        The site's name, optionally preceded by a folder. Neither of the two files may exist yet.

    Returns
    -------
    private : Path
        The file NAME.key, which must stay at the site. Only its owner may read it.
    public : Path
        The file NAME.pub, which the site sends to the coordinator.

    Examples
    --------
    >>> import ovig.sites
    >>> [path.name for path in ovig.sites.keys("north")]
    ['north.key', 'north.pub']
    """
    return masks.write_keys(name)


def share(
    plan: Any,
    X: Any,
    y: Any = None,
    *,
    output: Location | None = None,
    key: Location | None = None,
    check: bool = False,
    allow_outside: bool = False,
    **reading: Any,
) -> SiteReport:
    """Turn a site's rows into its share, the one file that it sends to the coordinator.

    The share holds counts of the rows, protected by noise, a mask or both, as the plan says. Values
    that fall outside the plan cause a warning. This is the counterpart of `ovig share`, and needs
    the `private` extra.

    A site can share only once under a plan, so try `check=True` first. Calling this again with the
    same rows writes the same file.

    Parameters
    ----------
    plan : str, path or dict
        The study's plan.
    X : table, str or path
        The site's rows, as a table or anything that `ovig.read` opens. A file need not fit in
        memory.
    y : array-like of shape (rows,), optional
        The labels of the rows, if `X` is a table. Leave this out for a file, which has its own
        labels.
    output : str or path, optional
        The file to write. It is required unless `check` is True.
    key : str or path, optional
        The site's .key file. It is required if the plan lists its sites.
    check : bool, default False
        If True, only report what falls outside the plan, and write no share. The report's
        `obstacles` say whether a share would be refused.
    allow_outside : bool, default False
        If True, write the share even if the rows seem not to match the plan, as when a column
        appears to use another spelling or unit.
    **reading : dict
        Keyword arguments for `ovig.read`, if `X` is a file.

    Returns
    -------
    SiteReport
        How well the rows fit the plan. The report has no noise, so it must stay at the site.

    Raises
    ------
    DataError
        If the site has already shared different rows under this plan, or if the rows seem not to
        match the plan.

    Examples
    --------
    >>> import ovig.sites
    >>> plan = {"target": "old", "classes": [0, 1], "columns": {"age": {"range": [0, 100]}}}
    >>> ovig.sites.share(plan, [{"age": 30}, {"age": 70}], [0, 1], output="north.share").rows
    2
    """
    agreed = read_plan(plan)
    batches: Iterable[SiteRows]
    check_table_or_file(X, y, reading)
    if y is None:
        batches = sending.read_rows(agreed, X, reading)
    else:
        table, order = agreed.schema.with_known_names(to_table(X)), agreed.schema.order
        if isinstance(table.names, Numbered) and len(table.names) == len(order):
            table = table.renamed(order)
        agreed.check_some_column(table.names)
        batches = [with_persons(table, to_labels(y), agreed.person)]
    return sending.share_rows(agreed, batches, output, key, check, allow_outside)


def merge(
    shares: Location | Iterable[Location], *, once: bool = False
) -> PrivateClassifier | BoostedClassifier:
    """Add up the sites' shares, and return the model of all their rows.

    This is the counterpart of `ovig merge`.

    Parameters
    ----------
    shares : str, path or list
        The shares, as files, folders or glob patterns. If the plan does not list its sites, you may
        include the file of an earlier private model, and the shares are then added to it.
    once : bool, default False
        If True, skip a share that is given twice or that the earlier model already holds.

    Returns
    -------
    PrivateClassifier or BoostedClassifier
        A fitted `PrivateClassifier`, or a `BoostedClassifier` if the plan is exact.

    Raises
    ------
    OvigError
        If the share of a listed site is missing, or if a share is repeated, is damaged or was made
        under another plan.

    Examples
    --------
    >>> import ovig.sites
    >>> plan = {"target": "old", "classes": [0, 1], "columns": {"age": {"range": [0, 100]}}}
    >>> rows = [{"age": 30}, {"age": 70}] * 1000
    >>> _ = ovig.sites.share(plan, rows, [0, 1] * 1000, output="south.share")
    >>> ovig.sites.merge(["south.share"]).predict([{"age": 70}]).tolist()
    [1]
    """
    if not (paths := _paths(shares)):
        raise SettingError("there is no share to merge")
    estimator = estimator_of(pooling.merge_any(paths, once=once))
    return cast(PrivateClassifier | BoostedClassifier, estimator)


def inspect(path: Location) -> dict[str, Any]:
    """Report which kind of file this is, and what can be learned from it.

    Use this before you send a file to anyone. It is the counterpart of `ovig inspect`.

    Parameters
    ----------
    path : str or path
        A model, an export, a share, a plan, a key, an erasure receipt or a server's SQLite file.

    Returns
    -------
    dict
        "kind" names the kind of file. "privacy" is a dict with a "summary" of what the file
        reveals, and a list of the "assumptions" on which that rests. The other keys depend on the
        kind of file.

    Raises
    ------
    ModelFileError
        If the file cannot be opened, or is none of those kinds.

    Examples
    --------
    >>> import ovig.sites
    >>> ovig.sites.inspect(ovig.sites.keys("east")[1])["kind"]
    'public key'
    """
    return disclosure.file_facts(path)


def _paths(given: Location | Iterable[Location]) -> list[str]:
    return [
        os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)
    ]
