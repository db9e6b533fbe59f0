"""An audit's result, and its forms: terminal text, files and a notebook view."""

import html
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from cbm_audit.auditing import examples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.report import audit_page, outputs, wording
from cbm_audit.report.pages import versions
from cbm_audit.report.section import Section
from cbm_audit.storage.atomic import write_text
from cbm_audit.storage.csv_files import write_csv

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport:
    concepts: pd.DataFrame  # a row a concept, in input order
    skipped: dict[str, str]  # check -> what it needs
    warnings: list[str]
    summary: dict[str, Any]  # findings about the model as a whole
    interventions: pd.DataFrame | None
    _about: dict[str, Any] = field(default_factory=dict)
    _evidence: Evidence | None = None
    _image_files: list[Path] | None = None
    _sections: tuple[Section, ...] = ()

    def _content(self) -> dict[str, Any]:
        """Plain data with null for what is undefined: the content of report.json, and all that the page needs."""
        content = {
            "format_version": FORMAT_VERSION,
            **self._about,
            "versions": versions(),
            "summary": self.summary,
            "skipped": self.skipped,
            "warnings": self.warnings,
            "concepts": self.concepts.to_dict("records"),
            "interventions": None if self.interventions is None else self.interventions.to_dict("records"),
        }
        text = json.dumps(content, default=lambda value: None if value is pd.NA else value.item())
        return json.loads(text, parse_constant=lambda name: None)

    def _pictures(self, content: dict[str, Any]) -> audit_page.Pictures | None:
        if self._evidence is None or self._image_files is None:
            return None
        shown = [row["number"] for row in audit_page.cards(content)]
        return audit_page.Pictures.of(examples.top_and_bottom(self._evidence, shown), self._image_files)

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write concepts.csv, report.json, a self-contained report.html, and its plots as files in figures/."""
        content = self._content()
        with outputs.AUDIT.saving(Path(directory)) as draft:
            page = audit_page.render(content, self._pictures(content), draft / "figures", self._sections)
            write_csv(self.concepts, draft / "concepts.csv")
            write_text(draft / "report.json", json.dumps(content, indent=1, ensure_ascii=False))
            write_text(draft / "report.html", page)

    def _summary(self, where: str = "") -> str:
        return wording.terminal_summary(self._content(), where)

    def __repr__(self) -> str:
        return self._summary()

    def _repr_html_(self) -> str:
        # In a frame, so that its styles and the notebook's leave each other alone.
        content = self._content()
        page = html.escape(audit_page.render(content, self._pictures(content), sections=self._sections))
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="width:100%;height:700px;border:0"></iframe>'
