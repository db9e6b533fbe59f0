"""The plots of an audit. They stay readable with a thousand concepts.

Their margins are set by hand, since automatic layout draws each figure a second time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from cbm_audit.report.pages import data_uri
from cbm_audit.report.style import BLUE, GREY, ORANGE, VERDICTS, VERMILION, png, save, styled, tick_labels
from cbm_audit.report.terms import THE_CLASS

_SHOWN, _BY_SITE = 20, 10
_TOP, _BOTTOM, _ROW = 0.4, 0.85, 0.17  # inches


@dataclass(frozen=True)
class _Panel:
    column: str
    label: str
    good: str | None = None  # the rule that a pass needs
    bad: str | None = None  # the rule that its interval must clear


_AUROC = (
    _Panel("auroc", "AUROC", "good_auroc", "lowest_auroc"),
    _Panel("average_precision", "Average precision", "good_average_precision", "lowest_average_precision"),
    _Panel("auroc_apart", "Stratified AUROC", "good_auroc_apart", "chance_agreement"),
)
_INTERVALS = {
    "auroc": ("Scores against the true labels", _AUROC),
    "agreement": ("The labeller against the true labels", (_Panel("agreement", "Agreement", bad="chance_agreement"),)),
    "divergence": ("Shift from the auxiliary set", (_Panel("divergence", "Divergence", bad="large_divergence"),)),
}
_CAPTIONS = {
    "auroc": (
        "How well each score tells present from absent, with 95% intervals. A pass needs points to the right of the "
        "dashed lines, and intervals to the right of the solid ones. Other checks can still fail a concept."
    ),
    "agreement": (
        "How well the labeller agrees with the true labels, with 95% intervals. 0.5 is chance, and labels whose whole "
        "interval is left of the line fail."
    ),
    "divergence": (
        "How well each concept's score tells the auxiliary set from the task, with 95% intervals: 0 is not at all, and "
        "2 perfectly. A whole interval to the right of the line is a large shift."
    ),
    "reliance": "The concepts that the head relies on most. These are the ones worth checking.",
    "label_errors": "Each point is a concept. Errors at the top right are many, and of a kind that a model can learn.",
    "interventions": "Class accuracy as scores are replaced by true labels. It falls if the head misuses the concepts.",
    "sites": (
        "Each concept's AUROC at each site or subgroup, with 95% intervals, in the order of the table of sites. A "
        "concept fails if one lies wholly left of the line, once it is widened for the number of sites."
    ),
    "calibration": (
        "How often a concept is present at each probability: for all concepts together, and for the three with the "
        "largest error, in ranges with five images or more."
    ),
}
ORDERS = {
    "most_harmful_first": ("o-", BLUE),
    "most_relied_on_first": ("s-", ORANGE),
    "least_certain_first": ("^-", VERMILION),
    "random_order": ("--", GREY),
}
_SITES = list(zip([BLUE, VERMILION, "#009E73", ORANGE, "#CC79A7", "#56B4E9", "black", GREY], "os^Dv<>P", strict=True))
_ENDS = ("", "_low", "_high")
_FEWEST_IN_A_RANGE = 5


def _figure(title: str, left: float, width: float, height: float, panels: int = 1) -> tuple[Figure, list[Axes]]:
    """In inches: the left margin, and the size of the plotting area."""
    across, down = left + width + 0.2, _TOP + height + _BOTTOM
    figure = Figure(figsize=(across, down), layout="none")  # type: ignore[arg-type]
    edges = {"left": left / across, "right": 1 - 0.2 / across, "top": 1 - _TOP / down, "bottom": _BOTTOM / down}
    figure.suptitle(title, fontsize=10, y=1 - 0.1 / down)
    return figure, list(figure.subplots(1, panels, squeeze=False, gridspec_kw=edges | {"wspace": 0.16})[0])


def _row_a_concept(
    title: str, rows: pd.DataFrame, total: int, which: str, panels: int = 1, row: float = _ROW
) -> tuple[Figure, list[Axes]]:
    labels, font = tick_labels(rows["concept"], rows["number"]), FontProperties(size=8)
    widest = max(text_to_path.get_text_width_height_descent(label, font, False)[0] for label in labels) / 72
    if total > len(rows):
        title += f": the {which} {len(rows)} of {total:,}"
    figure, grid = _figure(title, widest + 0.3, max(4, 1.8 * panels), max(1, row * len(rows)), panels)
    for axes in grid:
        axes.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
    grid[0].set_yticks(range(len(rows)), labels, fontsize=8)
    grid[0].tick_params(axis="y", length=0)
    return figure, grid


def _legend(axes: Axes, figure: Figure, columns: int = 4) -> None:
    spacing: dict[str, Any] = {"handletextpad": 0.4, "labelspacing": 0.2, "borderpad": 0.1}
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=columns, fontsize=8, **spacing)


def _by_verdict(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(verdict, part) for verdict in VERDICTS if len(part := rows[rows["verdict"] == verdict])]


def _draw_panel(axes: Axes, panel: _Panel, rows: pd.DataFrame, rules: dict[str, float]) -> None:
    axes.hlines(rows.index, 0, 1, "#eeeeee", linewidth=0.6, transform=axes.get_yaxis_transform(), zorder=0)
    for rule, line in ((panel.good, "--"), (panel.bad, "-")):
        if rule in rules:
            axes.axvline(rules[rule], color="#444444", linestyle=line, linewidth=0.8)
    for verdict, part in _by_verdict(rows):
        colour, marker = VERDICTS[verdict]
        low, value, high = (part[panel.column + end].to_numpy(float) for end in ("_low", "", "_high"))
        axes.hlines(part.index, low, high, color=colour)
        axes.plot(value, part.index, marker, color=colour, label=verdict, markersize=4.5)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.set_xlabel(panel.label)


def _intervals(concepts: pd.DataFrame, measure: str, rules: dict[str, float]) -> Figure:
    title, every_panel = _INTERVALS[measure]
    measured = concepts.dropna(subset=measure)
    worst = measured.sort_values(measure, ascending=measure != "divergence").head(_SHOWN).reset_index()
    panels = [panel for panel in every_panel if _has(worst, f"{panel.column}_low")] or [every_panel[0]]
    figure, grid = _row_a_concept(title, worst, len(measured), "worst", len(panels))
    for axes, panel in zip(grid, panels, strict=True):
        _draw_panel(axes, panel, worst, rules)
    _legend(grid[0], figure)
    return figure


def _errors(concepts: pd.DataFrame) -> Figure:
    figure, (axes,) = _figure("Label errors do harm when large and systematic", 0.7, 4, 2.4)
    measured = concepts.assign(size=1 - concepts["agreement"]).dropna(subset=["effect", "size"])
    for verdict, rows in _by_verdict(measured):
        colour, marker = VERDICTS[verdict]
        axes.scatter(rows["size"], rows["effect"], 20, colour, marker=marker, label=verdict, alpha=0.8, clip_on=False)
    worst = measured.iloc[np.argmax(measured["size"] * measured["effect"])]
    axes.set(xlabel="Size: 1 - agreement", ylabel="Link to the activations (effect)")
    axes.set(xlim=(0, max(0.55, axes.get_xlim()[1])), ylim=(0, max(0.5, 1.1 * measured["effect"].max())))
    label = tick_labels([worst["concept"]], [worst["number"]])[0]
    side = "right" if worst["size"] > axes.get_xlim()[1] / 2 else "left"
    axes.annotate(label, (worst["size"], worst["effect"]), (0, 5), textcoords="offset points", fontsize=8, ha=side)
    _legend(axes, figure)
    return figure


def interventions(curve: pd.DataFrame, title: str = "Replacing predicted concepts by true ones") -> Figure:
    figure, (axes,) = _figure(title, 0.7, 4, 2.2)
    for order, (line, colour) in ORDERS.items():
        label = order.replace("_", " ").capitalize()
        axes.plot(curve["replaced"], curve[order], line, color=colour, markersize=3, label=label)
    axes.set(xlabel="Concepts replaced, with all their values", ylabel="Class accuracy", ylim=(0, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _legend(axes, figure, 2)
    return figure


def _sites(table: pd.DataFrame, rules: dict[str, float]) -> Figure:
    """A row for each of the concepts that do worst at some site, and one for the class."""
    is_class = table["concept"] == THE_CLASS
    shown = {f"shown{end}": table[f"auroc{end}"].mask(is_class, table.get(f"accuracy{end}")) for end in _ENDS}
    table = table.assign(**{name: values.astype(float) for name, values in shown.items()})
    lowest = table[~is_class].groupby("concept")["shown_high"].min().sort_values()
    names, sites = [*lowest.index[:_BY_SITE], *[THE_CLASS] * bool(is_class.any())], table["site"].unique()
    rows = pd.DataFrame({"concept": [name.replace(THE_CLASS, "Class accuracy") for name in names]})
    height = min(0.09 * len(sites) + 0.1, 0.6)
    title = "At each site" + f": the worst {_BY_SITE} of {len(lowest):,}" * (len(lowest) > _BY_SITE)
    figure, (axes,) = _row_a_concept(title, rows.assign(number=rows.index), 0, "", row=height)
    for place, (site, label) in enumerate(zip(sites, tick_labels(sites, limit=16), strict=True)):
        own = table[table["site"] == site].drop_duplicates("concept").set_index("concept").reindex(names)
        heights, (colour, marker) = rows.index + 0.7 * ((place + 0.5) / len(sites) - 0.5), _SITES[place % len(_SITES)]
        axes.hlines(heights, own["shown_low"], own["shown_high"], color=colour, linewidth=1)
        axes.plot(own["shown"], heights, marker, color=colour, markersize=3.5, label=label)
    axes.hlines(rows.index[1:] - 0.5, 0, 1, "#dddddd", linewidth=0.6, transform=axes.get_yaxis_transform())
    axes.vlines(rules["bad_auroc"], -0.5, min(len(lowest), _BY_SITE) - 0.5, "#444444", linewidth=0.8)
    axes.set_xlabel("AUROC" + ", or class accuracy" * bool(is_class.any()))
    if len(sites) <= len(_SITES):
        _legend(axes, figure)
    return figure


def _calibration(curves: pd.DataFrame) -> Figure:
    figure, (axes,) = _figure("Calibration", 0.7, 3.2, 2.6)
    axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.8)
    gaps = (curves["share_present"] - curves["probability"]).abs() * curves["n"]
    worst = gaps.groupby(curves["concept"]).sum().nlargest(3).index
    for name, label, (colour, marker) in zip(worst, tick_labels(worst, limit=20), _SITES, strict=False):
        own = curves[(curves["concept"] == name) & (curves["n"] >= _FEWEST_IN_A_RANGE)]
        axes.plot(
            own["probability"],
            own["share_present"],
            f"{marker}-",
            color=colour,
            markersize=3,
            linewidth=0.8,
            label=label,
        )
    if curves["concept"].nunique() > 1:
        totals = curves[["probability", "share_present"]].mul(curves["n"], axis=0).assign(n=curves["n"])
        pooled = totals.groupby(np.ceil(10 * curves["probability"]).clip(1)).sum()
        axes.plot(
            pooled["probability"] / pooled["n"],
            pooled["share_present"] / pooled["n"],
            color="black",
            label="All concepts",
        )
    axes.set(xlabel="The score, as a probability", ylabel="Share present", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _legend(axes, figure, 2)
    return figure


def _reliance(concepts: pd.DataFrame) -> Figure:
    used = concepts[concepts["reliance"] > 0]
    most = used.sort_values("reliance", ascending=False).head(_SHOWN).reset_index()
    figure, (axes,) = _row_a_concept("The head's reliance", most, len(used), "top")
    for verdict, rows in _by_verdict(most):
        axes.barh(rows.index, 100 * rows["reliance"], color=VERDICTS[verdict][0], label=verdict)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.set_xlabel("Share in percent")
    _legend(axes, figure)
    return figure


def _has(concepts: pd.DataFrame, column: str) -> bool:
    return column in concepts and bool(concepts[column].notna().any())


def _figures(concepts: pd.DataFrame, tables: dict[str, pd.DataFrame], rules: dict[str, float]) -> dict[str, Figure]:
    """Only those that have something to show."""
    figures = {name: _intervals(concepts, name, rules) for name in _INTERVALS if _has(concepts, name)}
    if "reliance" in concepts and concepts["reliance"].fillna(0).any():
        figures["reliance"] = _reliance(concepts)
    if "effect" in concepts and (concepts["effect"].notna() & concepts["agreement"].notna()).any():
        figures["label_errors"] = _errors(concepts)
    drawn: dict[str, Callable[[pd.DataFrame], Figure]] = {
        "interventions": interventions,
        "sites": partial(_sites, rules=rules),
        "calibration": _calibration,
    }
    return figures | {name: draw(tables[name]) for name, draw in drawn.items() if name in tables}


def plots(
    concepts: pd.DataFrame, tables: dict[str, pd.DataFrame], rules: dict[str, float], folder: Path | None = None
) -> dict[str, str]:
    """Caption -> inline image. With `folder`, they are also saved there."""
    with styled():
        return {
            _CAPTIONS[name]: data_uri(save(figure, folder, name) if folder else png(figure))
            for name, figure in _figures(concepts, tables, rules).items()
        }
