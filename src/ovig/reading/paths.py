"""Find the files that names, globs and folders stand for, and the keys of Hive partitions."""

import glob
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, takewhile
from pathlib import Path
from urllib.parse import unquote

from ovig.errors import DataError, DataWarning, Option, SettingError
from ovig.reading.options import FORMATS
from ovig.reading.streams import PathOrStream
from ovig.tables.types import is_value
from ovig.wording import counted, is_url, listed, shown, without_password

_KEY = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
# What Spark and Hive leave beside the data, such as _SUCCESS and _temporary.
_BOOKKEEPING = re.compile(r"\..*|_[^=.]*|_(manifest|metadata|schema)\.json|~\$.*", re.DOTALL)
_PACKED = re.compile(r"(\.(gz|bz2|xz|zst|zip))+$")
_SUFFIXES = {*FORMATS, "tsv", "txt", "data", "dat", "json", "ndjson", "pq", "parq", "svm"}
# Hive's own files have no suffix, or a number such as Spark's .c000. Not so .md5 or .csv~.
_NUMBERED = re.compile(r"((c|part)?[-_]?[0-9].*)?")
_NOTES = re.compile(r"readme|licen[cs]e", re.IGNORECASE)
# Their folders keep the files of rows that have been deleted or replaced.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


@dataclass(frozen=True)
class DataFile:
    """A file, with what the names of its folders say of its rows."""

    source: PathOrStream
    keys: Mapping[str, str] = field(default_factory=dict)
    """The value of each KEY=VALUE among the folders on its path. An empty value is a gap."""
    own: frozenset[str] = frozenset()
    """The keys that surely belong to the table, and not to some folder far above it."""
    offered: frozenset[str] = frozenset()
    """The keys that are features even if neither the model nor an option names them."""
    strings: frozenset[str] = frozenset()
    """The keys whose value, here or for another file, is no number, date or flag."""


def find_files(sources: Sequence[PathOrStream], *, any_suffix: bool = False) -> list[DataFile]:
    """Return every file that the sources stand for, with its partition keys.

    A folder gives the files in it that are named like tables, or all of them with `any_suffix`. A
    missing file raises `DataError` here, so that the work stops before it starts.
    """
    files: list[DataFile] = []
    for source in sources:
        if not isinstance(source, str | os.PathLike) or source == "-":
            files.append(DataFile(source))
            continue
        name, first = _from_home(os.fspath(source)), len(files)
        for path in expand_pattern(name):
            if Path(path).is_dir():
                files += [_data_file(inner, Path(path)) for inner in _in_folder(path, any_suffix)]
            else:
                root = takewhile(lambda part: glob.escape(part) == part, Path(name).parent.parts)
                file = _data_file(path, Path(*root))
                # As in pyarrow and Spark, one file that is named alone is only what it holds.
                alone = len(sources) == 1 and path == name
                files.append(replace(file, offered=frozenset()) if alone else file)
        if not Path(name).is_file():  # Files named one by one may be the live ones.
            _refuse_logged_tables(name, files[first:])
    pairs = {pair for file in files for pair in file.keys.items()}
    strings = frozenset(key for key, value in pairs if value and not is_value(value))
    return [replace(file, strings=strings) for file in files]


def expand_pattern(pattern: str) -> list[str]:
    """Return the sorted paths that a name or a glob stands for. None lies inside another.

    Raises an error for a URL, or if there is no such path.
    """
    if is_url(pattern):
        if pattern.startswith(("http", "ftp", "s3", "gs", "az", "abfs", "hdfs")):
            raise DataError(f"cannot read {without_password(pattern)}", "download it first")
        raise SettingError("a database's URL needs a query", Option("sql", None, "with one"))
    name = _from_home(pattern)
    if Path(name).exists():
        return [name]
    fixed = len([*takewhile(lambda part: glob.escape(part) == part, Path(name).parts)])
    found = {
        os.path.normpath(path): path
        for path in glob.glob(name, recursive=True)  # noqa: PTH207
        if not _is_bookkeeping(Path(path).parts[fixed:])
    }
    if not found:
        raise DataError(f"{pattern}: no such file")
    inner = {path for path in found if any(str(above) in found for above in Path(path).parents)}
    return sorted(found[path] for path in found.keys() - inner)


def _from_home(name: str) -> str:
    """Expand a leading ~/ to the home folder. A name such as ~draft.csv stays as it is."""
    return str(Path(name).expanduser()) if name.startswith("~/") else name


def _is_bookkeeping(parts: Iterable[str]) -> bool:
    """Return whether any part of a path is hidden, or is a marker such as Spark's _SUCCESS."""
    return any(part != ".." and _BOOKKEEPING.fullmatch(part) for part in parts)


def _refuse_logged_tables(name: str, files: Sequence[DataFile]) -> None:
    """Raise `DataError` if any of the files lies in a Delta, Hudi or Iceberg table.

    The user's `name` may stand for all of such a table, for a part of it, or for a folder above it.
    """
    folders = {Path(str(file.source)).parent for file in files}
    for folder in {above for path in map(Path.resolve, folders) for above in (path, *path.parents)}:
        for log, kind in _TABLE_LOGS.items():
            if any(folder.glob(log)):
                raise DataError(
                    f"{name} has files of the {kind} table {shown(folder.name)}, which may hold "
                    "deleted rows",
                    "export it as Parquet, or use ovig.spark",
                )


def _in_folder(folder: str, any_suffix: bool) -> list[str]:
    """Return the tables at any depth in a folder, sorted, and warn of the other files."""
    import pyarrow as pa
    from pyarrow import dataset

    root = Path(folder).absolute()
    # With a schema given, no file is opened. Each is read later by its own format and types.
    found = dataset.dataset(root, pa.schema([]), ignore_prefixes=["."]).files
    paths = [Path(folder, os.path.relpath(path, root)) for path in sorted(found)]
    paths = [path for path in paths if not _is_bookkeeping(path.relative_to(folder).parts)]
    tables = {path: path.stat().st_size and (any_suffix or _is_table(path.name)) for path in paths}
    if others := [path.name for path in paths if not tables[path]]:
        what = f"{counted(len(others), 'file')} with no table: {listed(others, 3)}"
        warnings.warn(f"{folder}: passed over {what}", DataWarning, stacklevel=1)
    if len(others) == len(paths):
        remedy = Option("format", None, "if its files have odd names")
        raise DataError(f"{folder} holds no table", remedy)
    return [str(path) for path in paths if tables[path]]


def _is_table(name: str) -> bool:
    """Return whether a file's name suggests a table, which may be compressed."""
    suffix = Path(_PACKED.sub("", name.lower())).suffix[1:]
    return bool(suffix in _SUFFIXES or _NUMBERED.fullmatch(suffix)) and not _NOTES.match(name)


def _data_file(path: str, root: Path) -> DataFile:
    """Return the file with its partition keys, given the folder `root` that the user named.

    Its own keys are those of the folders below `root`, and of those with which `root` ends.
    """
    folders, top = (Path(os.path.abspath(folder)).parts for folder in (Path(path).parent, root))  # noqa: PTH100
    own = frozenset(_keys(folders[len([*dropwhile(_KEY.fullmatch, reversed(top))]) :]))
    return DataFile(path, _keys(folders), own, own)


def _keys(folders: Iterable[str]) -> dict[str, str]:
    """Return the value of each folder name that has the form KEY=VALUE, by its key."""
    pairs = (match.groups() for match in map(_KEY.fullmatch, folders) if match)
    return {unquote(key): "" if value == _NULL_KEY else unquote(value) for key, value in pairs}
