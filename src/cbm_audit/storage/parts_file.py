"""The history of each rater's clicks on parts. docs/review.md has the format."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from cbm_audit.core.names import name_key
from cbm_audit.storage.database import Outdated, now, transaction

FORMAT_VERSION = 1
FILE_NAME = "parts.sqlite"
_TABLE = """CREATE TABLE clicks (
    entry INTEGER PRIMARY KEY, id TEXT NOT NULL, region TEXT NOT NULL, x REAL, y REAL,
    rater TEXT NOT NULL, time TEXT NOT NULL)"""


class Click(NamedTuple):
    entry: int
    x: float | None  # None if the part isn't visible
    y: float | None
    rater: str


def _history(database: sqlite3.Connection) -> list[tuple[tuple[str, str], Click]]:
    rows = database.execute("SELECT id, region, entry, x, y, rater FROM clicks ORDER BY entry")
    return [((row_id, region), Click(*click)) for row_id, region, *click in rows]


def _latest(history: list[tuple[tuple[str, str], Click]], rater: str) -> dict[tuple[str, str], Click]:
    return {key: click for key, click in history if name_key(click.rater) == name_key(rater)}


class PartsFile:
    def __init__(self, folder: Path) -> None:
        """Open the folder's file of clicks, and create it if it isn't there."""
        self.path = folder / FILE_NAME
        folder.mkdir(parents=True, exist_ok=True)
        with transaction(self.path, FORMAT_VERSION, writes=True) as (database, version):
            if not version:
                database.execute(_TABLE)
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def history(self) -> list[tuple[tuple[str, str], Click]]:
        """Return every click, with its id and region, the oldest first."""
        with transaction(self.path, FORMAT_VERSION, writes=False) as (database, _):
            return _history(database)

    def latest(self, rater: str) -> dict[tuple[str, str], Click]:
        """Return the rater's latest click for each id and region."""
        return _latest(self.history(), rater)

    def add(self, row_id: str, region: str, point: tuple[float, float] | None, rater: str, seen: int | None) -> None:
        """Record a click that replaces the rater's entry `seen`. Raise Outdated if the rater has a later one."""
        with transaction(self.path, FORMAT_VERSION, writes=True) as (database, _):
            earlier = _latest(_history(database), rater).get((row_id, region))
            if (earlier and earlier.entry) != seen:
                raise Outdated
            values = row_id, region, *(point or (None, None)), rater, now()
            database.execute("INSERT INTO clicks VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
