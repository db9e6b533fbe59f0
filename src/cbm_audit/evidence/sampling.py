"""Which rows to hold in memory. Small inputs have all theirs held; the others are only ever streamed."""

from collections.abc import Collection, Iterable

import numpy as np
import psutil

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.data.samples import Samples

HELD_CELLS = 2**25  # rows times concepts; the checks need 75 to 150 bytes for each
MAX_CELLS = 10**9
_BYTES_PER_CELL = 75
_MIN_ROWS = 2000
_FEATURES_PER_CONCEPT = 4  # a fit needs about as much memory for so many activations as for one label
_ROWS_PER_CLASS = 25  # on average, so that a head of many classes can still be learnt
_TEST_SHARE = 0.2
_AUDITING = (
    "Every row counts for the accuracy of the model's own head or predictions, and for finding dead concepts. All else "
    "uses {:,} rows: each one that has a true label, and a uniform sample of the others."
)
_EVERY_ROW = "Concepts learn from every row, and so does a head unless it is built or imitates another. All else uses "
_FITTING = _EVERY_ROW + "{:,} rows: each one that has a true label, and a uniform sample of the others."
_FITTING_WITHOUT_TRUTH = _EVERY_ROW + "a uniform sample of {:,} rows."


def rows_to_hold(samples: Samples, concepts: int, labelled: np.ndarray, needed_ids: Collection[str]) -> np.ndarray:
    """Pick an audit's rows: the `labelled` ones, the `needed_ids`, a uniform sample of test rows and one of the rest.

    The samples depend on the shape and the split alone, so a review finds the same rows again.
    """
    everything = np.arange(len(samples))
    if len(samples) * concepts <= HELD_CELLS:
        return everything
    count = max(HELD_CELLS // max(concepts, samples.width), _MIN_ROWS)
    test, rest, rng = everything[samples.is_test], everything[~samples.is_test], generator("held rows")
    test = at_most(test, max(count // 2, count - len(rest)), rng)
    return _united(samples, [test, at_most(rest, count - len(test), rng), labelled], needed_ids)


def _rows_to_fit(
    samples: Samples, concepts: int, labelled: np.ndarray, scored: Iterable[np.ndarray], needed_ids: Collection[str]
) -> np.ndarray:
    everything = np.arange(len(samples))
    count = HELD_CELLS // max(concepts, samples.width // _FEATURES_PER_CONCEPT, 1)
    count = max(count, _ROWS_PER_CLASS * len(samples.class_names), _MIN_ROWS)
    if len(samples) <= 2 * count:
        return everything
    train, test = everything[samples.is_train], everything[samples.is_test & ~samples.is_train]
    test_count = min(len(test), max(round(_TEST_SHARE * count), count - len(train)))
    parts, subsets = [labelled], [np.flatnonzero(samples.codes >= 0), *scored]
    for name, side, size in (("train", train, count - test_count), ("test", test, test_count)):
        drawn = at_most(side, size, generator("fitted rows", name))
        parts += [drawn, *(_topped_up(drawn, side[np.isin(side, subset)], size) for subset in subsets)]
    drawn_classes = samples.codes[np.intersect1d(np.concatenate(parts), train)]
    lost = train[(samples.codes[train] >= 0) & ~np.isin(samples.codes[train], drawn_classes)]
    one_of_each = lost[np.unique(samples.codes[lost], return_index=True)[1]]  # a head's solver needs every class
    return _united(samples, [*parts, one_of_each], needed_ids)


def _topped_up(drawn: np.ndarray, subset: np.ndarray, size: int) -> np.ndarray:
    """Draw the further rows of the subset that make, with those already drawn, a uniform sample of it of that size."""
    is_drawn = np.isin(subset, drawn)
    return at_most(subset[~is_drawn], size - is_drawn.sum(), generator("further rows"))


def _united(samples: Samples, parts: list[np.ndarray], needed_ids: Collection[str]) -> np.ndarray:
    """Unite the parts and the `needed_ids`. Past half of the rows, take all, since a sample then saves too little."""
    needed = np.flatnonzero([row_id in needed_ids for row_id in samples.ids] if needed_ids else [])
    held = np.unique(np.concatenate([*parts, needed]))
    return held if len(held) <= len(samples) / 2 else np.arange(len(samples))


def _memory() -> int:
    """Return the bytes that this process may use: the machine's, or those of a lower limit on its address space."""
    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def holding(population: Samples, rows: np.ndarray, concepts: int, use: str = _AUDITING) -> tuple[Samples, list[str]]:
    """Return the rows to hold in memory, and a warning if they are a sample."""
    if len(rows) * concepts > (limit := min(MAX_CELLS, max(_memory() // _BYTES_PER_CELL, HELD_CELLS))):
        raise InputError(
            f"{population.activations.origin}: {len(rows):,} rows of {concepts:,} concepts would have to be in "
            f"memory together, and the limit here is {limit:,} values. Give fewer rows or concepts. Every row with "
            "a true label is held, so fewer of those may be enough."
        )
    if len(rows) == len(population):
        return population, []
    note = f"These {len(population):,} rows of {concepts:,} concepts are too many to hold. {use.format(len(rows))}"
    return population.subset(rows), [note]


def holding_to_fit(
    population: Samples,
    concepts: int,
    labelled: np.ndarray,
    scored: Iterable[np.ndarray] = (),
    needed_ids: Collection[str] = (),
) -> tuple[Samples, list[str]]:
    """Return the rows to fit on, mostly training rows, and notes if they are a sample. Wide activations count too.

    `scored` has the positions that each labeller scored, and is only read if there are too many rows. A labeller that
    saw few rows, like classes that are known for few, gets a sample of the full size from its own.
    """
    rows = _rows_to_fit(population, concepts, labelled, scored, needed_ids)
    use = _FITTING if len(labelled) or needed_ids else _FITTING_WITHOUT_TRUTH
    return holding(population, rows, concepts, use)
