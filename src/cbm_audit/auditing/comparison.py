"""Several audits side by side. Each is compared with the first, on the rows and concepts that all of them share."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.auditing.checks.class_accuracy import HEAD
from cbm_audit.auditing.paired import Subject, differences
from cbm_audit.auditing.prepare import narrowed
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.run import report_on
from cbm_audit.core.errors import InputError
from cbm_audit.data.verdict import REQUIREMENTS
from cbm_audit.report import comparison_forms, outputs, wording
from cbm_audit.stats.agreement import with_interval
from cbm_audit.storage.atomic import write_text
from cbm_audit.storage.csv_files import write_csv


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    table: pd.DataFrame  # a row an audit
    concepts: pd.DataFrame  # a row an audit and shared concept

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write comparison.csv, .tex, .png and .pdf, and comparison_by_concept.csv."""
        with outputs.COMPARISON.saving(Path(directory)) as draft:
            write_csv(self.table, draft / "comparison.csv")
            write_csv(self.concepts, draft / "comparison_by_concept.csv")
            write_text(draft / "comparison.tex", comparison_forms.latex(self.table))
            comparison_forms.save_figure(self.table, self.concepts, draft)

    def __repr__(self) -> str:
        return comparison_forms.as_text(self.table)


def _subject(name: str, report: AuditReport) -> Subject:
    if not isinstance(report, AuditReport) or report._case is None:
        raise InputError(
            f"compare: {name!r} is a {type(report).__name__}. Give what `audit` or `Review.report` returns."
        )
    return Subject(name, report._case)


def _on_shared_rows(subject: Subject, report: AuditReport, rows: np.ndarray) -> AuditReport:
    """Return the audit, done again if it was judged on more rows than the others, whose verdicts would be less sure."""
    if len(rows) == len(subject.judged.truth):
        return report
    return report_on(narrowed(subject.case, np.isin(np.arange(len(subject.case.samples)), rows)), [HEAD])


def compare(reports: Mapping[str, AuditReport]) -> Comparison:
    """Compare audits: of several models, backbones or labellers on the same images, or of one model at several sites.

    `.table` has each one's verdict counts and class performance, its mean AUROC, and the difference from the first
    one's with a 95% interval. All are on the concepts that the audits share. Where different models share at least
    half of the smallest audit's images, all are on those images and differences are paired. `n_rows` counts the images.
    `.concepts` has the same by concept.
    """
    if not isinstance(reports, Mapping) or len(reports) < 2:
        raise InputError("compare needs two audits or more, as {'name': report, ...}.")
    subjects = [_subject(str(name), report) for name, report in reports.items()]
    found, rows, tables = differences(subjects), [], []
    for number, (subject, report) in enumerate(zip(subjects, reports.values(), strict=True)):
        own = found.by_subject[number]
        if found.shared_rows:
            report = _on_shared_rows(subject, report, found.shared_rows[number])
        verdicts = report.concepts.iloc[subject.positions(found.keys)]
        counts = wording.counts({"concepts": verdicts.to_dict("records")})
        rows.append(
            {
                "name": subject.name,
                "n_concepts": sum(counts.values()),
                **{verdict.replace(" ", "_"): count for verdict, count in reversed(counts.items())},
                "acc_head": report.summary.get("acc_head", np.nan),
                "n_shared": len(found.keys),
                "auroc": own.areas.mean(),
                **with_interval("auroc_gain", own.mean_gain),
                "paired": found.shared_rows is not None,
                "head": report.summary.get("head"),
                **{key: report.summary.get(key, np.nan) for key in ("acc_majority", "balanced_acc_head")},
                "n_rows": len(found.shared_rows[number] if found.shared_rows else subject.judged.truth),
            }
        )
        gains = with_interval("auroc_gain", tuple(zip(*own.gains, strict=True)))
        tables.append(
            pd.DataFrame(
                {
                    "name": subject.name,
                    **verdicts[["concept", "verdict", "cause"]].to_dict("list"),
                    "auroc": own.areas,
                    **gains,
                    **verdicts[list(REQUIREMENTS)].to_dict("list"),
                }
            )
        )
    return Comparison(pd.DataFrame(rows), pd.concat(tables, ignore_index=True))
