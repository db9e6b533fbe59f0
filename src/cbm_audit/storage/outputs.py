"""A command's output folder. It may also hold the user's files, which are never deleted or replaced.

Each kind of result recognises its own earlier files by their content, so that works in a copied folder too.

A result has several files, and a rename moves one. So during a save each file is a link through the draft's own link
`shown`, and one rename turns that from the old files to the new. A kill at any step leaves one whole result.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from filelock import FileLock

from cbm_audit.core.digests import list_files
from cbm_audit.core.errors import InputError
from cbm_audit.storage.atomic import numbered_names, remove

IsOurs = Callable[[Path], bool]
_START = 4096
_DRAFT = ".cbm-audit-draft"  # holds the folders `old` and `new`, and the link `shown` to one of them


def starts_with(*beginnings: str) -> IsOurs:
    return lambda file: first_bytes(file).startswith(tuple(text.encode() for text in beginnings))


def first_bytes(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(_START)


def _is_ours(path: Path, is_ours: IsOurs) -> bool:
    return path.is_file() and not path.is_symlink() and is_ours(path)


def _paths(inputs: Iterable[object]) -> Iterator[Path]:
    for given in inputs:
        if isinstance(given, Mapping):
            yield from _paths(given.values())
        elif isinstance(given, str | Path):
            yield Path(given)


def require_writable(folder: Path) -> None:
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

    def check(self, folder: Path, *inputs: object) -> None:
        """Refuse a folder that can't take this result, before the work starts, and tidy up after a killed save.

        `inputs` are paths, or mappings to them, which the result must not overwrite.
        """
        results = {(folder / name).resolve() for name in self.files}
        for path in _paths(inputs):
            if path.resolve() in results:
                raise InputError(f"{path}: is an input, and the results would overwrite it. Give --out another folder.")
        for parent in sorted({folder, *((folder / name).parent for name in self.extras)}):
            require_writable(parent)
        if (folder / _DRAFT).exists():
            with _locked(folder):
                _settle(folder)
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
        """Yield a hidden folder to write into. Its files replace the old result together, if no error is raised."""
        self.check(folder)
        folder.mkdir(parents=True, exist_ok=True)
        new = folder / _DRAFT / "new"
        with _locked(folder):
            try:
                _settle(folder)  # the save that this one waited for may have been killed
                new.mkdir(parents=True)
                yield new
                earlier = self._earlier(folder)
                for name in list_files(new):
                    names = numbered_names(folder / name)
                    target = next(path for path in names if path in earlier or not os.path.lexists(path))
                    target.parent.mkdir(exist_ok=True)
                    (new / name).replace(new / target.relative_to(folder))
                _switch(folder, earlier)
            finally:
                _settle(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Wait until no other process or thread is saving in the folder."""
    lock = folder / f"{_DRAFT}.lock"
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes it on release
                lock.unlink()


def _switch(folder: Path, earlier: set[Path]) -> None:
    """Make the folder show the draft's new files in the place of the `earlier` ones."""
    draft = folder.resolve() / _DRAFT
    try:
        (draft / "shown").symlink_to("old", target_is_directory=True)
    except OSError:
        _switch_without_links(folder, earlier)
        return
    for file in sorted(earlier):
        copy = draft / "old" / file.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
    for name in _drafted_names(draft):
        (draft / "link").symlink_to(os.path.relpath(draft / "shown" / name, (folder / name).parent.resolve()))
        (draft / "link").replace(folder / name)
    (draft / "link").symlink_to("new", target_is_directory=True)
    (draft / "link").replace(draft / "shown")


def _switch_without_links(folder: Path, earlier: set[Path]) -> None:
    """Remove the old files and then move the new ones in, so that a kill may leave part of a result, but no mix."""
    for file in sorted(earlier):
        file.unlink()
    for name in list_files(folder / _DRAFT / "new"):
        (folder / _DRAFT / "new" / name).replace(folder / name)


def _drafted_names(draft: Path) -> list[str]:
    return sorted({*list_files(draft / "old"), *list_files(draft / "new")})


def _settle(folder: Path) -> None:
    """Replace each link into the draft by the file that it shows, if any, and remove the draft."""
    draft = folder / _DRAFT
    for name in _drafted_names(draft):
        link = folder / name
        if not (link.is_symlink() and _DRAFT in link.readlink().parts):
            continue
        if link.exists():
            (draft / "shown" / name).replace(link)
        else:
            link.unlink()
    remove(draft)
