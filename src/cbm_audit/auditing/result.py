"""An audit's result, and its forms: terminal text, files and a notebook view."""

import hashlib
import html
import json
import os
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing import examples
from cbm_audit.auditing.case import Case
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.report import audit_page, latex, outputs, wording
from cbm_audit.report.metrics import flat_metrics
from cbm_audit.report.pages import versions
from cbm_audit.report.pictures import Pictures
from cbm_audit.report.section import Section
from cbm_audit.storage.atomic import write_text
from cbm_audit.storage.csv_files import write_csv

FORMAT_VERSION = 1

_MANY = 200  # concepts; more than that get fewer images each


def model_digest(model: ConceptModel) -> str:
    """Digest all that decides a model's concept scores, so that an audit can be matched with its model."""
    arrays = [model.thresholds, *(part for layer in model.layers for part in (layer.weights, layer.bias))]
    return hashlib.sha256(b"".join(array.astype("<f4").tobytes() for array in arrays)).hexdigest()[:16]


def subject_of(evidence: Evidence) -> str:
    if evidence.model:
        return evidence.model.origin
    if evidence.scores.origin:
        return evidence.scores.origin
    if evidence.surrogate:
        return f"the labeller {evidence.surrogate.name}"
    return evidence.samples.activations.origin


def _described(case: Case | None) -> dict[str, Any]:
    """Say what was audited, and on which rows."""
    if case is None:
        return {}
    evidence = case.evidence
    samples = evidence.samples
    design = {
        "has_split": samples.has_split,
        "cross_validated": case.is_cross_validated,
        "is_weighted": not evidence.truth.is_uniform,
        "graded": list(compress(evidence.concepts, evidence.truth.is_graded)),
        "groups": None if samples.groups is None else len(np.unique(samples.groups[samples.is_test])),
    }
    digest = model_digest(evidence.model) if evidence.model else None
    return {"subject": subject_of(evidence), "model_digest": digest, "design": design}


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport:
    """The result of an audit. Printing it gives a summary, and a notebook shows its page.

    `.concepts` has a row for each concept (docs/verdicts.md), and `.summary` the measures of the whole model. `.tables`
    has the other tables, such as `.interventions`. `.warnings` is a list, and `.skipped` says what each check that
    didn't run needs.
    """

    concepts: pd.DataFrame  # a row a concept, in input order
    skipped: dict[str, str]  # check -> what it needs
    warnings: list[str]
    summary: dict[str, Any]  # findings about the model as a whole
    tables: dict[str, pd.DataFrame]  # those of `outputs.TABLES` that were measured
    _about: dict[str, Any] = field(default_factory=dict)
    _case: Case | None = None
    _image_files: list[Path] | None = None
    _sections: tuple[Section, ...] = ()

    @property
    def interventions(self) -> pd.DataFrame | None:
        return self.tables.get("interventions")

    def metrics(self) -> dict[str, float]:
        """Return the audit's numbers under flat names, for an experiment tracker. What is undefined is left out."""
        return flat_metrics(self._content())

    def _content(self) -> dict[str, Any]:
        """Plain data with null for what is undefined: the content of report.json, and all that the page needs."""
        content = {
            "format_version": FORMAT_VERSION,
            **_described(self._case),
            **self._about,
            "versions": versions(),
            "summary": self.summary,
            "skipped": self.skipped,
            "warnings": self.warnings,
            "concepts": self.concepts.to_dict("records"),
            **dict.fromkeys(outputs.TABLES),
            **{name: table.to_dict("records") for name, table in self.tables.items()},
        }
        text = json.dumps(content, default=lambda value: None if value is pd.NA else value.item())
        return json.loads(text, parse_constant=lambda name: None)

    def _pictures(self, content: dict[str, Any]) -> Pictures | None:
        if self._case is None or (files := self._image_files) is None:
            return None
        shown = [row["number"] for row in audit_page.listed(content)]
        samples = self._case.samples
        places = np.argsort(np.argsort(samples.positions))  # the case has sorted its rows, and the files are as given
        strips = examples.strips(self._case, shown, 6 if len(shown) <= _MANY else 3)
        return Pictures.of(strips, lambda row: files[places[row]], samples.ids)

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write concepts.csv, report.json, a self-contained report.html, tables/, and in figures/ plots and LaTeX."""
        content = self._content()
        with outputs.AUDIT.saving(Path(directory)) as draft:
            write_text(draft / "figures/concepts.tex", latex.concepts_table(content))
            if content["class_performance"]:
                write_text(draft / "figures/classes.tex", latex.classes_table(content))
            write_text(draft / "figures/methods.tex", latex.methods_paragraph(content))
            page = audit_page.render(content, self._pictures(content), draft / "figures", self._sections)
            write_csv(self.concepts, draft / "concepts.csv")
            for name, table in self.tables.items():
                write_csv(table, draft / f"tables/{name}.csv")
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
