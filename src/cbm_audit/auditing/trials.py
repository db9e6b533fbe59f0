"""Remedies, each tried on the user's own labels and measured on rows that it didn't see.

A trial is a cheaper form of what `repair` does, from the cross-fitted scores that the audit has anyway.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cbm_audit.auditing.case import Case, Skipped
from cbm_audit.auditing.checks.probe import MAX_ROWS, MIN_ROWS, labellers_projection_scores, probe_scores
from cbm_audit.auditing.checks.rivals import CLASS, TOP_SCORES
from cbm_audit.auditing.prepare import with_out_of_fold_rows
from cbm_audit.core.folds import Folds
from cbm_audit.core.groups import groups_of
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.thresholds import REPAIR_PRECISION, precise_thresholds, presence
from cbm_audit.evidence.held_out import HeldOut, held_out
from cbm_audit.solvers import balanced
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.blending import cross_fitted_blend, standardised
from cbm_audit.solvers.ridge import fit_ridge
from cbm_audit.stats.agreement import auroc_gain
from cbm_audit.stats.intervals import Estimate, difference, estimates
from cbm_audit.stats.precision import average_precision_gain, precision, top_rows
from cbm_audit.stats.rivals import stratified_auroc_gain

Options = dict[str, Any]  # of the repair that carries a remedy out

_BALANCED_ROWS = 3000


@dataclass(frozen=True)
class Trial:
    remedy: str
    measure: str  # the column whose gain it is
    gain: Estimate
    options: Options = field(default_factory=dict)
    auroc_lost: float = 0  # overall, where that is shown


@dataclass(frozen=True, eq=False)
class Trials:
    case: Case
    judged: HeldOut  # the scores to improve on: the model's, or a labeller's projection

    @cached_property
    def _folds(self) -> Folds:
        """The folds of the judged rows."""
        groups = groups_of(self.case.samples.groups, self.judged.truth.rows)
        return Folds.random(len(self.judged.truth), generator("trials", self.case.seed), groups)

    @cached_property
    def _with_all_labels(self) -> Options:
        return {"all_labels": True} if self.case.samples.has_split and self.case.truth.is_uniform else {}

    @cached_property
    def _training_rows(self) -> np.ndarray:
        """Those of a split that have true labels, less any that judge the model."""
        samples, truth = self.case.samples, self.case.truth
        return truth.rows[(samples.is_train & ~samples.is_test)[truth.rows]]

    def _blend(self, *parts: np.ndarray) -> np.ndarray:
        """Of (n, K) scores, and the labeller's projection if there is one."""
        with suppress(Skipped):
            parts += (self.case.once(labellers_projection_scores)[self.judged.truth.rows],)
        if len(parts) == 1:
            return parts[0]
        blended = cross_fitted_blend(standardised(np.array(parts)), self.judged.truth.labels, self._folds)
        return np.where(np.isnan(parts[0]), np.nan, blended)

    @cached_property
    def _refits(self) -> list[tuple[np.ndarray, Options]]:
        """(n, K) scores with their options. The first leaves a split's test rows to judge the result, if it can."""
        case, rows = self.case, self.judged.truth.rows
        found: list[tuple[np.ndarray, Options]] = []
        if len(self._training_rows) >= MIN_ROWS:
            train = at_most(self._training_rows, MAX_ROWS, generator("trial rows", case.seed))
            folds = Folds.random(len(train), generator("trials", case.seed), groups_of(case.samples.groups, train))
            refit = fit_ridge(case.samples.read(train), case.truth.table[train], folds)
            scores = refit.layer(case.samples.read(rows))
            _, among_judged, among_trained = np.intersect1d(rows, train, return_indices=True)
            scores[among_judged] = np.nan_to_num(refit.out_of_fold[among_trained])
            found.append((self._blend(scores), {}))
        own = [self.judged.scores] if case.evidence.model else []  # bare scores can't be part of a new model
        found.append((self._blend(case.once(probe_scores)[rows], *own), self._with_all_labels))
        return found

    @cached_property
    def _with_training_rows(self) -> "Trials":
        """Training rows judge a refit too, where the model has out-of-fold scores for them."""
        wider = with_out_of_fold_rows(self.case, needed=np.inf)
        if wider is self.case:
            return self
        return Trials(self.case, held_out(wider.evidence, self.case.samples.groups, wider.judges))

    def share_work(self, *, balancing: bool) -> None:
        """Does the work that all concepts share, so that their trials can then run side by side."""
        _ = self._with_training_rows._refits, balancing and self._for_balancing

    def refit_gains(self, concept: int, measure: str, strata: np.ndarray | None) -> list[tuple[Estimate, Options]]:
        """Training rows may differ from test rows. So where the test rows show no gain at all, they alone count."""
        wider, found = self._with_training_rows, []
        is_tested = self.case.samples.is_test[wider.judged.truth.rows]
        for scores, options in wider._refits:
            gain = wider.gain(concept, np.where(is_tested, scores[:, concept], np.nan), measure, strata)
            if gain.value > 0 and not is_tested.all():
                gain = wider.gain(concept, scores[:, concept], measure, strata)
            found.append((gain, options))
        return found

    def gain(self, concept: int, scores: np.ndarray, measure: str, strata: np.ndarray | None = None) -> Estimate:
        """Of (n,) scores over the judged ones."""
        truth, before = self.judged.truth, self.judged.scores[:, concept]
        labels, weights = truth.labels[:, concept], truth.weights[:, concept]
        if strata is not None and measure == "auroc_apart":
            return stratified_auroc_gain(before, scores, labels, strata[truth.rows], truth.groups, weights)
        if measure == "average_precision":
            return average_precision_gain(before, scores, labels, truth.groups, weights)
        return estimates(auroc_gain(before[:, None], scores[:, None], labels[:, None], truth.groups, weights[:, None]))[
            0
        ]

    def strata(self, concept: int, within: str) -> np.ndarray:
        """(N,) with -1 for unknown."""
        case = self.case
        if within == CLASS:
            return case.classes
        if within == TOP_SCORES:
            return top_rows(case.evidence.scores.values[:, [concept]], case.truth.table[:, [concept]])[:, 0] * 1
        return np.nan_to_num(case.truth.table[:, case.concepts.index(within)], nan=-1).astype(int)

    @cached_property
    def _for_balancing(self) -> tuple[np.ndarray, np.ndarray, Folds]:
        """Labelled rows, their leading principal components, and their folds."""
        case, rng = self.case, generator("balanced trials", self.case.seed)
        rows = np.union1d(
            *(at_most(part, _BALANCED_ROWS // 2, rng) for part in (self.judged.truth.rows, self._training_rows))
        )
        folds = Folds.random(len(rows), rng, groups_of(case.samples.groups, rows))
        return rows, Basis.of(case.samples.read(rows)).leading(balanced.AXES).rows, folds

    def balanced(self, concept: int, within: str, measure: str) -> Trial:
        rows, values, folds = self._for_balancing
        strata, scores = self.strata(concept, within), np.full(len(self.case.samples), np.nan)
        refit = balanced.fit_balanced(values, self.case.truth.table[rows, concept], strata[rows], folds)
        scores[rows] = np.nan_to_num(refit.out_of_fold[:, 0])
        gain = self.gain(concept, scores[self.judged.truth.rows], measure, strata)
        overall = self.gain(concept, scores[self.judged.truth.rows], "auroc")
        lost = -overall.value if overall.high < 0 else 0
        return Trial("balance", measure, gain, {"balance_within": within} | self._with_all_labels, lost)

    def threshold(self, concept: int, measure: str) -> Trial:
        """A model's threshold is set as `repair` sets it, and that of bare scores as the rule 'tuned' does."""
        truth, own = self.judged.truth.of_concepts(np.array([concept])), [concept]
        scores, least = self.judged.scores[:, own], REPAIR_PRECISION if self.case.evidence.model else 0

        def answer(fold: np.ndarray) -> np.ndarray:
            cuts = precise_thresholds(scores[~fold], truth.labels[~fold], truth.weights[~fold], least)
            return presence(scores[fold], cuts)

        answers = self._folds.out_of_fold(answer)
        pair = presence(scores, self.judged.thresholds[own]), answers
        if measure == "precision":
            old, new = (
                estimates(precision(each, truth.labels, np.array([0.5]), truth.groups, truth.weights))[0]
                for each in pair
            )
            gain = difference(new, old)
        else:
            gain = estimates(auroc_gain(*pair, truth.labels, truth.groups, truth.weights))[0]
        return Trial("threshold", measure, gain, {"only_thresholds": True} | self._with_all_labels)
