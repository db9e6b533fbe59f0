"""Table 2: how much a model's scores say about the class beyond their concepts."""

from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from cbm_audit.auditing.checks.oracle_head import oracle_of
from cbm_audit.core.arrays import known_mean
from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import groups_of
from cbm_audit.core.parallel import run_all
from cbm_audit.core.thresholds import presence
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import (
    with_model,
)
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.stats import classes
from cbm_audit.stats.agreement import rates
from cbm_audit.stats.leakage import leakage
from cbm_audit.study.experiments.experiment import OnModels, Tables
from cbm_audit.study.experiments.study_data import MODEL_COLUMNS, StudyData


class Leakage(OnModels):
    kind: Literal["leakage"]

    rule: ClassVar = "measure_leakage"
    title: ClassVar = "Leakage"
    about: ClassVar = (
        "Leakage is what a model's scores say about the class beyond what the true concepts say. The table follows the "
        "paper's Table 2, but the irrelevant share is this project's own measure, and not the paper's NICC."
    )
    tables: ClassVar = ("leakage", "dropped_concepts")
    summaries: ClassVar = {"leakage": MODEL_COLUMNS}
    shown: ClassVar = ("leakage_summary",)

    def check(self, data: StudyData) -> None:
        data.task.samples.require_classes()
        _require_truth(data.task)

    def run(self, data: StudyData, folder: Path) -> Tables:
        calls = (partial(leakage_measures, data.model(name, seed), data.task, seed) for name, seed in data.cases)
        return {"leakage": data.model_table(run_all(calls))}


def _require_truth(task: Evidence) -> None:
    if not task.truth.is_labelled.any():
        raise InputError(
            f"Leakage needs true labels of the model's concepts in {task.samples.name!r}. Add them, or drop it."
        )


def leakage_measures(model: ConceptModel, task: Evidence, seed: int) -> dict[str, float]:
    task.samples.require_classes()
    train, test, seen = task.samples.trains_head, task.samples.tests_head, with_model(task, model)
    _require_truth(seen)
    assert model.head is not None  # a task with classes gives every model one
    scores, table, rows = seen.scores.values, seen.class_table, train | test
    errors = rates(presence(scores, model.thresholds)[test], seen.truth.table[test])["error"].to_numpy()
    all_truth = task.truth.table[rows][:, task.truth.counts > 0]
    return {
        "task_error": float(known_mean(errors)),
        "irrelevant_share": classes.irrelevant_share(model.head, scores[test], scores[train].mean(axis=0), table),
        "irrelevant_share_oracle": classes.irrelevant_share(
            oracle_of(seen), scores[test], np.nan_to_num(model.thresholds), table
        ),
        "leakage_nats": leakage(
            scores[rows], all_truth, task.samples.codes[rows], seed, groups_of(task.samples.groups, rows)
        ),
    }
