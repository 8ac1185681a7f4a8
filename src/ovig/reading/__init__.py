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
    """Open files or a database query as a table that is read one batch at a time.

    Memory use does not grow with the number of rows. A typical loop is
    `for X, y in read(path): model.partial_fit(X, y)`.

    Columns are given by name, or by position counted from 1, where -1 is the last column. The
    header, format, delimiter, encoding, decimal mark and order of dates are detected from the file
    unless you give them.

    Parameters
    ----------
    source : str, path, file object or list
        A file, a folder, a glob pattern, an open binary file, or "-" for standard input. A list of
        these is read as one table. Files may be compressed. With `sql`, give the URL of a database
        or the path of a SQLite file.
    target : str or int, optional
        The column that holds the labels. The default is the target of `like`, or else the last
        column.
    ignore : list of str or int, optional
        Columns to leave out of the features, such as identifiers.
    categorical : list of str or int, optional
        Columns to read as categories even if they hold numbers, such as postcodes.
    keep : list of str or int, optional
        Columns to copy into each batch's `kept`, as they are written in the file. They remain
        features too, unless you also list them in `ignore`.
    missing : list of str, optional
        Further strings that mean a missing value, such as "-999". Empty cells and common markers
        such as "NA" are recognised without this.
    labelled : bool, default True
        Pass False for rows that are to be predicted. The file then needs no target column, and rows
        without a label are not dropped.
    like : Estimator or Reader, optional
        Read the columns with the same names, types and conventions as this fitted estimator's
        training data, or as a reader that has already been read.
    header : bool, optional
        Whether the first row holds the column names.
    format : {"csv", "arff", "libsvm", "jsonl", "parquet", "xlsx", "npy"}, optional
        The file format.
    delimiter : str, optional
        The separator between the cells of a CSV file: one character, "tab", or "space" for any run
        of spaces.
    encoding : str, optional
        The text encoding, such as "cp1251".
    decimal : {".", ","}, optional
        The decimal mark in numbers.
    dates : {"day-first", "month-first"}, optional
        How to read an ambiguous date such as 01/02/2024.
    sheet : str or int, optional
        The sheet of an Excel workbook, by name or position.
    on_error : {"stop", "skip"}, default "stop"
        What to do with a row that cannot be read. "stop" raises `DataError`. "skip" leaves the row
        out, and a warning says how many rows were skipped.
    row_groups : list of int, optional
        The row groups to read from a Parquet file, counted from 0. By default, all are read.
    sql : str, optional
        A SQL query whose result is the table. This needs the `sql` extra.

    Returns
    -------
    Reader
        An iterable of batches, each of which unpacks as `X, y`. Its `whole` method returns all the
        rows as one batch.

    Raises
    ------
    DataError
        If a file does not exist or cannot be understood. A bad row may raise this later, when it is
        reached.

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
