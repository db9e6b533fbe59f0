"""The scores that a label repair starts from: a ridge fit to a labeller, or a model's own."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.arrays import known_mean, ratio
from cbm_audit.core.groups import groups_of
from cbm_audit.core.seeds import fold_numbers, generator
from cbm_audit.core.thresholds import presence
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.solvers.basis import spread_of
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.stacking import RidgeFit, are_nearly_complete, by_known_rows, fit_ridge
from cbm_audit.stats.probes import fit_ridge_by_folds

_FOLDS = 5


@dataclass(frozen=True)
class Start:
    layer: Linear  # gives centred scores of unit spread
    scores: np.ndarray  # (n, K) of the rows used, each without its own label
    cuts: np.ndarray  # (K,)


def midpoints(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """Halfway between the mean scores of present and absent. The overall mean would cut a rare concept's negatives."""
    masses = [np.where(labels == value, weights, 0) for value in (0, 1)]
    means = [ratio((mass * scores).sum(axis=0), mass.sum(axis=0)) for mass in masses]
    return np.nan_to_num((means[0] + means[1]) / 2)


def teacher_scores(evidence: Evidence) -> np.ndarray:
    return evidence.surrogate.scores if evidence.surrogate else evidence.scores


def _fit(evidence: Evidence, used: np.ndarray, values: np.ndarray, seed: int) -> RidgeFit:
    targets = teacher_scores(evidence)[used]
    if evidence.surrogate is None and (directions := evidence.concept_model().directions) is not None:
        weights = np.nan_to_num(evidence.widen(directions.T).T)
        layer = Linear(weights, -weights @ values.mean(axis=0, dtype=float))
        return RidgeFit(layer, layer(values))
    has_scattered_gaps = are_nearly_complete(targets).all() and len(by_known_rows(targets)) > _FOLDS
    if evidence.groups is None and not has_scattered_gaps:
        return fit_ridge(values, targets)
    # Leaving one row out isn't enough where the rest of its group stays in, and takes a fit for each pattern of gaps.
    rng = generator("surrogate folds", seed)
    fold = fold_numbers(np.zeros(len(used)), _FOLDS, rng, groups_of(evidence.groups, used))
    return RidgeFit(*fit_ridge_by_folds(values, targets, fold))


def starting_point(evidence: Evidence, used: np.ndarray, values: np.ndarray, seed: int) -> Start:
    """`values` are the activations of the rows `used`."""
    fitted, targets = _fit(evidence, used, values, seed), teacher_scores(evidence)[used]
    spread, means = spread_of(fitted.held_out), known_mean(targets, axis=0)
    layer, scores = fitted.layer.standardised(np.zeros(len(spread)), spread), fitted.held_out / spread
    cuts = midpoints(scores, presence(targets, means))
    if evidence.surrogate is None:
        cuts = np.where(np.isnan(evidence.thresholds), cuts, (evidence.thresholds - means) / spread)
    return Start(layer, scores, cuts)
