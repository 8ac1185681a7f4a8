"""The saved models. A case is three files in the folder of its format:

NAME.ovig.gz       the model file;
NAME.json          later rows and their labels, with the probabilities that the model gave them;
learned/NAME.json  how it was made: the `estimator` with its `settings`, or the `command` with its
                   `options`; whether it is a `sum`; and the rows that it holds, in two `parts`.

Rows are a frame's columns, the (row, column, value) cells of a sparse matrix, or a file's lines.
"""

import gzip
import json
import pkgutil
from pathlib import Path

import pandas as pd
from samples import in_version
from scipy import sparse

from ovig import load, read

HERE = Path(__file__).parent


class Case:
    def __init__(self, stem):
        self.stem, self.name = stem, f"{stem.parent.name}/{stem.name}"
        self.made = json.loads((stem.parent / "learned" / f"{stem.name}.json").read_text())
        self.parts = self.made["parts"]

    @property
    def later(self):
        return json.loads(self.stem.with_suffix(".json").read_text())

    def unpack(self, path="saved.ovig"):
        """Put the model file in the current folder."""
        Path(path).write_bytes(gzip.decompress(self.stem.with_suffix(".ovig.gz").read_bytes()))
        return path

    def open(self):
        return load(self.unpack())

    def file(self, *parts, stem="rows"):
        """Put the parts' lines in one file in the current folder."""
        lines = [*self.made["header"], *(line for part in parts for line in part["rows"])]
        path = Path(stem + self.made["suffix"])
        path.write_text("\n".join(lines) + "\n", "utf-8")
        return path

    def rows(self, part, model):
        """X and y, to give to the model."""
        if "command" in self.made:
            return tuple(read(self.file(part), like=model).whole())
        if "width" in self.made:
            rows, columns, values = part["rows"]
            shape = len(part["labels"]), self.made["width"]
            return sparse.csr_array((values, (rows, columns)), shape), part["labels"]
        kinds = dict.fromkeys(self.made.get("categorical", ()), "category")
        return pd.DataFrame(part["rows"]).astype(kinds), part["labels"]

    def learn(self, *parts, run=None, like=None):
        """A new model of these parts, made as the saved one was. `run` runs a command line.

        It keeps the sums of today's version, or else of the version of the model that it is `like`.
        """
        if "command" in self.made:
            run("learn", self.file(*parts), "-o", "new.ovig", *self.made["options"])
            return load("new.ovig")
        model = pkgutil.resolve_name(self.made["estimator"])(**self.made["settings"])
        if like is not None:
            in_version(model, like._model.recipe.version)
        for part in parts:
            model.partial_fit(*self.rows(part, model))
        return model


def saved_cases():
    files = sorted(HERE.glob("format-*/*.ovig.gz"))
    return [Case(file.with_name(file.name.removesuffix(".ovig.gz"))) for file in files]
