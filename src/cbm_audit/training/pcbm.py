"""PCBM: a linear SVM for each concept, on true labels of an auxiliary set."""

from functools import partial
from typing import ClassVar, Literal

import numpy as np

from cbm_audit.core.names import name_key
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.settings import Count, Name, Negatives, Positive
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import (
    truth_of,
)
from cbm_audit.solvers.concept_vectors import concept_vector, stack
from cbm_audit.training.method import Method, Trained, Trainer, linear_model, record_of, require_some
from cbm_audit.training.sources import StudyInputs

MIN_EXAMPLES = 2


class Pcbm(Method):
    method: Literal["pcbm"]
    source: Name
    examples: Count = 100
    c: Positive = 0.1
    negatives: Negatives = "auxiliary"

    refers_to: ClassVar = {"source": "dataset"}

    @property
    def dataset(self) -> str:
        return self.source

    def trainer(self, sources: StudyInputs, seed: int) -> Trainer:
        source = sources.domain(self.source)
        return partial(train_pcbm, source, examples=self.examples, c=self.c, negatives=self.negatives, seed=seed)

    def describe(self, sources: StudyInputs, seed: int) -> dict[str, str]:
        return {
            "method": "pcbm",
            "source": self.source,
            "negatives": self.negatives,
            "threshold_rule": "decision boundary",
        }

    def check(self, sources: StudyInputs) -> None:
        source = sources.domain(self.source)
        _examples(source, sources.task if self.negatives == "target" else source, self.examples, 0)
        super().check(sources)


def _examples(
    source: Evidence, other: Evidence, examples: int, seed: int
) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], dict[str, str]]:
    """Each concept's positive rows of `source` and negative rows of `other`; and why the others were dropped."""
    other_truth = truth_of(other, source.concepts)
    chosen, dropped = {}, {}
    for column, name in enumerate(source.concepts):
        rng = generator("pcbm", source.samples.name, name_key(name), seed)
        present = np.flatnonzero(source.samples.is_train & (source.truth.table[:, column] == 1))
        absent = np.flatnonzero(other.samples.is_train & (other_truth[:, column] == 0))
        if (count := min(examples, len(present), len(absent))) < MIN_EXAMPLES:
            dropped[name] = f"{len(present)} positive and {len(absent)} negative training examples"
        else:
            chosen[name] = at_most(present, count, rng), at_most(absent, count, rng)
    require_some(list(chosen), dropped, source.samples.name)
    return chosen, dropped


def train_pcbm(source: Evidence, task: Evidence, *, examples: int, c: float, negatives: str, seed: int) -> Trained:
    source = (
        task if source.samples.name == task.samples.name else source
    )  # whose split may have changed, in cross-validation
    other = task if negatives == "target" else source
    chosen, dropped = _examples(source, other, examples, seed)
    needed = [np.unique(np.concatenate(side)) for side in zip(*chosen.values(), strict=True)]
    values = source.samples.read(needed[0]), other.samples.read(needed[1])
    vectors = [
        concept_vector(values[0][np.searchsorted(needed[0], present)], values[1][np.searchsorted(needed[1], absent)], c)
        for present, absent in chosen.values()
    ]
    records = [record_of(domain, domain.truth.table) for domain in dict.fromkeys([source, other])]
    return linear_model(task, list(chosen), stack(vectors), np.zeros(len(chosen)), dropped, *records)
