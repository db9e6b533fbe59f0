"""The sparse autoencoder of DN-CBM (github.com/neuroexplicit-saar/Discover-then-Name), with its published names."""

import csv
import io
import os
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.inputs.tables.text import read_text
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear

NAMES_FILE = "concept_names.csv"
_CHECKPOINTS, _FINAL = "sae_checkpoints", "sparse_autoencoder_final.pt"


class Autoencoder(ConceptModel):
    """A model of one layer with a ReLU after it: scores = max(a W' + b, 0)."""

    def project(self, block: np.ndarray) -> np.ndarray:
        return np.maximum(self.layers[0](block), 0)

    def _with_identity_layer(self) -> ConceptModel:
        """Return a plain model with the same scores. Its (K, K) layer is too slow to score with."""
        count = len(self.concept_names)
        plain = ConceptModel(**{part.name: getattr(self, part.name) for part in fields(self)})
        return replace(plain, layers=(*self.layers, Linear(np.eye(count), np.zeros(count))))

    def recentred(self, cuts: np.ndarray) -> ConceptModel:
        return self._with_identity_layer().recentred(cuts)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._with_identity_layer().save(path)


def is_state(content: dict[Any, Any]) -> bool:
    return "encoder._weight" in content


def _names_in(folders: list[Path]) -> Path | None:
    """Find the names, which are also published as clip_RN50_concept_name.csv and the like."""
    for folder in folders:
        found = (
            [folder / NAMES_FILE] if (folder / NAMES_FILE).is_file() else sorted(folder.glob("[!.]*concept_name*.csv"))
        )
        if len(found) > 1:
            raise InputError(f"{folder}: has several files of names. Call this autoencoder's {NAMES_FILE}.")
        if found:
            return found[0]
    return None


def checkpoint_in(folder: Path) -> Path | None:
    """Find the checkpoint: where DN-CBM's training puts the final one, or the only one beside the names."""
    for place in (folder / _FINAL, folder / _CHECKPOINTS / _FINAL):
        if place.is_file():
            return place
    beside = list(folder.glob("[!.]*.pt"))
    return beside[0] if len(beside) == 1 and _names_in([folder]) else None


def _names(file: Path, count: int) -> list[str]:
    """Read lines of `index,name`. Names are words of a vocabulary, so 'null' and 'none' are names too."""
    by_unit: dict[int, str] = {}
    text = read_text(file)
    after_index = re.search(r'\d"?\s*?([,;\t])', text)  # a spreadsheet may have saved it with another mark
    for line, row in enumerate(csv.reader(io.StringIO(text), delimiter=after_index[1] if after_index else ","), 1):
        cells = [cell.strip() for cell in row if cell.strip()]
        if not cells or (not by_unit and cells[0].lower() == "index"):
            continue
        if len(cells) != 2 or not cells[0].isdecimal() or int(cells[0]) in by_unit:
            raise InputError(
                f"{file}, line {line}: isn't a new unit's number and its name. Write one line for each unit, as in "
                "0,stripes, and put a name that has a comma in quotes."
            )
        by_unit[int(cells[0])] = cells[1]
    if sorted(by_unit) != list(range(count)):
        raise InputError(
            f"{file}: has {len(by_unit):,} names, which aren't those of the units 0 to {count - 1}. Give the names "
            "that belong to this autoencoder."
        )
    return [by_unit[unit] for unit in range(count)]


def autoencoder(state: dict[str, Any], file: Path) -> ConceptModel:
    """Build the encoder, codes = max((a - tied_bias) W' + b, 0). DN-CBM defines no threshold of presence."""
    weights = np.asarray(state["encoder._weight"], dtype=np.float64)
    if weights.ndim == 3 and len(weights) > 1:
        raise InputError(f"{file}: holds the autoencoders of {len(weights)} layers. Save one of them by itself.")
    weights = weights.reshape(weights.shape[-2:])
    bias = np.ravel(state["encoder._bias"]) - weights @ np.ravel(state["tied_bias"])
    folder = file.absolute().parent
    places = [folder, folder.parent] if folder.name == _CHECKPOINTS else [folder]
    names = _names(found, len(bias)) if (found := _names_in(places)) else None
    return Autoencoder(
        names or [f"concept_{unit}" for unit in range(len(bias))],
        (Linear(weights, bias),),
        np.full(len(bias), np.nan),
        origin=str(file),
    )
