"""New directions from true labels and whatever else there is. n labelled rows, d features, K concepts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cbm_audit.core.folds import Folds
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.remedies.base_scores import BaseScores, midpoints
from cbm_audit.solvers import balanced
from cbm_audit.solvers.basis import Basis, spread_of
from cbm_audit.solvers.blending import blend_weights, cross_fitted_blend
from cbm_audit.solvers.classifiers import has_both_sides
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.stacking import Stack, fit_stack

WithoutFold = Callable[[np.ndarray], np.ndarray]  # from a fold's (n,) mask to (n, K) scores of a fit without it
_MIN_TRUSTED_ROWS = 20
_CAUTION = 2  # the regression is usually the best, so the others must show that they add to it


@dataclass(frozen=True)
class Refit:
    """A concept is present where its score is above 0."""

    layer: Linear
    out_of_fold: np.ndarray  # (n, K) each row's score from a refit without its fold
    labeller_share: np.ndarray  # (K, K) how much of each of the labeller's projections is in each score

    def of_concept(self, concept: int) -> "Refit":
        own = np.array([concept])
        return Refit(self.layer.select(own), self.out_of_fold[:, own], self.labeller_share[:, own])


def joined(refits: list[Refit]) -> Refit:
    """Set several refits' concepts side by side."""
    layer = Linear(np.vstack([each.layer.weights for each in refits]), np.hstack([each.layer.bias for each in refits]))
    out_of_fold = np.hstack([each.out_of_fold for each in refits])
    return Refit(layer, out_of_fold, np.hstack([each.labeller_share for each in refits]))


def _centred(layer: Linear, out_of_fold: np.ndarray, truth: LabelSample, folds: Folds) -> tuple[Linear, np.ndarray]:
    """The cuts come from cross-fitted scores, since a fit's own rows score more extremely than new ones."""

    def cuts(used: np.ndarray | slice) -> np.ndarray:
        return midpoints(out_of_fold[used], truth.labels[used], truth.weights[used])

    centred = folds.out_of_fold(lambda fold: out_of_fold[fold] - cuts(~fold))
    return Linear(layer.weights, layer.bias - cuts(slice(None))), centred


def _stacked(
    values: np.ndarray, labels: np.ndarray, folds: Folds, teacher: BaseScores, without: WithoutFold | None
) -> tuple[BaseScores, np.ndarray]:
    """The labels regressed on the activations and the teacher's scores; and the (K, K) weights of those scores."""
    mean, spread = values.mean(axis=0, dtype=float), spread_of(values)
    features = (values - mean) / spread

    def fit(used: np.ndarray | slice, scores: np.ndarray) -> Stack:
        return fit_stack(features[used], scores[used], labels[used], has_both_sides(labels[used]))

    def predict(fold: np.ndarray) -> np.ndarray:
        scores = without(fold) if without else teacher.scores
        return fit(~fold, scores)(features[fold], scores[fold])

    out_of_fold, stack = folds.out_of_fold(predict), fit(slice(None), teacher.scores)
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
    labeller_without: WithoutFold | None = None,
) -> Refit:
    """A regression on the true labels, blended with the labeller's projection and the model by held-out error.

    The regression also reads the labeller's projection or, without one, the model, for the (K,) concepts that it wasn't
    fitted on these rows for. A review's rows were chosen by score, which biases no regression of the label on the same
    activations, so its weights serve only the thresholds.

    If the labeller's projection was fitted on these rows, it is fitted again without each fold. Otherwise the
    regression could recover a held-out row's own label, from how its left-out score differs from a linear function.
    """
    count = truth.labels.shape[1]
    nothing = BaseScores(Linear.zeros(count, values.shape[1]), 0 * truth.weights, np.zeros(count))
    teacher = labeller or (_only(model, model_is_unseen, np.nan_to_num(model.scores)) if model else nothing)
    regression, on_teacher = _stacked(values, truth.labels, folds, teacher, labeller_without)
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


def balanced_within(basis: Basis, truth: LabelSample, folds: Folds, strata: np.ndarray) -> Refit:
    """Fit a probe for the sample's one concept, on rows that are balanced within their (n,) strata."""
    fitted = balanced.fit_balanced(basis.rows, truth.labels[:, 0], strata, folds)
    layer = basis.as_layer(fitted.layer.weights.T, fitted.layer.bias)
    return Refit(*_centred(layer, np.nan_to_num(fitted.out_of_fold), truth, folds), np.zeros((1, 1)))
