"""A comparison as text, LaTeX and a figure."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cbm_audit.core.errors import some
from cbm_audit.report.latex import escaped, small_table, table_line
from cbm_audit.report.style import BLUE, GREY, VERDICTS, save, styled, tick_labels

_IN_LATEX = ("Faithful", "Unfaithful", "Accuracy", "Mean AUROC", "Difference")


def _is_stand_in(table: pd.DataFrame) -> pd.Series:
    return table["head"] == "fitted here"


def _number(value: float) -> str:
    return "--" if np.isnan(value) else f"{value:.3f}"


def _mean(row: pd.Series, name: str) -> tuple[str, str]:
    """A cell has a value, and a second part that may be empty."""
    star = "*" * (name == "acc_head" and row["head"] == "fitted here")
    return _number(row[name]) + star, "" if np.isnan(row[f"{name}_sd"]) else f"± {row[f'{name}_sd']:.3f}"


def _gain(row: pd.Series, name: str) -> tuple[str, str]:
    if np.isnan(row[name]):
        return "--", ""
    return f"{row[name]:+.3f}", f"({row[f'{name}_low']:+.3f} to {row[f'{name}_high']:+.3f})"


def _cells(row: pd.Series) -> dict[str, tuple[str, str]]:
    counts = {
        verdict.capitalize(): (f"{round(row[verdict.replace(' ', '_')], 1):g}", "") for verdict in reversed(VERDICTS)
    }
    return {
        "Name": (" ".join(row["name"].split()), f"({row['n_runs']} runs)" * (row["n_runs"] > 1)),
        **counts,
        "Accuracy": _mean(row, "acc_head"),
        "Majority": (_number(row["acc_majority"]), ""),
        "Balanced": (_number(row["balanced_acc_head"]), ""),
        "Mean AUROC": _mean(row, "auroc"),
        "Difference": _gain(row, "auroc_gain"),
    }


def _caption(table: pd.DataFrame) -> str:
    kind, rows = "unpaired", f"each audit's own labelled images ({'; '.join(map('{:,}'.format, table['n_rows']))})"
    if table["paired"].all():
        kind, rows = "paired", f"the {table['n_rows'].iloc[0]:,} labelled images that all share"
    caption = (
        f"Verdicts are of {table['n_concepts'].iloc[0]} shared concepts, and mean AUROC of their "
        f"{table['n_shared'].iloc[0]} scores, on {rows}. Differences in AUROC are from the first row, with {kind} 95% "
        "intervals."
    )
    if table["n_runs"].max() > 1:
        caption += " Numbers are means over runs, with standard deviations, and intervals allow for seeds and images."
        caption += " A single run stands only for itself." * bool(table["n_runs"].min() == 1)
    if _is_stand_in(table).any():
        caption += (
            " * Class performance of a head that was fitted here; for the model's own, give its head or predictions."
        )
    return caption


def as_text(table: pd.DataFrame, concepts: pd.DataFrame) -> str:
    cells = pd.DataFrame([_cells(row) for _, row in table.iterrows()]).map(lambda parts: " ".join(parts).strip())
    lines = [cells.to_string(index=False), _caption(table)]
    for _, row in table.iterrows():
        if not np.isnan(row["acc_head_gain"]):
            lines.append(f"Class accuracy of {row['name']!r} differs by {' '.join(_gain(row, 'acc_head_gain'))}.")
        if len(varying := concepts["concept"][(concepts["name"] == row["name"]) & ~concepts["verdict_holds"]]):
            lines.append(f"The runs of {row['name']!r} give different verdicts for {some(varying)}.")
    return "\n".join(lines)


def _in_math(text: str) -> str:
    return re.sub(r"[+-]\d\.\d+", r"$\g<0>$", text).replace("±", r"$\pm$")


def latex(table: pd.DataFrame) -> str:
    """Spreads and intervals go on a second line, so that the table fits a text width of 345 pt."""
    body = []
    for _, row in table.iterrows():
        cells = _cells(row) | {"Faithful": (_cells(row)["Faithful"][0], f"of {row['n_concepts']}")}
        for line in zip(cells["Name"], *(cells[name] for name in _IN_LATEX), strict=True):
            body.append(table_line([rf"\raggedright {escaped(line[0])}", *map(_in_math, line[1:])]))
        body.append(r"\addlinespace")
    header = table_line(["", *(name.removeprefix("Mean ") for name in _IN_LATEX)])
    columns = rf"@{{}}p{{0.2\linewidth}}{'r' * len(_IN_LATEX)}@{{}}"
    return "\n".join([f"% Needs the package booktabs. {_caption(table)}", *small_table(columns, header, body[:-1]), ""])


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
