"""Writing stores so that no fault loses a finished chunk, and no unfinished store appears.

Chunks go to a draft under `.work/`, named by the identity of what is being computed. The draft is renamed into place
once every chunk has been read back. The store that it displaces moves to `.work/`, so undoing a change costs nothing.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from filelock import FileLock
from zarr.codecs import BloscCodec, Crc32cCodec

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import StoreError
from cbm_audit.core.progress import progress
from cbm_audit.storage.atomic import remove, unused_name, write_text
from cbm_audit.storage.store import (
    FORMAT,
    FORMAT_VERSION,
    Store,
    StoredRows,
    chunk_file,
    chunk_slices,
    content_digest,
    metadata_checksum,
    open_store,
    read_attributes,
    refuse_later_format,
)

WORK = ".work"
_RECHECKED_PLACES = 4
# Gets the row ranges still to do, and yields the array of each. It isn't called if there are none.
Compute = Callable[[list[slice]], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Recheck:
    """A comparison of a few stored rows with fresh ones, for a computation that can change under one identity."""

    tolerance: float  # the relative difference in a row that another device or batch size can explain
    rows: tuple[int, ...] = ()  # to compare as well as some evenly spaced ones

    def finds_change(self, values: StoredRows, compute: Compute) -> bool:
        count = values.shape[0]
        spaced = np.linspace(0, count - 1, _RECHECKED_PLACES).astype(int).tolist()
        # In pairs, since a network that squeezes its output fails on a batch of one.
        starts = sorted({max(min(row, count - 2), 0) for row in (*spaced, *self.rows)})
        pairs = [slice(start, min(start + 2, count)) for start in starts]
        if not (pairs := [rows for rows in pairs if values.is_sound(rows)]):
            return False
        stored = np.concatenate([values[rows] for rows in pairs])
        fresh = np.concatenate(list(compute(pairs)))
        return fresh.shape != stored.shape or any(
            np.linalg.norm(new - old) > self.tolerance * np.linalg.norm(new)
            for new, old in zip(fresh, stored, strict=True)
        )


def _create(path: Path, shape: tuple[int, ...], chunk_rows: int, dtype: Any) -> zarr.Array:
    return zarr.create_array(
        path,
        shape=shape,
        chunks=(chunk_rows, *shape[1:]),
        dtype=dtype,
        compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=["sample", *(f"axis{axis}" for axis in range(1, len(shape)))],
        config={"write_empty_chunks": True},
        overwrite=True,
    )


def _layout(array: Path) -> str:
    described = json.loads((array / "zarr.json").read_bytes())
    return digest_of({key: described.get(key) for key in ("shape", "data_type", "chunk_grid", "codecs")})


def _existing(draft: Path) -> StoredRows | None:
    try:
        return StoredRows.open(draft / "values")
    except Exception:  # not made yet, or cut short: either way it is made anew
        return None


def _empty(store: Path) -> None:
    """Remove a store's own parts. Whatever else somebody put into its folder stays."""
    for part in ("zarr.json", "values", "ids"):
        remove(store / part)
    if store.is_dir() and not any(store.iterdir()):
        store.rmdir()


@dataclass(frozen=True)
class StoreWriter:
    path: Path
    identity: str  # digest of the settings and of the inputs' contents
    ids: list[str]
    chunk_rows: int
    settings: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    recheck: Recheck | None = None
    is_quiet: bool = False  # one of many small stores, each not worth a line

    @property
    def _draft(self) -> Path:
        return self._aside(self.identity)

    def _aside(self, identity: str) -> Path:
        return self.path.parent / WORK / f"{self.path.stem}.{identity}"

    def _lock(self, purpose: str) -> FileLock:
        return FileLock(self.path.parent / WORK / f"{self.path.stem}.{purpose}.lock")

    def _is_in_place(self) -> bool:
        return read_attributes(self.path).get("identity") == self.identity

    def write_shard(self, compute: Compute, shard: int, shards: int) -> None:
        """Compute every `shards`-th chunk. Shards can run at once; `write` then finishes the store."""
        with self._lock(f"shard{shard}"):
            if not self._is_in_place():
                self._fill(compute, shard, shards)

    def write(self, compute: Compute) -> Store:
        """Compute the chunks that are missing or damaged, and publish the store."""
        with self._lock("writer"):
            refuse_later_format(self.path)
            self._discard_if_changed(compute)
            if self._is_in_place():
                try:
                    store = open_store(self.path)
                    store.verify()
                    return store
                except StoreError:
                    self._set_aside()
            elif self.path.exists() and not read_attributes(self.path).get("identity"):
                self._set_aside()
            if not self._fill(compute, 0, 1) and self._differs_from_seal():
                _empty(self._draft)
                self._fill(compute, 0, 1)
            self._seal()
            if self.path.exists():
                self._set_aside()
            self._draft.rename(self.path)
            return open_store(self.path)

    def _discard_if_changed(self, compute: Compute) -> None:
        if self.recheck is None:
            return
        values = _existing(self.path if self._is_in_place() else self._draft)
        if values and self.recheck.finds_change(values, compute):
            print(f"{self.path.name}: the network or its preprocessing now gives other values", flush=True)
            self.discard()

    def _set_aside(self) -> None:
        # The identity is written twice, so that damage to one document doesn't orphan the chunks.
        identities = [read_attributes(group).get("identity") for group in (self.path / "values", self.path)]
        target = self._aside(next((name for name in identities if str(name).isalnum() and name), "unreadable"))
        self.path.rename(unused_name(target))

    def discard(self) -> None:
        """Forget every chunk of this identity, because they can't be trusted to match it."""
        _empty(self._draft)
        if self._is_in_place():
            _empty(self.path)

    def _fill(self, compute: Compute, shard: int, shards: int) -> int:
        """Compute the shard's missing or damaged chunks, and return how many there were."""
        with self._lock("layout"):
            values = _existing(self._draft)
            if values is not None and not self._layout_is_sound(values):
                _empty(self._draft)
                values = None
        mine = (values.chunks() if values else chunk_slices(len(self.ids), self.chunk_rows))[shard::shards]
        todo = [rows for rows in mine if values is None or not values.is_sound(rows)]
        if not self.is_quiet:
            print(f"{self.path.name}: {len(todo)} of {len(mine)} chunks to compute", flush=True)
        if not todo:
            return 0
        # Recomputed on another device, a chunk may differ in its last bits, so the old seal no longer applies.
        (self._draft / "zarr.json").unlink(missing_ok=True)
        array = None
        with progress(sum(rows.stop - rows.start for rows in todo), self.path.name) as bar:
            for rows, block in zip(todo, compute(todo), strict=True):
                if block.dtype.kind == "f" and np.isinf(block).any():
                    raise StoreError(f"{self.path}: infinite values near id {self.ids[rows.start]!r}. Check the input.")
                array = self._open_for(block) if array is None else array
                # A last, short chunk is merged with what is on disk, which may be the damage being mended.
                chunk_file(self._draft / "values", rows.start // array.chunks[0], array.ndim).unlink(missing_ok=True)
                array[rows] = block
                bar.update(len(block))
        return len(todo)

    def _layout_is_sound(self, values: StoredRows) -> bool:
        """Whether the layout is as written. An edited data type would decode sound chunks into wrong numbers."""
        return values.shape[0] == len(self.ids) and read_attributes(values.path).get("layout") == _layout(values.path)

    def _open_for(self, block: np.ndarray) -> zarr.Array:
        with self._lock("layout"):
            if _existing(self._draft) is None:
                shape = (len(self.ids), *block.shape[1:])
                chunk_rows = min(self.chunk_rows, len(self.ids))
                array = _create(self._draft / "values", shape, chunk_rows, block.dtype)
                array.update_attributes({"identity": self.identity, "layout": _layout(self._draft / "values")})
        with zarr.config.set({"array.write_empty_chunks": True}):
            return zarr.open_array(self._draft / "values", mode="r+")

    def _differs_from_seal(self) -> bool:
        """Whether the draft's digest has changed, which alone shows that sound chunks have changed places."""
        try:
            store = open_store(self._draft)
        except StoreError:
            return False
        return store.attributes["digest"] != content_digest(store.values, self.ids, self.details)

    def _seal(self) -> None:
        _create(self._draft / "ids", (len(self.ids),), 65536, str)[:] = np.array(self.ids, dtype=object)
        attributes = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "settings": self.settings,
            "details": self.details,
            "digest": content_digest(StoredRows.open(self._draft / "values"), self.ids, self.details),
        }
        attributes["checksum"] = metadata_checksum(self._draft, attributes)
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        write_text(self._draft / "zarr.json", json.dumps(group, indent=1))

    def write_array(self, array: np.ndarray) -> Store:
        return self.write(lambda todo: (array[rows] for rows in todo))
