"""The per-concept audit, repairs and label sheets of a study."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing import examples
from cbm_audit.auditing.run import audit_evidence, requested_checks
from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import groups_of
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.thresholds import parse_rule
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence, Surrogate, unknown
from cbm_audit.experiments.audit import model_evidence
from cbm_audit.experiments.training import Trainer, set_thresholds
from cbm_audit.io.atomic import replacing, write_text
from cbm_audit.io.images import thumbnail
from cbm_audit.io.tables import write_csv
from cbm_audit.methods.concept_model import ConceptModel
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.fitting import trainer
from cbm_audit.pipeline.stages.measuring import experiment, labelled
from cbm_audit.pipeline.stages.reading import Images, concepts_of, images_of
from cbm_audit.pipeline.stages.study_data import StudyData
from cbm_audit.repairs import labels as label_repair
from cbm_audit.repairs import shift as shift_repair
from cbm_audit.repairs.evaluation import before_and_after
from cbm_audit.report.pages import jpeg_uri
from cbm_audit.review import sheet


def _subject(data: StudyData, name: str, seed: int) -> Evidence:
    """A model, with the labels or the auxiliary set that it was learnt from; or a labeller by itself."""
    if name not in data.specs:
        return data.labelled_task(name, seed)
    spec, model = data.specs[name], data.model(name, seed)
    if isinstance(spec, s.TextPcbm):
        train: Trainer = partial(set_thresholds, model, parse_rule(spec.threshold))
    else:
        train = trainer(data, spec, seed)
    evidence = model_evidence(data.task_of(spec, seed), model, train, seed)
    if isinstance(spec, s.Pcbm) and spec.source != data.task.name:
        return evidence.with_auxiliary(data.domain(spec.source))
    return evidence


def _examples(evidence: Evidence, images: Images, count: int) -> dict[str, Any]:
    shown = examples.by_concept(evidence, count)
    rows = sorted({row for groups in shown.values() for group in groups.values() for row, _ in group})
    return {
        "concepts": {
            name: {kind: [(images.ids[row], note) for row, note in group] for kind, group in groups.items()}
            for name, groups in shown.items()
        },
        "images": {images.ids[row]: jpeg_uri(thumbnail(images.load(row))) for row in rows},
    }


def audit(job: Job) -> None:
    spec, images = s.Audit(**job.settings["experiment"]), images_of(job)
    with experiment(job) as (data, folder):
        seed, tables, curves = data.seeds[0], [], []
        for name in [*job.settings["order"], *spec.labellers]:
            print(f"Auditing {name}.", flush=True)
            evidence = _subject(data, name, seed)
            report = audit_evidence(evidence, VerdictRules.of(spec.rules), seed, requested_checks(spec.measures))
            report.save(folder / name)
            write_text(folder / name / "examples.json", json.dumps(_examples(evidence, images, spec.examples)))
            tables.append(labelled(report.concepts, backbone=job.settings["backbone"], subject=name, seed=seed))
            curves += [] if report.interventions is None else [labelled(report.interventions, subject=name)]
        write_csv(pd.concat(tables), folder / "audit.csv")
        if curves:
            write_csv(pd.concat(curves), folder / "interventions.csv")


def _repaired(
    data: StudyData, name: str, model: ConceptModel, budget: int | None, seed: int
) -> tuple[ConceptModel, str, int]:
    """The mended model, the kind of repair, and how many true labels it used. It sees training rows only."""
    spec = data.specs[name]
    task = data.task_of(spec, seed).with_model(model).training_rows()
    if isinstance(spec, s.Pcbm):
        source = data.domain(spec.source).training_rows()
        unlabelled = replace(task, truth=unknown(*task.truth.shape))
        return shift_repair.mend(unlabelled.with_auxiliary(source), seed), "shift", 0
    candidates = np.flatnonzero(task.has_true_labels)
    if not len(candidates):
        raise InputError(
            f"Repairing {name!r} needs true labels of its concepts for training images. Add a label table."
        )
    truth = np.full_like(task.truth, np.nan)
    chosen = at_most(candidates, budget or len(candidates), generator("budget", seed))
    truth[chosen] = task.truth[chosen]
    surrogate = task.surrogate or Surrogate.of(name, task.scores, task.thresholds, "none")
    return label_repair.mend(replace(task, truth=truth, surrogate=surrogate), seed), "labels", len(chosen)


def repair(job: Job) -> None:
    budget = job.settings["experiment"]["budget"]
    with experiment(job) as (data, folder):
        task, tables = data.task, []
        test = np.flatnonzero(task.is_test)
        values = task.rows(test)
        for name in job.settings["order"]:
            for seed in data.seeds:
                model = data.model(name, seed)
                mended, kind, used = _repaired(data, name, model, budget, seed)
                before, after = [(version.concept_scores(values), version.thresholds) for version in (model, mended)]
                truth, units = task.truth_of(model.concept_names)[test], groups_of(task.units, test)
                table = before_and_after(model.concept_names, before, after, truth, units)
                _save(mended, table, task, folder / name / f"seed{seed}.safetensors")
                tables.append(
                    labelled(
                        table, backbone=job.settings["backbone"], model=name, repair=kind, true_labels=used, seed=seed
                    )
                )
        write_csv(pd.concat(tables), folder / "repair.csv")


def _save(model: ConceptModel, evaluation: pd.DataFrame, task: Evidence, path: Path) -> None:
    replace(model, evaluation=evaluation, space=task.activations.space).save(path)


def label_sheet(job: Job) -> None:
    images = images_of(job)
    rows = sheet.draw_rows(len(images.ids), job.settings["experiment"]["budget"], job.settings["seed"])
    with replacing(job.output) as folder:
        sheet.write_sheet(
            folder,
            [images.ids[row] for row in rows],
            concepts_of(job),
            lambda position: images.load(int(rows[position])),
        )
