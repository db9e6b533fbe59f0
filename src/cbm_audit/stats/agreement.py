"""How well scores or labels agree with the truth, concept by concept.

Scores and truth are (n, K), with NaN for unknown. Groups are (n,). Weights are (n, K), and None means equal ones.
Where a column of the truth holds grades, its AUROC is the concordance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import all_binary, ratio
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.stats.concordance import concordance, concordance_with_interval
from cbm_audit.stats.intervals import (
    Estimate,
    Z,
    auroc_interval,
    effective_count,
    few_groups_widening,
    mean_of_two,
    rank_design_effect,
    share,
)
from cbm_audit.stats.ranks import Ranking, ranks

Weights = np.ndarray | None
MIN_PER_SIDE = 5


@dataclass(frozen=True)
class Compared:
    """One concept, on the m rows that have both a score and a true label."""

    rows: np.ndarray  # (m,) positions among the n
    scores: np.ndarray
    present: np.ndarray  # booleans
    weights: np.ndarray
    groups: Groups
    grades: np.ndarray | None = None  # unless the labels are 1 and 0

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.scores)

    @property
    def has_both_sides(self) -> bool:
        return 0 < self.present.sum() < len(self.present)

    @property
    def auroc(self) -> float:
        if self.grades is not None:
            return concordance(self.scores, self.grades, self.weights)[0]
        return float(self.ranking.auroc(self.present, self.weights))

    @cached_property
    def placements(self) -> np.ndarray:
        """(m,) the share of the other side that each row is ordered rightly against. Ties count half."""
        hits, alarms = self.weights * self.present, self.weights * ~self.present
        return np.where(
            self.present, self.ranking.below(alarms) / alarms.sum(), 1 - self.ranking.below(hits) / hits.sum()
        )

    @cached_property
    def design_effects(self) -> np.ndarray:
        """(2,) by how much groups reduce the present and the absent rows' worth.

        Near an AUROC of 1 the placements barely vary and so hide the groups, which the ranks within a side still show.
        """
        if self.groups is None or not self.has_both_sides:
            return np.ones(2)
        sides = self.present, ~self.present
        return np.array([rank_design_effect(self.placements[s], ranks(self.scores[s]), self.groups[s]) for s in sides])

    @property
    def independent_sides(self) -> np.ndarray:
        """(2,) how many independent rows of equal weight the present and the absent rows are worth."""
        counts = [effective_count(self.weights[side]) for side in (self.present, ~self.present)]
        return np.array(counts) / self.design_effects


def by_concept(
    scores: np.ndarray, truth: np.ndarray, groups: Groups = None, weights: Weights = None
) -> Iterator[Compared]:
    for concept in range(truth.shape[1]):
        rows = np.flatnonzero(~np.isnan(scores[:, concept]) & ~np.isnan(truth[:, concept]))
        own_weights = np.ones(len(rows)) if weights is None else weights[rows, concept]
        labels = truth[rows, concept]
        grades = None if all_binary(labels) else labels
        yield Compared(rows, scores[rows, concept], labels == 1, own_weights, groups_of(groups, rows), grades)


def with_interval(name: str, values: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def sides(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the true positives and true negatives that have a value."""
    known = ~np.isnan(values)
    return known & (truth == 1), known & (truth == 0)


def rates(labels: np.ndarray, truth: np.ndarray, groups: Groups = None, weights: Weights = None) -> pd.DataFrame:
    """Error, miss and false-alarm rates of binary labels, and balanced accuracy, each with an interval."""
    present, absent = sides(labels, truth)
    wrong = labels != truth
    miss, alarm = share(wrong, present, groups, weights), share(wrong, absent, groups, weights)
    balanced_error, low, high = mean_of_two(miss, alarm)
    return pd.DataFrame(
        with_interval("error", share(wrong, present | absent, groups, weights))
        | with_interval("miss_rate", miss)
        | with_interval("false_alarm_rate", alarm)
        | with_interval("balanced_accuracy", (1 - balanced_error, 1 - high, 1 - low))
    )


def auroc(scores: np.ndarray, truth: np.ndarray, weights: Weights = None) -> np.ndarray:
    return np.array([concept.auroc for concept in by_concept(scores, truth, weights=weights)])


def auroc_with_interval(
    scores: np.ndarray, truth: np.ndarray, groups: Groups = None, weights: Weights = None
) -> tuple[np.ndarray, ...]:
    concepts = list(by_concept(scores, truth, groups, weights))
    areas, positives, negatives = np.reshape([(own.auroc, *own.independent_sides) for own in concepts], (-1, 3)).T
    found = np.array([areas, *auroc_interval(areas, positives, negatives)])
    for concept, own in enumerate(concepts):
        if own.grades is not None:
            found[:, concept] = concordance_with_interval(own.scores, own.grades, own.weights, own.groups)
    return tuple(found)


class Gain(NamedTuple):
    value: float
    influence: np.ndarray  # (n,) of each group, or row
    widening: float  # t / z for that many groups

    def estimate(self) -> Estimate:
        margin = float(Z * self.widening * np.linalg.norm(self.influence))
        return Estimate(self.value, self.value - margin, self.value + margin)


def paired_gain(
    changes: np.ndarray, present: np.ndarray, weights: np.ndarray, clusters: np.ndarray, count: int
) -> Gain | None:
    """From the (m,) changes in some rows' placements. `clusters` numbers their groups, below `count`."""
    masks = present, ~present
    sizes = [np.bincount(clusters[mask], weights[mask], minlength=count) for mask in masks]
    if min(np.count_nonzero(size) for size in sizes) < MIN_PER_SIDE:
        return None
    gain, influence = float(np.average(changes[present], weights=weights[present])), np.zeros(count)
    for mask, size in zip(masks, sizes, strict=True):
        totals = np.bincount(clusters[mask], (weights * (changes - gain))[mask], minlength=count)
        influence += totals / size.sum() / np.sqrt(1 - size / size.sum())
    if np.bincount(clusters).max() == 1 and np.ptp(weights) == 0:
        return Gain(gain, influence, 1)
    masses = [*sizes, influence**2] if influence.any() else sizes  # a few groups may carry all the variance
    return Gain(gain, influence, max(few_groups_widening(mass) for mass in masses))


def cluster_numbers(groups: Groups, count: int) -> np.ndarray:
    """(count,) from 0, without gaps."""
    return np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]


def _concordance_gain(old: Compared, new: Compared, grades: np.ndarray, clusters: np.ndarray) -> Gain | None:
    (before, from_old), (after, from_new) = (concordance(own.scores, grades, own.weights) for own in (old, new))
    influence, sizes = (
        np.bincount(clusters[old.rows], part, len(clusters)) for part in (from_new - from_old, old.weights)
    )
    if np.isnan(before) or np.count_nonzero(sizes) < 2 * MIN_PER_SIDE:
        return None
    return Gain(after - before, influence / np.sqrt(1 - sizes / sizes.sum()), few_groups_widening(sizes))


def _gains(
    before: np.ndarray, after: np.ndarray, truth: np.ndarray, groups: Groups, weights: Weights
) -> Iterator[Gain | None]:
    clusters, truth = cluster_numbers(groups, len(truth)), np.where(np.isnan(before + after), np.nan, truth)
    for old, new in zip(*(by_concept(scores, truth, weights=weights) for scores in (before, after)), strict=True):
        if old.grades is not None:
            yield _concordance_gain(old, new, old.grades, clusters)
        elif old.has_both_sides:
            yield paired_gain(
                new.placements - old.placements, old.present, old.weights, clusters[old.rows], len(clusters)
            )
        else:
            yield None


def auroc_gain(
    before: np.ndarray, after: np.ndarray, truth: np.ndarray, groups: Groups = None, weights: Weights = None
) -> tuple[np.ndarray, ...]:
    """The paired difference in AUROC, with DeLong's interval. Undefined below five rows, or groups, a side.

    With groups, each row's influence is summed within its group before squaring (Obuchowski, 1997).
    """
    found = [gain.estimate() if gain else Estimate() for gain in _gains(before, after, truth, groups, weights)]
    return tuple(np.reshape(found, (-1, 3)).T)


def mean_auroc_gain(
    before: np.ndarray, after: np.ndarray, truth: np.ndarray, groups: Groups = None, weights: Weights = None
) -> Estimate:
    """The mean of those differences that are defined. The concepts share their rows, so influences are added first."""
    if not (defined := list(filter(None, _gains(before, after, truth, groups, weights)))):
        return Estimate()
    gain, influence, widening = (np.mean(part, axis=0) for part in zip(*defined, strict=True))
    return Gain(float(gain), influence, widening).estimate()


def mean_auroc(scores: np.ndarray, truth: np.ndarray, groups: Groups = None, weights: Weights = None) -> Estimate:
    """Over the concepts. It is the mean gain over a constant score, whose AUROC is one half."""
    return Estimate(*(0.5 + end for end in mean_auroc_gain(np.zeros(scores.shape), scores, truth, groups, weights)))


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row (Eq. 50)."""
    return ratio((first * second).sum(axis=1), np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1))


def score_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Column by column. It ignores axes along which the data doesn't vary, so it can be high at a cosine of 0."""
    shifted = [(scores - scores[0]).T for scores in (first, second)]  # constant scores become exact zeros
    return cosines(*(scores - scores.mean(axis=1, keepdims=True) for scores in shifted))
