"""Algorithm 1: the divergence and generalisation error between a source and a target domain."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from pydantic import Field

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import one_row_each, separate_groups
from cbm_audit.core.names import name_key
from cbm_audit.core.parallel import run_all
from cbm_audit.core.seeds import generator
from cbm_audit.core.settings import Names, Negatives, Positive
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import (
    truth_of,
)
from cbm_audit.inputs.images import load_image
from cbm_audit.report.figure_parts import annotated_matrix
from cbm_audit.report.style import short
from cbm_audit.solvers.concept_vectors import concept_vector
from cbm_audit.stats.agreement import rates
from cbm_audit.stats.divergence import divergence as label_free_divergence
from cbm_audit.stats.divergence import fit_discriminators
from cbm_audit.study.experiments.experiment import Needs, OnActivations, Saved, Tables
from cbm_audit.study.experiments.study_data import StudyData, labelled

_MIN_EXAMPLES = 4


class Shift(OnActivations):
    kind: Literal["shift"]
    domains: Annotated[Names, Field(min_length=2)]
    examples: Annotated[int, Field(ge=5, strict=True)] = 100
    c: Positive = 0.1
    negatives: Negatives = "target"
    target_sample: Literal["natural", "balanced"] = "natural"

    refers_to: ClassVar = OnActivations.refers_to | {"domains": "dataset"}
    rule: ClassVar = "measure_shift"
    title: ClassVar = "Covariate shift"
    about: ClassVar = (
        "Each concept is learnt on one dataset, the source, and used on another, the target. A divergence says how "
        "well a linear classifier tells two sets of images apart by their activations, from 0 (not at all) to 2 "
        "(perfectly). In the figure it compares the target with each concept's training "
        "examples. The table of whole datasets compares all their images, so its values differ. This experiment fits "
        "concepts of its own, on few examples, so its errors differ from those of the study's models too."
    )
    tables: ClassVar = ("shift", "shift_by_concept", "shift_correlation", "label_free_divergence")
    summaries: ClassVar = {"shift": ["backbone", "negatives", "target_sample", "source", "target"]}
    shown: ClassVar = ("shift_correlation", "label_free_divergence", "shift_summary")

    def needs(self, task: str) -> Needs:
        return Needs(datasets=self.domains, images=self.domains)

    def check(self, data: StudyData) -> None:
        shared_concepts([data.sources.domain(name) for name in self.domains])

    def run(self, data: StudyData, folder: Path) -> Tables:
        domains = [data.sources.domain(name) for name in self.domains]
        concepts, cases = shared_concepts(domains), list(product(domains, domains, data.scope.seeds))
        options = self.model_dump(include={"examples", "c", "negatives", "target_sample"})
        tables = run_all(partial(shift_by_concept, a, b, concepts, seed=seed, **options) for a, b, seed in cases)
        about = {"backbone": data.scope.backbone, "negatives": self.negatives, "target_sample": self.target_sample}
        by_concept = pd.concat(
            labelled(table, **about, source=a.samples.name, target=b.samples.name, seed=seed)
            for (a, b, seed), table in zip(cases, tables, strict=True)
        )
        grouped = by_concept.drop(columns="concept").groupby([*about, "source", "target", "seed"], sort=False)
        table = grouped.mean().assign(n_concepts=grouped["divergence"].count()).reset_index()
        _save_samples(data, _pictured_concept(by_concept), folder)
        return {
            "shift": table,
            "shift_by_concept": by_concept,
            "shift_correlation": shift_correlations(table),
            "label_free_divergence": _divergences_from_task(data, domains),
        }

    def figures(self, has_images: bool) -> dict[str, str]:
        samples = "Two images with the same concept from each dataset. (The paper's Fig. 3.)"
        matrices = (
            "(a) The divergence of a concept's training examples from the target. (b) Its error on the target, less "
            "its error on held-out examples like those it was learnt from. Each cell is a mean over concepts, with its "
            "standard deviation over seeds. (The paper's Algorithm 1, and Figs. 5 and 9.)"
        )
        if self.negatives == "target":
            matrices += (
                " Half of the examples, those without the concept, come from the target, so (a) is near 1 even for "
                "sets that are wholly apart."
            )
        return {".domains": samples, "": matrices} if has_images else {"": matrices}

    def findings(self, saved: Saved) -> list[str]:
        r = saved.table("shift_correlation")["with_diagonal"].iloc[0]
        if np.isnan(r):
            return []
        return [
            f"Over pairs of datasets, their divergence and the error that it adds to concepts correlate at {r:.2f}."
        ]

    def draw(self, ending: str, saved: Saved) -> Figure:
        if ending == "":
            return _matrices(saved.table("shift"))
        files = {name: sorted(saved.folder.glob(f"samples/{name}.[01].png")) for name in self.domains}
        samples = {name: list(map(load_image, found)) for name, found in files.items()}
        return _samples(_pictured_concept(saved.table("shift_by_concept")), samples)


def shared_concepts(domains: list[Evidence]) -> list[str]:
    keys = set.intersection(*(set(map(name_key, domain.concepts)) for domain in domains))
    if not keys:
        raise InputError(
            f"{some(d.samples.name for d in domains)} share no concept. Match their names with `concept_map`."
        )
    return [name for name in domains[0].concepts if name_key(name) in keys]


def _target_rows(truth: np.ndarray, count: int, sample: str, rng: np.random.Generator) -> np.ndarray:
    """At most half of the rows. Balanced ones come as two positives, two negatives and so on, so both halves are."""
    if sample == "natural":
        known = rng.permutation(np.flatnonzero(~np.isnan(truth)))
        return known[: min(count, len(known) // 2)]
    sides = [rng.permutation(np.flatnonzero(truth == value)) for value in (1, 0)]
    pairs = min(count, *map(len, sides)) // 4
    return np.hstack([side[: 2 * pairs].reshape(-1, 2) for side in sides]).ravel()


def _one_row_a_group(domain: Evidence, name: str, seed: int) -> np.ndarray:
    """The concept's labels, unknown for all but one row of each group, so that no group both trains and tests."""
    truth = truth_of(domain, [name])[:, 0]
    if domain.samples.groups is None:
        return truth
    kept = one_row_each(domain.samples.groups, generator("shift rows", domain.samples.name, name_key(name), seed))
    return np.where(np.isin(np.arange(len(truth)), kept), truth, np.nan)


def _draw(domains: tuple[Evidence, ...], name: str, examples: int, sample: str, seed: int) -> list[np.ndarray] | None:
    """Lines 7 to 9: n positives, n negatives and 2n target rows, each from its domain, with no row used twice."""
    target = domains[2]
    rng = generator("shift", domains[0].samples.name, target.samples.name, name_key(name), seed)
    truths = [_one_row_a_group(domain, name, seed) for domain in domains]
    task = _target_rows(truths[2], 2 * examples, sample, rng)  # first, to keep its prevalence
    sides = []
    for domain, truth, value in zip(domains, truths, (1, 0), strict=False):
        rows = np.flatnonzero(truth == value)
        sides.append(rng.permutation(np.setdiff1d(rows, task) if domain.samples.name == target.samples.name else rows))
    half = min(examples, len(sides[0]), len(sides[1]), len(task) // 2) // 2
    return [sides[0][: 2 * half], sides[1][: 2 * half], task[: 4 * half]] if 2 * half >= _MIN_EXAMPLES else None


def _one_concept(
    positives: np.ndarray, negatives: np.ndarray, task: np.ndarray, truth: np.ndarray, c: float
) -> dict[str, float]:
    """Even rows train and odd rows test; they are in random order."""
    vector = concept_vector(positives[::2], negatives[::2], c)
    train, test = (np.vstack([positives[part::2], negatives[part::2], task[part::2]]) for part in (0, 1))
    is_task = np.arange(len(train))[:, None] >= len(positives)
    discriminator_error = ((fit_discriminators(train, is_task.astype(float))(test) > 0) != is_task).mean()
    aux_error = ((vector(positives[1::2]) <= 0).mean() + (vector(negatives[1::2]) > 0).mean()) / 2
    on_target = rates(vector(task[1::2]) > 0, truth[1::2]).iloc[0]
    divergence = 2 * (1 - 2 * discriminator_error)
    return {
        "divergence": divergence,
        "generalization_error": on_target["error"] - aux_error,
        "balanced_generalization_error": 1 - on_target["balanced_accuracy"] - aux_error,
        "aux_error": aux_error,
        "target_error": on_target["error"],
        "bound": aux_error + divergence / 2,  # Eq. 6 without its finite-sample and adaptability terms
    }


def shift_by_concept(
    source: Evidence,
    target: Evidence,
    concepts: list[str],
    *,
    examples: int,
    c: float,
    negatives: str,
    target_sample: str,
    seed: int,
) -> pd.DataFrame:
    """A row a concept. One with too few examples has no values."""
    domains = (source, target if negatives == "target" else source, target)
    draws = {name: _draw(domains, name, examples, target_sample, seed) for name in concepts}
    drawn = {name: rows for name, rows in draws.items() if rows}
    if not drawn:
        raise InputError(
            f"No concept has {_MIN_EXAMPLES} examples a side in {source.samples.name!r} and "
            f"{target.samples.name!r}. Add images."
        )
    needed = [np.unique(np.concatenate(part)) for part in zip(*drawn.values(), strict=True)]
    values = [domain.samples.read(rows) for domain, rows in zip(domains, needed, strict=True)]
    measured = {}
    for name, rows in drawn.items():
        positives, negatives_, task = (values[i][np.searchsorted(needed[i], rows[i])] for i in range(3))
        measured[name] = _one_concept(positives, negatives_, task, truth_of(target, [name])[rows[2]], c)
    return pd.DataFrame.from_dict(measured, orient="index").reindex(concepts).rename_axis("concept").reset_index()


def shift_correlations(table: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r between the two matrices of Fig. 5, each averaged over seeds."""
    errors = ["generalization_error", "balanced_generalization_error"]
    means = table.groupby(["source", "target"])[["divergence", *errors]].mean()
    apart = means[means.index.get_level_values(0) != means.index.get_level_values(1)]

    def pearson(pairs: pd.DataFrame, error: str) -> float:
        defined = len(pairs) > 2 and pairs["divergence"].nunique() > 1 and pairs[error].nunique() > 1
        return pairs["divergence"].corr(pairs[error]) if defined else np.nan

    return pd.DataFrame(
        [{"error": e, "with_diagonal": pearson(means, e), "without_diagonal": pearson(apart, e)} for e in errors]
    )


def _divergences_from_task(data: StudyData, domains: list[Evidence]) -> pd.DataFrame:
    """No rows unless the task is one of the domains."""
    rows = []
    if data.scope.task in (domain.samples.name for domain in domains):
        task, seed = data.task, data.scope.seeds[0]
        others = [domain for domain in domains if domain.samples.name != task.samples.name]
        found = run_all(
            partial(
                label_free_divergence,
                d.population.activations.values,
                task.population.activations.values,
                seed,
                separate_groups(d.population.groups, task.population.groups),
            )
            for d in others
        )
        rows = [
            (d.samples.name, task.samples.name, each.estimate, each.low, each.high)
            for d, each in zip(others, found, strict=True)
        ]
    return pd.DataFrame(rows, columns=["source", "target", "estimate", "low", "high"])


def _pictured_concept(by_concept: pd.DataFrame) -> str:
    measured = list(by_concept.dropna(subset="divergence")["concept"])
    return "striped" if "striped" in measured else measured[0]


def _save_samples(data: StudyData, concept: str, folder: Path) -> None:
    for name, images in data.images.items():
        (folder / "samples").mkdir(exist_ok=True)
        domain = data.sources.domain(name)
        for number, row in enumerate(domain.samples.positions[truth_of(domain, [concept])[:, 0] == 1][:2]):
            image = images.load(int(row))
            image.thumbnail((512, 512))
            image.save(folder / "samples" / f"{name}.{number}.png")


def _samples(concept: str, samples: Mapping[str, list[Image.Image]]) -> Figure:
    rows = max(map(len, samples.values()))
    figure = Figure(figsize=(1.7 * len(samples), 1.7 * rows + 0.5))
    grid = figure.subplots(rows, len(samples), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for column, (name, images) in zip(grid.T, samples.items(), strict=True):
        column[0].set_title(short(name))
        for row, axes in enumerate(column):
            axes.spines[:].set_visible(row < len(images))
            if row < len(images):
                axes.imshow(images[row])
    figure.suptitle(f"Images with the concept '{short(concept)}'")
    return figure


def _matrices(table: pd.DataFrame) -> Figure:
    names = list(table["source"].unique())
    figure = Figure(figsize=(3.4 + 1.5 * len(names), 1.2 + 0.62 * len(names)))
    titles = {"divergence": "(a) HΔH-divergence, by concept", "generalization_error": "(b) Generalisation error"}
    for axes, (measure, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        grouped = table.groupby(["source", "target"])[measure]
        means, spreads = (values.unstack().loc[names, names] for values in (grouped.mean(), grouped.std()))
        figure.colorbar(annotated_matrix(axes, means, spreads, max(means.max().max(), 0.05), "\n"))
        axes.set(title=title, xlabel="Target domain", ylabel="Source domain")
    return figure
