"""What counts as one observation."""

import numpy as np

from cbm_audit.auditing.case import Case, Check, CheckResult


def _run(case: Case) -> CheckResult[None]:
    said = []
    if case.classes_are_inferred:
        said.append(
            f"The rows come in {case.classes.max() + 1:,} sets that share all their labels or predictions far more "
            "often than chance. No classes as fine were given, so those sets were taken as the classes."
        )
    if case.clusters is None:
        return CheckResult(sentences=said)
    unit = "group" if case.clusters is case.samples.groups else "class"
    count = len(np.unique(case.clusters if unit == "group" else case.clusters[case.classes >= 0]))
    if unit == "group":
        said.append(f"The rows come in {count:,} groups, and intervals, tests and folds respect them.")
    elif case.class_weight == 1:
        said.append(
            "True labels are the same for all or nearly all images of a class, so intervals and tests take the "
            f"{count:,} classes as the observations, and not the images."
        )
    else:
        said.append(
            f"True labels are largely shared within classes, so intervals and tests take {count:,} parts of classes as "
            "the observations, and not the images."
        )
    return CheckResult(summary={"unit": unit, "n_units": count}, sentences=said)


INDEPENDENCE = Check("independence", (), _run)
