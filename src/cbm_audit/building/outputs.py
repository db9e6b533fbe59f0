"""The folder that `cbm-audit build` writes, and what it prints."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from cbm_audit.core.errors import some
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.models.model_file import FILE_NAME, is_built
from cbm_audit.report import outputs, style, wording
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.storage.outputs import Outputs, starts_with

OUTPUTS = Outputs(
    {
        "evaluation.csv": starts_with("concept,verdict,n_truth"),
        "options.csv": starts_with("features,chosen"),
        FILE_NAME: is_built,
        "price.csv": starts_with("bottleneck,size"),
        "price.png": outputs.is_figure,
        "price.pdf": outputs.is_figure,
    }
)
_SERIES = {"accuracy": ("from the scores", style.BLUE, "o"), "accuracy_yes_no": ("from yes or no", style.ORANGE, "s")}


def price_figure(price: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6, 2.7))
    axes, has_both = figure.subplots(), price["accuracy_yes_no"].notna()
    for shift, (column, (label, colour, marker)) in zip((-0.17, 0.17), _SERIES.items(), strict=True):
        rows, values, highs = price.index + shift * has_both, price[column], price[f"{column}_high"]
        axes.hlines(rows, price[f"{column}_low"], highs, colour, linewidth=1)
        axes.plot(values, rows, marker, color=colour, markersize=5, label=label)
        for row, value, high in zip(rows[values.notna()], values.dropna(), highs[values.notna()], strict=True):
            axes.annotate(f"{value:.3f}", (high, row), (4, 0), textcoords="offset points", va="center", fontsize=8)
    axes.set_yticks(price.index, [f"{row.bottleneck} ({row.size:,})" for row in price.itertuples()])
    axes.set_ylim(len(price) - 0.5, -0.5)
    axes.margins(x=0.12)
    axes.set_xticks([tick for tick in axes.get_xticks() if 0 <= tick <= 1.0001])
    axes.set_xlabel(f"Class accuracy on {price['n_test'][0]:,} test rows, with its 95% interval")
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def save(folder: Path, evaluation: pd.DataFrame, options: pd.DataFrame, model: ConceptModel | None) -> None:
    """Write the tables, and the model with its price if there is one."""
    with OUTPUTS.saving(folder) as draft:
        write_csv(evaluation, draft / "evaluation.csv")
        write_csv(options, draft / "options.csv")
        if model and model.price is not None:
            model.save(draft)
            write_csv(model.price, draft / "price.csv")
            with style.styled():
                style.save(price_figure(model.price), draft, "price")


def in_words(model: ConceptModel) -> str:
    assert model.evaluation is not None and model.price is not None
    kept = model.evaluation[model.evaluation["kept"]]
    counts = ", ".join(f"{count} {verdict}" for verdict, count in kept["verdict"].value_counts().items())
    lines = [
        f"Kept {len(kept)} of {len(model.evaluation)} concept scores, on {model.features}: {some(kept['concept'], 5)}.",
        f"Their verdicts on the test rows: {counts}.",
        f"Class accuracy on {model.price['n_test'][0]:,} test rows:",
    ]
    lines = [wording.wrapped(line) for line in lines]
    for row in model.price.dropna(subset="accuracy").itertuples():
        hard = "" if pd.isna(row.accuracy_yes_no) else f"; from yes or no alone, {row.accuracy_yes_no:.3f}"
        interval = f"{row.accuracy_low:.3f} to {row.accuracy_high:.3f}"
        lines.append(f"  {row.accuracy:.3f} ({interval})  {row.bottleneck} ({row.size:,}){hard}")
    return "\n".join(lines)
