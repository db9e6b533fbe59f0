"""The head of a repaired model, and what the repair does to class accuracy."""

from dataclasses import replace
from typing import Any

import numpy as np

from cbm_audit.core.arrays import known_mean
from cbm_audit.core.errors import InputError
from cbm_audit.core.folds import fold_numbers
from cbm_audit.core.groups import groups_of
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import generator
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.overlap import fitted_held_rows
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.remedies.base_scores import trained_on_truth
from cbm_audit.solvers.elastic_net import fit_elastic_net, predict
from cbm_audit.stats.intervals import Z, design_effect
from cbm_audit.training.head_settings import HeadSettings, with_fitted_head

_MIN_ROWS = 10
_SET_ASIDE = 4  # without a split, a second head is tested on one part in so many


def _own_classes(old: ConceptModel, samples: Samples) -> tuple[np.ndarray, list[str]]:
    outputs = old.logits(samples.activations)
    return predict(outputs), old.class_names or [str(output) for output in range(max(outputs.shape[1], 2))]


def _old_hits(evidence: Evidence) -> np.ndarray:
    """(N,) whether the old head is right; NaN on its training rows, and if its classes are named otherwise."""
    old, samples = evidence.model, evidence.samples
    if old is None or old.head is None:
        return np.full(len(samples), np.nan)
    predicted, names = _own_classes(old, samples)
    keys, true_keys = (np.array([name_key(name) for name in each]) for each in (names, samples.class_names))
    is_unknown = fitted_held_rows(old, evidence)[1] | (not np.isin(true_keys, keys).all())
    return np.where(is_unknown, np.nan, keys[predicted] == true_keys[samples.codes])


def _held_out_hits(
    model: ConceptModel, scores: np.ndarray, samples: Samples, may_judge: np.ndarray, seed: int
) -> tuple[np.ndarray, str]:
    """Return (N,) whether the new head is right, and on which rows. Without test rows, a second head stands in."""
    known, head = samples.codes >= 0, model.head
    test = known & may_judge & samples.is_test & ~samples.is_train
    rows = "the test rows"
    if head is None or test.sum() < _MIN_ROWS:
        rows = "a quarter of the rows, set aside for want of test rows, so an audit of all rows gives another figure"
        is_set_aside = fold_numbers(samples.codes, _SET_ASIDE, generator("head test", seed), samples.groups) == 0
        test, rest = known & may_judge & is_set_aside, known & ~is_set_aside
        if test.sum() < _MIN_ROWS or len(set(samples.codes[rest])) < 2:
            return np.full(len(samples), np.nan), rows
        head = fit_elastic_net(scores[rest], samples.codes[rest], len(samples.class_names), tolerance=1e-4)
    return np.where(test, predict(head(scores)) == samples.codes, np.nan), rows


def _accuracies(before: np.ndarray, after: np.ndarray, samples: Samples) -> dict[str, float]:
    both = np.flatnonzero(~np.isnan(before + after))
    if len(both) < _MIN_ROWS:
        return {"acc_head_before": np.nan, "acc_head_after": float(known_mean(after))}
    gains = after[both] - before[both]
    margin = Z * gains.std(ddof=1) * np.sqrt(design_effect(gains, groups_of(samples.groups, both)) / len(both))
    return {"acc_head_before": before[both].mean(), "acc_head_after": after[both].mean()} | {
        f"acc_head_gain{end}": gains.mean() + sign * margin for end, sign in (("", 0), ("_low", -1), ("_high", 1))
    }


def with_new_head(repaired: ConceptModel, evidence: Evidence, out_of_fold: np.ndarray, seed: int) -> ConceptModel:
    """Fit a head on the training rows' classes. Without classes it imitates the old model's head, if that has one.

    Rows that a concept learnt from take its (N, K) `out_of_fold` scores, since their own would give the class away.
    """
    samples, old = evidence.samples, evidence.model
    imitates = not (samples.codes[samples.is_train] >= 0).any()
    if imitates and old and old.head:
        codes, names = _own_classes(old, samples)
        is_train = samples.is_train | ~samples.is_train.any()  # an imitation spends no test row
        samples = replace(samples, codes=codes, class_names=names, is_train=is_train)
    rows = samples.trains_head
    if len(set(samples.codes[rows])) < 2:
        if imitates:
            return repaired
        raise InputError("classes: the training rows hold fewer than two classes. Give more, or leave classes out.")
    scores = np.where(np.isnan(out_of_fold), repaired.concept_scores(samples.activations), out_of_fold)
    if imitates:  # it sees no true class, so it leaves its rows free to test it
        head = fit_elastic_net(scores[rows], samples.codes[rows], len(samples.class_names))
        model = repaired.with_head(head, samples.class_names)
    else:
        model = with_fitted_head(repaired, HeadSettings().fit(evidence, scores, repaired.project), evidence)
    # Concepts that the old model learnt by heart would give the class away. An imitation is tested on no true class.
    is_memorised = trained_on_truth(old, evidence).all(axis=1) if old and not imitates else np.zeros(len(samples), bool)
    hits, tested = _held_out_hits(model, scores, samples, ~np.asarray(is_memorised), seed)
    found: dict[str, Any] = {"head_agreement": known_mean(hits)}
    if not imitates:
        found = _accuracies(_old_hits(evidence), hits, samples) | {"acc_head_rows": tested}
    return replace(model, evaluation=None if model.evaluation is None else model.evaluation.assign(**found))
