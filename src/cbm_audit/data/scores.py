"""The outputs of a model's units, and of a labeller. N rows, U units, K concepts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from cbm_audit.core.arrays import Rows, all_binary, is_binary, known_mean, unknown
from cbm_audit.core.thresholds import presence


@dataclass(frozen=True, eq=False)
class Scores:
    """Units have an axis of their own: several may share a name, and a concept may have no unit."""

    source: Rows  # (every input row, U), dense, sparse or computed on demand; it is only ever read in blocks
    values: np.ndarray  # (N, U) of the rows in memory; NaN is unknown
    names: list[str]  # (U,) the concept that each unit is said to mean
    thresholds: np.ndarray  # (U,); NaN where there is none
    threshold_rule: str = ""  # how they were set, unless they are the model's own
    out_of_fold: np.ndarray | None = None  # (N, U) from refits that each left out the row; NaN where there is none
    origin: str = ""  # the file or function that gave them, unless a concept model did

    @classmethod
    def of(cls, values: np.ndarray, names: list[str], thresholds: np.ndarray | None = None) -> "Scores":
        return cls(values, values, names, unknown(len(names)) if thresholds is None else thresholds)

    @classmethod
    def none(cls, rows: int) -> "Scores":
        return cls.of(np.empty((rows, 0), dtype=np.float32), [])

    @cached_property
    def is_known(self) -> np.ndarray:
        """(N,) whether a row has any score."""
        return ~np.isnan(self.values).all(axis=1)

    @cached_property
    def complete(self) -> np.ndarray:
        """(N, U) as a head needs them: an unknown score is its unit's mean."""
        missing = np.isnan(self.values)
        if not missing.any():
            return self.values
        return np.where(missing, np.nan_to_num(known_mean(self.values, axis=0)), self.values)

    def subset(self, rows: np.ndarray) -> "Scores":
        out_of_fold = None if self.out_of_fold is None else self.out_of_fold[rows]
        return replace(self, values=self.values[rows], out_of_fold=out_of_fold)


class EveryRow(Protocol):
    @property
    def images(self) -> np.ndarray:
        """The positions in the input of the rows that have any score."""

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the (n, K) scores of the rows at those positions."""


@dataclass(frozen=True)
class Surrogate:
    """A labeller's output, NaN where it wasn't asked."""

    name: str
    scores: np.ndarray  # (N, K)
    thresholds: np.ndarray  # (K,), NaN where there is none
    threshold_rule: str
    source: EveryRow | None = None  # of the whole input, for the fits that read rows which aren't in memory

    @classmethod
    def of(
        cls, name: str, scores: np.ndarray, thresholds: np.ndarray, rule: str, source: EveryRow | None = None
    ) -> "Surrogate":
        """Columns that are already binary stay as they are, whatever the thresholds."""
        return cls(
            name, scores, np.where(is_binary(scores), 0.5, thresholds), "binary" if all_binary(scores) else rule, source
        )

    @cached_property
    def labels(self) -> np.ndarray:
        return presence(self.scores, self.thresholds)

    @cached_property
    def as_used(self) -> np.ndarray:
        """The labels, or the scores of concepts that have no threshold."""
        return np.where(np.isnan(self.thresholds), self.scores, self.labels)
