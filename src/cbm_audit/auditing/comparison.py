"""Several audits side by side. Each is compared with the first, on the rows and concepts that all of them share."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.auditing.paired import Subject, differences
from cbm_audit.auditing.result import AuditReport
from cbm_audit.core.errors import InputError
from cbm_audit.report import comparison_forms, outputs, wording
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
    if not isinstance(report, AuditReport) or report._evidence is None:
        raise InputError(
            f"compare: {name!r} is a {type(report).__name__}. Give what `audit` or `Review.report` returns."
        )
    return Subject.of(name, report._evidence, report.concepts)


def compare(reports: Mapping[str, AuditReport]) -> Comparison:
    """Compare the audits of several models, backbones or labellers on the same images.

    `.table` has each one's verdict counts and accuracy, its mean AUROC over the shared concepts, and the difference
    from the first one's with a paired 95% interval. `.concepts` has the same by concept.
    """
    if not isinstance(reports, Mapping) or len(reports) < 2:
        raise InputError("compare needs two audits or more, as {'name': report, ...}.")
    subjects = [_subject(str(name), report) for name, report in reports.items()]
    rows, tables = [], []
    for subject, report, found in zip(subjects, reports.values(), differences(subjects), strict=True):
        counts = wording.counts({"concepts": report.concepts.to_dict("records")})
        rows.append(
            {
                "name": subject.name,
                "n_concepts": sum(counts.values()),
                **{verdict.replace(" ", "_"): count for verdict, count in reversed(counts.items())},
                "acc_head": report.summary.get("acc_head", np.nan),
                "n_shared": len(found.concepts),
                "auroc": found.concepts["auroc"].mean(),
                "auroc_gain": found.mean_gain.value,
                "auroc_gain_low": found.mean_gain.low,
                "auroc_gain_high": found.mean_gain.high,
                "paired": found.is_paired,
            }
        )
        tables.append(found.concepts.assign(name=subject.name)[["name", *found.concepts.columns]])
    return Comparison(pd.DataFrame(rows), pd.concat(tables, ignore_index=True))
