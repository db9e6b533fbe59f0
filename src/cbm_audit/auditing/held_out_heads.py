"""The heads that checks look at: the model's own, or else sparse ones fitted here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbm_audit.auditing.case import CLASSES, Case, Skipped
from cbm_audit.core.groups import groups_of
from cbm_audit.core.names import name_key
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.seeds import fold_numbers, generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.solvers.elastic_net import fit_elastic_net
from cbm_audit.solvers.linear import Linear

_MIN_ROWS = 10
NEEDS_ROWS = f"needs {_MIN_ROWS} training and {_MIN_ROWS} test rows from two classes, to fit a head"


@dataclass(frozen=True)
class HeldOutHead:
    """A head, and the rows that it wasn't fitted on."""

    head: Linear
    rows: np.ndarray
    logits: np.ndarray
    codes: np.ndarray  # those rows' true classes, numbered as the head numbers them; -1 is unknown


def pooled(heads: Sequence[HeldOutHead], values: Sequence[Any]) -> np.ndarray:
    return np.average(values, axis=0, weights=[len(part.rows) for part in heads])


def fitting_splits(evidence: Evidence, codes: np.ndarray, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """(train, test) positions of rows with a class: the user's split, or else two halves each way."""
    known = codes >= 0
    if evidence.is_scored.any():
        known &= ~np.isnan(evidence.model_scores).all(axis=1)
    rows = np.flatnonzero(known)
    if evidence.has_split:
        pairs = [(rows[evidence.is_train[rows]], rows)]
    else:
        half = fold_numbers(codes[rows], 2, generator("halves", seed), groups_of(evidence.groups, rows)) == 0
        pairs = [(rows[half], rows[~half]), (rows[~half], rows[half])]
    pairs = [(train, test[evidence.is_test[test]]) for train, test in pairs]
    if not all(min(len(train), len(test)) >= _MIN_ROWS and np.ptp(codes[train]) > 0 for train, test in pairs):
        raise Skipped(NEEDS_ROWS)
    return pairs


def own_head(evidence: Evidence) -> Linear | None:
    return evidence.model.head if evidence.model else None


def outputs_for_classes(evidence: Evidence, head: Linear) -> np.ndarray | None:
    """For each of the user's classes, the own head's output; None if they can't be matched."""
    own_names = evidence.model.class_names if evidence.model else None
    by_name = {name_key(name): output for output, name in enumerate(own_names or [])}
    if all(name_key(name) in by_name for name in evidence.class_names):
        return np.array([by_name[name_key(name)] for name in evidence.class_names])
    if all(name.isdecimal() and int(name) < max(len(head.bias), 2) for name in evidence.class_names):
        return np.array([int(name) for name in evidence.class_names])
    return None


def _own(evidence: Evidence, head: Linear) -> HeldOutHead:
    if not CLASSES.is_met(evidence):
        raise Skipped("needs classes")
    outputs, rows = outputs_for_classes(evidence, head), np.flatnonzero(evidence.is_test & (evidence.codes >= 0))
    if outputs is None or not len(rows):
        raise Skipped("needs test rows whose classes are the head's own names, or its outputs counted from 0")
    logits = head(evidence.complete_scores[rows])
    if evidence.model and evidence.model.residual:
        logits = logits + map_rows(evidence.model.residual, evidence.activations.values)[rows]
    return HeldOutHead(head, rows, logits, outputs[evidence.codes[rows]])


def held_out_heads(case: Case) -> list[HeldOutHead]:
    """A fitted head imitates the model's predictions if there are any, and else learns the true classes."""
    evidence = case.evidence
    if head := own_head(evidence):
        return [_own(evidence, head)]
    targets = evidence.codes if evidence.predictions is None else evidence.predictions
    if (targets < 0).all():
        raise Skipped("needs classes")
    scores, heads = evidence.complete_scores, []
    for train, test in fitting_splits(evidence, targets, case.seed):
        fitted = fit_elastic_net(scores[train], targets[train], len(evidence.class_names), tolerance=1e-4)
        heads.append(HeldOutHead(fitted, test, fitted(scores[test]), evidence.codes[test]))
    return heads
