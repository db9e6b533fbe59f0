"""Repair of covariate shift, from unlabelled target data alone.

Shift moves a concept's scores far more than it turns its direction, so each shifted concept gets a new threshold
between the two modes of its target scores. docs/repair.md compares this with the alternatives.
"""

from dataclasses import replace

import numpy as np

from cbm_audit.auditing.checks.auxiliary_accuracy import is_worse_than, on_auxiliary
from cbm_audit.auditing.prepare import prepare
from cbm_audit.core.arrays import known_mean
from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import groups_of, separate_groups
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.thresholds import best_thresholds, presence, two_modes
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.ordering import arranged
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.repairs.evaluation import before_and_after
from cbm_audit.stats.divergence import MIN_ROWS, score_divergence

NEEDS_REFIT = "the shift lowered its AUROC, so it needs a refit on true labels of the target"
_TWO_MODES = 2 / 3  # the best cut explains 0.64 of a normal distribution's variance


def _ranking_was_lost(evidence: Evidence, source: Evidence, model: ConceptModel) -> np.ndarray:
    """(U,) by the audit's own test, which needs true labels in both sets."""
    there, here = (on_auxiliary(model, side, model.thresholds) for side in (source, evidence))
    lost = [
        is_worse_than(new.auroc_auxiliary, old.auroc_auxiliary, VerdictRules())
        for old, new in zip(there, here, strict=True)
    ]
    return np.array(lost[: len(model.concept_names)])


def _fitting_and_test_rows(samples: Samples, has_truth: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Without a split, up to half the rows or groups are set aside if they have true labels."""
    if samples.has_split:
        return np.flatnonzero(samples.is_train), np.flatnonzero(samples.is_test & has_truth)
    groups = np.arange(len(samples)) if samples.groups is None else samples.groups
    set_aside = at_most(np.unique(groups[has_truth]), len(np.unique(groups)) // 2, generator("shift repair", seed))
    is_set_aside = np.isin(groups, set_aside)
    return np.flatnonzero(~is_set_aside), np.flatnonzero(is_set_aside & has_truth)


def repair_thresholds(evidence: Evidence, seed: int) -> ConceptModel:
    """Move the shifted concepts' thresholds, on the target's training rows."""
    evidence = arranged(evidence)
    model, auxiliary, samples = evidence.model, evidence.auxiliary, evidence.samples
    if model is None or auxiliary is None:
        raise InputError("A shift repair needs a model, and the auxiliary set that it was learnt on. Give both.")
    count, old = len(model.concept_names), model.thresholds
    source, scores = model.concept_scores(auxiliary.samples.activations), evidence.scores.values
    train, test = _fitting_and_test_rows(samples, evidence.truth.is_labelled, seed)
    target = scores[train]
    if min(len(source), len(target)) < 2 * MIN_ROWS:
        raise InputError(
            f"Got {len(source)} auxiliary and {len(target)} target rows to fit on. A shift repair needs "
            f"{2 * MIN_ROWS} of each."
        )

    # A concept that is only rarer in the target needs no repair. Its own predictions stand in for missing labels.
    given = auxiliary.truth.table[:, :count]
    labels = np.where(np.isnan(given).all(axis=0), presence(source, old), given)
    old = np.where(np.isnan(old), best_thresholds(source, given), old)
    groups = separate_groups(auxiliary.samples.groups, groups_of(samples.groups, train))
    shifts = [score_divergence(source[:, k], target[:, k], labels[:, k], seed, groups) for k in range(count)]
    shifted = np.array([shift.low > 0 for shift in shifts])
    between, separation = two_modes(target)
    share = known_mean(presence(target, old), axis=0)
    # Cutting a single mode in two would call half the images positive for a rare or absent concept.
    moved = (shifted | np.isnan(old)) & (separation > _TWO_MODES)
    lost = _ranking_was_lost(evidence, auxiliary, model)
    action = np.select(
        [moved & lost, moved, lost, shifted | np.isnan(old)],
        [
            f"threshold re-fitted, but {NEEDS_REFIT}",
            "threshold re-fitted",
            f"kept: {NEEDS_REFIT}",
            "kept: its scores have one mode",
        ],
        "kept: its scores are distributed as before",
    )
    cuts = np.where(moved, between, old)

    case = prepare(evidence, VerdictRules(), seed)
    is_tested = np.isin(case.samples.positions, samples.positions[test])
    tested = case.held_out.truth.among(is_tested[case.held_out.truth.rows, None]).of_concepts(np.arange(count))
    judged = case.evidence.scores.values
    table = before_and_after(model.concept_names, (judged, old), (judged, cuts), tested).assign(
        action=action,
        divergence=[shift.estimate for shift in shifts],
        mode_separation=separation,
        share_present_before=share,
        share_present_after=known_mean(presence(target, cuts), axis=0),
    )
    return replace(model.recentred(cuts), evaluation=table, repairs=(*model.repairs, "shift"))
