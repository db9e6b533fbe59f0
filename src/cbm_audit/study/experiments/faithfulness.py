"""Table 1: each trained model against the task's truth, as means of the audit's own measures."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cbm_audit.auditing.checks.direction_alignment import alignments
from cbm_audit.auditing.checks.oracle_head import has_class_table, oracle_accuracy
from cbm_audit.core.arrays import known_mean, unknown
from cbm_audit.core.errors import InputError
from cbm_audit.core.parallel import run_all
from cbm_audit.core.thresholds import presence
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.held_out import held_out
from cbm_audit.evidence.views import (
    aligned,
    with_model,
    with_truth,
)
from cbm_audit.models.concept_model import ConceptModel, load_saved
from cbm_audit.report.figure_parts import annotated_matrix, model_labels
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats import classes
from cbm_audit.stats.agreement import auroc, rates
from cbm_audit.study.experiments.experiment import Needs, OnModels, Saved, Tables
from cbm_audit.study.experiments.study_data import MODEL_COLUMNS, StudyData, labelled

_TABLE_1 = {
    "cosine": "Cosine to the\ntrue direction",
    "acc_aux": "Concept accuracy,\nits own labels",
    "acc_task": "Concept accuracy,\ntask truth",
    "auroc_task": "Concept AUROC,\ntask truth",
    "acc_head": "Class accuracy,\nlearned head h",
    "acc_oracle": "Class accuracy,\noracle head h*",
}


class Faithfulness(OnModels):
    kind: Literal["faithfulness"]

    rule: ClassVar = "measure_faithfulness"
    title: ClassVar = "Accuracy is not faithfulness"
    about: ClassVar = (
        "The head is the classifier on top of the concept scores. The learned head h can do well on concepts that "
        "don't mean what they say. The oracle head h* adds up the scores of the concepts that each class really has, "
        "so it can't."
    )
    tables: ClassVar = ("faithfulness", "faithfulness_by_concept", "dropped_concepts")
    summaries: ClassVar = {"faithfulness": MODEL_COLUMNS}
    shown: ClassVar = ("faithfulness_summary",)

    def needs(self, task: str) -> Needs:
        return replace(super().needs(task), reference=True)

    def check(self, data: StudyData) -> None:
        reference_rows(data.task)

    def run(self, data: StudyData, folder: Path) -> Tables:
        reference = load_saved(Path(str(data.reference))).layers[0]
        models = [data.model(*case) for case in data.cases]
        tables = run_all(
            partial(by_concept, model, data.task, reference, _own_data(data, *case))
            for case, model in zip(data.cases, models, strict=True)
        )
        means = run_all(partial(summary, model, data.task, table) for model, table in zip(models, tables, strict=True))
        fits = pd.concat(data.fit_record(name, "fits") for name in data.scope.models)
        concepts = (
            labelled(table, model=name, seed=seed) for (name, seed), table in zip(data.cases, tables, strict=True)
        )
        return {
            "faithfulness": data.model_table(means).merge(fits, on=["model", "seed"]),
            "faithfulness_by_concept": pd.concat(concepts),
        }

    def figures(self, has_images: bool) -> dict[str, str]:
        return {
            "": "A row a model, named by its method and by what its concepts were learnt from. Darker is higher. Each "
            "cell is the mean ± standard deviation over seeds, on test images; the first four columns are means over "
            "concepts. A grey cell is undefined. The true direction is one that is fitted on the task's true labels. "
            "(The paper's Table 1.)"
        }

    def findings(self, saved: Saved) -> list[str]:
        means = saved.table("faithfulness").groupby("model")[["acc_head", "acc_oracle"]].mean().dropna()
        by_oracle = means.sort_values("acc_oracle")
        return [
            f"{name} classifies at {learned:.2f} with its learned head, and at {oracle:.2f} with the oracle head."
            for name, learned, oracle in by_oracle.iloc[[0, -1][: len(means)]].itertuples()
        ]

    def draw(self, ending: str, saved: Saved) -> Figure:
        return _figure(saved.table("faithfulness"))


def reference_rows(task: Evidence) -> np.ndarray:
    """Those that the reference directions are fitted on."""
    rows = np.flatnonzero(task.samples.is_train & task.truth.is_labelled)
    if not len(rows):
        raise InputError(
            f"A faithfulness experiment needs true concept labels for training images, and {task.samples.name!r} has "
            "none. Give it a label table, or remove the experiment."
        )
    return rows


def _own_data(data: StudyData, name: str, seed: int) -> Evidence:
    """The rows that a model was trained on, with its training labels as their truth."""
    method = data.scope.models[name]
    if method.dataset:
        return data.sources.domain(method.dataset)
    task = method.task(data.sources, seed)
    return with_truth(task, task.surrogate.labels if task.surrogate else unknown(*task.truth.table.shape))


def _rates(evidence: Evidence) -> pd.DataFrame:
    judged = held_out(evidence)
    return rates(presence(judged.scores, judged.thresholds), judged.truth.labels)


def by_concept(model: ConceptModel, task: Evidence, reference: Linear, own_data: Evidence) -> pd.DataFrame:
    """On test rows. `reference` has the task's concepts. The truth of `own_data` is what the model was trained on."""
    names, seen = model.concept_names, with_model(task, model)
    judged = held_out(seen)
    own_reference = Linear(
        aligned(reference.weights.T, task.concepts, names).T, aligned(reference.bias, task.concepts, names)
    )
    found, on_task = alignments(seen, own_reference, np.flatnonzero(task.samples.is_test)), _rates(seen)
    return pd.DataFrame(
        {
            "concept": names,
            "cosine": [row.cosine for row in found],
            "acc_aux": 1 - _rates(with_model(own_data, model))["error"],
            "acc_task": 1 - on_task["error"],
            "balanced_acc_task": on_task["balanced_accuracy"],
            "auroc_task": auroc(judged.scores, judged.truth.labels),
            "score_correlation": [row.score_correlation for row in found],
        }
    )


def head_accuracy(model: ConceptModel, task: Evidence) -> float:
    if model.head is None:
        return np.nan
    return classes.accuracy(
        model.logits(task.samples.activations)[task.samples.is_test], task.samples.codes[task.samples.is_test]
    )


def summary(model: ConceptModel, task: Evidence, concepts: pd.DataFrame) -> dict[str, float]:
    """Means over the concepts for which each measure is defined, and the two heads' accuracies."""
    seen = with_model(task, model)
    oracle = oracle_accuracy(seen) if len(seen.class_table) > 1 and has_class_table(seen) else np.nan
    means = {name: float(known_mean(concepts[name].to_numpy())) for name in concepts.columns.drop("concept")}
    counts = {"n_concepts": len(concepts), "n_measured": int(concepts["acc_task"].notna().sum())}
    return means | {"acc_head": head_accuracy(model, task), "acc_oracle": oracle} | counts


def _figure(table: pd.DataFrame) -> Figure:
    grouped = table[list(_TABLE_1)].groupby(model_labels(table), sort=False)
    figure = Figure(figsize=(9.2, 0.7 + 0.36 * grouped.ngroups))
    axes = figure.subplots()
    annotated_matrix(axes, grouped.mean(), grouped.std(), 1.0, " ")
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(_TABLE_1)), list(_TABLE_1.values()))
    axes.tick_params(length=0)
    return figure
