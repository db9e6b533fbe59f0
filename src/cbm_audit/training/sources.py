"""The datasets and labellers' scores that one job reads, opened as evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import Rows
from cbm_audit.core.errors import InputError, StoreError
from cbm_audit.core.settings import Threshold
from cbm_audit.core.thresholds import parse_rule
from cbm_audit.data.given import Activations, Labels
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.samples import Samples
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.sampling import holding_to_fit
from cbm_audit.evidence.streaming import Scored
from cbm_audit.evidence.views import (
    with_labeller,
    without_shared_groups,
)
from cbm_audit.inputs.columns import class_codes
from cbm_audit.storage.store import open_store
from cbm_audit.training.flips import Flips

# Smaller stores are read once; larger ones are streamed block by block.
IN_MEMORY_CELLS = 2**26
# All that the analysis knows of a labeller: that it flips, or the threshold of its stored scores.
Labelling = Flips | Threshold


@dataclass
class StudyInputs:
    """The mappings go by the config's names. Of a large dataset, only a sample is held (see evidence.sampling)."""

    task_name: str
    labellers: dict[str, Labelling]
    truth: dict[str, Path]
    activations: dict[str, Path]
    scores: dict[str, Path]
    text: Path | None = None  # the embedded concept names of the model being fitted
    model_concepts: int = 0  # the most that a fitted model has, whose scores the job will hold too
    size_notes: list[str] = field(default_factory=list, init=False)  # on the datasets that were sampled
    _opened: dict[str, Scored] = field(default_factory=dict, init=False)
    _domains: dict[str, Evidence] = field(default_factory=dict, init=False)
    _scored: dict[str, Evidence] = field(default_factory=dict, init=False)

    @property
    def task(self) -> Evidence:
        return self.domain(self.task_name)

    def domain(self, name: str) -> Evidence:
        if name not in self._domains:
            known = Annotations.load(self.truth[name])
            population, notes = _samples(name, self._activations_of(name, list(known.rows.index)), known)
            truth = _truth(known)
            scored = list(self._all_scores(population)) if name == self.task_name else []
            samples, size_notes = holding_to_fit(
                population, self._most_concepts(scored), truth.rows, (each.images for each in scored)
            )
            self.size_notes += [f"{name!r}: {note}" for note in size_notes]
            self._domains[name] = Evidence.of(
                samples,
                list(known.concepts.columns),
                population=population,
                truth=truth if samples is population else truth.subset(samples.positions),
                class_table=known.class_table().reindex(population.class_names).to_numpy(np.float32),
                notes=(*notes, *size_notes),
            )
        return self._domains[name]

    def labelled_task(self, name: str, seed: int) -> Evidence:
        """The task with that labeller's scores, seen through its concepts."""
        labelling = self.labellers[name]
        if isinstance(labelling, Flips):
            return labelling.label(self.task, name, seed)
        if name not in self._scored:
            source = self._open_scores(name, self.task.population)
            scores = Labels(source.read(self.task.samples.positions), names=source.concepts)
            self._scored[name] = with_labeller(self.task, name, scores, parse_rule(labelling), source)
        return self._scored[name]

    def _most_concepts(self, scored: list[Scored]) -> int:
        """The width of the widest table that the job may hold."""
        counts = [self.model_concepts, *(each.table.values.shape[1] for each in scored)]
        counts += [Annotations.count_concepts(folder) for folder in self.truth.values()]
        return max(*counts, len(open_store(self.text).ids) if self.text else 0)

    def _all_scores(self, task: Samples) -> Iterator[Scored]:
        return (self._open_scores(name, task) for name in self.scores)

    def _open_scores(self, name: str, task: Samples) -> Scored:
        if name not in self._opened:
            found = self._scores_of(name, task.ids)
            positions = pd.Index(found.ids, dtype=object).get_indexer(pd.Index(task.ids, dtype=object))
            if (positions >= 0).sum() < len(found.ids or ()):
                raise StoreError(
                    f"The labeller {name!r} scored images that {task.name!r} lacks. Run the workflow again."
                )
            self._opened[name] = Scored(replace(found, ids=None), positions, found.names or [])
        return self._opened[name]

    def _activations_of(self, name: str, ids: list[str]) -> Activations:
        store = open_store(self.activations[name])
        if store.ids != ids:
            raise StoreError(f"{store.path}: its ids aren't those of the dataset {name!r}. Run the workflow again.")
        values = store.read() if np.prod(store.values.shape) <= IN_MEMORY_CELLS else store.values
        origin, features = f"activations/{store.path.name}", store.details.get("features")
        activations = Activations(values, ids, store.details["space"], origin, features=features)
        for other in self._domains.values():
            _require_same_features(name, activations, other)
        return activations

    def _scores_of(self, name: str, ids: list[str]) -> Labels:
        """For some of the task's `ids`."""
        store = open_store(self.scores[name])
        values: Rows = store.values
        return Labels(values, store.ids, store.details["concepts"])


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


def _truth(known: Annotations) -> LabelSample:
    listed = LabelSample.of_table(known.concepts.to_numpy(np.float32))
    rows = np.flatnonzero(known.rows.index.isin(known.concepts.index))[listed.rows]
    return LabelSample.of_rows(len(known.rows), rows, listed.labels)


def _samples(name: str, activations: Activations, known: Annotations) -> tuple[Samples, list[str]]:
    classes = known.rows["class"]
    class_names, codes = class_codes(classes.astype(object).where(classes.notna(), None).to_numpy())
    return without_shared_groups(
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
