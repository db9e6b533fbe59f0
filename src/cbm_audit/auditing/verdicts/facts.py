"""What the checks found about one concept, as the yes-or-no questions that the rules ask.

An undefined measure is NaN and fails every comparison. So each question is put in the way that NaN can neither pass a
concept nor convict it.

A loss to a rival counts from `min_rows_apart` effective rows, or from `min_per_side` if the whole interval of the
stratified AUROC is below `good_auroc_apart`. A rival that leaves fewer than max(`min_rows_apart`, 0.0075 n), and under
half of those that an unrelated one would, is inseparable unless those few rows show the requirement.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.checks.auxiliary_accuracy import OnAuxiliary, is_worse_than
from cbm_audit.auditing.checks.confusions import Confused
from cbm_audit.auditing.checks.divergence_by_concept import Shift
from cbm_audit.auditing.checks.label_agreement import Agreement
from cbm_audit.auditing.checks.label_projection import Projection
from cbm_audit.auditing.checks.model_concepts import ScoreMetrics
from cbm_audit.auditing.checks.probe import Probe
from cbm_audit.auditing.checks.rivals import Rival
from cbm_audit.auditing.checks.surrogate_errors import ErrorLink
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.verdict import Reason, because
from cbm_audit.stats.intervals import Estimate

_CLEARLY_EXPLAINS = 0.25  # of the variance of a score's normal scores
_FAR_BETTER = 5  # times the variance that the name explains
_LEAD_LEFT = 0.5  # a score reads its rival only if it keeps at most this share of its lead over chance
_FLAT_TOP = 0.4  # the share of a score's lead over chance that is left among its top rows
_SOME_SIGNAL = 0.65
_MOST_UNSURE = 0.25
_FLAT_CURVE, _FLAT_CURVE_LIMIT = 0.01, 0.03  # what doubling the labels may gain: the estimate, and its upper limit
_ROWS_PER_FEATURE = 20  # on the rarer side. With as many, a linear probe has nothing left to learn.


def _too_few_rows(rows: int, positives: int, rules: VerdictRules) -> Reason | None:
    """Return why these labels can't carry a verdict, if they can't."""
    if rows < rules.min_truth:
        return because("few_rows", rows=rows, needed=rules.min_truth)
    if min(positives, rows - positives) < rules.min_per_side:
        return because("few_on_a_side", present=positives, absent=rows - positives, needed=rules.min_per_side)
    return None


@dataclass(frozen=True)
class LabelFacts:
    """A labeller's labels for one concept."""

    name: str
    rules: VerdictRules
    found: Agreement
    link: ErrorLink | None
    confused: Confused
    follows_class: bool
    projection: Projection | None

    @property
    def agreement(self) -> Estimate:
        return self.found.agreement

    @property
    def measure(self) -> str:
        return "balanced accuracy" if self.found.is_binary else "AUROC"

    @property
    def error(self) -> float:
        return 1 - self.agreement.value

    @property
    def too_few(self) -> Reason | None:
        return _too_few_rows(self.found.n_label_truth, self.found.n_label_positives, self.rules)

    @property
    def are_systematic(self) -> bool:
        """Continuous scores always carry something of the image beside the concept, so only labels can be."""
        if self.link is None or not self.link.systematic or not self.found.is_binary:
            return False
        # `effect` understates the link when rows are few for their width, but no link below about 3 / sqrt(N) is found.
        return max(self.link.effect, 3 / np.sqrt(self.found.n_label_truth)) >= self.rules.min_effect

    @property
    def errors_are_learnt(self) -> bool:
        """They are systematic, and the projection's yes or no isn't shown to escape them."""
        accuracy = self.projection.projection_balanced_accuracy if self.projection else np.nan
        return self.are_systematic and not accuracy > 1 - self.rules.large_error

    @property
    def are_poor(self) -> bool:
        has_errors = self.agreement.high < 1 - self.rules.small_error
        return not self.too_few and (has_errors or self.are_systematic or self.confused.confused_with is not None)

    @property
    def confusion(self) -> tuple[Reason, ...]:
        found = self.confused
        if found.confused_with is None:
            return ()
        reason = because(
            "confused_labels" if self.found.is_binary else "confused_scores",
            name=self.name,
            where=found.confusion_where,
            other=found.confused_with,
            is_class=found.confusion_kind == "class",
            is_raised=found.confusion_effect > 0,
            size=abs(found.confusion_effect) * (100 if self.found.is_binary else 1),
        )
        return (reason,)


@dataclass(frozen=True)
class ShiftFacts:
    rules: VerdictRules
    sets_differ: bool  # as wholes
    along: Shift
    on_auxiliary: OnAuxiliary | None

    @property
    def is_large(self) -> bool:
        return self.along.divergence.low >= self.rules.large_divergence

    @property
    def reason(self) -> Reason:
        return because("shifted", divergence=self.along.divergence.value)


@dataclass(frozen=True)
class ScoreFacts:
    """One concept's score: a model's, or that of the projection which a labeller would give."""

    rules: VerdictRules
    metrics: ScoreMetrics
    rival: Rival
    # The rest only explain a verdict.
    probe: Probe | None = None
    labels: LabelFacts | None = None  # those that it was trained on
    shift: ShiftFacts | None = None
    refit_gain: float = 0  # if one was shown
    new_threshold_helps: bool = False
    follows_labeller: Estimate = field(default_factory=Estimate)
    doubling_gain: Callable[[], Estimate] = Estimate  # of the probe. It takes more fits, so it is asked for last.

    @property
    def auroc(self) -> Estimate:
        return self.metrics.auroc

    @property
    def average_precision(self) -> Estimate:
        return self.metrics.average_precision

    @property
    def stratified_auroc(self) -> Estimate:
        return self.rival.auroc_apart

    @property
    def balanced_accuracy(self) -> Estimate:
        return self.metrics.balanced_accuracy

    @property
    def precision_at_threshold(self) -> Estimate:
        return Estimate() if np.isnan(self.balanced_accuracy.value) else self.metrics.precision

    @property
    def too_few(self) -> Reason | None:
        if not self.metrics.is_sequential:
            return _too_few_rows(self.metrics.n_model_truth, self.metrics.n_model_positives, self.rules)
        if np.isnan(self.auroc.high):
            return because("unanswered_range")
        if np.isnan(self.auroc.value) and not self.is_mostly_wrong:
            return because("same_answers", count=self.metrics.n_model_truth)
        return None

    @property
    def has_many_unsure(self) -> bool:
        unsure = self.metrics.n_unsure
        return unsure > _MOST_UNSURE * (unsure + self.metrics.n_model_truth)

    @property
    def too_few_clusters(self) -> Reason | None:
        """Few groups can still refute a concept, but can't pass it."""
        present, absent = self.metrics.positive_clusters, self.metrics.negative_clusters
        if min(present, absent) >= self.rules.min_per_side:
            return None
        kind = "few_clusters" if self.metrics.is_clustered else "few_on_a_side"
        return because(kind, present=present, absent=absent, needed=self.rules.min_per_side)

    @property
    def loses_to_rival(self) -> bool:
        return self.stratified_auroc.value < self.rules.good_auroc_apart

    @property
    def reads_its_rival(self) -> bool:
        """A score with no signal also falls to chance, and an inverted one below it. Neither reads the rival."""
        owes_it_to_rival = self.auroc.value >= self.rules.bad_auroc and self.stratified_auroc.high < self.auroc.value
        rival_explains = self.rival.explained >= max(_CLEARLY_EXPLAINS, 2 * self.rival.explained_by_name)
        is_inverted = self.auroc.value <= 1 - self.rules.bad_auroc
        is_better_name = self.rival.is_class or self.rival.explained > self.rival.explained_by_name
        loses_most = self.stratified_auroc.value < max(
            0.5 + _LEAD_LEFT * (self.auroc.value - 0.5), self.rules.chance_agreement
        )
        return (
            self.loses_to_rival
            and loses_most
            and (owes_it_to_rival or rival_explains)
            and is_better_name
            and not is_inverted
        )

    @property
    def follows_another_concept(self) -> bool:
        """A weak score has little AUROC to lose to a rival, so the share of its variance must show what it reads."""
        bar = max(_CLEARLY_EXPLAINS, _FAR_BETTER * self.rival.explained_by_name)
        return not self.rival.is_class and self.rival.explained >= bar and self.auroc.value < self.rules.bad_auroc

    @property
    def reads_only_its_rival(self) -> bool:
        is_near_chance = (
            self.stratified_auroc.value < self.rules.chance_agreement
            and self.stratified_auroc.high < self.rules.bad_auroc
        )
        return self.reads_its_rival and is_near_chance and self.rival.rows_apart >= self.rules.min_rows_apart

    @property
    def is_too_broad(self) -> bool:
        """It finds the concept, but among the images that it finds it can't tell which have it."""
        lead = self.auroc.value - 0.5
        top = self.metrics.auroc_at_the_top
        has_flat_top = (
            self.auroc.value >= _SOME_SIGNAL and top.value - 0.5 < _FLAT_TOP * lead and top.high < self.auroc.value
        )
        is_imprecise = self.metrics.precision.high < self.rules.good_average_precision
        is_swamped = self.auroc.value >= self.rules.good_auroc and self.is_mostly_wrong
        return (has_flat_top and is_imprecise and not self.ranks_well) or is_swamped

    @property
    def is_mostly_wrong(self) -> bool:
        return self.average_precision.high < self.rules.bad_average_precision

    @property
    def tracks_well(self) -> bool:
        is_precise = self.average_precision.value >= self.rules.good_average_precision
        return self.auroc.value >= self.rules.good_auroc and is_precise

    @property
    def ranks_well(self) -> bool:
        return self.tracks_well and not self.loses_to_rival

    @property
    def falls_short(self) -> bool:
        """Whether it can be measured, and a remedy could bring it nearer to a pass."""
        return not self.too_few and not (self.ranks_well and self.is_sure and not self.threshold_seems_off)

    @property
    def is_sure(self) -> bool:
        floors = self.rules.floors(of_review=self.metrics.is_sequential)
        return self.auroc.low >= floors[0] and self.average_precision.low >= floors[1] and not self.has_many_unsure

    @property
    def threshold_seems_off(self) -> bool:
        misses = self.balanced_accuracy.value < self.rules.good_balanced_accuracy
        return misses or self.precision_at_threshold.value < self.rules.good_precision

    @property
    def threshold_is_shown_off(self) -> bool:
        misses = self.balanced_accuracy.high < self.rules.good_balanced_accuracy
        return self.ranks_well and (misses or self.precision_at_threshold.high < self.rules.good_precision)

    @property
    def could_still_pass(self) -> bool:
        """No interval lies wholly below its bar."""
        bars = (
            (self.auroc, self.rules.good_auroc),
            (self.average_precision, self.rules.good_average_precision),
            (self.stratified_auroc, self.rules.good_auroc_apart),
        )
        return not any(estimate.high < bar for estimate, bar in bars)

    @property
    def probe_is_better(self) -> bool:
        gain = self.probe.probe_gain if self.probe else Estimate()
        # Any weak score gains a little from more labels. That shows a poor projection only if it could then pass.
        refit_mends_it = self.refit_gain > 0 and self.auroc.value + self.refit_gain >= self.rules.good_auroc
        return refit_mends_it or (gain.low > 0 and gain.value >= self.rules.min_probe_gain)

    @property
    def gain_is_ruled_out(self) -> bool:
        """Whether a refit on this many labels is shown to give no useful gain."""
        if self.probe is None or not self.probe.is_conclusive(self.rules) or self.refit_gain > 0:
            return False
        return (
            self.probe.probe_gain.high < self.rules.useful_gain
            or self.probe.auroc_probe.high < self.rules.chance_agreement
        )

    @property
    def backbone_is_the_limit(self) -> bool:
        """A useful gain is ruled out, and the probe's learning curve is flat."""
        if self.probe is None or not self.gain_is_ruled_out:
            return False
        if self.probe.on_rarer_side >= _ROWS_PER_FEATURE * self.probe.features:
            return True
        gain = self.doubling_gain()
        return gain.value < _FLAT_CURVE and gain.high < _FLAT_CURVE_LIMIT

    @property
    def probe_auroc(self) -> float:
        return self.probe.auroc_probe.value if self.probe else np.nan

    @property
    def on_auxiliary(self) -> OnAuxiliary:
        known = self.shift.on_auxiliary if self.shift and self.shift.sets_differ else None
        return known or OnAuxiliary(Estimate(), np.nan)

    @property
    def ranking_was_lost_to_shift(self) -> bool:
        """It is good on the auxiliary set and worse here, and not because the backbone is blind here."""
        is_worse_here = is_worse_than(self.auroc, self.on_auxiliary.auroc_auxiliary, self.rules)
        return is_worse_here and not self.ranks_well and (self.probe_is_better or not self.gain_is_ruled_out)

    @property
    def threshold_was_moved_by_shift(self) -> bool:
        was_right = self.on_auxiliary.balanced_accuracy_auxiliary >= self.rules.good_balanced_accuracy
        is_worse_here = self.balanced_accuracy.high < self.on_auxiliary.balanced_accuracy_auxiliary
        return self.ranks_well and was_right and is_worse_here and self.threshold_seems_off

    @property
    def shift_is_the_only_lead(self) -> bool:
        """Without auxiliary labels, all that shows is how far the scores moved."""
        if self.shift is None or not self.shift.is_large or not np.isnan(self.on_auxiliary.auroc_auxiliary.value):
            return False
        return self.probe_is_better or self.threshold_is_shown_off

    @property
    def labels_are_to_blame(self) -> bool:
        return self.labels is not None and self.labels.are_poor and self.probe_is_better

    @property
    def has_learnt_label_errors(self) -> bool:
        """Its labels have large errors, and its score follows them, while the activations would allow better."""
        if self.labels is None or not self.labels.are_poor or self.labels.error < self.rules.large_error:
            return False
        allows_better = self.ranks_well or self.probe_is_better or self.probe_auroc >= self.rules.good_auroc
        return allows_better and self.follows_labeller.low > self.rules.chance_agreement
