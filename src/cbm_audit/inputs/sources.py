"""Whatever a user gives, a path or an object in memory, opened as a table or as an array."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cbm_audit.core.arrays import Rows
from cbm_audit.core.digests import list_files
from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.data.given import Layout
from cbm_audit.inputs import arrays, unwritten
from cbm_audit.inputs.tables import parquet, records
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.ids import checked_ids
from cbm_audit.inputs.tables.layout import arranged
from cbm_audit.inputs.tables.opening import parse_file, parse_pandas, tidied
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.storage.store import is_store, open_store

_NAME_KEYS = ("names", "concepts", "concept_names")
_ID_KEYS = ("ids", "id", "image_ids", "paths", "filenames")
_ZARR_FILES = ("zarr.json", ".zarray", ".zgroup")


@dataclass(frozen=True)
class Array:
    values: Rows  # or a SciPy CSR array
    origin: str
    ids: list[str] | None = None
    names: list[str] | None = None
    layout: Layout = field(default_factory=Layout)
    space: str | None = None  # of a study's activations


def as_path(source: object) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return path


def opened(source: Any, role: str, keys: tuple[str, ...], settings: TableSettings | None = None) -> Frame | Array:
    """Open a source as an array, or as a table with its layout applied. The wanted array has one of the `keys`."""
    settings = settings or TableSettings()
    given = parsed(source, role, keys, settings)
    return arranged(given, settings) if isinstance(given, Frame) else given


def parsed(source: Any, role: str, keys: tuple[str, ...], settings: TableSettings) -> Frame | Array:
    """Open a source as an array, or as a table whose layout is yet to be decided. Only scores may repeat a name."""
    if isinstance(source, Frame | Array):
        return source
    given = _parse(source, role, keys, settings)
    if isinstance(given, Array):
        return given
    if role != "scores":
        given.refuse_repeats()
    return tidied(given)


def _parse(source: Any, role: str, keys: tuple[str, ...], settings: TableSettings) -> Frame | Array:
    path = as_path(source)
    origin = str(path or role)
    if path is None:
        if (table := _as_pandas(source, origin)) is not None:
            return parse_pandas(table, origin, settings)
        found = _arrays_in(source)
    elif is_store(path):
        store = open_store(path)
        concepts, space = store.details.get("concepts"), store.details.get("space")
        return Array(store.values, origin, checked_ids(store.ids, origin), concepts, Layout("store", "ids"), space)
    elif path.is_dir() and not any((path / name).exists() for name in _ZARR_FILES):
        names = sorted(list_files(path), key=_in_counting_order)
        if not (files := [path / name for name in names if name.lower().endswith(parquet.SUFFIXES)]):
            return _from_npy_files(path, names)
        with reading(path, "a folder of Parquet files"):
            table = parquet.read_parquet(path, files, settings)
        frame = parse_pandas(table, origin, settings, "folder of Parquet files")
        if not parquet.have_one_order(files) and arranged(tidied(frame), settings).ids is None:
            raise InputError(
                f"{path}: its files have no ids and no one order. Give one of them, or add an 'id' column."
            )
        return frame
    elif arrays.is_array_file(path):
        found = arrays.read_arrays(path)
    else:
        return parse_file(path, settings)
    if records.are_records(found.get("")):
        return parse_pandas(records.table_of(found[""], origin), origin, settings, records.FORM)
    return _chosen(found, origin, keys)


def _arrays_in(source: Any) -> dict[str, Any]:
    if isinstance(source, dict):
        return {str(name): item for name, item in source.items()}
    if names := getattr(getattr(source, "annotations", None), "labels", None):  # a tensor of PyTorch Concepts
        return {"": source, "names": names}
    if isinstance(source, list | tuple) and source and all(_is_column(each) for each in source):
        return {"": np.hstack([_as_rows(each, "a column") for each in source])}  # as Koh et al.'s networks return them
    return {"": source}


def _is_column(values: Any) -> bool:
    shape = tuple(getattr(values, "shape", ()))
    return len(shape) == 2 and shape[0] > 1 and shape[1] == 1


def _as_pandas(source: Any, origin: str) -> pd.DataFrame | None:
    """Convert a table of pandas, polars, Arrow or Hugging Face, or NumPy's named columns. Anything else gives None."""
    with reading(origin, "a table"):
        if isinstance(source, pd.Series | pd.DataFrame) or (isinstance(source, np.ndarray) and source.dtype.names):
            return pd.DataFrame(source)
        if hasattr(source, "column_names") and hasattr(source, "to_pandas"):
            return source.to_pandas()
        if hasattr(source, "collect_schema"):  # polars, whose own `to_pandas` needs pyarrow
            columns = source.lazy().collect().get_columns()
            return pd.DataFrame({c.name: c.to_numpy() if c.dtype.is_numeric() else c.to_list() for c in columns})
    return None


def _in_counting_order(name: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _from_npy_files(folder: Path, names: list[str]) -> Array:
    files = [name for name in names if name.lower().endswith(".npy")]
    if not files:
        raise InputError(
            f"{folder}: is a folder, but no Zarr store or annotation folder, and holds no Parquet or .npy files. Give "
            "the file that holds the data."
        )
    values, ids = arrays.stacked_files(folder, files)
    return Array(
        values, str(folder), checked_ids(ids, str(folder)), None, Layout("folder of .npy files", "(file names)")
    )


def _chosen(found: dict[str, Any], origin: str, keys: tuple[str, ...]) -> Array:
    id_key = next((key for key in _ID_KEYS if key in found), None)
    if not found.keys() & {*keys, *_ID_KEYS, *_NAME_KEYS} and (stacked := arrays.stacked_by_id(found)):
        found, id_key = stacked, "(keys)"
    ids = next((found.pop(key) for key in _ID_KEYS if key in found), None)
    names = next((found.pop(key) for key in _NAME_KEYS if key in found), None)
    key = next((key for key in keys if key in found), next(iter(found)) if len(found) == 1 else None)
    if key is None:
        raise InputError(f"{origin}: holds the arrays {some(found) or '(none)'}. Name the one to use {keys[0]!r}.")
    with reading(origin, "an array", "Give a rectangular array, one row a sample."):
        values = _as_rows(found[key], origin)
        if ids is not None:
            ids = checked_ids(ids.tolist() if hasattr(ids, "detach") else ids[:], origin)
            if (len(ids),) != tuple(values.shape[:1]):
                raise InputError(f"{origin}: has {len(ids)} ids for the shape {values.shape}. Give one id a row.")
        names = None if names is None else [_text(name) for name in names[:]]
    return Array(values, origin, ids, names, Layout("sparse matrix" if sparse.issparse(values) else "array", id_key))


def _as_rows(values: Any, origin: str) -> Rows:
    if type(values).__module__.startswith("zarr."):
        unwritten.refuse_in_zarr(values, origin)
        return values
    if hasattr(values, "dask"):
        return values.compute_chunk_sizes() if np.isnan(values.shape).any() else values
    if hasattr(values, "detach"):
        return _from_torch(values.detach().cpu())
    if sparse.issparse(values):
        return sparse.csr_array(values) if values.ndim == 2 else values.toarray()
    if hasattr(values, "toarray"):
        return values.toarray()
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    return values if isinstance(values, np.ndarray) else np.asarray(values)


def _from_torch(tensor: Any) -> Rows:
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16
        tensor = tensor.float()
    if "sparse" not in str(tensor.layout):
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return sparse.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), shape=tuple(tensor.shape))


def _text(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)
