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


class Flips(Section):
    kind: Literal["flips"]
    rate: Share

    def label(self, task: Evidence, name: str, seed: int) -> Evidence:
        if not task.concepts:
            raise InputError(f"The labeller {name!r} flips true labels, and {task.samples.name!r} has none. Remove it.")
        truth = task.truth.table
        labels = np.where(generator("flips", self.rate, seed).random(truth.shape) < self.rate, 1 - truth, truth)
        return replace(task, surrogate=Surrogate.of(name, labels, unknown(len(task.concepts)), "binary"))
