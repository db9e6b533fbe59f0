"""The paper's experiments. Each writes a folder of tables, which `collect_tables` joins by file name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.groups import separate_groups
from cbm_audit.core.parallel import parallel_map, run_all, workers
from cbm_audit.evidence.evidence import Evidence, unknown
from cbm_audit.experiments import faithfulness, labellers, shift
from cbm_audit.experiments.random_baseline import random_baseline
from cbm_audit.io.atomic import replacing
from cbm_audit.io.tables import read_own_csv, write_csv
from cbm_audit.methods.concept_model import load_saved
from cbm_audit.methods.head import fit_elastic_net
from cbm_audit.metrics.divergence import divergence
from cbm_audit.pipeline.config import sections as s
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.reading import runtime_of
from cbm_audit.pipeline.stages.study_data import StudyData

FIGURE_CONCEPTS = 50  # as in Figs. 12 and 13


@contextmanager
def experiment(job: Job) -> Iterator[tuple[StudyData, Path]]:
    with workers(job.threads, runtime_of(job).scheduler), replacing(job.output) as folder:
        folder.mkdir()
        yield StudyData(job), folder


def labelled(table: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """The table with constant columns in front."""
    return pd.concat([pd.DataFrame(columns, index=table.index), table], axis=1)


def _cases(data: StudyData) -> list[tuple[str, int]]:
    return list(product(data.job.settings["order"], data.seeds))


def _model_table(data: StudyData, measured: list[dict[str, float]]) -> pd.DataFrame:
    rows = [
        data.describe(name) | {"seed": seed} | row for (name, seed), row in zip(_cases(data), measured, strict=True)
    ]
    return pd.DataFrame(rows)


def _fit_records(data: StudyData, file: str) -> pd.DataFrame:
    names = data.job.settings["order"]
    tables = [read_own_csv(data.job.input(f"model.{name}") / file, text=("concept",)) for name in names]
    return pd.concat([labelled(table, model=name) for name, table in zip(names, tables, strict=True)])


def _write_dropped(data: StudyData, folder: Path) -> None:
    if len(dropped := _fit_records(data, "dropped.csv")):
        write_csv(dropped, folder / "dropped_concepts.csv")


def _own_data(data: StudyData, name: str, seed: int) -> Evidence:
    """The rows that a model was trained on, with its training labels as their truth."""
    spec = data.specs[name]
    if isinstance(spec, s.Pcbm):
        return data.domain(spec.source)
    task = data.task_of(spec, seed)
    return replace(task, truth=task.surrogate.labels if task.surrogate else unknown(*task.truth.shape))


def measure_faithfulness(job: Job) -> None:
    with experiment(job) as (data, folder):
        reference, cases = load_saved(job.input("reference")).layers[0], _cases(data)
        models = [data.model(*case) for case in cases]
        tables = run_all(
            partial(faithfulness.by_concept, model, data.task, reference, _own_data(data, *case))
            for case, model in zip(cases, models, strict=True)
        )
        summaries = run_all(partial(faithfulness.summary, m, data.task, t) for m, t in zip(models, tables, strict=True))
        table = _model_table(data, summaries).merge(_fit_records(data, "fits.csv"), on=["model", "seed"])
        write_csv(table, folder / "faithfulness.csv")
        by_concept = [labelled(t, model=name, seed=seed) for (name, seed), t in zip(cases, tables, strict=True)]
        write_csv(pd.concat(by_concept), folder / "faithfulness_by_concept.csv")
        _write_dropped(data, folder)


def measure_leakage(job: Job) -> None:
    with experiment(job) as (data, folder):
        calls = (
            partial(faithfulness.leakage_measures, data.model(name, seed), data.task, seed)
            for name, seed in _cases(data)
        )
        write_csv(_model_table(data, run_all(calls)), folder / "leakage.csv")


def measure_random_baseline(job: Job) -> None:
    with experiment(job) as (data, folder):
        fit_head: Callable[..., Any] = partial(fit_elastic_net, **job.settings["head"])
        table = random_baseline(data.task, job.settings["experiment"]["sizes"], data.seeds, fit_head)
        write_csv(labelled(table, backbone=job.settings["backbone"]), folder / "random_baseline.csv")
        if models := [data.model(*case) for case in _cases(data)]:
            accuracies = parallel_map(partial(faithfulness.head_accuracy, task=data.task), models)
            points = [{"k": len(m.concept_names), "acc_head": a} for m, a in zip(models, accuracies, strict=True)]
            write_csv(_model_table(data, points), folder / "model_accuracy.csv")
            _write_dropped(data, folder)


def measure_shift(job: Job) -> None:
    spec = s.Shift(**job.settings["experiment"])
    with experiment(job) as (data, folder):
        domains = [data.domain(name) for name in spec.domains]
        concepts, cases = shift.shared_concepts(domains), list(product(domains, domains, data.seeds))
        options = spec.model_dump(include={"examples", "c", "negatives", "target_sample"})
        tables = run_all(partial(shift.shift_by_concept, a, b, concepts, seed=seed, **options) for a, b, seed in cases)
        about = {"backbone": job.settings["backbone"], "negatives": spec.negatives, "target_sample": spec.target_sample}
        by_concept = pd.concat(
            labelled(table, **about, source=a.name, target=b.name, seed=seed)
            for (a, b, seed), table in zip(cases, tables, strict=True)
        )
        grouped = by_concept.drop(columns="concept").groupby([*about, "source", "target", "seed"], sort=False)
        table = grouped.mean().assign(n_concepts=grouped["divergence"].count()).reset_index()
        write_csv(table, folder / "shift.csv")
        write_csv(by_concept, folder / "shift_by_concept.csv")
        write_csv(shift.shift_correlations(table), folder / "shift_correlation.csv")
        others = [domain for domain in domains if domain.name != job.settings["task"]]
        if len(others) < len(domains):
            task, seed = data.task, data.seeds[0]
            found = run_all(
                partial(
                    divergence,
                    d.activations.values,
                    task.activations.values,
                    seed,
                    separate_groups(d.groups, task.groups),
                )
                for d in others
            )
            table = pd.DataFrame(found).assign(source=[domain.name for domain in others], target=data.task.name)
            write_csv(table[["source", "target", "estimate", "low", "high"]], folder / "label_free_divergence.csv")


def measure_surrogate_errors(job: Job) -> None:
    spec = s.SurrogateErrors(**job.settings["experiment"])
    with experiment(job) as (data, folder):
        tables = []
        for name, seed in product(spec.labellers, data.seeds):
            task = data.labelled_task(name, seed)
            surrogate, errors = task.labeller(), labellers.labeller_errors(task, spec.images, seed)
            about = {"backbone": job.settings["backbone"], "labeller": name, "threshold_rule": surrogate.threshold_rule}
            tables.append(labelled(errors.table, **about, seed=seed))
            if seed == data.seeds[0]:
                absolute = errors.absolute[:FIGURE_CONCEPTS]
                significant = errors.significant[:FIGURE_CONCEPTS]
                np.savez_compressed(
                    folder / f"{name}.npz", absolute=absolute.astype(np.float32), significant=significant
                )
        table = pd.concat(tables, ignore_index=True)
        write_csv(table, folder / "surrogate_errors.csv")
        write_csv(labellers.ranking(table), folder / "labeller_ranking.csv")
