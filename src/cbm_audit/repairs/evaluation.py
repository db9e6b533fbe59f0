"""The before-and-after table of a repair."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cbm_audit.core.arrays import known_mean
from cbm_audit.core.groups import Groups
from cbm_audit.core.seeds import generator
from cbm_audit.core.thresholds import presence
from cbm_audit.stats.agreement import auroc, auroc_gain, with_interval
from cbm_audit.stats.intervals import Z
from cbm_audit.stats.stratified import Sample, weighted_auroc, weighted_gain

Scored = tuple[np.ndarray, np.ndarray]  # scores (N, K), and thresholds (K,) or (N, K)
GAIN, LOSS, NO_GAIN, NOT_MEASURED = "gain", "loss", "no gain shown", "not measured"


@dataclass(frozen=True)
class _Change:
    """(K,) arrays of one measure."""

    before: np.ndarray
    after: np.ndarray
    gain: tuple[np.ndarray, ...]  # with its interval


def _table(concepts: list[str], counts: np.ndarray, ranking: _Change, cutting: _Change) -> pd.DataFrame:
    """The outcome goes by AUROC, and by balanced accuracy where AUROC is level."""
    widening = (
        ndtri(1 - 0.025 / (2 * max(int(np.count_nonzero(counts)), 1))) / Z
    )  # Bonferroni, over two tests a concept
    outcomes = [np.isnan(ranking.gain[0])]
    for gain, low, high in (ranking.gain, cutting.gain):
        outcomes += [gain > widening * (gain - low), -gain > widening * (high - gain)]
    return pd.DataFrame(
        {
            "concept": concepts,
            "outcome": np.select(outcomes, [NOT_MEASURED, GAIN, LOSS, GAIN, LOSS], NO_GAIN),
            "n_truth": counts,
            "auroc_before": ranking.before,
            "auroc_after": ranking.after,
            **with_interval("auroc_gain", ranking.gain),
            "balanced_accuracy_before": cutting.before,
            "balanced_accuracy_after": cutting.after,
            **with_interval("balanced_accuracy_gain", cutting.gain),
        }
    )


def before_and_after(
    concepts: list[str], before: Scored, after: Scored, truth: np.ndarray, units: Groups = None
) -> pd.DataFrame:
    """On rows that the repair never saw. The AUROC of labels is their balanced accuracy."""

    def change(old: np.ndarray, new: np.ndarray) -> _Change:
        return _Change(auroc(old, truth), auroc(new, truth), auroc_gain(old, new, truth, units))

    counts = (~np.isnan(truth)).sum(axis=0)
    return _table(concepts, counts, change(before[0], after[0]), change(presence(*before), presence(*after)))


def reviewed_before_and_after(
    concepts: list[str], before: Scored, after: Scored, samples: list[Sample | None]
) -> pd.DataFrame:
    """The same from a review's answers, with their weights. The samples' rows count the rows of the scores."""

    def change(old: np.ndarray, new: np.ndarray) -> _Change:
        found = np.full((len(concepts), 5), np.nan)
        for concept, sample in enumerate(samples):
            if sample and len(sample.rows):
                pair = old[sample.rows, concept], new[sample.rows, concept]
                for when in (when for when in (0, 1) if not np.isnan(pair[when]).any()):
                    found[concept, when] = weighted_auroc(pair[when], sample.present, sample.weights[None])[0]
                if not np.isnan(found[concept, :2]).any():
                    found[concept, 2:] = weighted_gain(*pair, sample, generator("repair gain"))
        return _Change(found[:, 0], found[:, 1], tuple(found[:, 2:].T))

    counts = np.array([len(sample.rows) if sample else 0 for sample in samples])
    return _table(concepts, counts, change(before[0], after[0]), change(presence(*before), presence(*after)))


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
