import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from ovig.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds data/ and reference/. The real data sets are not ours to ship."""
    folder = Path(os.environ.get("OVIG_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data sets: set OVIG_SHARED to the folder that holds data/")
    return folder


@pytest.fixture(scope="module")
def browser():
    """Chromium. Playwright holds an event loop, so it must not outlast a module."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def ovig(capfd, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder: `ovig("inspect", "m.ovig").out`."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        try:
            got = main([str(word) for word in words])
        except SystemExit as stop:
            got = stop.code
        outcome = Outcome(got, *capfd.readouterr())
        assert status is None or got == status, outcome.err
        return outcome

    return run
