"""What class accuracy random directions reach, at the same size and sparsity. It says nothing about meaning."""

from functools import partial
from typing import Any

import numpy as np

from cbm_audit.auditing.case import (
    ACTIVATIONS,
    CLASSES,
    SCORES,
    SURROGATE,
    UNIFORM_TRUTH,
    Case,
    Check,
    CheckResult,
    Need,
    Skipped,
)
from cbm_audit.auditing.held_out_heads import fitting_splits
from cbm_audit.core.groups import groups_of
from cbm_audit.core.parallel import parallel_map, run_all
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.concept_vectors import random_directions
from cbm_audit.solvers.elastic_net import Head, fit_elastic_net, predict
from cbm_audit.solvers.ridge import Ridge
from cbm_audit.stats.intervals import Z, design_effect

CONCEPTS = Need(
    "model or surrogate", lambda case: case.has(SCORES) or case.has(SURROGATE) or case.has(UNIFORM_TRUTH) or None
)
_DRAWS = 5
_T_FOR_DRAWS = 2.776  # Student's 97.5% point at four degrees of freedom
_ROWS, _CLASSES, _LOGITS = 3000, 200, 400_000  # the most of each; logits are rows times classes
_LOOSE = 3e-4  # accuracy settles long before the weights do


def _scores_from_labels(evidence: Evidence, values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Scores of `values`, whose first rows are `train`, from a ridge fit to the labels of those rows."""
    labels = (evidence.surrogate.scores if evidence.surrogate else evidence.truth.table)[train]
    rows = np.flatnonzero(~np.isnan(labels).all(axis=1))
    if len(rows) < 10:
        raise Skipped("needs 10 labelled training rows")
    labels, basis = labels[rows][:, ~np.isnan(labels).all(axis=0)], Basis.of(values[rows])
    centred = np.nan_to_num(labels - np.nanmean(labels, axis=0))
    return Ridge.of(basis, centred).layer(values.shape[1] / len(rows) / 10)(values)


def _contest(case: Case, train: np.ndarray, test: np.ndarray) -> tuple[int, list[tuple[np.ndarray, float]]]:
    """The number of concepts; and which test rows a head gets right, with its NEC: the concepts first, then draws."""
    evidence, rows = case.evidence, np.concatenate([train, test])
    values, (classes, codes) = case.samples.read(rows), np.unique(case.samples.codes[rows], return_inverse=True)
    scores = evidence.scores.complete[rows] if case.has(SCORES) else _scores_from_labels(evidence, values, train)
    size, own = scores.shape[1], evidence.model.head if evidence.model else None
    own_nec = np.count_nonzero(own.weights) / len(own.bias) if own else size

    def fit(scores: np.ndarray, **sparsity: Any) -> tuple[np.ndarray, Head]:
        head = fit_elastic_net(scores[: len(train)], codes[: len(train)], len(classes), tolerance=_LOOSE, **sparsity)
        return predict(head(scores[len(train) :])) == codes[len(train) :], head

    def fit_draw(draw: int, **sparsity: Any) -> tuple[np.ndarray, Head]:
        rng = generator("random directions", case.seed, draw)
        return fit(random_directions(size, values.shape[1], rng)(values), **sparsity)

    if 0 < own_nec < size:
        concepts, first = run_all([partial(fit, scores, nec=own_nec), partial(fit_draw, 0, nec=own_nec)])
    else:
        concepts = fit(scores)
        first = fit_draw(0, nec=concepts[1].nec)
    # The draws are alike, so the penalty that gives the first its NEC serves the others.
    others = parallel_map(partial(fit_draw, lam=first[1].lam), range(1, _DRAWS))
    return size, [(right, head.nec) for right, head in (concepts, first, *others)]


def _run(case: Case) -> CheckResult[None]:
    samples, rng = case.samples, generator("rows for random directions", case.seed)
    classes = np.unique(samples.codes[samples.codes >= 0])
    kept = at_most(classes, _CLASSES, rng)
    codes = np.where(np.isin(samples.codes, kept), samples.codes, -1)
    pairs = fitting_splits(case, codes)
    count = min(_ROWS, _LOGITS // len(kept))
    splits = [(at_most(train, count, rng), at_most(test, _ROWS, rng)) for train, test in pairs]
    sizes, results = zip(*(_contest(case, train, test) for train, test in splits), strict=True)
    hits = np.hstack([[right for right, _ in heads] for heads in results]).astype(float)
    necs = np.mean([[nec for _, nec in heads] for heads in results], axis=0)
    gains = hits[0] - hits[1:].mean(axis=0)
    effect = design_effect(gains, groups_of(samples.groups, np.concatenate([test for _, test in splits])))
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
        f"Class accuracy is no evidence of meaning: heads that were fitted here reach {found['acc_random']:.3f} on "
        f"{sizes[-1]} random directions, and {found['acc_concepts']:.3f} on the concepts. The scores would classify "
        "just as well under any other names."
    )
    if len(kept) < len(classes) or len(pairs[0][0]) > count or len(samples) < len(case.evidence.population):
        sentence += f" Both heads learnt from a sample: {len(splits[0][0]):,} rows of {len(kept):,} classes."
    return CheckResult(summary={"random_directions": found}, sentences=[sentence])


RANDOM_DIRECTIONS = Check("random_directions", (CLASSES, CONCEPTS, ACTIVATIONS), _run)
