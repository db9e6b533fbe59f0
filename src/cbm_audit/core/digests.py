"""Digests of settings and of files' contents."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__"}


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def list_files(folder: Path) -> list[str]:
    """Sorted relative paths of the files below `folder`, without those that operating systems leave there."""
    found: list[str] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        # A link back up the tree would be followed for ever.
        folders[:] = [
            n for n in folders if not is_clutter(n) and not here.resolve().is_relative_to((here / n).resolve())
        ]
        found += [(here / name).relative_to(folder).as_posix() for name in files if not is_clutter(name)]
    return sorted(found)


def path_digest(
    path: Path, keep: Callable[[str], bool] = lambda name: True, of_file: Callable[[Path], str] = file_digest
) -> str:
    """Digest of a file, or of the names and contents of a folder's files. Location and times don't enter."""
    if not path.is_dir():
        return of_file(path)
    return digest_of([[name, of_file(path / name)] for name in list_files(path) if keep(name)])
