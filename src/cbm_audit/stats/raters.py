"""Labels by several raters: their agreement, their consensus, and how far that can be trusted.

Votes are (R, n, K), with NaN where a rater gave none. Raters are taken to slip independently, at one rate a concept.

At the rate e, 2e(1 - e) of their pairs disagree. A concept's ties count as present and absent in turn, in the order of
its score. One rater's e is estimated as the fewest disagreements with any cut of the score, if they are as common on
both sides of it and don't follow the score within a side.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, expit, logit

from cbm_audit.core.arrays import known_mean, ratio
from cbm_audit.stats.intervals import wilson
from cbm_audit.stats.rivals import stratified_auroc

_SURE = 0.8  # a label is used if it is at least this likely to be right
_PRIOR_IMAGES = 20  # each concept's slip rate also gets this many images' worth of the mean over concepts
_EM_STEPS = 30
_FLAT = 0.55  # an AUROC above which the errors follow the score
_UNEVEN = 0.005  # the chance below which two error rates count as different


def _tallies(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, K) each: the votes for present, and for absent."""
    return (votes == 1).sum(axis=0), (votes == 0).sum(axis=0)


def _disagreement(votes: np.ndarray) -> np.ndarray:
    """(n, K) the share of an image's pairs of votes that differ; NaN with fewer than two."""
    yes, no = _tallies(votes)
    return ratio(2 * yes * no, (yes + no) * (yes + no - 1))


def fleiss_kappa(votes: np.ndarray) -> np.ndarray:
    """(K,) 1 - observed / chance disagreement, on the images with two votes or more (Fleiss, 1971)."""
    yes, no = _tallies(votes)
    share = known_mean(np.where(yes + no > 1, ratio(yes, yes + no), np.nan), axis=0)
    return 1 - ratio(known_mean(_disagreement(votes), axis=0), 2 * share * (1 - share))


def auroc_of_raters(votes: np.ndarray) -> np.ndarray:
    """(K,) what one rater scores against the majority of the others, over all raters. It is a balanced accuracy."""
    yes, no = _tallies(votes)
    others = np.sign((yes - no) - np.nan_to_num(2 * votes - 1))
    known = ~np.isnan(votes)
    rates = [
        ratio(((votes == value) & (others == sign)).sum(axis=(0, 1)), (known & (others == sign)).sum(axis=(0, 1)))
        for value, sign in ((1, 1), (0, -1))
    ]
    return (rates[0] + rates[1]) / 2


def error_rates(votes: np.ndarray) -> np.ndarray:
    """(K,) e, from the share of pairs that disagree, which is 2 e (1 - e). NaN if no image has two votes."""
    pairs = _disagreement(votes)
    counts = (~np.isnan(pairs)).sum(axis=0)
    shares = (np.nansum(pairs, axis=0) + _PRIOR_IMAGES * known_mean(pairs)) / (counts + _PRIOR_IMAGES)
    return (1 - np.sqrt(np.maximum(1 - 2 * shares, 0.01))) / 2


def chances_present(votes: np.ndarray) -> np.ndarray:
    """(n, K) P(present | votes), in the model of Dawid and Skene (1979) with one error rate:

    logit P = logit(prevalence) + (votes for - votes against) log((1 - e) / e).
    """
    yes, no = _tallies(votes)
    evidence = np.where(yes + no > 0, (yes - no) * -logit(np.clip(error_rates(votes), 1e-6, None)), np.nan)
    chances = ratio(yes, yes + no)
    for _ in range(_EM_STEPS):
        prevalence = (np.nansum(chances, axis=0) + 1) / ((yes + no > 0).sum(axis=0) + 2)
        chances = expit(logit(prevalence) + evidence)
    return chances


@dataclass(frozen=True)
class Consensus:
    labels: np.ndarray  # (n, K)
    ppv: np.ndarray  # (K,) the share of the labels "present" that are expected to be right
    npv: np.ndarray


def _with_reliability(labels: np.ndarray, chances: np.ndarray) -> Consensus:
    ppv = known_mean(np.where(labels == 1, chances, np.nan), axis=0)
    npv = known_mean(np.where(labels == 0, 1 - chances, np.nan), axis=0)
    return Consensus(labels, np.nan_to_num(ppv, nan=1), np.nan_to_num(npv, nan=1))


def majority(votes: np.ndarray, order_by: np.ndarray | None = None) -> Consensus:
    """Give every image with a vote a label. A concept's ties are present and absent in turn, so they favour no side.

    The turns follow the rows, or each concept's column of the (n, K) `order_by`.
    """
    yes, no = _tallies(votes)
    labels = np.where(yes + no > 0, yes > no, np.nan).astype(votes.dtype)
    for concept, is_tied in enumerate(((yes == no) & (yes > 0)).T):
        ties = np.flatnonzero(is_tied)
        if order_by is not None:
            ties = ties[np.argsort(order_by[ties, concept], kind="stable")]
        labels[ties[::2], concept] = 1
    return _with_reliability(labels, chances_present(votes))


def sure_labels(votes: np.ndarray) -> Consensus:
    """Only the majorities that are likely to be right. An image on which the raters agree keeps its label."""
    yes, no = _tallies(votes)
    chances = chances_present(votes)
    is_present = (yes > no) & ((no == 0) | (chances >= _SURE))
    is_absent = (no >= yes) & (no > 0) & ((yes == 0) | (chances <= 1 - _SURE))
    return _with_reliability(np.where(is_present | is_absent, is_present, np.nan), chances)


def dissent(votes: np.ndarray) -> np.ndarray:
    """(n, K) whether an image's votes differ; NaN with fewer than two."""
    return np.ceil(_disagreement(votes))


def reliability(prevalence: np.ndarray, error: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the PPV and NPV of labels that are each wrong with the chance `error`."""
    present, absent = prevalence * (1 - error), (1 - prevalence) * (1 - error)
    return present / (present + (1 - prevalence) * error), absent / (absent + prevalence * error)


def answers_behind_errors(scores: np.ndarray, present: np.ndarray, highest_rate: float) -> np.ndarray | None:
    """Return the score's (n,) yes or no, if the labels look like those answers with random errors; else None.

    The cut is the one with the fewest disagreements. Their rate may not be shown above `highest_rate`, and the labels
    must mostly agree on each side of the cut. Neither the side nor the score within it may be shown to change the rate.
    """
    order = np.argsort(-scores, kind="stable")
    gains = np.where(np.diff(scores[order]) < 0, np.cumsum(2 * present[order] - 1)[:-1], -np.inf)
    if not len(gains):
        return None
    fires = scores >= scores[order[gains.argmax()]]
    wrong = np.bincount(fires, fires != present, minlength=2)
    sizes = np.bincount(fires, minlength=2)
    rate = wrong.sum() / len(scores)
    is_small = wilson(wrong.sum(), sizes.sum())[1] <= highest_rate and (wilson(wrong, sizes)[2] < 0.5).all()
    chances = bdtr(wrong, sizes, rate), bdtr(sizes - wrong, sizes, 1 - rate)
    if not is_small or np.min(chances) < _UNEVEN:
        return None
    return None if stratified_auroc(scores, present * 1.0, fires * 1).auroc.low > _FLAT else fires
