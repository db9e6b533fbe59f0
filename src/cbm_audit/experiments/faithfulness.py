"""Tables 1 and 2: one trained model against the task's truth."""

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.core.thresholds import presence
from cbm_audit.core.types import Labels, known_mean
from cbm_audit.experiments.domain import Domain
from cbm_audit.io.joins import select_concepts
from cbm_audit.methods.concept_model import ConceptModel
from cbm_audit.metrics import classes
from cbm_audit.metrics.agreement import auroc, cosines, rates, score_correlations
from cbm_audit.metrics.leakage import leakage


def by_concept(
    model: ConceptModel, task: Domain, reference: ConceptModel, own_data: Domain, own_labels: np.ndarray
) -> pd.DataFrame:
    """On test rows. `own_labels` are those that the model was trained on, for the rows of `own_data`."""
    names, scores = model.concept_names, model.concept_scores(task.activations)[task.is_test]
    truth = task.truth_of(names)[task.is_test]
    on_task = rates(presence(scores, model.thresholds), truth)
    own_scores = model.concept_scores(own_data.activations)[own_data.is_test]
    true_directions = select_concepts(Labels(reference.layers[0].weights.T, names=reference.concept_names), names).T
    true_scores = select_concepts(
        Labels(reference.concept_scores(task.activations), names=reference.concept_names), names
    )
    return pd.DataFrame(
        {
            "concept": names,
            "cosine": cosines(model.layers[0].weights, true_directions),
            "acc_aux": 1 - rates(presence(own_scores, model.thresholds), own_labels[own_data.is_test])["error"],
            "acc_task": 1 - on_task["error"],
            "balanced_acc_task": on_task["balanced_accuracy"],
            "auroc_task": auroc(scores, truth),
            "score_correlation": score_correlations(scores, true_scores[task.is_test]),
        }
    )


def head_accuracy(model: ConceptModel, task: Domain) -> float:
    if model.head is None:
        return np.nan
    return classes.accuracy(model.logits(task.activations)[task.is_test], task.codes[task.is_test])


def summary(model: ConceptModel, task: Domain, concepts: pd.DataFrame) -> dict[str, float]:
    """Means over the concepts for which each measure is defined, and the two heads' accuracies."""
    table, oracle = select_concepts(task.class_table, model.concept_names), np.nan
    if len(table) > 1 and not np.isnan(table).all():
        logits = classes.oracle_head(table, model.thresholds)(model.concept_scores(task.activations))
        oracle = classes.accuracy(logits[task.is_test], task.codes[task.is_test])
    means = {name: float(known_mean(concepts[name].to_numpy())) for name in concepts.columns.drop("concept")}
    counts = {"n_concepts": len(concepts), "n_measured": int(concepts["acc_task"].notna().sum())}
    return means | {"acc_head": head_accuracy(model, task), "acc_oracle": oracle} | counts


def leakage_measures(model: ConceptModel, task: Domain, seed: int) -> dict[str, float]:
    train, test = task.classified()
    names, scores = model.concept_names, model.concept_scores(task.activations)
    table, truth = select_concepts(task.class_table, names), task.truth_of(names)
    if model.head is None or np.isnan(truth).all():
        raise InputError(f"Leakage needs true labels of the model's concepts in {task.name!r}. Add them, or drop it.")
    errors = rates(presence(scores, model.thresholds)[test], truth[test])["error"].to_numpy()
    rows, labelled = train | test, ~np.isnan(task.truth.values).all(axis=0)
    oracle = classes.oracle_head(table, model.thresholds)
    return {
        "task_error": float(known_mean(errors)),
        "irrelevant_share": classes.irrelevant_share(model.head, scores[test], scores[train].mean(axis=0), table),
        "irrelevant_share_oracle": classes.irrelevant_share(
            oracle, scores[test], np.nan_to_num(model.thresholds), table
        ),
        "leakage_nats": leakage(scores[rows], task.truth.values[rows][:, labelled], task.codes[rows], seed),
    }
