"""Figs. 6 and 10 to 13: labellers' errors, and their ranking."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.metrics.agreement import auroc, rates
from cbm_audit.metrics.surrogate import SurrogateErrors, measure_errors


def labeller_errors(task: Evidence, images: int | None, seed: int) -> SurrogateErrors:
    """With `images`, only the sample that a labeller of that many images sees."""
    surrogate, rows = task.labeller(), sample_by_id(task.activations.ids or [], images, "labelled")
    truth = np.full_like(surrogate.labels, np.nan)
    truth[rows] = task.truth[rows]
    if np.isnan(truth + surrogate.labels).all():
        raise InputError(
            f"No label of {surrogate.name!r} has a true label in {task.name!r} to compare with. "
            "Check that they name their concepts alike and cover the same images."
        )
    errors = measure_errors(task.activations.values, surrogate.labels, truth, task.concepts, seed, groups=task.groups)
    agreement = rates(surrogate.labels, truth)[["miss_rate", "false_alarm_rate", "balanced_accuracy"]]
    return replace(
        errors, table=pd.concat([errors.table, agreement], axis=1).assign(auroc=auroc(surrogate.scores, truth))
    )


def ranking(table: pd.DataFrame) -> pd.DataFrame:
    """Least systematic first. `effect` is corrected for chance, so it compares across numbers of images."""
    shares = {
        "systematic": "share_systematic",
        "flagged_absolute": "share_flagged_absolute",
        "flagged_signed": "share_flagged_signed",
    }
    measures = [
        "effect",
        "rho_conditional",
        "rho_absolute",
        "rho_signed",
        *shares,
        "error",
        "balanced_accuracy",
        "auroc",
        "n_truth",
    ]
    grouped = table[measures].astype(float).groupby(table["labeller"], sort=False)
    means = grouped.mean().rename(columns=shares).sort_values("effect")
    untestable = table["p_value"].isna().groupby(table["labeller"]).mean()
    ranks = {"rank": means["effect"].rank(method="min"), "rank_by_paper_rule": means["rho_absolute"].rank(method="min")}
    return pd.DataFrame(ranks).astype("Int64").join(means).assign(share_untestable=untestable).reset_index()
