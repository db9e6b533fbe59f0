"""How far the task's scores lie from the auxiliary set's, along each concept. It needs no task labels."""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import AUXILIARY, Case, Check, CheckResult, Skipped
from cbm_audit.auditing.checks.divergence import DIVERGENCE
from cbm_audit.core.arrays import known_mean, padded
from cbm_audit.core.errors import some
from cbm_audit.core.folds import fold_numbers
from cbm_audit.core.groups import groups_of, separate_groups, with_their_groups
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.ridge import Ridge
from cbm_audit.stats.divergence import MIN_ROWS, score_divergence
from cbm_audit.stats.intervals import Estimate
from cbm_audit.stats.shift_risk import shift_risk

_ROWS = 10_000


@dataclass(frozen=True)
class Shift:
    divergence: Estimate = field(default_factory=Estimate)
    shift_risk: float = np.nan


@dataclass(frozen=True)
class _Sample:
    values: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None

    @classmethod
    def of(cls, evidence: Evidence, rng: np.random.Generator) -> "_Sample":
        rows = rng.permutation(at_most(np.arange(len(evidence.samples)), _ROWS, rng))
        labels = evidence.surrogate.scores if evidence.surrogate else evidence.truth.table
        return cls(evidence.samples.read(rows), labels[rows], groups_of(evidence.samples.groups, rows))


def _scores(evidence: Evidence, samples: list[_Sample], rng: np.random.Generator) -> list[np.ndarray]:
    """Both sets along each concept's direction: the model's, or else a ridge fit to whichever set has labels.

    Rows that a direction was fitted on get NaN, since they score more extremely than new rows would.
    """
    if evidence.model:
        return [padded(evidence.model.concept_scores(sample.values), len(evidence.concepts)) for sample in samples]
    for side, sample in enumerate(samples):
        is_labelled = ~np.isnan(sample.labels).all(axis=1)
        fitted = is_labelled & (fold_numbers(is_labelled, 2, rng, sample.groups) == 0)
        if fitted.sum() >= MIN_ROWS:
            labels, basis = sample.labels[fitted], Basis.of(sample.values[fitted])
            layer = Ridge.of(basis, np.nan_to_num(labels - known_mean(labels, axis=0))).layer(0.1)
            scores = [layer(each.values) for each in samples]
            scores[side][with_their_groups(sample.groups, fitted)] = np.nan
            return scores
    raise Skipped("needs a model, auxiliary_labels or a surrogate, to find each direction")


def _along(concept: int, scores: list[np.ndarray], samples: list[_Sample], seed: int) -> Shift:
    in_source, in_task = (np.flatnonzero(~np.isnan(side[:, concept])) for side in scores)
    source, target = scores[0][in_source, concept], scores[1][in_task, concept]
    if not len(source) or not len(target) or np.ptp(source) + np.ptp(target) == 0:
        return Shift()
    labels = samples[0].labels[in_source, concept]
    groups = separate_groups(groups_of(samples[0].groups, in_source), groups_of(samples[1].groups, in_task))
    found = score_divergence(source, target, labels, seed, groups)
    return Shift(Estimate(found.estimate, found.low, found.high), shift_risk(source, target, labels))


def _warnings(case: Case, rows: list[Shift]) -> list[str]:
    warnings = []
    look_alike = case.result(DIVERGENCE).summary["divergence"]["low"] <= 0
    if look_alike and np.mean([row.divergence.low > 0 for row in rows]) > 0.25:
        warnings.append(
            "The two sets look alike overall, yet differ along many concepts. A model scores its own training rows "
            "more extremely than new ones, which inflates these; give auxiliary rows that it wasn't trained on."
        )
    if not len(case.get(AUXILIARY).truth):
        warnings.append("Without auxiliary_labels, a concept that is only rarer in one set also counts as shifted.")
    return warnings


def _run(case: Case) -> CheckResult[Shift]:
    case.result(DIVERGENCE)  # it skips sets that are too small
    evidence, rng = case.evidence, generator("rows for shift", case.seed)
    samples = [_Sample.of(side, rng) for side in (case.get(AUXILIARY), evidence)]
    scores = _scores(evidence, samples, rng)
    rows = [_along(concept, scores, samples, case.seed) for concept in range(len(evidence.concepts))]
    shifted = [concept for concept, row in enumerate(rows) if row.divergence.low > 0]
    names = [evidence.concepts[concept] for concept in sorted(shifted, key=lambda k: -rows[k].shift_risk)]
    sentence = (
        f"The concepts whose scores moved most from the auxiliary set are, in order: {some(names, 3)}. Others may "
        "have suffered more, since a score can lose its meaning without moving. Only the task's true labels show that."
    )
    sentences = [sentence] if names else []
    return CheckResult(rows, sentences=sentences, warnings=_warnings(case, rows))


DIVERGENCE_BY_CONCEPT = Check("divergence_by_concept", (AUXILIARY,), _run)
