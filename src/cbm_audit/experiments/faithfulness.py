"""Tables 1 and 2: one trained model against the task's truth, as means of the audit's own measures."""

import numpy as np
import pandas as pd

from cbm_audit.auditing.checks.direction_alignment import alignments
from cbm_audit.auditing.checks.oracle_head import CLASS_TABLE, oracle_accuracy, oracle_of
from cbm_audit.core.errors import InputError
from cbm_audit.core.groups import groups_of
from cbm_audit.core.thresholds import presence
from cbm_audit.core.types import known_mean
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.methods.concept_model import ConceptModel, Linear
from cbm_audit.metrics import classes
from cbm_audit.metrics.agreement import auroc, rates
from cbm_audit.metrics.leakage import leakage


def _rates(evidence: Evidence) -> pd.DataFrame:
    scores, truth, _ = evidence.held_out
    return rates(presence(scores, evidence.thresholds), truth)


def by_concept(model: ConceptModel, task: Evidence, reference: Linear, own_data: Evidence) -> pd.DataFrame:
    """On test rows. `reference` has the task's concepts. The truth of `own_data` is what the model was trained on."""
    names, seen = model.concept_names, task.with_model(model)
    aligned = Linear(task.aligned(reference.weights.T, names).T, task.aligned(reference.bias, names))
    found, on_task = alignments(seen, aligned, np.flatnonzero(task.is_test)), _rates(seen)
    return pd.DataFrame(
        {
            "concept": names,
            "cosine": [row.cosine for row in found],
            "acc_aux": 1 - _rates(own_data.with_model(model))["error"],
            "acc_task": 1 - on_task["error"],
            "balanced_acc_task": on_task["balanced_accuracy"],
            "auroc_task": auroc(*seen.held_out[:2]),
            "score_correlation": [row.score_correlation for row in found],
        }
    )


def head_accuracy(model: ConceptModel, task: Evidence) -> float:
    if model.head is None:
        return np.nan
    return classes.accuracy(model.logits(task.activations)[task.is_test], task.codes[task.is_test])


def summary(model: ConceptModel, task: Evidence, concepts: pd.DataFrame) -> dict[str, float]:
    """Means over the concepts for which each measure is defined, and the two heads' accuracies."""
    seen = task.with_model(model)
    oracle = oracle_accuracy(seen) if len(seen.class_table) > 1 and CLASS_TABLE.is_met(seen) else np.nan
    means = {name: float(known_mean(concepts[name].to_numpy())) for name in concepts.columns.drop("concept")}
    counts = {"n_concepts": len(concepts), "n_measured": int(concepts["acc_task"].notna().sum())}
    return means | {"acc_head": head_accuracy(model, task), "acc_oracle": oracle} | counts


def leakage_measures(model: ConceptModel, task: Evidence, seed: int) -> dict[str, float]:
    (train, test), seen = task.classified(), task.with_model(model)
    if model.head is None or not seen.has_true_labels.any():
        raise InputError(f"Leakage needs true labels of the model's concepts in {task.name!r}. Add them, or drop it.")
    scores, table, rows = seen.scores, seen.class_table, train | test
    errors = rates(presence(scores, model.thresholds)[test], seen.truth[test])["error"].to_numpy()
    all_truth = task.truth[rows][:, task.n_truth > 0]
    return {
        "task_error": float(known_mean(errors)),
        "irrelevant_share": classes.irrelevant_share(model.head, scores[test], scores[train].mean(axis=0), table),
        "irrelevant_share_oracle": classes.irrelevant_share(
            oracle_of(seen), scores[test], np.nan_to_num(model.thresholds), table
        ),
        "leakage_nats": leakage(scores[rows], all_truth, task.codes[rows], seed, groups_of(task.groups, rows)),
    }
