"""A model's concept scores against the truth."""

from dataclasses import replace

import numpy as np

from cbm_audit.auditing.checks import Findings
from cbm_audit.auditing.thresholds import Cuts
from cbm_audit.core.parallel import take_rows
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.thresholds import presence
from cbm_audit.core.types import is_binary
from cbm_audit.evidence.gather import Evidence
from cbm_audit.methods.classifiers import fit_reference
from cbm_audit.methods.concept_model import row_marks
from cbm_audit.metrics.agreement import auroc_with_interval, cosines, rates, score_correlations, sides, with_interval

_REFERENCE_ROWS = 20_000


def model_scores(evidence: Evidence, findings: Findings) -> np.ndarray | None:
    """(N, K) over all concepts, with the warnings that apply to the model as a whole."""
    model = evidence.model
    if model is None:
        return None
    scores = model.concept_scores(evidence.activations)
    if evidence.split is None and not model.fitted_rows:
        findings.warnings.append(
            "No split was given, so the model may have been trained on these rows, and its scores may flatter it."
        )
    if model.residual:
        findings.warnings.append("This hybrid model's logits also have a path that bypasses the concepts.")
    if model.scores_are_standardised and not (model.space and evidence.activations.space) and len(scores) >= 30:
        offset, spread = np.median(np.abs(scores.mean(axis=0))), np.median(scores.std(axis=0))
        if offset > 0.5 or not 0.6 < spread < 1.6:
            findings.warnings.append(
                f"The model's scores don't match the mean and spread that it stored: they are typically {offset:.2g} "
                f"off, with a spread of {spread:.2g} instead of 1. Are these activations from another backbone or "
                "dataset?"
            )
    return evidence.widen(scores)


def without_fitted_rows(evidence: Evidence, findings: Findings) -> Evidence:
    """The true labels that a repair was fitted on can't also judge it: it would pass on pure noise."""
    assert evidence.model
    if evidence.truth is None or not evidence.model.fitted_rows:
        return evidence
    rows = np.flatnonzero(~np.isnan(evidence.truth).all(axis=1) & evidence.rows_in("test"))
    seen = rows[
        [mark in evidence.model.fitted_rows for mark in row_marks(take_rows(evidence.activations.values, rows))]
    ]
    if len(seen):
        findings.warnings.append(
            f"The model was fitted on the true labels of {len(seen)} of these rows, so it is judged on the other "
            f"{len(rows) - len(seen)}. For more, label a new sheet: `cbm-audit sheet --model` leaves these out."
        )
    truth = evidence.truth.copy()
    truth[seen] = np.nan
    return replace(evidence, truth=truth)


def model_thresholds(evidence: Evidence, scores: np.ndarray, cuts: Cuts | None, findings: Findings) -> np.ndarray:
    """The rule is for the surrogate if that holds scores; then it only fills in where the model has no threshold."""
    assert evidence.model
    own = evidence.widen(evidence.model.thresholds)
    taken = evidence.surrogate is not None and not is_binary(evidence.surrogate).all()
    if cuts is None or (taken and (cuts.is_absolute or not np.isnan(evidence.model.thresholds).all())):
        return own
    findings.summary["model_threshold_rule"] = str(cuts)
    given = cuts.thresholds(scores, evidence)
    return np.where(np.isnan(given), own, given)


def check_model(evidence: Evidence, scores: np.ndarray, thresholds: np.ndarray, seed: int, findings: Findings) -> None:
    assert evidence.model and evidence.truth is not None
    test = evidence.rows_in("test")
    if not test.any():
        findings.warnings.append("The split marks no test row, so the model's concepts can't be measured.")
    tested, truth = scores[test], evidence.truth[test]
    present, absent = sides(tested, truth)
    findings.add({"n_model_truth": (present | absent).sum(axis=0), "n_model_positives": present.sum(axis=0)})
    findings.add(with_interval("auroc", auroc_with_interval(tested, truth)))
    if np.isnan(thresholds).all():
        findings.skipped["concept_accuracy"] = "needs thresholds, since this model defines none; AUROC needs none"
    else:
        table = rates(presence(tested, thresholds), truth)
        findings.add({"accuracy": 1 - table["error"], **table.filter(like="balanced_accuracy")})
    _check_alignment(evidence, scores, seed, findings)


def _check_alignment(evidence: Evidence, scores: np.ndarray, seed: int, findings: Findings) -> None:
    assert evidence.model and evidence.truth is not None
    labelled = ~np.isnan(evidence.truth).all(axis=1)
    rows = np.flatnonzero(labelled & evidence.rows_in("train"))
    if len(rows) < 10:
        findings.skipped["direction_alignment"] = "needs true labels for at least 10 training rows"
        return
    rng = generator("reference", seed)
    rows = at_most(rows, _REFERENCE_ROWS, rng)
    reference = fit_reference(take_rows(evidence.activations.values, rows), evidence.truth[rows])
    if evidence.model.directions is None:
        findings.skipped["direction_alignment"] = "needs a linear model; with a hidden layer the cosine is undefined"
    cosine = (
        np.nan
        if evidence.model.directions is None
        else cosines(evidence.widen(evidence.model.directions.T).T, reference.weights)
    )
    shown = at_most(np.arange(len(scores)), _REFERENCE_ROWS, rng)
    correlation = score_correlations(scores[shown], reference(take_rows(evidence.activations.values, shown)))
    findings.add({"cosine": cosine, "score_correlation": correlation})
