"""A score against answers that were drawn by strata of a score, with unequal chances. docs/review.md has the method.

Estimates weigh each answer by the rows that it stands for. Intervals come from a Bayesian bootstrap within strata
(Rubin, 1981). That alone would be sure of a stratum in which every answer agreed, so each end of an interval also has
a fraction of a made-up answer in each stratum, which pulls its way (as in Fay and Feuer, 1997).
"""

from dataclasses import dataclass, replace

import numpy as np

from cbm_audit.core.arrays import ratio
from cbm_audit.stats.intervals import Estimate

_DRAWS = 1000
_TAIL = 0.025
_MADE_UP = 0.3  # enough to keep the coverage although the answers are looked at after every round


@dataclass(frozen=True)
class Sample:
    """One concept's answers. "Can't tell" is left out, and the other answers of its stratum stand in for it."""

    rows: np.ndarray  # (n,)
    present: np.ndarray  # (n,) booleans
    strata: np.ndarray  # (n,) counted from the highest scores
    weights: np.ndarray  # (n,) 1 over the chance of being drawn and answered
    stratum_count: int
    unsure: int = 0  # how many answers were "can't tell"
    is_visible: bool = True

    def among(self, usable: np.ndarray) -> "Sample":
        """Only the answers for the rows of an (N,) mask."""
        kept = usable[self.rows]
        parts = {name: getattr(self, name)[kept] for name in ("rows", "present", "strata", "weights")}
        return replace(self, **parts)

    @property
    def covers_every_stratum(self) -> bool:
        return len(np.unique(self.strata)) == self.stratum_count > 0


@dataclass(frozen=True)
class Weighted:
    auroc: Estimate
    average_precision: Estimate
    precision: Estimate
    missed: Estimate  # the share of present images on which the score doesn't fire
    balanced_accuracy: Estimate  # undefined without a threshold


def _by_score(scores: np.ndarray, present: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(B, distinct scores) each: the weight of present and of absent answers, from the highest score down."""
    order = np.argsort(-scores, kind="stable")
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    weights, present = weights[:, order], present[order]
    return np.add.reduceat(weights * present, starts, axis=1), np.add.reduceat(weights * ~present, starts, axis=1)


def weighted_auroc(scores: np.ndarray, present: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(B,) for B rows of weights. Ties count half."""
    hits, alarms = _by_score(scores, present, weights)
    above = np.cumsum(hits, axis=1) - hits / 2
    return ratio((alarms * above).sum(axis=1), hits.sum(axis=1) * alarms.sum(axis=1))


def _measures(scores: np.ndarray, present: np.ndarray, weights: np.ndarray, cut: float) -> np.ndarray:
    """(5, B), in the order of `Weighted`, but with the share found in the place of the share missed."""
    hits, alarms = _by_score(scores, present, weights)
    # An answer stands for rows on both sides of it, so half of its weight counts as above it.
    hits_above, alarms_above = (np.cumsum(side, axis=1) - side / 2 for side in (hits, alarms))
    precisions = np.nan_to_num(ratio(hits_above, hits_above + alarms_above))
    fires, positives = scores > cut, hits.sum(axis=1)
    found = weights @ (fires & present)
    return np.array(
        [
            weighted_auroc(scores, present, weights),
            ratio((hits * precisions).sum(axis=1), positives),
            ratio(found, weights @ fires),
            ratio(found, positives),
            (ratio(found, positives) + ratio(weights @ (~fires & ~present), alarms.sum(axis=1))) / 2,
        ]
    )


def _redrawn(strata: np.ndarray, counts: np.ndarray, totals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(B, n) random weights that add up to each stratum's total. `counts` is how much of an answer each one is."""
    draws = rng.standard_gamma(counts, (_DRAWS, len(counts)))
    sums = draws @ (strata[:, None] == np.arange(len(totals)))
    return draws / sums[:, strata] * totals[strata]


def bootstrap_weights(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    return _redrawn(sample.strata, np.ones(len(sample.rows)), np.bincount(sample.strata, sample.weights), rng)


def _end(scores: np.ndarray, sample: Sample, cut: float, upper: bool, rng: np.random.Generator) -> np.ndarray:
    """(5,) ends of intervals. For the upper end, made-up answers are present where the score is high."""
    strata = np.arange(sample.stratum_count)
    totals = np.bincount(sample.strata, sample.weights)
    centres = np.array([np.median(scores[sample.strata == stratum]) for stratum in strata])
    is_high = centres > _top_cut(scores, sample, at_least=0.2)
    if len(strata) == 1:  # a uniform sample has made-up answers at both ends
        strata, centres, is_high = np.zeros(2, dtype=int), np.quantile(scores, [0.99, 0.25]), np.array([True, False])
    counts = np.append(np.ones(len(scores)), np.full(len(strata), _MADE_UP))
    weights = _redrawn(np.append(sample.strata, strata), counts, totals, rng)
    drawn = _measures(np.append(scores, centres), np.append(sample.present, is_high == upper), weights, cut)
    return np.quantile(np.nan_to_num(drawn, nan=float(upper)), 1 - _TAIL if upper else _TAIL, axis=1)


def _top_cut(scores: np.ndarray, sample: Sample, at_least: float) -> float:
    """The cut above which lie as many rows as have the concept, or `at_least` that share."""
    share = max(np.average(sample.present, weights=sample.weights), at_least)
    order = np.argsort(-scores)
    beyond = np.cumsum(sample.weights[order]) - sample.weights[order] / 2 > share * sample.weights.sum()
    beyond &= scores[order] < scores.max()
    return float(scores[order][beyond][0]) if beyond.any() else -np.inf


def weighted_measures(scores: np.ndarray, sample: Sample, threshold: float, rng: np.random.Generator) -> Weighted:
    """`scores` (n,) follow the answers. Without a threshold, the score fires as often as the concept occurs."""
    if not sample.covers_every_stratum:
        return Weighted(*[Estimate()] * 5)
    cut = _top_cut(scores, sample, at_least=0.01) if np.isnan(threshold) else threshold
    values = _measures(scores, sample.present, sample.weights[None], cut)[:, 0]
    lows, highs = (_end(scores, sample, cut, upper, rng) for upper in (False, True))
    ends = np.array([values, np.fmin(lows, values), np.fmax(highs, values)])
    auroc, average_precision, precision, found, balanced = (Estimate(*map(float, column)) for column in ends.T)
    return Weighted(
        auroc,
        average_precision,
        Estimate() if np.isnan(precision.value) else precision,
        Estimate(1 - found.value, 1 - found.high, 1 - found.low),
        Estimate() if np.isnan(threshold) else balanced,
    )


def from_draws(value: float, draws: np.ndarray) -> Estimate:
    low, high = np.quantile(draws, [_TAIL, 1 - _TAIL])
    return Estimate(value, float(min(low, value)), float(max(high, value)))


def weighted_auroc_apart(
    scores: np.ndarray, sample: Sample, classes: np.ndarray, rng: np.random.Generator
) -> tuple[Estimate, float]:
    """AUROC within classes, as in `rivals.auroc_apart`, and the effective number of answers behind it."""
    weights = np.vstack([sample.weights, bootstrap_weights(sample, rng)])
    areas, shares, answers = [], [], 0.0
    for code in np.unique(classes[classes >= 0]):
        rows = classes == code
        present, own = sample.present[rows], weights[:, rows]
        if present.any() and not present.all():
            areas.append(weighted_auroc(scores[rows], present, own))
            shares.append((own @ present) * (own @ ~present) / own.sum(axis=1))
            answers += present.sum() * (~present).sum() / rows.sum()
    if not areas:
        return Estimate(), 0.0
    pooled = np.average(areas, axis=0, weights=shares)
    return from_draws(float(pooled[0]), pooled[1:]), float(answers)


def weighted_gain(before: np.ndarray, after: np.ndarray, sample: Sample, rng: np.random.Generator) -> Estimate:
    """The paired difference in AUROC of two (n,) scores. Undefined below five answers a side."""
    if min(sample.present.sum(), (~sample.present).sum()) < 5 or not sample.covers_every_stratum:
        return Estimate()
    weights = np.vstack([sample.weights, bootstrap_weights(sample, rng)])
    gains = weighted_auroc(after, sample.present, weights) - weighted_auroc(before, sample.present, weights)
    return from_draws(float(gains[0]), gains[1:])
