"""Activations from a folder of images, in one call."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.data.given import Activations
from cbm_audit.locality.folder import ImageSet, open_folder
from cbm_audit.locality.passes import Passes, cached_store, run_passes, write_store
from cbm_audit.locality.readers import Reader, as_read_by, as_reader, backbone_of
from cbm_audit.models.importers import as_model
from cbm_audit.storage.store import Store, is_store

STORE_NAME = "activations.zarr"
_MAX_VALUES_READ = 2**28


def extract(
    images: str | os.PathLike[str],
    backbone: Any = None,
    *,
    layer: str = "output",
    out: str | os.PathLike[str] | None = None,
    pooling: str | None = None,
    preprocess: Any = None,
    model: Any = None,
    device: str = "auto",
    batch_size: int = 16,
) -> Activations:
    """Return the activations of every image below a folder, for `audit`: `.values` is (N, d), and `.ids` are paths.

    Args:
        images: the folder.
        backbone: a name, such as "resnet18.a1_in1k" or "google/siglip-base-patch16-224"; a torch module; or a
            function from a list of PIL images to an (n, d) array.
        layer: the name of the module to read, or several joined by "+", which come from one pass.
        out: a store to write, ending in .zarr, or a folder to put activations.zarr in. An interrupted run goes on
            where it stopped, and a finished one is reused until an image, the network or its preprocessing changes.
        pooling: of a feature map or tokens: "mean" (the default), "max", "cls" or "flatten".
        preprocess: for a torch module, from a PIL image to a tensor.
        model: from `repair_parts`, which also reads features that are pooled at its parts; or from `build`, which
            needs no `backbone`.
        device: "auto", "cpu", "cuda" or "mps".
        batch_size: images in one forward pass. It is halved if memory runs out.
    """
    store = None if out is None else store_path(Path(out))
    saved = None if model is None else as_model(model)
    backbone = backbone_of(saved) if backbone is None else backbone
    folder = open_folder(images)
    reader = as_reader(
        backbone, "backbone", preprocess=preprocess, layer=layer, pooling=pooling, device=device, batch_size=batch_size
    )
    if saved:
        reader = as_read_by(saved, reader)
    if store is None:
        return activations_of(folder, reader)
    return _stored(write_store(reader, Passes.of(folder), lambda identity: store))


def _stored(store: Store) -> Activations:
    values = store.read() if np.prod(store.values.shape) <= _MAX_VALUES_READ else store.values
    return Activations(values, store.ids, store.details.get("space"), str(store.path))


def store_path(out: Path) -> Path:
    if out.suffix.lower() in (".npy", ".npz", ".pt", ".csv", ".safetensors", ".h5", ".parquet"):
        raise InputError(
            f"{out}: activations are written as a store, which keeps their ids and backbone. Give "
            f"{out.with_suffix('.zarr')}; every command reads it."
        )
    store = out if out.suffix == ".zarr" or is_store(out) else out / STORE_NAME
    if out.is_file() or (store.exists() and not is_store(store)):
        raise InputError(f"{out if out.is_file() else store}: exists, and is no store of cbm-audit. Give another path.")
    store.parent.mkdir(parents=True, exist_ok=True)
    return store


def activations_of(images: ImageSet, reader: Reader, cache: Path | None = None) -> Activations:
    if store := cached_store(reader, Passes.of(images), cache):
        return _stored(store)
    values = run_passes(reader, Passes.of(images))
    return Activations(values, images.ids, reader.space, f"{reader.name} on {images.origin}")
