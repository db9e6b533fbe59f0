"""Forward passes over many images, with a progress bar, and kept in a resumable store where that is safe."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import InputError
from cbm_audit.core.progress import progress
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.readers import Load, Reader
from cbm_audit.storage.store import Store, chunk_slices, is_store, open_store
from cbm_audit.storage.store_writer import Recheck, StoreWriter

CHUNK_ROWS = 128


@dataclass(frozen=True)
class Passes:
    """Images to send through a model."""

    purpose: str
    ids: list[str]
    load: Load
    digest: Callable[[], str]  # of all that decides their pixels
    largest: int = 0  # the position of the largest image, where that is known

    @classmethod
    def of(cls, images: ImageSet, purpose: str = "images") -> "Passes":
        return cls(purpose, images.ids, images.load, lambda: digest_of([images.ids, images.digests]), images.largest())


def _identity(reader: Reader, digest: str) -> str:
    return digest_of([reader.identity or os.urandom(8).hex(), digest])


def _in_cache(cache: Path, passes: Passes, identity: str) -> Path:
    return cache / f"{passes.purpose}-{identity}.zarr"


def is_cached(reader: Reader, passes: Passes, cache: Path) -> bool:
    return is_store(_in_cache(cache, passes, _identity(reader, passes.digest())))


def write_store(reader: Reader, passes: Passes, path_for: Callable[[str], Path]) -> Store:
    """Store the reader's outputs at the path for their identity, and reuse what is there if it still holds.

    A network's identity comes from small test images, so a few stored rows are also compared with fresh ones. Nothing
    says whether a function is still the same, so its store is never reused.
    """
    digest = passes.digest()
    identity = _identity(reader, digest)
    details = {"images": digest} | ({"space": reader.space} if reader.space else {})
    recheck = Recheck(reader.tolerance, (passes.largest,))
    is_quiet = passes.purpose != "images"
    writer = StoreWriter(
        path_for(identity), identity, passes.ids, CHUNK_ROWS, details=details, recheck=recheck, is_quiet=is_quiet
    )
    return writer.write(lambda todo: reader.read(passes.load, todo))


def is_stale(path: Path, images: ImageSet) -> bool:
    """Whether the path is a store that `write_store` made from other contents of these images."""
    recorded = open_store(path).details.get("images") if is_store(path) else None
    return recorded not in (None, Passes.of(images).digest())


def cached_store(reader: Reader, passes: Passes, cache: Path | None) -> Store | None:
    """Return the outputs as a store in the cache, or None without a cache or a reader's identity."""
    if cache is None or reader.identity is None:
        return None
    return write_store(reader, passes, partial(_in_cache, cache, passes))


def cache_folder(cache: str | os.PathLike[str] | None) -> Path | None:
    if cache is not None and Path(cache).is_file():
        raise InputError(f"{cache}: is a file. Give a folder for the cache.")
    return None if cache is None else Path(cache)


def run_passes(reader: Reader, passes: Passes, cache: Path | None = None) -> np.ndarray:
    """Return the reader's output for each pass."""
    if store := cached_store(reader, passes, cache):
        return store.read()
    blocks = []
    with progress(len(passes.ids), passes.purpose) as bar:
        for block in reader.read(passes.load, chunk_slices(len(passes.ids), CHUNK_ROWS)):
            blocks.append(block)
            bar.update(len(block))
    return np.concatenate(blocks)
