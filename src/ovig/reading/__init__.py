"""Read tables from files and databases a batch at a time, in the forms that people save them.

`Reader` goes through the files, and a `FileReader` reads each. Bytes are unpacked by a `Stream`,
decoded by a `Text`, split into raw cells by one of the `formats`, and converted by a `Converter`.
"""

from collections.abc import Sequence
from dataclasses import fields

from ovig.reading.batch import Batch
from ovig.reading.options import Options
from ovig.reading.reader import Reader
from ovig.reading.streams import PathOrStream

__all__ = ["Batch", "Options", "Reader", "read"]


def read(
    source: PathOrStream | Sequence[PathOrStream],
    *,
    target: str | int | None = None,
    ignore: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    keep: Sequence[str | int] = (),
    missing: Sequence[str] = (),
    labelled: bool = True,
    like: object = None,
    header: bool | None = None,
    format: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | int | None = None,
    on_error: str = "stop",
    row_groups: Sequence[int] | None = None,
    sql: str | None = None,
) -> Reader:
    """Open a table, to be read in flat memory: `for X, y in read(path): model.partial_fit(X, y)`.

    Columns are given by name, or by position counted from 1 (-1 is the last). Whatever is left at
    None is worked out from the file.

    Parameters
    ----------
    source
        A file, a folder, a glob, "-" for standard input or an open file; or a list of them.
        Files may be compressed. With `sql`, a database's URL.
    target
        The column of labels. By default the last, or the one that `like` learned.
    ignore
        Columns to leave out, such as identifiers.
    categorical
        Columns to read as strings even if they hold numbers.
    keep
        Columns to carry along, as typed, in `Batch.kept`.
    missing
        Further marks for a gap, such as "-999".
    labelled
        False for rows to predict: no target is needed, and no row is dropped.
    like
        A model, or a reader that has been read. Columns get its names, kinds and conventions.
    header
        Whether the first row of the table holds names.
    format
        "csv", "arff", "libsvm", "jsonl", "parquet", "xlsx" or "npy".
    delimiter
        One character, "tab", or "space" for any run of spaces.
    encoding
        The name of a text encoding.
    decimal
        "." or ",".
    dates
        "day-first" or "month-first", for dates such as 01/02/2024.
    sheet
        A workbook's sheet, by name or position.
    on_error
        "stop" at a row that cannot be read, or "skip" and count such rows.
    row_groups
        The row groups of a Parquet file to read, counted from 0.
    sql
        A query whose result is the table. It needs the `sql` extra.

    Returns
    -------
    Reader
        It yields batches, which unpack as `X, y`. `whole()` gives all the rows as one batch.

    Examples
    --------
    >>> import io, ovig
    >>> X, y = ovig.read(io.BytesIO(b"kg;pet\\n4,5;cat\\n30,2;dog\\n")).whole()
    >>> ovig.GaussianClassifier().fit(X, y).predict([{"kg": 28}]).tolist()
    ['dog']
    """
    arguments = locals()
    options = Options(**{field.name: arguments[field.name] for field in fields(Options)})
    return Reader(source if isinstance(source, list | tuple) else [source], options, like)  # type: ignore[list-item]
