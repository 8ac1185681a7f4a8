"""Which kind of file a file is, who can learn what from it, and under which assumptions."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ovig.errors import ModelFileError
from ovig.evaluation.inspection import describe
from ovig.jobs.receipts import RECEIPT_MARK
from ovig.model.model import Model
from ovig.plans.plan_file import PUBLIC_KEY_PREFIX, public_key, read_plan
from ovig.plans.study_plan import Plan
from ovig.recipes.registry import PRIVATE
from ovig.recipes.settings import plain
from ovig.sharing.masks import public_key_of
from ovig.sharing.share_file import load_share
from ovig.storage.archive import read_header
from ovig.storage.drafts import Location
from ovig.storage.model_file import load_model, versions_in_use
from ovig.wording import counted

Facts = dict[str, Any]

# A file's kind shows within this many bytes of its start.
_START = 2**16
_KINDS = "fine_singles", "singles", "pairs"
_EXACT = (
    "It is as sensitive as the rows that it learned. Whoever has it can read rows back from its "
    "exact sums, rare ones above all. Give it only to those who may see the rows."
)
_SECRET = "Each site keeps its private key secret, and the plan lists each site's true public key."


def file_facts(path: Location) -> Facts:
    """Return what a file is and holds, as JSON values. Every file has "kind" and "privacy"."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(_START)
    except OSError as error:
        raise ModelFileError(f"{path}: cannot open the file: {error.strerror}") from error
    if start.startswith(b"PK"):
        return _of_archive(path)
    if start.startswith(b"-----BEGIN PRIVATE KEY"):
        secret = (
            "It is secret. With it, anyone can take the mask off its site's shares, which then "
            "have too little noise, or none. Keep it at the site, and send only the .pub file."
        )
        return _facts("private key", secret) | {"public_key": public_key_of(path)}
    if (text := start.decode("utf-8-sig", "replace").strip()).startswith(PUBLIC_KEY_PREFIX):
        public_key(text)
        open_to_all = "It may go to anyone. It holds no row, and can neither make nor open a share."
        return _facts("public key", open_to_all) | {"public_key": text}
    if (
        start.startswith(b"SQLite format 3")
        and Path(path).suffix == ".sqlite"
        and b"measures" in start
    ):
        rows = (
            "It holds whole rows, in clear: those that wait for a label, and those not yet saved. "
            "For each ID that has had its label, it holds that label, and hashes of the ID and of "
            "the row, which can confirm a guess at them."
        )
        return _facts("server's store", rows)
    if text.startswith("{") and json.dumps(RECEIPT_MARK) in text:
        hashes = (
            "It holds no cell, but its fingerprints can confirm an exact guess at the erased rows. "
            "It also names the model files that held them."
        )
        return _facts("receipt", hashes)
    if Path(path).suffix == ".toml" or re.search(r"(?m)^\s*\[columns\b", text):
        return _of_plan(read_plan(path))
    raise ModelFileError(
        f"{path} is not an ovig model file, nor an export, share, plan, key or receipt"
    )


def _facts(kind: str, summary: str, assumptions: list[str] | None = None) -> Facts:
    return {"kind": kind, "privacy": {"summary": summary, "assumptions": assumptions or []}}


def _of_archive(path: Location) -> Facts:
    """Return the facts about a model, an export, a share or a site's record."""
    kind = read_header(path).get("kind", "model")
    if kind == "share":
        share = load_share(path)
        facts = _facts("share", _of_share(share.plan), _assumptions(share.plan))
        noise = dict(zip(_KINDS, share.scales, strict=False))
        own = {"site": share.site, "noise": noise, "checksum": share.checksum}
        return facts | _terms(share.plan) | own
    if kind == "record":
        return _facts(
            "record of a share",
            "It holds hashes of a site's rows, which can confirm a guess at one. Keep it at the "
            "site, where it stops the same rows from being shared twice.",
        )
    return model_facts(load_model(path, or_export=True))


def model_facts(model: Model) -> Facts:
    """Return the facts about a model or an export, as `file_facts` does for its file."""
    facts = provenance(model) | describe(model)
    if model.name == PRIVATE and not model.recipe.export:
        held = model.state.memory["histograms"]
        noise = dict(zip(_KINDS, (held.variances**0.5).tolist(), strict=True))
        facts |= {"noise": noise, "shares": sorted(held.shares)}
    return facts


def provenance(model: Model) -> Facts:
    """Return how a model or an export was made, and what it gives away, as JSON values."""
    recipe, record = model.recipe, model.recipe.export
    plan = recipe.binning.plan if recipe.binning else None
    if plan and model.name == PRIVATE:
        guarantee = _guarantee(plan, "from it or from its answers")
        summary = f"{guarantee} Even its counts of rows have noise."
        facts = _facts("export" if record else "private model", summary, _assumptions(plan))
        facts |= _terms(plan)
    else:
        facts = _facts("export", _of_export(record.min_rows)) if record else _facts("model", _EXACT)
        facts |= {"plan": plan.fingerprint} if plan else {}
    versions = record.origin["exported_with"] if record else model.saved_with or versions_in_use()
    facts |= {
        "model": model.name,
        "model_version": recipe.version,
        "settings": recipe.parameters,
        "decision": plain(asdict(model.decision)),
        # An auditor of boosted trees asks for LightGBM's version, but ovig grows its trees itself.
        "versions": versions | {"lightgbm": None},
    }
    if record:
        made_from = {key: record.origin[key] for key in ("sha256", "checksum", "saved_with")}
        facts |= {"made_from": made_from, "min_rows": record.min_rows, "left_out": record.left_out}
        facts["dropped"] = record.dropped
    return facts


def _of_export(min_rows: int | None) -> str:
    """Return what an export of a model without noise gives away."""
    rule = (
        f"It has no class, column, category, word or leaf that fewer than {min_rows} rows support."
        if min_rows != 1
        else "It keeps what rests on single rows, and so can give those rows away."
    )
    return (
        f"It holds a predictor, without the sums, the sources or the list of rows. {rule} It has "
        "no noise, and so no privacy guarantee: its answers can still hint at who was learned."
    )


def _of_plan(plan: Plan) -> Facts:
    summary = (
        "It is public, and lies outside the guarantee: its classes, ranges and categories have no "
        f"noise, and every share and model repeats them. Of a share under it: {_of_share(plan)}"
    )
    return _facts("plan", summary, _assumptions(plan)) | _terms(plan)


def _terms(plan: Plan) -> Facts:
    """Return what a plan fixes, as JSON values."""
    return {
        "plan": plan.fingerprint,
        "study": plan.fields.get("study"),
        "epsilon": plan.epsilon,
        "delta": None if plan.epsilon is None else plan.delta,
        "person": plan.person,
        "rows_per_person": plan.person and plan.rows_per_person,
        "sites": plan.fields.get("sites", {}),
        "target": plan.target,
        "classes": plan.classes,
        "columns": list(plan.columns),
    }


def _guarantee(plan: Plan, source: str) -> str:
    """Return the guarantee of a plan that has noise. `source` says what it is that people see."""
    unit = "any one row"
    if plan.person:
        unit = f"all the rows of any one {plan.person}"
    return (
        f"Whatever anyone can learn {source}, they could learn almost as well without {unit}: it "
        f"is differentially private, with epsilon = {plan.epsilon:g} and delta = {plan.delta:g}."
    )


def _of_share(plan: Plan) -> str:
    """Return who can learn what from a share under this plan."""
    if not plan.sites:
        own = "It holds one site's counts, with all the noise, so it may go to the coordinator."
        return f"{own} {_guarantee(plan, 'from it')}"
    masked = (
        "It holds one site's counts under a mask, and alone is random numbers. Whoever has "
        f"the shares of all {len(plan.sites)} sites learns their total, and nothing more."
    )
    if plan.epsilon is None:
        return (
            f"{masked} That total has NO noise, and is as sensitive as the pooled rows: the shares "
            "may go only to someone who may see those."
        )
    return f"{masked} {_guarantee(plan, 'from that total')}"


def _assumptions(plan: Plan) -> list[str]:
    """Return what must be true for a plan to protect the rows as it says."""
    if plan.epsilon is None:
        return [
            _SECRET,
            "Sites that help the coordinator can subtract their own counts. If all but one do, "
            "that one's exact counts are left.",
            "The same rows are shared only once. Two exact totals that differ by one site give "
            "that site's counts away.",
        ]
    found = [
        f"Each {plan.person} is one person, and is at one site. Only the first "
        f"{counted(plan.rows_per_person, 'row')} of each are counted."
        if plan.person
        else "Each person has one row, at one site. Someone with more is protected less.",
        "The plan itself is public, and gives nothing away.",
        "The same people are shared only once. Under several plans, the epsilons add up.",
    ]
    if plan.sites:
        helpers = f"{plan.colluders:,} of the {len(plan.sites):,} sites"
        found += [_SECRET, f"At most {helpers} may pool what they know with the coordinator."]
    return [*found, "ovig, OpenDP and cryptography are sound. ovig has had no outside audit."]
