"""A command's output folder. It may also hold the user's files, which are never deleted or replaced.

Each kind of result recognises its own earlier files by their content, so that works in a copied folder too.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from cbm_audit.core.digests import list_files
from cbm_audit.core.errors import InputError
from cbm_audit.storage.atomic import numbered_names

IsOurs = Callable[[Path], bool]
_START = 4096


def starts_with(*beginnings: str) -> IsOurs:
    return lambda file: first_bytes(file).startswith(tuple(text.encode() for text in beginnings))


def first_bytes(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(_START)


def _is_ours(path: Path, is_ours: IsOurs) -> bool:
    return path.is_file() and not path.is_symlink() and is_ours(path)


def _require_writable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Give a folder for the results.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"{folder}: can't be written to ({error.strerror}). Choose another folder.") from error


@dataclass(frozen=True)
class Outputs:
    """The files of one kind of result, by their paths within its folder, each with a test of whether we wrote it."""

    files: Mapping[str, IsOurs]  # if the user has a file of that name, the folder is refused
    extras: Mapping[str, IsOurs] = field(default_factory=dict)  # such as figures, which take a numbered name instead

    def check(self, folder: Path) -> None:
        """Call this before the work starts. It creates nothing."""
        for parent in sorted({folder, *((folder / name).parent for name in self.extras)}):
            _require_writable(parent)
        for name, is_ours in self.files.items():
            if os.path.lexists(folder / name) and not _is_ours(folder / name, is_ours):
                raise InputError(
                    f"{folder / name}: exists, and isn't an earlier result of this command, so it was left as it is. "
                    "Choose another folder, or move the file."
                )

    def _earlier(self, folder: Path) -> set[Path]:
        earlier = {folder / name for name in self.files if (folder / name).exists()}
        for name, is_ours in self.extras.items():
            existing = takewhile(os.path.lexists, numbered_names(folder / name))
            earlier.update(path for path in existing if _is_ours(path, is_ours))
        return earlier

    @contextmanager
    def saving(self, folder: Path) -> Iterator[Path]:
        """Yields a hidden folder to write into. Only once all its files are written do they replace the old result."""
        self.check(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as name:
            draft = Path(name)
            yield draft
            earlier, moves = self._earlier(folder), {}
            for file in list_files(draft):
                names = numbered_names(folder / file)
                moves[draft / file] = next(path for path in names if path in earlier or not os.path.lexists(path))
            try:
                _switch(moves, earlier)
            except KeyboardInterrupt:
                _switch(moves, earlier)  # stopping halfway would mix two results
                raise


def _switch(moves: dict[Path, Path], earlier: set[Path]) -> None:
    for source, target in moves.items():
        if source.exists():
            target.parent.mkdir(exist_ok=True)
            source.replace(target)
    for stale in earlier - set(moves.values()):
        stale.unlink(missing_ok=True)
