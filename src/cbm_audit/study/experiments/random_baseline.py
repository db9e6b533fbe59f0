"""Figs. 4 and 8: heads on random directions, and how much of the activations those keep."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, product
from pathlib import Path
from typing import Annotated, ClassVar, Literal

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
from cbm_audit.evidence.streaming import further_class_blocks
from cbm_audit.report.figure_parts import METHODS, model_labels
from cbm_audit.report.style import BLUE, GREY, ORANGE, tick_labels
from cbm_audit.solvers.concept_vectors import random_directions
from cbm_audit.solvers.dense import fit_dense
from cbm_audit.stats import reconstruction
from cbm_audit.stats.classes import accuracy
from cbm_audit.study.experiments.experiment import Needs, OnModels, Saved, Tables
from cbm_audit.study.experiments.faithfulness import head_accuracy
from cbm_audit.study.experiments.study_data import MODEL_COLUMNS, StudyData, labelled
from cbm_audit.training.head_settings import HeadSettings

_CLOSE = 0.01  # to the best accuracy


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
        data.task.samples.require_classes()

    def run(self, data: StudyData, folder: Path) -> Tables:
        table = random_baseline(data.task, self.sizes, data.scope.seeds, data.head)
        models = [data.model(*case) for case in data.cases]
        accuracies = parallel_map(partial(head_accuracy, task=data.task), models)
        points = [{"k": len(m.concept_names), "acc_head": a} for m, a in zip(models, accuracies, strict=True)]
        return {
            "random_baseline": labelled(table, backbone=data.scope.backbone),
            "model_accuracy": data.model_table(points),
        }

    def figures(self, has_images: bool) -> dict[str, str]:
        return {
            "": "(a) Class accuracy from K random directions, and as markers from each model's K concepts. "
            "The dotted line decodes the activations from them, and "
            "applies the head of the network without a bottleneck. (b) The error of the best linear decoding. (c) The "
            "accuracy of any trained models, with K concepts each. Bands and whiskers are ± one standard deviation "
            "over seeds. (The paper's Figs. 4 and 8, and Eq. 2.)"
        }

    def findings(self, saved: Saved) -> list[str]:
        table = saved.table("random_baseline")
        curve = table.groupby("k")["acc_head"].mean()
        size = curve.index[curve >= curve.max() - _CLOSE][0]
        return [
            f"Class accuracy is no evidence of meaning: {size:,} random directions of {table['backbone'].iloc[0]} "
            f"reach {curve[size]:.3f}, where a classifier without a bottleneck has {table['acc_baseline'].mean():.3f}."
        ]

    def draw(self, ending: str, saved: Saved) -> Figure:
        return _figure(saved.table("random_baseline"), saved.table("model_accuracy"))


def random_baseline(task: Evidence, sizes: list[int], seeds: list[int], head_settings: HeadSettings) -> pd.DataFrame:
    task.samples.require_classes()
    train, test, values = task.samples.trains_head, task.samples.tests_head, task.samples.activations.values
    moments = reconstruction.Moments.of(values, train), reconstruction.Moments.of(values, test)
    span = reconstruction.subspace(moments[0])
    baseline = fit_dense(*task.samples.class_problem(np.flatnonzero(train)), further_class_blocks(task))
    baseline_accuracy = accuracy(map_rows(baseline, values)[test], task.samples.codes[test])

    def measure(case: tuple[int, int]) -> dict[str, object]:
        size, seed = case
        projection = random_directions(size, values.shape[1], generator("random directions", seed))
        scores, directions = map_rows(projection, values), projection.weights
        head = head_settings.fit(task, scores, projection)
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
            "head_converged": head.converged,
        }

    return pd.DataFrame(parallel_map(measure, product(sorted(sizes), seeds)))


def _models(axes: Axes, models: pd.DataFrame) -> None:
    """A row each, since several often have the same size and accuracy."""
    grouped = models.groupby(model_labels(models), sort=False)
    sizes, mean, spread = grouped["k"].mean(), grouped["acc_head"].mean(), grouped["acc_head"].std().fillna(0)
    rows = range(len(mean))
    axes.barh(rows, mean, 0.6, xerr=spread, color=GREY, error_kw={"linewidth": 0.8})
    for row, value, end in zip(rows, mean, mean + spread, strict=True):
        axes.annotate(f"{value:.3f}", (end, row), (3, 0), textcoords="offset points", va="center", fontsize=8)
    labels = [f"{label} (K = {size:.0f})" for label, size in zip(tick_labels(mean.index), sizes, strict=True)]
    axes.set_yticks(rows, labels, fontsize=8)
    axes.set(title="(c) The study's models", xlabel="Test accuracy", xlim=(0, 1.25), xticks=[0, 0.5, 1])
    axes.set_ylim(max(len(mean), 4) - 0.5, -0.5)


def _points(axes: Axes, models: pd.DataFrame) -> None:
    """Put each model beside the curve, with a marker for its method."""
    means = models.groupby(["method", "model"])[["k", "acc_head"]].mean()
    for (method, own), marker in zip(means.groupby("method"), cycle("^sDv"), strict=False):
        label = METHODS.get(str(method), method)
        axes.plot(own["k"], own["acc_head"], marker, color="black", fillstyle="none", markersize=5, label=label)


def _figure(table: pd.DataFrame, models: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10 if len(models) else 7, max(3.5, 1.2 + 0.18 * models["model"].nunique())))
    left, right, *third = figure.subplots(1, 3, width_ratios=[4, 4, 3]) if len(models) else figure.subplots(1, 2)

    def curve(axes: Axes, measure: str, label: str, colour: str, line: str) -> None:
        mean, spread = (table.groupby("k")[measure].agg(how) for how in ("mean", "std"))
        axes.plot(mean, line, color=colour, label=label, markersize=3)
        axes.fill_between(mean.index, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)

    left.axhline(table["acc_baseline"].mean(), color="black", linestyle="--", linewidth=1, label="No bottleneck")
    curve(left, "acc_head", "A head on random directions", BLUE, "o-")
    curve(left, "acc_constructive", "The original head, on decoded activations", GREY, ":")
    curve(right, "reconstruction_mse", "_", ORANGE, "o-")
    left.set(title="(a) Class accuracy", ylabel="Test accuracy", ylim=(0, 1.04))
    right.set(title="(b) Error of decoded activations", ylabel="Test mean squared error")
    right.set_ylim(bottom=0)
    for axes in (left, right):
        axes.set(xscale="log", xlabel="Number of random directions K")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(FuncFormatter(lambda value, _: ""))
    if third:
        _points(left, models)
        _models(third[0], models)
    figure.legend(loc="outside lower left", ncols=3, fontsize=8)
    return figure
