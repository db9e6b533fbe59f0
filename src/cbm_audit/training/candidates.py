"""One set of features, with every concept fitted and calibrated on it, and judged on the training rows alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.verdicts.judge import judge
from cbm_audit.core.thresholds import REPAIR_PRECISION, precise_thresholds
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.fitted import FittedRows
from cbm_audit.data.scores import Scores
from cbm_audit.data.verdict import Verdict
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import training_rows
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.remedies.refitter import Block, Refitter, labels_to_fit
from cbm_audit.solvers.classifiers import fit_logistic, has_both_sides
from cbm_audit.solvers.linear import Linear


def _calibration(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (K,) slopes and offsets that turn out-of-fold scores into log-odds (Platt, 1999)."""
    slopes, offsets = np.ones(labels.shape[1]), np.zeros(labels.shape[1])
    for concept in np.flatnonzero(has_both_sides(labels) & (np.ptp(scores, axis=0) > 0)):
        fitted = fit_logistic(scores[:, [concept]], labels[:, [concept]], l2=1 / len(labels))
        slopes[concept] = max(fitted.weights[0, 0], 1e-3)  # a score below chance is noise, and not upside down
        offsets[concept] = fitted.bias[0] + (fitted.weights[0, 0] - slopes[concept]) * scores[:, concept].mean()
    return slopes, offsets


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    evidence: Evidence  # of all N rows
    model: ConceptModel  # of all K concepts, whose scores are log-odds
    scores: np.ndarray  # (N, K) none of which has seen its own row's true label
    case: Case  # of the training rows, with those scores

    @classmethod
    def fit(cls, name: str, evidence: Evidence, seed: int, blocks: list[Block] | None = None) -> "Candidate":
        """Fit as a repair does. `blocks` has the features that each concept may read, if not all."""
        samples, truth = evidence.samples, labels_to_fit(evidence)
        found = replace(Refitter.of(evidence, truth, seed), blocks=blocks).plain
        slopes, offsets = _calibration(found.out_of_fold, truth.labels)
        layer = Linear(found.layer.weights * slopes[:, None], found.layer.bias * slopes + offsets)
        out_of_fold = found.out_of_fold * slopes + offsets
        thresholds = precise_thresholds(out_of_fold, truth.labels, truth.weights, REPAIR_PRECISION)
        # Every training row helps to choose, so the record has no out-of-fold scores that could let it judge.
        record = FittedRows.of(samples.activations, samples.is_train, samples.is_train)
        model = ConceptModel(evidence.concepts, (layer,), thresholds, space=samples.activations.space, fitted=(record,))
        scores = model.concept_scores(samples.activations)
        scores[truth.rows] = out_of_fold
        own = scores[samples.is_train]
        training = replace(
            training_rows(evidence), surrogate=None, scores=Scores(own, own, model.concept_names, thresholds)
        )
        case = prepare(training, VerdictRules(), seed)
        return cls(name, evidence, model, scores, replace(case, is_out_of_fold=case.judges))

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [judge(self.case, concept, tries_remedies=False) for concept in range(len(self.case.concepts))]

    @property
    def passes(self) -> np.ndarray:
        return np.array([verdict.grade == "faithful" for verdict in self.verdicts])

    @property
    def aurocs(self) -> np.ndarray:
        rows = self.case.result_if_possible(MODEL_CONCEPTS).rows
        return np.array([row.auroc.value for row in rows]) if rows else np.full(len(self.verdicts), np.nan)

    @property
    def merit(self) -> tuple[int, float]:
        """The candidate with the most passes is chosen, and of those the one with the highest mean AUROC."""
        return int(self.passes.sum()), float(np.nan_to_num(self.aurocs, nan=0.5).mean())

    def kept(self, keep: str) -> np.ndarray:
        """Return the positions of the concepts that the head reads."""
        return np.flatnonzero(self.passes if keep == "faithful" else self.model.layers[0].weights.any(axis=1))

    def as_yes_or_no(self, concepts: np.ndarray) -> np.ndarray:
        """Return (N, J) scores that say no more than yes or no: each is the training mean of its side of the cut."""
        scores, is_train = self.scores[:, concepts], self.evidence.samples.is_train[:, None]
        is_present = scores > np.nan_to_num(self.model.thresholds[concepts])
        sides = is_present & is_train, ~is_present & is_train
        return np.where(is_present, *((scores * side).sum(axis=0) / np.maximum(side.sum(axis=0), 1) for side in sides))
