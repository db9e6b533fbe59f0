"""Naming units: choose each one's name on some rows, and judge it on others."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.prepare import prepare
from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.names import name_key
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.datasets.image_files import image_files
from cbm_audit.evidence.ordering import arranged
from cbm_audit.inputs.reading import reading_data, reading_sentence
from cbm_audit.inputs.tables.settings import READING_OPTIONS
from cbm_audit.naming.from_labeller import ToReview, names_in_review, suggested_units
from cbm_audit.naming.from_truth import STATUSES, Search, coverage, named_units
from cbm_audit.naming.inputs import Inputs, read_inputs
from cbm_audit.naming.judging import Judge
from cbm_audit.naming.partition import Partition, partition
from cbm_audit.naming.result import NamingReport
from cbm_audit.naming.units import Activity

_TOP_IMAGES = 6
_FIRST_COLUMNS = ("concept", "verdict", "reason", "n_truth", "cause", "next_step", "unit", "named_from")
_DEAD = {
    "reason": "It is dead: its value is the same on all these rows.",
    "cause": "no_signal",
    "next_step": "Leave it out for images like these.",
}
_UNNAMED = {
    "reason": "No name is clearly correlated with it on the choosing rows.",
    "cause": "undetermined",
    "next_step": "Look at its top images, and label more images or more concepts.",
}


def name_units(
    scores: Any = None,
    *,
    truth: Any = None,
    surrogate: Any = None,
    split: Any = None,
    groups: Any = None,
    classes: Any = None,
    images: str | os.PathLike[str] | None = None,
    seed: int = 0,
    activations: Any = None,
    model: Any = None,
    rules: Mapping[str, float] | None = None,
    **reading: Any,
) -> NamingReport:
    """Give each unit its best name, and that name a verdict. The report's `concepts` has a row for each unit.

    Its `coverage` has a row for each concept (docs/naming.md).
    A unit u is named argmax_k corr(u, y_k) on the choosing rows, and is audited under that name on the others.

    Args:
        scores: (N, U) values of any units, dense or sparse: an autoencoder's codes, neurons, or a model's concepts.
        truth: true concept labels, as for `audit`.
        surrogate: (N, V) a labeller's scores for a vocabulary. Its names are suggestions, and never pass.
        split: "train" or "test" for each row. Only test rows judge.
        groups: each row's patient, scene or other cluster. No group both chooses and judges.
        classes: each row's class. It serves as a rival, and shows whether the true labels are those of classes.
        images: the folder that the rows' ids point into. The report then shows units' top images.
        seed: of every random choice made here.
        activations, model: in the place of `scores`. The units are then the model's concepts.
        rules: changes to the thresholds behind the verdicts, as for `audit`.
        reading: how to read tables, as for `audit`.
    """
    if unknown := [name for name in reading if name not in READING_OPTIONS]:
        raise InputError(f"name_units has no keyword {unknown[0]!r}. {choices(unknown[0], READING_OPTIONS)}")
    if (scores is None) == (model is None) or (model is None) != (activations is None):
        raise InputError("Give the units as scores, or give activations and a model, but not both.")
    if truth is None and surrogate is None:
        raise InputError("There is nothing to take names from. Give truth, or a labeller's scores as surrogate.")
    limits = VerdictRules.of(rules)
    given = {"truth": truth, "surrogate": surrogate, "split": split, "groups": groups, "classes": classes}
    inputs = read_inputs(scores, given | {"activations": activations, "model": model}, reading)
    case = prepare(arranged(inputs.evidence, inputs.units.values), limits, seed)
    evidence, samples = case.evidence, case.samples
    vocabulary = inputs.vocabulary and replace(
        inputs.vocabulary, positions=inputs.vocabulary.positions[samples.positions]
    )
    inputs = Inputs(evidence, inputs.units, vocabulary)
    ids = samples.activations.ids and [samples.ids[row] for row in np.argsort(samples.positions)]
    files = None if images is None else image_files(images, ids, samples.activations.origin)

    parts = partition(case, inputs.vocabulary)
    if not parts.chooses.any() or not parts.judges.any():
        raise InputError(
            f"{samples.activations.origin}: {parts.chooses.sum()} rows can choose names, and {parts.judges.sum()} "
            "others can judge them. Give rows of more groups, or test rows that the model wasn't fitted on."
        )
    choosing = evidence.truth.subset(np.flatnonzero(parts.chooses))
    rows = samples.positions[parts.chooses][choosing.rows]
    search = Search.of(inputs.units, rows, choosing.labels, evidence.concepts)
    judge = Judge.of(case, parts)
    named = named_units(search, judge)
    carriers = coverage(search, judge, named)
    named = named.assign(named_from="truth", n_truth=evidence.truth.counts[search.choice.column[named.index]])
    warnings, to_review = _warnings(inputs, search, judge), None
    if inputs.vocabulary:
        suggested, note = suggested_units(inputs, inputs.vocabulary, parts, seed)
        suggested = suggested[_labeller_wins(suggested, named, search, evidence.concepts)]
        warnings += [note] if note else []
        if len(suggested):
            in_review = names_in_review(suggested)
            to_review = ToReview.of(inputs.units, in_review, samples.subset(np.flatnonzero(parts.judges)), images, seed)
            suggested = suggested.drop(columns="strength").assign(named_from="labeller", name_in_review=in_review)
            named = pd.concat([named.drop(suggested.index, errors="ignore"), suggested])

    activity = inputs.units.describe(_TOP_IMAGES)
    table = _row_for_each_unit(named, inputs, activity, ids)
    about = {
        "activations": samples.activations.origin,
        "rows": len(samples),
        "features": 0,
        "seed": seed,
        "rules": asdict(limits),
        "findings": [_how_rows_were_used(parts)],
        "readings": [reading_data(each) | {"in_words": reading_sentence(each)} for each in evidence.readings],
    }
    top_files = None if files is None else [[files[row] for row in rows] for rows in activity.top_rows]
    return NamingReport(
        table,
        {"coverage": "needs truth"} if truth is None else {},
        warnings,
        _summary(table, carriers, parts),
        {},
        about,
        coverage=carriers,
        _top_files=top_files,
        _to_review=to_review,
    )


def _labeller_wins(suggested: pd.DataFrame, named: pd.DataFrame, search: Search, concepts: list[str]) -> np.ndarray:
    """Mark the units whose failed name is replaced by the labeller's, since that fits better and has no true labels."""
    tried = {name_key(name) for name, is_searched in zip(concepts, search.is_searched, strict=True) if is_searched}
    is_new = np.array([name_key(word) not in tried for word in suggested["concept"]], dtype=bool)
    fits_better = suggested["strength"].to_numpy() > search.choice.correlation[suggested.index]
    has_passed = suggested.index.isin(named.index[named["verdict"] == "faithful"])
    return ~suggested.index.isin(named.index) | (is_new & fits_better & ~has_passed)


def _row_for_each_unit(named: pd.DataFrame, inputs: Inputs, activity: Activity, ids: list[str] | None) -> pd.DataFrame:
    units = inputs.units
    table = named.reindex(range(len(units)))
    is_unnamed = table["concept"].isna()
    for name in _DEAD:
        table[name] = np.where(is_unnamed, np.where(activity.is_dead, _DEAD[name], _UNNAMED[name]), table[name])
    blanks = {"concept": "", "named_from": "", "verdict": "not measurable"}
    table = table.assign(**{name: np.where(is_unnamed, blank, table[name]) for name, blank in blanks.items()})
    for name in ("n_truth", "n_model_truth", "n_model_positives"):
        table[name] = table[name].fillna(0).astype(int)
    table = table.assign(unit=units.labels, dead=activity.is_dead, active_share=activity.active_share)
    if units.given_names and units.given_names is not units.labels:
        table["given_name"] = units.given_names
    table["top_images"] = ["; ".join(ids[row] if ids else str(row) for row in rows) for rows in activity.top_rows]
    return table[list(dict.fromkeys([*_FIRST_COLUMNS, *table.columns]))]


def _warnings(inputs: Inputs, search: Search, judge: Judge) -> list[str]:
    warnings = list(dict.fromkeys(inputs.evidence.notes))
    if not inputs.evidence.samples.has_split:
        warnings.append("No split was given. If the units were trained on these labels, the verdicts flatter them.")
    if inputs.evidence.concepts and not search.is_searched.any():
        warnings.append("No concept has enough true labels on the choosing rows to name a unit. Label more images.")
    elif inputs.evidence.concepts and not len(judge.truth):
        warnings.append("No test row has a true label, so no name could be judged. Label some, or leave out the split.")
    if inputs.vocabulary and (inputs.vocabulary.positions < 0).all():
        warnings.append(f"{inputs.vocabulary.table.origin} has no score for any of these rows, so it suggests no name.")
    if inputs.vocabulary and not inputs.evidence.samples.activations.ids:
        warnings.append("The rows have no ids, and a review needs them to find the images. Give the images' paths.")
    return warnings


def _how_rows_were_used(parts: Partition) -> str:
    return (
        f"Names were chosen on {parts.chooses.sum():,} rows and judged on {parts.judges.sum():,} others, divided "
        f"{parts.how}."
    )


def _summary(table: pd.DataFrame, carriers: pd.DataFrame, parts: Partition) -> dict[str, Any]:
    counts = {
        "n_choosing_rows": parts.chooses.sum(),
        "n_judging_rows": parts.judges.sum(),
        "n_named": (table["named_from"] == "truth").sum(),
        "n_suggested": (table["named_from"] == "labeller").sum(),
        "n_dead": table["dead"].sum(),
        "n_with_several_concepts": table["also_carries"].notna().sum(),
    }
    by_status = {status: carriers["concept"][carriers["carried_by"] == status].tolist() for status in STATUSES}
    return {name: int(count) for name, count in counts.items()} | {"carried_by": by_status}
