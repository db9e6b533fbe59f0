"""Fixing what a review draws from: held-out rows, and each concept's strata."""

import numpy as np

from cbm_audit.auditing.checks.reliance import RELIANCE
from cbm_audit.auditing.prepare import prepare
from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import Groups
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.given import Activations
from cbm_audit.data.samples import Samples
from cbm_audit.data.scores import Scores
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.review.sampling import ROUND, strata_of
from cbm_audit.storage.review_file import Concept, SamplingFrame

_MAX_IMAGES = 20_000  # of more, a uniform sample serves as well


def distinct_names(names: list[str]) -> list[str]:
    """Answers are filed by name, so a repeated one gets a number."""
    taken: set[str] = set()
    distinct = []
    for name in names:
        candidate, number = name, 1
        while name_key(candidate) in taken:
            number += 1
            candidate = f"{name} ({number})"
        taken.add(name_key(candidate))
        distinct.append(candidate)
    return distinct


def frame_of(evidence: Evidence, seed: int, top_shares: tuple[float, ...]) -> SamplingFrame:
    case = prepare(evidence, VerdictRules(), seed)
    evidence = case.evidence
    in_input_order = np.argsort(evidence.samples.positions)
    held_out = in_input_order[case.samples.is_test[in_input_order]]
    if len(held_out) < ROUND:
        raise InputError(
            f"{evidence.samples.activations.origin}: has {len(held_out)} rows that the model wasn't fitted on. "
            f"A review needs at least {ROUND}: give more images, or mark more as 'test' in the split."
        )
    rows = held_out[at_most(np.arange(len(held_out)), _MAX_IMAGES, generator("review rows", seed))]
    usable = np.broadcast_to(case.judges[rows], (len(rows), len(evidence.concepts)))
    concepts = []
    for number, name in enumerate(evidence.concepts):
        scores, use = evidence.scores.values[rows, number].astype(np.float32), case.row(RELIANCE, number)
        drawable = np.where(usable[:, number], scores, np.nan)
        strata = strata_of(drawable, generator("review strata", seed, name_key(name)), top_shares)
        reliance = float(use.reliance) if use else np.nan
        concepts.append(Concept(name, reliance, float(evidence.scores.thresholds[number]), scores, strata))
    groups = evidence.samples.groups
    about = {
        "rows": len(evidence.population),
        "seed": seed,
        "class_names": evidence.samples.class_names,
        "has_split": evidence.samples.has_split,
        "groups": None if groups is None else groups[rows].tolist(),
    }
    return SamplingFrame(about, [evidence.samples.ids[row] for row in rows], evidence.samples.codes[rows], concepts)


def why_not_the_same(frame: SamplingFrame, evidence: Evidence) -> str | None:
    """Answers that were drawn for one model can't be continued with another."""
    row_of = {row_id: row for row, row_id in enumerate(evidence.samples.ids)}
    if [concept.name for concept in frame.concepts] != evidence.concepts:
        return "other concepts"
    if not all(row_id in row_of and evidence.samples.is_test[row_of[row_id]] for row_id in frame.ids):
        return "other images, or another split"
    scores = evidence.scores.values[[row_of[row_id] for row_id in frame.ids]]
    stored = np.column_stack([concept.scores for concept in frame.concepts])
    tolerance = 1e-3 * np.nan_to_num(np.fmax.reduce(stored, axis=0) - np.fmin.reduce(stored, axis=0))
    return None if np.isclose(scores, stored, atol=tolerance, equal_nan=True).all() else "other scores"


def groups_in(frame: SamplingFrame) -> Groups:
    groups = frame.about.get("groups")
    return None if groups is None else np.array(groups)


def evidence_of(frame: SamplingFrame, origin: str) -> Evidence:
    """Return the evidence that the review's file alone holds."""
    count, names = len(frame.ids), [concept.name for concept in frame.concepts]
    samples = Samples.of(
        "task",
        Activations(np.empty((count, 0), dtype=np.float32), frame.ids, origin=origin),
        codes=frame.codes,
        class_names=frame.about["class_names"],
        is_train=np.full(count, not frame.about["has_split"]),
        has_split=frame.about["has_split"],
        groups=groups_in(frame),
    )
    values = np.column_stack([concept.scores for concept in frame.concepts])
    scores = Scores.of(values, names, np.array([concept.threshold for concept in frame.concepts]))
    return Evidence.of(samples, names, scores=scores, has_copies_grouped=True)
