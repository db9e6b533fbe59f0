"""Several audits side by side. Each is compared with the first, on the rows and concepts that all of them share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import Case
from cbm_audit.auditing.checks.class_accuracy import FITTED, HEAD
from cbm_audit.auditing.paired import Subject, accuracy_gain, differences
from cbm_audit.auditing.prepare import narrowed
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.run import report_on
from cbm_audit.core.errors import InputError
from cbm_audit.data.verdict import REQUIREMENTS
from cbm_audit.report import comparison_forms, outputs, wording
from cbm_audit.stats.agreement import with_interval
from cbm_audit.stats.intervals import Estimate
from cbm_audit.storage.atomic import write_text
from cbm_audit.storage.csv_files import write_csv


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. `.table` has a row for each name, and `.concepts` one for each name and concept."""

    table: pd.DataFrame  # a row a method
    concepts: pd.DataFrame  # a row a method and shared concept

    def save(self, directory: str | os.PathLike[str]) -> None:
        """Write comparison.csv, .tex, .png and .pdf, and comparison_by_concept.csv."""
        with outputs.COMPARISON.saving(Path(directory)) as draft:
            write_csv(self.table, draft / "comparison.csv")
            write_csv(self.concepts, draft / "comparison_by_concept.csv")
            write_text(draft / "comparison.tex", comparison_forms.latex(self.table))
            comparison_forms.save_figure(self.table, self.concepts, draft)

    def __repr__(self) -> str:
        return comparison_forms.as_text(self.table, self.concepts)


def _runs(name: str, given: AuditReport | Sequence[AuditReport]) -> list[AuditReport]:
    runs = list(given) if isinstance(given, list | tuple) and given else [given]
    if others := [run for run in runs if not isinstance(run, AuditReport) or run._case is None]:
        raise InputError(
            f"compare: {name!r} is a {type(others[0]).__name__}. Give what `audit` or `Review.report` returns, or a "
            "list of those."
        )
    return cast(list[AuditReport], runs)


def _case(report: AuditReport) -> Case:
    return cast(Case, report._case)


def _on_shared_rows(subject: Subject, report: AuditReport, rows: np.ndarray) -> AuditReport:
    """Return the audit, done again if it was judged on more rows than the others, whose verdicts would be less sure."""
    if len(rows) == len(subject.judged.truth):
        return report
    return report_on(narrowed(subject.case, np.isin(np.arange(len(subject.case.samples)), rows)), [HEAD])


def _mean_and_spread(name: str, values: Any) -> dict[str, Any]:
    """Over the first axis, which is that of the runs. One run has no spread."""
    runs = np.array(values, dtype=float)
    return {name: runs.mean(axis=0), f"{name}_sd": runs.std(axis=0, ddof=1) if len(runs) > 1 else runs[0] * np.nan}


def _counts(verdicts: list[pd.DataFrame]) -> dict[str, float]:
    """Return the mean count of each verdict."""
    counts = pd.DataFrame([wording.counts({"concepts": run.to_dict("records")}) for run in verdicts])
    means = counts.iloc[0] if len(counts) == 1 else counts.mean()
    return {"n_concepts": counts.iloc[0].sum()} | {name.replace(" ", "_"): n for name, n in means[::-1].items()}


def _worst(verdicts: list[pd.DataFrame]) -> pd.DataFrame:
    """Return each concept's row from the run in which it did worst."""
    ranks = np.array([run["verdict"].map(wording.ORDER.index) for run in verdicts])
    rows = ranks.argmin(axis=0) * ranks.shape[1] + np.arange(ranks.shape[1])
    passes = (ranks == wording.ORDER.index("faithful")).sum(axis=0)
    return pd.concat(verdicts).iloc[rows].assign(n_faithful=passes, verdict_holds=np.ptp(ranks, axis=0) == 0)


def _class_performance(runs: list[AuditReport]) -> dict[str, Any]:
    def of_runs(key: str) -> list[Any]:
        return [run.summary.get(key, np.nan) for run in runs]

    heads = {run.summary.get("head") for run in runs}
    return {
        **_mean_and_spread("acc_head", of_runs("acc_head")),
        "head": FITTED if FITTED in heads else heads.pop(),
        **{
            key: np.mean(of_runs(key))
            for key in ("acc_majority", "balanced_acc_head", "auroc_head", "acc_no_bottleneck")
        },
    }


def compare(reports: Mapping[str, AuditReport | Sequence[AuditReport]]) -> Comparison:
    """Compare audits: of several models, backbones or labellers on the same images, or of one model at several sites.

    A name may have a list of audits, one for each seed of a method. Its numbers are then means, with their standard
    deviations over runs, and its intervals allow for both seeds and images.

    `.table` has each one's verdict counts and class performance, its mean AUROC, and the differences from the first
    one's with 95% intervals. All are on the concepts that the audits share. Where different models share at least
    half of the smallest audit's images, all are on those images and differences are paired. `n_rows` counts the images.
    `.concepts` has the same by concept, with the worst verdict of the runs, and whether all gave it.
    """
    if not isinstance(reports, Mapping) or len(reports) < 2:
        raise InputError("compare needs two audits or more, as {'name': report, ...}.")
    audits = {str(name): _runs(str(name), given) for name, given in reports.items()}
    methods = [[Subject(name, _case(run)) for run in runs] for name, runs in audits.items()]
    found, rows, tables = differences(methods), [], []
    if found.shared_rows:
        shared_rows = iter(found.shared_rows)
        audits = {
            name: list(map(_on_shared_rows, subjects, runs, shared_rows))
            for (name, runs), subjects in zip(audits.items(), methods, strict=True)
        }
    for (name, runs), subjects, own in zip(audits.items(), methods, found.by_method, strict=True):
        verdicts = [run.concepts.iloc[each.positions(found.keys)] for run, each in zip(runs, subjects, strict=True)]
        worst, first = _worst(verdicts), next(iter(audits.values()))
        cases = list(map(_case, first)), list(map(_case, runs))
        gain = Estimate() if runs is first else accuracy_gain(*cases, same_images=found.shared_rows is not None)
        rows.append(
            {
                "name": name,
                **_counts(verdicts),
                "n_runs": len(runs),
                "faithful_in_every_run": wording.counts({"concepts": worst.to_dict("records")})["faithful"],
                "n_shared": len(found.keys),
                **_mean_and_spread("auroc", own.areas.mean(axis=1)),
                **with_interval("auroc_gain", own.mean_gain),
                "paired": found.shared_rows is not None,
                **_class_performance(runs),
                **with_interval("acc_head_gain", gain),
                "n_rows": len(found.shared_rows[0] if found.shared_rows else subjects[0].judged.truth),
            }
        )
        tables.append(
            pd.DataFrame(
                {
                    "name": name,
                    **worst[["concept", "verdict", "cause", "n_faithful", "verdict_holds"]].to_dict("list"),
                    **_mean_and_spread("auroc", own.areas),
                    **with_interval("auroc_gain", tuple(zip(*own.gains, strict=True))),
                    **worst[list(REQUIREMENTS)].to_dict("list"),
                }
            )
        )
    return Comparison(pd.DataFrame(rows), pd.concat(tables, ignore_index=True))
