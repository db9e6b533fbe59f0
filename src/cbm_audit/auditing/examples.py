"""Which images to show for a concept."""

import numpy as np

from cbm_audit.core.arrays import padded
from cbm_audit.core.thresholds import presence
from cbm_audit.evidence.evidence import Evidence

Shown = list[tuple[int, str]]  # rows, each with a note
_NOTES = {1: "present", 0: "absent"}
_MANY = 200  # concepts; more than that get fewer images each


def highest(scores: np.ndarray, count: int) -> list[int]:
    return [int(row) for row in np.argsort(-scores, kind="stable")[:count] if not np.isnan(scores[row])]


def most_wrong(scores: np.ndarray, labels: np.ndarray, truth: np.ndarray, count: int) -> Shown:
    """The surest false alarms and the surest misses, in turn."""
    alarms = highest(np.where((labels == 1) & (truth == 0), scores, np.nan), count)
    misses = highest(np.where((labels == 0) & (truth == 1), -scores, np.nan), count)
    ranked = sorted(
        [(i, row, note) for rows, note in ((alarms, "false alarm"), (misses, "missed")) for i, row in enumerate(rows)]
    )
    return [(row, note) for _, row, note in ranked[:count]]


def _ranked_by(evidence: Evidence) -> np.ndarray:
    """(N, K) the model's scores, or without one the labeller's."""
    if evidence.surrogate and not evidence.scores.is_known.any():
        return evidence.surrogate.scores
    return padded(evidence.scores.values, len(evidence.concepts))


def by_concept(evidence: Evidence, count: int) -> dict[str, dict[str, Shown]]:
    """Highest by the model's score. Wrong by the labeller's labels if there is one, or else by the model's."""
    surrogate, truth, ranked = evidence.surrogate, evidence.truth.table, _ranked_by(evidence)
    scores = surrogate.scores if surrogate else ranked
    labels = surrogate.labels if surrogate else presence(ranked, padded(evidence.scores.thresholds, truth.shape[1]))
    return {
        name: {
            "highest": [(row, _NOTES.get(truth[row, k], "")) for row in highest(ranked[:, k], count)],
            "wrong": most_wrong(scores[:, k], labels[:, k], truth[:, k], count),
        }
        for k, name in enumerate(evidence.concepts if count else [])
    }


def top_and_bottom(evidence: Evidence, concepts: list[int]) -> dict[int, dict[str, Shown]]:
    """For those concepts, the held-out rows with the highest and the lowest scores, noted with their true labels."""
    scores, is_test = _ranked_by(evidence), evidence.samples.is_test
    usable = is_test if is_test.any() else ~is_test
    top, bottom = (6, 3) if len(concepts) <= _MANY else (3, 1)
    shown = {}
    for concept in concepts:
        column, labels = np.where(usable, scores[:, concept], np.nan), evidence.truth.table[:, concept]
        ends = {"Highest scores": highest(column, top), "Lowest scores": highest(-column, bottom)}
        shown[concept] = {end: [(row, _NOTES.get(labels[row], "")) for row in rows] for end, rows in ends.items()}
    return shown
