"""Which rows a model was fitted on. They can't also judge it, since it would then pass on pure noise."""

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import unknown
from cbm_audit.core.groups import with_their_groups
from cbm_audit.data.fitted import FittedRows, Matches
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.concept_model import ConceptModel


def _flags(record: FittedRows) -> np.ndarray:
    return np.column_stack([record.for_concepts, record.for_head])


def fitted_rows(model: ConceptModel, samples: Samples, held: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the rows that trained the model's concepts, (N, U) or (N, 1), and its head, (N,).

    They include the rest of those rows' groups, and their near copies among the positions `held`, or among all.
    """
    for_concepts = np.zeros((len(samples), 1), dtype=bool)
    for_head = np.zeros(len(samples), dtype=bool)
    for record in model.fitted:
        matches = record.match(samples.activations, np.arange(len(samples)) if held is None else held)
        seen = with_their_groups(samples.groups, matches.any(_flags(record)))
        for_concepts = for_concepts | seen[:, :-1]
        for_head |= seen[:, -1]
    return for_concepts, for_head


def fitted_held_rows(model: ConceptModel, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Return `fitted_rows` for the rows in memory, whose groups may have been fitted on through rows that aren't."""
    samples, population = evidence.samples, evidence.population
    if population.groups is None or len(samples) == len(population):
        return fitted_rows(model, samples)
    groups, group_of_row = np.unique(population.groups[samples.positions], return_inverse=True)
    for_concepts = np.zeros((len(groups), 1), dtype=bool)
    for_head = np.zeros(len(groups), dtype=bool)
    for record in model.fitted:
        matches = record.match(population.activations, samples.positions)
        found = population.groups[matches.rows]
        is_held = np.isin(found, groups)
        by_group = Matches(len(groups), np.searchsorted(groups, found[is_held]), matches.entries[is_held])
        seen = by_group.any(_flags(record))
        for_concepts = for_concepts | seen[:, :-1]
        for_head |= seen[:, -1]
    return for_concepts[group_of_row], for_head[group_of_row]


def cross_validated_scores(model: ConceptModel, samples: Samples) -> np.ndarray:
    """Return the (N, U) scores that the model's fit recorded from refits without each row; NaN where it has none.

    A row has none if the fit's folds split its group.
    """
    for record in model.fitted:
        if record.scores is not None and record.folds is not None:
            matches = record.match(samples.activations)
            scores = matches.take(record.scores, np.nan)
            if samples.groups is not None:
                folds = pd.Series(matches.take(record.folds, -1)).replace(-1, np.nan)
                scores[folds.groupby(samples.groups).transform("nunique") > 1] = np.nan
            return scores
    return unknown(len(samples), len(model.concept_names))
