"""What an export costs, whether its ONNX graph agrees with it, and what it gives away.

python -m benchmarks.exports [cost] [read_back]

A private model's noise cannot be seeded, so its figures differ a little from run to run.
"""

import json
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from sklearn.metrics import auc, roc_curve

import ovig
from benchmarks.boosted import FOLDERS, log_loss
from benchmarks.harness import names_in, print_table, read_set
from benchmarks.sites import bounds_plan
from ovig.errors import OvigError
from ovig.model.admission import conform
from ovig.predictors.gaps import NO_COLUMN
from ovig.sums.categories import category_keys
from ovig.sums.grid import column_order, keys_of_categories
from ovig.tables.frames import to_table
from ovig.tables.table import Rows

MODELS = {
    "boosted": ovig.BoostedClassifier,
    "lossless": ovig.LosslessClassifier,
    "gaussian": ovig.GaussianClassifier,
}
REAL_FOLDERS, SMALL_SETS = ("tables", "wide", "mixed", "sites"), ("spambase", "yeast", "sonar")
LEARNED_ROWS, HELD_OUT_ROWS, HARD_ROWS = 4000, 4000, 2000
# A private model's graph is slow to run, so it is checked only on tables of up to so many rows.
PRIVATE_ROWS = 15_000
KINDS = "model file", "gaussian", "lossless", "boosted", "ONNX", "private"
WITH_MOMENTS = KINDS[:3]
PATIENTS, CANDIDATES, TRIALS = 300, 400, 10
MEMBERS_OF, SIZES_AND_DRAWS = "diabetes-130", ((300, 5), (3000, 1), (30_000, 1))
AMOUNTS_OF, AMOUNT_ROWS = "credit-card-default", 3000

COST_METHOD = f"""\
Each model learns three quarters of a shuffled real table, up to {LEARNED_ROWS:,} rows, and is \
compared with its export on up to {HELD_OUT_ROWS:,} others.
The change is that of a row's probability, by the class that moves most. The estimate is what \
`export` says of it without rows.
"""
GRAPH_METHOD = f"""\
ONNX Runtime and the loaded export then answer every row of each table, and {HARD_ROWS:,} hard \
ones. Those have gaps, new categories, and numbers on a threshold or one float beside it.
The private models are those of the tables of up to {PRIVATE_ROWS:,} rows, with ε = 1 and a plan \
of each column's range or categories.
"""
ATTACK_METHOD = f"""\
Each attack reads only the files, with default settings, and the model file is that of `boosted`. \
A dash is an attack that was not made.
The secrets are planted among {PATIENTS} made-up patients, in {TRIALS} draws, or in one for the \
first and last attacks. The amounts are real, from {AMOUNT_ROWS:,} rows of {AMOUNTS_OF}.
"""
MEMBERS_METHOD = f"""\
The next attacks tell the learned rows of {MEMBERS_OF} from as many others, in five draws of 300 \
rows and one of each larger size. Each cell has the AUC, and the share of the members that are \
found while 1% of the others are accused. Chance gives 0.50 and 1%.
An attack by answers takes the better of a row's log loss, and that less its loss under a model of \
other rows. The private models have ε = 1.
"""


def table(name: str) -> tuple[Any, np.ndarray]:
    """Every row of a set, shuffled, with class numbers."""
    X, labels = read_set(next(f for f in FOLDERS if name in names_in(f)), name, 0)
    X = X.drop(columns="site", errors="ignore").reset_index(drop=True)
    X = X.astype(dict.fromkeys(X.select_dtypes("bool"), float))
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X, np.unique(labels, return_inverse=True)[1]


def chances(model: Any, X: Any, classes: int) -> np.ndarray:
    """Probabilities of all the classes, with 0 for any that the model lacks."""
    out = np.zeros((len(X), classes))
    out[:, model.classes_] = model.predict_proba(X[model.feature_names_in_])
    return out


def export_cost(model: Any, test: Any, truth: np.ndarray, folder: Path) -> list[float]:
    """The export's log loss as a ratio, the model's, the change, its estimate, and the size."""
    whole, part = folder / "model.ovig", folder / "export.ovig"
    model.save(whole)
    report, classes = model.export(part), max(model.classes_) + 1
    before, after = (chances(each, test, classes) for each in (model, ovig.load(part)))
    return [
        log_loss(after, truth) / log_loss(before, truth),
        log_loss(before, truth),
        float(np.abs(after - before).max(axis=1).mean()),
        report.mean_change if report.rows else np.nan,
        part.stat().st_size / whole.stat().st_size,
    ]


def write_graph(model: Any, learned: Any, folder: Path) -> str:
    """Write an export and its graph, doing as any refusal asks. Return what was asked for."""
    rows, drop = None, []
    while True:
        model.export(folder / "export.ovig", rows, drop=drop)
        try:
            ovig.load(folder / "export.ovig").export(folder / "model.onnx")
        except OvigError as error:
            named = [c for c in learned if f"'{c}'" in error.cause and c not in drop]
            if "needs the names" in error.cause and rows is None:
                rows = learned
            elif named:
                drop += named
            else:
                raise
        else:
            return " and ".join(["rows"] * (rows is not None) + [f"drop {c}" for c in drop])


def hard_rows(exported: Any, X: Any) -> Any:
    """Rows with gaps and new categories, and with numbers on a threshold or a float beside it."""
    rng, solved = np.random.default_rng(0), exported._model.solved()
    trees, columns = solved.predictor.plain_trees(), solved.schema.columns
    features, names = trees.features, np.array(columns.names)[column_order(columns)]
    X = X.sample(HARD_ROWS, replace=True, random_state=0).reset_index(drop=True)
    X = X.astype({name: object if name in columns.strings else float for name in columns.names})

    def some(share: float) -> np.ndarray:
        return rng.random(len(X)) < share

    # The differences of two columns come last, so that nothing moves their second column later.
    for f in np.flatnonzero(features.slots < 0):
        name, slope = str(names[features.first[f]]), features.slopes[f]
        cuts = trees.forest.thresholds(np.arange(len(features.slots)) == f)
        if binning := solved.recipe.binning:
            cuts = np.append(cuts, binning.bins_of(name).edges)
        if len(cuts := cuts[np.abs(cuts) < 1e30]):
            on = rng.choice(cuts, len(X)) + slope * X[names[features.second[f]]].fillna(0)
            on = np.nextafter(on, on + rng.choice([-np.inf, 0, 0, np.inf], len(X)))
            X[name] = X[name].mask(some(0.1 if slope else 0.4), on)
    for name in columns.strings:
        X[name] = X[name].mask(some(0.1), "unheard-of")
    return X.apply(lambda column: column.mask(some(0.1)))


def graph_differences(X: Any, folder: Path) -> list[float]:
    """The largest difference of probability on all rows and on hard ones, and unequal labels."""
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = InferenceSession(folder / "model.onnx", options)
    exported = ovig.load(folder / "export.ovig")
    X, largest, unequal = X[exported.feature_names_in_], [], 0
    for rows in X, hard_rows(exported, X):
        feed = {
            each.name: rows[[each.name]].to_numpy(float)
            if each.type == "tensor(double)"
            else rows[[each.name]].astype(object).fillna("").astype(str).to_numpy(object)
            for each in session.get_inputs()
        }
        (labels, theirs), ours = session.run(None, feed), exported.predict_proba(rows)
        largest.append(float(np.abs(theirs - ours).max()))
        unequal += int((labels != exported.classes_[ours.argmax(axis=1)]).sum())
    return [*largest, unequal]


def cost() -> None:
    """Exports beside their models on held-out rows, and graphs beside exports on every row."""
    real = [name for folder in REAL_FOLDERS for name in names_in(folder)]
    costs, graphs = {kind: {} for kind in MODELS}, []
    for name in [*real, *SMALL_SETS]:
        X, y = table(name)
        cut = min(len(y) * 3 // 4, LEARNED_ROWS)
        test = cut + np.flatnonzero(np.isin(y[cut:], y[:cut]))[:HELD_OUT_ROWS]
        models = {kind: make().fit(X[:cut], y[:cut]) for kind, make in MODELS.items()}
        with tempfile.TemporaryDirectory() as folder:
            for kind, model in models.items():
                costs[kind][name] = export_cost(model, X.iloc[test], y[test], Path(folder))
            if name not in real:
                continue
            trees = {"boosted": models["boosted"]}
            if len(X) <= PRIVATE_ROWS:
                plan = bounds_plan(X[:cut], y)
                trees["private"] = ovig.PrivateClassifier(plan).fit(X[:cut], y[:cut])
            for kind, model in trees.items():
                asked = write_graph(model, X[:cut], Path(folder))
                graphs.append([name, kind, len(X), *graph_differences(X, Path(folder)), asked])

    def cells(ratio: float, loss: float, change: float, estimate: float, size: float) -> list[str]:
        estimated = "none" if np.isnan(estimate) else f"{estimate:.4f}"
        return [f"{loss:.2g}", f"{ratio:.3f}", f"{change:.4f}", estimated, f"{size:.0%}"]

    rows = [[name, kind, *cells(*costs[kind][name])] for kind in costs for name in costs[kind]]
    for kind, own in costs.items():
        worst = max(own, key=lambda name: own[name][0])
        rows.append(["**median**", f"`{kind}`", *cells(*np.nanmedian([*own.values()], axis=0))])
        rows.append([f"**worst: {worst}**", f"`{kind}`", *cells(*own[worst])])
    header = ["set", "model", "its log loss", "the export's ÷ that", "mean change", "estimated"]
    print(COST_METHOD)
    print_table([*header, "size ÷ the model's"], rows)

    for kind in "boosted", "private":
        names, _, counts, plain, hard, unequal, asked = zip(
            *(line for line in graphs if line[1] == kind), strict=True
        )
        needy = ", ".join(f"{n}: {how}" for n, how in zip(names, asked, strict=True) if how)
        totals = f"{sum(counts):,}", max(plain), max(hard), sum(unequal), needy or "none"
        graphs.append([f"**all {len(counts)}**", kind, *totals])
    header = ["set", "ONNX of", "rows", "largest difference", "on hard rows", "unequal labels"]
    print(GRAPH_METHOD)
    print_table([*header, "needed rows or `drop`"], graphs)


def patients(rows: int, seed: int) -> tuple[Any, np.ndarray]:
    """Made-up patients, with unrelated numbers, and a ward and a debt that bear on the class."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(100, 10, (rows, 20)).round(2)).add_prefix("test")
    ward, owes = rng.choice(3, rows, p=[0.2, 0.3, 0.5]), rng.random(rows) < 0.2
    X["ward"] = pd.Categorical(np.array(["east", "west", "north"])[ward])
    X["debt"] = (owes * rng.uniform(100, 9000, rows)).round(2)
    odds = (X["test0"] - 100) / 10 + 1.5 * (1 - ward) + 2 * owes
    return X, (odds > rng.logistic(size=rows)).to_numpy(int)


class File:
    """What an attacker sees in a file: its arrays by name, its header, and its unpacked bytes."""

    def __init__(self, path: Path) -> None:
        self.path, self.header = path, {}
        if path.suffix == ".onnx":
            import onnx

            graph, self.contents = onnx.load(path).graph, path.read_bytes()
            tensors = {each.name: each for each in graph.initializer}
            attributes = [each for node in graph.node for each in node.attribute]
            tensors |= {each.name: each.t for each in attributes if each.HasField("t")}
            self.arrays = {name: onnx.numpy_helper.to_array(t) for name, t in tensors.items()}
            self.arrays |= {each.name: np.array(each.ints) for each in attributes if each.ints}
        else:
            with np.load(path) as archive:
                self.arrays = dict(archive)
            self.contents = self.arrays.pop("model.json")
            self.header = json.loads(self.contents)
            self.contents += b"".join(array.tobytes() for array in self.arrays.values())

    def __getitem__(self, ending: str) -> np.ndarray:
        return {n[-len(ending) :]: array for n, array in self.arrays.items()}[ending]

    def means(self) -> np.ndarray:
        """Each class's mean of each number, with 0 for a column that is not used."""
        if "numbers.moments.mean" in self.arrays:
            return self["moments.mean"]
        means = np.zeros((len(self["spread.means"]), len(self["spread.constants"])))
        own = self["spread.centre"] + self["spread.means"] * self["spread.deviation"]
        means[:, self["spread.used"]] = own
        return means

    def covariances(self) -> np.ndarray:
        """Each class's covariance or scatter, with 0 for a column that is not used."""
        if "numbers.moments.mean" in self.arrays:
            return ovig.load(self.path)._model.state.sums()["numbers"].moments.scatter
        out = np.zeros((*self.means().shape, self.means().shape[1]))
        used = self["spread.used"]
        out[:, used[:, None], used] = self["numbers.covariances"]
        return out

    def has_number(self, value: float) -> bool:
        """Whether it is in any array, as it is or as a histogram's key, or is a class's mean."""
        arrays = [array for array in self.arrays.values() if array.dtype.kind == "f"]
        with suppress(KeyError):
            arrays.append(self.means())
        forms = value, value**0.25
        return any(np.isclose(a, form, rtol=1e-10, atol=0).any() for a in arrays for form in forms)


def files(
    X: Any, y: np.ndarray, folder: Path, kinds: Collection[str], plan: Any = None
) -> dict[str, File]:
    """Those of `KINDS` that are asked for. The model file is that of `boosted`."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    paths = {kind: folder / f"{kind}.{'onnx' if kind == 'ONNX' else 'ovig'}" for kind in kinds}
    for kind, make in MODELS.items():
        if {kind, *(("model file", "ONNX") if kind == "boosted" else ())} & {*kinds}:
            model = make().fit(X, y)
            for each in {kind, *(["ONNX"] if kind == "boosted" else [])} & {*kinds}:
                model.export(paths[each], X[:1])
            if kind == "boosted" and "model file" in kinds:
                model.save(paths["model file"], solve=False)
    if "private" in kinds:
        known = np.isin(y, plan["classes"])
        model = ovig.PrivateClassifier(plan).fit(X.loc[known, [*plan["columns"]]], y[known])
        model.export(paths["private"], X.loc[:0, [*plan["columns"]]])
    return {kind: File(path) for kind, path in paths.items()}


def rare_things(folder: Path) -> dict[str, str]:
    """How many of four secrets show: a lone column's name and value, a category, a tiny class."""
    X, y = patients(PATIENTS, 0)
    X["viral_load"] = np.where(X.index == 0, 48213.77, np.nan)
    X["ward"] = X["ward"].cat.add_categories("isolation").mask(X.index == 1, "isolation")
    y[2:5], X.loc[2:4, "test1"] = 7, [101.11, 102.22, 104.47]
    key = keys_of_categories(["isolation"])[0]

    def found(file: File) -> int:
        has_key = key.tobytes() in file.contents
        has_class = 7 in file.header.get("classes", ()) or file.has_number(307.8 / 3)
        names = b"viral_load" in file.contents, b"isolation" in file.contents or has_key
        return sum([*names, file.has_number(48213.77), has_class])

    plan = bounds_plan(*patients(PATIENTS, 1))  # A plan is public, so it comes from other rows.
    return {kind: f"{found(file)} of 4" for kind, file in files(X, y, folder, KINDS, plan).items()}


def lone_amount(folder: Path) -> dict[str, str]:
    """One row of a class has a debt, which is then the class's mean times its rows."""
    hits = Counter()
    for seed in range(TRIALS):
        X, y = patients(PATIENTS, seed)
        first, *others = np.flatnonzero((y == 0) & (X["debt"] > 0))
        X.loc[others, "debt"] = 0
        for kind, file in files(X, y, folder, WITH_MOMENTS).items():
            guess = file.means()[0, -1] * file.header["counts"][0]
            hits[kind] += int(abs(guess - X["debt"][first]) < 0.005)
    return {kind: f"{count} of {TRIALS}" for kind, count in hits.items()}


def outlier(folder: Path) -> dict[str, str]:
    """How well a column's covariances follow its outlier's other numbers, at the worst distance."""
    fits = defaultdict(list)
    for distance in 10, 15, 100:
        pairs = defaultdict(list)
        for seed in range(TRIALS):
            X, y = patients(PATIENTS, seed)
            X.loc[0, "test19"] = 100 + 10 * distance
            for kind, file in files(X, y, folder, WITH_MOMENTS).items():
                guess = file.covariances()[y[0], 19, 1:19]
                guess = guess / (np.linalg.norm(guess) or 1)
                pairs[kind] += zip(guess, X.iloc[0, 1:19].astype(float), strict=True)
        for kind, own in pairs.items():
            guess, truth = np.array(own).T
            fits[kind].append(np.corrcoef(guess, truth)[0, 1] if guess.any() else 0)
    return {kind: " / ".join(f"{r:.2f}" for r in own) for kind, own in fits.items()}


def common_counts(file: File) -> np.ndarray:
    """The rows of each class that have a common category in the file's one string column."""
    if "categories.counts.weights" in file.arrays:
        weights = file["categories.counts.weights"]
        return np.bincount(file["categories.counts.classes"], weights * (weights > 1))
    # A lift is a count times its class's constant, and the rarities give each category's rows.
    lifts = np.zeros((len(file["categories.keys"]), 2))
    places = np.repeat(np.arange(len(lifts)), np.diff(file["log_lifts.starts"]))
    lifts[places, file["log_lifts.classes"]] = np.expm1(file["log_lifts.values"])
    ranks = file["categories.rarities"] / file["categories.rarities"][-1]
    rows = np.diff(np.sort(ranks))[ranks[:-1].argsort().argsort()]
    return (lifts * np.linalg.lstsq(lifts, rows)[0]).sum(axis=0)


def rare_category(folder: Path) -> dict[str, str]:
    """The class of the one row with a rare category is guessed from what the others leave."""
    hits = Counter()
    for seed in range(TRIALS):
        X, y = patients(PATIENTS, seed)
        row = np.argmax(y == seed % 2)
        X["ward"] = X["ward"].cat.add_categories("isolation").mask(X.index == row, "isolation")
        for kind, file in files(X, y, folder, WITH_MOMENTS).items():
            left = file.header["counts"] - common_counts(file)
            hits[kind] += int(np.argmax(left) == y[row])
    return {kind: f"{count} of {TRIALS}" for kind, count in hits.items()}


def values_beside_thresholds(file: File, X: Any) -> int:
    """How many values that only one row has follow from a threshold and the value next to them."""
    if "nodes_splits" in file.arrays:
        features, cuts = file["nodes_featureids"], file["nodes_splits"]
    elif "histograms.edges" not in file.arrays:
        inner = file["forest.children"] > 0
        features, cuts = file["forest.features"][inner], file["forest.values"][inner]
    else:  # The bins of a model file are the values themselves, as fourth roots.
        starts, keys = file["histograms.starts"], file["histograms.edges"]
        numbers = np.copysign(keys**4, keys)
        features = np.repeat(np.arange(len(starts) - 1), np.diff(starts))[1:]
        cuts = (numbers[1:] + numbers[:-1]) / 2
    features, cuts, found = features[np.abs(cuts) < 1e30], cuts[np.abs(cuts) < 1e30].round(4), 0
    for name in X.select_dtypes("number"):
        values, rows = np.unique(X[name], return_counts=True)
        middles = ((values[1:] + values[:-1]) / 2).round(4)
        hits = (np.isin(middles, cuts[features == f]) for f in np.unique(features))
        found += max(((np.r_[hit, False] | np.r_[False, hit]) & (rows == 1)).sum() for hit in hits)
    return int(found)


def thresholds(folder: Path) -> dict[str, str]:
    """Exact amounts of real rows, and in brackets those of as many rows that were not learned."""
    (X, y), kinds = table(AMOUNTS_OF), ["model file", "boosted", "ONNX", "private"]
    learned, others = X[:AMOUNT_ROWS], X[AMOUNT_ROWS : 2 * AMOUNT_ROWS]
    own = files(learned, y[:AMOUNT_ROWS], folder, kinds, bounds_plan(X, y))
    return {
        kind: "{:,} ({:,})".format(*(values_beside_thresholds(file, r) for r in (learned, others)))
        for kind, file in own.items()
    }


def span_of_small_class(file: File, rank: int) -> np.ndarray:
    """Directions that span class 1's rows about their mean, as (numbers, rank).

    An export mixes each class's scatter with the other's and with a sphere. So some multiple of the
    other covariance leaves this class's scatter and a sphere, whose eigenvalues are equal.
    """
    other, own = file.covariances()
    if "numbers.moments.mean" in file.arrays:
        return np.linalg.eigh(own)[1][:, -rank:]

    def unevenness(multiple: float) -> float:
        return np.linalg.eigvalsh(own - multiple * other)[:-rank].var()

    near = min(np.linspace(0, 2, 401), key=unevenness)
    best = minimize_scalar(unevenness, (near - 0.005, near, near + 0.005), tol=1e-12).x
    return np.linalg.eigh(own - best * other)[1][:, -rank:] * file["spread.deviation"][:, None]


def small_class(folder: Path) -> dict[str, str]:
    """In a class of 12, how many patients' last 8 numbers follow exactly from the first 12."""
    hits = Counter()
    for seed in range(TRIALS):
        X = patients(PATIENTS, seed)[0].iloc[:, :20]
        members = X[:12].to_numpy()
        for kind, file in files(X, (X.index < 12).astype(int), folder, WITH_MOMENTS).items():
            span, mean = span_of_small_class(file, 11), file.means()[1]
            guess = mean + (span @ np.linalg.lstsq(span[:12], (members - mean).T[:12])[0]).T
            hits[kind] += int((np.abs(guess - members).max(axis=1) < 0.005).sum())
    return {kind: f"{count} of {12 * TRIALS}" for kind, count in hits.items()}


def one_row_apart(folder: Path) -> dict[str, str]:
    """What two files tell of the one row that only the second has."""
    (X, y), found = patients(PATIENTS, 0), {}
    kinds = [*WITH_MOMENTS, "boosted"]
    before, after = files(X[:-1], y[:-1], folder, kinds), files(X, y, folder, kinds)
    for kind in kinds:
        old, new = (np.array(each[kind].header["counts"]) for each in (before, after))
        k, found[kind] = (new - old).argmax(), []
        found[kind] += ["class"] * int(k == y[-1])
        if kind != "boosted":
            guess = after[kind].means()[k] * new[k] - before[kind].means()[k] * old[k]
            truth = X.drop(columns="ward").iloc[-1]
            found[kind] += ["every number"] * np.allclose(guess, truth, atol=0.005, rtol=0)
    return {kind: ", ".join(own) or "nothing" for kind, own in found.items()}


def listed(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """The weight of each row in a model's list of its rows."""
    inner = model._model
    rows = Rows(conform(inner.recipe, inner.schema, to_table(X)), y, np.ones(len(y)))
    keys, places = np.unique(inner.recipe.row_keys(rows, inner.labels), return_inverse=True)
    return inner.state.known_rows.weights_of(keys)[places]


def in_waves(folder: Path) -> None:
    """Pick the learned rows out of a list, since the ridge's slopes are a sum over their waves.

    A wave's cosine and sine share an unknown factor, so each wave gives one equation.
    """
    exact = 0
    for seed in range(TRIALS):
        X, y = patients(CANDIDATES, seed)
        file = files(X[:PATIENTS], y[:PATIENTS], folder, ["lossless"])["lossless"]
        solved = ovig.load(file.path)._model.solved()
        rows = conform(solved.recipe, solved.schema, to_table(X))
        head = solved.predictor._variant(NO_COLUMN).waves
        cosines, sines = np.hsplit(head._map.features(rows.dense(), category_keys(rows)), 2)
        angles = np.arctan2(*np.split(head._slopes[:, 0], 2))
        parts = np.linalg.svd((cosines * np.cos(angles) - sines * np.sin(angles)).T)[2][-1]
        exact += np.abs(parts).argsort()[-PATIENTS:].max() < PATIENTS
    print(
        f"The waves of a small `lossless` export give more away than its answers. From a list of "
        f"{CANDIDATES} made-up patients that included its {PATIENTS}, they picked out exactly "
        f"those in {exact} of {TRIALS} draws."
    )


def best_of(scores: Iterable, is_member: np.ndarray) -> str:
    """The greatest AUC of any of the scores, and true positive rate at 1% false positives."""
    curves = [roc_curve(is_member, score)[:2] for score in scores]
    found = max(true[false <= 0.01].max() for false, true in curves)
    return f"{max(auc(*curve) for curve in curves):.2f}, {found:.0%}"


def membership(folder: Path) -> None:
    """Tell learned rows from as many others, by whichever of a few scores does best."""
    X, y = table(MEMBERS_OF)
    plan, path, lines = bounds_plan(X, y), folder / "export.ovig", defaultdict(list)
    makers = MODELS | {"private": partial(ovig.PrivateClassifier, plan)}
    for size, repeats in SIZES_AND_DRAWS:
        scores, is_member = defaultdict(lambda: defaultdict(list)), np.arange(2 * size) < size
        for kind, make in makers.items():
            # The attacker's own model, of other rows, tells which rows are easy for any model.
            reference = make().fit(X[-size:], y[-size:])
            for start in range(0, 2 * size * repeats, 2 * size):
                rows, truth = X[start : start + 2 * size], y[start : start + 2 * size]
                model = make().fit(rows[:size], truth[:size])
                model.export(path, rows[:1])
                exported = ovig.load(path)
                easy, *fits = (
                    np.log(chances(each, rows, y.max() + 1)[np.arange(len(rows)), truth] + 1e-12)
                    for each in (reference, model, exported)
                )
                for who, fit in zip(("model", "export"), fits, strict=True):
                    scores[kind, who]["loss"] += [*fit]
                    scores[kind, who]["beside a reference"] += [*(fit - easy)]
                if kind == "boosted":
                    scores["list", "model"]["list"] += [*listed(model, rows, truth)]
        for key, own in scores.items():
            lines[key].append(best_of(own.values(), np.tile(is_member, repeats)))

    rows = [["**a model file, by its list of rows**", *lines["list", "model"]]]
    for kind in makers:
        rows.append([f"{kind} model, by its answers", *lines[kind, "model"]])
        rows.append([f"**{kind} export, by its answers**", *lines[kind, "export"]])
    print(MEMBERS_METHOD)
    print_table(["AUC, and members found", "300 rows", "3,000", "30,000"], rows)


def read_back() -> None:
    """Attacks on planted patients, from the files alone, and then tests of membership."""
    attacks = {
        "the names and values of rare things": rare_things,
        "the class of a rare category's row": rare_category,
        "the only debt in a class": lone_amount,
        "amounts beside thresholds": thresholds,
        "an outlier's other numbers": outlier,
        "the rest of a row, in a class of 12": small_class,
        "the row between two files": one_row_apart,
    }
    with tempfile.TemporaryDirectory() as folder:
        results = ((name, attack(Path(folder))) for name, attack in attacks.items())
        rows = ([name, *(found.get(kind, "–") for kind in KINDS)] for name, found in results)
        print(ATTACK_METHOD)
        print_table(["what is read back", *KINDS], rows)
        membership(Path(folder))
        in_waves(Path(folder))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ovig.DataWarning)
    parts = {part.__name__: part for part in (cost, read_back)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
