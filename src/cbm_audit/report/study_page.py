"""A study's report, from its saved tables, figures and audits."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from cbm_audit.report import audit_page, pages, wording
from cbm_audit.report.style import data_uri

# kind -> (title, what to read from it, its tables, the caption of each of its figures by name ending)
_SECTIONS: dict[str, tuple[str, str, list[str], dict[str, str]]] = {
    "faithfulness": (
        "Accuracy is not faithfulness",
        "The learned head h can score well on concepts that don't mean what they say. The oracle head h* takes each "
        "concept at its name, so it can't.",
        ["faithfulness_summary"],
        {"": "As the paper's Table 1. Means over concepts, then mean ± standard deviation over seeds."},
    ),
    "random_baseline": (
        "Random directions",
        "Directions with no meaning approach the accuracy of the network without a bottleneck, because enough of "
        "them keep the activations.",
        ["random_baseline_summary", "model_accuracy_summary"],
        {"": "As Figs. 4 and 8. Bands are ± one standard deviation over seeds."},
    ),
    "shift": (
        "Covariate shift",
        "A concept learnt on one domain and used on another, by Algorithm 1. The bound is the measurable part of "
        "Eq. 6: the auxiliary error plus half the divergence.",
        ["shift_correlation", "label_free_divergence", "shift_summary"],
        {".domains": "As Fig. 3.", "": "As Figs. 5 and 9. Mean ± standard deviation over seeds."},
    ),
    "surrogate_errors": (
        "Surrogate label errors",
        "Errors harm a projection when they are large and follow the activations. Labellers are ranked by effect, "
        "least systematic first; a labeller that knows nothing also ranks well, so read its accuracy too.",
        ["labeller_ranking"],
        {
            ".pair": "As Fig. 6, for the first seed. |ρ| is the mean correlation, |Δ| the error rate, and † undefined.",
            "": "As Figs. 10 and 12, for the first seed and at most 50 concepts. Grey is undefined.",
            ".significant": "As Figs. 11 and 13. Holm's correction is over each concept's activations.",
        },
    ),
    "leakage": (
        "Leakage",
        "As Table 2. The irrelevant share is this project's own measure, and not the paper's NICC.",
        ["leakage_summary"],
        {},
    ),
    "repair": (
        "Repair",
        "Before and after, on test rows that the repair never saw. The repaired models are beside the experiment's "
        "tables.",
        ["repair_summary"],
        {},
    ),
}
_HIDDEN = ("experiment", "backbone", "method", "concept_source")


def _shown(table: pd.DataFrame, hidden: tuple[str, ...] = _HIDDEN) -> pd.DataFrame:
    """Each mean beside its spread."""
    table = table.drop(columns=list(hidden), errors="ignore").dropna(axis=1, how="all")
    for name in [column for column in table if f"{column}_sd" in table]:
        pairs = zip(table[name], table.pop(f"{name}_sd"), strict=True)
        table[name] = [
            None if pd.isna(mean) else f"{mean:.3g}" if sd < 1e-9 or pd.isna(sd) else f"{mean:.3g} ± {sd:.2g}"
            for mean, sd in pairs
        ]
    return table.rename(columns=lambda name: name.replace("_", " "))


def _section(kind: str, name: str, tables: dict[str, pd.DataFrame], figures: Path) -> dict[str, Any]:
    title, text, table_names, captions = _SECTIONS[kind]
    own = {
        table: rows
        for table in [*table_names, "dropped_concepts"]
        if table in tables and len(rows := tables[table][tables[table]["experiment"] == name])
    }
    files = {caption: figures / f"{name}{ending}.png" for ending, caption in captions.items()}
    notes = []
    if "labeller_ranking" in own:
        poor = own["labeller_ranking"].query("balanced_accuracy < 0.65 and auroc < 0.7")
        flips = tables[kind].query("threshold_rule == 'binary'")["labeller"]
        notes = [
            f"{row.labeller} labels these images badly: its mean balanced accuracy is {row.balanced_accuracy:.2f} and "
            f"its AUROC {row.auroc:.2f}, where chance is 0.5."
            for row in poor[~poor["labeller"].isin(flips)].itertuples()
        ]
    return {
        "id": name,
        "title": title,
        "text": text,
        "notes": notes,
        "figures": {caption: data_uri(file.read_bytes()) for caption, file in files.items() if file.exists()},
        "tables": {table: _shown(rows) for table, rows in own.items()},
    }


def render(about: dict[str, Any], tables: dict[str, pd.DataFrame], figures: Path, experiments: dict[str, Path]) -> str:
    sections = [
        _section(kind, name, tables, figures)
        for kind in _SECTIONS
        if kind in tables
        for name in tables[kind]["experiment"].unique()
    ]
    audits = []
    thumbnails: dict[str, str] = {}
    for name, folder in experiments.items():
        for file in sorted(folder.glob("*/report.json")):
            content = json.loads(file.read_bytes())
            examples = json.loads((file.parent / "examples.json").read_bytes())
            thumbnails |= examples["images"]
            audits.append(
                {
                    "name": file.parent.name,
                    "experiment": name,
                    "audit": audit_page.view(content),
                    "examples": examples["concepts"],
                }
            )
    return pages.render(
        "study.html",
        about=about,
        sections=sections,
        audits=audits,
        order=wording.ORDER,
        thumbnails=thumbnails,
        thumbnail_numbers={name: number for number, name in enumerate(thumbnails)},
        sheets={
            name: (folder / "budget.txt").read_text()
            for name, folder in experiments.items()
            if (folder / "budget.txt").exists()
        },
        comparison=_shown(tables["paper_comparison"], ()) if "paper_comparison" in tables else None,
        training=_shown(tables["backbone"], ()) if "backbone" in tables else None,
        versions=pages.versions(),
    )
