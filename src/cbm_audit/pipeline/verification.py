"""Reads everything that a study stored, and withdraws the manifests of what is damaged."""

import os
from collections.abc import Iterator
from pathlib import Path

from cbm_audit.core.errors import InputError, StoreError
from cbm_audit.io.store import FIX, open_store
from cbm_audit.pipeline.job import Manifest, is_manifest


def _stored(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in sorted(folders) if name.endswith(".zarr"))
        yield from (Path(parent, name) for name in sorted(files) if is_manifest(name))
        folders[:] = sorted(name for name in folders if not name.endswith(".zarr") and not name.startswith("."))


def _store_fault(path: Path) -> str | None:
    try:
        open_store(path).verify()
    except StoreError as error:
        return str(error).removesuffix(FIX).strip()
    return None


def verify(target: Path) -> tuple[int, list[str]]:
    """The number of outputs checked, and a line for each that is damaged."""
    if not target.is_dir():
        raise InputError(f"{target}: no such folder. Give a results folder, a study's folder or a store.")
    found = list(_stored(target))
    if target.suffix == ".zarr":
        found = [target, *(path for path in target.parent.glob(f"{target.stem}.*.json") if is_manifest(path.name))]
    faults = {path: _store_fault(path) for path in found if path.is_dir()}
    for path in (path for path in found if path.is_file()):
        manifest = Manifest.read(path)
        output = path.parent / manifest.output if manifest else path
        cause = manifest.fault(path.parent, contents=True) if manifest else "this manifest is damaged"
        faults[output] = faults.get(output) or (cause and f"{output}: {cause}.")
        if faults[output]:
            path.unlink()
    if not faults:
        raise InputError(f"{target}: holds no results. Give a results folder, a study's folder or a store.")
    return len(faults), [fault for fault in faults.values() if fault]
