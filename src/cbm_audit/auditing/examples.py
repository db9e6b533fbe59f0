"""Which images to show for a concept."""

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.core.arrays import padded
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats.precision import firing_cuts

Shown = list[tuple[int, str]]  # rows, each with a note
_NOTES = {1: "present", 0: "absent"}


def highest(scores: np.ndarray, count: int) -> list[int]:
    return [int(row) for row in np.argsort(-scores, kind="stable")[:count] if not np.isnan(scores[row])]


def _ranked_by(evidence: Evidence) -> np.ndarray:
    """(N, K) the model's scores, or without one the labeller's."""
    if evidence.surrogate and not evidence.scores.is_known.any():
        return evidence.surrogate.scores
    return padded(evidence.scores.values, len(evidence.concepts))


def strips(case: Case, concepts: list[int], top: int) -> dict[int, dict[str, Shown]]:
    """For those concepts, the `top` held-out rows by score, and half as many lowest ones, false alarms and misses.

    Each is noted with its true label and its score.
    """
    evidence = case.evidence
    scores, is_test, truth = _ranked_by(evidence), evidence.samples.is_test, evidence.truth
    usable, judges = is_test if is_test.any() else ~is_test, np.broadcast_to(case.judges, scores.shape)
    judged = case.held_out.truth
    cuts = firing_cuts(scores[judged.rows], judged.labels, case.held_out.thresholds, judged.weights)
    other = max(top // 2, 1)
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
