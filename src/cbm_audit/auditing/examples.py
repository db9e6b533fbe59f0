"""Which images to show for a concept."""

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.core.arrays import padded
from cbm_audit.core.thresholds import presence
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats.precision import firing_cuts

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


def strips(case: Case, concepts: list[int]) -> dict[int, dict[str, Shown]]:
    """For those concepts, the held-out rows that score highest and lowest, and the worst mistakes.

    Each is noted with its true label and its score.
    """
    evidence = case.evidence
    scores, is_test, truth = _ranked_by(evidence), evidence.samples.is_test, evidence.truth
    usable, judges = is_test if is_test.any() else ~is_test, np.broadcast_to(case.judges, scores.shape)
    judged = case.held_out.truth
    cuts = firing_cuts(scores[judged.rows], judged.labels, case.held_out.thresholds, judged.weights)
    top, other = (6, 3) if len(concepts) <= _MANY else (3, 1)
    shown = {}
    for concept in concepts:
        column, labels = np.where(usable, scores[:, concept], np.nan), truth.table[:, concept]
        is_wrong = judges[:, concept] & np.where(labels == 1, column <= cuts[concept], column > cuts[concept])
        found = {
            "Highest scores": highest(column, top),
            "Lowest scores": highest(-column, other),
            "Worst false alarms": highest(np.where(is_wrong & (labels == 0), column, np.nan), other),
            "Worst misses": highest(np.where(is_wrong & (labels == 1), -column, np.nan), other),
        }
        grades = truth.graded_table[:, concept] if truth.is_graded[concept] else None
        shown[concept] = {
            heading: [(row, _note(column[row], labels[row], None if grades is None else grades[row])) for row in rows]
            for heading, rows in found.items()
        }
    return shown


def _note(score: float, label: float, grade: float | None) -> str:
    if np.isnan(label):
        return f"{score:z.3g}"
    return f"{_NOTES[int(label)] if grade is None else f'truly {grade:g}'}, {score:z.3g}"
