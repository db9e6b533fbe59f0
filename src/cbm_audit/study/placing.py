"""Moving a job's finished files into place, without deleting or overwriting anything that a person wrote."""

import os
from collections.abc import Iterable
from pathlib import Path

from cbm_audit.core.digests import file_digest, list_files
from cbm_audit.storage.atomic import numbered_names, unused_name, write_bytes
from cbm_audit.study.records import is_sheet, written_files

KEPT = "kept"
NOTE = "Note: "  # `cbm-audit run` shows the lines of a log that begin so
SAMPLED = f"{NOTE}Large dataset "  # the report repeats these


def place_files(draft: Path, root: Path, earlier: Iterable[Path]) -> dict[Path, str]:
    """Move each file of `draft` to the same place under `root`, and return their digests.

    `earlier` are the files that the job wrote last time. Those that it no longer writes are removed, unless edited.
    """
    written = written_files(root)

    def is_users(file: Path) -> bool:
        return os.path.lexists(file) and not (file.is_file() and file_digest(file) in written.get(file, ()))

    # An archive may hold links, which would dangle once their targets had moved. So they go first, as copies.
    is_link = {name: (draft / name).resolve() != draft.resolve() / name for name in list_files(draft)}
    placed = {}
    for name in sorted(is_link, key=is_link.__getitem__, reverse=True):
        target, digest = root / name, file_digest(draft / name)
        if is_users(target) and not (target.is_file() and file_digest(target) == digest):
            if is_sheet(target):  # a config may read its labels from there, so it doesn't even move
                target = next(file for file in numbered_names(target) if not is_users(file))
                print(f"{NOTE}{root / name} holds your labels, and stays. The new sheet is {target.name}.")
            else:
                kept = unused_name(root / KEPT / name)
                kept.parent.mkdir(parents=True, exist_ok=True)
                target.rename(kept)
                print(f"{NOTE}{target} had been edited or damaged. It was written anew; the old one is {kept}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        if is_link[name]:
            write_bytes(target, (draft / name).read_bytes())
        else:
            (draft / name).replace(target)
        placed[target] = digest
    for file in set(earlier) - set(placed):
        if not is_users(file):
            file.unlink(missing_ok=True)
    return placed
