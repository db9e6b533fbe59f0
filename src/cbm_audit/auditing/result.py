"""An audit's result, and its forms: terminal text, files and a notebook view."""

import html
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from cbm_audit.io.atomic import write_text
from cbm_audit.io.tables import write_csv
from cbm_audit.report import audit_page, wording
from cbm_audit.report.pages import versions

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport:
    concepts: pd.DataFrame  # a row a concept, in input order
    skipped: dict[str, str]  # check -> what it needs
    warnings: list[str]
    summary: dict[str, Any]  # findings about the model as a whole
    interventions: pd.DataFrame | None
    _about: dict[str, Any] = field(default_factory=dict)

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

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write concepts.csv, report.json and a self-contained report.html."""
        folder, content = Path(directory), self._content()
        page = audit_page.render(content)
        write_csv(self.concepts, folder / "concepts.csv")
        write_text(folder / "report.json", json.dumps(content, indent=1, ensure_ascii=False))
        write_text(folder / "report.html", page)

    def __repr__(self) -> str:
        return wording.terminal_summary(self._content())

    def _repr_html_(self) -> str:
        # In a frame, so that its styles and the notebook's leave each other alone.
        page = html.escape(audit_page.render(self._content()))
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="width:100%;height:700px;border:0"></iframe>'
