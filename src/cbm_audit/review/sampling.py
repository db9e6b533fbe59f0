"""Which images to ask about next, for one concept."""

import numpy as np

from cbm_audit.storage.review_file import Draw

TOP_SHARES = (0.01, 0.03, 0.08, 0.2, 0.5, 1.0)  # where the strata end, from the highest score down
ROUND = 24
_VERY_TOP = 3  # rows that are always asked about: a very rare concept may be there and nowhere else
_TO_REFUTE = np.array([5, 5, 5, 5, 4, 3, 2])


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


def _wanted_shares(sizes: np.ndarray, draws: list[Draw]) -> np.ndarray:
    """A score whose top images lack the concept is refuted there. Otherwise, ask where the answers are least sure."""
    present, absent = (
        np.bincount([draw.stratum for draw in draws if draw.answer == answer], minlength=len(sizes))
        for answer in ("present", "absent")
    )
    asked = present + absent
    if not asked[-3:].all():
        return np.ones(len(sizes))
    if present[:-3].sum() < 0.3 * asked[:-3].sum():  # the top 8%
        return _TO_REFUTE[-len(sizes) :]
    prevalence = (present + 0.5) / (asked + 1)
    return sizes**0.75 * np.sqrt(prevalence * (1 - prevalence))  # Neyman's rule, leaning to the small top strata


def next_round(strata: np.ndarray, earlier: list[Draw], rng: np.random.Generator) -> np.ndarray:
    """Up to a round of rows that aren't among the `earlier`, in shuffled order. Within a stratum they are uniform."""
    sizes, drawn = np.bincount(strata[strata >= 0]), np.array([draw.image for draw in earlier], dtype=int)
    counts = np.bincount(strata[drawn], minlength=len(sizes))
    wanted, added = _wanted_shares(sizes, earlier), np.zeros(len(sizes), dtype=int)
    for _ in range(min(ROUND, sizes.sum() - counts.sum())):
        need = np.where(counts + added < sizes, wanted / (counts + added + 0.5), -1)
        added[need.argmax()] += 1
    unasked = [np.setdiff1d(np.flatnonzero(strata == stratum), drawn) for stratum in range(len(sizes))]
    chosen = [rng.choice(rows, count, replace=False) for rows, count in zip(unasked, added, strict=True)]
    return rng.permutation(np.concatenate(chosen))
