"""What a labeller's errors follow: another concept, or a class."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import SURROGATE, TRUTH, Case, Check, Found
from cbm_audit.core.groups import groups_of
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats.confusions import Confusion, find_confusions


@dataclass(frozen=True)
class Confused:
    confused_with: str | None = None
    confusion_kind: str | None = None
    confusion_where: str | None = None
    confusion_effect: float = np.nan
    confusion_p_value: float = np.nan


def _describe(evidence: Evidence, found: Confusion | None) -> Confused:
    if found is None:
        return Confused()
    name = [*evidence.concepts, *evidence.class_names][found.candidate]
    kind = "concept" if found.candidate < len(evidence.concepts) else "class"
    return Confused(name, kind, ("absent", "present")[found.truth], found.effect, found.p_value)


def _run(case: Case) -> Found[Confused]:
    evidence, labels = case.evidence, case.evidence.labeller().as_used
    rows = np.flatnonzero(~np.isnan(labels + evidence.truth).all(axis=1))
    codes = evidence.codes[rows, None]
    classes = np.where(codes < 0, np.float32("nan"), codes == np.arange(len(evidence.class_names)))
    units = groups_of(evidence.units, rows)
    found = find_confusions(labels[rows], evidence.truth[rows], classes, case.seed, case.rules.alpha, units)
    return Found([_describe(evidence, confusion) for confusion in found])


CONFUSIONS = Check("confusions", (SURROGATE, TRUTH), _run)
