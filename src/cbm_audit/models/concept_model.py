"""The one type for every concept bottleneck model, whoever trained it."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import save

from cbm_audit.core.errors import InputError, reading
from cbm_audit.core.parallel import map_rows
from cbm_audit.data.given import Activations
from cbm_audit.inputs.arrays import read_safetensors
from cbm_audit.inputs.readers import as_activations
from cbm_audit.solvers.linear import Linear
from cbm_audit.storage.atomic import write_bytes

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"


@dataclass(frozen=True, eq=False, repr=False)
class ConceptModel:
    """Public: `concept_names`, `concept_scores`, `logits`, `save` and `evaluation`."""

    concept_names: list[str]
    layers: tuple[Linear, ...]  # with a ReLU between each two
    thresholds: np.ndarray  # (K,) a concept is present above it; NaN where the method defines none
    head: Linear | None = None
    class_names: list[str] | None = None
    residual: Linear | None = None  # a hybrid PCBM's path around the concepts
    space: str | None = None
    scores_are_standardised: bool = False
    evaluation: pd.DataFrame | None = None
    fitted_rows: frozenset[str] = frozenset()  # marks of the rows whose true labels it was fitted on
    origin: str = "the model"
    head_rows: frozenset[str] = frozenset()  # marks of a sample of the rows that a repair fitted its head on
    fitted_by_concept: tuple[frozenset[str], ...] = ()  # `fitted_rows`, where each concept had rows of its own
    backbone: str | None = None  # as another tool's folder names it, for messages

    def __post_init__(self) -> None:
        count = len(self.concept_names)
        chain = [*self.layers, *([self.head] if self.head else [])]
        parts = [*chain, *([self.residual] if self.residual else [])]
        shapes = ", ".join(f"{part.weights.shape} + {part.bias.shape}" for part in parts)
        fits = all(p.weights.ndim == 2 and p.weights.size and p.bias.shape == p.weights.shape[:1] for p in parts)
        fits = fits and all(a.weights.shape[0] == b.weights.shape[1] for a, b in pairwise(chain))
        fits = fits and self.layers[-1].bias.shape == self.thresholds.shape == (count,)
        if not fits:
            raise InputError(
                f"{self.origin}: its weights and biases ({shapes}) don't fit each other or its {count} concept names. "
                "Check that all its files come from one run."
            )
        if not all(np.isfinite(part.weights).all() and np.isfinite(part.bias).all() for part in parts):
            raise InputError(
                f"{self.origin}: its weights hold NaN or infinity, or it stores a spread of 0. Train it again."
            )

    def __repr__(self) -> str:
        head = f"{len(self.head.bias)} logits" if self.head else "no head"
        return (
            f"<concept model: {self.layers[0].weights.shape[1]} features, {len(self.concept_names)} concepts, {head}>"
        )

    @property
    def directions(self) -> np.ndarray | None:
        """(K, d) in raw activation space; a model with hidden layers has none."""
        return self.layers[0].weights if len(self.layers) == 1 else None

    def check_fits(self, activations: Activations) -> None:
        width, given = self.layers[0].weights.shape[1], activations.values.shape[1]
        if width != given:
            raise InputError(
                f"{self.origin} reads {width} features, but {activations.origin} has {given}. "
                f"Use the backbone and layer that it was trained on{f': {self.backbone}' if self.backbone else ''}."
            )
        if self.space and activations.space and self.space != activations.space:
            raise InputError(
                f"{self.origin} was trained on other features than {activations.origin} holds (weights, layer, "
                "pooling or preprocessing differ). Use the backbone that it was trained on."
            )

    def _project(self, block: np.ndarray) -> np.ndarray:
        for layer in self.layers[:-1]:
            block = np.maximum(layer(block), 0)
        return self.layers[-1](block)

    def concept_scores(self, activations: Any) -> np.ndarray:
        """(N, K): what the head reads."""
        checked = as_activations(activations)
        self.check_fits(checked)
        return map_rows(self._project, checked.values)

    def logits(self, activations: Any) -> np.ndarray:
        if self.head is None:
            raise InputError(f"{self.origin} has no head, so it gives no logits. Fit one on its scores with fit_head.")
        checked = as_activations(activations)
        logits = self.head(self.concept_scores(checked))
        return logits + map_rows(self.residual, checked.values) if self.residual else logits

    def with_head(self, head: Linear, class_names: list[str]) -> "ConceptModel":
        return replace(self, head=Linear(head.weights, head.bias), class_names=class_names)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file at `path`, or into it if it is a folder. There is no pickle in it."""
        named = {f"layer{number}": layer for number, layer in enumerate(self.layers)}
        named |= {name: part for name, part in (("head", self.head), ("residual", self.residual)) if part}
        arrays = {"thresholds": self.thresholds}
        for name, part in named.items():
            arrays |= {f"{name}.weights": part.weights, f"{name}.bias": part.bias}
        arrays = {name: np.ascontiguousarray(array, dtype=np.float64) for name, array in arrays.items()}
        about = {
            "format_version": FORMAT_VERSION,
            "concept_names": self.concept_names,
            "class_names": self.class_names,
            "space": self.space,
            "scores_are_standardised": self.scores_are_standardised,
            "fitted_rows": sorted(self.fitted_rows),
            "head_rows": sorted(self.head_rows),
            "fitted_by_concept": [sorted(marks) for marks in self.fitted_by_concept],
            "evaluation": None if self.evaluation is None else self.evaluation.to_dict("list"),
        }
        text = json.dumps(about)
        target = Path(path) / FILE_NAME if Path(path).is_dir() or str(path).endswith("/") else Path(path)
        write_bytes(target, save(arrays, metadata={"cbm_audit": text, "checksum": _checksum(text, arrays)}))


def row_marks(values: np.ndarray) -> list[str]:
    """Recognises a row of activations again, with or without ids, and also once saved in half precision."""
    with np.errstate(over="ignore"):
        return [hashlib.sha256(row.tobytes()).hexdigest()[:12] for row in values.astype(np.float32).astype(np.float16)]


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    content = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        content.update(name.encode() + arrays[name].tobytes())
    return content.hexdigest()


def saved_metadata(path: Path) -> dict[str, str] | None:
    """The header's metadata, if this file was written by `save`."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = file.read(length) if length < 10**8 else b""
    return json.loads(header)["__metadata__"] if header[:1] == b"{" and b'"cbm_audit"' in header else None


def load_saved(path: Path) -> ConceptModel:
    with reading(path, "a saved model"):
        metadata = saved_metadata(path)
        if metadata is None:
            raise ValueError("its header is damaged")
        about = json.loads(metadata["cbm_audit"])
        if about["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: was saved by a later release (format {about['format_version']}). Upgrade cbm-audit."
            )
        arrays = read_safetensors(path.read_bytes())
        if _checksum(metadata["cbm_audit"], arrays) != metadata["checksum"]:
            raise ValueError("its checksum doesn't match")
        names = sorted({name.split(".")[0] for name in arrays if "." in name}, key=lambda name: (len(name), name))
        parts = {name: Linear(arrays[f"{name}.weights"], arrays[f"{name}.bias"]) for name in names}
        return ConceptModel(
            about["concept_names"],
            tuple(part for name, part in parts.items() if name.startswith("layer")),
            arrays["thresholds"],
            parts.get("head"),
            about["class_names"],
            parts.get("residual"),
            about["space"],
            about["scores_are_standardised"],
            None if about["evaluation"] is None else pd.DataFrame(about["evaluation"]),
            frozenset(about.get("fitted_rows", ())),
            str(path),
            frozenset(about.get("head_rows", ())),
            tuple(map(frozenset, about.get("fitted_by_concept", ()))),
        )
