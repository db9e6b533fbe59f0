"""What class accuracy random directions reach, at the same size and sparsity. It says nothing about meaning."""

from functools import partial

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, CLASSES, MODEL, SURROGATE, TRUTH, Case, Check, Found, Need, Skipped
from cbm_audit.auditing.heads import fitting_splits, own_head
from cbm_audit.core.groups import groups_of
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.methods.basis import Basis
from cbm_audit.methods.concept_vectors import random_directions
from cbm_audit.methods.head import fit_elastic_net, predict
from cbm_audit.metrics.intervals import Z, design_effect

CONCEPTS = Need("model or surrogate", lambda evidence: any(need.is_met(evidence) for need in (MODEL, SURROGATE, TRUTH)))
_DRAWS = 5
_T_FOR_DRAWS = 2.776  # Student's 97.5% point at four degrees of freedom
_ROWS = 3000
_LOOSE = 3e-4  # accuracy settles long before the weights do


def _scores_from_labels(evidence: Evidence, values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Scores of `values`, whose first rows are `train`, from a ridge fit to the labels of those rows."""
    labels = (evidence.surrogate.scores if evidence.surrogate else evidence.truth)[train]
    rows = np.flatnonzero(~np.isnan(labels).all(axis=1))
    if len(rows) < 10:
        raise Skipped("needs 10 labelled training rows")
    labels, basis = labels[rows][:, ~np.isnan(labels).all(axis=0)], Basis.of(values[rows])
    centred = np.nan_to_num(labels - np.nanmean(labels, axis=0))
    return basis.as_layer(basis.ridge(centred, values.shape[1] / len(rows) / 10))(values)


def _is_right(
    codes: np.ndarray, train: int, classes: int, nec: float | None, scores: np.ndarray
) -> tuple[np.ndarray, float]:
    head = fit_elastic_net(scores[:train], codes[:train], classes, nec=nec, tolerance=_LOOSE)
    return predict(head(scores[train:])) == codes[train:], head.nec


def _contest(case: Case, train: np.ndarray, test: np.ndarray) -> tuple[int, list[tuple[np.ndarray, float]]]:
    """The number of concepts; and which test rows a head gets right, with its NEC: the concepts first, then draws."""
    evidence, rows = case.evidence, np.concatenate([train, test])
    values = evidence.rows(rows)
    scores = evidence.complete_scores[rows] if MODEL.is_met(evidence) else _scores_from_labels(evidence, values, train)
    size, head = scores.shape[1], own_head(evidence)
    own_nec = np.count_nonzero(head.weights) / len(head.bias) if head else size
    judge = partial(_is_right, evidence.codes[rows], len(train), len(evidence.class_names))
    concepts = judge(own_nec if 0 < own_nec < size else None, scores)
    generators = [generator("random directions", case.seed, draw) for draw in range(_DRAWS)]
    draws = [random_directions(size, values.shape[1], rng)(values) for rng in generators]
    return size, [concepts, *parallel_map(partial(judge, concepts[1]), draws)]


def _run(case: Case) -> Found[None]:
    evidence, rng = case.evidence, generator("rows for random directions", case.seed)
    splits = [
        [at_most(rows, _ROWS, rng) for rows in pair] for pair in fitting_splits(evidence, evidence.codes, case.seed)
    ]
    sizes, results = zip(*(_contest(case, train, test) for train, test in splits), strict=True)
    hits = np.hstack([[right for right, _ in heads] for heads in results]).astype(float)
    necs = np.mean([[nec for _, nec in heads] for heads in results], axis=0)
    gains = hits[0] - hits[1:].mean(axis=0)
    effect = design_effect(gains, groups_of(evidence.groups, np.concatenate([test for _, test in splits])))
    # Both the test rows and the random draws are samples.
    from_rows = Z * gains.std(ddof=1) * np.sqrt(effect / len(gains))
    margin = np.hypot(from_rows, _T_FOR_DRAWS * hits[1:].mean(axis=1).std(ddof=1) / np.sqrt(_DRAWS))
    found = {
        "k": sizes[-1],
        "acc_concepts": hits[0].mean(),
        "acc_random": hits[1:].mean(),
        "gain": gains.mean(),
        "gain_low": gains.mean() - margin,
        "gain_high": gains.mean() + margin,
        "nec_concepts": necs[0],
        "nec_random": necs[1:].mean(),
    }
    sentence = (
        f"Class accuracy is no evidence of meaning: a head reaches {found['acc_random']:.3f} on {sizes[-1]} random "
        f"directions, and {found['acc_concepts']:.3f} on the concepts. Scores with meaningless names can do as well."
    )
    return Found(summary={"random_directions": found}, sentences=[sentence])


RANDOM_DIRECTIONS = Check("random_directions", (CLASSES, CONCEPTS, ACTIVATIONS), _run)
