"""Figs. 4 and 8: heads on random directions, and how much of the activations those keep."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from pydantic import Field

from cbm_audit.core.parallel import map_rows, parallel_map
from cbm_audit.core.seeds import generator
from cbm_audit.core.settings import Count, Distinct
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.report.figure_parts import model_labels
from cbm_audit.report.style import BLUE, GREY, MARKERS, ORANGE, SERIES, short
from cbm_audit.solvers.concept_vectors import random_directions
from cbm_audit.solvers.elastic_net import Head
from cbm_audit.stats import reconstruction
from cbm_audit.stats.classes import accuracy
from cbm_audit.study.experiments.experiment import Needs, OnModels, Saved, Tables
from cbm_audit.study.experiments.faithfulness import head_accuracy
from cbm_audit.study.experiments.study_data import MODEL_COLUMNS, StudyData, labelled

FitHead = Callable[[np.ndarray, np.ndarray, int], Head]


class RandomBaseline(OnModels):
    kind: Literal["random_baseline"]
    sizes: Annotated[list[Count], Field(min_length=1), Distinct]

    rule: ClassVar = "measure_random_baseline"
    title: ClassVar = "Random directions"
    about: ClassVar = (
        "Directions with no meaning approach the accuracy of the network without a bottleneck, because enough of "
        "them keep the activations."
    )
    tables: ClassVar = ("random_baseline", "model_accuracy", "dropped_concepts")
    summaries: ClassVar = {"random_baseline": ["backbone", "k"], "model_accuracy": MODEL_COLUMNS}
    shown: ClassVar = ("random_baseline_summary", "model_accuracy_summary")

    def needs(self, task: str) -> Needs:
        return replace(super().needs(task), head=True)

    def misfits(self) -> Iterator[str]:
        return iter(())  # it can do without models

    def check(self, data: StudyData) -> None:
        data.task.samples.classified()

    def run(self, data: StudyData, folder: Path) -> Tables:
        table = random_baseline(data.task, self.sizes, data.scope.seeds, data.head.fit)
        models = [data.model(*case) for case in data.cases]
        accuracies = parallel_map(partial(head_accuracy, task=data.task), models)
        points = [{"k": len(m.concept_names), "acc_head": a} for m, a in zip(models, accuracies, strict=True)]
        return {
            "random_baseline": labelled(table, backbone=data.scope.backbone),
            "model_accuracy": data.model_table(points),
        }

    def figures(self, has_images: bool) -> dict[str, str]:
        return {"": "As Figs. 4 and 8. Bands are ± one standard deviation over seeds."}

    def draw(self, ending: str, saved: Saved) -> Figure:
        return _figure(saved.table("random_baseline"), saved.table("model_accuracy"))


def random_baseline(task: Evidence, sizes: list[int], seeds: list[int], fit_head: FitHead) -> pd.DataFrame:
    (train, test), values = task.samples.classified(), task.samples.activations.values
    moments = reconstruction.Moments.of(values, train), reconstruction.Moments.of(values, test)
    span = reconstruction.subspace(moments[0])
    baseline = fit_head(
        task.samples.read(np.flatnonzero(train)), task.samples.codes[train], len(task.samples.class_names)
    )
    baseline_accuracy = accuracy(map_rows(baseline, values)[test], task.samples.codes[test])

    def measure(case: tuple[int, int]) -> dict[str, object]:
        size, seed = case
        projection = random_directions(size, values.shape[1], generator("random directions", seed))
        scores, directions = map_rows(projection, values), projection.weights
        head = fit_head(scores[train], task.samples.codes[train], len(task.samples.class_names))
        decoder = reconstruction.least_squares_decoder(directions, moments[0])
        exact = reconstruction.constructive_decoder(directions, span)
        print(f"Fitted a head on {size} of up to {max(sizes)} random directions, for seed {seed}.", flush=True)
        return {
            "k": size,
            "seed": seed,
            "acc_head": accuracy(head(scores[test]), task.samples.codes[test]),
            "reconstruction_mse": reconstruction.reconstruction_mse(decoder, directions, moments[1]),
            "acc_baseline": baseline_accuracy,
            "acc_constructive": accuracy(baseline(exact(scores[test])), task.samples.codes[test]),
            "constructive_mse": reconstruction.reconstruction_mse(exact, directions, moments[1]),
            "activation_variance": np.diag(moments[1].covariance).mean(),
            "activation_rank": span.shape[1],
            "nec": head.nec,
            "head_converged": head.converged and baseline.converged,
        }

    return pd.DataFrame(parallel_map(measure, product(sorted(sizes), seeds)))


def _figure(table: pd.DataFrame, models: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9.4, 3.5))
    left, right = figure.subplots(1, 2, sharex=True)

    def curve(axes: Axes, measure: str, label: str, colour: str, line: str) -> None:
        mean, spread = (table.groupby("k")[measure].agg(how) for how in ("mean", "std"))
        axes.plot(mean, line, color=colour, label=label, markersize=3)
        axes.fill_between(mean.index, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)

    left.axhline(table["acc_baseline"].mean(), color="black", linestyle="--", linewidth=1, label="No bottleneck")
    curve(left, "acc_head", "Random directions, learned head", BLUE, "o-")
    curve(left, "acc_constructive", "Random directions, Eq. 2", GREY, ":")
    if len(models):
        many = (
            models["concept_source"].groupby(model_labels(models)).nunique().max() > 1
            or models.loc[models["method"] != "pcbm", "concept_source"].nunique() > 1
        )
        labels = model_labels(models) + (" (" + models["concept_source"] + ")" if many else "")
        for number, (label, rows) in enumerate(models.groupby(labels, sort=False)):
            style: dict[str, Any] = {
                "marker": MARKERS[number % len(MARKERS)],
                "edgecolors": SERIES[number % len(SERIES)],
                "facecolors": "none",
            }
            left.scatter(rows["k"].mean(), rows["acc_head"].mean(), label=short(label, 44), zorder=3, **style)
    curve(right, "reconstruction_mse", "_", ORANGE, "o-")
    left.set(title="(a) Class accuracy", ylabel="Test accuracy", ylim=(0, 1.04))
    right.set(title="(b) Activations, decoded from random directions", ylabel="Test mean squared error")
    right.set_ylim(bottom=0)
    for axes in (left, right):
        axes.set(xscale="log", xlabel="Number of concepts K")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(FuncFormatter(lambda value, _: ""))
    figure.legend(loc="outside right center", fontsize=8)
    return figure
