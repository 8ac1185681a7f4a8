"""Install ovig as users do, and run the main job of the core and of each extra.

    python tests/installed/check_installs.py UV [EXTRA...]

UV is the path of uv. Each extra is installed alone into an empty environment, once from a wheel and
once from a git URL, at the newest versions that it allows. So this finds a file that the wheel
lacks, or a package that an extra needs and does not declare. The git URL gives the last commit.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def works(uv, source, extra, folder):
    # One path serves every environment, so that numba's compiled code does too.
    python = folder / "environment" / "bin" / "python"
    requirement = f"ovig @ {source}" if extra == "core" else f"ovig[{extra}] @ {source}"
    steps = [
        [uv, "venv", "--quiet", "--clear", "--python", sys.executable, python.parents[1]],
        [uv, "pip", "install", "--quiet", "--python", python, requirement],
        [python, folder / "main_jobs.py", extra],
    ]
    places = {"NUMBA_CACHE_DIR": folder / "compiled", "OVIG_STATE_DIR": "state"}
    with tempfile.TemporaryDirectory() as empty:
        for step in steps:
            done = subprocess.run(
                step, cwd=empty, env=os.environ | places, capture_output=True, text=True
            )
            if done.returncode:
                print(done.stdout, done.stderr)
                return False
    return True


def main(uv, *chosen):
    uv, failed = Path(uv).resolve(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(HERE / "main_jobs.py", folder)
        subprocess.run([uv, "build", "--quiet", "--out-dir", folder, ROOT], check=True)
        sources = {"wheel": next(folder.glob("*.whl")).as_uri(), "git": f"git+{ROOT.as_uri()}"}
        for kind, source in sources.items():
            for extra in chosen or ["core", *EXTRAS]:
                passed = works(uv, source, extra, folder)
                print(f"{extra} from {kind}: {'passed' if passed else 'FAILED'}", flush=True)
                failed += [] if passed else [f"{extra} from {kind}"]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
