"""Fitting a model from arrays, with a study's default settings."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cbm_audit.core.arrays import is_binary
from cbm_audit.core.errors import InputError, choices, some
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.gather import gather_required
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.training.head_settings import HeadSettings
from cbm_audit.training.lfcbm import Lfcbm, train_lfcbm
from cbm_audit.training.method import Trained
from cbm_audit.training.pcbm import Pcbm, train_pcbm
from cbm_audit.training.vlgcbm import Vlgcbm, train_vlgcbm

_NOT_OPTIONS = {"method", "source"}


def _pcbm(task: Evidence, seed: int) -> Trained:
    labels = task.labeller().scores
    if not is_binary(labels).all():
        raise InputError("PCBM learns from labels of 1 and 0, and these are scores. Cut them, or choose 'lfcbm'.")
    task, options = replace(task, truth=labels), Pcbm(method="pcbm", source="task").model_dump(exclude=_NOT_OPTIONS)
    return train_pcbm(task, task, **options, seed=seed)


def _lfcbm(task: Evidence, seed: int) -> Trained:
    """LF-CBM defines no threshold. A concept gets one only if its labels were 1 and 0."""
    trained = train_lfcbm(task, **Lfcbm(method="lfcbm", source="labels").model_dump(exclude=_NOT_OPTIONS), seed=seed)
    had_labels = ~np.isnan(task.aligned(task.labeller().thresholds, trained.model.concept_names))
    thresholds = np.where(had_labels, trained.model.thresholds, np.nan)
    return replace(trained, model=replace(trained.model, thresholds=thresholds))


def _vlgcbm(task: Evidence, seed: int) -> Trained:
    labels = task.labeller().scores
    if ((labels < 0) | (labels > 1)).any():
        raise InputError("VLG-CBM learns from labels or probabilities, and these lie outside 0 to 1. Choose 'lfcbm'.")
    options = Vlgcbm(method="vlgcbm", source="labels", soft_labels=True).model_dump(exclude=_NOT_OPTIONS)
    return train_vlgcbm(task, **options, seed=seed)


_METHODS: dict[str, Callable[[Evidence, int], Trained]] = {"pcbm": _pcbm, "lfcbm": _lfcbm, "vlgcbm": _vlgcbm}


def fit_model(
    activations: Any, labels: Any, *, method: str, classes: Any = None, split: Any = None, seed: int = 0
) -> ConceptModel:
    """Fit a projection from (N, d) `activations` to (N, K) concept `labels`, and a head if `classes` is given.

    `method` is "pcbm", "lfcbm" or "vlgcbm". With `split`, only training rows are fitted on. Concepts that can't be
    learnt are dropped, with a warning.
    """
    if method not in _METHODS:
        raise InputError(f"There is no method named {method!r}. {choices(method, _METHODS)}")
    if labels is None:
        raise InputError("labels is needed, and is None.")
    task = gather_required(activations, {"surrogate": labels}, classes=classes, split=split)
    trained = _METHODS[method](task, seed)
    if trained.dropped:
        name, why = next(iter(trained.dropped.items()))
        listed = f"{len(trained.dropped)} of {len(task.concepts)} concepts were dropped: {some(trained.dropped)}"
        warnings.warn(f"{listed}. For example, {name!r}: {why}.", stacklevel=2)
    if classes is None:
        return trained.model
    rows = task.is_train & (task.codes >= 0)
    if len(set(task.codes[rows])) < 2:
        raise InputError("classes: the training rows hold fewer than two classes. Give more, or leave classes out.")
    scores = trained.model.concept_scores(task.activations)[rows]
    head = HeadSettings().fit(scores, task.codes[rows], len(task.class_names))
    return trained.model.with_head(head, task.class_names)
