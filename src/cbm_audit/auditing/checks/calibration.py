"""Whether scores that are probabilities are as often right as they say. It decides no verdict."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import SCORES, TRUTH, Case, Check, CheckResult
from cbm_audit.core.arrays import all_binary
from cbm_audit.stats.agreement import by_concept
from cbm_audit.stats.calibration import calibration_curve

_SPAN = 0.5  # cosine similarities lie between 0 and 1 too, but in a narrow range


@dataclass(frozen=True)
class Calibration:
    calibration_error: float = np.nan
    calibration_error_by_chance: float = np.nan
    brier_score: float = np.nan


def _are_probabilities(scores: np.ndarray) -> bool:
    lowest, highest = (
        np.fmin.reduce(scores, axis=None, initial=np.nan),
        np.fmax.reduce(scores, axis=None, initial=np.nan),
    )
    return bool(lowest >= 0 and lowest + _SPAN < highest <= 1) and not all_binary(scores)


def _run(case: Case) -> CheckResult[Calibration]:
    if not case.has(SCORES) or not case.has(TRUTH):
        return CheckResult()
    scores, truth = case.held_out.scores, case.held_out.truth
    if not _are_probabilities(scores[:, ~truth.is_graded]):
        return CheckResult()
    rows, curves = [Calibration()] * len(case.concepts), []
    for concept, own in enumerate(by_concept(scores, truth.labels, weights=truth.weights)):
        if truth.is_graded[concept] or len(own.rows) < case.rules.min_truth or truth.unanswered[concept]:
            continue
        curve = calibration_curve(own.scores, own.present, own.weights)
        rows[concept] = Calibration(
            curve["weight"] @ (curve["share_present"] - curve["probability"]).abs(),
            curve["weight"] @ curve["gap_by_chance"],
            float(np.average((own.scores - own.present) ** 2, weights=own.weights)),
        )
        curves.append(curve.assign(concept=case.concepts[concept])[["concept", "probability", "share_present", "n"]])
    if not curves:
        return CheckResult()
    error, by_chance = np.nanmean([(row.calibration_error, row.calibration_error_by_chance) for row in rows], axis=0)
    sentence = (
        f"The scores were read as probabilities. Their mean calibration error is {error:.3f}, where perfect ones would "
        f"have about {by_chance:.3f} on these rows."
    )
    table = pd.concat(curves, ignore_index=True)
    return CheckResult(rows, {"calibration_error": error}, [sentence], tables={"calibration": table})


CALIBRATION = Check("calibration", (), _run)
