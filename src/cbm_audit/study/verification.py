"""Reads everything that a study stored, and withdraws the manifests of damaged stores."""

import os
from collections.abc import Iterator
from pathlib import Path

from cbm_audit.core.digests import file_digest
from cbm_audit.core.errors import InputError, StoreError
from cbm_audit.storage.store import FIX, open_store
from cbm_audit.study.placing import KEPT
from cbm_audit.study.records import Manifest, is_sheet, written_files


def _folders(target: Path) -> Iterator[Path]:
    for parent, folders, _ in os.walk(target):
        yield Path(parent)
        is_store = parent.endswith(".zarr")
        folders[:] = [] if is_store else sorted(name for name in folders if name != KEPT and name[0] != ".")


def _store_fault(path: Path) -> str | None:
    """Only reading a store shows damage to its chunks, so its manifest has to go for the next run to know."""
    manifests = Manifest.all_of(path)
    try:
        store = open_store(path)
        store.verify()
        if any(manifest.digest != store.attributes["digest"] for manifest in manifests.values()):
            raise StoreError(f"{path}: it is not the store that its manifest describes.")
    except StoreError as error:
        for manifest in manifests:
            manifest.unlink()
        return str(error).removesuffix(FIX).strip()
    return None


def verify(target: Path) -> tuple[int, list[str]]:
    """The number of stores and files checked, and a line for each that is damaged."""
    if not target.is_dir():
        raise InputError(f"{target}: no such folder. Give a results folder, a study's folder or a store.")
    faults: dict[Path, str | None] = {}
    written: dict[Path, set[str]] = {}
    for folder in _folders(target):
        if folder.suffix == ".zarr":
            faults[folder] = _store_fault(folder)
        else:
            written = written_files(folder) | written  # a study's own folder comes first, and knows all its files
    for file, digests in written.items():
        if file.is_file() and not is_sheet(file):
            faults[file] = None if file_digest(file) in digests else f"{file}: has changed since it was written."
    if not faults:
        raise InputError(f"{target}: holds no results. Give a results folder, a study's folder or a store.")
    return len(faults), [fault for fault in faults.values() if fault]
