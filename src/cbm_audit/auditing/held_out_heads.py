"""The heads that checks look at: the model's own, or else sparse ones fitted here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbm_audit.auditing.case import CLASSES, MODEL, SCORES, Case, Skipped
from cbm_audit.core.folds import fold_numbers
from cbm_audit.core.groups import groups_of
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.seeds import generator
from cbm_audit.evidence.heads import outputs_of
from cbm_audit.models.given_head import GivenHead
from cbm_audit.solvers.elastic_net import fit_elastic_net
from cbm_audit.solvers.linear import Linear

_MIN_ROWS = 10
NEEDS_ROWS = f"needs {_MIN_ROWS} training and {_MIN_ROWS} test rows from two classes, to fit a head"


@dataclass(frozen=True)
class HeldOutHead:
    """A head, and the rows that it wasn't fitted on."""

    head: Linear | GivenHead
    rows: np.ndarray
    logits: np.ndarray
    codes: np.ndarray  # those rows' true classes, numbered as the head numbers them; -1 is unknown


def pooled(heads: Sequence[HeldOutHead], values: Sequence[Any]) -> np.ndarray:
    return np.average(values, axis=0, weights=[len(part.rows) for part in heads])


def fitting_splits(case: Case, codes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """(train, test) positions of rows with a class: the user's split, or else two halves each way."""
    samples, known = case.samples, codes >= 0
    if case.has(SCORES):
        known &= case.get(SCORES).is_known
    rows = np.flatnonzero(known)
    if samples.has_split:
        pairs = [(rows[samples.is_train[rows]], rows[~samples.is_train[rows]])]
    else:
        half = fold_numbers(codes[rows], 2, generator("halves", case.seed), groups_of(samples.groups, rows)) == 0
        pairs = [(rows[half], rows[~half]), (rows[~half], rows[half])]
    pairs = [(train, test[samples.is_test[test]]) for train, test in pairs]
    if not all(min(len(train), len(test)) >= _MIN_ROWS and np.ptp(codes[train]) > 0 for train, test in pairs):
        raise Skipped(NEEDS_ROWS)
    return pairs


def own_head(case: Case) -> Linear | GivenHead | None:
    evidence = case.evidence
    return evidence.head or (evidence.model.head if evidence.model else None)


def output_names(case: Case) -> list[str] | None:
    """Return the names of the own head's outputs, if it has any."""
    return (case.evidence.head or case.get(MODEL)).class_names


def tests_own_head(case: Case) -> bool:
    """Whether the model has a head, and there are test rows that it wasn't fitted on."""
    return own_head(case) is not None and bool(case.evidence.population.is_test.any())


def own_outputs(case: Case) -> np.ndarray:
    """For each of the user's classes, the own head's output."""
    head = own_head(case)
    count = 0 if head is None else max(len(head.bias), 2) if isinstance(head, Linear) else head.outputs
    if (outputs := outputs_of(case.samples.class_names, output_names(case), count)) is None:
        raise Skipped("needs test rows whose classes are the head's own names, or its outputs counted from 0")
    return outputs


def _own(case: Case, head: Linear | GivenHead) -> HeldOutHead:
    samples, codes, scores = case.samples, case.get(CLASSES), case.get(SCORES)
    rows = np.flatnonzero(case.evidence.population.is_test[samples.positions] & (codes >= 0) & scores.is_known)
    if not len(rows):
        raise Skipped("needs test rows that have both a class and scores")
    logits = head(scores.complete[rows])
    if isinstance(head, Linear) and (residual := case.get(MODEL).residual):
        logits = logits + map_rows(residual, samples.activations.values)[rows]
    return HeldOutHead(head, rows, logits, own_outputs(case)[codes[rows]])


def held_out_heads(case: Case) -> list[HeldOutHead]:
    """A fitted head imitates the model's predictions if there are any, and else learns the true classes."""
    samples = case.samples
    if (head := own_head(case)) and tests_own_head(case):
        return [_own(case, head)]
    targets = case.get(CLASSES) if samples.predictions is None else samples.predictions
    scores, heads = case.get(SCORES).complete, []
    for train, test in fitting_splits(case, targets):
        fitted = fit_elastic_net(scores[train], targets[train], len(samples.class_names), tolerance=1e-4)
        heads.append(HeldOutHead(fitted, test, fitted(scores[test]), samples.codes[test]))
    return heads
