"""Which value of a categorical concept the model chooses, against the true one."""

import numpy as np
import pandas as pd

from cbm_audit.auditing.case import SCORES, UNIFORM_TRUTH, Case, Check, CheckResult
from cbm_audit.core.groups import groups_of
from cbm_audit.core.names import attribute_of, split_value
from cbm_audit.stats.classes import share_of
from cbm_audit.stats.intervals import Estimate


def _confusion(case: Case, columns: list[int]) -> tuple[pd.DataFrame, Estimate] | None:
    """The chosen value is that whose score is furthest above its threshold, or without thresholds the highest."""
    judged = case.held_out
    labels = judged.truth.labels[:, columns]
    margins = judged.scores[:, columns] - np.nan_to_num(judged.thresholds[columns])
    rows = ((labels == 1).sum(axis=1) == 1) & ~np.isnan(margins).all(axis=1)
    if not rows.any():
        return None
    true, chosen = (labels[rows] == 1).argmax(axis=1), np.nanargmax(margins[rows], axis=1)
    counts = np.zeros((len(columns), len(columns)), dtype=int)
    np.add.at(counts, (true, chosen), 1)
    names, values = zip(*(split_value(case.concepts[column]) for column in columns), strict=True)
    cells = pd.MultiIndex.from_product([names[:1], values, values], names=["concept", "true", "predicted"])
    table = cells.to_frame(index=False).assign(n=counts.ravel())
    return table, share_of(true == chosen, groups_of(judged.truth.groups, rows))


def _run(case: Case) -> CheckResult[None]:
    if not case.evidence.categorical:
        return CheckResult()
    case.require(SCORES, UNIFORM_TRUTH)
    keys = [attribute_of(name) for name in case.concepts]
    columns = ([k for k, own in enumerate(keys) if own == key] for key in sorted(case.evidence.categorical & set(keys)))
    if not (found := list(filter(None, (_confusion(case, own) for own in columns)))):
        return CheckResult()
    accuracies = {table["concept"][0]: accuracy._asdict() for table, accuracy in found}
    tables = {"confusion": pd.concat([table for table, _ in found], ignore_index=True)}
    return CheckResult(summary={"accuracy_of_values": accuracies}, tables=tables)


CATEGORIES = Check("categories", (), _run)
