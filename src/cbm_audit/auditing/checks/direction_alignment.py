"""The model's directions against those fitted on true labels (B.3)."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, SCORES, UNIFORM_TRUTH, Case, Check, CheckResult, Skipped
from cbm_audit.core.arrays import padded, unknown
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.evidence.evidence import Evidence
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
    directions, count = evidence.model.directions if evidence.model else None, len(evidence.concepts)
    own = unknown(*reference.weights.shape) if directions is None else padded(directions.T, count).T
    correlations = score_correlations(
        padded(evidence.scores.values[rows], count), reference(evidence.samples.read(rows))
    )
    return list(map(Alignment, cosines(own, reference.weights), correlations))


def _run(case: Case) -> CheckResult[Alignment]:
    evidence, rng = case.evidence, generator("reference", case.seed)
    rows = at_most(np.flatnonzero(case.truth.is_labelled & case.samples.is_train), _MAX_ROWS, rng)
    if len(rows) < _MIN_ROWS:
        raise Skipped(f"needs true labels for at least {_MIN_ROWS} training rows")
    truth = case.truth.table[rows]
    stop = {"max_steps": _FEW_STEPS} if truth.size > _MANY_LABELS else {}
    reference = fit_reference(case.samples.read(rows), truth, **stop)
    scored = np.flatnonzero(case.get(SCORES).is_known)
    found = alignments(evidence, reference, at_most(scored, _MAX_ROWS, rng))
    if evidence.model and evidence.model.directions is not None:
        return CheckResult(found)
    return CheckResult(found, lacking="needs a linear model; with a hidden layer, or scores alone, there is no cosine")


DIRECTION_ALIGNMENT = Check("direction_alignment", (SCORES, UNIFORM_TRUTH, ACTIVATIONS), _run)
