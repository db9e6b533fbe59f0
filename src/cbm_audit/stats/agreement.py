"""How well scores or labels agree with the truth, concept by concept. Inputs are (N, K), with NaN for unknown."""

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import ratio
from cbm_audit.core.groups import Groups
from cbm_audit.stats.intervals import (
    Estimate,
    Z,
    auroc_interval,
    design_effect,
    few_groups_widening,
    mean_of_two,
    share,
)
from cbm_audit.stats.ranks import ranks

_MIN_PER_SIDE_FOR_GAIN = 5


def with_interval(name: str, values: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def sides(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the true positives and true negatives that have a value."""
    known = ~np.isnan(values)
    return known & (truth == 1), known & (truth == 0)


def rates(labels: np.ndarray, truth: np.ndarray, groups: Groups = None) -> pd.DataFrame:
    """Error, miss and false-alarm rates of binary labels, and balanced accuracy, each with an interval."""
    present, absent = sides(labels, truth)
    wrong = labels != truth
    miss, alarm = share(wrong, present, groups), share(wrong, absent, groups)
    balanced_error, low, high = mean_of_two(miss, alarm)
    return pd.DataFrame(
        with_interval("error", share(wrong, present | absent, groups))
        | with_interval("miss_rate", miss)
        | with_interval("false_alarm_rate", alarm)
        | with_interval("balanced_accuracy", (1 - balanced_error, 1 - high, 1 - low))
    )


def placements(positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each example, the share of the other side that it is ordered rightly against. Ties count half."""
    joint = ranks(np.concatenate([positives, negatives]))
    return (
        (joint[: len(positives)] - ranks(positives)) / len(negatives),
        1 - (joint[len(positives) :] - ranks(negatives)) / len(positives),
    )


def auroc(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    present, absent = sides(scores, truth)
    areas = np.full(scores.shape[1], np.nan)
    for concept in np.flatnonzero(present.any(axis=0) & absent.any(axis=0)):
        positives = scores[present[:, concept], concept]
        negatives = np.sort(scores[absent[:, concept], concept])
        below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
        areas[concept] = below.mean() / 2 / len(negatives)
    return areas


def independent_sides(scores: np.ndarray, truth: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """(K,) each: how many independent rows the true positives and the true negatives are worth.

    Near an AUROC of 1 the placements barely vary and so hide the groups, which the ranks within a side still show.
    """
    present, absent = sides(scores, truth)
    counts = np.array([present.sum(axis=0), absent.sum(axis=0)], dtype=float)
    if groups is None:
        return counts[0], counts[1]
    for concept in np.flatnonzero(counts.all(axis=0)):
        masks = present[:, concept], absent[:, concept]
        values = [scores[mask, concept] for mask in masks]
        for side, placed in enumerate(placements(*values)):
            own_groups = groups[masks[side]]
            counts[side, concept] /= max(design_effect(part, own_groups) for part in (placed, ranks(values[side])))
    return counts[0], counts[1]


def auroc_with_interval(scores: np.ndarray, truth: np.ndarray, groups: Groups = None) -> tuple[np.ndarray, ...]:
    areas = auroc(scores, truth)
    return areas, *auroc_interval(areas, *independent_sides(scores, truth, groups))


def _gain_influence(
    before: np.ndarray, after: np.ndarray, truth: np.ndarray, groups: Groups
) -> tuple[float, np.ndarray, float] | None:
    """For one concept's (n,) scores: the gain in AUROC, each unit's influence on it, and t / z for that many units."""
    masks = sides(before + after, truth)
    units = np.arange(len(truth)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = [np.bincount(units[mask], minlength=len(units)) for mask in masks]
    if min(np.count_nonzero(size) for size in sizes) < _MIN_PER_SIDE_FOR_GAIN:
        return None
    old, new = (placements(scores[masks[0]], scores[masks[1]]) for scores in (before, after))
    gain, influence = float(np.mean(new[0] - old[0])), np.zeros(len(units))
    for side, (mask, size) in enumerate(zip(masks, sizes, strict=True)):
        totals = np.bincount(units[mask], new[side] - old[side] - gain, minlength=len(units))
        influence += totals / size.sum() / np.sqrt(1 - size / size.sum())
    weights = [*sizes, influence**2] if influence.any() else sizes  # a few groups may carry all the variance
    return gain, influence, 1 if groups is None else max(few_groups_widening(weight) for weight in weights)


def auroc_gain(
    before: np.ndarray, after: np.ndarray, truth: np.ndarray, groups: Groups = None
) -> tuple[np.ndarray, ...]:
    """The paired difference in AUROC, with DeLong's interval. Undefined below five rows, or groups, a side.

    With groups, each row's influence is summed within its group before squaring (Obuchowski, 1997).
    """
    gain, margin = np.full((2, truth.shape[1]), np.nan)
    for concept in range(truth.shape[1]):
        if found := _gain_influence(before[:, concept], after[:, concept], truth[:, concept], groups):
            gain[concept], influence, widening = found
            margin[concept] = Z * widening * np.linalg.norm(influence)
    return gain, gain - margin, gain + margin


def mean_auroc_gain(before: np.ndarray, after: np.ndarray, truth: np.ndarray, groups: Groups = None) -> Estimate:
    """The mean of those differences that are defined. The concepts share their rows, so influences are added first."""
    columns = zip(before.T, after.T, truth.T, strict=True)
    if not (defined := [found for column in columns if (found := _gain_influence(*column, groups))]):
        return Estimate()
    gain, influence, widening = (np.mean(part, axis=0) for part in zip(*defined, strict=True))
    margin = Z * widening * np.linalg.norm(influence)
    return Estimate(float(gain), float(gain - margin), float(gain + margin))


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row (Eq. 50)."""
    return ratio((first * second).sum(axis=1), np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1))


def score_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Column by column. It ignores axes along which the data doesn't vary, so it can be high at a cosine of 0."""
    shifted = [(scores - scores[0]).T for scores in (first, second)]  # constant scores become exact zeros
    return cosines(*(scores - scores.mean(axis=1, keepdims=True) for scores in shifted))
