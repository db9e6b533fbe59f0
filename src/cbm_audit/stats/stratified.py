"""Intervals for labels that were drawn by strata of a score. docs/review.md has the method.

They come from a Bayesian bootstrap within strata (Rubin, 1981). That alone would be sure of a stratum in which every
label agreed, so each stratum also has a prior of 0.3 pseudo-counts: disagreeing with the score for the lower limit, and
agreeing for the upper (as in Fay and Feuer, 1997). Where raters slip, each draw also imputes the labels.
"""

from functools import lru_cache

import numpy as np

from cbm_audit.core.arrays import ratio
from cbm_audit.core.seeds import generator
from cbm_audit.stats import label_errors
from cbm_audit.stats.agreement import Compared

MEASURES = ("auroc", "average_precision", "precision", "recall", "balanced_accuracy")
_DRAWS = 500
_TAIL = 0.025
_PSEUDO_COUNTS = 0.3  # enough to keep the coverage although the answers are looked at after every round
_HIGH_SHARE = 0.2  # at least this share of the rows counts as scoring high


def _measures(scores: np.ndarray, present: np.ndarray, weights: np.ndarray, cut: float) -> np.ndarray:
    """(MEASURES, B) for (m,) descending scores, (m, B) weights, and labels that are (m, 1) or (m, B).

    They are those of `Ranking`, laid out for speed: a review takes them for every concept after every round.
    """
    hits, fires = weights * present, scores > cut
    alarms = weights - hits
    first, last = np.searchsorted(-scores, -scores), np.searchsorted(-scores, -scores, side="right") - 1  # of its ties
    hits_so_far, alarms_so_far = hits.cumsum(axis=0), alarms.cumsum(axis=0)
    all_hits, all_alarms = hits_so_far[-1], alarms_so_far[-1]
    alarms_above = (alarms_so_far[last] + alarms_so_far[first] - alarms[first]) / 2
    hits_above = hits_so_far[last] - (weights - 1) / 2
    true_fires, false_fires = hits[fires].sum(axis=0), alarms[fires].sum(axis=0)
    recall = ratio(true_fires, all_hits)
    found = [
        1 - ratio((hits * alarms_above).sum(axis=0), all_hits * all_alarms),
        ratio((hits * hits_above / np.maximum(hits_above + alarms_so_far[last], 1e-6)).sum(axis=0), all_hits),
        ratio(true_fires, true_fires + false_fires),
        recall,
        (recall + 1 - ratio(false_fires, all_alarms)) / 2,
    ]
    return np.clip(found, 0, 1)


def _redrawn(strata: np.ndarray, weights: np.ndarray, extra_strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(m + extra, B) random weights for the labels and pseudo-labels, which add up to each stratum's total."""
    totals = np.bincount(strata, weights)
    heaviest = [weights[strata == number].max() for number in extra_strata]
    own = rng.standard_exponential((len(strata), _DRAWS), np.float32)
    extra = rng.standard_gamma(_PSEUDO_COUNTS, (len(extra_strata), _DRAWS), np.float32)
    draws = np.vstack([own, extra]) * np.append(weights, heaviest).astype(np.float32)[:, None]
    strata = np.append(strata, extra_strata)
    sums = (strata == np.arange(len(totals))[:, None]).astype(np.float32) @ draws
    return draws * (totals[:, None] / sums).astype(np.float32)[strata]


def _pseudo_labels(concept: Compared, strata: np.ndarray) -> tuple[np.ndarray, ...]:
    """Their strata, their scores, and whether those are high. A single stratum has one near each end."""
    if strata.max() == 0:
        return np.zeros(2, dtype=int), np.quantile(concept.scores, [0.99, 0.25]), np.array([True, False])
    numbers = np.arange(strata.max() + 1)
    centres = np.array([np.median(concept.scores[strata == number]) for number in numbers])
    high_mass = max(concept.weights[concept.present].sum(), _HIGH_SHARE * concept.weights.sum())
    return numbers, centres, ~(centres <= concept.ranking.cut_for(high_mass, concept.weights))


def bootstrap_limits(
    concept: Compared, strata: np.ndarray, cut: float, evidence: np.ndarray | None = None
) -> np.ndarray:
    """(2, MEASURES) lower and upper limits, for one concept's (m,) strata and a score that fires above `cut`.

    `evidence` is each label's log-likelihood ratio, if raters slip. The order of the labels doesn't matter.
    """
    columns = [concept.scores, concept.present, concept.weights, strata, *([] if evidence is None else [evidence])]
    return _limits(tuple(sorted(zip(*(column.tolist() for column in columns), strict=True))), float(cut))


@lru_cache(maxsize=512)  # a review judges all its concepts after each round, and most have no new label
def _limits(rows: tuple[tuple[float, ...], ...], cut: float) -> np.ndarray:
    scores, answers, own_weights, strata, *evidence = np.array(rows, dtype=float).T
    concept = Compared(np.arange(len(rows)), scores, answers == 1, own_weights, None)
    rng, strata = generator("review intervals"), np.unique(strata, return_inverse=True)[1]
    extra_strata, extra_scores, is_high = _pseudo_labels(concept, strata)
    scores = np.append(scores, extra_scores)
    order = np.argsort(-scores, kind="stable")
    weights = _redrawn(strata, concept.weights, extra_strata, rng)[order]
    labels = label_errors.imputed(evidence[0], strata, _DRAWS, rng) if evidence else concept.present[:, None]
    limits = []
    for is_upper in (False, True):
        present = np.vstack([labels, np.tile((is_high == is_upper)[:, None], labels.shape[1])])
        drawn = _measures(scores[order], present[order], weights, cut)
        limits.append(np.quantile(np.nan_to_num(drawn, nan=float(is_upper)), 1 - _TAIL if is_upper else _TAIL, axis=1))
    return np.array(limits, dtype=float)
