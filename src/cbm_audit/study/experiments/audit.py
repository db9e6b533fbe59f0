"""The per-concept audit of a study's models: on their test rows, or cross-validated where those are too few."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from cbm_audit.auditing import examples
from cbm_audit.auditing.case import Case
from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.run import report_on, requested_checks
from cbm_audit.core.errors import InputError
from cbm_audit.core.folds import FOLDS
from cbm_audit.core.groups import count_groups
from cbm_audit.core.settings import Distinct, Names
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.datasets.stored_images import Images
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.held_out import held_out
from cbm_audit.evidence.ordering import arranged
from cbm_audit.evidence.sources import Sources
from cbm_audit.evidence.views import (
    for_concepts,
    with_model,
)
from cbm_audit.inputs.images import thumbnail
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.report import audit_figures
from cbm_audit.report.pages import jpeg_uri
from cbm_audit.report.study_page import dropped_sentences
from cbm_audit.report.style import short
from cbm_audit.storage.atomic import write_text
from cbm_audit.study.experiments.experiment import Needs, OnModels, Saved, Tables
from cbm_audit.study.experiments.study_data import StudyData, labelled
from cbm_audit.training.cross_validation import cross_validate
from cbm_audit.training.method import Trainer


class Audit(OnModels):
    kind: Literal["audit"]
    labellers: Names = Field(default_factory=list)
    rules: dict[str, float] = Field(default_factory=dict)
    measures: Annotated[list[Literal["ois", "ctl", "icl", "nec"]], Distinct] = Field(default_factory=list)
    examples: Annotated[int, Field(ge=0, le=20)] = 4

    refers_to: ClassVar = OnModels.refers_to | {"labellers": "labeller"}
    rule: ClassVar = "audit"
    title: ClassVar = "Verdicts"
    about: ClassVar = (
        "A verdict for each concept of each model and labeller, for the first seed. "
        "These come from activations alone, so a pass doesn't show where in the image a concept looks."
    )
    tables: ClassVar = ("audit", "interventions", "dropped_concepts")

    def needs(self, task: str) -> Needs:
        return replace(super().needs(task), labellers=self.labellers, images=[task])

    def audited(self) -> list[str]:
        return [*(self.models or []), *self.labellers]

    def misfits(self) -> Iterator[str]:
        try:
            VerdictRules.of(self.rules, "rules")
        except InputError as error:
            yield str(error)
        for name in sorted(set(self.labellers) & set(self.models or [])):
            yield f"{name!r} names both a model and a labeller. Rename one"
        if not self.labellers:
            yield from super().misfits()

    def run(self, data: StudyData, folder: Path) -> Tables:
        seed, dropped, tables, curves = data.scope.seeds[0], data.dropped_concepts(), [], []
        rules, checks = VerdictRules.of(self.rules), requested_checks(self.measures)
        for name in self.audited():
            print(f"Auditing {name}.", flush=True)
            evidence = _subject(data, name, rules, seed)
            notes = dropped_sentences(dropped[(dropped["model"] == name) & (dropped["seed"] == seed)])
            evidence = replace(evidence, notes=(*evidence.notes, *notes))
            case = prepare(evidence, rules, seed)
            report = report_on(case, checks, _files_of(data, name, seed))
            report.save(folder / name)
            shown = _examples(case, data.images.get(data.scope.task), self.examples)
            write_text(folder / name / "examples.json", json.dumps(shown))
            tables.append(labelled(report.concepts, backbone=data.scope.backbone, subject=name, seed=seed))
            curves += [] if report.interventions is None else [labelled(report.interventions, subject=name)]
        no_curve = pd.DataFrame(columns=["subject", "replaced", *audit_figures.ORDERS])
        return {"audit": pd.concat(tables), "interventions": pd.concat(curves or [no_curve])}

    def figures(self, has_images: bool) -> dict[str, str]:
        caption = "Class accuracy of {} as its predicted concepts are replaced by true ones, for the first seed."
        return {f".interventions.{name}": caption.format(name) for name in self.models or []}

    def draw(self, ending: str, saved: Saved) -> Figure:
        name, curves = ending.removeprefix(".interventions."), saved.table("interventions")
        if len(curve := curves[curves["subject"] == name]):
            return audit_figures.interventions(curve, f"Interventions on {name}")
        figure = Figure(figsize=(5, 1))
        text = (
            f"Interventions on {short(name)} were not measured.\nIts audit lists them among the checks that didn't run."
        )
        figure.text(0.5, 0.5, text, ha="center", va="center")
        return figure


def _subject(data: StudyData, name: str, rules: VerdictRules, seed: int) -> Evidence:
    """Return a model, with the labels or the auxiliary set that it was learnt from; or a labeller by itself."""
    if name not in data.scope.models:
        return data.sources.labelled_task(name, seed)
    method, model = data.scope.models[name], data.model(name, seed)
    task, train = method.task(data.sources, seed), method.retrainer(data.sources, seed, model)
    evidence = model_evidence(task, model, train, rules, seed)
    if method.dataset and method.dataset != data.scope.task:
        return replace(evidence, auxiliary=for_concepts(data.sources.domain(method.dataset), evidence.concepts))
    return evidence


def _files_of(data: StudyData, name: str, seed: int) -> Sources:
    """The study's own files, for the commands in next steps. They run in the folder that the study ran in."""
    sources, task = data.sources, data.scope.task
    method, rows = data.scope.models.get(name), sources.truth[task] / "rows.csv"
    files: dict[str, Any] = {
        "activations": sources.activations[task],
        "truth": sources.truth[task] / "concepts.csv",
        "model": method and data.fitted[name] / f"seed{seed}.safetensors",
        "surrogate": sources.scores.get((method.labeller or "") if method else name),
        "classes": rows if data.task.samples.class_names else None,
        "split": rows,
        "groups": None if data.task.samples.groups is None else rows,
    }
    return Sources(**files)


def _examples(case: Case, images: Images | None, count: int) -> dict[str, Any]:
    if images is None or not count:
        return {"concepts": {}, "images": {}}
    shown, images = examples.strips(case, list(range(len(case.concepts))), count), images.select(case.samples.positions)
    rows = sorted({row for groups in shown.values() for group in groups.values() for row, _ in group})
    return {
        "concepts": {
            case.concepts[number]: {
                kind: [(images.ids[row], note) for row, note in group] for kind, group in groups.items()
            }
            for number, groups in shown.items()
        },
        "images": {images.ids[row]: jpeg_uri(thumbnail(images.load(row))) for row in rows},
    }


def model_evidence(task: Evidence, model: ConceptModel, train: Trainer, rules: VerdictRules, seed: int) -> Evidence:
    """Return the task with the model's scores, and with out-of-fold ones if its test rows have too few true labels.

    `train` fits the model again. `task` holds the labeller that it was trained on, if any.
    """
    task = arranged(task)
    seen = with_model(task, model)
    is_train, counts = task.samples.is_train, held_out(seen).truth.counts
    is_short = (counts < rules.min_truth) & (seen.truth.counts > counts)
    if not is_short.any() or count_groups(task.samples.groups, is_train & seen.truth.is_labelled) < 2 * FOLDS:
        return seen
    out_of_fold = np.full(seen.scores.values.shape, np.nan)
    out_of_fold[is_train] = cross_validate(model, task, train, is_train, seed)[0]
    return replace(seen, scores=replace(seen.scores, out_of_fold=out_of_fold))
