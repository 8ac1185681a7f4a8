import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "intents.py")


@pytest.mark.parametrize("encoder", [False, True])
def test_an_intent_is_gained_and_lost(encoder, request, monkeypatch, capsys):
    arguments = [request.getfixturevalue("minilm")] if encoder else []
    monkeypatch.setattr(sys, "argv", [EXAMPLE, *arguments])
    runpy.run_path(EXAMPLE, run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert "stolen -> lost_card" in lines[4]
    assert "Saturday? -> opening_hours" in lines[5]
    assert "lost_card" not in "".join(lines[:3] + lines[6:])
    assert float(lines[-1].split()[-1]) < 1e-6
