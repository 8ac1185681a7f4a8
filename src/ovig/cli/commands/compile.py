"""Compile the numerical code now, so that a later first run starts quickly.

ovig compiles its numerical code with numba on first use, and caches the result. Run this command to
do that in advance, for example when you build a container image. The cache is in the folder that
the environment variable NUMBA_CACHE_DIR names, or else beside ovig's own code.

Example:

    ovig compile --model lossless --model boosted
"""

import argparse
import io
import logging
import random
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from ovig.cli.main import build_parser
from ovig.recipes.registry import DEFAULT, MODELS, recipe_class

# Few rows and many go through different loops.
_SIZES = {"few.csv": 60, "many.csv": 12_000}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument(
        "--model",
        action="append",
        choices=list(MODELS),
        metavar="NAME",
        help="The kind of model to compile, named as for `ovig learn`. You can repeat this "
        f"option (default: {DEFAULT}).",
    )


def run(args: argparse.Namespace) -> None:
    """Run the usual commands on small generated files, so that numba caches their loops."""
    log = logging.getLogger("ovig")
    for name in args.model or [DEFAULT]:
        recipe, level = recipe_class(name), log.level
        lines = [
            f"evaluate few.csv --model {name}",
            f"learn few.csv -o m.ovig --model {name}",
            "learn many.csv -o m.ovig --resume",
            "predict m.ovig few.csv --reasons 1 -o answers.csv",
            "score m.ovig many.csv",
        ]
        if recipe.additive:
            lines.append("unlearn m.ovig few.csv -o rest.ovig")
        log.setLevel(logging.ERROR)
        for mixed in {False, not recipe.numbers_only}:
            with TemporaryDirectory() as folder, chdir(folder), redirect_stdout(io.StringIO()):
                for file, rows in _SIZES.items():
                    Path(file).write_text(_sample(rows, mixed))
                for words in map(str.split, lines):
                    command = build_parser(words[:1]).parse_args(words)
                    command.run(command)
        log.setLevel(level)
        log.info("compiled %s", name)


def _sample(rows: int, mixed: bool) -> str:
    """Return CSV text of numbers; if `mixed`, with gaps, a constant, categories and text too."""
    lines = ["same,kind,note,a,b,c,class" if mixed else "a,b,c,class"]
    draw = random.Random(0).gauss
    for t in range(rows):
        k, gap = t % 3, mixed and t % (rows // 3) == 7
        numbers = ("" if gap and j else f"{draw(k, 1):.3f}" for j in range(3))
        others = f"1,{'' if gap else 'wxyz'[t % 4]},this is a note of class {k}," if mixed else ""
        lines.append(others + ",".join([*numbers, f"class {k}"]))
    return "\n".join(lines)
