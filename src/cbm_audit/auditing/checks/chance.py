"""Is the bottleneck better at the classes than random directions, at the same size and sparsity?"""

from functools import partial

import numpy as np

from cbm_audit.auditing.checks import Findings
from cbm_audit.auditing.checks.heads import fitting_splits
from cbm_audit.core.parallel import parallel_map, take_rows
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.evidence.gather import Evidence
from cbm_audit.methods.basis import Basis
from cbm_audit.methods.concept_vectors import random_directions
from cbm_audit.methods.head import fit_elastic_net, predict
from cbm_audit.metrics.intervals import Z

CHECK = "random_directions"
_DRAWS = 5
_T_FOR_DRAWS = 2.776  # Student's 97.5% point at four degrees of freedom
_ROWS = 3000
_LOOSE = 3e-4  # accuracy settles long before the weights do


def _bottleneck(evidence: Evidence, values: np.ndarray, train: np.ndarray) -> np.ndarray | None:
    """Scores of `values`, whose first rows are `train`: the model's, or a ridge fit to the labels of those rows."""
    if evidence.model:
        return evidence.model.concept_scores(values)
    labels = evidence.truth if evidence.surrogate is None else evidence.surrogate
    assert labels is not None
    labels = labels[train]
    rows = np.flatnonzero(~np.isnan(labels).all(axis=1))
    if len(rows) < 10:
        return None
    labels, basis = labels[rows][:, ~np.isnan(labels).all(axis=0)], Basis.of(values[rows])
    return basis.as_layer(
        basis.ridge(np.nan_to_num(labels - np.nanmean(labels, axis=0)), values.shape[1] / len(rows) / 10)
    )(values)


def _is_right(
    codes: np.ndarray, train: int, classes: int, nec: float | None, scores: np.ndarray
) -> tuple[np.ndarray, float]:
    head = fit_elastic_net(scores[:train], codes[:train], classes, nec=nec, tolerance=_LOOSE)
    return predict(head(scores[train:])) == codes[train:], head.nec


def check_against_random(evidence: Evidence, seed: int, findings: Findings) -> None:
    source = next((item for item in (evidence.model, evidence.surrogate, evidence.truth) if item is not None), None)
    if findings.lacks(CHECK, classes=evidence.codes, model_or_surrogate=source):
        return
    assert evidence.codes is not None
    own_head = evidence.model.head if evidence.model else None
    rng, right, necs = generator("rows for random directions", seed), [], []
    for pair in fitting_splits(evidence, seed):
        train, test = (at_most(rows, _ROWS, rng) for rows in pair)
        rows = np.concatenate([train, test])
        values = take_rows(evidence.activations.values, rows)
        if (scores := _bottleneck(evidence, values, train)) is None:
            break
        judge = partial(_is_right, evidence.codes[rows], len(train), len(evidence.class_names))
        nec = np.count_nonzero(own_head.weights) / len(own_head.bias) if own_head else None
        concepts, size = judge(nec if nec and nec < scores.shape[1] else None, scores), scores.shape[1]
        draws = [
            random_directions(size, values.shape[1], generator("random directions", seed, d))(values)
            for d in range(_DRAWS)
        ]
        results = [concepts, *parallel_map(partial(judge, concepts[1]), draws)]
        right.append(np.array([hits for hits, _ in results], dtype=float))
        necs.append([found for _, found in results])
    if not right:
        findings.skipped[CHECK] = "needs 10 labelled training rows and 10 test rows, from two classes"
        return
    hits, nec_found = np.hstack(right), np.mean(necs, axis=0)
    gains = hits[0] - hits[1:].mean(axis=0)
    # Both the test rows and the random draws are samples.
    margin = np.hypot(
        Z * gains.std(ddof=1) / np.sqrt(len(gains)), _T_FOR_DRAWS * hits[1:].mean(axis=1).std(ddof=1) / np.sqrt(_DRAWS)
    )
    findings.summary[CHECK] = {
        "k": size,
        "acc_concepts": hits[0].mean(),
        "acc_random": hits[1:].mean(),
        "gain": gains.mean(),
        "gain_low": gains.mean() - margin,
        "gain_high": gains.mean() + margin,
        "nec_concepts": nec_found[0],
        "nec_random": nec_found[1:].mean(),
    }
