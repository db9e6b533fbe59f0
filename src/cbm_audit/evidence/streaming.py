"""The labeller's scores and the classes of every row of a large input, read a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cbm_audit.core import parallel
from cbm_audit.core.groups import with_their_groups
from cbm_audit.data.given import Labels
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.inputs.joins import select_concepts
from cbm_audit.inputs.readers import has_labels, read_rows
from cbm_audit.solvers.streamed import Block

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Scored:
    """A labeller's scores, left where they are."""

    table: Labels
    positions: np.ndarray  # for each row of the input, its row of the table, or -1
    concepts: list[str]

    @cached_property
    def images(self) -> np.ndarray:
        """The rows that have any score."""
        return np.flatnonzero(np.append(has_labels(self.table), False)[self.positions])

    def read(self, rows: np.ndarray) -> np.ndarray:
        table, positions = self.table, self.positions[rows]
        own, scores = positions[positions >= 0], np.full((len(rows), len(self.concepts)), np.nan, dtype=np.float32)
        if table.is_unread or isinstance(table.values, np.ndarray):
            scores[positions >= 0] = select_concepts(read_rows(table, own, "labels"), self.concepts)
        else:  # a study's store, which was checked when it was written
            scores[positions >= 0] = parallel.take_rows(table.values, own)
        return scores


def _read(
    samples: Samples,
    project: Callable[[np.ndarray], np.ndarray],
    targets: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
) -> Pair:
    return project(samples.read(rows)), targets(rows)


def rows_to_stream(task: Evidence, sample: np.ndarray, left_out: np.ndarray | None = None) -> np.ndarray:
    """Return every training row of the input that the labeller scored, or none if the `sample` has them all.

    Both `sample` and `left_out` have positions among the rows in memory. The latter are left out with their groups.
    """
    samples, population = task.samples, task.population
    if task.surrogate is None or task.surrogate.source is None:
        return np.empty(0, dtype=int)
    is_out = np.isin(np.arange(len(population)), [] if left_out is None else samples.positions[left_out])
    is_used = population.is_train & ~with_their_groups(population.groups, is_out)
    is_used[samples.positions[~samples.is_train]] = False
    scored = task.surrogate.source.images
    rows = scored[is_used[scored]]
    return rows[:0] if np.isin(rows, samples.positions[sample]).all() else rows


def blocks_of(
    task: Evidence, rows: np.ndarray, as_targets: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> list[Block]:
    """Return readers of those rows' activations, and of the targets that the labeller's scores give."""
    assert task.surrogate is not None and task.surrogate.source is not None
    source = task.surrogate.source
    read = partial(_read, task.population, np.asarray, lambda part: as_targets(source.read(part)))
    return _in_blocks(task, rows, read)


def _in_blocks(task: Evidence, rows: np.ndarray, read: Callable[[np.ndarray], Pair]) -> list[Block]:
    size = max(parallel.BLOCK_CELLS // max(len(task.concepts), task.samples.width), 64)
    return [partial(read, rows[start : start + size]) for start in range(0, len(rows), size)]


def further_class_rows(task: Evidence) -> np.ndarray:
    """Return the training rows of the input that have a class, and aren't in memory."""
    population = task.population
    rows = np.flatnonzero(population.trains_head)
    return rows[:0] if len(task.samples) == len(population) else np.setdiff1d(rows, task.samples.positions)


def further_class_blocks(task: Evidence, project: Callable[[np.ndarray], np.ndarray] = np.asarray) -> list[Block]:
    """Return readers of those rows' projected activations, and of their classes."""
    population = task.population
    return _in_blocks(task, further_class_rows(task), partial(_read, population, project, population.codes.take))
