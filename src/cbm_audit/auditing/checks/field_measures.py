"""Measures that papers in the field report. They run on request, and no verdict rests on them."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import CLASSES, SCORES, UNIFORM_TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.held_out_heads import fitting_splits
from cbm_audit.core.arrays import known_mean
from cbm_audit.core.groups import groups_of
from cbm_audit.stats.impurity import oracle_impurity
from cbm_audit.stats.information import concept_task_leakage, interconcept_leakage
from cbm_audit.stats.sparsity import accuracy_at_nec


@dataclass(frozen=True)
class TaskLeakage:
    ctl: float


@dataclass(frozen=True)
class InterconceptLeakage:
    icl: float


def _stated(name: str, value: float) -> str:
    return f"{name} is undefined on these rows." if np.isnan(value) else f"{name} is {value:.3f}."


def _impurity(case: Case) -> CheckResult[None]:
    scores, truth = case.held_out.scores, case.held_out.truth
    scored, groups = ~np.isnan(scores).all(axis=0), groups_of(case.samples.groups, truth.rows)
    found = oracle_impurity(scores[:, scored], truth.labels[:, scored], case.seed, groups)
    return CheckResult(summary={"ois": found}, sentences=[_stated("The oracle impurity score (OIS)", found)])


def _task_leakage(case: Case) -> CheckResult[TaskLeakage]:
    scores, truth = case.held_out.scores, case.held_out.truth
    found = concept_task_leakage(scores, truth.labels, case.get(CLASSES)[truth.rows], case.seed)
    mean = float(known_mean(found))
    return CheckResult(
        list(map(TaskLeakage, found)), {"ctl": mean}, [_stated("Mean concepts-task leakage (CTL)", mean)]
    )


def _interconcept_leakage(case: Case) -> CheckResult[InterconceptLeakage]:
    found = interconcept_leakage(case.held_out.scores, case.held_out.truth.labels, case.seed)
    mean = float(known_mean(found))
    sentence = _stated("Mean interconcept leakage (ICL)", mean)
    return CheckResult(list(map(InterconceptLeakage, found)), {"icl": mean}, [sentence])


def _sparse_accuracy(case: Case) -> CheckResult[None]:
    scores, codes = case.get(SCORES).complete, case.get(CLASSES)
    by_split = [
        accuracy_at_nec(scores[train], codes[train], scores[test], codes[test], len(case.samples.class_names))
        for train, test in fitting_splits(case, codes)
    ]
    found = {str(nec): float(np.mean([split[nec] for split in by_split])) for nec in by_split[0]}
    listed = ", ".join(f"{value:.3f} at {nec}" for nec, value in found.items() if not np.isnan(value))
    sentence = f"With heads fitted here, class accuracy by effective concepts (NEC) is {listed or 'undefined'}."
    return CheckResult(summary={"acc_at_nec": found}, sentences=[sentence])


OIS = Check("ois", (SCORES, UNIFORM_TRUTH), _impurity)
CTL = Check("ctl", (SCORES, UNIFORM_TRUTH, CLASSES), _task_leakage)
ICL = Check("icl", (SCORES, UNIFORM_TRUTH), _interconcept_leakage)
NEC = Check("nec", (SCORES, CLASSES), _sparse_accuracy)
