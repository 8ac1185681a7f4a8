"""The log of the changes that a server or a stream has acknowledged since its last checkpoint.

It is one table of the SQLite file beside the model. The other tables belong to `serving.store`.
"""

import sqlite3
from contextlib import closing, suppress

from ovig.storage.drafts import Location
from ovig.storage.model_file import store_path

CREATE_LOG = "CREATE TABLE IF NOT EXISTS changes (number INTEGER PRIMARY KEY, change TEXT);"


class ChangeLog:
    """Numbered changes, each a JSON text. The connection's owner starts and ends transactions."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def append(self, number: int, change: str) -> None:
        """Keep a change until a checkpoint holds it."""
        self._database.execute("INSERT INTO changes VALUES (?, ?)", (number, change))

    def entries(self) -> sqlite3.Cursor:
        """Return an iterator over (number, change) pairs, oldest first."""
        return self._database.execute("SELECT number, change FROM changes ORDER BY number")

    def drop_through(self, number: int) -> None:
        """Delete the changes up to and including this one, which the model file holds."""
        self._database.execute("DELETE FROM changes WHERE number <= ?", (number,))


def has_logged_changes(model_path: Location) -> bool:
    """Return whether the log beside a model has any change, as it does after a server is killed.

    A SQLite file that is absent or unreadable counts as an empty log.
    """
    if store_path(model_path).exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(store_path(model_path))) as database:
            return ChangeLog(database).entries().fetchone() is not None
    return False
