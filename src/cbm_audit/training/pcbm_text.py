"""PCBM from text: each concept's direction is the embedding of its name."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from cbm_audit.core.prompting import Prompting
from cbm_audit.core.settings import Threshold
from cbm_audit.core.thresholds import ThresholdRule, parse_rule
from cbm_audit.data.fitted import FittedRows
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import (
    thresholds_by,
    with_model,
)
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.concept_vectors import unit_rows
from cbm_audit.storage.store import open_store
from cbm_audit.training.method import Method, Trained, Trainer, linear_model
from cbm_audit.training.sources import StudyInputs


class TextPcbm(Prompting, Method):
    method: Literal["pcbm_text"]
    threshold: Threshold = "median"

    def trainer(self, sources: StudyInputs, seed: int) -> Trainer:
        text = open_store(Path(str(sources.text)))
        return partial(train_text_pcbm, names=text.ids, embeddings=text.read(), rule=parse_rule(self.threshold))

    def retrainer(self, sources: StudyInputs, seed: int, fitted: ConceptModel) -> Trainer:
        return partial(set_thresholds, fitted, parse_rule(self.threshold))

    def describe(self, sources: StudyInputs, seed: int) -> dict[str, str]:
        return {"method": "pcbm", "source": "text", "threshold_rule": str(parse_rule(self.threshold))}


def train_text_pcbm(task: Evidence, names: list[str], embeddings: np.ndarray, rule: ThresholdRule) -> Trained:
    record = FittedRows.of(task.samples.activations, task.samples.is_train & (rule.kind == "tuned"))
    return set_thresholds(
        linear_model(task, names, unit_rows(embeddings), np.zeros(len(names)), {}, record).model, rule, task
    )


def set_thresholds(model: ConceptModel, rule: ThresholdRule, task: Evidence) -> Trained:
    seen = with_model(task, model)
    return Trained(replace(model, thresholds=thresholds_by(rule, seen.scores.values, seen)))
