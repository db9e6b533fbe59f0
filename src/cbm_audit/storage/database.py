"""SQLite files in which every change is one transaction, so that a kill or a second writer loses nothing."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from cbm_audit.core.errors import InputError

UNNAMED = "unnamed"  # the rater, if none is given


class Outdated(Exception):
    """A change was refused, because what it would replace isn't what its sender had seen."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@contextmanager
def transaction(path: Path, newest_version: int, *, writes: bool) -> Iterator[tuple[sqlite3.Connection, int]]:
    """Open a transaction, and yield the database and its format version, which is 0 if it is empty."""
    try:
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database, database:
            database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > newest_version:
                raise InputError(f"{path}: was saved by a later release (format {version}). Upgrade cbm-audit.")
            yield database, version
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: can't be used as a review ({error}). Check the folder's permissions and free space; "
            "if the file is damaged, restore a copy."
        ) from error
