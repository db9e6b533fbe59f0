"""The datasets and labellers' scores that one job reads, opened as evidence."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cbm_audit.core.errors import InputError, StoreError
from cbm_audit.core.settings import Threshold
from cbm_audit.core.thresholds import parse_rule
from cbm_audit.data.given import Activations, Labels
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.samples import Samples
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import (
    with_labeller,
    without_shared_groups,
)
from cbm_audit.inputs.readers import class_codes
from cbm_audit.storage.store import open_store
from cbm_audit.training.flips import Flips

# Smaller stores are read once; larger ones are streamed block by block.
IN_MEMORY_CELLS = 2**26
# All that the analysis knows of a labeller: that it flips, or the threshold of its stored scores.
Labelling = Flips | Threshold


@dataclass
class Sources:
    """The mappings go by the config's names."""

    task_name: str
    labellers: dict[str, Labelling]
    truth: dict[str, Path]
    activations: dict[str, Path]
    scores: dict[str, Path]
    text: Path | None = None  # the embedded concept names of the model being fitted
    _domains: dict[str, Evidence] = field(default_factory=dict, init=False)
    _scored: dict[str, Evidence] = field(default_factory=dict, init=False)

    @property
    def task(self) -> Evidence:
        return self.domain(self.task_name)

    def domain(self, name: str) -> Evidence:
        if name not in self._domains:
            known = Annotations.load(self.truth[name])
            self._domains[name] = _evidence(name, self._activations_of(name, list(known.rows.index)), known)
        return self._domains[name]

    def labelled_task(self, name: str, seed: int) -> Evidence:
        """The task with that labeller's scores, seen through its concepts."""
        labelling = self.labellers[name]
        if isinstance(labelling, Flips):
            return labelling.label(self.task, name, seed)
        if name not in self._scored:
            found = self._scores_of(name)
            row_of = {row_id: row for row, row_id in enumerate(self.task.samples.activations.ids or [])}
            scores = np.full((len(row_of), found.values.shape[1]), np.nan, dtype=np.float32)
            scores[[row_of[row_id] for row_id in found.ids or []]] = found.values
            self._scored[name] = with_labeller(
                self.task, name, Labels(scores, names=found.names), parse_rule(labelling)
            )
        return self._scored[name]

    def _activations_of(self, name: str, ids: list[str]) -> Activations:
        store = open_store(self.activations[name])
        if store.ids != ids:
            raise StoreError(f"{store.path}: its ids aren't those of the dataset {name!r}. Run the workflow again.")
        values = store.read() if np.prod(store.values.shape) <= IN_MEMORY_CELLS else store.values
        origin, features = f"activations/{store.path.name}", store.details.get("features")
        activations = Activations(values, store.ids, store.details["space"], origin, features=features)
        for other in self._domains.values():
            _require_same_features(name, activations, other)
        return activations

    def _scores_of(self, name: str) -> Labels:
        store = open_store(self.scores[name])
        return Labels(store.read(), store.ids, store.details["concepts"])


def _require_same_features(name: str, ours: Activations, other: Evidence) -> None:
    """Only the user's own arrays can differ."""
    theirs = other.samples.activations
    if ours.values.shape[1] != theirs.values.shape[1] or len({ours.space, theirs.space} - {None}) > 1:
        raise InputError(
            f"The activations of {name!r} ({ours.values.shape[1]} features) and of {other.samples.name!r} "
            f"({theirs.values.shape[1]}) aren't from the same layer. Compute both with one network."
        )
    if ours.features and theirs.features and ours.features != theirs.features:
        raise InputError(
            f"The activations of {name!r} and of {other.samples.name!r} have other columns, or another order of them. "
            "Give both tables the same header."
        )


def _evidence(name: str, activations: Activations, known: Annotations) -> Evidence:
    classes = known.rows["class"]
    class_names, codes = class_codes(classes.astype(object).where(classes.notna(), None).to_numpy())
    samples, notes = without_shared_groups(
        Samples.of(
            name,
            activations,
            is_train=(known.rows["split"] == "train").to_numpy(),
            is_test=(known.rows["split"] == "test").to_numpy(),
            has_split=True,
            class_names=class_names,
            codes=codes,
            groups=known.groups(),
        )
    )
    return Evidence.of(
        samples,
        list(known.concepts.columns),
        truth=LabelSample.of_table(known.concepts.to_numpy(np.float32)),
        class_table=known.class_table().reindex(class_names).to_numpy(np.float32),
        notes=tuple(notes),
    )
