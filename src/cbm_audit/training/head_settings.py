"""The elastic-net head that every model of a study gets."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cbm_audit.core.settings import Positive, Section, Share
from cbm_audit.data.fitted import FittedRows
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.streaming import further_class_blocks, further_class_rows
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.elastic_net import LOOSE_TOLERANCE, TOLERANCE, Head, fit_elastic_net
from cbm_audit.solvers.linear import Linear
from cbm_audit.training.method import Trained, Trainer, with_streamed_rows

_MANY_ROWS = 20_000


class HeadSettings(Section):
    lam: Positive = 7e-4
    l1_ratio: Share = 0.99
    nec: Positive | None = None

    def fit(self, task: Evidence, scores: np.ndarray, project: Callable[[np.ndarray], np.ndarray]) -> Head:
        """Fit on every training row with a class. `scores` are of those in memory; `project` gives the rest."""
        samples = task.samples
        rows = samples.trains_head
        return fit_elastic_net(
            scores[rows],
            samples.codes[rows],
            len(samples.class_names),
            lam=self.lam,
            l1_ratio=self.l1_ratio,
            nec=self.nec,
            tolerance=TOLERANCE if rows.sum() < _MANY_ROWS else LOOSE_TOLERANCE,
            further=further_class_blocks(task, project),
        )


def with_fitted_head(model: ConceptModel, head: Linear, task: Evidence) -> ConceptModel:
    """Return the model with a head that was fitted on the task's training rows, and the record of them."""
    samples = task.samples
    record = FittedRows.of(samples.activations, np.zeros(len(samples), dtype=bool), samples.trains_head)
    model = replace(model.with_head(head, samples.class_names), fitted=(*model.fitted, record))
    return with_streamed_rows(model, task, further_class_rows(task), for_head=True)


def train_with_head(head: HeadSettings, task: Evidence, train: Trainer) -> tuple[Trained, Head | None]:
    """A task without classes gets no head, and a method that fits its own keeps that."""
    trained = train(task)
    if len(task.samples.class_names) < 2:
        return trained, None
    if isinstance(trained.model.head, Head):
        return trained, trained.model.head
    task.samples.require_classes()
    found = head.fit(task, trained.model.concept_scores(task.samples.activations), trained.model.project)
    return replace(trained, model=with_fitted_head(trained.model, found, task)), found
