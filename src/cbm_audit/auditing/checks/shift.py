"""The auxiliary set against the task's activations, with no task labels."""

from dataclasses import asdict, astuple

import numpy as np

from cbm_audit.auditing.checks import Findings
from cbm_audit.core.parallel import take_rows
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.evidence.gather import Evidence
from cbm_audit.methods.basis import Basis
from cbm_audit.metrics.agreement import with_interval
from cbm_audit.metrics.divergence import MIN_ROWS, divergence, score_divergence

_ROWS = 10_000


def _scores(evidence: Evidence, sets: list[np.ndarray], labels: list[np.ndarray | None]) -> list[np.ndarray] | None:
    """Both sets along each concept's direction: the model's, or else a ridge fit to whichever set has labels.

    Rows that a direction was fitted on get NaN, since they score more extremely than new rows would.
    """
    if evidence.model:
        return [evidence.widen(evidence.model.concept_scores(values)) for values in sets]
    for side, targets in enumerate(labels):
        if targets is not None and len(rows := np.flatnonzero(~np.isnan(targets).all(axis=1))[::2]) >= MIN_ROWS:
            known = ~np.isnan(targets[rows])
            centred = (
                np.nan_to_num(targets[rows]) - np.nansum(targets[rows], axis=0) / np.maximum(known.sum(axis=0), 1)
            ) * known
            basis = Basis.of(sets[side][rows])
            scores = [basis.as_layer(basis.ridge(centred, 0.1))(values) for values in sets]
            scores[side][rows] = np.nan
            return scores
    return None


def check_shift(evidence: Evidence, seed: int, findings: Findings) -> None:
    if findings.lacks("divergence", auxiliary=evidence.auxiliary):
        return
    assert evidence.auxiliary
    both = [evidence.auxiliary.values, evidence.activations.values]
    if min(values.shape[0] for values in both) < 2 * MIN_ROWS:
        findings.skipped["divergence"] = f"needs at least {2 * MIN_ROWS} rows in each set"
        return
    findings.summary["divergence"] = asdict(divergence(both[0], both[1], seed))
    rng = generator("rows for shift", seed)
    rows = [rng.permutation(at_most(np.arange(values.shape[0]), _ROWS, rng)) for values in both]
    given = [evidence.auxiliary_labels, evidence.truth if evidence.surrogate is None else evidence.surrogate]
    labels = [None if table is None else table[part] for table, part in zip(given, rows, strict=True)]
    scores = _scores(evidence, [take_rows(values, part) for values, part in zip(both, rows, strict=True)], labels)
    if scores is None:
        findings.skipped["divergence_by_concept"] = (
            "needs a model, auxiliary_labels or a surrogate, to find each direction"
        )
        return
    found = np.full((len(evidence.concepts), 3), np.nan)
    for concept in range(len(found)):
        source, target = (~np.isnan(side[:, concept]) for side in scores)
        if source.any() and np.ptp(scores[0][source, concept]) + np.ptp(scores[1][target, concept]) > 0:
            known = None if labels[0] is None else labels[0][source, concept]
            found[concept] = astuple(
                score_divergence(scores[0][source, concept], scores[1][target, concept], known, seed)
            )
    findings.add(with_interval("divergence", tuple(found.T)))
    if findings.summary["divergence"]["low"] <= 0 and (found[:, 1] > 0).mean() > 0.25:
        findings.warnings.append(
            "The two sets look alike overall, yet differ along many concepts. A model scores its own training rows "
            "more extremely than new ones, which inflates these; give auxiliary rows that it wasn't trained on."
        )
    if labels[0] is None:
        findings.warnings.append(
            "Without auxiliary_labels, a concept that is only rarer in one set also counts as shifted."
        )
