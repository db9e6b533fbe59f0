"""Array files: .npy, .npz, .pt, .safetensors and other tools' Zarr stores."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import zarr

from cbm_audit.core.errors import InputError, reading
from cbm_audit.io.pickles import check_unpacked_size, from_bfloat16, load_pickle

SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".pkl", ".safetensors")
_SAFETENSORS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1"}
_SAFETENSORS |= {"U8": "u1", "BOOL": "?"}


def is_array_file(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def read_arrays(path: Path) -> dict[str, Any]:
    """The file's arrays by name. A lone array has the name ""."""
    suffix = path.suffix.lower()
    with reading(path, "a Zarr store" if path.is_dir() else f"a {suffix} file"):
        if path.is_dir():
            node = zarr.open(path, mode="r")
            return {"": node} if isinstance(node, zarr.Array) else dict(node.arrays())
        if suffix == ".npy":
            with path.open("rb") as file:
                _check_header(file, path.stat().st_size, path)
            return {"": np.load(path, mmap_mode="r", allow_pickle=False)}
        if suffix == ".npz":
            return _read_npz(path)
        if suffix == ".safetensors":
            return read_safetensors(path.read_bytes())
    value = load_pickle(path)
    return {str(name): item for name, item in value.items()} if isinstance(value, dict) else {"": value}


def _check_header(file: IO[bytes], size: int, origin: object) -> None:
    version = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise InputError(
            f"{origin}: holds Python objects, which only a pickle could load. Save numbers, or text as dtype=str."
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise InputError(f"{origin}: its header claims the shape {shape}, more than the file holds. Save it again.")


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(archive, path)
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                _check_header(file, member.file_size, f"{path}, array {name!r}")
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


def refuse_missing_chunks(array: zarr.Array, origin: str) -> None:
    if array.nchunks_initialized < array.nchunks:
        raise InputError(
            f"{origin}: {array.nchunks - array.nchunks_initialized} of its {array.nchunks} Zarr chunks are missing, "
            "and would be read as fill values. Write it again, with write_empty_chunks=True if some are all zero."
        )
