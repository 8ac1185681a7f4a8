from html.parser import HTMLParser

import numpy as np
import pytest

from ovig.paper.study import runner
from ovig.paper.study.protocol import perform


class Page(HTMLParser):
    """A report's tags, its text, and each table's rows by the heading above it."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.tables, self._open = [], "", {}, None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "div" and "aria-label" in dict(attrs):
            self._rows = self.tables[dict(attrs)["aria-label"]] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._open = self._rows[-1]
            self._open.append("")
        elif tag == "span" and self._open:
            self._open[-1] += " | "

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self._open = None

    def handle_data(self, data):
        self.text += data
        if self._open:
            self._open[-1] += data

    def cell(self, title, row, column):
        header, *rows = next(rows for name, rows in self.tables.items() if title in name)
        return next(cells for cells in rows if cells[0] == row)[header.index(column)]


@pytest.fixture
def page():
    return Page


@pytest.fixture
def blobs():
    """Write a file of three overlapping classes."""

    def write(path, seed=0, rows=90):
        random = np.random.default_rng(seed)
        y = np.arange(rows) % 3
        X = 1.5 * np.eye(3)[y] + random.normal(size=(rows, 3))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, np.c_[X, y], "%g", ",", header="a,b,c,class", comments="")
        return path

    return write


@pytest.fixture
def made(monkeypatch):
    """Make runs in this process, which is quicker than starting workers, and list them."""
    runs = []

    def outcomes_of(waiting, jobs):
        for run in waiting:
            runs.append(run)
            yield run, perform(run)

    monkeypatch.setattr(runner, "outcomes_of", outcomes_of)
    return runs
