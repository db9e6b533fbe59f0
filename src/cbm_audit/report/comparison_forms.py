"""A comparison as text, LaTeX and a figure."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cbm_audit.report.latex import escaped
from cbm_audit.report.style import BLUE, GREY, VERDICTS, save, styled, tick_labels


def _is_stand_in(table: pd.DataFrame) -> pd.Series:
    return table["head"] == "fitted here"


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    def number(value: float) -> str:
        return "--" if np.isnan(value) else f"{value:.3f}"

    gains = table[["auroc_gain", "auroc_gain_low", "auroc_gain_high"]].itertuples(index=False)
    return pd.DataFrame(
        {
            "Name": [" ".join(name.split()) for name in table["name"]],
            **{verdict.capitalize(): table[verdict.replace(" ", "_")] for verdict in reversed(VERDICTS)},
            "Accuracy": table["acc_head"].map(number) + np.where(_is_stand_in(table), "*", ""),
            "Majority": table["acc_majority"].map(number),
            "Balanced": table["balanced_acc_head"].map(number),
            "Mean AUROC": table["auroc"].map(number),
            "Difference": ["--" if np.isnan(g[0]) else "{:+.3f} ({:+.3f} to {:+.3f})".format(*g) for g in gains],
        }
    )


def _caption(table: pd.DataFrame) -> str:
    kind, rows = "unpaired", f"each audit's own labelled images ({'; '.join(map('{:,}'.format, table['n_rows']))})"
    if table["paired"].all():
        kind, rows = "paired", f"the {table['n_rows'].iloc[0]:,} labelled images that all share"
    caption = (
        f"Verdicts and mean AUROC are of {table['n_shared'].iloc[0]} shared concepts, on {rows}. Differences are from "
        f"the first row, with {kind} 95% intervals."
    )
    if _is_stand_in(table).any():
        caption += " * Class performance of a head that was fitted here; the model's own takes its predictions."
    return caption


def as_text(table: pd.DataFrame) -> str:
    return f"{_cells(table).to_string(index=False)}\n{_caption(table)}"


def latex(table: pd.DataFrame) -> str:
    cells = _cells(table)
    cells["Name"] = cells["Name"].map(escaped)
    header, *rows = (" & ".join(map(str, row)) + r" \\" for row in [cells, *cells.values])
    lines = [
        f"% Needs the package booktabs. {_caption(table)}",
        r"% To fit it to the page, write \resizebox{\linewidth}{!}{\input{comparison}} with the package graphicx.",
        rf"\begin{{tabular}}{{l{'r' * (cells.shape[1] - 1)}}}",
    ]
    return "\n".join([*lines, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _verdicts(axes: Axes, table: pd.DataFrame) -> None:
    left = np.zeros(len(table))
    for verdict in reversed(VERDICTS):
        counts = table[verdict.replace(" ", "_")].to_numpy()
        axes.barh(table.index, counts, 0.6, left, color=VERDICTS[verdict][0], label=verdict)
        left += counts
    axes.set_yticks(table.index, tick_labels(table["name"]))
    axes.set(xlabel="Concepts", title="Verdicts", ylim=(len(table) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))


def _by_concept(axes: Axes, table: pd.DataFrame, concepts: pd.DataFrame, measure: str) -> None:
    for position, name in enumerate(table["name"]):
        values = concepts.loc[concepts["name"] == name, measure]
        axes.scatter(values, position + np.linspace(-0.25, 0.25, len(values)), 8, GREY, alpha=0.6, linewidths=0)
    axes.scatter(table[measure], table.index, 30, BLUE, zorder=3)


def save_figure(table: pd.DataFrame, concepts: pd.DataFrame, folder: Path) -> None:
    with styled():
        figure = Figure(figsize=(9.5, 1.5 + 0.5 * len(table)))
        left, middle, right = figure.subplots(1, 3, sharey=True)
        _verdicts(left, table)
        _by_concept(middle, table, concepts, "auroc")
        middle.axvline(0.5, color=GREY, linestyle=":", linewidth=1)
        middle.set(title="AUROC", xlabel="Each concept, and the mean")
        _by_concept(right, table, concepts, "auroc_gain")
        right.axvline(0, color=GREY, linestyle=":", linewidth=1)
        right.hlines(table.index, table["auroc_gain_low"], table["auroc_gain_high"], color=BLUE, linewidth=2)
        right.set(title="Difference from the first", xlabel="The mean has a 95% interval")
        right.xaxis.set_major_locator(MaxNLocator(4))
        figure.legend(loc="outside lower left", ncols=4, fontsize=8)
        save(figure, folder, "comparison")
