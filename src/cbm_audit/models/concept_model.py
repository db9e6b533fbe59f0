"""The one type for every concept bottleneck model, whoever trained it."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.arrays import Rows
from cbm_audit.core.errors import InputError
from cbm_audit.core.parallel import block_reader, map_rows
from cbm_audit.data.given import Activations
from cbm_audit.inputs.readers import as_activations
from cbm_audit.models.model_file import FILE_NAME, read_model, write_model
from cbm_audit.models.record import PENULTIMATE, ModelRecord
from cbm_audit.solvers.linear import Linear
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.storage.outputs import Outputs


class ConceptModel(ModelRecord):
    """A concept bottleneck model, as `load_model`, `fit_model` and the repairs return it.

    `.concept_names` lists its concepts. `.evaluation` has their verdicts from the fit or repair, if that gave any.
    """

    def __repr__(self) -> str:
        head = f"{len(self.head.bias)} logits" if self.head else "no head"
        return (
            f"<concept model: {self.layers[0].weights.shape[1]} features, {len(self.concept_names)} concepts, {head}>"
        )

    @property
    def directions(self) -> np.ndarray | None:
        """The (K, d) directions in raw activation space, or None for a model with hidden layers."""
        return self.layers[0].weights if len(self.layers) == 1 else None

    @property
    def is_repaired(self) -> bool:
        """Whether the directions have been fitted again on true labels."""
        return "labels" in self.repairs

    def check_fits(self, activations: Activations) -> None:
        width = self.layers[0].weights.shape[1]
        given = activations.values.shape[1]
        if width != given and self.parts:
            raise InputError(
                f"{self.origin} reads {width} features, its parts' among them, but {activations.origin} has {given}. "
                "Give this model to `cbm-audit extract`, with its backbone."
            )
        if width != given:
            raise InputError(
                f"{self.origin} reads {width} features, but {activations.origin} has {given}. "
                f"Use the backbone and layer that it was trained on{f': {self.backbone}' if self.backbone else ''}."
            )
        if str(self.backbone).endswith(PENULTIMATE) and (block_reader(activations.values, slice(0, 8))() >= 0).all():
            raise InputError(
                f"{self.origin} reads CLIP's features before their projection, and {activations.origin} has no "
                f"negative value, like layer4, which is as wide. Extract with open_clip and --layer {PENULTIMATE}."
            )
        if self.space and activations.space and self.space != activations.space:
            raise InputError(
                f"{self.origin} was trained on other features than {activations.origin} holds (weights, layer, "
                "pooling or preprocessing differ). Use the backbone that it was trained on."
            )

    def project(self, block: np.ndarray) -> np.ndarray:
        for layer in self.layers[:-1]:
            block = np.maximum(layer(block), 0)
        return self.layers[-1](block)

    def concept_scores(self, activations: Any) -> np.ndarray:
        """Return the (N, K) concept scores, which the head reads."""
        checked = as_activations(activations)
        self.check_fits(checked)
        return map_rows(self.project, checked.values)

    def logits(self, activations: Any) -> np.ndarray:
        """Return the (N, C) class scores of the head."""
        if self.head is None:
            raise InputError(f"{self.origin} has no head, so it gives no logits. Fit one on its scores with fit_head.")
        checked = as_activations(activations)
        logits = self.head(self.concept_scores(checked))
        return logits + map_rows(self.residual, checked.values) if self.residual else logits

    def with_head(self, head: Linear, class_names: list[str]) -> "ConceptModel":
        return replace(self, head=Linear(head.weights, head.bias), class_names=class_names)

    def recentred(self, cuts: np.ndarray) -> "ConceptModel":
        """Return a model with the same logits, whose scores are moved so that each of the (K,) cuts is at 0."""
        last = self.layers[-1]
        head = self.head
        moves = np.nan_to_num(cuts)
        return replace(
            self,
            layers=(*self.layers[:-1], Linear(last.weights, last.bias - moves)),
            thresholds=cuts - moves,
            head=Linear(head.weights, head.bias + head.weights @ moves) if head else None,
            scores_are_standardised=False,
            fitted=tuple(r if r.scores is None else replace(r, scores=r.scores - moves) for r in self.fitted),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file at `path`, or into it if it is a folder. There is no pickle in it."""
        write_model(self, Path(path) / FILE_NAME if Path(path).is_dir() or str(path).endswith("/") else Path(path))


def save_result(model: ConceptModel, folder: Path, outputs: Outputs) -> None:
    """Write a fit's or a repair's folder: the model, and its evaluation if it has one."""
    with outputs.saving(folder) as draft:
        model.save(draft)
        if model.evaluation is not None:
            write_csv(model.evaluation, draft / "evaluation.csv")


def load_saved(path: Path) -> ConceptModel:
    return read_model(path, ConceptModel)


@dataclass(frozen=True)
class ProjectedRows:
    """A model's (N, U) scores as Rows, computed a block at a time, and in float32, which halves the time."""

    model: ConceptModel
    activations: Rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.activations.shape[0], len(self.model.concept_names)

    @cached_property
    def _rounded(self) -> ConceptModel:
        layers = (
            Linear(layer.weights.astype(np.float32), layer.bias.astype(np.float32)) for layer in self.model.layers
        )
        return replace(self.model, layers=tuple(layers))

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._rounded.project(block_reader(self.activations, rows)())
