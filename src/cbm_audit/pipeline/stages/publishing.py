"""Tables, figures and the report. These read saved results only."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image

from cbm_audit.core.types import name_key
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.experiments import paper
from cbm_audit.io.atomic import replacing, write_text
from cbm_audit.io.tables import read_own_csv, write_csv
from cbm_audit.pipeline.job import Job
from cbm_audit.pipeline.stages.reading import open_images

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MODEL = ["backbone", "model", "method", "source", "concept_source", "negatives", "threshold_rule"]
# table -> the columns that tell its rows apart once seeds are averaged
_SUMMARIES = {
    "faithfulness": _MODEL,
    "leakage": _MODEL,
    "model_accuracy": _MODEL,
    "random_baseline": ["backbone", "k"],
    "shift": ["backbone", "negatives", "target_sample", "source", "target"],
    "repair": ["backbone", "model", "repair", "true_labels"],
}
_TEXT = ("experiment", "concept", "target", "labeller", "subject", "confused_with", "classes_affected", *_MODEL)


def _inputs(job: Job, prefix: str) -> dict[str, Path]:
    return {role.removeprefix(prefix): job.input(role) for role in job.inputs if role.startswith(prefix)}


def _read_tables(folder: Path) -> dict[str, pd.DataFrame]:
    return {file.stem: read_own_csv(file, _TEXT) for file in sorted(folder.glob("*.csv"))}


def _summary(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Mean and standard deviation over seeds."""
    keys = ["experiment", *keys]
    measures = [
        name
        for name in table.select_dtypes(["number", "bool"])
        if name not in (*keys, "seed") and not name.endswith(("_low", "_high"))
    ]
    by_seed = table.groupby([*keys, "seed"], sort=False, dropna=False)[measures].mean().reset_index()
    grouped = by_seed.groupby(keys, sort=False, dropna=False)[measures]
    both = pd.concat([grouped.mean(), grouped.std().add_suffix("_sd")], axis=1)
    return both[[column for name in measures for column in (name, f"{name}_sd")]].reset_index()


def collect_tables(job: Job) -> None:
    parts = defaultdict(list)
    with replacing(job.output) as draft:
        draft.mkdir()
        for name, folder in (_inputs(job, "training.") | _inputs(job, "experiment.")).items():
            if (folder / "budget.txt").exists():  # a label sheet holds no results
                continue
            for kind, table in _read_tables(folder).items():
                table.insert(0, "experiment", name)
                parts[kind].append(table)
            for file in folder.glob("*.npz"):
                shutil.copy(file, draft / f"correlations.{name}.{file.name}")
        tables = {kind: pd.concat(found, ignore_index=True) for kind, found in parts.items()}
        tables |= {
            f"{kind}_summary": _summary(tables[kind], keys) for kind, keys in _SUMMARIES.items() if kind in tables
        }
        if job.settings["beside_paper"] and len(comparison := paper.comparison(tables)):
            tables["paper_comparison"] = comparison
        for kind, table in tables.items():
            write_csv(table, draft / f"{kind}.csv")


def _samples(job: Job, domains: list[str], concept: str) -> dict[str, list[Image.Image]]:
    samples = {}
    for name in domains:
        truth = Annotations.load(job.input(f"truth.{name}")).concepts.rename(columns=name_key)
        images = open_images(job.input(f"images.{name}"), job.context["folders"][name])
        samples[name] = [images.load(int(row)) for row in np.flatnonzero(truth[name_key(concept)] == 1)[:2]]
    return samples


def _figures(job: Job, folder: Path) -> Iterator[tuple[str, "Figure"]]:
    from cbm_audit.report import audit_figures, paper_figures

    tables = _read_tables(folder)

    def each(kind: str) -> dict[str, pd.DataFrame]:
        return dict(list(tables[kind].groupby("experiment"))) if kind in tables else {}

    for name, table in each("faithfulness").items():
        yield name, paper_figures.faithfulness(table)
    for name, table in each("random_baseline").items():
        yield name, paper_figures.random_baseline(table, each("model_accuracy").get(name))
    for name, table in each("shift").items():
        yield name, paper_figures.shift(table)
        concepts = list(each("shift_by_concept")[name].dropna(subset="divergence")["concept"])
        concept = "striped" if "striped" in concepts else concepts[0]
        yield f"{name}.domains", paper_figures.domains(concept, _samples(job, list(table["source"].unique()), concept))
    for name, table in each("surrogate_errors").items():
        first = table[table["seed"] == table["seed"].iloc[0]]
        arrays = {n: dict(np.load(folder / f"correlations.{name}.{n}.npz")) for n in first["labeller"].unique()}
        yield name, paper_figures.error_correlations(first, arrays, only_significant=False)
        yield f"{name}.significant", paper_figures.error_correlations(first, arrays, only_significant=True)
        if len(arrays) > 2:
            yield (
                f"{name}.pair",
                paper_figures.error_correlations(first, dict(list(arrays.items())[:2]), only_significant=False),
            )
    for name, table in each("interventions").items():
        for subject, curve in table.groupby("subject"):
            yield f"{name}.interventions.{subject}", audit_figures.interventions(curve, f"Interventions on {subject}")


def draw_figures(job: Job) -> None:
    from cbm_audit.report import style

    with replacing(job.output) as draft, style.styled():
        draft.mkdir()
        for name, figure in _figures(job, job.input("tables")):
            style.save(figure, draft, name)


def write_report(job: Job) -> None:
    from cbm_audit.report import study_page

    tables = _read_tables(job.input("tables"))
    write_text(job.output, study_page.render(job.settings, tables, job.input("figures"), _inputs(job, "experiment.")))
