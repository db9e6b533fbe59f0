"""A control: the true labels, flipped at random. They differ by seed, so they are drawn where used and not stored."""

from dataclasses import replace
from typing import Literal

import numpy as np

from cbm_audit.core.arrays import unknown
from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import generator
from cbm_audit.core.settings import Section, Share
from cbm_audit.data.scores import Surrogate
from cbm_audit.evidence.evidence import Evidence


def _draws(task: Evidence, rng: np.random.Generator) -> np.ndarray:
    """(N, K). A labelled image gets the same numbers whichever others are held, so all jobs see the same flips."""
    shape = len(task.samples), len(task.concepts)
    if len(task.samples) == len(task.population):
        return rng.random(shape)
    assert isinstance(rng.bit_generator, np.random.PCG64)
    draws, skipped = np.ones(shape), np.diff(task.samples.positions[task.truth.rows], prepend=-1) - 1
    for row, count in zip(task.truth.rows, skipped.tolist(), strict=True):
        rng.bit_generator.advance(count * shape[1])
        draws[row] = rng.random(shape[1])
    return draws


class Flips(Section):
    kind: Literal["flips"]
    rate: Share

    def label(self, task: Evidence, name: str, seed: int) -> Evidence:
        if not task.concepts:
            raise InputError(f"The labeller {name!r} flips true labels, and {task.samples.name!r} has none. Remove it.")
        truth = task.truth.table
        labels = np.where(_draws(task, generator("flips", self.rate, seed)) < self.rate, 1 - truth, truth)
        return replace(task, surrogate=Surrogate.of(name, labels, unknown(len(task.concepts)), "binary"))
