"""The elastic-net head that every model of a study gets."""

import numpy as np

from cbm_audit.core.settings import Positive, Section, Share
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.solvers.elastic_net import Head, fit_elastic_net
from cbm_audit.training.method import Trained, Trainer


class HeadSettings(Section):
    lam: Positive = 7e-4
    l1_ratio: Share = 0.99
    nec: Positive | None = None

    def fit(self, scores: np.ndarray, codes: np.ndarray, classes: int) -> Head:
        return fit_elastic_net(scores, codes, classes, lam=self.lam, l1_ratio=self.l1_ratio, nec=self.nec)


def train_with_head(head: HeadSettings, task: Evidence, train: Trainer) -> tuple[Trained, Head | None]:
    """A task without classes gets no head."""
    trained = train(task)
    if len(task.class_names) < 2:
        return trained, None
    rows, _ = task.classified()
    scores = trained.model.concept_scores(task.activations)[rows]
    return trained, head.fit(scores, task.codes[rows], len(task.class_names))
