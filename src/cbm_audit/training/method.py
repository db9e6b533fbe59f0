"""What every method has."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import Groups
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.settings import Name, Section
from cbm_audit.data.fitted import FittedRows
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import (
    labeller_of,
)
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.remedies.base_scores import ROWS_PER_FEATURE
from cbm_audit.solvers.linear import Linear
from cbm_audit.training.sources import StudyInputs

_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Trained:
    model: ConceptModel
    dropped: dict[str, str] = field(default_factory=dict)  # concept -> why


Trainer = Callable[[Evidence], Trained]  # from the task, of which it may use the training rows


class Method(Section):
    @property
    def dataset(self) -> str | None:
        """The dataset whose true labels it learns from, if it does."""
        return None

    @property
    def labeller(self) -> str | None:
        """The labeller that it learns from, if it does."""
        return None

    def task(self, sources: StudyInputs, seed: int) -> Evidence:
        """The task, with that labeller's scores."""
        return sources.labelled_task(self.labeller, seed) if self.labeller else sources.task

    @abstractmethod
    def trainer(self, sources: StudyInputs, seed: int) -> Trainer:
        """With its inputs opened, so that a dask worker gets arrays and needs no config."""

    def retrainer(self, sources: StudyInputs, seed: int, fitted: ConceptModel) -> Trainer:
        """For fitting the model again on other rows."""
        return self.trainer(sources, seed)

    @abstractmethod
    def describe(self, sources: StudyInputs, seed: int) -> dict[str, str]:
        """The tables' columns `method`, `source`, `threshold_rule` and optionally `negatives`."""

    def check(self, sources: StudyInputs) -> None:
        """Raise InputError if the labels can't support it. There are no activations or scores yet."""
        if len(sources.task.samples.class_names) > 1:
            sources.task.samples.require_classes()


class FromLabeller(Method):
    source: Name

    refers_to: ClassVar = {"source": "labeller"}

    @property
    def labeller(self) -> str:
        return self.source

    def check(self, sources: StudyInputs) -> None:
        labelled_rows(self.task(sources, 0), 0)
        super().check(sources)


def linear_model(
    task: Evidence,
    names: list[str],
    layer: Linear,
    thresholds: np.ndarray,
    dropped: dict[str, str],
    *fitted: FittedRows,
) -> Trained:
    space = task.samples.activations.space
    return Trained(ConceptModel(names, (layer,), thresholds, space=space, fitted=fitted), dropped)


def record_of(domain: Evidence, labels: np.ndarray, *, from_labeller: bool = False) -> FittedRows:
    """Of the training rows that have any of the (N, K) labels. Those that a fit passes over aren't a random sample."""
    rows = domain.samples.is_train & ~np.isnan(labels).all(axis=1)
    return FittedRows.of(domain.samples.activations, rows, from_labeller=from_labeller)


def with_streamed_rows(
    model: ConceptModel, task: Evidence, rows: np.ndarray, *, for_head: bool = False
) -> ConceptModel:
    """Record the rows of the input that a fit streamed. Very many are only said to be missing from the record."""
    population = task.population
    if len(rows) >= ROWS_PER_FEATURE * population.width > 0:
        return replace(model, has_unrecorded_fit=True)
    if not len(rows):
        return model
    seen = np.isin(np.arange(len(population)), rows)
    record = FittedRows.of(population.activations, seen & (not for_head), seen & for_head, from_labeller=not for_head)
    return replace(model, fitted=(*model.fitted, record))


def require_some(kept: list[str], dropped: dict[str, str], source: str) -> None:
    if not kept:
        cause = (
            f"For example, {next(iter(dropped))!r}: {next(iter(dropped.values()))}" if dropped else "It has no concepts"
        )
        raise InputError(
            f"No concept is left to learn from {source!r}. {cause}. Give more labels, or relax the filters."
        )


def validation_mask(rows: np.ndarray, groups: Groups, labeller: str, seed: int) -> np.ndarray:
    """Mark a fifth of the groups of those rows."""
    own = rows if groups is None else groups[rows]
    distinct = np.unique(own)
    return np.isin(
        own, at_most(distinct, round(len(distinct) * _VALIDATION_SHARE), generator("validation", labeller, seed))
    )


def labelled_rows(task: Evidence, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labelled training rows, split by the seed into those to fit and those to validate on. Groups stay whole."""
    surrogate = labeller_of(task)
    rows = np.flatnonzero(task.samples.is_train & ~np.isnan(surrogate.scores).all(axis=1))
    if len(rows) < 15 or (task.samples.groups is not None and len(np.unique(task.samples.groups[rows])) < 5):
        raise InputError(
            f"The labeller {surrogate.name!r} labelled {len(rows)} training images. Give it at least 15, and if they "
            "come in groups, 5 groups."
        )
    validates = validation_mask(rows, task.samples.groups, surrogate.name, seed)
    return rows[~validates], rows[validates]
