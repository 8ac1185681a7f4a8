"""Error against speed for our models and their peers, on one thread. Redraws the picture."""

from functools import partial

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from river import forest, naive_bayes, tree
from threadpoolctl import threadpool_limits

import ovig
from benchmarks import peers
from benchmarks.harness import DOCS, best_seconds, geometric_mean, paper_set, print_table

SETS = ("letter", "penbased", "satimage")
PICTURE = DOCS / "overview.svg"
OURS = {"lossless": ovig.LosslessClassifier, "gaussian": ovig.GaussianClassifier, "ovig": ovig.OVIG}
MOA = "MOA forest, 100 trees"
PEERS = {
    "scikit-learn forest, refitted": peers.refitted_forest,
    "LightGBM, refitted": peers.refitted_lightgbm,
    MOA: peers.moa_forest,
    "river forest, 10 trees": partial(peers.river, partial(forest.ARFClassifier, seed=0)),
    "river Mondrian forest, 10 trees": partial(peers.river, partial(forest.AMFClassifier, seed=0)),
    "river Hoeffding tree": partial(peers.river, tree.HoeffdingTreeClassifier),
    "river GaussianNB": partial(peers.river, naive_bayes.GaussianNB),
    "Vowpal Wabbit": peers.vowpal_wabbit,
    "Vowpal Wabbit, quadratic": partial(peers.vowpal_wabbit, quadratic=True),
}
# Labels that would lie on a neighbour, moved by so many points.
CROWDED = {
    "scikit-learn forest, refitted": (5, -12),
    "LightGBM, refitted": (5, 4),
    "river Mondrian forest, 10 trees": (-90, 8),
    "river Hoeffding tree": (-20, -15),
}


def ours(kind: type, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    error = ovig.prequential(kind(), X, y).error
    return len(y) / best_seconds(lambda: ovig.prequential(kind(), X, y)), error


def draw(points: dict[str, tuple[float, float]]) -> None:
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        colour, weight = ("#0b5cad", "bold") if name in OURS else ("#555555", "normal")
        axes.scatter(*point, color=colour, s=45)
        label = {"xytext": CROWDED.get(name, (7, -3)), "textcoords": "offset points"}
        axes.annotate(name, point, color=colour, weight=weight, **label)
    speeds, errors = zip(*points.values(), strict=True)
    axes.set(xscale="log", xlim=(min(speeds) / 2, max(speeds) * 4), ylim=(0, 1.1 * max(errors)))
    axes.set(xlabel="rows a second, test-then-train, one thread", ylabel="mean error")
    axes.set_title(f"{', '.join(SETS)}: lower right is better", loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    with rc_context({"svg.hashsalt": "ovig"}):
        figure.savefig(PICTURE, metadata={"Date": None})


def main() -> None:
    runs = {name: partial(ours, kind) for name, kind in OURS.items()} | PEERS
    if not peers.MOA_JAR:
        print("MOA_JAR is not set, so MOA is left out and the picture is not redrawn.\n")
        del runs[MOA]
    sets, points, lines = [paper_set(name) for name in SETS], {}, []
    with threadpool_limits(1):
        for name, run in runs.items():
            speeds, errors = zip(*(run(X, y) for X, y in sets), strict=True)
            points[name] = geometric_mean(speeds), float(np.mean(errors))
            lines.append([name, *(f"{error:.3f}" for error in errors), points[name][0]])
    header = ["model", *(f"error on {name}" for name in SETS), "rows a second"]
    if peers.MOA_JAR:
        header, lines = [*header, "× MOA"], [[*line, line[-1] / points[MOA][0]] for line in lines]
        draw(points)
    print_table(header, lines)


if __name__ == "__main__":
    main()
