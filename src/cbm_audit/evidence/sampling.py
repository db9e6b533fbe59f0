"""Which rows to hold in memory. Small inputs have all theirs held; the others are only ever streamed."""

from collections.abc import Collection

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.data.samples import Samples

HELD_CELLS = 2**25  # rows times concepts; the checks need 75 to 150 bytes for each
MAX_CELLS = 10**9
_MIN_ROWS = 2000


def rows_to_hold(samples: Samples, concepts: int, labelled: np.ndarray, needed_ids: Collection[str]) -> np.ndarray:
    """The `labelled` positions, those ids, and a uniform sample of the test rows and another of the rest.

    The samples depend on the shape and the split alone, so a review finds the same rows again.
    """
    everything = np.arange(len(samples))
    if len(samples) * concepts <= HELD_CELLS:
        return everything
    count = max(HELD_CELLS // max(concepts, samples.width), _MIN_ROWS)
    test, rest, rng = everything[samples.is_test], everything[~samples.is_test], generator("held rows")
    test = at_most(test, max(count // 2, count - len(rest)), rng)
    needed = np.flatnonzero([row_id in needed_ids for row_id in samples.ids] if needed_ids else [])
    held = np.unique(np.concatenate([test, at_most(rest, count - len(test), rng), labelled, needed]))
    return held if len(held) <= len(samples) / 2 else everything


def holding(population: Samples, rows: np.ndarray, concepts: int) -> tuple[Samples, list[str]]:
    """Those rows, and a note if they aren't all."""
    if len(rows) * concepts > MAX_CELLS:
        raise InputError(
            f"{population.activations.origin}: {len(rows):,} rows of {concepts:,} concepts would have to be in "
            f"memory together, and the limit is {MAX_CELLS:,} values. Give fewer rows or concepts. An audit or a "
            "review holds only the rows with true labels and a sample of the others, so there, give fewer true labels."
        )
    if len(rows) == len(population):
        return population, []
    note = (
        f"These {len(population):,} rows of {concepts:,} concepts are too many to hold. Every row counts "
        "for the accuracy of the model's own head or predictions, and for finding dead concepts. All else uses "
        f"{len(rows):,} rows: each one that has a true label, and a uniform sample of the others."
    )
    return population.subset(rows), [note]
