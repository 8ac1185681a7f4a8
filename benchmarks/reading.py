"""Learning from a file against parsing it alone, and the memory that takes.

With --encodings, it measures how often a code page is guessed rightly instead. That needs the
translations of Debian's iso-codes package, and chardet to compare with.
"""

import argparse
import gettext
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import OVIG, print_table, run_measured

_PARSE = "import sys, pyarrow.csv\nfor batch in pyarrow.csv.open_csv(sys.argv[1]): pass"
_STEP = 100_000
_LANGUAGES = {
    "cp1252": ["de", "fr", "es", "pt", "it", "sv"],
    "cp1250": ["pl", "cs", "hu"],
    "cp1251": ["ru", "uk", "bg"],
    "cp1254": ["tr"],
    "cp932": ["ja"],
    "gbk": ["zh_CN"],
    "mac-roman": ["de", "fr"],
}
_LOAN_WORDS = """España José München café Zürich São Málaga Genève naïve señor Müller Björk Århus
crème Besançon año Köln Straße €5 °C µg ½ résumé François Peña Muñoz città Tromsø “ok” £10"""
_TABLES = 300


def write_rows(path: Path, rows: int) -> Path:
    """A clean CSV file: 10 columns of numbers with four decimals, and one of five labels."""
    random = np.random.default_rng(0)
    classes = random.integers(5, size=min(rows, _STEP))
    numbers = random.normal(size=(5, 10))[classes] + random.normal(size=(len(classes), 10))
    columns = {f"x{j}": column for j, column in enumerate(numbers.round(4).T, 1)}
    sink = pa.BufferOutputStream()
    table = pa.table({**columns, "class": np.array(list("abcde"))[classes]})
    csv.write_csv(table, sink, csv.WriteOptions(quoting_style="none"))
    header, _, body = sink.getvalue().to_pybytes().partition(b"\n")
    with path.open("wb") as file:
        file.writelines([header + b"\n", *[body] * (rows // len(classes))])
    return path


def query(rows: int) -> str:
    """For SQLite, which makes up the rows as they are fetched: 10 numbers and a label."""
    numbers = ", ".join(f"random() / 1e18 AS x{j}" for j in range(1, 11))
    counter = f"SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < {rows}"
    return f"WITH RECURSIVE t(n) AS ({counter}) SELECT {numbers}, n % 5 AS class FROM t"


def best(command: list[object], repeats: int = 3) -> float:
    return min(run_measured(command)[0] for _ in range(repeats))


def country_names(language: str, encoding: str) -> list[str]:
    """Return the names of countries in a language that are not ASCII and fit the encoding."""
    countries = json.loads(Path("/usr/share/iso-codes/json/iso_3166-1.json").read_bytes())
    translate = gettext.translation("iso_3166-1", "/usr/share/locale", [language]).gettext
    names = (translate(country["name"]) for country in countries["3166-1"])
    fitting = (name for name in names if name.encode(encoding, "replace").decode(encoding) == name)
    return [name for name in fitting if not name.isascii() and "," not in name]


def share_right(detect: Callable[[bytes], str | None], texts: list[str], encoding: str) -> str:
    """Return the percentage of the texts that come back unchanged under the detected encoding."""
    pairs = ((text, text.encode(encoding)) for text in texts)
    right = sum(data.decode(detect(data) or "ascii", "replace") == text for text, data in pairs)
    return f"{100 * right / len(texts):.0f}"


def encodings() -> None:
    import chardet
    import chardetng_py

    random, lines = np.random.default_rng(0), []
    kinds = [
        (code, code, [country_names(it, code) for it in its]) for code, its in _LANGUAGES.items()
    ]
    # An English table often has only one kind of foreign word, which is the hardest case.
    kinds.append(("cp1252, one word", "cp1252", [[word] for word in _LOAN_WORDS.split()]))
    for title, encoding, names in kinds:
        lines.append([title])
        for rows in (1, 3, 30):
            chosen = (random.choice(names[n % len(names)], rows) for n in range(_TABLES))
            texts = [
                "size,place,y\n" + "".join(f"{n}.5,{place},x\n" for n, place in enumerate(places))
                for places in chosen
            ]
            detectors = chardetng_py.detect, lambda data: chardet.detect(data)["encoding"]
            lines[-1].append(" / ".join(share_right(f, texts, encoding) for f in detectors))
    print_table(["saved as", "1 row", "3 rows", "30 rows"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, default=5, help="of rows in the timed file")
    parser.add_argument("--encodings", action="store_true", help="measure guessed code pages")
    args = parser.parse_known_args()[0]
    if args.encodings:
        encodings()
        return
    rows = int(args.millions * 1e6)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = write_rows(folder / "rows.csv", 1000)
        learn = [*OVIG, "learn", data, "--model", "gaussian", "-o", folder / "m.ovig", "--quiet"]
        run_measured(learn)  # Compiles what is not yet cached.
        memory = []
        for size in (rows // 5, 2 * rows):
            write_rows(data, size)
            memory.append(["CSV", f"{size:,}", run_measured(learn)[1]])
        data.write_bytes(b"")  # An empty file is an empty SQLite database.
        for size in (rows // 25, rows // 2):
            memory.append(["`--sql`", f"{size:,}", run_measured([*learn, "--sql", query(size)])[1]])
        write_rows(data, rows)
        learning, parsing = best(learn), best([sys.executable, "-c", _PARSE, data])
        speed = [f"{rows:,}", data.stat().st_size / 1e6, learning, parsing, learning / parsing]
    print_table(["rows", "MB", "`learn --model gaussian`, s", "pyarrow alone, s", "ratio"], [speed])
    print_table(["from", "rows", "peak memory of `learn --model gaussian`, MB"], memory)


if __name__ == "__main__":
    main()
