"""The per-concept audit, repairs and label sheets of a study."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing import examples
from cbm_audit.auditing import run as auditing
from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.core.thresholds import presence
from cbm_audit.core.types import Column, Labels, name_key
from cbm_audit.experiments.domain import Domain, Surrogate
from cbm_audit.io.atomic import replacing, write_text
from cbm_audit.io.images import thumbnail
from cbm_audit.io.joins import select_concepts
from cbm_audit.io.tables import write_csv
from cbm_audit.methods.concept_model import ConceptModel
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.measuring import experiment, labelled
from cbm_audit.pipeline.stages.reading import Images, concepts_of, images_of
from cbm_audit.pipeline.stages.study_data import StudyData
from cbm_audit.repairs import labels as label_repair
from cbm_audit.repairs import shift as shift_repair
from cbm_audit.repairs.evaluation import before_and_after
from cbm_audit.report.pages import jpeg_uri
from cbm_audit.review import sheet


def _shared(labels: Labels, concepts: list[str], ids: list[str] | None) -> Labels | None:
    """Those labels for these concepts only, or None if it knows none of them."""
    if set(map(name_key, labels.names or [])).isdisjoint(map(name_key, concepts)):
        return None
    return Labels(select_concepts(labels, concepts), ids, concepts)


def _classes(task: Domain) -> Column | None:
    names = np.array([*task.class_names, None], dtype=object)
    return Column(names[task.codes], task.activations.ids) if len(task.class_names) > 1 else None


def _audit_inputs(
    data: StudyData, name: str, model: ConceptModel | None, surrogate: Surrogate | None
) -> dict[str, Any]:
    task, ids = data.task, data.task.activations.ids
    concepts = model.concept_names if model else surrogate.concepts if surrogate else []
    inputs: dict[str, Any] = {
        "model": model,
        "truth": _shared(task.truth, concepts, ids),
        "classes": _classes(task),
        "class_concepts": _shared(task.class_table, concepts, task.class_names) if _classes(task) else None,
        "split": Column(np.array([None, "train", "test"], dtype=object)[task.is_train + 2 * task.is_test], ids),
        "surrogate": _shared(Labels(surrogate.labels, names=surrogate.concepts), concepts, ids) if surrogate else None,
    }
    spec = data.specs.get(name)
    if model and isinstance(spec, s.Pcbm) and spec.source != task.name:
        source = data.domain(spec.source)
        inputs |= {
            "auxiliary": source.activations,
            "auxiliary_labels": _shared(source.truth, concepts, source.activations.ids),
        }
    return inputs


def _examples(
    task: Domain, images: Images, model: ConceptModel | None, surrogate: Surrogate | None, count: int
) -> dict[str, Any]:
    """Highest by the model's score. Wrong by the labeller's labels if there is one, or else by the model's."""
    judges = []
    if model:
        scores = model.concept_scores(task.activations)
        judges.append(Surrogate("model", model.concept_names, scores, presence(scores, model.thresholds), ""))
    judges += [surrogate] if surrogate else []
    first, last, shown = judges[0], judges[-1], {}
    truth = task.truth_of(last.concepts)
    column_of = {name: column for column, name in enumerate(last.concepts)}
    for position, name in enumerate(first.concepts if count else []):
        column = column_of[name]
        notes = {1: "present", 0: "absent"}
        top = [(row, notes.get(truth[row, column], "")) for row in examples.highest(first.scores[:, position], count)]
        shown[name] = {
            "highest": top,
            "wrong": examples.most_wrong(last.scores[:, column], last.labels[:, column], truth[:, column], count),
        }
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
            model, model_spec = (data.model(name, seed), data.specs[name]) if name in data.specs else (None, None)
            labeller = model_spec.source if isinstance(model_spec, s.Lfcbm | s.Vlgcbm) else None if model else name
            surrogate = data.surrogate(labeller, seed) if labeller else None
            inputs = _audit_inputs(data, name, model, surrogate)
            report = auditing.audit(data.task.activations, **inputs, seed=seed, rules=spec.rules)
            if surrogate and surrogate.threshold_rule != "binary":
                report.summary["label_threshold_rule"] = surrogate.threshold_rule
            report.save(folder / name)
            write_text(
                folder / name / "examples.json",
                json.dumps(_examples(data.task, images, model, surrogate, spec.examples)),
            )
            tables.append(labelled(report.concepts, backbone=job.settings["backbone"], subject=name, seed=seed))
            curves += [] if report.interventions is None else [labelled(report.interventions, subject=name)]
        write_csv(pd.concat(tables), folder / "audit.csv")
        if curves:
            write_csv(pd.concat(curves), folder / "interventions.csv")


def _repaired(
    data: StudyData, name: str, model: ConceptModel, budget: int | None, seed: int
) -> tuple[ConceptModel, str, int]:
    """The mended model, the kind of repair, and how many true labels it used. It sees training rows only."""
    task, spec, concepts = data.task, data.specs[name], model.concept_names
    train = np.flatnonzero(task.is_train)
    values = task.rows(train)
    if isinstance(spec, s.Pcbm):
        source = data.domain(spec.source)
        rows = np.flatnonzero(source.is_train)
        return (
            shift_repair.repair_shift(
                model, source.rows(rows), values, auxiliary_labels=source.truth_of(concepts)[rows], seed=seed
            ),
            "shift",
            0,
        )
    if isinstance(spec, s.TextPcbm):
        scores = model.concept_scores(values)
    else:
        surrogate = data.surrogate(spec.source, seed)
        scores = select_concepts(Labels(surrogate.scores, names=surrogate.concepts), concepts)[train]
    known = task.truth_of(concepts)[train]
    candidates = np.flatnonzero(~np.isnan(known).all(axis=1))
    if not len(candidates):
        raise InputError(
            f"Repairing {name!r} needs true labels of its concepts for training images. Add a label table."
        )
    truth = np.full_like(known, np.nan)
    chosen = at_most(candidates, budget or len(candidates), generator("budget", seed))
    truth[chosen] = known[chosen]
    classes = _classes(task)
    mended = label_repair.repair(
        values,
        Labels(scores, names=concepts),
        Labels(truth, names=concepts),
        classes=classes.values[train] if classes else None,
        seed=seed,
    )
    return mended, "labels", len(chosen)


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
                table = before_and_after(model.concept_names, before, after, task.truth_of(model.concept_names)[test])
                _save(mended, table, task, folder / name / f"seed{seed}.safetensors")
                tables.append(
                    labelled(
                        table, backbone=job.settings["backbone"], model=name, repair=kind, true_labels=used, seed=seed
                    )
                )
        write_csv(pd.concat(tables), folder / "repair.csv")


def _save(model: ConceptModel, evaluation: pd.DataFrame, task: Domain, path: Path) -> None:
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
