"""Which rows choose the names, and which judge them. No row or group does both."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.core.folds import fold_numbers
from cbm_audit.core.groups import with_their_groups
from cbm_audit.core.seeds import generator
from cbm_audit.naming.inputs import Vocabulary

_ENOUGH_TO_CHOOSE = 200


@dataclass(frozen=True, eq=False)
class Partition:
    chooses: np.ndarray  # (N,) masks
    judges: np.ndarray
    how: str


def partition(case: Case, vocabulary: Vocabulary | None) -> Partition:
    """Training rows choose and test rows judge, where that leaves enough to choose from.

    Otherwise a random half of the groups chooses too, and the test rows of the other half judge.
    """
    samples, is_labelled = case.samples, case.truth.is_labelled
    is_scored = vocabulary.positions >= 0 if vocabulary else np.zeros(len(samples), dtype=bool)
    training = samples.is_train & ~with_their_groups(samples.groups, samples.is_test)
    has_enough = all(
        (training & known).sum() >= min((samples.is_test & known).sum() / 2, _ENOUGH_TO_CHOOSE)
        for known in (is_labelled, is_scored)
    )
    if training.any() and has_enough:
        how = "by the split" if samples.has_split else "by whether the model was fitted on them"
        return Partition(training, samples.is_test, how)
    strata = is_labelled + 2 * is_scored + 4 * samples.is_test
    is_first = fold_numbers(strata, 2, generator("naming halves", case.seed), samples.groups) == 0
    chooses = training | (is_first & (samples.is_train | samples.is_test))
    how = "at random" if samples.groups is None else "at random, with groups kept whole"
    return Partition(chooses, samples.is_test & ~is_first, how)
