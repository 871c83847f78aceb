"""Which batch file holds each key of a stage, so that reading costs what is read.

It is only a cache: a file that it lacks is found by listing the folder, and what it says is checked on reading.
"""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

FILE = ".index"
AT_ONCE = 500  # keys in a query; SQLite limits its parameters
TABLE = "CREATE TABLE IF NOT EXISTS rows (key TEXT, file TEXT, PRIMARY KEY (key, file)) WITHOUT ROWID"


class Index:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE

    def holders(self, keys: Iterable[str]) -> list[tuple[str, str]]:
        """Pairs of a key and a file."""
        wanted = list(keys)
        parts = (wanted[start : start + AT_ONCE] for start in range(0, len(wanted), AT_ONCE))
        return self._ask((f"SELECT key, file FROM rows WHERE key IN ({','.join('?' * len(p))})", p) for p in parts)

    def files(self) -> set[str]:
        return {file for _, file in self._ask([("SELECT DISTINCT '', file FROM rows", ())])}

    def change(self, added: Mapping[str, Sequence[str]], gone: Iterable[str] = ()) -> None:
        """`added` has each file's keys. Call it under the stage's lock."""
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute(TABLE)
                database.executemany("DELETE FROM rows WHERE file = ?", ((file,) for file in gone))
                pairs = ((key, file) for file, keys in added.items() for key in keys)
                database.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?)", pairs)
            self.path.chmod(self.path.parent.stat().st_mode & 0o666)  # for all who may write to the stage
        except (sqlite3.OperationalError, OSError):  # someone else's, or a full disk
            pass
        except sqlite3.DatabaseError:
            with suppress(OSError):
                self.path.unlink()

    def _ask(self, queries: Iterable[tuple[str, Sequence[str]]]) -> list[tuple[str, str]]:
        try:
            with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as database:
                return [row for query in queries for row in database.execute(*query)]
        except sqlite3.Error:
            return []
