"""The result of naming. Its files have every unit, and its page only the most telling, since there are thousands."""

import html
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from cbm_audit.auditing.result import AuditReport
from cbm_audit.inputs.images import load_image, thumbnail
from cbm_audit.naming import from_labeller, wording
from cbm_audit.naming.from_truth import STATUSES
from cbm_audit.report import outputs, pages
from cbm_audit.storage.atomic import write_text
from cbm_audit.storage.csv_files import write_csv
from cbm_audit.storage.outputs import Outputs, starts_with

OUTPUTS = Outputs(
    {
        **outputs.AUDIT.files,
        "coverage.csv": starts_with("concept,carried_by,n_units"),
        from_labeller.FILE_NAME: from_labeller.is_suggestions_file,
    },
    outputs.AUDIT.extras,
)
_CARDS, _FEW_CARDS, _TABLE_ROWS = 30, 10, 300


def _each_name_first(rows: list[wording.Content]) -> list[wording.Content]:
    """Put each concept's best unit first, so that no concept's many units crowd out the rest."""
    best = {row["concept"]: row["number"] for row in reversed(rows)}
    return sorted(rows, key=lambda row: best[row["concept"]] != row["number"])


def _galleries(content: wording.Content) -> list[tuple[str, int, list[wording.Content]]]:
    """Return each gallery's title, how many units it is about, and those that it shows."""
    named, suggested = wording.best_first(content, "truth"), wording.best_first(content, "labeller")
    several = [row for row in named if row["also_carries"]]
    unnamed = [row | {"number": n} for n, row in enumerate(content["concepts"]) if not (row["concept"] or row["dead"])]
    unnamed.sort(key=lambda row: -row["active_share"])
    galleries = [
        ("Units named from true labels", len(named), _each_name_first(named)[:_CARDS]),
        ("Units that respond to several concepts", len(several), several[:_FEW_CARDS]),
        ("Names that the labeller suggests", len(suggested), _each_name_first(suggested)[:_CARDS]),
        ("The most active units without a name", len(unnamed), unnamed[:_FEW_CARDS]),
    ]
    return [gallery for gallery in galleries if gallery[1]]


@dataclass(frozen=True, eq=False, repr=False)
class NamingReport(AuditReport):
    coverage: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row for each concept of the true labels
    _top_files: list[list[Path]] | None = None  # each unit's top images
    _to_review: from_labeller.ToReview | None = None

    def _content_in(self, folder: Path | None) -> dict[str, Any]:
        """The command for a review names files in the folder that the report is saved in."""
        command = self._to_review.command(folder) if self._to_review and folder else None
        coverage = json.loads(self.coverage.to_json(orient="records"))
        return self._content() | {"coverage": coverage, "next_command": command}

    def _page(self, content: dict[str, Any]) -> str:
        galleries = _galleries(content)
        shown = {row["number"] for _, _, rows in galleries for row in rows}
        top = {unit: self._top_files[unit] for unit in shown} if self._top_files else {}
        number_of = {file: number for number, file in enumerate(sorted({f for files in top.values() for f in files}))}
        named = [*wording.best_first(content, "truth"), *wording.best_first(content, "labeller")]
        return pages.render(
            "naming.html",
            report=content,
            findings=[*wording.unit_findings(content), *wording.concept_findings(content), *content["findings"]],
            coverage=sorted(content["coverage"], key=lambda row: STATUSES.index(row["carried_by"])),
            galleries=galleries,
            pictures={unit: [(number_of[file], file.name) for file in files] for unit, files in top.items()},
            uris=[pages.jpeg_uri(thumbnail(load_image(file), 120)) for file in number_of],
            n_named=len(named),
            table=named[:_TABLE_ROWS],
        )

    def _save(self, folder: Path) -> dict[str, Any]:
        content = self._content_in(folder)
        with OUTPUTS.saving(folder) as draft:
            write_csv(self.concepts, draft / "concepts.csv")
            if len(self.coverage):
                write_csv(self.coverage, draft / "coverage.csv")
            if self._to_review:
                self._to_review.write(draft)
            write_text(draft / "report.json", json.dumps(content, ensure_ascii=False))
            write_text(draft / "report.html", self._page(content))
        return content

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write concepts.csv, report.json and report.html; coverage.csv given truth, and suggestions.npz to review."""
        self._save(Path(directory))

    def _summary(self, where: str = "") -> str:
        return wording.terminal_summary(self._content_in(None), where)

    def _repr_html_(self) -> str:
        page = html.escape(self._page(self._content_in(None)))
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="width:100%;height:700px;border:0"></iframe>'
