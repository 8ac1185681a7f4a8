"""Memory and work stay bounded, whatever a file holds."""

import gzip
import io
import tracemalloc

import numpy as np
import pytest
import table_files as files

from ovig import DataError, DataWarning, read
from ovig.reading.decoding import Chunk
from ovig.reading.formats.table_file import BLOCK_BYTES

MIB = 2**20


@pytest.fixture
def bytes_cut(monkeypatch):
    """The size of each chunk that has been cut into lines in Python, which is the slow part."""
    sizes, lines = [], Chunk.lines
    monkeypatch.setattr(Chunk, "lines", lambda it: sizes.append(len(it.data)) or lines(it))
    return sizes


@pytest.mark.parametrize("last_row", ["", '2,"a, b",z\n'])
def test_a_stray_quote_does_not_make_the_rest_of_the_file_a_cell(saved, bytes_cut, last_row):
    path = saved('a,b,y\n1,"red,x\n' + "1.5,blue,x\n" * MIB + last_row)
    with pytest.raises(DataError, match="line 2: a quote is opened and not closed"):
        read(path).whole()
    with pytest.warns(DataWarning, match="skipped 1 row"):
        origins = read(path, on_error="skip").whole().table.origins
    assert np.array_equal(origins, 3 + np.arange(MIB + bool(last_row)))
    assert sum(bytes_cut) < 3 * MIB


@pytest.mark.usefixtures("small_blocks")
def test_cells_of_many_lines_do_not_join_chunks_without_end(saved, columns):
    table = {"a": [*range(300)], "b": ['"one"\n' * (n % 200) + "two" for n in range(300)]}
    path = saved(files.delimited(table | {"y": ["x"] * 300}))
    assert columns(path) == table | {"y": ["x"] * 300}
    assert max(len(batch.table) for batch in read(path)) < 20


@pytest.mark.parametrize("blank", ["\n", " \t\r\n"])
@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("a,y\n", "1,x\n"),
        ("@relation r\n@attribute a real\n@attribute y {x}\n@data\n", "1,x\n"),
        ("", '{"a": 1, "y": "x"}\n'),
        ("[", '{"a": 1, "y": "x"},\n'),
        ("", "x 1:1\n"),
    ],
)
def test_a_flood_of_blank_lines_is_passed_over_in_bulk(
    saved, monkeypatch, bytes_cut, top, row, blank
):
    monkeypatch.setattr("ovig.reading.streams.PIECE_BYTES", 2**16)
    monkeypatch.setattr("ovig.reading.formats.chunk_parser.ChunkParser.chunk_bytes", 2**16)
    flood = blank * (16 * MIB // len(blank))
    table = read(saved(flood + top + row + flood + row)).whole().table
    first = flood.count("\n") + top.count("\n") + 1
    assert table.origins.tolist() == [first, first + flood.count("\n") + 1]
    assert table.dense().tolist() == [[1], [1]]
    assert sum(bytes_cut) < 4 * MIB


def test_a_flood_of_empty_rows_is_passed_over_in_bulk(saved, bytes_cut):
    table = read(saved("a,b,y\n1,2,x\n" + ",,\n" * 4 * MIB + "3,4,z\n")).whole().table
    assert table.origins.tolist() == [2, 4 * MIB + 3]
    assert sum(bytes_cut) < 3 * MIB


def test_a_pipe_of_blank_lines_is_not_held_in_memory(monkeypatch):
    monkeypatch.setattr("ovig.reading.decoding.MAX_LINE_BYTES", MIB)
    pipe = io.BytesIO(b"\n" * 8 * MIB)
    with pytest.raises(DataError, match="no row"):
        read(pipe)
    assert pipe.tell() < 2 * MIB


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("", "past the limit of 100,000 columns"),
        ("a,y\n" + "1,x\n" * 300, "line 302: more than 100,000 cells"),
        ("@relation r\n@attribute a real\n@attribute y {x}\n@data\n", "line 5: 6 cells or more"),
    ],
    ids=["first", "late", "arff"],
)
def test_a_huge_line_is_refused_without_a_list_of_its_cells(saved, top, message):
    size = 8 * MIB
    path = saved(gzip.compress(top.encode() + b"1" + b"," * size + b"\n", 1))
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=message):
            read(path).whole()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * size  # A pointer for each cell would be that much alone.


@pytest.mark.parametrize("distinct", [3, 2000])
@pytest.mark.parametrize("form", ["parquet", "npy"])
def test_long_texts_come_in_smaller_batches(saved, form, distinct):
    length = 24_000 if form == "parquet" else 6000  # NumPy takes four bytes for a character.
    texts = [f"text {at % distinct}".ljust(length, ".") for at in range(2000)]
    records = np.rec.fromarrays([texts, ["x"] * 2000]) if form == "npy" else None
    table = {"text": texts, "y": ["x"] * 2000}
    content = files.parquet_bytes(table) if records is None else files.npy(records)
    sizes = [len(batch.table) for batch in read(saved(content))]
    assert sum(sizes) == 2000
    assert max(sizes) * 24_000 < 1.1 * BLOCK_BYTES
