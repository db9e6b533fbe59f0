"""Writes that leave either the old file or the new one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def numbered_names(path: Path) -> Iterator[Path]:
    """Yield the path and then its numbered forms: labels.csv, labels.2.csv, labels.3.csv and so on."""
    yield path
    yield from (path.with_suffix(f".{number}{path.suffix}") for number in count(2))


def unused_name(path: Path) -> Path:
    return next(name for name in numbered_names(path) if not os.path.lexists(name))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling to write a file or folder at; it takes the place of `path` if no error is raised."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        if draft.is_dir():
            remove(path)
        draft.replace(path)
    finally:
        remove(draft)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # network file systems report a full disk only here


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())
