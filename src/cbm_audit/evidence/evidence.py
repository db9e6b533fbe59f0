"""The one joined type, which audits, repairs and the paper's experiments all read. N rows, K concepts, C classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import Rows, is_binary, known_mean
from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import Groups, group_numbers, groups_of, merge_groups, with_their_groups
from cbm_audit.core.parallel import take_rows
from cbm_audit.core.seeds import generator
from cbm_audit.core.thresholds import ThresholdRule, presence
from cbm_audit.data.given import Activations, Labels
from cbm_audit.inputs.joins import select_concepts
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.stats.stratified import Sample

# Fewer classes are the task's design and not a sample of anything, so no interval could be built on them.
MIN_CLASSES_AS_UNITS = 10


def unknown(*shape: int) -> np.ndarray:
    """A read-only array of NaN that takes no memory."""
    return np.broadcast_to(np.float32("nan"), shape)


@dataclass(frozen=True)
class Surrogate:
    """A labeller's output, NaN where it wasn't asked."""

    name: str
    scores: np.ndarray  # (N, K)
    thresholds: np.ndarray  # (K,), NaN where there is none
    threshold_rule: str

    @classmethod
    def of(cls, name: str, scores: np.ndarray, thresholds: np.ndarray, rule: str) -> "Surrogate":
        """Columns that are already binary stay as they are, whatever the thresholds."""
        binary = is_binary(scores)
        return cls(name, scores, np.where(binary, 0.5, thresholds), "binary" if binary.all() else rule)

    @cached_property
    def labels(self) -> np.ndarray:
        return presence(self.scores, self.thresholds)

    @cached_property
    def as_used(self) -> np.ndarray:
        """The labels, or the scores of concepts that have no threshold."""
        return np.where(np.isnan(self.thresholds), self.scores, self.labels)


@dataclass(frozen=True, eq=False)
class Whole:
    """All the rows, of which an Evidence holds only some."""

    evidence: "Evidence"  # without scores or concept labels
    held: np.ndarray  # positions
    scores: Rows | None  # the user's table, in its own order


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known about one set of images. Arrays follow the activations' rows and `concepts`; NaN is unknown."""

    name: str
    activations: Activations  # (N, d); d is 0 if only scores were given
    concepts: list[str]
    truth: np.ndarray  # (N, K)
    scores: np.ndarray  # (N, K) of the model under audit. Its concepts come first.
    thresholds: np.ndarray  # (K,) of those scores
    codes: np.ndarray  # (N,) each row's class; -1 is unknown
    class_names: list[str]
    class_table: np.ndarray  # (C, K), and then rows for classes that only the table knows
    is_train: np.ndarray  # (N,); without a split, every row is both a training and a test row
    is_test: np.ndarray
    has_split: bool = False
    groups: Groups = None
    model: ConceptModel | None = None
    threshold_rule: str = ""  # how `thresholds` were set, unless they are the model's own
    cross_validated: bool = False  # each row's scores come from a refit of the model without that row
    is_fitted: np.ndarray | None = None  # (N, K) where the model was fitted on that true label
    predictions: np.ndarray | None = None  # (N,) the model's classes, numbered like `codes`
    surrogate: Surrogate | None = None
    review: list[Sample | None] | None = None  # answers that were drawn by score, for each concept
    auxiliary: "Evidence | None" = None  # the set that the concepts were learnt on
    notes: tuple[str, ...] = ()  # what had to be assumed
    whole: Whole | None = None

    @classmethod
    def of(cls, name: str, activations: Activations, concepts: list[str], **known: Any) -> "Evidence":
        """Any field can be given; the others are unknown."""
        rows, count = activations.values.shape[0], len(concepts)
        blank: dict[str, Any] = {
            "truth": unknown(rows, count),
            "scores": unknown(rows, count),
            "thresholds": unknown(count),
            "codes": np.full(rows, -1),
            "class_names": [],
            "class_table": unknown(0, count),
            "is_train": np.ones(rows, dtype=bool),
            "is_test": np.ones(rows, dtype=bool),
        }
        return cls(name, activations, concepts, **(blank | known))

    def __len__(self) -> int:
        return len(self.codes)

    def rows(self, positions: np.ndarray) -> np.ndarray:
        """Those rows' activations, in memory."""
        return take_rows(self.activations.values, positions)

    @cached_property
    def has_true_labels(self) -> np.ndarray:
        """(N,) whether a row has any."""
        return ~np.isnan(self.truth).all(axis=1)

    @cached_property
    def is_scored(self) -> np.ndarray:
        """(K,) whether the model has the concept."""
        return ~np.isnan(self.scores).all(axis=0)

    @cached_property
    def n_truth(self) -> np.ndarray:
        """(K,) how many true labels each concept has."""
        if self.review:
            return np.array([len(sample.rows) if sample else 0 for sample in self.review])
        return (~np.isnan(self.truth)).sum(axis=0)

    def known_labels(self, concept: int) -> np.ndarray:
        """(N,) true labels, also those of a review. They are no uniform sample, so count nothing with them."""
        labels = self.truth[:, concept].copy()
        if self.review and (sample := self.review[concept]):
            labels[sample.rows] = sample.present
        return labels

    @cached_property
    def ids(self) -> list[str]:
        """Rows without ids go by their number."""
        return self.activations.ids or [str(row) for row in (self.whole.held if self.whole else range(len(self)))]

    @property
    def as_given(self) -> "Evidence":
        """With every row's id, class, split and prediction, also where only some rows are held."""
        return self.whole.evidence if self.whole else self

    @cached_property
    def held_out_review(self) -> list[Sample | None]:
        """For each concept, the review's answers that can judge it."""
        return [sample and sample.among(self.can_judge(concept)) for concept, sample in enumerate(self.review or ())]

    @cached_property
    def is_judged(self) -> np.ndarray:
        """(N,) the rows on which a model's concepts are measured."""
        return self.is_test & self.has_true_labels

    @cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray, Groups]:
        """The scores, true labels and units of those rows."""
        truth = np.asfortranarray(self.truth[self.is_judged])  # measures take a column at a time
        if self.is_fitted is not None:
            truth[self.is_fitted[self.is_judged]] = np.nan
        return np.asfortranarray(self.scores[self.is_judged]), truth, groups_of(self.units, self.is_judged)

    def can_judge(self, concept: int) -> np.ndarray:
        """(N,) the test rows that have a score for the concept, and that it wasn't fitted on."""
        usable = self.is_test & ~np.isnan(self.scores[:, concept])
        return usable if self.is_fitted is None else usable & ~self.is_fitted[:, concept]

    @cached_property
    def model_scores(self) -> np.ndarray:
        """The scores of the model's own concepts."""
        return self.scores[:, : np.flatnonzero(self.is_scored).max(initial=-1) + 1]

    @cached_property
    def complete_scores(self) -> np.ndarray:
        """The same, as a head needs them: an unknown score is its concept's mean."""
        missing = np.isnan(self.model_scores)
        if not missing.any():
            return self.model_scores
        return np.where(missing, np.nan_to_num(known_mean(self.model_scores, axis=0)), self.model_scores)

    @property
    def is_repaired(self) -> bool:
        return bool(self.model and self.model.fitted_rows)

    def classified(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the training and test rows that have a class."""
        train, test = self.is_train & (self.codes >= 0), self.is_test & (self.codes >= 0)
        if len(self.class_names) < 2 or not train.any() or not test.any():
            raise InputError(
                f"The dataset {self.name!r} needs two classes or more, in training and in test rows. "
                "Use class folders, or add a 'class' column to its label table."
            )
        return train, test

    @cached_property
    def truth_is_class_level(self) -> bool:
        """Whether most concepts have one true label for all the images of a class, as CUB's attributes do."""
        rows = self.has_true_labels & (self.codes >= 0)
        classes = len(np.unique(self.codes[rows]))
        if classes < MIN_CLASSES_AS_UNITS or rows.sum() < 2 * classes:
            return False
        truth = pd.DataFrame(self.truth[rows])
        by_class = truth.groupby(self.codes[rows])
        varies = truth.max() > truth.min()
        varies_within = (by_class.max() > by_class.min()).any()
        return bool(varies.any() and varies_within[varies].mean() <= 0.5)

    @cached_property
    def units(self) -> Groups:
        """What counts as one observation in intervals and tests. Folds and splits go by `groups` alone."""
        if not self.truth_is_class_level:
            return self.groups
        merged = merge_groups(group_numbers(np.where(self.codes < 0, np.nan, self.codes)), self.groups)
        return merged if len(np.unique(merged)) >= MIN_CLASSES_AS_UNITS else self.groups

    def thresholds_by(self, rule: ThresholdRule, scores: np.ndarray) -> np.ndarray:
        """(K,) for those (N, K) scores, set on the training rows if any has a score."""
        rows = self.is_train if not np.isnan(scores[self.is_train]).all() else slice(None)
        return rule.thresholds(scores[rows], self.truth[rows])

    def aligned(self, values: np.ndarray, concepts: list[str]) -> np.ndarray:
        """An array whose last axis follows this evidence's concepts, rearranged to follow `concepts`."""
        return select_concepts(Labels(np.atleast_2d(values), names=self.concepts), concepts).reshape(
            (*values.shape[:-1], len(concepts))
        )

    def truth_of(self, concepts: list[str]) -> np.ndarray:
        return self.aligned(self.truth, concepts)

    def widen(self, of_model: np.ndarray) -> np.ndarray:
        """From the model's concepts (the last axis) to all concepts, with NaN for those that it lacks."""
        missing = len(self.concepts) - of_model.shape[-1]
        return np.concatenate([of_model, unknown(*of_model.shape[:-1], missing)], axis=-1) if missing else of_model

    def for_concepts(self, concepts: list[str]) -> "Evidence":
        """The same rows, seen through these concepts, and without any model."""
        surrogate = self.surrogate
        if surrogate:
            scores, thresholds = (self.aligned(part, concepts) for part in (surrogate.scores, surrogate.thresholds))
            surrogate = replace(surrogate, scores=scores, thresholds=thresholds)
        return replace(
            self,
            concepts=concepts,
            truth=self.truth_of(concepts),
            class_table=self.aligned(self.class_table, concepts),
            surrogate=surrogate,
            auxiliary=None if self.auxiliary is None else self.auxiliary.for_concepts(concepts),
            model=None,
            scores=unknown(len(self), len(concepts)),
            thresholds=unknown(len(concepts)),
        )

    def with_model(self, model: ConceptModel) -> "Evidence":
        """Seen through the model's concepts, with its scores."""
        scores = model.concept_scores(self.activations)
        return replace(self.for_concepts(model.concept_names), model=model, scores=scores, thresholds=model.thresholds)

    def with_labeller(self, name: str, scores: Labels, rule: ThresholdRule) -> "Evidence":
        """Seen through the labeller's concepts, with its (N, K) scores."""
        seen = self.for_concepts(scores.names or [])
        thresholds = seen.thresholds_by(rule, scores.values)
        return replace(seen, surrogate=Surrogate.of(name, scores.values, thresholds, str(rule)))

    def with_flips(self, name: str, rate: float, seed: int) -> "Evidence":
        """With a control labeller: the true labels, flipped at random."""
        if not self.concepts:
            raise InputError(f"The labeller {name!r} flips true labels, and {self.name!r} has none. Remove it.")
        flipped = generator("flips", rate, seed).random(self.truth.shape) < rate
        labels = np.where(flipped, 1 - self.truth, self.truth)
        return replace(self, surrogate=Surrogate.of(name, labels, unknown(len(self.concepts)), "binary"))

    def training_rows(self) -> "Evidence":
        """Those rows alone, in memory, as a set without a split."""
        rows = np.flatnonzero(self.is_train)
        return Evidence.of(
            self.name,
            Activations(self.rows(rows), space=self.activations.space, origin=self.activations.origin),
            self.concepts,
            truth=self.truth[rows],
            scores=self.scores[rows],
            thresholds=self.thresholds,
            codes=self.codes[rows],
            class_names=self.class_names if len(self.class_names) > 1 else [],
            groups=groups_of(self.groups, rows),
            model=self.model,
            surrogate=self.surrogate and replace(self.surrogate, scores=self.surrogate.scores[rows]),
        )

    def with_auxiliary(self, auxiliary: "Evidence") -> "Evidence":
        return replace(self, auxiliary=auxiliary.for_concepts(self.concepts))

    def with_groups(self, groups: Groups) -> "Evidence":
        """A test row isn't held out if its group also has a training row, so it stops being a test row."""
        shared = self.is_test & with_their_groups(groups, self.is_train) & self.has_split
        if not shared.any():
            return replace(self, groups=groups)
        note = (
            f"{shared.sum()} of the {self.is_test.sum()} test rows share a group with training rows, so they were left "
            "out of every held-out measurement. Split by group to use them."
        )
        return replace(self, groups=groups, is_test=self.is_test & ~shared, notes=(*self.notes, note))

    def labeller(self) -> Surrogate:
        if self.surrogate is None:
            raise InputError(f"There are no surrogate labels for {self.name!r}. Give a labeller's labels or scores.")
        return self.surrogate

    def concept_model(self) -> ConceptModel:
        if self.model is None:
            raise InputError(f"There is no model for {self.name!r}. Give one.")
        return self.model

    def auxiliary_set(self) -> "Evidence":
        if self.auxiliary is None:
            raise InputError(f"There is no auxiliary set for {self.name!r}. Give its activations.")
        return self.auxiliary
