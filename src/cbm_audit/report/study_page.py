"""A study's report, from its saved tables, figures and audits."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cbm_audit.core.errors import some
from cbm_audit.report import audit_page, pages, study_terms, terms
from cbm_audit.report.pictures import Pictures

_HIDDEN = ("experiment", "backbone", "method", "concept_source")


@dataclass(frozen=True)
class Section:
    """One experiment's part of the page."""

    name: str
    title: str
    text: str
    findings: list[str]
    warnings: list[str]
    figures: dict[str, Path]  # caption -> PNG file
    tables: dict[str, pd.DataFrame]


def dropped_sentences(dropped: pd.DataFrame) -> list[str]:
    """One for each model in the table of dropped concepts, about the seed that dropped the most."""
    sentences = []
    for model, rows in dropped.groupby("model", sort=False):
        fits = [fit for _, fit in rows.groupby([key for key in ("experiment", "seed") if key in rows])]
        most = max(fits, key=len)
        seed = f" with seed {most['seed'].iloc[0]}" if len({frozenset(fit["concept"]) for fit in fits}) > 1 else ""
        sentences.append(
            f"{model} dropped {len(most)} of its {most['n_concepts'].iloc[0]} concepts{seed}, so nothing is measured "
            f"of them: {some(most['concept'])}. The study's tables/dropped_concepts.csv says why."
        )
    return sentences


def _shown(table: pd.DataFrame, hidden: tuple[str, ...] = _HIDDEN) -> pd.DataFrame:
    """Each mean beside its spread."""
    table = table.drop(columns=list(hidden), errors="ignore").dropna(axis=1, how="all")
    for name in [column for column in table if f"{column}_sd" in table]:
        pairs = zip(table[name], table.pop(f"{name}_sd"), strict=True)
        table[name] = [
            None if pd.isna(mean) else f"{mean:.3g}" if sd < 1e-9 or pd.isna(sd) else f"{mean:.3g} ± {sd:.2g}"
            for mean, sd in pairs
        ]
    return table


def _table_view(name: str, table: pd.DataFrame, hidden: tuple[str, ...] = _HIDDEN) -> dict[str, Any]:
    frame = _shown(table, hidden)
    return {
        "name": name,
        "title": study_terms.TABLES.get(name, name.replace("_", " ").capitalize()),
        "frame": frame,
        "terms": [(column, study_terms.COLUMNS[column]) for column in frame if column in study_terms.COLUMNS],
    }


def _section_view(section: Section) -> dict[str, Any]:
    return vars(section) | {
        "figures": {caption: pages.data_uri(file.read_bytes()) for caption, file in section.figures.items()},
        "tables": [_table_view(name, table) for name, table in section.tables.items() if len(table)],
    }


def _audit_view(folder: Path, examples: dict[str, Any], numbers: dict[str, int]) -> dict[str, Any]:
    """`numbers` are those of the page's thumbnails, by image id."""
    content = json.loads((folder / "report.json").read_bytes())
    strips = {
        position: {
            heading: [(numbers[image], note) for image, note in strip]
            for heading, strip in examples.get(row["concept"], {}).items()
        }
        for position, row in enumerate(content["concepts"])
    }
    pictures = Pictures(strips, {number: image for image, number in numbers.items()}, {})
    audit = audit_page.view(content, pictures, key=f"{folder.parent.name}.{folder.name}.")
    return {"name": folder.name, "experiment": folder.parent.name, "audit": audit}


def render(about: dict[str, Any], sections: list[Section], audits: list[Path], tables: dict[str, pd.DataFrame]) -> str:
    """`audits` are folders that an audit was saved in."""
    examples = [json.loads((folder / "examples.json").read_bytes()) for folder in audits]
    thumbnails = {image: uri for shown in examples for image, uri in shown["images"].items()}
    numbers = {image: number for number, image in enumerate(thumbnails)}
    views = [_audit_view(folder, shown["concepts"], numbers) for folder, shown in zip(audits, examples, strict=True)]
    measured = {name for view in views for name in view["audit"]["columns"]}
    filled = {name: table for name, table in tables.items() if len(table)}
    dropped = filled.get("dropped_concepts", pd.DataFrame(columns=["model", "concept", "reason"]))
    return pages.render(
        "study.html",
        about=about,
        sections=list(map(_section_view, sections)),
        audits=views,
        measures=[term for name, term in terms.COLUMNS.items() if name in measured],
        requirements=terms.REQUIREMENTS.values(),
        thumbnails=dict(enumerate(thumbnails.values())),
        dropped=dropped.drop_duplicates(["model", "concept"])[["model", "concept", "reason"]],
        dropped_sentences=dropped_sentences(dropped),
        comparison=_table_view("paper_comparison", filled["paper_comparison"], ())
        if "paper_comparison" in filled
        else None,
        training=_table_view("backbone", filled["backbone"], ()) if "backbone" in filled else None,
        versions=pages.versions(),
    )
