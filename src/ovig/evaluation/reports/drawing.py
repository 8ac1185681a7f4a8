"""The matplotlib style and helpers that every report shares. They need the `plot` extra."""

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
    """Decorate a function that draws and returns axes, so that it returns their figure as SVG.

    It draws in the reports' own style, whatever the user's matplotlib settings are.
    """

    @wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> bytes:
        buffer = io.BytesIO()
        style = require("matplotlib.style", "plot").context(["default", _STYLE])
        with style, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
            figure = draw(*args, **kwargs).figure
            figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return buffer.getvalue()

    return drawn


def new_axes(height: float, width: float = 5.4) -> Any:
    """Return the axes of a new figure, whose size is in inches."""
    figure = require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")
    return figure.add_subplot()


def check_output(path: Location, what: str, endings: Sequence[str]) -> None:
    """Raise now, before any row is read, if a drawing could not be written to `path`.

    Its name must have one of the `endings`, its folder must exist, and matplotlib must be
    installed. `what` names the kind of file in the message.
    """
    if Path(path).suffix.lower() not in endings:
        names = " or ".join(filter(None, [", ".join(endings[:-1]), endings[-1]]))
        raise SettingError(f"{path}: a {what}'s name must end in {names}")
    if not Path(path).parent.is_dir():
        raise OvigError(f"cannot write {path}: its folder does not exist")
    require("matplotlib.figure", "plot")
