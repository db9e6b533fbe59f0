"""The audit: run every check that the inputs allow, then judge each concept."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import Case, Check
from cbm_audit.auditing.check_lists import CHECKS, ON_REQUEST
from cbm_audit.auditing.commands import next_steps, review_command
from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.result import AuditReport
from cbm_audit.auditing.table import verdict_table
from cbm_audit.auditing.thresholds import with_thresholds
from cbm_audit.auditing.verdicts.judge import judge
from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.datasets.image_files import image_files
from cbm_audit.evidence.load import load
from cbm_audit.evidence.sources import Sources
from cbm_audit.inputs.reading import reading_data, reading_sentence
from cbm_audit.stats.intervals import estimates_in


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
    head: Any = None,
    by: Any = None,
    **reading: Any,
) -> AuditReport:
    """Give each concept a verdict, from whichever inputs there are. Each may be an array, a DataFrame or a path.

    Args:
        activations: (N, d) from the frozen backbone, on the task's images. Optional with `scores`.
        surrogate: (N, K) labels or scores from a labeller.
        truth: true concept labels, 1 or 0, for any number of rows and concepts; NaN is unknown. Or a review's
            folder. Several raters come as a mapping of tables, a table with a column `rater`, or shares of votes.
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
        images: the folder that the rows' ids point into. The report then shows each concept's images and mistakes.
        head: the model's own head: a function or torch module from (n, K) scores to (n, C) logits, or its name as
            "module:function".
        by: each row's site or subgroup. Every concept is then tested at each.
        reading: how to read tables that are ambiguous: `id_column`, `ignore`, `class_column`, `split_codes`,
            `label_codes`, `list_separator`, `long_columns` and `rater_column` (docs/files.md); and `types`, which gives
            a concept as "binary", "categorical", "ordinal" or "continuous" (docs/evaluation.md).
    """
    limits, checks = VerdictRules.of(rules), requested_checks(measures)
    sources = Sources(
        activations=activations,
        scores=scores,
        model=model,
        surrogate=surrogate,
        truth=truth,
        classes=classes,
        predictions=predictions,
        split=split,
        groups=groups,
        class_concepts=class_concepts,
        auxiliary=auxiliary,
        auxiliary_labels=auxiliary_labels,
        auxiliary_groups=auxiliary_groups,
        images=images,
        thresholds=thresholds,
        head=head,
        by=by,
        reading=reading,
    )
    evidence = load(sources, "audit")
    rows = evidence.samples.activations
    files = None if images is None else image_files(images, rows.ids, rows.origin)
    report = report_on(prepare(with_thresholds(evidence, thresholds), limits, seed), checks, sources)
    return replace(report, _image_files=files)


def requested_checks(measures: Sequence[str]) -> list[Check[Any]]:
    """Return the usual checks, and those of the named measures."""
    names = [name.lower() for name in ([measures] if isinstance(measures, str) else measures)]
    known = [check.name for check in ON_REQUEST]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"measures: there is none named {unknown[0]!r}. {choices(unknown[0], known)}")
    return [*CHECKS, *(check for check in ON_REQUEST if check.name in names)]


def report_on(case: Case, checks: Sequence[Check[Any]] = CHECKS, sources: Sources | None = None) -> AuditReport:
    """Judge each concept, and report the checks that the evidence allows. With `sources`, steps get their commands."""
    evidence = case.evidence
    results = {check.name: case.result_if_possible(check) for check in checks}
    verdicts = [judge(case, concept) for concept in range(len(case.concepts))]
    steps = next_steps(verdicts, case, sources)
    table = verdict_table(case, verdicts, checks)
    table["next_step"] = [step.in_full for step in steps]
    warnings = [*dict.fromkeys(evidence.notes), *(warning for found in results.values() for warning in found.warnings)]
    if _all_at_chance(table, case.rules):
        warnings.append(
            "Next to no concept is above chance. Rows in the wrong order look just like that: check that the inputs' "
            "ids, or their orders, really match."
        )
    about = {
        "activations": evidence.samples.activations.origin,
        "rows": len(evidence.population),
        "features": evidence.samples.width,
        "seed": case.seed,
        "rules": asdict(case.rules),
        "findings": [sentence for found in results.values() for sentence in found.sentences],
        "readings": [reading_data(each) | {"in_words": reading_sentence(each)} for each in evidence.readings],
        "steps": {step.in_full: asdict(step) for step in steps},
        "next_command": review_command(verdicts, case, sources),
    }
    summary = {key: value for found in results.values() for key, value in found.summary.items()}
    skipped = {name: found.lacking for name, found in results.items() if found.lacking}
    tables: dict[str, pd.DataFrame] = {}
    for name, part in (pair for found in results.values() for pair in found.tables.items()):
        tables[name] = pd.concat([tables[name], part], ignore_index=True) if name in tables else part
    sections = tuple(section for found in results.values() for section in found.sections)
    # A copy of the case lets go of the checks' arrays.
    return AuditReport(table, skipped, warnings, summary, tables, about, replace(case), _sections=sections)


def _all_at_chance(concepts: pd.DataFrame, rules: VerdictRules) -> bool:
    """Tell whether next to no concept is above chance. A wide interval around a high value is no sign of that."""
    found = [each for name in ("auroc", "agreement") if name in concepts for each in estimates_in(concepts, name)]
    is_above = [each.low > 0.5 or each.value >= rules.bad_auroc for each in found if not np.isnan(each.value)]
    return len(is_above) > 1 and sum(is_above) <= 0.1 * len(is_above)
