"""True labels for a sample of rows, with how they were drawn. N rows in all, n in the sample, K concepts."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cbm_audit.core.arrays import ratio
from cbm_audit.core.groups import Groups, groups_of


@dataclass(frozen=True, eq=False)
class LabelSample:
    """A table of labels is the case with equal weights and one stratum. A review draws by strata of a score."""

    size: int  # N
    rows: np.ndarray  # (n,) ascending
    labels: np.ndarray  # (n, K) 1, 0, or NaN for unknown
    weights: np.ndarray  # (n, K) how many rows each label stands for
    strata: np.ndarray  # (n, K) from which each label was drawn
    unsure: np.ndarray  # (K,) how many answers were "can't tell"
    unanswered: np.ndarray  # (K,) the share of the rows whose stratum has no label
    is_visible: np.ndarray  # (K,) False if a person said that the concept can't be seen in images
    is_uniform: bool = True  # otherwise rows were drawn by score, in rounds, until a verdict was settled
    groups: Groups = None  # (n,) the independent observations of intervals and tests
    raters: dict[str, np.ndarray] = field(default_factory=dict)  # each one's own (n, K) labels, if there are several
    ppv: np.ndarray | None = None  # (K,) the share of the labels "present" that are right, if slips have been measured
    npv: np.ndarray | None = None  # the same for "absent"
    lacks_weights: bool = False  # a table of labels that are known to have been drawn by score
    grades: np.ndarray | None = None  # (n, K), NaN for binary concepts. A graded one's `labels` are its upper half.

    @classmethod
    def of_rows(cls, size: int, rows: np.ndarray, labels: np.ndarray) -> "LabelSample":
        count = labels.shape[1]
        weights, strata = np.broadcast_to(1.0, labels.shape), np.broadcast_to(np.int8(0), labels.shape)
        return cls(size, rows, labels, weights, strata, np.zeros(count, int), np.zeros(count), np.ones(count, bool))

    @classmethod
    def of_table(cls, table: np.ndarray) -> "LabelSample":
        """From (N, K) labels."""
        rows = np.flatnonzero(~np.isnan(table).all(axis=1))
        return cls.of_rows(len(table), rows, table if len(rows) == len(table) else table[rows])

    @classmethod
    def none(cls, size: int, concepts: int) -> "LabelSample":
        return cls.of_rows(size, np.empty(0, dtype=int), np.empty((0, concepts), dtype=np.float32))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def counts(self) -> np.ndarray:
        """(K,) how many labels each concept has."""
        return (~np.isnan(self.labels)).sum(axis=0)

    @cached_property
    def is_labelled(self) -> np.ndarray:
        """(N,) whether a row has any label."""
        return np.isin(np.arange(self.size), self.rows)

    @cached_property
    def table(self) -> np.ndarray:
        """(N, K) labels, to fit on or to show. They carry no weights, so count with them only if `is_uniform`."""
        if len(self) == self.size:
            return self.labels
        table = np.full((self.size, self.labels.shape[1]), np.nan, dtype=self.labels.dtype)
        table[self.rows] = self.labels
        return table

    @cached_property
    def is_graded(self) -> np.ndarray:
        """(K,) whether a concept is ordinal or continuous."""
        return np.zeros(self.labels.shape[1], dtype=bool) if self.grades is None else ~np.isnan(self.grades).all(axis=0)

    @cached_property
    def graded(self) -> np.ndarray:
        """(n, K) labels, with grades for the concepts that have them."""
        if self.grades is None:
            return self.labels
        return np.where(np.isnan(self.labels + self.grades), self.labels, self.grades)

    @property
    def graded_table(self) -> np.ndarray:
        """(N, K): the same for all rows."""
        return self.table if self.grades is None else replace(self, labels=self.graded, grades=None).table

    def was_judged(self, concept: int) -> np.ndarray:
        """(N,) whether a row has a label for it, or a vote, though the raters may have left it in doubt."""
        judged = np.zeros(self.size, dtype=bool)
        for labels in (self.labels, *self.raters.values()):
            judged[self.rows] |= ~np.isnan(labels[:, concept])
        return judged

    def with_groups(self, groups: Groups) -> "LabelSample":
        """From the (N,) groups of all rows."""
        return replace(self, groups=groups_of(groups, self.rows))

    def among(self, usable: np.ndarray) -> "LabelSample":
        """Only the labels that an (n, K) or (n, 1) mask allows. The others keep their weights."""
        labels = np.where(usable, self.labels, np.nan)
        narrowed = replace(self, labels=labels, unanswered=self.unanswered + self._share_left_empty(labels))
        return narrowed._take(np.flatnonzero(~np.isnan(labels).all(axis=1)))

    def _share_left_empty(self, labels: np.ndarray) -> np.ndarray:
        weights = np.where(np.isnan(self.labels), 0, self.weights)
        emptied = np.zeros(labels.shape[1])
        for stratum in range(self.strata.max(initial=0) + 1):
            inside = self.strata == stratum
            emptied += (weights * inside).sum(axis=0) * ~(inside & ~np.isnan(labels)).any(axis=0)
        return np.nan_to_num(ratio(emptied, weights.sum(axis=0)))

    def subset(self, rows: np.ndarray) -> "LabelSample":
        """As a sample of just those of the N rows, in that order."""
        new_number = np.full(self.size, -1)
        new_number[rows] = np.arange(len(rows))
        numbers = new_number[self.rows]
        kept = np.argsort(numbers)[(numbers < 0).sum() :]
        return replace(self._take(kept), size=len(rows), rows=numbers[kept])

    def _take(self, kept: np.ndarray) -> "LabelSample":
        labels = np.asfortranarray(self.labels[kept])  # statistics take a column at a time
        if self.is_uniform:  # these take no memory
            plain = LabelSample.of_rows(self.size, self.rows[kept], labels)
            weights, strata = plain.weights, plain.strata
        else:
            weights, strata = self.weights[kept], self.strata[kept]
        return replace(
            self,
            rows=self.rows[kept],
            labels=labels,
            weights=weights,
            strata=strata,
            groups=groups_of(self.groups, kept),
            raters={name: own[kept] for name, own in self.raters.items()},
            grades=None if self.grades is None else self.grades[kept],
        )

    def of_concepts(self, columns: np.ndarray) -> "LabelSample":
        return replace(
            self,
            labels=self.labels[:, columns],
            weights=self.weights[:, columns],
            strata=self.strata[:, columns],
            unsure=self.unsure[columns],
            unanswered=self.unanswered[columns],
            is_visible=self.is_visible[columns],
            raters={name: own[:, columns] for name, own in self.raters.items()},
            ppv=None if self.ppv is None else self.ppv[columns],
            npv=None if self.npv is None else self.npv[columns],
            grades=None if self.grades is None else self.grades[:, columns],
        )
