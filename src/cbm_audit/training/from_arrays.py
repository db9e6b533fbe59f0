"""Fitting a model from arrays, and cross-validating it."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError

from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.table import evaluation_table
from cbm_audit.core.arrays import all_binary, unknown
from cbm_audit.core.errors import InputError, choices, some
from cbm_audit.core.groups import count_groups
from cbm_audit.core.settings import Section
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.scores import Surrogate
from cbm_audit.data.verdict import REQUIREMENTS
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.load import load_tables
from cbm_audit.evidence.ordering import arranged
from cbm_audit.evidence.sources import Sources
from cbm_audit.evidence.views import aligned, labeller_of, with_model, with_truth
from cbm_audit.inputs.tables.settings import READING_OPTIONS
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.training.cross_validation import cross_validate
from cbm_audit.training.head_settings import HeadSettings, with_fitted_head
from cbm_audit.training.lfcbm import Lfcbm, train_lfcbm
from cbm_audit.training.method import FromLabeller, Trained, Trainer, record_of
from cbm_audit.training.pcbm import Pcbm, train_pcbm
from cbm_audit.training.probe import train_probe
from cbm_audit.training.vlgcbm import Vlgcbm, train_vlgcbm

_FIXED = ("method", "source", "negatives")  # keys of a study that mean nothing for a single set of rows
_MIN_GROUPS = 25
_MAX_ROWS, _MAX_SCORES = 20_000, 2**24  # beyond these, five more fits aren't worth their time and space
_EVALUATION = ["concept", "verdict", "n_model_truth", "auroc", "auroc_low", "auroc_high", "average_precision", "reason"]


def _pcbm(task: Evidence, **settings: Any) -> Trained:
    labels = labeller_of(task).scores
    if not all_binary(labels):
        raise InputError("PCBM learns from labels of 1 and 0, and these are scores. Cut them, or choose 'lfcbm'.")
    task = with_truth(task, labels)
    return train_pcbm(task, task, negatives="auxiliary", **settings)


def _lfcbm(task: Evidence, **settings: Any) -> Trained:
    """LF-CBM defines no threshold. A concept gets one only if its labels were 1 and 0."""
    trained = train_lfcbm(task, **settings)
    had_labels = ~np.isnan(aligned(labeller_of(task).thresholds, task.concepts, trained.model.concept_names))
    thresholds = np.where(had_labels, trained.model.thresholds, np.nan)
    return replace(trained, model=replace(trained.model, thresholds=thresholds))


def _vlgcbm(task: Evidence, **settings: Any) -> Trained:
    surrogate = labeller_of(task)
    if ((surrogate.scores < 0) | (surrogate.scores > 1)).any():
        raise InputError("VLG-CBM learns from labels or probabilities, and these lie outside 0 to 1. Choose 'lfcbm'.")
    at_one_half = replace(surrogate, thresholds=np.full(len(task.concepts), 0.5))
    return train_vlgcbm(replace(task, surrogate=at_one_half), **settings)


# Each method's fit, and its default settings.
_METHODS: dict[str, tuple[Callable[..., Trained], Section]] = {
    "pcbm": (_pcbm, Pcbm(method="pcbm", source="task")),
    "lfcbm": (_lfcbm, Lfcbm(method="lfcbm", source="labels")),
    "vlgcbm": (_vlgcbm, Vlgcbm(method="vlgcbm", source="labels", soft_labels=True)),
    "probe": (train_probe, Section()),
}


def _changed(defaults: Section, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults, with whichever of the settings are theirs."""
    own = defaults.model_dump()
    try:
        checked = defaults.model_validate(
            own | {name: settings[name] for name in own.keys() & settings.keys()}, strict=False
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"The setting {fault['loc'][0]} is {fault['input']!r}. {fault['msg']}.") from None
    return checked.model_dump(exclude=set(_FIXED))


def _trainer_and_head(method: str, settings: dict[str, Any], seed: int) -> tuple[Trainer, HeadSettings]:
    if method not in _METHODS:
        raise InputError(f"There is no method named {method!r}. {choices(method, _METHODS)}")
    train, defaults = _METHODS[method]
    known = [*_changed(defaults, {}), *HeadSettings.model_fields]
    if unknown := [name for name in settings if name not in known]:
        raise InputError(f"The method {method!r} has no setting {unknown[0]!r}. {choices(unknown[0], known)}")
    return partial(train, seed=seed, **_changed(defaults, settings)), HeadSettings(**_changed(HeadSettings(), settings))


def _cross_validated(
    model: ConceptModel, task: Evidence, train: Trainer, rules: VerdictRules, seed: int
) -> ConceptModel:
    """Add the record of the model's rows, their out-of-fold scores, and its verdicts if the labels are 1 and 0."""
    labels, samples = labeller_of(task).scores, task.samples
    fitted = samples.is_train & ~np.isnan(labels).all(axis=1)
    record, out_of_fold = record_of(task, labels), None
    is_small = fitted.sum() <= min(_MAX_ROWS, _MAX_SCORES // len(model.concept_names))
    streamed = tuple(replace(each, from_labeller=False) for each in model.fitted[1:])
    if is_small and not (streamed or model.has_unrecorded_fit) and count_groups(samples.groups, fitted) >= _MIN_GROUPS:
        with suppress(InputError):  # a fold has too few labels to fit on
            scores, folds = cross_validate(model, task, train, fitted, seed)
            record = replace(record, scores=scores.astype(np.float32), folds=folds.numbers)
            out_of_fold = np.full((len(samples), scores.shape[1]), np.nan, dtype=np.float32)
            out_of_fold[fitted] = scores
    model = replace(model, fitted=(record, *streamed))
    seen = with_model(task, model)
    if not all_binary(labels := labeller_of(seen).scores):
        return model
    seen = replace(with_truth(seen, labels), surrogate=None, scores=replace(seen.scores, out_of_fold=out_of_fold))
    if task.truth.raters:
        seen = replace(seen, truth=task.truth.of_concepts(np.array(list(map(task.concepts.index, seen.concepts)))))
    table = evaluation_table(prepare(seen, rules, seed), [MODEL_CONCEPTS])
    table = table.reindex(columns=[*_EVALUATION, *REQUIREMENTS]).rename(columns={"n_model_truth": "n_truth"})
    return replace(model, evaluation=table)


def fit_model(
    activations: Any,
    labels: Any,
    *,
    method: str,
    classes: Any = None,
    split: Any = None,
    seed: int = 0,
    groups: Any = None,
    label_error: float = 0,
    **settings: Any,
) -> ConceptModel:
    """Fit a projection from (N, d) `activations` to (N, K) concept `labels`, and a head if there are classes.

    `method` is "pcbm", "lfcbm", "vlgcbm" or "probe". `settings` are the method's and the head's, by their names in a
    study's config, and those of `audit` on how to read tables. With `split`, only training rows are fitted on.
    Concepts that can't be learnt are dropped, with a warning. Rows that don't fit in memory are streamed.

    If the labels are 1 and 0, `.evaluation` has each concept's verdict against them, on the test rows or by
    cross-validation that keeps `groups` whole. The labels may be several raters', as for `audit`, whose majority is
    fitted. For one rater, the verdicts allow for the share `label_error` of wrong labels.
    """
    reading = {name: settings.pop(name) for name in READING_OPTIONS if name in settings}
    train, head_settings = _trainer_and_head(method, settings, seed)
    rules = VerdictRules.of(None, label_error=label_error)
    if labels is None:
        raise InputError("labels is needed, and is None.")
    sources = Sources(activations, labels=labels, classes=classes, split=split, groups=groups, reading=reading)
    task = load_tables(sources, "labeller" if isinstance(_METHODS[method][1], FromLabeller) else "truth")
    known = len(task.notes)
    task = arranged(task)
    if task.surrogate is None:  # several raters, of whom the majority counts
        task = replace(task, surrogate=Surrogate.of("labels", task.truth.table, unknown(len(task.concepts)), "none"))
    for note in task.notes[known:]:
        warnings.warn(note, stacklevel=2)
    trained, samples = train(task), task.samples
    if trained.dropped:
        name, why = next(iter(trained.dropped.items()))
        listed = f"{len(trained.dropped)} of {len(task.concepts)} concepts were dropped: {some(trained.dropped)}"
        warnings.warn(f"{listed}. For example, {name!r}: {why}.", stacklevel=2)
    model = _cross_validated(trained.model, task, train, rules, seed)
    rows = samples.trains_head
    if len(set(samples.codes[rows])) < 2:
        if classes is None:
            return model
        raise InputError("classes: the training rows hold fewer than two classes. Give more, or leave classes out.")
    head = head_settings.fit(task, model.concept_scores(samples.activations), model.project)
    return with_fitted_head(model, head, task)
