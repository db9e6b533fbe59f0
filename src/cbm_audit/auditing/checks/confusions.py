"""What a labeller's errors follow: another concept, or a class."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import SURROGATE, UNIFORM_TRUTH, Case, Check, CheckResult
from cbm_audit.core.groups import groups_of
from cbm_audit.stats.confusions import Confusion, find_confusions


@dataclass(frozen=True)
class Confused:
    confused_with: str | None = None
    confusion_kind: str | None = None
    confusion_where: str | None = None
    confusion_effect: float = np.nan
    confusion_p_value: float = np.nan


def _describe(concepts: list[str], classes: list[str], found: Confusion | None) -> Confused:
    if found is None:
        return Confused()
    name = [*concepts, *classes][found.candidate]
    kind = "concept" if found.candidate < len(concepts) else "class"
    return Confused(name, kind, ("absent", "present")[found.truth], found.effect, found.p_value)


def _run(case: Case) -> CheckResult[Confused]:
    by_name = np.argsort(case.concepts, kind="stable")  # so that a tie between two candidates falls the same way
    truth, class_names = case.truth.of_concepts(by_name), case.samples.class_names
    labels = case.get(SURROGATE).as_used[np.ix_(truth.rows, by_name)]
    rows = np.flatnonzero(~np.isnan(labels + truth.labels).all(axis=1))
    codes = case.samples.codes[truth.rows[rows], None]
    classes = np.where(codes < 0, np.float32("nan"), codes == np.arange(len(class_names)))
    units = groups_of(truth.groups, rows)
    found = find_confusions(labels[rows], truth.labels[rows], classes, case.seed, case.rules.alpha, units)
    names = [case.concepts[concept] for concept in by_name]
    return CheckResult([_describe(names, class_names, found[place]) for place in np.argsort(by_name)])


CONFUSIONS = Check("confusions", (SURROGATE, UNIFORM_TRUTH), _run)
