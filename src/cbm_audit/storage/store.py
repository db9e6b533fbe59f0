"""Reading stores: Zarr groups of `values` (chunked by rows, checksummed) and `ids`. docs/stores.md has the format."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import InputError, StoreError, first_line

FORMAT = "cbm-audit store"
FORMAT_VERSION = 1
FIX = "Run `cbm-audit verify`, then run the workflow again: it redoes only the damaged part."


def _open_array(path: Path) -> Any:
    import zarr

    return zarr.open_array(path, mode="r")


@dataclass(frozen=True)
class StoredRows:
    """Row slices of a store's array. Zarr reads a missing chunk as zeros; this refuses it."""

    path: Path  # absolute, so that workers in other folders find it
    shape: tuple[int, ...]
    chunk_rows: int

    @classmethod
    def open(cls, path: Path) -> "StoredRows":
        array = _open_array(path)
        return cls(path.absolute(), array.shape, array.chunks[0])

    @cached_property
    def _array(self) -> Any:
        return _open_array(self.path)

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "shape": self.shape, "chunk_rows": self.chunk_rows}

    def chunks(self) -> list[slice]:
        return chunk_slices(self.shape[0], self.chunk_rows)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        step = self.chunk_rows
        values = np.empty((max(stop - start, 0), *self.shape[1:]), self._array.dtype)
        # One chunk at a time: when one of several fails, zarr abandons the others and complains of them at exit.
        for chunk in range(start // step, -(-stop // step)):
            first, last = max(start, chunk * step), min(stop, (chunk + 1) * step)
            values[first - start : last - start] = self._from_chunk(chunk, slice(first, last))
        return values

    def _from_chunk(self, chunk: int, rows: slice) -> np.ndarray:
        file = chunk_file(self.path, chunk, len(self.shape))
        name = f"{self.path.parent}: chunk {self.path.name}/{file.name}"
        if not file.is_file():
            raise StoreError(f"{name} is missing. {FIX}")
        try:
            return np.asarray(self._array[rows])
        except Exception as error:  # each codec fails in its own way
            raise StoreError(f"{name} is damaged ({first_line(error)}). {FIX}") from error

    def row_reader(self) -> Callable[[int], np.ndarray]:
        """Return a function that reads single rows, and decodes each chunk once if they come in order."""
        step = self.chunk_rows
        chunk = lru_cache(maxsize=4)(lambda number: self[number * step : (number + 1) * step])
        return lambda row: chunk(row // step)[row % step]

    def is_sound(self, rows: slice) -> bool:
        try:
            self[rows]
        except StoreError:
            return False
        return True


def chunk_file(array: Path, chunk: int, dimensions: int) -> Path:
    return array / ".".join(["c", str(chunk), *["0"] * (dimensions - 1)])


def chunk_slices(rows: int, chunk_rows: int) -> list[slice]:
    return [slice(start, min(start + chunk_rows, rows)) for start in range(0, rows, chunk_rows)]


def content_digest(values: StoredRows, ids: list[str], details: dict[str, Any]) -> str:
    """Return a digest of a store's contents, which reads every chunk and doesn't depend on the chunking."""
    content = hashlib.sha256()
    for rows in values.chunks():
        content.update(np.ascontiguousarray(values[rows]).data)
    return digest_of([content.hexdigest(), ids, details])


def metadata_checksum(path: Path, attributes: dict[str, Any]) -> str:
    """Return a checksum of a store's JSON documents, which no codec protects."""
    layout = json.loads((path / "values" / "zarr.json").read_bytes())
    return digest_of([{key: value for key, value in attributes.items() if key != "checksum"}, layout])


@dataclass(frozen=True)
class Store:
    path: Path
    values: StoredRows
    ids: list[str]
    attributes: dict[str, Any]

    @property
    def details(self) -> dict[str, Any]:
        """What the values mean: the feature space, or the concept names."""
        return self.attributes["details"]

    def read(self) -> np.ndarray:
        return self.values[:]

    def verify(self) -> None:
        if content_digest(self.values, self.ids, self.details) != self.attributes["digest"]:
            raise StoreError(f"{self.path}: its chunks aren't the ones that were written. {FIX}")


def read_attributes(path: Path) -> dict[str, Any]:
    """A group's attributes; empty if they can't be read."""
    try:
        return dict(json.loads((path / "zarr.json").read_bytes())["attributes"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def is_store(path: Path) -> bool:
    """Whether this folder is one of ours, even if damaged or unfinished."""
    return read_attributes(path).get("format") == FORMAT or any((path / "values").glob("c.*"))


def refuse_later_format(path: Path) -> None:
    version = read_attributes(path).get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path}: its format version is {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade cbm-audit."
        )


def open_store(path: Path) -> Store:
    if not path.is_dir():
        raise StoreError(f"{path}: no such store. Run the workflow to make it.")
    refuse_later_format(path)
    attributes = read_attributes(path)
    if attributes.get("format") != FORMAT or "digest" not in attributes:
        raise StoreError(f"{path}: the store is unfinished, or its zarr.json is damaged. {FIX}")
    try:
        if metadata_checksum(path, attributes) != attributes["checksum"]:
            raise ValueError("checksum mismatch")
        values, ids = StoredRows.open(path / "values"), StoredRows.open(path / "ids")
        if ids.shape != values.shape[:1]:
            raise ValueError("ids and values differ in length")
    except Exception as error:
        raise StoreError(f"{path}: its metadata is damaged ({first_line(error)}). {FIX}") from error
    return Store(path, values, ids[:].tolist(), attributes)
