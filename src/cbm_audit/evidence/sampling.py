"""Holding only some rows' scores and labels, where all of them wouldn't fit in memory."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import groups_of
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.evidence.evidence import Evidence, Whole

HELD_CELLS = 2**25  # rows times concepts; the checks need 75 to 150 bytes for each
MAX_CELLS = 10**9
_MIN_ROWS = 2000


def rows_to_hold(evidence: Evidence, labelled: np.ndarray, needed_ids: Collection[str]) -> np.ndarray:
    """The `labelled` positions, those ids, and a uniform sample of the test rows and another of the rest.

    The samples depend on the shape and the split alone, so a review finds the same rows again.
    """
    everything = np.arange(len(evidence))
    if len(evidence) * len(evidence.concepts) <= HELD_CELLS:
        return everything
    count = max(HELD_CELLS // max(len(evidence.concepts), evidence.activations.values.shape[1]), _MIN_ROWS)
    test, rest, rng = everything[evidence.is_test], everything[~evidence.is_test], generator("held rows")
    test = at_most(test, max(count // 2, count - len(rest)), rng)
    needed = np.flatnonzero([row_id in needed_ids for row_id in evidence.ids] if needed_ids else [])
    held = np.unique(np.concatenate([test, at_most(rest, count - len(test), rng), labelled, needed]))
    return held if len(held) <= len(evidence) / 2 else everything


def refuse_too_many(rows: int, evidence: Evidence) -> None:
    if rows * len(evidence.concepts) > MAX_CELLS:
        raise InputError(
            f"{evidence.activations.origin}: {rows:,} rows of {len(evidence.concepts):,} concepts would have to be in "
            f"memory together, and the limit is {MAX_CELLS:,} values. Give fewer rows or concepts. An audit or a "
            "review holds only the rows with true labels and a sample of the others, so there, give fewer true labels."
        )


def narrowed(whole: Whole) -> Evidence:
    """The held rows of evidence that has no scores or concept labels yet."""
    evidence, rows = whole.evidence, whole.held
    ids = evidence.activations.ids
    note = (
        f"These {len(evidence):,} rows of {len(evidence.concepts):,} concepts are too many to hold. Every row counts "
        "for the accuracy of the model's own head or predictions, and for finding dead concepts. All else uses "
        f"{len(rows):,} rows: each one that has a true label, and a uniform sample of the others."
    )
    return Evidence.of(
        evidence.name,
        replace(evidence.activations, values=evidence.rows(rows), ids=ids and [ids[row] for row in rows]),
        evidence.concepts,
        codes=evidence.codes[rows],
        class_names=evidence.class_names,
        is_train=evidence.is_train[rows],
        is_test=evidence.is_test[rows],
        has_split=evidence.has_split,
        groups=groups_of(evidence.groups, rows),
        predictions=None if evidence.predictions is None else evidence.predictions[rows],
        notes=(*evidence.notes, note),
        whole=whole,
    )
