"""Figs. 6 and 10 to 13: labellers' errors, and their ranking."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from pydantic import Field

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.core.settings import Count, Names
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import (
    labeller_of,
)
from cbm_audit.report.style import short, tick_labels
from cbm_audit.stats.agreement import auroc, rates
from cbm_audit.stats.surrogate import SurrogateErrors as Errors
from cbm_audit.stats.surrogate import measure_errors
from cbm_audit.study.experiments.experiment import Needs, OnActivations, Saved, Tables
from cbm_audit.study.experiments.study_data import StudyData, labelled

FIGURE_CONCEPTS = 50  # as in Figs. 12 and 13


class SurrogateErrors(OnActivations):
    kind: Literal["surrogate_errors"]
    labellers: Annotated[Names, Field(min_length=1)]
    images: Count | None = None

    refers_to: ClassVar = OnActivations.refers_to | {"labellers": "labeller"}
    rule: ClassVar = "measure_surrogate_errors"
    title: ClassVar = "Surrogate label errors"
    about: ClassVar = (
        "A labeller guesses the concept labels that a model learns from. Its errors do harm when they are large and "
        "systematic, that is, correlated with the backbone's activations. Labellers are ranked by that effect, "
        "least systematic first; a labeller that knows nothing also ranks well, so read its accuracy too."
    )
    tables: ClassVar = ("surrogate_errors", "labeller_ranking")
    shown: ClassVar = ("labeller_ranking",)

    def needs(self, task: str) -> Needs:
        return Needs(datasets=[task], labellers=self.labellers)

    def check(self, data: StudyData) -> None:
        for name in self.labellers:
            _compared_truth(data.sources.labelled_task(name, 0), self.images)

    def run(self, data: StudyData, folder: Path) -> Tables:
        tables = []
        for name, seed in product(self.labellers, data.scope.seeds):
            task = data.sources.labelled_task(name, seed)
            errors, rule = labeller_errors(task, self.images, seed), labeller_of(task).threshold_rule
            tables.append(
                labelled(errors.table, backbone=data.scope.backbone, labeller=name, threshold_rule=rule, seed=seed)
            )
            if seed == data.scope.seeds[0]:
                absolute, significant = errors.absolute[:FIGURE_CONCEPTS], errors.significant[:FIGURE_CONCEPTS]
                np.savez_compressed(
                    folder / f"{name}.npz", absolute=absolute.astype(np.float32), significant=significant
                )
        table = pd.concat(tables, ignore_index=True)
        return {"surrogate_errors": table, "labeller_ranking": ranking(table)}

    def figures(self, has_images: bool) -> dict[str, str]:
        key = (
            "Beside each row, |ρ| is its mean, |Δ| the error rate, and sig. whether any cell is significant; † is "
            "undefined. For the first seed, and at most 50 concepts."
        )
        cells = "how strongly a labeller's errors on a concept (row) correlate with an activation (column)"
        pair = f"For the first two labellers, {cells}. A grey row is undefined. {key} (The paper's Fig. 6.)"
        return ({".pair": pair} if len(self.labellers) > 2 else {}) | {
            "": f"A cell shows {cells}. A grey row is undefined, as for a labeller without errors. {key} "
            "(The paper's Figs. 10 and 12.)",
            ".significant": "The same, with every cell in grey that isn't significant after Holm's correction over its "
            "row. (The paper's Figs. 11 and 13.)",
        }

    def draw(self, ending: str, saved: Saved) -> Figure:
        table = saved.table("surrogate_errors")
        names = self.labellers[:2] if ending == ".pair" else self.labellers
        arrays = {name: dict(np.load(saved.folder / f"{name}.npz")) for name in names}
        return _correlations(table[table["seed"] == table["seed"].iloc[0]], arrays, ending == ".significant")

    def findings(self, saved: Saved) -> list[str]:
        return [
            f"The labels of {row.labeller} have a balanced accuracy of {row.balanced_accuracy:.2f}, and their errors "
            f"are systematic for {row.share_systematic:.0%} of the concepts."
            for row in saved.table("labeller_ranking")
            .dropna(subset=["balanced_accuracy", "share_systematic"])
            .itertuples()
        ]

    def warnings(self, saved: Saved) -> list[str]:
        poor = saved.table("labeller_ranking").query("balanced_accuracy < 0.65 and auroc < 0.7")
        binary = saved.table("surrogate_errors").query("threshold_rule == 'binary'")["labeller"]
        return [
            f"{row.labeller} labels these images badly: its mean balanced accuracy is {row.balanced_accuracy:.2f} and "
            f"its AUROC {row.auroc:.2f}, where chance is 0.5."
            for row in poor[~poor["labeller"].isin(binary)].itertuples()
        ]


def _compared_truth(task: Evidence, images: int | None) -> np.ndarray:
    surrogate, seen = labeller_of(task), sample_by_id(task.population.activations.ids or [], images, "labelled")
    rows = np.isin(task.samples.positions, seen)
    truth = np.full_like(surrogate.labels, np.nan)
    truth[rows] = task.truth.table[rows]
    if np.isnan(truth + surrogate.labels).all():
        raise InputError(
            f"No label of {surrogate.name!r} has a true label in {task.samples.name!r} to compare with. "
            "Check that they name their concepts alike and cover the same images."
        )
    return truth


def labeller_errors(task: Evidence, images: int | None, seed: int) -> Errors:
    """With `images`, only the sample that a labeller of that many images sees."""
    surrogate, truth = labeller_of(task), _compared_truth(task, images)
    errors = measure_errors(
        task.samples.activations.values, surrogate.labels, truth, task.concepts, seed, groups=task.samples.groups
    )
    agreement = rates(surrogate.labels, truth)[["miss_rate", "false_alarm_rate", "balanced_accuracy"]]
    return replace(
        errors, table=pd.concat([errors.table, agreement], axis=1).assign(auroc=auroc(surrogate.scores, truth))
    )


def ranking(table: pd.DataFrame) -> pd.DataFrame:
    """Least systematic first. `effect` is corrected for chance, so it compares across numbers of images."""
    shares = {
        "systematic": "share_systematic",
        "flagged_absolute": "share_flagged_absolute",
        "flagged_signed": "share_flagged_signed",
    }
    measures = [
        "effect",
        "rho_conditional",
        "rho_absolute",
        "rho_signed",
        *shares,
        "error",
        "balanced_accuracy",
        "auroc",
        "n_truth",
    ]
    grouped = table[measures].astype(float).groupby(table["labeller"], sort=False)
    means = grouped.mean().rename(columns=shares).sort_values("effect")
    untestable = table["p_value"].isna().groupby(table["labeller"]).mean()
    ranks = {"rank": means["effect"].rank(method="min"), "rank_by_paper_rule": means["rho_absolute"].rank(method="min")}
    return pd.DataFrame(ranks).astype("Int64").join(means).assign(share_untestable=untestable).reset_index()


def _correlations(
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
        axes.set_yticks(range(len(values)), tick_labels(about["concept"]), fontsize=8)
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
