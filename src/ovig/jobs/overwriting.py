"""What is checked before a command writes a model file, above all over another one."""

import sqlite3
import warnings
from contextlib import closing, suppress
from pathlib import Path

from ovig.errors import DataError, DataWarning, ModelFileError, SettingError
from ovig.ledger.ledger import Ledger
from ovig.ledger.repeats import Likeness, find_repeat, find_same
from ovig.ledger.row_list import is_same_weight
from ovig.model.model import Model
from ovig.storage.model_file import holds_other_data, load_ledger, store_path
from ovig.wording import counted, listed, shown, whole_if_possible

_FORCE = "pass --force to replace it all the same"


def check_output(path: str) -> None:
    """Refuse a path to which no model should be written."""
    if path == "-":
        raise SettingError("a model cannot go to standard output: give -o a file name")
    if holds_other_data(Path(path)):
        raise SettingError(f"{path} is not a model file, and -o would overwrite it")


def check_class_sizes(model: Model, least: int) -> None:
    """Refuse a model that has a class of fewer than `least` rows."""
    sizes = zip(model.labels, model.counts.tolist(), strict=True)
    if small := {label: rows for label, rows in sizes if 0 < rows < least}:
        raise DataError(
            f"nothing is saved: the statistics of {listed(small)} could give their rows away, with "
            f"as few as {min(small.values()):g} where --min-class-rows asks for {least:,}"
        )


def check_no_log(path: str) -> None:
    """Refuse to change a model that lacks changes which a killed server has acknowledged.

    The server would not apply its log to the changed file, and the log may hold rows to be erased.
    """
    if (store := store_path(path)).exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(store)) as database:
            if database.execute("SELECT 1 FROM changes").fetchone():
                raise ModelFileError(
                    f"{store.name} has changes that {path} lacks: start the server or the stream "
                    "again, and stop it, so that they are saved"
                )


def check_replacing(path: str, model: Model, *, afresh: bool = False) -> None:
    """Refuse to replace the model at `path` with one that has its erased rows back.

    A model that was learned `afresh` is also checked for the rows that it would lose, as when
    `--resume` was forgotten.
    """
    try:
        old, rows = load_ledger(path)
    except ModelFileError:  # There is no model there, or none that anything could be saved from.
        return
    if afresh:
        _check_relearning(path, old, rows, model)
        return
    check_no_log(path)
    if old.erased > model.ledger.erased:  # Or else the new model has been through the erasures too.
        _check_erasures(path, old, model.ledger)


def _check_erasures(path: str, old: Ledger, new: Ledger) -> None:
    for source in new.all_sources:
        match = find_repeat(source, old.all_sources, old.erased)
        if match and match.likeness is Likeness.AROUND:
            of = f" of {shown(source.name)}" * bool(source.name)
            raise DataError(
                f"rows have been erased from {path}, and this has rows{of} that it lacks, which "
                f"may be those: erase them from what it is made of too, or {_FORCE}"
            )


def _check_relearning(path: str, old: Ledger, rows: float, model: Model) -> None:
    new = model.ledger
    matches = [find_repeat(it, new.all_sources, old.erased) for it in old.all_sources]
    alike = Likeness.SAME, Likeness.LIKELY_SAME
    kept = bool(matches) and all(it and it.likeness in alike for it in matches)
    if kept and is_same_weight(rows, model.rows):
        # Nothing changes, so the file must stay as well guarded as it was.
        model.use_ledger(new._replace(erased=old.erased, revised=old.revised))
        return
    has, gets = (counted(whole_if_possible(it), "row") for it in (rows, model.rows))
    if old.erased:
        raise DataError(
            f"rows have been erased from {path}, and learning it afresh may bring them back: "
            f"leave it as it is, add to it with --resume, or {_FORCE}"
        )
    if old.revised:
        raise DataError(
            f"{path} holds {has} from more than one run, which {gets} would replace: add to it "
            f"with --resume, or {_FORCE}"
        )
    if rows and not (
        old.all_sources
        and all(find_same(it, new.all_sources) is not None for it in old.all_sources)
    ):
        message = f"the {has} in {path} are replaced by {gets}: --resume would have added to them"
        warnings.warn(message, DataWarning, stacklevel=2)
