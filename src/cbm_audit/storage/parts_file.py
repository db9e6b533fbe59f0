"""The history of a person's clicks on parts. docs/review.md has the format."""

from pathlib import Path
from typing import NamedTuple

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


class PartsFile:
    def __init__(self, folder: Path) -> None:
        """Open the folder's file of clicks, and create it if it isn't there."""
        self.path = folder / FILE_NAME
        folder.mkdir(parents=True, exist_ok=True)
        with transaction(self.path, FORMAT_VERSION, writes=True) as (database, version):
            if not version:
                database.execute(_TABLE)
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def latest(self) -> dict[tuple[str, str], Click]:
        """Return the latest click for each id and region."""
        with transaction(self.path, FORMAT_VERSION, writes=False) as (database, _):
            rows = database.execute("SELECT id, region, entry, x, y, rater FROM clicks ORDER BY entry")
            return {(row_id, region): Click(*click) for row_id, region, *click in rows}

    def add(self, row_id: str, region: str, point: tuple[float, float] | None, rater: str, seen: int | None) -> None:
        """Record a click that replaces the entry `seen`. Raise Outdated if there is a later one."""
        with transaction(self.path, FORMAT_VERSION, writes=True) as (database, _):
            query = "SELECT MAX(entry) FROM clicks WHERE id = ? AND region = ?"
            if database.execute(query, (row_id, region)).fetchone()[0] != seen:
                raise Outdated
            values = row_id, region, *(point or (None, None)), rater, now()
            database.execute("INSERT INTO clicks VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
