"""How well scores or labels agree with the truth, concept by concept. Inputs are (N, K), with NaN for unknown."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from cbm_audit.core.types import ratio
from cbm_audit.metrics.intervals import Z, auroc_interval, mean_of_two, wilson


def with_interval(name: str, values: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def sides(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the true positives and true negatives that have a value."""
    known = ~np.isnan(values)
    return known & (truth == 1), known & (truth == 0)


def rates(labels: np.ndarray, truth: np.ndarray) -> pd.DataFrame:
    """Error, miss and false-alarm rates of binary labels, and balanced accuracy, each with an interval."""
    present, absent = sides(labels, truth)
    misses, alarms = (present & (labels == 0)).sum(axis=0), (absent & (labels == 1)).sum(axis=0)
    positives, negatives = present.sum(axis=0), absent.sum(axis=0)
    miss, alarm = wilson(misses, positives), wilson(alarms, negatives)
    balanced_error, low, high = mean_of_two(miss, alarm)
    return pd.DataFrame(
        with_interval("error", wilson(misses + alarms, positives + negatives))
        | with_interval("miss_rate", miss)
        | with_interval("false_alarm_rate", alarm)
        | with_interval("balanced_accuracy", (1 - balanced_error, 1 - high, 1 - low))
    )


def _placements(positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each example, the share of the other side that it is ordered rightly against. Ties count half."""
    ranks = rankdata(np.concatenate([positives, negatives]))
    return (
        (ranks[: len(positives)] - rankdata(positives)) / len(negatives),
        1 - (ranks[len(positives) :] - rankdata(negatives)) / len(positives),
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


def auroc_with_interval(scores: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, ...]:
    areas, (present, absent) = auroc(scores, truth), sides(scores, truth)
    return areas, *auroc_interval(areas, present.sum(axis=0), absent.sum(axis=0))


def auroc_gain(before: np.ndarray, after: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, ...]:
    """The paired difference in AUROC, with DeLong's interval. Undefined below five examples a side."""
    present, absent = sides(before + after, truth)
    gain, error = np.full((2, truth.shape[1]), np.nan)
    for concept in np.flatnonzero((present.sum(axis=0) >= 5) & (absent.sum(axis=0) >= 5)):
        old, new = (
            _placements(s[present[:, concept], concept], s[absent[:, concept], concept]) for s in (before, after)
        )
        changes = [new[side] - old[side] for side in (0, 1)]
        gain[concept] = changes[0].mean()
        error[concept] = np.sqrt(sum(change.var(ddof=1) / len(change) for change in changes))
    return gain, gain - Z * error, gain + Z * error


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row (Eq. 50)."""
    return ratio((first * second).sum(axis=1), np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1))


def score_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Column by column. It ignores axes along which the data doesn't vary, so it can be high at a cosine of 0."""
    shifted = [(scores - scores[0]).T for scores in (first, second)]  # constant scores become exact zeros
    return cosines(*(scores - scores.mean(axis=1, keepdims=True) for scores in shifted))
