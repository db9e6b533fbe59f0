"""Each concept's verdict on rows that chose nothing, and what would bring in one that was left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.probe import learning_curve
from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.table import evaluation_table
from cbm_audit.data.verdict import REQUIREMENTS, Step, advise, deciding
from cbm_audit.evidence.views import scores_of
from cbm_audit.report import reasons, steps
from cbm_audit.training.candidates import Candidate

_COLUMNS = ["concept", "verdict", "n_model_truth", "auroc", "auroc_low", "auroc_high", "average_precision"]
_STILL_RISING = 0.01  # the AUROC that the second half of the labels gained


def _way_in(chosen: Candidate, concept: int, candidates: Sequence[Candidate]) -> Step:
    requirements = chosen.verdicts[concept].requirements
    tracks, decides = requirements["tracks_name"], deciding(requirements)
    if tracks.finding == "shown" and decides is requirements.get("right_place"):
        return advise("remove_mark") if decides.cause == "reads_elsewhere" else decides.step or advise("give_region")
    if others := [each.name for each in candidates if each is not chosen and each.passes[concept]]:
        return advise("passes_with", features=others[0])
    if tracks.finding == "shown":
        return decides.step or advise("label_exceptions")
    if tracks.finding in ("imprecise", "unmeasured"):
        return advise("more_classes" if chosen.case.class_weight == 1 else "label_to_be_sure")
    is_rising = chosen.case.once(learning_curve)[concept].value >= _STILL_RISING
    return advise("label_to_learn" if is_rising else "other_backbone")


def evaluation_of(chosen: Candidate, kept: np.ndarray, candidates: Sequence[Candidate]) -> pd.DataFrame:
    """Audit every concept on the test rows. Where each looks was tested once, on training images."""
    evidence = replace(chosen.evidence, model=chosen.model, surrogate=None)
    case = prepare(replace(evidence, scores=scores_of(chosen.model, evidence)), chosen.case.rules, chosen.case.seed)
    case = replace(case, placements=chosen.case.placements, read_their_region=chosen.case.read_their_region)
    table = evaluation_table(case, [MODEL_CONCEPTS]).reindex(columns=[*_COLUMNS, "reason", *REQUIREMENTS])
    failed = ~chosen.passes
    without_causes = ([each for each in verdict.reasons if each.kind != "undetermined"] for verdict in chosen.verdicts)
    return table.rename(columns={"n_model_truth": "n_truth"}).assign(
        kept=np.isin(np.arange(len(table)), kept),
        training_verdict=[verdict.grade for verdict in chosen.verdicts],
        training_reason=[reasons.said(each) for each in without_causes],
        next_step=[steps.in_words(_way_in(chosen, k, candidates)) if failed[k] else "" for k in range(len(table))],
    )
