"""Whatever is done to a file, reading gives rows or a one-line error."""

import gzip
import io
import warnings
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import table_files as files

from ovig import DataError, OvigError, read

ROUNDS = 40
TABLE = files.random_table(7) | {"count": list(range(150)), "y": ["p", "q"] * 75}
MATRIX = np.arange(60.0).reshape(15, 4) % 7
SAMPLES = {
    "csv": lambda table: files.delimited(table).encode(),
    "semicolons": lambda table: files.delimited(table, delimiter=";", decimal=",").encode("cp1252"),
    "spaces": lambda table: files.delimited(table, delimiter=" ", header=False, gap="?").encode(),
    "utf-16": lambda table: files.delimited(table).encode("utf-16"),
    "gzip": lambda table: gzip.compress(files.delimited(table).encode(), mtime=0),
    "zstd": lambda table: pa.compress(files.delimited(table).encode(), "zstd", asbytes=True),
    "arff": lambda table: files.arff(table).encode(),
    "sparse arff": lambda table: files.arff(table, sparse=True).encode(),
    "json lines": lambda table: files.json_lines(table).encode(),
    "json": lambda table: files.json_array(table, indent=1).encode(),
    "parquet": files.parquet_bytes,
    "xlsx": files.xlsx,
    "libsvm": lambda _: files.libsvm(MATRIX, "abc" * 5).encode(),
    "npy": lambda _: files.npy(MATRIX),
}
DEBRIS = [*(bytes([mark]) for mark in b"\"',;\t\n\r\0\\{}[]:%#@?-. \xff"), b"1e999", b"9" * 30]


def damaged(data, random):
    for _ in range(random.integers(1, 4)):
        at = random.integers(len(data) + 1) // random.choice([1, 1, 8])
        debris = DEBRIS[random.integers(len(DEBRIS))]
        data = [
            data[:at] + debris + data[at:],
            data[:at] + debris + data[at + len(debris) :],
            data[:at] + random.bytes(1) + data[at + 1 :],
            data[:at] + data[at + random.integers(1, 40) :],
            data[:at],
            data[at:],
        ][random.choice(6, p=[0.3, 0.3, 0.2, 0.1, 0.05, 0.05])]
    return data


def damaged_sheet(book, random):
    """Damage inside the archive, which its checksums would otherwise catch first."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(
                name, damaged(old.read(name), random) if "sheet1" in name else old.read(name)
            )
    return file.getvalue()


def outcome(source, **options):
    with warnings.catch_warnings(action="ignore"):
        try:
            reader = read(source, **options)
            return reader.whole(), reader.file.summary(), reader.schema.conventions.to_json()
        except OvigError as error:
            return str(error)


@pytest.mark.parametrize("form", SAMPLES)
def test_random_damage_gives_rows_or_one_line(saved, form):
    random = np.random.default_rng(0)
    data = SAMPLES[form]({name: values[:12] for name, values in TABLE.items()})
    like = read(saved(data))
    like.whole()
    for attempt in range(ROUNDS):
        harm = damaged_sheet if form == "xlsx" and random.random() < 0.7 else damaged
        path = saved(harm(data, random), "damaged")
        options = [{}, {"on_error": "skip"}, {"like": like, "labelled": False, "on_error": "skip"}]
        got = outcome(path, **options[attempt % 3])
        if isinstance(got, str):
            assert "\n" not in got
        else:
            assert not np.isinf(got[0].table.dense()).any()


@pytest.mark.parametrize("form", ["csv", "semicolons", "spaces", "arff"])
def test_the_fast_parser_never_disagrees_with_the_careful_one(saved, monkeypatch, form):
    def rows(path):
        got = outcome(path, on_error="skip")
        return (
            got
            if isinstance(got, str)
            else repr((got[0].to_arrow().to_pydict(), got[0].table.origins))
        )

    random = np.random.default_rng(1)
    data = SAMPLES[form]({name: values[:12] for name, values in TABLE.items()})
    for _ in range(ROUNDS):
        path = saved(damaged(data, random), "damaged")
        with monkeypatch.context() as patch:
            patch.setattr("ovig.reading.formats.chunk_parser.ChunkParser.parse", lambda *_: None)
            careful = rows(path)
        assert rows(path) == careful, path.read_bytes()


@pytest.mark.parametrize("form", ["gzip", "zstd", "parquet", "xlsx", "npy"])
def test_a_file_cut_short_is_refused_where_its_format_can_tell(saved, form):
    data = SAMPLES[form](TABLE)
    with pytest.raises(DataError, match="damaged"):
        read(saved(data[:-20])).whole()
