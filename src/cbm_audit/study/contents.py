"""Digests of files, remembered so that planning doesn't read every image every time."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cbm_audit.core.digests import file_digest, path_digest
from cbm_audit.core.errors import reading
from cbm_audit.storage.atomic import write_text

_CACHE = Path(".snakemake/cbm-audit-digests.json")
_CLOCK_STEP_NS = 2 * 10**9


class Contents:
    def __init__(self) -> None:
        self.cache = _CACHE.absolute()
        self.known: dict[str, list[int | str]] = {}
        with suppress(OSError, ValueError, TypeError):
            self.known = dict(json.loads(self.cache.read_bytes()))
        self.changed = False

    def digest(self, path: Path, keep: Callable[[str], bool] = lambda name: True) -> str:
        with reading(path, "a file or folder", "Check its permissions."):
            return path_digest(path, keep, self.of_file)

    def of_file(self, path: Path) -> str:
        status = path.stat()
        # ctime moves with every write, even one that restores the size and mtime.
        stamp: list[int | str] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        entry = self.known.get(str(path), [])
        if entry[:3] == stamp:
            return str(entry[3])
        digest = file_digest(path)
        if time.time_ns() - status.st_ctime_ns > _CLOCK_STEP_NS:  # else a second write could get the same stamp
            self.known[str(path)], self.changed = [*stamp, digest], True
        return digest

    def save(self) -> None:
        if self.changed:
            with suppress(OSError):  # only a cache
                write_text(self.cache, json.dumps(self.known))
            self.changed = False
