"""The before-and-after table of a repair."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cbm_audit.core.groups import Groups
from cbm_audit.core.thresholds import presence
from cbm_audit.core.types import known_mean
from cbm_audit.metrics.agreement import auroc, auroc_gain, rates, with_interval
from cbm_audit.metrics.intervals import Z

Scored = tuple[np.ndarray, np.ndarray]  # scores (N, K), and thresholds (K,) or (N, K)
GAIN, LOSS, NO_GAIN, NOT_MEASURED = "gain", "loss", "no gain shown", "not measured"


def before_and_after(
    concepts: list[str], before: Scored, after: Scored, truth: np.ndarray, units: Groups = None
) -> pd.DataFrame:
    """On rows that the repair never saw. The outcome goes by AUROC, and by balanced accuracy where AUROC is level."""
    labels = [presence(*scored) for scored in (before, after)]
    ranking = auroc_gain(before[0], after[0], truth, units)
    cutting = auroc_gain(labels[0], labels[1], truth, units)  # AUROC of labels is their balanced accuracy
    widening = ndtri(1 - 0.025 / (2 * len(concepts))) / Z  # Bonferroni, over two tests for each concept
    outcomes = [np.isnan(ranking[0])]
    for gain, low, _ in (ranking, cutting):
        outcomes += [gain > widening * (gain - low), -gain > widening * (gain - low)]
    return pd.DataFrame(
        {
            "concept": concepts,
            "outcome": np.select(outcomes, [NOT_MEASURED, GAIN, LOSS, GAIN, LOSS], NO_GAIN),
            "n_truth": (~np.isnan(truth)).sum(axis=0),
            "auroc_before": auroc(before[0], truth),
            "auroc_after": auroc(after[0], truth),
            **with_interval("auroc_gain", ranking),
            "balanced_accuracy_before": rates(labels[0], truth)["balanced_accuracy"],
            "balanced_accuracy_after": rates(labels[1], truth)["balanced_accuracy"],
            **with_interval("balanced_accuracy_gain", cutting),
        }
    )


def in_words(evaluation: pd.DataFrame) -> str:
    counts = evaluation["outcome"].value_counts()
    if counts.get(NOT_MEASURED, 0) == len(evaluation):
        return "No gain can be shown: that takes true labels for at least five positives and five negatives."
    measured = evaluation[evaluation["outcome"] != NOT_MEASURED]
    means = [
        float(known_mean(measured[f"{name}_{when}"].to_numpy()))
        for name in ("auroc", "balanced_accuracy")
        for when in ("before", "after")
    ]
    text = f"On rows that the repair never saw, mean AUROC went from {means[0]:.3f} to {means[1]:.3f}"
    text += "" if np.isnan(means[2:]).any() else f", and balanced accuracy from {means[2]:.3f} to {means[3]:.3f}"
    tally = "; ".join(f"{outcome}: {count}" for outcome, count in counts.items())
    return f"{text}.\nConcepts by outcome: {tally}." + (
        "" if GAIN in counts else "\nNo gain can be shown for any concept."
    )
