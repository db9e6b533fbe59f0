"""From evidence to a case. This is the only place that decides which rows judge, and what one observation is."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import bdtrc

from cbm_audit.auditing.case import Case
from cbm_audit.core.arrays import known_mean, padded
from cbm_audit.core.errors import some
from cbm_audit.core.groups import groups_of
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.scores import Scores
from cbm_audit.evidence.consensus import with_sure_labels
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.ordering import arranged
from cbm_audit.evidence.overlap import cross_validated_scores, fitted_rows
from cbm_audit.evidence.views import with_samples
from cbm_audit.stats.class_level import class_level_weight, classes_in, independent_clusters

_MIN_ROWS_FOR_OWN_HEAD = 30
_TOP_ROWS, _TOP_LEVEL = 30, 1e-4


def prepare(evidence: Evidence, rules: VerdictRules, seed: int) -> Case:
    """Decide which rows judge each concept: test rows that, like their groups and near copies, no fit of it saw.

    Where a concept is left with too few labels, the other rows judge too if they have out-of-fold scores.
    """
    evidence = arranged(evidence)
    samples, truth = evidence.samples, evidence.truth
    classes, are_predicted = _classes(evidence)
    weight = class_level_weight(truth.labels, classes[truth.rows])
    clusters = independent_clusters(classes, samples.groups, weight)
    case = Case(evidence, rules, seed, samples.is_test[:, None], classes, are_predicted, weight, clusters)
    case = with_out_of_fold_rows(_without_fitted_rows(case), rules.min_truth)
    return replace(case, evidence=with_sure_labels(case.evidence))


def _classes(evidence: Evidence) -> tuple[np.ndarray, bool]:
    """Return the (N,) classes to test against, and whether only the scores showed them.

    They are the given ones, unless most judging rows lack them, or the true labels come in finer classes.
    """
    given, truth = evidence.samples.codes, evidence.truth
    judging = truth.is_labelled & evidence.samples.is_test
    are_given = (given[judging] >= 0).mean() >= 0.5 if judging.any() else (given >= 0).any()
    if are_given and class_level_weight(truth.labels, given[truth.rows]) == 1:
        return given, False
    of_labels = _classes_of_labels(evidence)
    if of_labels.max() > (given.max() if are_given else -1):
        return of_labels, False
    if not are_given and (of_scores := _classes_of_scores(evidence)).max() >= 0:
        return of_scores, True
    return given, False


def _classes_shown(evidence: Evidence, rows: np.ndarray, values: np.ndarray, cuts: np.ndarray | float) -> np.ndarray:
    """Return the (N,) classes that those rows' (n, J) values come in, as yes or no; -1 is unknown."""
    codes, is_whole = np.full(len(evidence.samples), -1), ~np.isnan(values).any(axis=1)
    if values.size and is_whole.any():
        found = classes_in((values > cuts)[is_whole], groups_of(evidence.samples.groups, rows[is_whole]))
        codes[rows[is_whole]] = -1 if found is None else found
    return codes


def _classes_of_labels(evidence: Evidence) -> np.ndarray:
    truth = evidence.truth
    return _classes_shown(evidence, truth.rows, truth.labels[:, truth.counts > len(truth) / 2], 0.5)


def _classes_of_scores(evidence: Evidence) -> np.ndarray:
    """A model that looks its concepts up by class shows the classes where labels are too sparse or noisy to."""
    scores = evidence.scores.values
    return _classes_shown(evidence, np.arange(len(scores)), scores, known_mean(scores, axis=0))


def _judged_by(case: Case, judges: np.ndarray, *notes: str) -> Case:
    evidence = with_samples(case.evidence, is_test=judges.any(axis=1))
    return replace(case, evidence=replace(evidence, notes=(*evidence.notes, *notes)), judges=judges)


def _judging_labels(case: Case, judges: np.ndarray) -> np.ndarray:
    """Return the (n, K) mask of the true labels that judge."""
    return ~np.isnan(case.truth.labels) & judges[case.truth.rows]


def _lost_their_top_rows(evidence: Evidence, is_fitted: np.ndarray) -> list[str]:
    """Name the concepts whose fitted test rows, an (N, U or 1) mask, gather at the top, as a review's do."""
    is_test, names = evidence.samples.is_test, evidence.scores.names
    if is_test.sum() < _TOP_ROWS or not is_fitted[is_test].any():
        return []
    scores = evidence.scores.values[is_test]
    fitted = np.broadcast_to(is_fitted[is_test], scores.shape)
    top = np.argpartition(-scores, _TOP_ROWS - 1, axis=0)[:_TOP_ROWS]
    count = np.take_along_axis(fitted, top, axis=0).sum(axis=0)
    p_values = bdtrc(count - 1, _TOP_ROWS, fitted.mean(axis=0))
    return sorted(compress(names, (p_values < _TOP_LEVEL) & (count >= _TOP_ROWS / 4)))


def _without_fitted_rows(case: Case) -> Case:
    """Leave out the rows in the model's record. Of the population, only rows that its head never saw stay test rows."""
    evidence, model, population = case.evidence, case.evidence.model, case.evidence.population
    if model is None or not model.fitted:
        return case
    for_concepts, for_head = fitted_rows(model, population, case.samples.positions)
    fitted = for_concepts[case.samples.positions]
    judges = case.judges & ~fitted.all(axis=1, keepdims=True)
    if fitted.shape[1] > 1:
        judges = judges & (padded(fitted, len(case.concepts)) != 1)
    notes = []
    before, after = (_judging_labels(case, mask).sum(axis=1) for mask in (case.judges, judges))
    if seen := (after < before).sum():
        notes.append(
            f"The model was fitted on the true labels of {seen} of these rows, their groups or their near copies, or "
            f"on a labeller's, so a concept is judged on at most {np.count_nonzero(after)} rows. For more, start a new "
            "review or label a new sheet; given the model, both leave these out."
        )
    if depleted := _lost_their_top_rows(evidence, fitted):
        notes.append(
            f"For {some(depleted, 3)}, the model was fitted on many of the test rows that score highest. The others "
            "understate its precision, so judge it on new images."
        )
    if seen and not after.any() and model.evaluation is not None:
        notes.append("The model's own evaluation (evaluation.csv, or `.evaluation`) has its verdicts on held-out rows.")
    tests_the_head = population.is_test & ~for_head & ~for_concepts.all(axis=1)
    is_mostly_seen = tests_the_head.sum() < min(_MIN_ROWS_FOR_OWN_HEAD, population.is_test.sum())
    if model.head and is_mostly_seen and (case.samples.codes >= 0).any():
        notes.append("The model's head was fitted on these rows, so its own class accuracy can't be measured on them.")
    if evidence.surrogate and model.is_repaired:
        notes.append("This model was repaired, so the surrogate's faults don't count against it.")
    evidence = replace(evidence, population=replace(population, is_test=tests_the_head & ~is_mostly_seen))
    return _judged_by(replace(case, evidence=evidence, is_fitted=fitted.any(axis=1)), judges, *notes)


def _out_of_fold_scores(case: Case) -> np.ndarray | None:
    """Return those that a fit or a study supplied. A model's recorded ones only ever add to a split's test rows."""
    evidence, samples = case.evidence, case.samples
    if evidence.scores.out_of_fold is not None:
        return evidence.scores.out_of_fold
    has_test_labels = samples.has_split and case.truth.is_uniform and samples.is_test[case.truth.rows].any()
    if evidence.model is None or not has_test_labels:
        return None
    return np.where(samples.is_train[:, None], cross_validated_scores(evidence.model, samples), np.nan)


def with_out_of_fold_rows(case: Case, needed: float) -> Case:
    """Let the rows with out-of-fold scores judge each concept that has fewer than `needed` held-out labels."""
    judging = _judging_labels(case, case.judges)
    is_short = (judging.sum(axis=0) < needed) & (case.truth.counts > judging.sum(axis=0))
    if not is_short.any() or (refits := _out_of_fold_scores(case)) is None:
        return case
    added = ~case.judges & case.truth.is_labelled[:, None] & is_short & ~np.isnan(padded(refits, len(case.concepts)))
    if not added.any():
        return case
    note = (
        f"Only {judging[:, is_short].any(axis=1).sum()} test rows have true labels. So {added.any(axis=1).sum()} "
        "training rows judge the model too, each by its score from a refit that left it out. The verdicts are those of "
        "the method on these data, more than of the one saved model."
    )
    scores = case.evidence.scores
    scores = replace(scores, values=np.where(added[:, : len(scores.names)], refits, scores.values))
    widened = replace(case, evidence=replace(case.evidence, scores=scores), is_out_of_fold=case.is_out_of_fold | added)
    return _judged_by(widened, case.judges | added, note)


def narrowed(case: Case, rows: np.ndarray) -> Case:
    """Return the case in which only the rows of an (N,) mask may judge the concepts, the head and the labeller."""
    evidence, population = case.evidence, case.evidence.population
    tests_the_head = np.isin(np.arange(len(population)), case.samples.positions[rows]) & population.is_test
    evidence = replace(evidence, population=replace(population, is_test=tests_the_head))
    if evidence.surrogate and not evidence.scores.is_known.any():
        evidence = replace(evidence, truth=evidence.truth.among(rows[evidence.truth.rows, None]))
    return _judged_by(replace(case, evidence=evidence), case.judges & rows[:, None])


def with_unfitted_scores(case: Case, scores: np.ndarray) -> Case:
    """Put (N, K) scores in the place of the model. None has seen its own row's true label, so every row judges."""
    evidence = replace(case.evidence, model=None, head=None, scores=Scores.of(scores, case.concepts))
    every_row = np.ones((len(scores), 1), dtype=bool)
    unfitted = replace(
        case, evidence=evidence, is_fitted=None, is_out_of_fold=every_row, placements=None, read_their_region=()
    )
    return _judged_by(unfitted, every_row)


def with_named_units(case: Case, scores: np.ndarray, concepts: np.ndarray) -> Case:
    """Judge each column of (N, J) scores as one of the J concepts. Every other concept follows, as a possible rival."""
    columns = np.concatenate([concepts, np.setdiff1d(np.flatnonzero(case.truth.counts), concepts)])
    names = [case.concepts[column] for column in columns]
    evidence = replace(
        case.evidence,
        concepts=names,
        model=None,
        truth=case.evidence.truth.of_concepts(columns),
        scores=Scores.of(scores, names[: len(concepts)]),
    )
    return replace(case, evidence=with_sure_labels(evidence), judges=np.asarray(case.judges.all(axis=1, keepdims=True)))
