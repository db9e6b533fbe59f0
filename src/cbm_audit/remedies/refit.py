"""New directions from true labels and whatever else there is. n labelled rows, d features, K concepts."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cbm_audit.core.folds import Folds
from cbm_audit.core.parallel import run_all
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.remedies.base_scores import BaseScores, midpoints
from cbm_audit.solvers import balanced
from cbm_audit.solvers.basis import Basis, spread_of
from cbm_audit.solvers.blending import blend_weights, cross_fitted_blend
from cbm_audit.solvers.classifiers import has_both_sides
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.stacking import Stack, fit_stack

_MIN_TRUSTED_ROWS = 20
_CAUTION = 2  # the regression is usually the best, so the others must show that they add to it


@dataclass(frozen=True)
class Refit:
    """A concept is present where its score is above 0."""

    layer: Linear
    out_of_fold: np.ndarray  # (n, K) each row's score from a refit without its fold
    labeller_share: np.ndarray  # (K, K) how much of each of the labeller's projections is in each score


def _centred(layer: Linear, out_of_fold: np.ndarray, truth: LabelSample, folds: Folds) -> tuple[Linear, np.ndarray]:
    """The cuts come from cross-fitted scores, since a fit's own rows score more extremely than new ones."""

    def cuts(used: np.ndarray | slice) -> np.ndarray:
        return midpoints(out_of_fold[used], truth.labels[used], truth.weights[used])

    centred = folds.out_of_fold(lambda fold: out_of_fold[fold] - cuts(~fold))
    return Linear(layer.weights, layer.bias - cuts(slice(None))), centred


def _stacked(
    values: np.ndarray, labels: np.ndarray, folds: Folds, teacher: BaseScores
) -> tuple[BaseScores, np.ndarray]:
    """The labels regressed on the activations and the teacher's scores; and the (K, K) weights of those scores."""
    mean, spread = values.mean(axis=0, dtype=float), spread_of(values)
    features = (values - mean) / spread

    def fit(used: np.ndarray | slice) -> Stack:
        return fit_stack(features[used], teacher.scores[used], labels[used], has_both_sides(labels[used]))

    out_of_fold = folds.out_of_fold(lambda fold: fit(~fold)(features[fold], teacher.scores[fold]))
    stack = fit(slice(None))
    on_raw, scale = stack.on_features.T / spread, spread_of(out_of_fold)
    layer = Linear(
        on_raw + stack.on_scores.T @ teacher.layer.weights, stack.on_scores.T @ teacher.layer.bias - on_raw @ mean
    )
    zeros = np.zeros(len(scale))
    return BaseScores(layer.standardised(zeros, scale), out_of_fold / scale, zeros), stack.on_scores / scale


def _only(base: BaseScores, kept: np.ndarray, scores: np.ndarray) -> BaseScores:
    """With those scores, and 0 for the concepts that aren't kept."""
    layer = Linear(base.layer.weights * kept[:, None], base.layer.bias * kept)
    return BaseScores(layer, np.where(kept, scores, 0), base.cuts)


def combined(
    values: np.ndarray,
    truth: LabelSample,
    folds: Folds,
    labeller: BaseScores | None,
    model: BaseScores | None,
    model_is_unseen: np.ndarray,
) -> Refit:
    """A regression on the true labels, blended with the labeller's projection and the model by held-out error.

    The regression also reads the labeller's projection or, without one, the model, for the (K,) concepts that it wasn't
    fitted on these rows for. A review's rows were chosen by score, which biases no regression of the label on the same
    activations, so its weights serve only the thresholds.
    """
    count = truth.labels.shape[1]
    nothing = BaseScores(Linear.zeros(count, values.shape[1]), 0 * truth.weights, np.zeros(count))
    teacher = labeller or (_only(model, model_is_unseen, np.nan_to_num(model.scores)) if model else nothing)
    regression, on_teacher = _stacked(values, truth.labels, folds, teacher)
    parts = [regression, labeller or nothing, nothing]
    if model:
        is_trusted = ~np.isnan(model.scores + truth.labels)
        is_usable = model_is_unseen | (is_trusted.sum(axis=0) >= _MIN_TRUSTED_ROWS)
        parts[2] = _only(model, is_usable, np.where(np.isnan(model.scores), regression.scores, model.scores))
    scores = np.array([part.scores for part in parts])
    weights = blend_weights(scores, truth.labels, _CAUTION)
    layer = Linear(
        np.einsum("jk,jkd->kd", weights, [part.layer.weights for part in parts]),
        np.einsum("jk,jk->k", weights, [part.layer.bias for part in parts]),
    )
    share = on_teacher * weights[0] + np.diag(weights[1])
    return Refit(*_centred(layer, cross_fitted_blend(scores, truth.labels, folds, _CAUTION), truth, folds), share)


def balanced_within(values: np.ndarray, truth: LabelSample, folds: Folds, strata: dict[int, np.ndarray]) -> Refit:
    """For those concepts, a probe on rows that are balanced within their (n,) strata. The others get 0."""
    basis, count = Basis.of(values).leading(balanced.AXES), truth.labels.shape[1]
    layer = Linear.zeros(count, basis.rows.shape[1])
    out_of_fold = np.zeros(truth.labels.shape)
    calls = (partial(balanced.fit_balanced, basis.rows, truth.labels[:, k], own, folds) for k, own in strata.items())
    for concept, fitted in zip(strata, run_all(calls), strict=True):
        layer.weights[[concept]] = fitted.layer.weights
        layer.bias[[concept]] = fitted.layer.bias
        out_of_fold[:, [concept]] = np.nan_to_num(fitted.out_of_fold)
    return Refit(
        *_centred(basis.as_layer(layer.weights.T, layer.bias), out_of_fold, truth, folds), np.zeros((count, count))
    )
