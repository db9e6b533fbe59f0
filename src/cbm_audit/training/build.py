"""The model that reads only concepts which earned a pass. It is a study's method, and the core of `build`."""

from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.settings import Name
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.ordering import arranged
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.report import reasons
from cbm_audit.solvers.elastic_net import Head, fit_elastic_net
from cbm_audit.training.candidates import Candidate
from cbm_audit.training.method import Method, Trained, Trainer, require_some
from cbm_audit.training.sources import StudyInputs

Keep = Literal["faithful", "all"]


def head_on(candidate: Candidate, concepts: np.ndarray) -> Head:
    """Fit a sparse head on those concepts as yes or no, so that it can't learn from what else their scores carry."""
    samples = candidate.evidence.samples
    rows = samples.trains_head
    return fit_elastic_net(candidate.as_yes_or_no(concepts)[rows], samples.codes[rows], len(samples.class_names))


def model_of(candidate: Candidate, concepts: np.ndarray) -> ConceptModel:
    """Return the model of those concepts alone, with a head if there are classes."""
    whole, classes = candidate.model, candidate.evidence.samples.class_names
    model = replace(
        whole,
        concept_names=[whole.concept_names[concept] for concept in concepts],
        layers=(whole.layers[0].select(concepts),),
        thresholds=whole.thresholds[concepts],
    )
    return replace(model, head=head_on(candidate, concepts), class_names=classes) if len(classes) > 1 else model


def train_build(task: Evidence, *, keep: Keep, seed: int) -> Trained:
    candidate = Candidate.fit(task.samples.name, arranged(task), seed)
    kept = candidate.kept(keep)
    left_out = np.setdiff1d(np.arange(len(task.concepts)), kept)
    dropped = {task.concepts[k]: reasons.in_words(candidate.verdicts[k]).removesuffix(".") for k in left_out}
    require_some([task.concepts[concept] for concept in kept], dropped, task.samples.name)
    return Trained(model_of(candidate, kept), dropped)


class Build(Method):
    method: Literal["build"]
    surrogate: Name | None = None
    keep: Keep = "faithful"

    refers_to: ClassVar = {"surrogate": "labeller"}

    @property
    def labeller(self) -> str | None:
        return self.surrogate

    def trainer(self, sources: StudyInputs, seed: int) -> Trainer:
        return partial(train_build, keep=self.keep, seed=seed)

    def describe(self, sources: StudyInputs, seed: int) -> dict[str, str]:
        source = " and ".join(filter(None, [sources.task_name, self.surrogate]))
        return {"method": "build", "source": source, "threshold_rule": "tuned on out-of-fold scores"}

    def check(self, sources: StudyInputs) -> None:
        if not (sources.task.truth.is_labelled & sources.task.samples.is_train).any():
            raise InputError("The method `build` needs true labels for the task's training images. Add a label table.")
        super().check(sources)
