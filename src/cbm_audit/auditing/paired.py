"""Differences in AUROC between audits. They are paired wherever the audits were judged on the same labels."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import groups_of
from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats.agreement import auroc, auroc_gain, mean_auroc_gain
from cbm_audit.stats.intervals import Estimate, difference, estimates, estimates_in, mean_of_independent
from cbm_audit.stats.stratified import Sample, weighted_gain


@dataclass(frozen=True)
class Subject:
    name: str
    evidence: Evidence  # a labeller's scores stand in the place of a model's
    table: pd.DataFrame
    columns: dict[str, int]  # of the concepts that were measured, by name; the first of a repeated name

    @classmethod
    def of(cls, name: str, evidence: Evidence, table: pd.DataFrame) -> "Subject":
        if evidence.surrogate and not evidence.is_scored.any():
            evidence = replace(evidence, scores=evidence.surrogate.scores, is_test=np.ones(len(evidence), dtype=bool))
        if evidence.review:
            areas = table["auroc"].to_numpy() if "auroc" in table else np.full(len(table), np.nan)
        else:
            areas = auroc(*evidence.held_out[:2])
        measured = np.flatnonzero(~np.isnan(areas)).tolist()
        if not measured:
            raise InputError(f"compare: no concept of {name!r} was measured. Audit it with true labels.")
        return cls(name, evidence, table, {name_key(evidence.concepts[k]): k for k in reversed(measured)})

    def positions(self, keys: list[str]) -> list[int]:
        return [self.columns[key] for key in keys]


@dataclass(frozen=True)
class Difference:
    concepts: pd.DataFrame
    mean_gain: Estimate
    is_paired: bool


def _shared_rows(subjects: list[Subject]) -> list[np.ndarray]:
    """For each subject, its positions of the rows on which all were judged."""
    if len({len(s.evidence) for s in subjects}) > 1 and not all(s.evidence.activations.ids for s in subjects):
        raise InputError("compare: the audits have different numbers of rows, and not all have ids. Give ids in each.")
    by_id = all(subject.evidence.activations.ids for subject in subjects)
    judged = [
        pd.Series(np.arange(len(s.evidence)), s.evidence.ids if by_id else None)[s.evidence.is_judged] for s in subjects
    ]
    shared = pd.concat(judged, axis=1, join="inner")
    if shared.empty:
        raise InputError("compare: the audits share no held-out row with true labels. Audit each on the same images.")
    return list(shared.to_numpy().T)


def _table(subject: Subject, keys: list[str], areas: np.ndarray, gains: list[Estimate]) -> pd.DataFrame:
    own = subject.table.iloc[subject.positions(keys)][["concept", "verdict", "cause"]].reset_index(drop=True)
    return own.assign(auroc=areas).join(
        pd.DataFrame(gains, columns=["auroc_gain", "auroc_gain_low", "auroc_gain_high"])
    )


def _on_shared_labels(subjects: list[Subject], keys: list[str]) -> list[Difference]:
    rows = _shared_rows(subjects)
    cells = [np.ix_(own, np.array(subject.positions(keys))) for subject, own in zip(subjects, rows, strict=True)]
    scores = np.array([subject.evidence.scores[own] for subject, own in zip(subjects, cells, strict=True)])
    truths = np.array([subject.evidence.truth[own] for subject, own in zip(subjects, cells, strict=True)])
    if (np.fmax.reduce(truths) > np.fmin.reduce(truths)).any():
        raise InputError("compare: the audits have different true labels for the same rows. Give all the same ones.")
    truth = np.where(np.isnan(scores + truths).any(axis=0), np.nan, truths[0])
    own_units = (groups_of(s.evidence.units, own) for s, own in zip(subjects, rows, strict=True))
    units = next((found for found in own_units if found is not None), None)
    return [
        Difference(
            _table(subject, keys, auroc(own, truth), estimates(auroc_gain(scores[0], own, truth, units))),
            mean_auroc_gain(scores[0], own, truth, units),
            is_paired=True,
        )
        for subject, own in zip(subjects, scores, strict=True)
    ]


def _answers(subject: Subject, key: str) -> tuple[list[str], np.ndarray, Sample] | None:
    """The ids and scores of a review's answers for that concept."""
    evidence, column = subject.evidence, subject.columns[key]
    if not evidence.review or (sample := evidence.held_out_review[column]) is None:
        return None
    return [evidence.ids[row] for row in sample.rows], evidence.scores[sample.rows, column], sample


def _paired_on_answers(first: Subject, other: Subject, key: str) -> Estimate | None:
    before, after = _answers(first, key), _answers(other, key)
    if not before or not after or before[0] != after[0]:
        return None
    return weighted_gain(before[1], after[1], before[2], generator("comparison", key))


def _with_reviews(first: Subject, other: Subject, keys: list[str]) -> Difference:
    """Each concept has answers of its own. Those of two different reviews are independent, so nothing is paired."""
    if "auroc" not in first.table or "auroc" not in other.table:
        raise InputError("compare: a review can judge models only. Compare labellers on a table of true labels.")
    before, after = (estimates_in(s.table.iloc[s.positions(keys)], "auroc") for s in (first, other))
    paired = [_paired_on_answers(first, other, key) for key in keys]
    gains = [found or difference(new, old) for found, old, new in zip(paired, before, after, strict=True)]
    table = _table(other, keys, np.array([area.value for area in after]), gains)
    return Difference(table, mean_of_independent(gains), is_paired=all(paired))


def _against_first(subjects: list[Subject], keys: list[str]) -> list[Difference]:
    if not keys:
        raise InputError(
            f"compare: {some(s.name for s in subjects)} share no measured concept. Name their concepts alike, and give "
            "each at least five true labels on either side."
        )
    if any(subject.evidence.review for subject in subjects):
        return [_with_reviews(subjects[0], subject, keys) for subject in subjects]
    return _on_shared_labels(subjects, keys)


def differences(subjects: list[Subject]) -> list[Difference]:
    """Each subject against the first, which has no gain over itself. Every mean is over the same concepts."""
    first = subjects[0]
    keys = [
        key for key in sorted(first.columns, key=first.columns.__getitem__) if all(key in s.columns for s in subjects)
    ]
    found = _against_first(subjects, keys)
    is_defined = np.all([other.concepts["auroc_gain"].notna() for other in found[1:]], axis=0)
    if not is_defined.all():
        keys = list(compress(keys, is_defined))
        found = _against_first(subjects, keys)
    itself = _table(first, keys, found[0].concepts["auroc"].to_numpy(), [Estimate()] * len(keys))
    return [Difference(itself, Estimate(), all(other.is_paired for other in found[1:])), *found[1:]]
