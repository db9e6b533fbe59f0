"""Which images to ask about next, for one concept."""

import numpy as np
from scipy.optimize import isotonic_regression

from cbm_audit.evidence.reviewed import Votes, votes_in
from cbm_audit.stats import label_errors
from cbm_audit.storage.review_file import Draw

TOP_SHARES = (0.01, 0.03, 0.08, 0.2, 0.5, 1.0)  # where the strata end, from the highest score down
ROUND = 24
_VERY_TOP = 3  # rows that are always asked about: a very rare concept may be there and nowhere else
_FIRST_POWER = 0.4  # the first round goes by this power of the strata's sizes
_BY_SIZE, _EVENLY = 0.2, 0.1  # shares of later rounds, in case the answers so far mislead
# For AUROC and average precision: a pass needs both above the first, and a failure one of them below the second.
_TO_PASS, _TO_FAIL = np.array([0.8, 0.6]), np.array([0.8, 0.55])
_LOOKS_BAD = np.array([0.8, 0.5])
_LEAST_MARGIN = 0.03

_MOST_REPEATS = 16  # in a round
_MOST_VOTES = 5  # on an image
_ASSUMED_SLIPS = 0.1  # only to say which labels are doubtful, before any slip is seen
# The chances of being asked again in a round: of a doubtful label, and of any other.
_WHILE_MEASURING, _WITH_SLIPS, _WITHOUT_SLIPS = (1.0, 0.25), (1.0, 0.02), (0.05, 0.005)


def strata_of(scores: np.ndarray, rng: np.random.Generator, top_shares: tuple[float, ...] = TOP_SHARES) -> np.ndarray:
    """(N,) each row's stratum, counted from the highest scores; -1 without a score. Ties fall at random."""
    known = rng.permutation(np.flatnonzero(~np.isnan(scores)))
    ranked = known[np.argsort(-scores[known], kind="stable")]
    ends = np.unique(np.ceil(np.array(top_shares) * len(ranked)))
    if len(ends) > 1 and ends[0] > _VERY_TOP:
        ends = np.append(_VERY_TOP, ends)
    strata = np.full(len(scores), -1, dtype=np.int8)
    strata[ranked] = np.searchsorted(ends, np.arange(len(ranked)), side="right")
    return strata


def _measures(prevalences: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(2, ...) AUROC and average precision, if each stratum had that prevalence (..., H) and one score."""
    hits, alarms = prevalences * sizes, (1 - prevalences) * sizes
    alarms_below = 1 - (alarms.cumsum(axis=-1) - alarms / 2) / alarms.sum(axis=-1, keepdims=True)
    precisions = (hits.cumsum(axis=-1) - hits / 2) / (sizes.cumsum() - sizes / 2)
    return (hits * np.array([alarms_below, precisions])).sum(axis=-1) / hits.sum(axis=-1)


def _wanted_shares(sizes: np.ndarray, present: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Neyman's allocation for the measures that decide: n_h is proportional to |d measure / d p_h| sqrt(p_h (1 - p_h)).

    Each measure counts by the inverse of its margin. A pass needs both, and a failure only the cheaper one.
    """
    if not asked.any():
        return sizes**_FIRST_POWER
    observed, step = (present + 0.1) / (asked + 0.2), 1e-4
    prevalences = (observed + isotonic_regression(observed, weights=asked + 0.2, increasing=False).x) / 2
    measures = _measures(prevalences, sizes)
    slopes = (_measures(prevalences + step * np.eye(len(sizes)), sizes) - measures[:, None]) / step
    looks_bad = (measures < _LOOKS_BAD).any()
    margins = np.maximum(_TO_FAIL - measures if looks_bad else measures - _TO_PASS, _LEAST_MARGIN)
    unsure = (prevalences * asked + 0.5) / (asked + 1)
    spreads = np.abs(slopes) / margins[:, None] * np.sqrt(unsure * (1 - unsure)) + 1e-9
    wanted = spreads[spreads.sum(axis=1).argmin()] if looks_bad else np.hypot(*spreads)
    return (1 - _BY_SIZE - _EVENLY) * wanted / wanted.sum() + _BY_SIZE * sizes / sizes.sum() + _EVENLY / len(sizes)


def _leads(votes: Votes) -> np.ndarray:
    return np.array([sum(1 if is_present else -1 for _, is_present in given) for given in votes.values()])


def new_images(strata: np.ndarray, earlier: list[Draw], count: int, rng: np.random.Generator) -> list[int]:
    """Up to `count` rows that aren't among the `earlier`. Within a stratum they are uniform."""
    sizes, votes = np.bincount(strata[strata >= 0]), votes_in(earlier)
    voted = strata[list(votes)]
    present = np.bincount(voted, (1 + np.sign(_leads(votes))) / 2, len(sizes))
    wanted = _wanted_shares(sizes, present, np.bincount(voted, minlength=len(sizes)))
    is_free = ~np.isin(np.arange(len(strata)), [draw.image for draw in earlier])
    unasked = [np.flatnonzero(is_free & (strata == stratum)) for stratum in range(len(sizes))]
    left, added = np.array([len(rows) for rows in unasked]), np.zeros(len(sizes), dtype=int)
    counts = np.bincount(strata[[draw.image for draw in earlier if draw.purpose == "new"]], minlength=len(sizes))
    least = np.append(_VERY_TOP, np.ones(len(sizes) - 1))
    for _ in range(min(count, left.sum())):
        need = np.where(counts + added < least, np.inf, wanted / (counts + added + 0.5))
        added[np.where(added < left, need, -1).argmax()] += 1
    return [int(row) for rows, n in zip(unasked, added, strict=True) for row in rng.choice(rows, n, replace=False)]


def repeats(
    strata: np.ndarray, earlier: list[Draw], error_rate: float, is_measuring: bool, rng: np.random.Generator
) -> dict[int, float]:
    """Images to ask about again, each with the chance that it had.

    A label is doubtful if its votes are nearly tied, or if its stratum makes a slip likely.
    """
    if not (votes := votes_in(earlier)):
        return {}
    images, lead = np.array(list(votes)), _leads(votes)
    own, times = strata[images], np.bincount([draw.image for draw in earlier])[images]
    present = label_errors.chances_present(label_errors.log_ratios(lead, error_rate or _ASSUMED_SLIPS), own)
    doubts = np.where(lead > 0, 1 - present, present)
    is_close = (np.abs(lead) < 2) & np.array([len(given) > 1 for given in votes.values()])
    if_doubtful, otherwise = _WHILE_MEASURING if is_measuring else _WITH_SLIPS if error_rate else _WITHOUT_SLIPS
    chances = np.select(
        [times >= _MOST_VOTES, is_close, doubts >= label_errors.DOUBTFUL], [0, 1, if_doubtful], otherwise
    )
    weights = np.bincount(strata[strata >= 0])[own] / np.bincount(own)[own]
    order = np.argsort(-chances * np.where(is_close, 1, doubts) * weights, kind="stable")
    chances[order[chances[order].cumsum() > _MOST_REPEATS]] = 0  # the least urgent wait for a later round
    # Systematic sampling keeps each chance, and the number of repeats within 1 of their sum.
    is_drawn = np.diff(np.floor(rng.random() + np.append(0, chances.cumsum()))) > 0
    return dict(zip(images[is_drawn].tolist(), chances[is_drawn].tolist(), strict=True))
