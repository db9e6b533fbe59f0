"""The `thresholds` argument: a rule, or a value for each concept."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import all_binary
from cbm_audit.core.errors import InputError, choices, reading, some
from cbm_audit.core.names import name_key
from cbm_audit.core.thresholds import ThresholdRule, parse_rule
from cbm_audit.data.scores import Surrogate
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import thresholds_by
from cbm_audit.inputs.arrays import is_array_file, read_arrays
from cbm_audit.inputs.names import respellings
from cbm_audit.inputs.readers import as_path, as_table
from cbm_audit.inputs.tables import cells
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.solvers.classifiers import has_both_sides

_NAME_COLUMNS = ("concept", "name")


@dataclass(frozen=True)
class _Thresholds:
    source: ThresholdRule | np.ndarray  # or (K,) values

    @property
    def is_absolute(self) -> bool:
        """Numbers belong to one scale; the other rules fit any scores."""
        return not isinstance(self.source, ThresholdRule) or self.source.kind == "fixed"

    @property
    def is_tuned(self) -> bool:
        return isinstance(self.source, ThresholdRule) and self.source.kind == "tuned"

    def describe(self, evidence: Evidence) -> str:
        if self.is_tuned:
            return f"tuned on {'the training rows' if evidence.samples.has_split else 'the judging rows (optimistic)'}"
        return str(self.source) if isinstance(self.source, ThresholdRule) else "given for each concept"

    def thresholds(self, scores: np.ndarray, evidence: Evidence) -> np.ndarray:
        """For (N, J) scores of the first J concepts."""
        if isinstance(self.source, ThresholdRule):
            return thresholds_by(self.source, scores, evidence)
        return self.source[: scores.shape[1]]


def _from_file(path: Path) -> Any:
    if is_array_file(path):
        return next(iter(read_arrays(path).values()))
    return _from_table(as_table(path, "thresholds", _NAME_COLUMNS))


def _from_table(frame: Frame) -> dict[str, float]:
    column = frame.find(("threshold",))
    if frame.ids is None or column is None:
        raise InputError(f"{frame.origin}: needs the columns 'concept' and 'threshold'.")
    return dict(zip(frame.ids, cells.numbers(frame, column), strict=True))


def _names_a_file(given: Any) -> bool:
    if isinstance(given, str):  # a rule ends in a number or is one word
        return Path(given).is_file() or Path(given).suffix[1:].isalpha()
    return isinstance(given, os.PathLike)


def _read(given: Any, concepts: list[str]) -> _Thresholds:
    origin = "thresholds"
    if isinstance(given, pd.DataFrame):
        given = _from_table(as_table(given, origin, _NAME_COLUMNS))
    elif _names_a_file(given) and (path := as_path(given)):
        origin, given = str(given), _from_file(path)
    if isinstance(given, str | int | float | np.number):
        return _Thresholds(parse_rule(given))
    with reading(origin, "one threshold a concept"):
        if isinstance(given, Mapping | pd.Series):
            spelt = respellings([str(name) for name, _ in given.items()], concepts)
            by_key = {name_key(spelt.get(name, name)): float(value) for name, value in given.items()}
            for name in by_key.keys() - set(map(name_key, concepts)):
                raise InputError(f"{origin}: there is no concept named {name!r}. {choices(name, concepts, 10)}")
            given = [by_key.get(name_key(name), np.nan) for name in concepts]
        values = np.asarray(given, dtype=float)
    if values.shape != (len(concepts),):
        raise InputError(f"{origin}: has the shape {values.shape} for {len(concepts)} concepts. Give one a concept.")
    return _Thresholds(values)


def _tuning_notes(evidence: Evidence) -> list[str]:
    """Say what is amiss with the rule 'tuned', which uses the training rows' true labels."""
    if not evidence.samples.has_split:
        return ["Thresholds were tuned on the true labels that also judge them, so the rates at them are optimistic."]
    labels = evidence.truth.labels[evidence.samples.is_train[evidence.truth.rows]]
    is_untuned = (evidence.truth.counts > 0) & ~has_both_sides(labels, 1)
    if not is_untuned.any():
        return []
    return [
        f"No threshold was tuned for {some(compress(evidence.concepts, is_untuned), 3)}, since the training rows lack "
        "true labels with and without the concept. Label some, or choose another rule."
    ]


def with_thresholds(evidence: Evidence, thresholds: Any) -> Evidence:
    """Set the model's thresholds. If the surrogate holds scores, set its own, and only those that the model lacks."""
    if thresholds is None:
        return evidence
    given, surrogate = _read(thresholds, evidence.concepts), evidence.surrogate
    if given.is_tuned:
        if not len(evidence.truth) or not evidence.truth.is_uniform:
            raise InputError(
                "The threshold rule 'tuned' needs a table of true labels. Give one, or choose another rule."
            )
        evidence = replace(evidence, notes=(*evidence.notes, *_tuning_notes(evidence)))
    scores = evidence.scores
    is_open = np.ones(len(scores.names), dtype=bool)
    if surrogate and not all_binary(surrogate.scores):
        cuts = given.thresholds(surrogate.scores, evidence)
        evidence = replace(
            evidence,
            surrogate=Surrogate.of(surrogate.name, surrogate.scores, cuts, given.describe(evidence), surrogate.source),
        )
        is_open = np.isnan(scores.thresholds) & (not given.is_absolute)
    if not is_open.any():
        return evidence
    cuts = given.thresholds(scores.values, evidence)
    if np.isnan(cuts[is_open]).all():
        return evidence
    cuts = np.where(is_open & ~np.isnan(cuts), cuts, scores.thresholds)
    return replace(evidence, scores=replace(scores, thresholds=cuts, threshold_rule=given.describe(evidence)))
