"""The audit: run every check that the inputs allow, then judge each concept."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from cbm_audit.auditing.case import Case, Check
from cbm_audit.auditing.checks import CHECKS, ON_REQUEST
from cbm_audit.auditing.checks.interventions import INTERVENTIONS
from cbm_audit.auditing.columns import as_columns
from cbm_audit.auditing.fitted_rows import without_fitted_rows
from cbm_audit.auditing.next_command import review_command
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.thresholds import with_thresholds
from cbm_audit.auditing.verdicts import judge
from cbm_audit.auditing.verdicts.outcomes import NEXT_STEPS
from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.datasets.image_files import image_files
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.reviewed import gather_with_review


def audit(
    activations: Any = None,
    *,
    surrogate: Any = None,
    truth: Any = None,
    auxiliary: Any = None,
    auxiliary_labels: Any = None,
    classes: Any = None,
    class_concepts: Any = None,
    model: Any = None,
    thresholds: Any = None,
    split: Any = None,
    seed: int = 0,
    rules: Mapping[str, float] | None = None,
    scores: Any = None,
    predictions: Any = None,
    groups: Any = None,
    auxiliary_groups: Any = None,
    measures: Sequence[str] = (),
    images: str | os.PathLike[str] | None = None,
    id_column: str | None = None,
    ignore: Sequence[str] = (),
    class_column: str | None = None,
    split_codes: Mapping[str, str] | None = None,
) -> AuditReport:
    """Give each concept a verdict, from whichever inputs there are. Each may be an array, a DataFrame or a path.

    Args:
        activations: (N, d) from the frozen backbone, on the task's images. Optional with `scores`.
        surrogate: (N, K) labels or scores from a labeller.
        truth: true concept labels, 1 or 0, for any number of rows and concepts; NaN is unknown. Or a review's folder.
        auxiliary: activations of the set that the concepts were learnt on.
        auxiliary_labels: that set's concept labels.
        classes: each row's class.
        class_concepts: (C, K), whether each class has each concept. The oracle head uses it.
        model: from `load_model` or `repair`, or its path.
        thresholds: turns scores into presence: a number, "median", "prevalence:0.3", "tuned", or one value a concept.
        split: "train" or "test" for each row. The model is measured on test rows.
        seed: of every random choice made here.
        rules: changes to the thresholds behind the verdicts, by name (docs/verdicts.md).
        scores: (N, K) concept scores of any model, in the place of `model`. Columns may share a name.
        predictions: that model's classes or logits.
        groups: each row's patient, scene or other cluster.
        auxiliary_groups: the same for the auxiliary set.
        measures: more to report, from "ois", "ctl", "icl" and "nec" (docs/methods.md).
        images: the folder that the rows' ids point into. The report then shows each concept's top and bottom images.
        id_column, ignore, class_column, split_codes: how to read tables that are ambiguous (docs/files.md).
    """
    limits, checks = VerdictRules.of(rules), requested_checks(measures)
    evidence = gather_with_review(
        activations,
        may_sample=True,
        surrogate=surrogate,
        truth=truth,
        auxiliary=auxiliary,
        auxiliary_labels=auxiliary_labels,
        classes=classes,
        class_concepts=class_concepts,
        model=model,
        split=split,
        scores=scores,
        predictions=predictions,
        groups=groups,
        auxiliary_groups=auxiliary_groups,
        id_column=id_column,
        ignore=ignore,
        class_column=class_column,
        split_codes=split_codes,
    )
    files = None if images is None else image_files(images, evidence.activations.ids, evidence.activations.origin)
    report = audit_evidence(with_thresholds(evidence, thresholds), limits, seed, checks)
    inputs = {"images": images, "scores": scores, "activations": activations, "model": model}
    about = report._about | {
        "next_command": review_command(report.concepts, inputs | {"split": split, "classes": classes})
    }
    return replace(report, _about=about, _image_files=files)


def requested_checks(measures: Sequence[str]) -> list[Check[Any]]:
    """The usual checks, and those measures."""
    names = [name.lower() for name in ([measures] if isinstance(measures, str) else measures)]
    known = [check.name for check in ON_REQUEST]
    for name in (name for name in names if name not in known):
        raise InputError(f"measures: there is none named {name!r}. {choices(name, known)}")
    return [*CHECKS, *(check for check in ON_REQUEST if check.name in names)]


def audit_evidence(
    evidence: Evidence, rules: VerdictRules, seed: int, checks: Sequence[Check[Any]] = CHECKS
) -> AuditReport:
    case = Case(without_fitted_rows(evidence), rules, seed)
    results = {check.name: case.found_if_possible(check) for check in checks}
    columns = _verdict_columns(case)
    warnings = list(case.evidence.notes)
    findings: list[str] = []
    summary: dict[str, Any] = {}
    for found in results.values():
        columns |= as_columns(found.rows)
        summary |= found.summary
        warnings += found.warnings
        findings += found.sentences
    table = pd.DataFrame(columns)
    if _all_at_chance(table):
        warnings.append(
            "Next to no concept is above chance. Rows in the wrong order look just like that: check that the inputs' "
            "ids, or their orders, really match."
        )
    about = {
        "activations": evidence.activations.origin,
        "rows": len(evidence.as_given),
        "features": evidence.activations.values.shape[1],
        "seed": seed,
        "rules": asdict(rules),
        "findings": findings,
    }
    skipped = {name: found.lacking for name, found in results.items() if found.lacking}
    curve = case.found_if_possible(INTERVENTIONS).table if INTERVENTIONS in checks else None
    return AuditReport(table, skipped, warnings, summary, curve, about, case.evidence)


def _verdict_columns(case: Case) -> dict[str, Any]:
    concepts = case.evidence.concepts
    verdicts = [judge(case, concept) for concept in range(len(concepts))]
    return {
        "concept": concepts,
        "verdict": [verdict.grade for verdict in verdicts],
        "reason": [verdict.reason for verdict in verdicts],
        "n_truth": case.evidence.n_truth,
        "cause": [verdict.cause for verdict in verdicts],
        "next_step": [verdict.next_step or NEXT_STEPS[verdict.cause] for verdict in verdicts],
    }


def _all_at_chance(concepts: pd.DataFrame) -> bool:
    lows = concepts.filter(["auroc_low", "agreement_low"]).stack().dropna()
    return len(lows) > 1 and (lows > 0.5).mean() <= 0.1
