"""Each model mended, and compared before and after."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from cbm_audit.auditing.prepare import prepare
from cbm_audit.core.arrays import unknown
from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.settings import Count
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import (
    for_concepts,
    training_rows,
    with_model,
    with_truth,
)
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.repairs import labels as label_repair
from cbm_audit.repairs import shift as shift_repair
from cbm_audit.repairs.evaluation import before_and_after
from cbm_audit.study.experiments.experiment import OnModels, Tables
from cbm_audit.study.experiments.study_data import StudyData, labelled


class Repair(OnModels):
    kind: Literal["repair"]
    budget: Count | None = None

    rule: ClassVar = "repair"
    title: ClassVar = "Repair"
    about: ClassVar = (
        "Before and after, on test rows that the repair never saw. The repaired models are beside the experiment's "
        "tables."
    )
    tables: ClassVar = ("repair", "dropped_concepts")
    summaries: ClassVar = {"repair": ["backbone", "model", "repair", "true_labels"]}
    shown: ClassVar = ("repair_summary",)

    def check(self, data: StudyData) -> None:
        for name in self.models or []:
            if (method := data.scope.models[name]).dataset is None:
                _rows_with_truth(training_rows(method.task(data.sources, 0)), name)

    def run(self, data: StudyData, folder: Path) -> Tables:
        task, tables = data.task, []
        for name, seed in data.cases:
            model = data.model(name, seed)
            repaired, kind, used = self._repaired(data, name, model, seed)
            case = prepare(for_concepts(task, model.concept_names), VerdictRules(), seed)
            before, after = [
                (version.concept_scores(case.samples.activations), version.thresholds) for version in (model, repaired)
            ]
            truth = case.held_out.truth
            table = before_and_after(model.concept_names, before, after, truth)
            repaired = replace(repaired, evaluation=table, space=task.samples.activations.space)
            repaired.save(folder / name / f"seed{seed}.safetensors")
            about = {"backbone": data.scope.backbone, "model": name, "repair": kind, "true_labels": used, "seed": seed}
            tables.append(labelled(table, **about))
        return {"repair": pd.concat(tables)}

    def _repaired(self, data: StudyData, name: str, model: ConceptModel, seed: int) -> tuple[ConceptModel, str, int]:
        """The repaired model, the kind of repair, and how many true labels it used. It sees training rows only."""
        method = data.scope.models[name]
        task = training_rows(with_model(method.task(data.sources, seed), model))
        if method.dataset:
            source = for_concepts(training_rows(data.sources.domain(method.dataset)), task.concepts)
            unlabelled = with_truth(task, unknown(*task.truth.table.shape))
            return shift_repair.repair_thresholds(replace(unlabelled, auxiliary=source), seed), "shift", 0
        candidates = _rows_with_truth(task, name)
        truth = np.full_like(task.truth.table, np.nan)
        chosen = at_most(candidates, self.budget or len(candidates), generator("budget", seed))
        truth[chosen] = task.truth.table[chosen]
        return label_repair.repair_concepts(with_truth(task, truth), seed), "labels", len(chosen)


def _rows_with_truth(task: Evidence, model: str) -> np.ndarray:
    if not task.truth.is_labelled.any():
        raise InputError(
            f"Repairing {model!r} needs true labels of its concepts for training images. Add a label table."
        )
    return np.flatnonzero(task.truth.is_labelled)
