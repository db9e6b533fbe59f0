"""Opens models saved by this package and by other tools. Neither those tools nor torch are needed."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.digests import list_files
from cbm_audit.core.errors import InputError, reading
from cbm_audit.inputs.arrays import HDF5_SUFFIXES, read_arrays
from cbm_audit.inputs.formats import ZIP, magic_of, refuse_other_formats
from cbm_audit.inputs.pickles import load_pickle
from cbm_audit.inputs.readers import as_path
from cbm_audit.models.concept_model import ConceptModel, load_saved
from cbm_audit.models.importers import cavs, dncbm, folders, pcbm, plain
from cbm_audit.models.model_file import FILE_NAME, saved_metadata


def load_model(path: str | os.PathLike[str]) -> ConceptModel:
    """Open a PCBM, LF-CBM, VLG-CBM or DN-CBM model, TCAV's or Captum's vectors, plain weights, or one saved here."""
    location = as_path(path)
    if location is None:
        raise InputError(f"load_model needs a path, not a {type(path).__name__}.")
    with reading(location, "a concept model", "docs/files.md lists the formats."), np.errstate(all="ignore"):
        return replace(_from_folder(location) if location.is_dir() else _from_file(location), origin=str(location))


def _from_folder(folder: Path) -> ConceptModel:
    if (folder / FILE_NAME).is_file():
        return load_saved(folder / FILE_NAME)
    if (folder / "W_c.pt").is_file():
        return folders.lfcbm(folder)
    if (folder / "cbl.pt").is_file():
        return folders.vlgcbm(folder)
    if checkpoint := dncbm.checkpoint_in(folder):
        return _from_file(checkpoint)
    contents = [load_pickle(folder / name) for name in list_files(folder) if name.endswith(".pkl") and "/" not in name]
    if contents and all(map(cavs.holds_cavs, contents)):
        return cavs.model_of([cav for content in contents for cav in cavs.cavs_in(content)], str(folder))
    raise InputError(
        f"{folder}: holds no W_c.pt (LF-CBM), cbl.pt (VLG-CBM) or {FILE_NAME}, and is no folder of DN-CBM or of "
        "TCAV's or Captum's vectors. Give the model's own folder."
    )


def _from_file(file: Path) -> ConceptModel:
    if file.name in ("W_c.pt", "cbl.pt"):
        raise InputError(f"{file}: is one part of a model, without its names, scaling and head. Give its folder.")
    if file.name == dncbm.NAMES_FILE:
        raise InputError(f"{file}: holds only DN-CBM's names. Give the autoencoder's .pt file, with this beside it.")
    if file.name.startswith("W_g@NEC="):
        return replace(_from_folder(file.parent), head=folders.sparse_head(file))
    if saved_metadata(file):
        return load_saved(file)
    if file.suffix.lower() in (".npy", ".npz", ".safetensors", *HDF5_SUFFIXES):
        return plain.from_arrays(read_arrays(file), str(file))
    if not magic_of(file).startswith(ZIP):
        refuse_other_formats(file)
    content = load_pickle(file)
    if not isinstance(content, dict):
        return plain.from_arrays({"": content}, str(file))
    if dncbm.is_state(content):
        return dncbm.autoencoder(content, file)
    if cavs.holds_cavs(content):
        return cavs.model_of(cavs.cavs_in(content), str(file))
    if "cavs" in content or "bottleneck" in content:
        return pcbm.checkpoint(content, str(file))
    return pcbm.bank(content, str(file)) if pcbm.is_bank(content) else plain.from_arrays(content, str(file))


def as_model(source: Any) -> ConceptModel:
    """Return a model, given one, its path, or a (K, d) array of directions."""
    if isinstance(source, ConceptModel):
        return source
    return plain.from_arrays({"": source}, "model") if isinstance(source, np.ndarray) else load_model(source)
