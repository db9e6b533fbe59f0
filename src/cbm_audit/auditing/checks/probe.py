"""Whether the projection is at fault, or the backbone (the paper's Definition 1).

A cross-fitted probe on true labels stands for the best projection that these activations and labels allow.
"""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, SURROGATE, TRUTH, Case, Check, CheckResult, Skipped
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.folds import Folds, fold_numbers
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.held_out import HeldOut
from cbm_audit.solvers.ridge import fit_ridge
from cbm_audit.stats.agreement import auroc_gain, auroc_with_interval, sides
from cbm_audit.stats.intervals import Estimate, estimates

MIN_ROWS, MAX_ROWS = 20, 10_000


@dataclass(frozen=True)
class Probe:
    auroc_probe: Estimate
    probe_gain: Estimate  # over the score under audit, on the same rows
    training_rows: int = field(metadata=INTERNAL)
    on_rarer_side: int = field(metadata=INTERNAL)
    features: int = field(metadata=INTERNAL)

    def is_conclusive(self, rules: VerdictRules) -> bool:
        """Tell whether it had enough labels. On few, a probe is only a floor."""
        rows = rules.min_rows_for_probe
        return not np.isnan(self.probe_gain.value) and self.training_rows >= rows and self.on_rarer_side >= rows / 10


def cross_fitted_scores(case: Case, labels: np.ndarray, groups: Groups) -> np.ndarray:
    """(N, K) scores of projections trained on `labels`, each without the scored row and its group."""
    rng = generator("probe", case.seed)
    trainable = np.flatnonzero(~np.isnan(labels).all(axis=1))
    if len(trainable) < MIN_ROWS:
        raise Skipped(f"needs labels for at least {MIN_ROWS} rows")
    rows = np.union1d(at_most(trainable, MAX_ROWS, rng), at_most(case.truth.rows, MAX_ROWS, rng))
    folds = Folds.random(len(rows), rng, groups_of(groups, rows))
    scores = np.full(labels.shape, np.nan, dtype=np.float32)
    scores[rows] = fit_ridge(case.samples.read(rows), labels[rows], folds).out_of_fold
    return scores


def _on_both(case: Case) -> list[np.ndarray] | None:
    """Return the probes of the truth and of the labeller together, which halves the work, if their rows are alike."""
    surrogate = case.evidence.surrogate
    if surrogate is None or (np.isnan(surrogate.as_used).all(axis=1) == case.truth.is_labelled).any():
        return None
    both = np.hstack([case.truth.table, surrogate.as_used])
    return np.hsplit(cross_fitted_scores(case, both, case.samples.groups), 2)


def probe_scores(case: Case) -> np.ndarray:
    both = case.once(_on_both)
    return both[0] if both else cross_fitted_scores(case, case.truth.table, case.samples.groups)


def labellers_projection_scores(case: Case) -> np.ndarray:
    both = case.once(_on_both)
    return both[1] if both else cross_fitted_scores(case, case.get(SURROGATE).as_used, case.samples.groups)


def learning_curve(case: Case) -> list[Estimate]:
    """For each concept, what the probe gained in AUROC from the second half of its true labels."""
    truth, groups = case.truth, case.samples.groups
    in_first_half = fold_numbers(truth.is_labelled, 2, generator("learning curve", case.seed), groups) == 0
    try:
        halved = cross_fitted_scores(case, np.where(in_first_half[:, None], truth.table, np.nan), groups)
    except Skipped:
        return [Estimate()] * len(case.concepts)
    whole = case.once(probe_scores)
    return estimates(auroc_gain(halved[truth.rows], whole[truth.rows], truth.labels, truth.groups, truth.weights))


def compare_with_probe(case: Case, judged: HeldOut) -> list[Probe]:
    probe, truth = case.once(probe_scores), judged.truth
    present, absent = (side.sum(axis=0) for side in sides(probe[case.truth.rows], case.truth.labels))
    probe = np.asfortranarray(probe[truth.rows])
    columns = (
        estimates(auroc_with_interval(probe, truth.labels, truth.groups, truth.weights)),
        estimates(auroc_gain(judged.scores, probe, truth.labels, truth.groups, truth.weights)),
        present + absent,
        np.minimum(present, absent),
        np.full(len(present), case.samples.width),
    )
    return [Probe(*values) for values in zip(*columns, strict=True)]


def _run(case: Case) -> CheckResult[Probe]:
    return CheckResult(compare_with_probe(case, case.held_out))


PROBE = Check("probe", (ACTIVATIONS, TRUTH), _run)
