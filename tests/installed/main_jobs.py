"""The main job of the core and of each extra, for `check_installs.py` to run in an empty folder.

Each job imports only what its own extra installs.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris

import ovig

COMMAND = Path(sys.executable).with_name("ovig")
X, y = load_iris(return_X_y=True)
NAMES, ROWS = ["a", "b", "c", "d", "class"], np.column_stack([X, y])


def run(line):
    return subprocess.run([COMMAND, *line.split()], check=True, stdout=subprocess.PIPE).stdout


def assert_learned(path):
    assert json.loads(run(f"score {path} rows.csv --json"))["error"] < 0.1


def core():
    run("learn rows.csv -o m.ovig")
    assert len(run("predict m.ovig rows.csv").splitlines()) == len(y) + 1
    assert_learned("m.ovig")
    halves = [ovig.LosslessClassifier().fit(X[half::2], y[half::2]) for half in (0, 1)]
    assert ovig.diff(halves[0].merge(halves[1]), ovig.LosslessClassifier().fit(X, y)).same


def dask():
    import dask.array as da

    from ovig.dask import fit

    assert fit(ovig.GaussianClassifier(), da.from_array(X, chunks=50), y).score(X, y) > 0.9


def encoder():
    lines = [f"my {thing} was stolen,theft" for thing in ("card", "purse", "bag", "phone")]
    lines += [f"it is {word} today,weather" for word in ("sunny", "raining", "cold", "windy")]
    Path("texts.csv").write_text("\n".join(["text,class", *lines]))
    run("learn texts.csv --model gaussian --text text --encoder Xenova/all-MiniLM-L6-v2 -o m.ovig")
    # Neither sentence has a word that the model has learned.
    asked = [{"text": "someone took our wallet"}, {"text": "a warm and cloudy afternoon"}]
    assert list(ovig.load("m.ovig").predict(asked)) == ["theft", "weather"]


def plot():
    run("learn rows.csv --model gaussian -o m.ovig")
    run("score m.ovig rows.csv --report report.html")
    assert re.search("<svg|<img", Path("report.html").read_text("utf-8"))


def private():
    sites = "north", "south", "west"
    for site in sites:
        run(f"keys {site}")
    run("plan rows.csv --target class --exact --sites north.pub south.pub west.pub -o study.toml")
    for k, site in enumerate(sites):
        write_csv(f"{site}.csv", ROWS[k::3])
        run(f"share study.toml {site}.csv --key {site}.key -o {site}.share")
    run("merge north.share south.share west.share -o m.ovig")
    assert_learned("m.ovig")
    run("plan rows.csv --target class --epsilon 1 -o noisy.toml")
    run("share noisy.toml rows.csv -o noisy.share")
    assert Path("noisy.share").stat().st_size


def river():
    from ovig.river import Classifier

    model, rows = Classifier(ovig.GaussianClassifier()), [dict(enumerate(x)) for x in X]
    for row, label in zip(rows, y, strict=True):
        model.learn_one(row, label)
    assert model.predict_one(rows[0]) == y[0]


def serve():
    run("learn rows.csv --model gaussian -o m.ovig")
    command = [COMMAND, "serve", "m.ovig", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(re.search(r"http://\S+", it)[0] for it in server.stderr if "http://" in it)
            page = urllib.request.urlopen(url).read().decode()
            files = re.findall(r'(?:src|href)="([^"#:]+\.(?:js|css))"', page)
            assert files
            for name in [*files, "docs"]:
                assert urllib.request.urlopen(url + name.lstrip("/")).read()
            body = json.dumps({"rows": [dict(zip(NAMES, X[0], strict=False))]}).encode()
            headers = {"Content-Type": "application/json"}
            reply = urllib.request.urlopen(urllib.request.Request(url + "predict", body, headers))
            assert json.load(reply)["answers"][0]["prediction"] == "0"
        finally:
            server.terminate()


def spark():
    if not shutil.which("java"):
        sys.exit("Spark needs Java")
    from pyspark.sql import SparkSession

    from ovig.spark import fit, predict

    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[1]").config("spark.driver.host", "127.0.0.1")
    session = builder.config("spark.ui.enabled", False).getOrCreate()
    frame = session.createDataFrame(ROWS.tolist(), NAMES)
    answers = predict(fit(ovig.GaussianClassifier(), frame, "class"), frame).collect()
    assert np.mean([row["prediction"] == row["class"] for row in answers]) > 0.9


def sql():
    import psycopg  # noqa: F401  The extra promises a driver for PostgreSQL.

    with sqlite3.connect("rows.db") as database:
        database.execute(f"CREATE TABLE flowers ({', '.join(NAMES)})")
        database.executemany("INSERT INTO flowers VALUES (?, ?, ?, ?, ?)", ROWS.tolist())
    query = ["--sql", "SELECT * FROM flowers", "--model", "gaussian", "-o", "m.ovig"]
    subprocess.run([COMMAND, "learn", "sqlite:///rows.db", *query], check=True)
    assert_learned("m.ovig")


def study():
    run("compare rows.csv --models gaussian,ovig -o study")
    assert list(Path("study").glob("*.html"))


def xlsx():
    from openpyxl import Workbook

    book = Workbook()
    for row in [NAMES, *ROWS.tolist()]:
        book.active.append(row)
    book.save("rows.xlsx")
    run("learn rows.xlsx --model gaussian -o m.ovig")
    assert_learned("m.ovig")


def onnx():
    import onnx

    write_csv("more.csv", np.tile(ROWS, (4, 1)))
    run("learn more.csv --model boosted -o m.ovig")
    run("export m.ovig -o m.onnx")
    onnx.checker.check_model("m.onnx")
    assert [it.name for it in onnx.load("m.onnx").graph.output] == ["label", "probabilities"]


def shap():
    explanation = ovig.GaussianClassifier().fit(X, y).explain(X[:5]).to_shap()
    assert explanation.values.shape[:2] == (5, 4)


def write_csv(name, rows):
    np.savetxt(name, rows, "%g", ",", header=",".join(NAMES), comments="")


if __name__ == "__main__":
    assert "site-packages" in ovig.__file__
    write_csv("rows.csv", ROWS)
    globals()[sys.argv[1]]()
