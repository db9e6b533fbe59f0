"""Remedies, each fitted on the labels that a repair would use, and measured on the rows that judge the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.core.groups import count_groups
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.thresholds import presence
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.remedies.refitter import MIN_GROUPS, Fix, Refitter, labels_to_fit, strata_within
from cbm_audit.stats.agreement import auroc_gain
from cbm_audit.stats.intervals import Estimate, difference, estimates
from cbm_audit.stats.precision import average_precision_gain, precision
from cbm_audit.stats.rivals import stratified_auroc_gain

_MAX_ROWS = 10_000  # of more, a trial takes a sample, which only understates what the repair gains


@dataclass(frozen=True)
class Aim:
    """The measure that a remedy is to raise."""

    measure: str  # a column of the audit
    within: str = ""  # what a stratified AUROC holds fixed


@dataclass(frozen=True)
class Trial:
    fix: Fix
    aim: Aim
    gain: Estimate
    auroc_lost: float = 0  # overall, where that is shown


def gain_in(aim: Aim, case: Case, concept: int, before: np.ndarray, threshold: float, after: np.ndarray) -> Estimate:
    """Return what one concept's (N,) scores `after`, whose threshold is 0, gain on the rows that judge it.

    A gain is claimed for more images of the same classes, so classes aren't the observations, whatever their labels.
    """
    truth = case.held_out.truth.with_groups(case.samples.groups)
    old, new, labels, weights = (
        before[truth.rows],
        after[truth.rows],
        truth.labels[:, concept],
        truth.weights[:, concept],
    )
    if aim.measure == "auroc_apart":
        strata = strata_within(aim.within, concept, case.evidence, case.classes, truth)
        return stratified_auroc_gain(old, new, labels, strata, truth.groups, weights)
    if aim.measure == "average_precision":
        return average_precision_gain(old, new, labels, truth.groups, weights)
    if aim.measure != "auroc":
        old, new = presence(old, np.array(threshold)), presence(new, np.array(0))
    labels, weights = labels[:, None], weights[:, None]
    if aim.measure == "precision":
        found = (precision(each[:, None], labels, np.array([0.5]), truth.groups, weights) for each in (new, old))
        return difference(*(estimates(each)[0] for each in found))
    return estimates(auroc_gain(old[:, None], new[:, None], labels, truth.groups, weights))[0]


def training_labels(case: Case) -> LabelSample | None:
    """Return the labels that a printed repair may learn from, or None if they are too few.

    An outside site without a split has none: its rows are there to test.
    """
    truth = labels_to_fit(case.evidence)
    is_outside_site = case.evidence.auxiliary is not None and not case.samples.has_split
    if is_outside_site or count_groups(truth.groups, np.ones(len(truth), dtype=bool)) < MIN_GROUPS:
        return None
    rows = at_most(truth.rows, _MAX_ROWS, generator("trial rows", case.seed))
    return truth if len(rows) == len(truth) else truth.among(np.isin(truth.rows, rows)[:, None])


@dataclass(frozen=True, eq=False)
class Trials:
    case: Case
    refitter: Refitter

    @cached_property
    def _judged_values(self) -> np.ndarray:
        return self.case.samples.read(self.case.held_out.truth.rows)

    def share_work(self, kinds: set[str]) -> None:
        self.refitter.share_work(kinds)
        _ = self._judged_values

    def _after(self, concept: int, fix: Fix) -> np.ndarray:
        """Return (N,) scores of the rows that judge, none of which has seen its row's label; NaN without a fit."""
        refitter, scores = self.refitter, np.full(len(self.case.samples), np.nan)
        if fix.kind == "threshold":
            scores = refitter.before[0][:, concept].astype(float)
            cut, centred = refitter.new_threshold(concept, scores[refitter.truth.rows])
            scores -= cut
            scores[refitter.truth.rows] = centred
        elif found := refitter.fixed(concept, fix):
            scores[self.case.held_out.truth.rows] = found.layer(self._judged_values)[:, 0]
            scores[refitter.truth.rows] = found.out_of_fold[:, 0]
        return scores

    def run(self, concept: int, fix: Fix, aim: Aim) -> Trial:
        (scores, thresholds), after = self.refitter.before, self._after(concept, fix)

        def gain(aim: Aim) -> Estimate:
            return gain_in(aim, self.case, concept, scores[:, concept], thresholds[concept], after)

        overall = gain(Aim("auroc")) if fix.kind == "balance" else Estimate()
        return Trial(fix, aim, gain(aim), -overall.value if overall.high < 0 else 0)
