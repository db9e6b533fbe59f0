"""Which rows choose the names, and which judge them. No row, group or independent observation does both."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.folds import fold_numbers
from cbm_audit.core.groups import Groups, with_their_groups
from cbm_audit.core.seeds import generator
from cbm_audit.evidence.held_out import clusters_of
from cbm_audit.naming.inputs import Inputs

_ENOUGH_TO_CHOOSE = 200


@dataclass(frozen=True, eq=False)
class Partition:
    chooses: np.ndarray  # (N,) masks
    judges: np.ndarray
    observations: Groups  # (N,) what counts as one: a group or, for class-level labels, a class or a part of one
    how: str


def partition(inputs: Inputs, seed: int) -> Partition:
    """Training rows choose and test rows judge, where that keeps observations whole and leaves enough to choose from.

    Otherwise a random half of the observations chooses too, and the test rows of the other half judge.
    """
    samples, observations = inputs.evidence.samples, clusters_of(inputs.evidence)
    is_labelled = inputs.evidence.truth.is_labelled
    is_scored = inputs.vocabulary.positions >= 0 if inputs.vocabulary else np.zeros(len(samples), dtype=bool)
    is_class_level = observations is not samples.groups
    training = samples.is_train & ~with_their_groups(observations, samples.is_test)
    has_enough = all(
        (training & known).sum() >= min((samples.is_test & known).sum() / 2, _ENOUGH_TO_CHOOSE)
        for known in (is_labelled, is_scored)
    )
    if training.any() and has_enough and not is_class_level:
        how = "by the split" if samples.has_split else "by whether the model was fitted on them"
        return Partition(training, samples.is_test, observations, how)
    strata = is_labelled + 2 * is_scored + 4 * samples.is_test
    is_first = fold_numbers(strata, 2, generator("naming halves", seed), observations) == 0
    chooses = training | (is_first & (samples.is_train | samples.is_test))
    how = "at random" if observations is None else "at random, with groups kept whole"
    if is_class_level:
        how = "by class or part of a class, since true labels are largely shared within classes"
    return Partition(chooses, samples.is_test & ~is_first, observations, how)
