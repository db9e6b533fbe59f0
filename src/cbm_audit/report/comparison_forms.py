"""A comparison as text, LaTeX and a figure."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cbm_audit.report.style import BLUE, GREY, VERDICTS, save, short, styled

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def _is_stand_in(table: pd.DataFrame) -> pd.Series:
    return table["head"] == "fitted here"


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    def number(value: float) -> str:
        return "--" if np.isnan(value) else f"{value:.3f}"

    gains = table[["auroc_gain", "auroc_gain_low", "auroc_gain_high"]].itertuples(index=False)
    return pd.DataFrame(
        {
            "Name": [short(name, 60) for name in table["name"]],
            **{verdict.capitalize(): table[verdict.replace(" ", "_")] for verdict in reversed(VERDICTS)},
            "Accuracy": table["acc_head"].map(number) + np.where(_is_stand_in(table), "*", ""),
            "Majority": table["acc_majority"].map(number),
            "Balanced": table["balanced_acc_head"].map(number),
            "Mean AUROC": table["auroc"].map(number),
            "Difference": ["--" if np.isnan(g[0]) else "{:+.3f} ({:+.3f} to {:+.3f})".format(*g) for g in gains],
        }
    )


def _caption(table: pd.DataFrame) -> str:
    kind = "paired" if table["paired"].all() else "unpaired"
    caption = (
        f"Verdicts and mean AUROC are of {table['n_shared'].iloc[0]} shared concepts. Differences are from the first "
        f"row, with {kind} 95% intervals."
    )
    if _is_stand_in(table).any():
        caption += " * Class performance of a head that was fitted here; the model's own takes its predictions."
    return caption


def as_text(table: pd.DataFrame) -> str:
    return f"{_cells(table).to_string(index=False)}\n{_caption(table)}"


def latex(table: pd.DataFrame) -> str:
    cells = _cells(table)
    header, *rows = (" & ".join(str(cell).translate(_LATEX) for cell in row) + r" \\" for row in [cells, *cells.values])
    lines = [f"% Needs the package booktabs. {_caption(table)}", rf"\begin{{tabular}}{{l{'r' * (cells.shape[1] - 1)}}}"]
    return "\n".join([*lines, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _verdicts(axes: Axes, table: pd.DataFrame) -> None:
    left = np.zeros(len(table))
    for verdict in reversed(VERDICTS):
        counts = table[verdict.replace(" ", "_")].to_numpy()
        axes.barh(table.index, counts, 0.6, left, color=VERDICTS[verdict][0], label=verdict)
        left += counts
    axes.set_yticks(table.index, map(short, table["name"]))
    axes.set(xlabel="Concepts", title="Verdicts", ylim=(len(table) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))


def _gains(axes: Axes, table: pd.DataFrame, concepts: pd.DataFrame) -> None:
    axes.axvline(0, color=GREY, linestyle=":", linewidth=1)
    for position, name in enumerate(table["name"]):
        gains = concepts.loc[concepts["name"] == name, "auroc_gain"]
        axes.scatter(gains, position + np.linspace(-0.25, 0.25, len(gains)), 6, GREY, alpha=0.5, linewidths=0)
    axes.hlines(table.index, table["auroc_gain_low"], table["auroc_gain_high"], color=BLUE, linewidth=2)
    axes.scatter(table["auroc_gain"], table.index, 30, BLUE, zorder=3)
    axes.set(
        title=f"AUROC less that of {short(table['name'][0], 24)}",
        xlabel="Each concept, and the mean with its 95% interval",
    )


def save_figure(table: pd.DataFrame, concepts: pd.DataFrame, folder: Path) -> None:
    with styled():
        figure = Figure(figsize=(8, 1.5 + 0.5 * len(table)))
        left, right = figure.subplots(1, 2, sharey=True)
        _verdicts(left, table)
        _gains(right, table, concepts)
        figure.legend(loc="outside lower left", ncols=4, fontsize=8)
        save(figure, folder, "comparison")
