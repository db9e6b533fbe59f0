"""What a repair can start from, besides the true labels: a ridge fit to a labeller, and a model's own scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbm_audit.core.arrays import by_known_rows, known_mean, padded, ratio
from cbm_audit.core.folds import FOLDS, Folds
from cbm_audit.core.groups import Groups
from cbm_audit.core.seeds import generator
from cbm_audit.core.thresholds import presence
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.overlap import cross_validated_scores, fitted_held_rows
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.basis import spread_of
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.ridge import RidgeFit, fit_ridge, fit_ridge_leaving_one_out
from cbm_audit.solvers.stacking import are_nearly_complete
from cbm_audit.solvers.streamed import Block, Stream
from cbm_audit.stats.agreement import auroc

ROWS_PER_FEATURE = 20  # a linear fit to more rows scores them as it scores new ones
_OVERFITS = 0.02  # in mean AUROC


@dataclass(frozen=True)
class BaseScores:
    layer: Linear  # gives centred scores of unit spread; 0 for a concept that it lacks
    scores: np.ndarray  # (n, K) of the rows used, none of which has seen its own row's label; NaN if none is known
    cuts: np.ndarray  # (K,)

    def on(self, rows: np.ndarray) -> "BaseScores":
        return replace(self, scores=self.scores[rows])


def midpoints(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """Halfway between the mean scores of present and absent. The overall mean would cut a rare concept's negatives."""
    masses = [np.where(labels == value, weights, 0) for value in (0, 1)]
    means = [ratio((mass * scores).sum(axis=0), mass.sum(axis=0)) for mass in masses]
    return np.nan_to_num((means[0] + means[1]) / 2)


def _ridge(values: np.ndarray, targets: np.ndarray, groups: Groups, seed: int) -> RidgeFit:
    has_scattered_gaps = are_nearly_complete(targets).all() and len(by_known_rows(targets)) > FOLDS
    if groups is None and not has_scattered_gaps:
        return fit_ridge_leaving_one_out(values, targets)
    # Leaving one row out isn't enough where the rest of its group stays in, and takes a fit for each pattern of gaps.
    return fit_ridge(values, targets, Folds.random(len(values), generator("surrogate folds", seed), groups))


def from_labeller(
    values: np.ndarray, targets: np.ndarray, groups: Groups, seed: int, blocks: Sequence[Block] = ()
) -> BaseScores:
    """Fit (n, d) activations to the labeller's (n, K) scores, or fit `blocks` of so many rows that none stands out."""
    if blocks:
        streamed = Stream.of(blocks, values).ridge()
        fitted = RidgeFit(streamed(values), lambda: streamed)
    else:
        fitted = _ridge(values, targets, groups, seed)
    out_of_fold = np.nan_to_num(fitted.out_of_fold)
    spread = spread_of(out_of_fold)
    layer = fitted.layer.standardised(np.zeros(len(spread)), spread)
    scores = out_of_fold / spread
    return BaseScores(layer, scores, midpoints(scores, presence(targets, known_mean(targets, axis=0))))


def _overfits_its_split(evidence: Evidence) -> bool:
    """Whether the model does clearly better on the split's training rows than on its test rows."""
    samples, truth = evidence.samples, evidence.truth
    scores = padded(evidence.scores.values[truth.rows], len(evidence.concepts))
    on_train, on_test = (
        auroc(scores[rows], truth.labels[rows], truth.weights[rows])
        for rows in (samples.is_train[truth.rows], samples.is_test[truth.rows])
    )
    return bool(samples.has_split and known_mean(on_train - on_test) > _OVERFITS)


def trained_on_truth(model: ConceptModel, evidence: Evidence) -> np.ndarray:
    """(N, U) where the model's score may have been fitted to that row's true label, and so can't be trusted."""
    samples = evidence.samples
    if model.fitted:
        records = (r for r in model.fitted if not r.from_labeller and len(r.ids) < ROWS_PER_FEATURE * samples.width)
        seen = fitted_held_rows(replace(model, fitted=tuple(records)), evidence)[0]
    else:
        seen = samples.is_train[:, None] & _overfits_its_split(evidence)
    return np.broadcast_to(seen, evidence.scores.values.shape)


def trusted_scores(model: ConceptModel, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """(N, U) its scores, with cross-validated ones or NaN on the rows that it was fitted on; and the mask of those."""
    seen = trained_on_truth(model, evidence)
    if not seen.any():
        return evidence.scores.values, seen
    return np.where(seen, cross_validated_scores(model, evidence.samples), evidence.scores.values), seen


def from_model(model: ConceptModel, values: np.ndarray, trusted: np.ndarray) -> BaseScores:
    """From (n, d) activations and its (n, K) trusted scores. A model with hidden layers gets a linear fit to it."""
    count = trusted.shape[1]
    own = padded(model.project(values), count)
    if model.directions is None:
        layer = fit_ridge_leaving_one_out(values, own).layer
    else:
        weights = np.nan_to_num(padded(model.directions.T, count).T)
        layer = Linear(weights, -weights @ values.mean(axis=0, dtype=float))
    means, spread = np.nan_to_num(known_mean(own, axis=0)), spread_of(np.nan_to_num(own))
    layer = layer.standardised(np.zeros(count), spread)
    usual_cuts = midpoints(layer(values), presence(own, means))
    thresholds = padded(model.thresholds, count)
    cuts = np.where(np.isnan(thresholds), usual_cuts, (np.nan_to_num(thresholds) - means) / spread)
    return BaseScores(layer, layer(values) + (trusted - own) / spread, cuts)
