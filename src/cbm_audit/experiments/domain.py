"""The data that the paper's protocols work on."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.parallel import take_rows
from cbm_audit.core.seeds import generator
from cbm_audit.core.thresholds import ThresholdRule, presence
from cbm_audit.core.types import Activations, Labels, is_binary
from cbm_audit.io.joins import select_concepts


@dataclass(frozen=True)
class Domain:
    name: str
    activations: Activations
    truth: Labels
    is_train: np.ndarray
    is_test: np.ndarray
    class_names: list[str]
    codes: np.ndarray  # each row's class; -1 is unknown
    class_table: Labels  # (C, K)

    @property
    def concepts(self) -> list[str]:
        return self.truth.names or []

    def truth_of(self, concepts: list[str]) -> np.ndarray:
        return select_concepts(self.truth, concepts)

    def rows(self, positions: np.ndarray) -> np.ndarray:
        return take_rows(self.activations.values, positions)

    def classified(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the training and test rows that have a class."""
        train, test = self.is_train & (self.codes >= 0), self.is_test & (self.codes >= 0)
        if len(self.class_names) < 2 or not train.any() or not test.any():
            raise InputError(
                f"The dataset {self.name!r} needs two classes or more, in training and in test rows. "
                "Use class folders, or add a 'class' column to its label table."
            )
        return train, test


@dataclass(frozen=True)
class Surrogate:
    """A labeller's output for the task's rows, NaN where it wasn't asked."""

    name: str
    concepts: list[str]
    scores: np.ndarray
    labels: np.ndarray
    threshold_rule: str

    @classmethod
    def from_scores(cls, name: str, scores: Labels, task: Domain, rule: ThresholdRule) -> "Surrogate":
        """Thresholds are set on training rows. Columns that are already binary stay as they are."""
        concepts, values, binary = scores.names or [], scores.values, is_binary(scores.values)
        rows = task.is_train if not np.isnan(values[task.is_train]).all() else slice(None)
        cuts = np.where(binary, 0.5, rule.thresholds(values[rows], task.truth_of(concepts)[rows]))
        return cls(name, concepts, values, presence(values, cuts), "binary" if binary.all() else str(rule))

    @classmethod
    def from_flips(cls, name: str, task: Domain, rate: float, seed: int) -> "Surrogate":
        if not task.concepts:
            raise InputError(f"The labeller {name!r} flips true labels, and {task.name!r} has none. Remove it.")
        flipped = generator("flips", rate, seed).random(task.truth.values.shape) < rate
        labels = np.where(flipped, 1 - task.truth.values, task.truth.values)
        return cls(name, task.concepts, labels, labels, "binary")
