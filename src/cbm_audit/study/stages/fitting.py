"""Fitting projections and heads."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.parallel import run_all, workers
from cbm_audit.solvers import classifiers
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.study.experiments.faithfulness import reference_rows
from cbm_audit.study.experiments.study_data import Scope
from cbm_audit.study.placing import SAMPLED
from cbm_audit.study.stages.arguments import Folder, Runtime
from cbm_audit.training.head_settings import HeadSettings, train_with_head
from cbm_audit.training.method import linear_model, record_of
from cbm_audit.training.sources import StudyInputs


def fit(
    scope: Scope,
    head: HeadSettings,
    runtime: Runtime,
    activations: dict[str, Path],
    truth: dict[str, Folder],
    scores: dict[str, Path],
    out_folder: Path,
    threads: int,
    text: Path | None = None,
) -> None:
    (method,) = scope.models.values()
    sources = StudyInputs(scope.task, scope.labellers, truth, activations, scores, text)
    with workers(threads, runtime.scheduler):
        fitted = run_all(
            partial(train_with_head, head, method.task(sources, seed), method.trainer(sources, seed))
            for seed in scope.seeds
        )
    for note in sources.size_notes:
        print(f"{SAMPLED}{note}")
    fits, dropped = [], []
    for seed, (trained, found) in zip(scope.seeds, fitted, strict=True):
        trained.model.save(out_folder / f"seed{seed}.safetensors")
        fits.append((seed, found and found.nec, found and found.converged, len(trained.dropped)))
        dropped += [(seed, concept, reason) for concept, reason in trained.dropped.items()]
    write_csv(pd.DataFrame(fits, columns=["seed", "nec", "head_converged", "n_dropped"]), out_folder / "fits.csv")
    write_csv(pd.DataFrame(dropped, columns=["seed", "concept", "reason"]), out_folder / "dropped.csv")


def fit_reference(task: str, activations: Path, truth: Folder, out: Path, threads: int) -> None:
    evidence = StudyInputs(task, {}, {task: truth}, {task: activations}, {}).task
    rows, concepts = reference_rows(evidence), evidence.concepts
    with workers(threads):
        layer = classifiers.fit_reference(evidence.samples.read(rows), evidence.truth.table[rows])
    record = record_of(evidence, evidence.truth.table)
    linear_model(evidence, concepts, layer, np.zeros(len(concepts)), {}, record).model.save(out)
