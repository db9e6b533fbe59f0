"""The plots of an audit. They stay readable with a thousand concepts."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cbm_audit.report.style import BLUE, GREY, VERDICTS, inline, save, short, styled

_SHOWN = 20
_INTERVALS = {
    "auroc": ("Model: AUROC against the truth", 0.5, (-0.02, 1.02)),
    "agreement": ("Labels: agreement with the truth", 0.5, (-0.02, 1.02)),
    "divergence": ("Divergence from the auxiliary set", 0, (-0.6, 2.04)),
}
_CAPTIONS = {
    "reliance": "The concepts that the head relies on most, coloured by verdict. These are the ones worth checking.",
    "auroc": "How well each concept's score tells present from absent. The dotted line is chance.",
    "agreement": "How well the labeller agrees with the true labels. The dotted line is chance.",
    "divergence": "How well each concept's score tells the auxiliary set from the task: 0 not at all, 2 perfectly.",
    "label_errors": "Each point is a concept. Errors at the top right are many, and of a kind that a model can learn.",
    "interventions": "Class accuracy as scores are replaced by true labels. It falls if the head misuses the concepts.",
}


def _legend(axes: Axes, figure: Figure) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, fontsize=8, handletextpad=0.4)


def _intervals(concepts: pd.DataFrame, measure: str) -> Figure:
    title, chance, limits = _INTERVALS[measure]
    measured = concepts.dropna(subset=measure)
    worst = measured.sort_values(measure, ascending=measure != "divergence").head(_SHOWN).reset_index()
    figure = Figure(figsize=(5, 3.6))
    axes = figure.subplots()
    axes.axvline(chance, color=GREY, linestyle=":", linewidth=1)
    for verdict, rows in worst.groupby("verdict"):
        colour, marker = VERDICTS[str(verdict)]
        axes.hlines(rows.index, rows[f"{measure}_low"], rows[f"{measure}_high"], color=colour)
        axes.scatter(rows[measure], rows.index, color=colour, marker=marker, label=verdict, s=20)
    axes.set_yticks(worst.index, map(short, worst["concept"]), fontsize=8)
    part = f"; the worst {_SHOWN} of {len(measured)}" if len(measured) > _SHOWN else ""
    axes.set(xlim=limits, ylim=(len(worst) - 0.5, -0.5), xlabel=f"With 95% intervals{part}")
    figure.suptitle(title, fontsize=10)
    _legend(axes, figure)
    return figure


def _errors(concepts: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(5, 3.6))
    axes = figure.subplots()
    measured = concepts.assign(size=1 - concepts["agreement"]).dropna(subset=["effect", "size"])
    for verdict, rows in measured.groupby("verdict"):
        colour, marker = VERDICTS[str(verdict)]
        axes.scatter(rows["size"], rows["effect"], 20, colour, marker=marker, label=verdict, alpha=0.8, clip_on=False)
    worst = measured.loc[(measured["size"] * measured["effect"]).idxmax()]
    place = (worst["size"], worst["effect"])
    axes.annotate(short(worst["concept"]), place, (4, 4), textcoords="offset points", fontsize=8)
    axes.set(xlabel="Size: 1 - agreement", ylabel="Link to the activations (effect)")
    axes.set(xlim=(0, max(0.55, axes.get_xlim()[1])), ylim=(0, max(0.5, axes.get_ylim()[1])))
    figure.suptitle("Label errors do harm when large and systematic", fontsize=10)
    _legend(axes, figure)
    return figure


def interventions(curve: pd.DataFrame, title: str = "Replacing predicted concepts by true ones") -> Figure:
    figure = Figure(figsize=(5, 3.6))
    axes = figure.subplots()
    axes.plot(
        curve["replaced"], curve["most_harmful_first"], "o-", color=BLUE, markersize=3, label="Most harmful first"
    )
    axes.plot(curve["replaced"], curve["random_order"], "--", color=GREY, label="Random order")
    axes.set(xlabel="Concepts replaced", ylabel="Class accuracy", ylim=(0, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.suptitle(title, fontsize=10)
    _legend(axes, figure)
    return figure


def _reliance(concepts: pd.DataFrame) -> Figure:
    used = concepts[concepts["reliance"] > 0]
    most = used.sort_values("reliance", ascending=False).head(_SHOWN).reset_index()
    figure = Figure(figsize=(5, 3.6))
    axes = figure.subplots()
    for verdict, rows in most.groupby("verdict"):
        axes.barh(rows.index, 100 * rows["reliance"], color=VERDICTS[str(verdict)][0], label=verdict)
    axes.set_yticks(most.index, map(short, most["concept"]), fontsize=8)
    part = f"; the top {_SHOWN} of {len(used)}" if len(used) > _SHOWN else ""
    axes.set(ylim=(len(most) - 0.5, -0.5), xlabel=f"Share in percent{part}")
    figure.suptitle("The head's reliance on each concept", fontsize=10)
    _legend(axes, figure)
    return figure


def _figures(concepts: pd.DataFrame, curve: pd.DataFrame | None) -> dict[str, Figure]:
    """Only those that have something to show."""
    figures = {
        name: _intervals(concepts, name) for name in _INTERVALS if name in concepts and concepts[name].notna().any()
    }
    if "reliance" in concepts and concepts["reliance"].fillna(0).any():
        figures["reliance"] = _reliance(concepts)
    if "effect" in concepts and (concepts["effect"].notna() & concepts["agreement"].notna()).any():
        figures["label_errors"] = _errors(concepts)
    if curve is not None:
        figures["interventions"] = interventions(curve)
    return figures


def plots(concepts: pd.DataFrame, curve: pd.DataFrame | None, folder: Path | None = None) -> dict[str, str]:
    """Caption -> inline image. With `folder`, they are also saved there."""
    with styled():
        figures = _figures(concepts, curve)
        if folder:
            _save(figures, folder)
        return {_CAPTIONS[name]: inline(figure) for name, figure in figures.items()}


def _save(figures: dict[str, Figure], folder: Path) -> None:
    for name, figure in figures.items():
        folder.mkdir(parents=True, exist_ok=True)
        save(figure, folder, name)
