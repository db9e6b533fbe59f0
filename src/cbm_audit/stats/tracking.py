"""How well each score tracks a sample of true labels, with the intervals that suit how the sample was drawn."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.thresholds import presence
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.stats import label_errors
from cbm_audit.stats.agreement import Compared, auroc_with_interval, by_concept, rates
from cbm_audit.stats.intervals import Estimate, estimates, estimates_in
from cbm_audit.stats.precision import average_precision, firing_cuts, precision
from cbm_audit.stats.stratified import MEASURES, bootstrap_limits

MOST_UNANSWERED = 0.25  # with more of the rows in strata that have no label, nothing is estimated


def score_metrics(scores: np.ndarray, truth: LabelSample, thresholds: np.ndarray) -> list[dict[str, Estimate]]:
    """For each concept, the `MEASURES` of (n, K) scores that follow the sample's rows."""
    labels, design = truth.labels, (truth.groups, truth.weights)
    cuts = firing_cuts(scores, labels, thresholds, truth.weights)
    at_cuts = rates(presence(scores, cuts), labels, *design)
    columns = (
        estimates(auroc_with_interval(scores, truth.graded, *design)),
        estimates(average_precision(scores, labels, *design)),
        estimates(precision(scores, labels, cuts, *design)),
        [missed.complement() for missed in estimates_in(at_cuts, "miss_rate")],
        estimates_in(at_cuts, "balanced_accuracy"),
    )
    found = [dict(zip(MEASURES, values, strict=True)) for values in zip(*columns, strict=True)]
    if not truth.is_uniform:
        found = _with_stratified_intervals(found, scores, truth, cuts)
    for concept in np.flatnonzero(np.isnan(thresholds)):
        found[concept]["balanced_accuracy"] = Estimate()
    return found


def measured_label_errors(truth: LabelSample) -> label_errors.LabelErrors:
    """Of a sample that was drawn by strata. Its `raters` must be in the order in which they voted."""
    votes = np.array(list(truth.raters.values()) or [truth.labels])
    return label_errors.label_errors_in(np.where(np.isnan(truth.labels), np.nan, votes), truth.strata)


def _limits(
    concept: Compared, number: int, truth: LabelSample, found: label_errors.LabelErrors, cut: float
) -> np.ndarray:
    """Where raters may err on the same images as the score, they hide some of its errors.

    The lower limit is then at most 1 - (1 - L) / (1 - 2 e), for the limit L of the first votes and the slip rate e.
    """
    cells = concept.rows, number
    if not found.rates[number]:
        return bootstrap_limits(concept, truth.strata[cells], cut)
    lows, highs = bootstrap_limits(
        concept, truth.strata[cells], cut, label_errors.log_ratios(found.leads[cells], found.rates[number])
    )
    if not found.are_random[number]:
        at_first = replace(concept, present=found.first[cells] == 1)
        errors = 1 - bootstrap_limits(at_first, truth.strata[cells], cut)[0]
        lows = np.minimum(lows, 1 - errors / (1 - 2 * found.rates[number]))
    return np.array([lows, highs])


def _with_stratified_intervals(
    found: list[dict[str, Estimate]], scores: np.ndarray, truth: LabelSample, cuts: np.ndarray
) -> list[dict[str, Estimate]]:
    """AUROC and average precision have limits even where all labels agree, which can refute a concept."""
    redone, measured = [], measured_label_errors(truth)
    for number, concept in enumerate(by_concept(scores, truth.labels, truth.groups, truth.weights)):
        if not len(concept.rows) or truth.unanswered[number] > MOST_UNANSWERED:
            redone.append(dict.fromkeys(MEASURES, Estimate()))
            continue
        values = np.array([found[number][name].value for name in MEASURES])
        limits = _limits(concept, number, truth, measured, cuts[number])
        centres = np.where(np.isnan(values), limits.mean(axis=0), values)
        lows, highs = np.clip(centres + (limits - centres) * np.sqrt(concept.design_effects.max()), 0, 1)
        measures = dict(zip(MEASURES, estimates((values, np.fmin(lows, values), np.fmax(highs, values))), strict=True))
        redone.append(measures | {name: Estimate() for name in MEASURES[2:] if np.isnan(measures[name].value)})
    return redone
