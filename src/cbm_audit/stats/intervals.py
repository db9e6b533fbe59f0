"""95% intervals and Holm's correction."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from cbm_audit.core.arrays import ratio
from cbm_audit.core.groups import Groups

Z = 1.959963984540054


class Estimate(NamedTuple):
    """A value with its 95% interval. NaN is undefined, and fails every comparison."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def __str__(self) -> str:
        return f"{self.value:.2f} (95% interval {self.low:.2f} to {self.high:.2f})"

    def among(self, count: int) -> "Estimate":
        """Widened so that it holds for whichever of `count` estimates is picked (Bonferroni)."""
        widening = float(ndtri(1 - 0.025 / max(count, 1)) / Z)
        return Estimate(self.value, *(self.value + widening * (end - self.value) for end in (self.low, self.high)))

    def within(self, lowest: float, highest: float) -> "Estimate":
        """Cut to the values that the measure can take."""
        return Estimate(*np.clip(self, lowest, highest).tolist())

    def complement(self) -> "Estimate":
        """Of 1 minus this."""
        return Estimate(1 - self.value, 1 - self.high, 1 - self.low)


def estimates(columns: tuple[np.ndarray, ...]) -> list[Estimate]:
    """From (K,) arrays of values, lower ends and upper ends."""
    return [Estimate(*map(float, parts)) for parts in zip(*columns, strict=True)]


def estimates_in(table: pd.DataFrame, name: str) -> list[Estimate]:
    return estimates(tuple(table[name + end].to_numpy() for end in ("", "_low", "_high")))


def design_effect(values: np.ndarray, groups: Groups, *, of_events: bool = False) -> float:
    """How many of these (n,) rows are worth one independent row, for estimating their mean.

    It is the cluster-robust variance over the plain one (Kish, 1965), widened by (t / z)^2 because the former is
    itself estimated from few groups. It lies between 1 and what groups of identical rows would give. Values that
    don't vary say nothing about their groups, so they get the latter.

    Rare events may come from a handful of groups, and a sample that missed the worst looks both good and precise.
    So with `of_events`, t counts only the groups that carry the variance.
    """
    if groups is None or len(values) == 0:
        return 1.0
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rows, deviations = len(values), values - np.mean(values)
    if_identical = float((sizes**2).sum() / rows)
    if len(sizes) < 3 or not deviations.any():
        return if_identical
    robust = np.bincount(group_of_row, deviations) ** 2 / (1 - sizes / rows)
    plain = (deviations**2).sum() / (1 - 1 / rows)
    widening = max(few_groups_widening(sizes), few_groups_widening(robust) if of_events and robust.any() else 1)
    return float(min(max(robust.sum() / plain, 1) * widening**2, if_identical))


def rank_design_effect(placements: np.ndarray, ranks: np.ndarray, groups: Groups) -> float:
    """Return the design effect on one side of an AUROC: the larger of its placements' and its own ranks'.

    At an AUROC of 1 the placements are all alike and say nothing, so the ranks alone count, as they nearly do at 0.999.
    """
    by_ranks = design_effect(ranks, groups)
    return max(by_ranks, design_effect(placements, groups)) if np.ptp(placements) > 1e-9 else by_ranks


def few_groups_widening(sizes: np.ndarray) -> float:
    """t / z, with as many degrees of freedom as equal groups would need to carry the same weight."""
    return float(stdtrit(max(sizes.sum() ** 2 / (sizes**2).sum() - 1, 1), 0.975) / Z)


def effective_count(weights: np.ndarray) -> float:
    """(sum w)^2 / sum w^2: how many rows of equal weight these are worth (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def share(
    hits: np.ndarray, among: np.ndarray, groups: Groups = None, weights: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """For each column of two (N, K) masks, the weighted share of hits among the chosen rows, with Wilson's interval."""
    masses = among if weights is None else among * weights
    trials = np.array([effective_count(column) for column in masses.T])
    if groups is not None:
        trials /= [design_effect(hits[rows, k], groups[rows], of_events=True) for k, rows in enumerate(among.T)]
    found = ratio((hits * masses).sum(axis=0), masses.sum(axis=0))
    return found, *wilson(found * trials, trials)[1:]


def wilson(successes: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A share and its interval; NaN without trials."""
    share = ratio(successes, trials)
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    half = Z * np.sqrt(trials * share * (1 - share) + Z**2 / 4) / (trials + Z**2)
    return share, np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


def mean_of_two(first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """The mean of two independent (estimate, low, high), by Newcombe's square-and-add method."""
    mean = (first[0] + second[0]) / 2
    below, above = (np.hypot(first[0] - first[end], second[0] - second[end]) / 2 for end in (1, 2))
    return mean, mean - below, mean + above


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Of two independent estimates, by the same method."""
    value = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above)


def mean_of_independent(parts: list[Estimate]) -> Estimate:
    """Of those that are defined, by the same method."""
    if not (defined := [part for part in parts if not np.isnan(part).any()]):
        return Estimate()
    values, lows, highs = np.array(defined).T
    below, above = (float(np.linalg.norm(values - ends)) / len(values) for ends in (lows, highs))
    return Estimate(values.mean(), values.mean() - below, values.mean() + above)


def mean_of_dependent(parts: list[Estimate]) -> Estimate:
    """Of estimates whose errors may go together entirely, as when they come from the same images."""
    return Estimate(*map(float, np.mean(parts, axis=0)))


def over_runs(found: Estimate, *runs: np.ndarray) -> Estimate:
    """Widen an interval over images, so that it also allows for the seeds of each method's (S,) runs.

    Each method adds the square of Student's margin for its mean, t s / sqrt(S), to the square of the images' margin
    (Banerjee, 1961). Unlike Welch's, that holds with two runs. A single run stands for itself.
    """
    margins = [stdtrit(len(own) - 1, 0.975) * own.std(ddof=1) / np.sqrt(len(own)) for own in runs if len(own) > 1]
    below, above = (float(np.linalg.norm([found.value - end, *margins])) for end in (found.low, found.high))
    return Estimate(found.value, found.value - below, found.value + above)


def auroc_interval(auroc: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newcombe's (2006) score interval, which keeps its width at an AUROC of 1."""
    inside, outside = np.array([auroc, auroc]), np.array([np.zeros_like(auroc), np.ones_like(auroc)])
    pairs, others = positives * negatives, (positives + negatives) / 2 - 1
    for _ in range(30):  # both ends at once, by bisection
        value = (inside + outside) / 2
        shape = 1 + others * ((1 - value) / (2 - value) + value / (1 + value))
        is_in = (value - auroc) ** 2 * pairs <= Z**2 * value * (1 - value) * shape
        inside, outside = np.where(is_in, value, inside), np.where(is_in, outside, value)
    return inside[0], inside[1]


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted p-values along the last axis. The family is the entries that aren't NaN."""
    order = np.argsort(p_values, axis=-1)
    family = (~np.isnan(p_values)).sum(axis=-1, keepdims=True)
    scaled = np.take_along_axis(p_values, order, axis=-1) * (family - np.arange(p_values.shape[-1]))
    adjusted = np.empty_like(scaled)
    np.put_along_axis(adjusted, order, np.minimum(np.maximum.accumulate(scaled, axis=-1), 1), axis=-1)
    return adjusted
