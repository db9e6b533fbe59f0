"""The model's directions against those fitted on true labels (B.3)."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, MODEL, TRUTH, Case, Check, Found, Skipped
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.evidence.evidence import Evidence, unknown
from cbm_audit.solvers.classifiers import fit_reference
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.agreement import cosines, score_correlations

_MIN_ROWS, _MAX_ROWS = 10, 20_000
# Past this many labels the fit stops early, when its directions have a cosine of about 0.999 to the optimum's.
_MANY_LABELS, _FEW_STEPS = 10**6, 50


@dataclass(frozen=True)
class Alignment:
    cosine: float
    score_correlation: float


def alignments(evidence: Evidence, reference: Linear, rows: np.ndarray) -> list[Alignment]:
    """`reference` has a direction for each concept. Scores are compared on the given rows."""
    directions = evidence.model.directions if evidence.model else None
    own = unknown(*reference.weights.shape) if directions is None else evidence.widen(directions.T).T
    correlations = score_correlations(evidence.scores[rows], reference(evidence.rows(rows)))
    return list(map(Alignment, cosines(own, reference.weights), correlations))


def _run(case: Case) -> Found[Alignment]:
    evidence, rng = case.evidence, generator("reference", case.seed)
    rows = at_most(np.flatnonzero(evidence.has_true_labels & evidence.is_train), _MAX_ROWS, rng)
    if len(rows) < _MIN_ROWS:
        raise Skipped(f"needs true labels for at least {_MIN_ROWS} training rows")
    truth = evidence.truth[rows]
    stop = {"max_steps": _FEW_STEPS} if truth.size > _MANY_LABELS else {}
    reference = fit_reference(evidence.rows(rows), truth, **stop)
    scored = np.flatnonzero(~np.isnan(evidence.model_scores).all(axis=1))
    found = alignments(evidence, reference, at_most(scored, _MAX_ROWS, rng))
    if evidence.model and evidence.model.directions is not None:
        return Found(found)
    return Found(found, lacking="needs a linear model; with a hidden layer, or scores alone, there is no cosine")


DIRECTION_ALIGNMENT = Check("direction_alignment", (MODEL, TRUTH, ACTIVATIONS), _run)
