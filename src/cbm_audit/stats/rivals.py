"""Whether a score still tracks its concept among rows that agree on a rival: the class, or another concept."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.arrays import known_mean, ratio
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.solvers.basis import spread_of
from cbm_audit.stats.agreement import cluster_numbers, paired_gain
from cbm_audit.stats.intervals import Estimate, auroc_interval, effective_count, rank_design_effect
from cbm_audit.stats.ranks import Ranking, ranks


@dataclass(frozen=True)
class StratifiedAuroc:
    auroc: Estimate
    effective_rows: float


def _weight_below(within: Ranking, strata: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weight of the lower rows of its own stratum. `within` orders by stratum, and then by score."""
    totals = np.bincount(strata, weights)
    return within.below(weights) - (np.cumsum(totals) - totals)[strata]


@dataclass(frozen=True)
class _Within:
    """The m rows of strata that have both sides."""

    rows: np.ndarray
    present: np.ndarray
    others_below: np.ndarray  # the share of the stratum's other side that scores lower
    own_below: np.ndarray  # the same of its own side
    masses: np.ndarray
    effective_rows: float


def _within(scores: np.ndarray, truth: np.ndarray, strata: np.ndarray, weights: np.ndarray | None) -> _Within | None:
    known = (strata >= 0) & ~np.isnan(scores + truth)
    cells = 2 * strata + (truth == 1)
    counts = np.bincount(cells[known], minlength=2 * (strata.max(initial=0) + 1)).reshape(-1, 2)
    rows = np.flatnonzero(known & (counts.min(axis=1) > 0)[strata])
    if not len(rows):
        return None
    strata, present = strata[rows], truth[rows] == 1
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    ranking = Ranking(strata * (len(rows) + 1) + ranks(scores[rows]))
    by_side = weights * ~present, weights * present
    totals = np.array([np.bincount(strata, side)[strata] for side in by_side])
    shares_below = np.array([_weight_below(ranking, strata, side) for side in by_side]) / totals
    others_below, own_below = np.where(present, shares_below, shares_below[::-1])
    masses = weights * np.where(present, totals[0], totals[1]) / totals.sum(axis=0)
    effective_rows = (counts.prod(axis=1) / np.maximum(counts.sum(axis=1), 1)).sum()
    return _Within(rows, present, others_below, own_below, masses, float(effective_rows))


def stratified_auroc(
    scores: np.ndarray, truth: np.ndarray, strata: np.ndarray, groups: Groups = None, weights: np.ndarray | None = None
) -> StratifiedAuroc:
    """The stratified AUROC of (n,) scores: present is compared with absent only within a stratum (-1 is unknown).

    A stratum with p present and a absent rows has p a / (p + a) effective rows, and weighs that much (van Elteren).
    With (n,) weights, its weight has their sums in the place of p and a.
    """
    if (found := _within(scores, truth, strata, weights)) is None:
        return StratifiedAuroc(Estimate(), 0.0)
    area = np.clip(np.average(found.others_below[found.present], weights=found.masses[found.present]), 0, 1)
    independent = []
    for side in (found.present, ~found.present):
        own_groups = groups_of(groups, found.rows[side])
        effect = rank_design_effect(found.others_below[side], found.own_below[side], own_groups)
        independent.append(np.array(effective_count(found.masses[side]) / effect))
    low, high = auroc_interval(np.array(area), *independent)
    return StratifiedAuroc(Estimate(float(area), float(low), float(high)), found.effective_rows)


def stratified_auroc_gain(
    before: np.ndarray, after: np.ndarray, truth: np.ndarray, strata: np.ndarray, groups: Groups, weights: np.ndarray
) -> Estimate:
    """The paired difference of two (n,) scores in stratified AUROC, with an interval as in `auroc_gain`."""
    truth = np.where(np.isnan(before + after), np.nan, truth)
    old, new = (_within(scores, truth, strata, weights) for scores in (before, after))
    if old is None or new is None:
        return Estimate()
    changes = np.where(old.present, 1, -1) * (new.others_below - old.others_below)
    gain = paired_gain(changes, old.present, old.masses, cluster_numbers(groups, len(truth))[old.rows], len(truth))
    return gain.estimate() if gain else Estimate()


def effective_rows(truth: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """(K, M): the effective rows that part each of the (n, K) concepts from each of the (n, M) candidates."""
    truth, candidates = _rows_with_both(truth, candidates)
    if np.isnan(truth).any() or np.isnan(candidates).any():
        present, absent = ((truth == value).astype(np.float32).T for value in (1, 0))
        strata = ((candidates == value).astype(np.float32) for value in (0, 1))
        counts = [(present @ stratum, absent @ stratum) for stratum in strata]
    else:  # one product, and the margins give the other three cells
        truth, candidates = truth.astype(np.float32), candidates.astype(np.float32)
        both, present, rival = truth.T @ candidates, truth.sum(axis=0)[:, None], candidates.sum(axis=0)
        counts = [(present - both, len(truth) - present - rival + both), (both, rival - both)]
    return np.add(*(with_it * without / np.maximum(with_it + without, 1) for with_it, without in counts))


def _rows_with_both(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = ~np.isnan(first).all(axis=1) & ~np.isnan(second).all(axis=1)
    return (first, second) if used.all() else (first[used], second[used])


def _unit_columns(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0, dtype=float)) / spread_of(values) / np.sqrt(len(values))


def correlations(scores: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """(K, M) Pearson correlations of (n, K) scores with (n, M) candidates, each pair on its known rows; 0 if none."""
    scores, candidates = _rows_with_both(scores, candidates)
    if len(scores) and not np.isnan(scores).any() and not np.isnan(candidates).any():
        return _unit_columns(scores).T @ _unit_columns(candidates)
    scored, known = (~np.isnan(scores)).astype(float), (~np.isnan(candidates)).astype(float)
    first, second = (np.nan_to_num(values - known_mean(values, axis=0)) for values in (scores, candidates))
    rows = np.maximum(scored.T @ known, 1)
    first_totals, second_totals = first.T @ known, scored.T @ second
    first_scatter = np.maximum((first**2).T @ known - first_totals**2 / rows, 0)
    second_scatter = np.maximum(scored.T @ second**2 - second_totals**2 / rows, 0)
    products = first.T @ second - first_totals * second_totals / rows
    # A side that is constant on the pair's rows leaves only rounding.
    varies = (first_scatter > 1e-10 * (first**2).sum(axis=0)[:, None]) & (
        second_scatter > 1e-10 * (second**2).sum(axis=0)
    )
    return np.nan_to_num(ratio(products, np.sqrt(first_scatter * second_scatter) * varies))


def explained_by_strata(scores: np.ndarray, strata: np.ndarray) -> float:
    """The share of the (n,) scores' variance that lies between strata, less what that many strata give by chance."""
    known = (strata >= 0) & ~np.isnan(scores)
    scores, (_, strata, sizes) = scores[known], np.unique(strata[known], return_inverse=True, return_counts=True)
    if len(scores) <= len(sizes) or np.ptp(scores) == 0:
        return 0.0
    within = scores - (np.bincount(strata, scores) / sizes)[strata]
    return float(1 - (within**2).sum() / (len(scores) - len(sizes)) / scores.var(ddof=1))
