"""The audit: run every check that the inputs allow, then judge each concept."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.checks import Findings, chance, heads, labels, model, shift
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.thresholds import as_cuts
from cbm_audit.auditing.verdicts import judge
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.gather import Evidence, gather

_BUILDS_ON = {
    "concept_accuracy": "model_concepts",
    "direction_alignment": "model_concepts",
    "label_rates": "surrogate_errors",
    "divergence_by_concept": "divergence",
}


def audit(
    activations: Any,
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
) -> AuditReport:
    """Give each concept a verdict, from whichever inputs there are. Each may be an array, a DataFrame or a path.

    Args:
        activations: (N, d) from the frozen backbone, on the task's images.
        surrogate: (N, K) labels or scores from a labeller.
        truth: true concept labels, 1 or 0, for any number of rows and concepts; NaN is unknown.
        auxiliary: activations of the set that the concepts were learnt on.
        auxiliary_labels: that set's concept labels.
        classes: each row's class.
        class_concepts: (C, K), whether each class has each concept. The oracle head uses it.
        model: from `load_model` or `repair`, or its path.
        thresholds: turns scores into presence: a number, "median", "prevalence:0.3", "tuned", or one value a concept.
        split: "train" or "test" for each row. The model is measured on test rows.
        seed: of every random choice made here.
        rules: changes to the thresholds behind the verdicts, by name (docs/verdicts.md).
    """
    limits = VerdictRules.of(rules)
    evidence = gather(
        activations,
        surrogate=surrogate,
        truth=truth,
        auxiliary=auxiliary,
        auxiliary_labels=auxiliary_labels,
        classes=classes,
        class_concepts=class_concepts,
        model=model,
        split=split,
    )
    findings = _run_checks(evidence, thresholds, limits, seed)
    table = judged = findings.concepts
    if evidence.model and evidence.model.fitted_rows and evidence.surrogate is not None:
        findings.warnings.append("This model was repaired, so the surrogate's faults don't count against it.")
        judged = table.drop(columns=["n_label_truth", "follows_class", "confused_with"], errors="ignore")
    verdicts = [judge(row, limits) for row in judged.to_dict("records")]
    table.insert(1, "verdict", [verdict for verdict, _ in verdicts])
    table.insert(2, "reason", [reason for _, reason in verdicts])
    rows, features = evidence.activations.values.shape
    about = {
        "activations": evidence.activations.origin,
        "rows": rows,
        "features": features,
        "seed": seed,
        "rules": asdict(limits),
    }
    return AuditReport(
        table, findings.skipped, findings.warnings, findings.summary, findings.tables.get("interventions"), about
    )


def _run_checks(evidence: Evidence, thresholds: Any, rules: VerdictRules, seed: int) -> Findings:
    counts = 0 if evidence.truth is None else (~np.isnan(evidence.truth)).sum(axis=0)
    findings = Findings(pd.DataFrame({"concept": evidence.concepts, "n_truth": counts}), warnings=list(evidence.notes))
    cuts = as_cuts(thresholds, evidence.concepts)
    scores = model.model_scores(evidence, findings)
    measurable = not findings.lacks("model_concepts", model=scores, truth=evidence.truth)
    if scores is None:
        findings.lacks("head", model=None, classes=evidence.codes)
        findings.lacks("oracle_head", model=None, classes=evidence.codes, class_concepts=evidence.class_table)
        findings.lacks("harm", model=None, truth=evidence.truth)
        findings.lacks("interventions", model=None, truth=evidence.truth, classes=evidence.codes)
    else:
        unseen = model.without_fitted_rows(evidence, findings)
        model_cuts = model.model_thresholds(evidence, scores, cuts, findings)
        if measurable:
            model.check_model(unseen, scores, model_cuts, seed, findings)
        heads.check_heads(unseen, scores, model_cuts, seed, findings)
    labels.check_labels(evidence, labels.labels_as_used(evidence, cuts, findings), rules, seed, findings)
    shift.check_shift(evidence, seed, findings)
    chance.check_against_random(evidence, seed, findings)
    for check, first in _BUILDS_ON.items():
        if first in findings.skipped:
            findings.skipped.setdefault(check, findings.skipped[first])
    if cuts and cuts.rule and cuts.rule.kind == "tuned":
        findings.warnings.append("Thresholds were tuned on true labels, so the rates that use them are optimistic.")
    if _all_at_chance(findings.concepts):
        findings.warnings.append(
            "Next to no concept is above chance. Rows in the wrong order look just like that: check that the inputs' "
            "ids, or their orders, really match."
        )
    return findings


def _all_at_chance(concepts: pd.DataFrame) -> bool:
    lows = concepts.filter(["auroc_low", "agreement_low"]).stack().dropna()
    return len(lows) > 1 and (lows > 0.5).mean() <= 0.1
