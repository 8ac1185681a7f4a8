"""Renew the tables and pictures of docs/paper.md from the folder that `ovig reproduce` wrote.

python -m benchmarks.paper_page FOLDER
"""

import contextlib
import io
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pandas as pd

from benchmarks.harness import DOCS, print_table, renew_section
from ovig.paper.study import published
from ovig.paper.study.significance import FEWEST_SHUFFLES, friedman, verdict, wilcoxon

PAGE = DOCS / "paper.md"
SEVEN = list(published.METHODS)


def beside(ours: float, paper: float | None, form: str = ".4f") -> str:
    return format(ours, form) + ("" if paper is None else f" *({paper:{form}})*")


def printed_error(name: str, model: str) -> float | None:
    return published.FIGURES[name, model].error if model in SEVEN else None


def means_of(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.pivot_table("error", "dataset", "model", sort=False)


def duels(runs: pd.DataFrame, rival: str) -> str:
    errors = runs.pivot_table("error", ["dataset", "seed"], "model")[["ovig", rival]].dropna()
    sets = dict(list(errors.groupby("dataset")))
    if rival == "ovig" or min(map(len, sets.values())) < FEWEST_SHUFFLES:
        return ""
    text = score(wilcoxon(pair["ovig"], pair[rival]).verdict for pair in sets.values())
    if rival in SEVEN:
        pairs = [(published.FIGURES[s, rival], published.FIGURES[s, "ovig"]) for s in sets]
        text += f" *({score(verdict(it.p, it.error - ovig.error) for it, ovig in pairs)})*"
    return text


def score(verdicts) -> str:
    counts = Counter(verdicts)
    return f"{counts['win']}/{counts['draw']}/{counts['loss']}"


def summary(folder: Path) -> None:
    runs = pd.read_csv(folder / "results.csv")
    means = means_of(runs)
    ranked = friedman(means[SEVEN].to_numpy(), SEVEN)
    hommel, rows = ranked.hommel("ovig"), []
    for model in means:
        ours = model not in SEVEN
        paper = None if ours else sum(printed_error(s, model) for s in means.index) / len(means)
        rows.append(
            [
                f"`{model}`",
                runs[runs["model"] == model]["seed"].nunique(),
                beside(means[model].mean(), paper),
                "" if ours else beside(ranked.ranks[model], published.RANKS[model], ".2f"),
                beside(hommel[model], published.HOMMEL[model], ".2g") if model in hommel else "",
                duels(runs, model),
            ]
        )
    header = ["shuffles", "mean error", "mean rank", "Hommel's p", "OVIG's wins/draws/losses"]
    print_table([f"{len(means)} sets", *header], rows)


def sets(folder: Path) -> None:
    means = means_of(pd.read_csv(folder / "results.csv"))
    rows = [
        [name, *(beside(error, printed_error(name, m), ".3f") for m, error in errors.items())]
        for name, errors in means.iterrows()
    ]
    print_table(["set", *(f"`{model}`" for model in means)], rows)


def noise(folder: Path) -> None:
    runs = pd.read_csv(folder / "noise.csv")
    clean, noisy = (means_of(runs[runs["noise"] == level]) for level in (0, 0.3))
    rows = [
        [f"`{model}`", *(f"{clean[model][s]:.3f} → {noisy[model][s]:.3f}" for s in clean.index)]
        for model in clean
    ]
    print_table(["error at 0% → 30% wrong labels", *clean.index], rows)


def movie(folder: Path) -> None:
    rows = []
    for model, runs in pd.read_csv(folder / "movie.csv").groupby("model", sort=False):
        pairs = zip(
            runs.filter(like="error").mean(), published.MOVIE[model].top_errors, strict=True
        )
        rows.append([f"`{model}`", len(runs), *(beside(*pair) for pair in pairs)])
    print_table(["error", "shuffles", *(f"top {k}" for k in range(1, 6))], rows)


def renew(folder: Path) -> None:
    for table in (summary, sets, noise, movie):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            table(folder)
        # The pictures stand for all but the summary.
        renew_section(PAGE, table.__name__, printed.getvalue(), 20 if table is summary else 0)
    (PAGE.parent / "paper").mkdir(exist_ok=True)
    for name in re.findall(r"\]\(paper/([\w.-]+\.svg)\)", PAGE.read_text("utf-8")):
        shutil.copyfile(folder / "figures" / name, PAGE.parent / "paper" / name)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    renew(Path(sys.argv[1]))
