"""Random tables are read back equal, in every format and dialect, across block boundaries."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import table_files as files

from ovig import DataError

pytestmark = pytest.mark.usefixtures("small_blocks")
SEEDS = range(12)

WRITERS = {
    "csv": files.delimited,
    "tsv": partial(files.delimited, delimiter="\t", lineterminator="\n", gap="NA"),
    "pipes": partial(files.delimited, delimiter="|", gap="NULL", dates="%d %b %Y"),
    "all quoted": partial(files.delimited, quoting=csv.QUOTE_ALL, gap="?"),
    "old mac": partial(files.delimited, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "spaces": partial(files.delimited, delimiter=" ", gap="?"),
    "double spaced": partial(files.delimited, lineterminator="\r\r\n"),
    "american": partial(files.delimited, thousands=",", dates="%m/%d/%Y", gap="#N/A"),
    "german": partial(files.delimited, delimiter=";", decimal=",", thousands=".", dates="%d.%m.%Y"),
    "french": partial(
        files.delimited, delimiter=";", decimal=",", thousands="\u202f", dates="%d/%m/%y"
    ),
    "swiss": partial(files.delimited, delimiter=";", thousands="'", gap="<null>"),
    "titled": lambda table: "Survey\r\n\r\n" + files.delimited(table) + ",,\r\n\r\n",
    "utf-8 with a mark": lambda table: files.delimited(table).encode("utf-8-sig"),
    "utf-16": lambda table: files.delimited(table, delimiter="\t").encode("utf-16"),
    "utf-16 with no mark": lambda table: files.delimited(table).encode("utf-16-be"),
    "cp1252": lambda table: files.delimited(table).encode("cp1252"),
    "arff": files.arff,
    "arff with double quotes": partial(files.arff, quote='"'),
    "sparse arff": partial(files.arff, sparse=True),
    "json lines": files.json_lines,
    "json array": files.json_array,
    "indented json": partial(files.json_array, indent=2),
    "parquet": partial(files.parquet_bytes, row_group_size=70),
}


@pytest.mark.parametrize("form", WRITERS)
def test_a_table_is_read_back_equal(columns, form):
    for seed in SEEDS:
        table = files.random_table(seed)
        named = {"encoding": form} if form == "cp1252" else {}
        assert columns(WRITERS[form](table), **named) == files.as_read(table), seed


def test_a_workbook_is_read_back(columns):
    for seed in SEEDS[:6]:
        table = files.random_table(seed)
        for values in table.values():  # A workbook stores 16 digits.
            values[:] = [float(f"{v:.15g}") if isinstance(v, float) else v for v in values]
        assert columns(files.xlsx(table)) == files.as_read(table), seed


@pytest.mark.parametrize("delimiter", [",", "\t", ";", "   ", " , "])
def test_a_table_with_no_header_loses_no_row(columns, delimiter):
    for seed in SEEDS:
        table = files.random_table(seed, words=["red", "blue"])
        table["kind"] = [label.replace(" ", "") for label in table["kind"]]
        text = files.delimited(table, header=False, gap="?").replace(",", delimiter)
        assert list(columns(text).values()) == list(files.as_read(table).values()), seed


@pytest.mark.parametrize("form", ["libsvm", "npy", "npy by columns"])
def test_a_matrix_is_read_back_equal(columns, form):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        matrix = random.normal(size=(200, 6)) * (random.random((200, 6)) < 0.3)
        labels = random.integers(-1, 2, 200)
        whole = np.array(np.column_stack([matrix, labels]), order="F" if "columns" in form else "C")
        got = columns(files.libsvm(matrix, labels) if form == "libsvm" else files.npy(whole))
        assert list(got)[:-1] == ["x1", "x2", "x3", "x4", "x5", "x6"]
        assert list(got.values()) == [*matrix.T.tolist(), [*map(str, labels)]]


def zipped(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("folder/", "")
        archive.writestr("folder/.DS_Store", "left by a Mac")
        archive.writestr("folder/rows", data)
    return file.getvalue()


def zstd_with_skippable_frames(data):
    """As pzstd writes it: a frame that decoders pass over before each frame of data."""
    frames = [pa.compress(part, "zstd", asbytes=True) for part in (data[:99], data[99:])]
    return b"".join(b"\x5e\x2a\x4d\x18\4\0\0\0size" + frame for frame in frames)


PACKERS = {
    "gzip": gzip.compress,
    "gzip in two parts": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": partial(pa.compress, codec="zstd", asbytes=True),
    "zstd with skippable frames": zstd_with_skippable_frames,
    "zip": zipped,
    "plain": bytes,
}


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("form", ["cp1252", "arff", "json lines", "parquet"])
def test_packing_and_pipes_change_nothing(columns, form, packing):
    table = files.random_table(0)
    content = WRITERS[form](table)
    packed = PACKERS[packing](content.encode() if isinstance(content, str) else content)
    # The table's few accented letters are the same in cp1250, so either guess is right.
    guess = "which gives 'é'" if form == "cp1252" else None
    assert columns(packed, warns=guess) == files.as_read(table)
    assert columns(io.BytesIO(packed), warns=guess) == files.as_read(table)


@pytest.mark.parametrize("outer", PACKERS)
@pytest.mark.parametrize("inner", ["gzip", "zip", "plain"])
def test_a_packed_file_may_be_packed_again(columns, outer, inner):
    table = {"a": [1.5, 2], "y": ["x", "z"]}
    for content in (files.xlsx(table), files.delimited(table).encode()):
        packed = PACKERS[outer](PACKERS[inner](content))
        assert columns(packed) == columns(io.BytesIO(packed)) == table


def test_packing_without_end_is_refused(columns):
    data = b"a,y\n1,x\n"
    for _ in range(12):
        data = zipped(data)
    with pytest.raises(DataError, match="packed many times over"):
        columns(data)
