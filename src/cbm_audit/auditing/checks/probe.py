"""The third question: is the projection at fault, or the backbone? (The paper's Definition 1.)

A cross-fitted probe on true labels stands for the best projection that these activations allow.
"""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, TRUTH, Case, Check, Found, Skipped
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.groups import groups_of
from cbm_audit.core.seeds import at_most, fold_numbers, generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats.agreement import auroc_gain, auroc_with_interval, sides
from cbm_audit.stats.intervals import Estimate, estimates
from cbm_audit.stats.probes import cross_fitted_probes

_FOLDS = 5
_MIN_ROWS, _MAX_ROWS = 20, 20_000


@dataclass(frozen=True)
class Probe:
    auroc_probe: Estimate
    probe_gain: Estimate  # over the score under audit, on the same rows
    training_rows: int = field(metadata=INTERNAL)
    on_rarer_side: int = field(metadata=INTERNAL)


def cross_fitted_scores(evidence: Evidence, labels: np.ndarray, seed: int) -> np.ndarray:
    """(N, K) scores of projections trained on `labels`, each without the scored row and its group."""
    rng = generator("probe", seed)
    trainable = np.flatnonzero(~np.isnan(labels).all(axis=1))
    if len(trainable) < _MIN_ROWS:
        raise Skipped(f"needs labels for at least {_MIN_ROWS} rows")
    judged = np.flatnonzero(evidence.has_true_labels)
    rows = np.union1d(at_most(trainable, _MAX_ROWS // 2, rng), at_most(judged, _MAX_ROWS // 2, rng))
    fold = fold_numbers(np.zeros(len(rows)), _FOLDS, rng, groups_of(evidence.groups, rows))
    scores = np.full(labels.shape, np.nan, dtype=np.float32)
    scores[rows] = cross_fitted_probes(evidence.rows(rows), labels[rows], fold)
    return scores


def _on_both(case: Case) -> list[np.ndarray] | None:
    """Of the truth and of the labeller. Where they label the same rows, one decomposition a fold serves both."""
    evidence, surrogate = case.evidence, case.evidence.surrogate
    if surrogate is None or (np.isnan(surrogate.as_used).all(axis=1) == evidence.has_true_labels).any():
        return None
    return np.hsplit(cross_fitted_scores(evidence, np.hstack([evidence.truth, surrogate.as_used]), case.seed), 2)


def probe_scores(case: Case) -> np.ndarray:
    both = case.once(_on_both)
    return both[0] if both else cross_fitted_scores(case.evidence, case.evidence.truth, case.seed)


def labellers_projection_scores(case: Case) -> np.ndarray:
    both = case.once(_on_both)
    return both[1] if both else cross_fitted_scores(case.evidence, case.evidence.labeller().as_used, case.seed)


def compare_with_probe(evidence: Evidence, probe: np.ndarray) -> list[Probe]:
    scores, truth, units = evidence.held_out
    present, absent = (side.sum(axis=0) for side in sides(probe, evidence.truth))
    probe = np.asfortranarray(probe[evidence.is_judged])
    columns = (
        estimates(auroc_with_interval(probe, truth, units)),
        estimates(auroc_gain(scores, probe, truth, units)),
        present + absent,
        np.minimum(present, absent),
    )
    return [Probe(*values) for values in zip(*columns, strict=True)]


def _run(case: Case) -> Found[Probe]:
    return Found(compare_with_probe(case.evidence, case.once(probe_scores)))


PROBE = Check("probe", (ACTIVATIONS, TRUTH), _run)
