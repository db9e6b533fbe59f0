"""Fitting projections and heads."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.core.parallel import run_all, workers
from cbm_audit.core.thresholds import parse_rule
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.experiments import training
from cbm_audit.io.atomic import replacing
from cbm_audit.io.store import open_store
from cbm_audit.io.tables import write_csv
from cbm_audit.methods import classifiers
from cbm_audit.methods.concept_model import ConceptModel
from cbm_audit.methods.head import Head, fit_elastic_net
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.reading import runtime_of
from cbm_audit.pipeline.stages.study_data import StudyData


def trainer(data: StudyData, spec: s.Model, seed: int) -> training.Trainer:
    """With its inputs opened here, so that a dask worker gets arrays and needs no config."""
    if isinstance(spec, s.TextPcbm):
        text = open_store(data.job.input("text"))
        return partial(
            training.train_text_pcbm, names=text.ids, embeddings=text.read(), rule=parse_rule(spec.threshold)
        )
    options: dict[str, Any] = spec.model_dump(exclude={"method", "source"}) | {"seed": seed}
    if isinstance(spec, s.Pcbm):
        return partial(training.train_pcbm, data.domain(spec.source), **options)
    return partial(training.train_lfcbm if isinstance(spec, s.Lfcbm) else training.train_vlgcbm, **options)


def _with_head(
    options: dict[str, float], task: Evidence, train: training.Trainer
) -> tuple[training.Trained, Head | None]:
    trained = train(task)
    if len(task.class_names) < 2:
        return trained, None
    rows, _ = task.classified()
    scores = trained.model.concept_scores(task.activations)[rows]
    return trained, fit_elastic_net(scores, task.codes[rows], len(task.class_names), **options)


def fit(job: Job) -> None:
    data = StudyData(job)
    (spec,) = data.specs.values()
    with workers(job.threads, runtime_of(job).scheduler):
        fit_one = partial(_with_head, job.settings["head"])
        fitted = run_all(partial(fit_one, data.task_of(spec, seed), trainer(data, spec, seed)) for seed in data.seeds)
    fits, dropped = [], []
    with replacing(job.output) as draft:
        for seed, (trained, head) in zip(data.seeds, fitted, strict=True):
            model = trained.model.with_head(head, data.task.class_names) if head else trained.model
            model.save(draft / f"seed{seed}.safetensors")
            fits.append((seed, head and head.nec, head and head.converged, len(trained.dropped)))
            dropped += [(seed, concept, reason) for concept, reason in trained.dropped.items()]
        write_csv(pd.DataFrame(fits, columns=["seed", "nec", "head_converged", "n_dropped"]), draft / "fits.csv")
        write_csv(pd.DataFrame(dropped, columns=["seed", "concept", "reason"]), draft / "dropped.csv")


def fit_reference(job: Job) -> None:
    task = StudyData(job).task
    rows = np.flatnonzero(task.is_train & task.has_true_labels)
    if not len(rows):
        raise InputError(
            f"A faithfulness experiment needs true concept labels for training images, and {task.name!r} has none. "
            "Give it a label table, or remove the experiment."
        )
    with workers(job.threads):
        layer = classifiers.fit_reference(task.rows(rows), task.truth[rows])
    ConceptModel(task.concepts, (layer,), np.zeros(len(task.concepts)), space=task.activations.space).save(job.output)
