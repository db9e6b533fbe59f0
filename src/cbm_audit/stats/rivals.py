"""Whether a score still tracks its concept among rows that agree on a rival: the class, or another concept."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.arrays import known_mean, ratio
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.solvers.basis import spread_of
from cbm_audit.stats.intervals import Estimate, auroc_interval, design_effect
from cbm_audit.stats.ranks import ranks


@dataclass(frozen=True)
class Apart:
    auroc: Estimate
    effective_rows: float


def _ranks_within(overall: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """From the ranks among all rows, each row's rank among those of its cell."""
    sizes = np.bincount(cells)
    return ranks(cells * (len(overall) + 1) + overall) - (np.cumsum(sizes) - sizes)[cells]


def auroc_apart(scores: np.ndarray, truth: np.ndarray, strata: np.ndarray, groups: Groups = None) -> Apart:
    """The stratified AUROC of (n,) scores: present is compared with absent only within a stratum (-1 is unknown).

    A stratum with p present and a absent rows has p a / (p + a) effective rows, and weighs that much (van Elteren).
    """
    known = (strata >= 0) & ~np.isnan(scores + truth)
    cells = 2 * strata + (truth == 1)
    counts = np.bincount(cells[known], minlength=2 * (strata.max(initial=0) + 1)).reshape(-1, 2)
    rows = np.flatnonzero(known & (counts.min(axis=1) > 0)[strata])
    if not len(rows):
        return Apart(Estimate(), 0.0)
    overall, strata, cells, present = ranks(scores[rows]), strata[rows], cells[rows], truth[rows] == 1
    others, size = counts[strata, 1 - present], counts.sum(axis=1)[strata]
    own_ranks = _ranks_within(overall, cells)
    others_below = (_ranks_within(overall, strata) - own_ranks) / others
    weights = others / size  # on either side, these add up to the effective rows
    effective_rows = weights[present].sum()
    area = np.average(others_below[present], weights=weights[present])

    def independent(side: np.ndarray) -> float:
        own_groups, positions = groups_of(groups, rows[side]), (own_ranks - 0.5) / (size - others)
        effect = max(design_effect(values[side], own_groups) for values in (others_below, positions))
        return weights[side].sum() ** 2 / (weights[side] ** 2).sum() / effect

    low, high = auroc_interval(np.array(area), np.array(independent(present)), np.array(independent(~present)))
    return Apart(Estimate(float(area), float(low), float(high)), float(effective_rows))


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
