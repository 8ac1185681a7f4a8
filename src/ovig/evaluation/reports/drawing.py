"""What the drawings and pages of every report share. They need the `plot` extra."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from ovig.errors import OvigError, SettingError
from ovig.extras import require
from ovig.storage.drafts import Location

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ovig",
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_COLOURS = (
    "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #8c6d31 #d55e00 #111111 #7b3294 #a6a600 #e7298a "
    "#1b6b5f #666699"
)
COLOURS, GREY = _COLOURS.split(), "#7a828e"

Arguments = ParamSpec("Arguments")


def svg(draw: Callable[Arguments, Any]) -> Callable[Arguments, bytes]:
    """Run `draw`, which gives its axes, in the report's style whatever the user's own is."""

    @wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> bytes:
        buffer = io.BytesIO()
        style = require("matplotlib.style", "plot").context(["default", _STYLE])
        with style, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The browser has fonts.
            figure = draw(*args, **kwargs).figure
            figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return buffer.getvalue()

    return drawn


def new_axes(height: float, width: float = 5.4) -> Any:
    """In a figure of their own, whose size is in inches."""
    figure = require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")
    return figure.add_subplot()


def check_output(path: Location, what: str, endings: Sequence[str]) -> None:
    """Refuse now what would be refused after the rows have been read."""
    if Path(path).suffix.lower() not in endings:
        names = " or ".join(filter(None, [", ".join(endings[:-1]), endings[-1]]))
        raise SettingError(f"{path}: a {what}'s name must end in {names}")
    if not Path(path).parent.is_dir():
        raise OvigError(f"cannot write {path}: its folder does not exist")
    require("matplotlib.figure", "plot")
