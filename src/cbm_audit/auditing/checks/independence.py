"""What counts as one observation, and whether rows repeat one another."""

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, Case, Check, Found
from cbm_audit.core.groups import count_groups
from cbm_audit.stats.duplicates import duplicates_warning


def _run(case: Case) -> Found[None]:
    evidence = case.evidence
    everything = np.ones(len(evidence), dtype=bool)
    values = evidence.activations.values if ACTIVATIONS.is_met(evidence) else np.nan_to_num(evidence.model_scores)
    warning = duplicates_warning(values, np.arange(len(evidence)), evidence.groups)
    warnings = [warning] if warning else []
    if evidence.units is None:
        return Found(warnings=warnings)
    count = count_groups(evidence.units, everything)
    if evidence.units is evidence.groups:
        unit, sentence = "group", f"The rows come in {count:,} groups, and intervals, tests and folds respect them."
    else:
        unit = "class"
        sentence = (
            f"True labels are the same for all images of a class, so intervals and tests take the {count:,} classes "
            "as the observations, and not the images."
        )
    return Found(summary={"unit": unit, "n_units": count}, sentences=[sentence], warnings=warnings)


INDEPENDENCE = Check("independence", (), _run)
