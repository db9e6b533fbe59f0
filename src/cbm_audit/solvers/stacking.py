"""One linear projection from many surrogate labels and a few true ones.

A concept's true label is modelled as a Bayesian linear function of three things: its own surrogate-trained score, all
the surrogate-trained scores, and the activations. How much each may matter is unknown, so the fits for a grid of prior
scales are averaged by their evidence. With a useless labeller that falls back on the true labels alone, and with a
good one on the surrogate. The weights of the grid are learnt across concepts, as 50 labels are too few for each.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from cbm_audit.core.arrays import by_known_rows

# Prior variance of each part, over the noise variance.
_SHARED = list(product((0.01, 0.1, 0.3, 1, 3, 10, 30), (0, 0.1, 0.3, 1, 3, 10)))  # activations, all scores
# Prior mean and variance of the slope on the concept's own score.
_OWN = [(0, 0), (0, 0.5), (0.35, 0.2), (0.7, 0.2)]
_NEARLY_COMPLETE = 0.8
_FILL_SCALES, _FILL_STEPS = (1, 1), 4


def are_nearly_complete(labels: np.ndarray) -> np.ndarray:
    """(K,) whether a concept is known on most of the rows that have any label."""
    known = ~np.isnan(labels)
    return known.sum(axis=0) >= _NEARLY_COMPLETE * known.any(axis=1).sum()


def _sharing_rows(truth: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """As `by_known_rows`, but the concepts that lack only a few labels all share one set of rows."""
    has_any = ~np.isnan(truth).all(axis=1, keepdims=True)
    return by_known_rows(np.where(has_any & are_nearly_complete(truth), 0, truth))


@dataclass(frozen=True)
class Stack:
    """A linear estimate of P(present), up to a constant."""

    on_features: np.ndarray  # (d, K)
    on_scores: np.ndarray  # (K, K)

    def __call__(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return features @ self.on_features + scores @ self.on_scores


class _Group:
    """The concepts that are known on one set of rows, but for a few labels, which are filled in by EM steps."""

    def __init__(self, features: np.ndarray, scores: np.ndarray, truth: np.ndarray, columns: np.ndarray) -> None:
        centred = [part - part.mean(axis=0) for part in (features, scores)]
        self.parts = [part / np.sqrt(part.shape[1]) for part in centred]
        # Everything happens in the span of the design, which is small when labels are few and bounded when many.
        span = np.linalg.qr(np.hstack(self.parts))[0]
        self.parts, self.own = [span.T @ part for part in self.parts], span.T @ centred[1][:, columns]
        self.kernels = [part @ part.T for part in self.parts]
        unknown, self.spread = np.isnan(truth), np.nanstd(truth, axis=0)
        self.known_rows, self.known_share = (~unknown).sum(axis=0), (~unknown).mean(axis=0)
        labels = np.nan_to_num((truth - np.nanmean(truth, axis=0)) / self.spread)
        self._set_labels(span, labels)
        for _ in range(_FILL_STEPS if unknown.any() else 0):
            fitted = span @ (self.targets - self.fits(_FILL_SCALES)[2][-1])
            labels = np.where(unknown, fitted + labels.mean(axis=0), labels)
            self._set_labels(span, labels)

    def _set_labels(self, span: np.ndarray, labels: np.ndarray) -> None:
        centred = labels - labels.mean(axis=0)
        self.targets, self.squares = span.T @ centred, (centred**2).sum(axis=0)

    def fits(self, scales: tuple[float, float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each own-score prior: log evidence (P, K), the own slope (P, K), and dual coefficients (P, n, K)."""
        factor = cho_factor(np.eye(len(self.targets)) + scales[0] * self.kernels[0] + scales[1] * self.kernels[1])
        solved = cho_solve(factor, self.targets), cho_solve(factor, self.own)
        yy = np.einsum("nk,nk->k", self.targets, solved[0] - self.targets) + self.squares
        ys, ss = (np.einsum("nk,nk->k", self.own, part) for part in solved)
        mean, variance = np.array(_OWN).T[:, :, None]
        pull = variance * (ys - mean * ss) / (1 + variance * ss)
        misfit = yy - 2 * mean * ys + mean**2 * ss - pull * (ys - mean * ss)
        log_determinant = 2 * np.log(np.diag(factor[0])).sum() * self.known_share + np.log1p(variance * ss)
        # The noise variance is integrated out.
        evidence = -((self.known_rows - 1) * np.log(np.maximum(misfit, 1e-9)) + log_determinant) / 2
        return evidence, mean + pull, solved[0] - (mean + pull)[:, None] * solved[1]


def _posterior(evidence: np.ndarray) -> np.ndarray:
    """(grid, K) weights of each concept, under a prior over the grid that a few EM steps fit to all concepts."""
    prior = np.full(len(evidence), 1 / len(evidence))
    for _ in range(10):
        posterior = softmax(evidence + np.log(prior)[:, None], axis=0)
        prior = (posterior.sum(axis=1) + 1 / len(evidence)) / (evidence.shape[1] + 1)
    return posterior


def fit_stack(features: np.ndarray, scores: np.ndarray, truth: np.ndarray, repairable: np.ndarray) -> Stack:
    """`features` and `scores` are standardised. Concepts that aren't `repairable` get zeros."""
    count = truth.shape[1]
    stack = Stack(np.zeros((features.shape[1], count)), np.zeros((count, count)))
    places = [(rows, np.flatnonzero(repairable)[columns]) for rows, columns in _sharing_rows(truth[:, repairable])]
    if not places:
        return stack
    groups = [
        _Group(features[rows], scores[rows], truth[np.ix_(rows, columns)].astype(float), columns)
        for rows, columns in places
    ]
    grid = [scales for scales in _SHARED if scores.any() or not scales[1]]
    fits = [[group.fits(scales) for scales in grid] for group in groups]
    weights = _posterior(np.hstack([np.vstack([fit[0] for fit in found]) for found in fits]))
    shares = np.split(
        weights.reshape(len(grid), len(_OWN), -1), np.cumsum([len(columns) for _, columns in places])[:-1], axis=2
    )
    for (_, columns), group, found, share in zip(places, groups, fits, shares, strict=True):
        duals = np.array([np.einsum("pk,pnk->nk", weight, fit[2]) for weight, fit in zip(share, found, strict=True)])
        for side, target in enumerate((stack.on_features, stack.on_scores)):
            dual = np.einsum("g,gnk->nk", np.array(grid)[:, side], duals)
            target[:, columns] = group.parts[side].T @ dual / np.sqrt(len(target)) * group.spread
        own_slopes = (share * np.array([fit[1] for fit in found])).sum(axis=(0, 1))
        stack.on_scores[columns, columns] += own_slopes * group.spread
    return stack
