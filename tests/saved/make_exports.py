"""Pack some small exports, if the current format lacks them. It overwrites nothing.

format-N/exports.tar.gz holds NAME.ovig for each export, whose rows were made up. NAME.json has
later rows, with the answers, probabilities and reasons that the export gave them, and its
provenance. boosted.pickle is the pickle of that export's estimator.
"""

import contextlib
import json
import pickle
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from exporting.clinic import blank, exported, private_model, visits
from samples import table
from saved.cases import HERE

from ovig import DataWarning
from ovig.storage.archive import FORMAT


def models():
    """Yield the name of each model, the model, and later rows for it."""
    (X, y), later = table("lossless", 0, 170), table("lossless", 1, 30)[0]
    X.loc[:2, "colour"], later.loc[:1, "colour"] = "mauve", ["mauve", "teal"]
    yield "boosted", blank("boosted", costs={"cat": {"ant": 3}}).fit(X, y), later
    yield "gaussian", blank("gaussian", priors="balanced").fit(X, y), later
    few = ["length", "colour", "id", "note"]
    yield "lossless", blank("lossless", abstain=0.5).fit(X[few], y), later[few]
    yield "private", private_model().set_params(threshold=0.3), visits(30, seed=1)[0]


def write_exports():
    for name, model, later in models():
        export = exported(model, f"{name}.ovig")
        pinned = {
            "rows": later.astype(object).where(later.notna(), None).to_dict("list"),
            "classes": export.classes_.tolist(),
            "answers": export.predict(later).tolist(),
            "probabilities": export.predict_proba(later).tolist(),
            "reasons": export.explain(later[:5]).values.tolist(),
            "provenance": export.provenance_,
        }
        Path(f"{name}.json").write_text(json.dumps(pinned))
        if name == "boosted":
            Path("boosted.pickle").write_bytes(pickle.dumps(export))


if __name__ == "__main__" and not (target := HERE / f"format-{FORMAT}" / "exports.tar.gz").exists():
    warnings.simplefilter("ignore", DataWarning)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_exports()
        with tarfile.open(target, "w:gz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(
                    path, filter=lambda m: m.replace(uid=0, gid=0, uname="", gname="", deep=False)
                )
