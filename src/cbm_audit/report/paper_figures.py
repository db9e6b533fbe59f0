"""The paper's tables and figures, each from the rows of one experiment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter
from PIL import Image

from cbm_audit.report.style import BLUE, GREY, MARKERS, ORANGE, SERIES, short

METHODS = {"pcbm": "PCBM", "lfcbm": "LF-CBM", "vlgcbm": "VLG-CBM"}
_TABLE_1 = {
    "cosine": "Cosine to the\ntrue direction",
    "acc_aux": "Concept accuracy,\nits own labels",
    "acc_task": "Concept accuracy,\ntask truth",
    "auroc_task": "Concept AUROC,\ntask truth",
    "acc_head": "Class accuracy,\nlearned head h",
    "acc_oracle": "Class accuracy,\noracle head h*",
}


def _annotated(axes: Axes, means: pd.DataFrame, spreads: pd.DataFrame, top: float, between: str) -> AxesImage:
    image = axes.imshow(means, cmap=colormaps["Blues"].with_extremes(bad="#eeeeee"), vmin=0, vmax=top, aspect="auto")
    for (row, column), mean in np.ndenumerate(means.to_numpy()):
        spread = spreads.iat[row, column]
        text = (
            "undefined"
            if np.isnan(mean)
            else f"{round(mean, 2) + 0:.2f}" + ("" if np.isnan(spread) else f"{between}± {spread:.2f}")
        )
        axes.text(column, row, text, ha="center", va="center", color="white" if mean > 0.6 * top else "black")
    axes.set_xticks(range(means.shape[1]), map(short, means.columns))
    axes.set_yticks(range(means.shape[0]), map(short, means.index))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return image


def model_labels(table: pd.DataFrame) -> pd.Series:
    """ "PCBM, task"; or the model's own name, where two models would get the same label."""
    labels = table["method"].map(METHODS) + ", " + table["source"]
    return labels.where(table.groupby(labels)["model"].transform("nunique") == 1, table["model"])


def faithfulness(table: pd.DataFrame) -> Figure:
    grouped = table[list(_TABLE_1)].groupby(model_labels(table), sort=False)
    figure = Figure(figsize=(9.2, 0.7 + 0.36 * grouped.ngroups))
    axes = figure.subplots()
    _annotated(axes, grouped.mean(), grouped.std(), 1.0, " ")
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(_TABLE_1)), list(_TABLE_1.values()))
    axes.tick_params(length=0)
    return figure


def domains(concept: str, samples: Mapping[str, list[Image.Image]]) -> Figure:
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


def shift(table: pd.DataFrame) -> Figure:
    names = list(table["source"].unique())
    figure = Figure(figsize=(3.4 + 1.5 * len(names), 1.2 + 0.62 * len(names)))
    titles = {"divergence": "(a) Estimated HΔH-divergence", "generalization_error": "(b) Generalisation error"}
    for axes, (measure, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        grouped = table.groupby(["source", "target"])[measure]
        means, spreads = (values.unstack().loc[names, names] for values in (grouped.mean(), grouped.std()))
        figure.colorbar(_annotated(axes, means, spreads, max(means.max().max(), 0.05), "\n"))
        axes.set(title=title, xlabel="Target domain", ylabel="Source domain")
    return figure


def random_baseline(table: pd.DataFrame, models: pd.DataFrame | None) -> Figure:
    figure = Figure(figsize=(9.4, 3.5))
    left, right = figure.subplots(1, 2, sharex=True)

    def curve(axes: Axes, measure: str, label: str, colour: str, line: str) -> None:
        mean, spread = (table.groupby("k")[measure].agg(how) for how in ("mean", "std"))
        axes.plot(mean, line, color=colour, label=label, markersize=3)
        axes.fill_between(mean.index, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)

    left.axhline(table["acc_baseline"].mean(), color="black", linestyle="--", linewidth=1, label="No bottleneck")
    curve(left, "acc_head", "Random directions, learned head", BLUE, "o-")
    curve(left, "acc_constructive", "Random directions, Eq. 2", GREY, ":")
    if models is not None:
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


def error_correlations(
    table: pd.DataFrame, arrays: Mapping[str, Mapping[str, np.ndarray]], only_significant: bool
) -> Figure:
    """A panel a labeller. `table` holds the rows of the seed that the arrays come from."""
    columns = 1 if len(arrays) in (1, 3) else 2
    tallest = max(len(found["absolute"]) for found in arrays.values())
    rows = -(-len(arrays) // columns)
    figure = Figure(
        figsize=(5.6 * columns + (2.2 if table["concept"].str.len().max() > 14 else 0.6), rows * (0.17 * tallest + 1.0))
    )
    grid = list(figure.subplots(rows, columns, squeeze=False).flat)
    top = max(0.3, *(np.nan_to_num(np.abs(found["absolute"])).max() for found in arrays.values()))
    colours = colormaps["viridis"].with_extremes(bad="#e6e6e6")
    for axes, (name, found) in zip(grid, arrays.items(), strict=False):
        values = np.where(found["significant"] | (not only_significant), np.abs(found["absolute"]), np.nan)
        image = axes.imshow(values, cmap=colours, vmin=0, vmax=top, aspect="auto", interpolation="none")
        about = table[table["labeller"] == name].head(len(values))
        axes.set(title=short(name), xlabel="Activation")
        axes.set_yticks(range(len(values)), map(short, about["concept"]), fontsize=8)
        lines = ["|ρ|  |Δ|  sig.", *map(_summary, about["rho_absolute"], about["error"], about["flagged_absolute"])]
        for row, line in enumerate(lines, -1):
            axes.text(
                1.02, row, line, transform=axes.get_yaxis_transform(), va="center", family="monospace", fontsize=8
            )
    for axes in grid[len(arrays) :]:
        axes.remove()
    label = "Pearson |ρ|" + (", where Holm's p < 0.05" if only_significant else " of absolute error")
    figure.colorbar(
        image, ax=grid[: len(arrays)], label=label, shrink=min(1, 3 / figure.get_figheight()), anchor=(0, 1)
    )
    return figure


def _summary(rho: float, error: float, flagged: object) -> str:
    if np.isnan(error):
        return "no truth"
    return f"  †  {error:.2f}" if np.isnan(rho) else f"{rho:.2f} {error:.2f} {'yes' if flagged else 'no'}"
