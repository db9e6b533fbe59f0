"""Model folders of LF-CBM and VLG-CBM (github.com/Trustworthy-ML-Lab)."""

import json
from pathlib import Path

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.inputs.pickles import load_pickle
from cbm_audit.inputs.tables.text import read_text
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.models.importers.plain import linear
from cbm_audit.models.record import PENULTIMATE
from cbm_audit.solvers.linear import Linear


def _names(folder: Path) -> list[str]:
    return [line.strip() for line in read_text(folder / "concepts.txt").rstrip().split("\n")]


def _vector(path: Path) -> np.ndarray:
    return np.asarray(load_pickle(path), dtype=np.float64).ravel()


def _backbone(folder: Path) -> str | None:
    """Return the backbone that args.txt names. A missing or broken file is no error."""
    try:
        arguments = json.loads((folder / "args.txt").read_bytes())
        name, layer = str(arguments["backbone"]), arguments.get("feature_layer")
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if name.startswith("clip_") and arguments.get("use_clip_penultimate"):
        return f"{name} at {PENULTIMATE}"
    # Otherwise both tools read CLIP's own embedding, whatever layer is named.
    return f"{name} at {layer}" if layer and not name.startswith("clip_") else name


def sparse_head(file: Path) -> Linear:
    """Read a `W_g@NEC=5.pt` of VLG-CBM's evaluation, with the bias beside it."""
    bias = file.with_name(file.name.replace("W_g", "b_g", 1))
    if not bias.is_file():
        raise InputError(f"{file}: its bias, {bias.name}, isn't beside it. Copy the model's whole folder.")
    return linear(load_pickle(file), load_pickle(bias))


def lfcbm(folder: Path) -> ConceptModel:
    mean, spread = _vector(folder / "proj_mean.pt"), _vector(folder / "proj_std.pt")
    layer = linear(load_pickle(folder / "W_c.pt")).standardised(mean, spread)
    has_head = (folder / "W_g.pt").exists()
    head = linear(load_pickle(folder / "W_g.pt"), load_pickle(folder / "b_g.pt")) if has_head else None
    thresholds = np.full(len(mean), np.nan)
    return ConceptModel(
        _names(folder),
        (layer,),
        thresholds,
        head,
        scores_are_standardised=True,
        origin=str(folder),
        backbone=_backbone(folder),
    )


def vlgcbm(folder: Path) -> ConceptModel:
    state = load_pickle(folder / "cbl.pt")
    numbers = sorted({int(key.split(".")[1]) for key in state})
    layers = [linear(state[f"model.{number}.weight"], state.get(f"model.{number}.bias")) for number in numbers]
    mean, spread = (_vector(folder / f"train_concept_features_{name}.pt") for name in ("mean", "std"))
    final = load_pickle(folder / "final.pt") if (folder / "final.pt").exists() else None
    return ConceptModel(
        _names(folder),
        (*layers[:-1], layers[-1].standardised(mean, spread)),
        -mean / spread,  # where the sigmoid of the unstandardised output is a half
        linear(final["weight"], final["bias"]) if final else None,
        scores_are_standardised=True,
        origin=str(folder),
        backbone=_backbone(folder),
    )
