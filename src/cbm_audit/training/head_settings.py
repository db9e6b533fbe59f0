"""The elastic-net head that every model of a study gets."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.settings import Positive, Section, Share
from cbm_audit.data.fitted import FittedRows
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.elastic_net import Head, fit_elastic_net
from cbm_audit.solvers.linear import Linear
from cbm_audit.training.method import Trained, Trainer


class HeadSettings(Section):
    lam: Positive = 7e-4
    l1_ratio: Share = 0.99
    nec: Positive | None = None

    def fit(self, scores: np.ndarray, codes: np.ndarray, classes: int) -> Head:
        return fit_elastic_net(scores, codes, classes, lam=self.lam, l1_ratio=self.l1_ratio, nec=self.nec)


def with_fitted_head(model: ConceptModel, head: Linear, samples: Samples, rows: np.ndarray) -> ConceptModel:
    """With a head that was fitted on the rows of that (N,) mask, and the record of them."""
    record = FittedRows.of(samples.activations, np.zeros(len(samples), dtype=bool), rows)
    return replace(model.with_head(head, samples.class_names), fitted=(*model.fitted, record))


def train_with_head(head: HeadSettings, task: Evidence, train: Trainer) -> tuple[Trained, Head | None]:
    """A task without classes gets no head, and a method that fits its own keeps that."""
    trained = train(task)
    if len(task.samples.class_names) < 2:
        return trained, None
    if isinstance(trained.model.head, Head):
        return trained, trained.model.head
    rows, _ = task.samples.classified()
    scores = trained.model.concept_scores(task.samples.activations)[rows]
    found = head.fit(scores, task.samples.codes[rows], len(task.samples.class_names))
    return replace(trained, model=with_fitted_head(trained.model, found, task.samples, rows)), found
