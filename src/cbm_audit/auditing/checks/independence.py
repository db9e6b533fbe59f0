"""What counts as one observation, and whether rows repeat one another."""

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, Case, Check, CheckResult
from cbm_audit.evidence.held_out import class_level_weight_of
from cbm_audit.stats.duplicates import duplicates_warning
from cbm_audit.stats.ranks import normal_scores


def _duplicates(case: Case) -> list[str]:
    samples, values = case.samples, case.samples.activations.values
    if not case.has(ACTIVATIONS):
        values = case.evidence.scores.values
        if np.median([len(np.unique(column)) for column in values.T]) < len(values) / 10:
            return []  # scores with few levels repeat by chance
        values = np.nan_to_num(normal_scores(values))
    warning = duplicates_warning(values, np.arange(len(samples)), samples.groups)
    return [warning] if warning else []


def _run(case: Case) -> CheckResult[None]:
    if case.clusters is None:
        return CheckResult(warnings=_duplicates(case))
    count, weight = len(np.unique(case.clusters)), class_level_weight_of(case.evidence)
    if case.clusters is case.samples.groups:
        unit, sentence = "group", f"The rows come in {count:,} groups, and intervals, tests and folds respect them."
    elif weight == 1:
        unit = "class"
        sentence = (
            "True labels are the same for all or nearly all images of a class, so intervals and tests take the "
            f"{count:,} classes as the observations, and not the images."
        )
    else:
        unit = "class"
        sentence = (
            f"True labels are largely shared within classes, so intervals and tests take {count:,} parts of classes as "
            "the observations, and not the images."
        )
    return CheckResult(summary={"unit": unit, "n_units": count}, sentences=[sentence], warnings=_duplicates(case))


INDEPENDENCE = Check("independence", (), _run)
