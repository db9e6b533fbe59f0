"""Array files: .npy, .npz, .pt, .safetensors, HDF5 and other tools' Zarr stores."""

import math
import os
import re
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
from scipy import sparse

from cbm_audit.core.errors import InputError, reading
from cbm_audit.inputs import formats, unwritten
from cbm_audit.inputs.pickles import MAX_BYTES, check_unpacked_size, from_bfloat16, load_objects, load_pickle

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".pkl", ".pickle", ".safetensors", *HDF5_SUFFIXES)
_SAFETENSORS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1"}
_SAFETENSORS |= {"U8": "u1", "BOOL": "?"}
_SPARSE_KEYS = {"format", "shape", "data"}  # of scipy.sparse.save_npz
_CONTENT = re.compile(r"[_.-](attr|label|concept|feat|embed|activ|score|logit)[a-z_.-]*$", re.IGNORECASE)


def is_array_file(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def read_arrays(path: Path) -> dict[str, Any]:
    """The file's arrays by name. A lone array has the name ""."""
    suffix = path.suffix.lower()
    with reading(path, "a Zarr store" if path.is_dir() else f"a {suffix} file"):
        if path.is_dir():
            import zarr

            node = zarr.open(path, mode="r")
            return {"": node} if isinstance(node, zarr.Array) else dict(node.arrays())
        if suffix == ".npy":
            with path.open("rb") as file:
                if _holds_objects(file, path.stat().st_size, path):
                    return _by_name(load_objects(file, path.stat().st_size, path))
            return {"": np.load(path, mmap_mode="r", allow_pickle=False)}
        if suffix in HDF5_SUFFIXES:
            return _read_hdf5(path)
        if suffix == ".npz":
            found = _read_npz(path)
            return {"": _read_sparse(path)} if found.keys() >= _SPARSE_KEYS else found
        if suffix == ".safetensors":
            return read_safetensors(path.read_bytes())
    return _by_name(load_pickle(path))


def _by_name(value: Any) -> dict[str, Any]:
    return {str(name): item for name, item in value.items()} if isinstance(value, dict) else {"": value}


def stacked_by_id(arrays: dict[str, Any]) -> dict[str, Any] | None:
    """A dict of id to vector, or to a single value, as one array and its ids. None if it is something else."""
    rows = list(arrays.values())
    if len(rows) < 2 or not all(isinstance(row, np.ndarray | np.generic | list | int | float | str) for row in rows):
        return None
    try:
        values = np.array(rows)
    except ValueError:
        return None
    values = values[:, 0] if values.ndim == 3 and values.shape[1] == 1 else values  # each saved as a batch of one
    return {"": values, "ids": list(arrays)} if values.ndim <= 2 else None


def stacked_files(folder: Path, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """A .npy file for each sample as one array, and ids: the names without an ending that all share, as '_labels'."""
    rows: list[np.ndarray] = []
    for name in names:
        found = read_arrays(folder / name).get("")
        if not isinstance(found, np.ndarray) or np.squeeze(found).ndim > 1:
            raise InputError(
                f"{folder / name}: holds no single vector, as each file in a folder of .npy files must. Stack the "
                "files into one .npz, with the samples' names as 'ids'."
            )
        rows.append(np.array(found).ravel())  # a copy, or each file would stay open
        if len(rows[-1]) != len(rows[0]):
            raise InputError(
                f"{folder}: {names[0]} has {len(rows[0])} values and {name} has {len(rows[-1])}. Give a folder with "
                "one kind of .npy file."
            )
    stems = [name[: -len(".npy")] for name in names]
    ending = _CONTENT.search(os.path.commonprefix([stem[::-1] for stem in stems])[::-1])  # noqa: RUF071
    return np.stack(rows), [stem.removesuffix(ending[0]) for stem in stems] if ending else stems


def _read_sparse(path: Path) -> Any:
    matrix = sparse.load_npz(path)
    if hasattr(matrix, "check_format"):  # compiled code would trust a damaged file's indices
        matrix.check_format(full_check=True)
    return matrix


def _read_hdf5(path: Path) -> dict[str, np.ndarray]:
    try:
        import h5py
    except ImportError as error:
        raise formats.missing_package(path, "h5py") from error
    with h5py.File(path, "r") as file:
        found: dict[str, Any] = {}
        file.visititems(lambda name, node: found.update({name: node}))
        if any("pandas_type" in node.attrs for node in found.values()):
            raise formats.not_read(path, "pandas' own kind of HDF5")
        sets = {name: node for name, node in found.items() if isinstance(node, h5py.Dataset)}
        if (size := sum(node.nbytes for node in sets.values())) > MAX_BYTES:
            raise InputError(f"{path}: unpacks to {size / 2**30:.0f} GiB; the limit is 32. Save it as .npy or Zarr.")
        for node in sets.values():
            unwritten.refuse_in_hdf5(node, path)
        return {
            name: (node.asstr("utf-8") if h5py.check_string_dtype(node.dtype) else node)[()]
            for name, node in sets.items()
        }


def _holds_objects(file: IO[bytes], size: int, origin: object) -> bool:
    """Reads and checks a .npy header."""
    version = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        return True
    if math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise InputError(f"{origin}: its header claims the shape {shape}, more than the file holds. Save it again.")
    return False


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(archive, path)
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                origin = f"{path}, array {name!r}"
                if _holds_objects(file, member.file_size, origin):
                    arrays[name] = load_objects(file, member.file_size, origin)
                else:
                    file.seek(0)
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays


def read_safetensors(content: bytes) -> dict[str, np.ndarray]:
    arrays = {}
    for name, tensor in safetensors.deserialize(content):
        data, dtype = tensor["data"], tensor["dtype"]
        flat = from_bfloat16(data) if dtype == "BF16" else np.frombuffer(data, _SAFETENSORS[dtype])
        arrays[name] = flat.reshape(tensor["shape"])
    return arrays
