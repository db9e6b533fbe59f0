"""Parts of HDF5 and Zarr arrays that were never written. Both formats would read them as zeros."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError


def refuse_in_hdf5(dataset: Any, path: Path) -> None:
    if dataset.is_virtual:
        _refuse_missing_sources(dataset, path)
    elif dataset.size and dataset.external is None and not _is_allocated(dataset):
        raise InputError(
            f"{path}: all or part of {dataset.name!r} was never written, and would be read as fill values. Write the "
            "rest, or cut the dataset down to the rows that were written."
        )


def _is_allocated(dataset: Any) -> bool:
    if dataset.chunks is None:
        return dataset.id.get_storage_size() > 0
    return dataset.id.get_num_chunks() >= math.prod(
        -(-n // c) for n, c in zip(dataset.shape, dataset.chunks, strict=True)
    )


def _refuse_missing_sources(dataset: Any, path: Path) -> None:
    import h5py

    covered = 0
    for source in dataset.virtual_sources():
        # HDF5 looks in these places, in this order. "." is the file itself.
        places = [path] if source.file_name == "." else [path.parent / source.file_name, Path(source.file_name)]
        file = next((place for place in [*places, path.parent / Path(source.file_name).name] if place.is_file()), None)
        if file is None:
            raise InputError(
                f"{path}: {dataset.name!r} takes rows from {source.file_name}, which is missing. Restore it."
            )
        with h5py.File(file, "r") as opened:
            if source.dset_name not in opened:
                raise InputError(f"{path}: {dataset.name!r} takes rows from {source.dset_name!r}, which {file} lacks.")
            refuse_in_hdf5(opened[source.dset_name], file)
        covered += source.vspace.get_select_npoints()
    if covered < dataset.size:
        raise InputError(f"{path}: part of {dataset.name!r} has no source, and would be read as fill values. Add it.")


def refuse_in_zarr(array: Any, origin: str) -> None:
    missing = _missing_in_shards(array) if array.shards else array.nchunks - array.nchunks_initialized
    if missing > 0:
        raise InputError(
            f"{origin}: {missing} of its {array.nchunks} Zarr chunks are missing, and would be read as fill values. "
            "Write it again, with write_empty_chunks=True if some are all zero."
        )


def _missing_in_shards(array: Any) -> int:
    """Count the chunks whose first value changes with the fill value, since Zarr itself counts only whole shards."""

    def is_filled_with(number: int) -> Any:
        fill = np.array(number).astype(array.dtype).item()
        twin = type(array).from_dict(array.store_path, array.metadata.to_dict() | {"fill_value": fill})
        return twin[tuple(slice(None, None, step) for step in array.chunks)] == fill

    ones = is_filled_with(1)
    return int((ones & is_filled_with(0)).sum()) if ones.any() else 0
